"""The coded concepts that we write. Listing them here saves loading pydicom's whole dictionary."""

from pydicom.sr.coding import Code

from pcadtool.results.schemes import LEVELS, PIRADS_PARTS, SIDES, SectionName

PROSTATE_MRI = Code("719178004", "SCT", "Multiparametric MRI of prostate")
IMAGING_REPORT = Code("126000", "DCM", "Imaging Measurement Report")
ONCOLOGY_REPORT = Code("126001", "DCM", "Oncology Measurement Report")
DEVICE = Code("121007", "DCM", "Device")
PERSON = Code("121006", "DCM", "Person")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
PROCESSING_EQUIPMENT = Code("109102", "DCM", "Processing Equipment")
COMMENT = Code("121106", "DCM", "Comment")

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
ANATOMICAL_STRUCTURE = Code("91723000", "SCT", "Anatomical Structure")
LESION = Code("52988006", "SCT", "Lesion")
NEOPLASM = Code("108369006", "SCT", "Neoplasm")
PRESENT = Code("373573001", "SCT", "Clinical finding present")
ABSENT = Code("373572006", "SCT", "Clinical finding absent")
EQUIVOCAL = Code("42425007", "SCT", "Equivocal")
INDEX_LESION = Code("C110961", "NCIt", "Index lesion")
NOT_EVALUATED = Code("373121007", "SCT", "Test not done")

SLIDE_MICROSCOPY = Code("112703", "DCM", "Whole Slide Imaging")
SPECIMEN = Code("121027", "DCM", "Specimen")
ADENOCARCINOMA = Code("1187332001", "SCT", "Adenocarcinoma")
TISSUE = Code("85756007", "SCT", "Tissue")
TISSUE_SECTION = Code("430856003", "SCT", "Tissue section")
GLAND = Code("GLAND", "99PCADTOOL", "Prostatic gland with its lumen")
CORE_LENGTH = Code("410668003", "SCT", "Length")
CANCER_LENGTH = Code("CANCERLENGTH", "99PCADTOOL", "Length of cancer in tissue section")
INVOLVED = Code("385396009", "SCT", "Percentage of biopsy tissue involved by tumor")
AREA = Code("42798000", "SCT", "Area")
BRIGHTFIELD = Code("111744", "DCM", "Brightfield illumination")
FULL_SPECTRUM = Code("414298005", "SCT", "Full Spectrum")

PROSTATE = Code("41216001", "SCT", "Prostate")
PELVIS = Code("816092008", "SCT", "Pelvis")
ZONES = {
    "peripheral": Code("279706003", "SCT", "Peripheral zone of the prostate"),
    "transition": Code("399384005", "SCT", "Transition zone of the prostate"),
}
LATERALITY = {
    "right": Code("24028007", "SCT", "Right"),
    "left": Code("7771000", "SCT", "Left"),
    "bilateral": Code("51440002", "SCT", "Bilateral"),
}

# PI-RADS v2.1, which only a reader assigns: CID 6328 for a lesion, and CID 6325 for the study.
_CATEGORY_WORDS = {1: "Very low", 2: "Low", 3: "Intermediate", 4: "High", 5: "Very high"}
LESION_CATEGORY = Code("RID50295", "RADLEX", "PI-RADS Lesion Assessment Category")
OVERALL_CATEGORY = Code("RID50294", "RADLEX", "PI-RADS Overall Assessment Category")
LESION_CATEGORIES = {
    n: Code(f"RID{50295 + n}", "RADLEX", f"PI-RADS {n} - {w} (lesion)") for n, w in _CATEGORY_WORDS.items()
}
OVERALL_CATEGORIES = {n: Code(f"RID{50288 + n}", "RADLEX", f"PI-RADS {n} - {w}") for n, w in _CATEGORY_WORDS.items()}
# Its scores: CID 6329 and 6330 for T2w by zone, CID 6331 for DWI, and CID 6332 for DCE.
T2W_ASSESSMENT = Code("130561", "DCM", "PI-RADS T2WI Lesion Assessment")
DWI_ASSESSMENT = Code("130562", "DCM", "PI-RADS DWI Lesion Assessment")
DCE_ASSESSMENT = Code("130563", "DCM", "PI-RADS DCE Lesion Assessment")
T2W_SCORES = {
    zone: {n: Code(f"RID{first + n}", "RADLEX", f"PI-RADS {n} - T2WI {name} {w}") for n, w in _CATEGORY_WORDS.items()}
    for zone, name, first in (("peripheral", "PZ", 50301), ("transition", "TZ", 50307))
}
DWI_SCORES: dict[int | None, Code] = {
    None: Code("RID50326", "RADLEX", "PI-RADS X - DWI Inadequate or absent"),
    **{n: Code(f"RID{50313 + n}", "RADLEX", f"PI-RADS {n} - DWI {w}") for n, w in _CATEGORY_WORDS.items()},
}
DCE_SCORES = {"-": Code("RID50320", "RADLEX", "PI-RADS DCE -ve"), "+": Code("RID50321", "RADLEX", "PI-RADS DCE +ve")}
PRESENCE = {
    "present": Code("52101004", "SCT", "Present"),
    "equivocal": EQUIVOCAL,
    "absent": Code("272519000", "SCT", "Absent"),
}
LYMPHADENOPATHY = Code("30746006", "SCT", "Lymphadenopathy")  # these two are of CID 6347
BONY_METASTASIS = Code("94222008", "SCT", "Bony metastasis")
VESICLE_INVASION = Code("384999004", "SCT", "Status of seminal vesicle invasion by tumor")
EXTENSION = Code("EPE", "99PCADTOOL", "Extraprostatic extension")  # the standard has no code for it
INDICATION = Code("121109", "DCM", "Indications for Procedure")

PROBABILITY = Code("111047", "DCM", "Probability of cancer")
VOLUME = Code("118565006", "SCT", "Volume")
WIDTH = Code("103355008", "SCT", "Width")
HEIGHT = Code("121207", "DCM", "Height")
LENGTH = CORE_LENGTH
CAPSULAR_CONTACT = Code("130558", "DCM", "Lesion capsular contact length")
PSA = Code("63476009", "SCT", "Prostate Specific Antigen")
PSA_DENSITY = Code("15325-4", "LN", "Prostate specific Antigen Density")
TENTH_PERCENTILE = Code("371890005", "SCT", "10th Percentile Value of population")
# The standard has no codes for these.
AXIAL_DIAMETER = Code("AXIALDIAMETER", "99PCADTOOL", "Largest axial diameter")
INVOLVED_VOLUME = Code("INVOLVEDVOLUME", "99PCADTOOL", "Volume of lesion in section")
PERIPHERAL_VOLUME = Code("PZVOLUME", "99PCADTOOL", "Volume of the peripheral zone")
TRANSITION_VOLUME = Code("TZVOLUME", "99PCADTOOL", "Volume of the transition zone")
RISK = Code("RISK", "99PCADTOOL", "Patient's risk of clinically significant cancer")
SUSPICION = Code("SUSPICION", "99PCADTOOL", "Model's level of suspicion")
SUSPICIONS = {word: Code(word.upper(), "99PCADTOOL", word.capitalize()) for word in ("low", "intermediate", "high")}
LONG_AXIS = Code("103339001", "SCT", "Long axis")
ADC = Code("113041", "DCM", "Apparent Diffusion Coefficient")
HIGH_B = Code("113043", "DCM", "Diffusion weighted")
T1 = Code("113063", "DCM", "T1")
T2 = Code("113065", "DCM", "T2")
KTRANS = Code("126312", "DCM", "Ktrans")
KEP = Code("126313", "DCM", "kep")
VE = Code("126314", "DCM", "ve")
TIME_TO_PEAK = Code("113069", "DCM", "Time To Peak")
WASHOUT = Code("WASHOUT", "99PCADTOOL", "Wash-out rate")  # the standard has no code for these two
ENHANCEMENT_RATIO = Code("SER", "99PCADTOOL", "Signal enhancement ratio")
TOFTS = Code("126340", "DCM", "Standard Tofts Model")
MEDIAN = Code("373099004", "SCT", "Median")
MEAN = Code("373098007", "SCT", "Mean")
MAXIMUM = Code("56851009", "SCT", "Maximum")
CENTER = Code("111010", "DCM", "Center")

PERCENT = Code("%", "UCUM", "percent")
MILLILITRE = Code("ml", "UCUM", "milliliter")
NG_PER_ML = Code("ng/mL", "UCUM", "ng/mL")
NG_PER_ML_PER_ML = Code("ng/mL/mL", "UCUM", "ng/mL/mL")
MILLIMETRE = Code("mm", "UCUM", "millimeter")
UM2_PER_S = Code("um2/s", "UCUM", "um2/s")
SQUARE_MILLIMETRE = Code("mm2", "UCUM", "square millimeter")
MILLISECOND = Code("ms", "UCUM", "ms")
SECOND = Code("s", "UCUM", "s")
PER_MINUTE = Code("/min", "UCUM", "/min")
NO_UNITS = Code("1", "UCUM", "no units")

# CID 6304 in the order of PIRADS_PARTS: right, then left, for the base, mid-gland and apex.
_SECTORS = (
    "716892006 716896009 716898005 716904003 716906001 836428004 716900007",
    "716893001 716897000 716899002 716905002 716907005 836427009 716901006",
    "716909008 716913001 716915008 716919002 716921007 716923005",
    "716910003 716914007 716916009 716920008 716922000 716924004",
    "716926002 716930004 716932007 716936005 716938006 716940001",
    "716927006 716931000 716933002 716937001 716939003 716941002",
)
_PARTS = (
    "anterior fibromuscular stroma",
    "anterior transition zone",
    "posterior transition zone",
    "anterior peripheral zone",
    "posterolateral peripheral zone",
    "posteromedial peripheral zone",
    "central zone",
)
_OUTSIDE = {
    "R SV": Code("74308000", "SCT", "Right seminal vesicle"),
    "L SV": Code("42320003", "SCT", "Left seminal vesicle"),
    "US": Code("717027004", "SCT", "Male external urethral sphincter"),
}


def section_site(name: SectionName) -> Code:
    """Return a PI-RADS sector's own code. The other schemes have none, so they are sites in the prostate."""
    if name.part not in PIRADS_PARTS:
        return _OUTSIDE.get(str(name), PROSTATE)
    level, part = LEVELS.index(name.level), PIRADS_PARTS.index(name.part)
    meaning = f"{name.side.capitalize()} {('basal', 'middle', 'apical')[level]} {_PARTS[part]} of prostate"
    return Code(_SECTORS[2 * level + SIDES.index(name.side)].split()[part], "SCT", meaning)
