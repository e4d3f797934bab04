"""The codes and colours that only slide results use."""

from __future__ import annotations

from typing import NamedTuple

from pydicom.sr.coding import Code

from pcadtool.outputs import codes
from pcadtool.results.sites import SECTION_NAMES, parse_site
from pcadtool.results.slides import Kind

SUSPICIOUS = Code("SUSPICIOUS", "99PCADTOOL", "Suspicious for carcinoma")
EQUIVOCAL = Code("42425007", "SCT", "Equivocal")
CARCINOMA = Code("1187425009", "SCT", "Carcinoma")
HIGH_GRADE = Code("HIGHGRADE", "99PCADTOOL", "Share of suspected cancer that looks like pattern 4 or 5")
UNREAD_AREA = Code("UNREADAREA", "99PCADTOOL", "Area that could not be read")
GLEASON_SCORE = Code("372278000", "SCT", "Gleason score")
GRADE_GROUP = Code("94734-1", "LN", "Prostate cancer grade group")
ASAP = Code("16294321000119104", "SCT", "Atypical small acinar proliferation of prostate")
PATTERN_4 = Code("PATTERN4", "99PCADTOOL", "Share of Gleason pattern 4")
EQUIVOCAL_LENGTH = Code("EQUIVOCALLENGTH", "99PCADTOOL", "Length of equivocal regions")
FEATURES = {
    "cribriform": Code("CRIBRIFORM", "99PCADTOOL", "Cribriform growth"),
    "intraductal": Code("INTRADUCTAL", "99PCADTOOL", "Intraductal carcinoma"),
    "perineural_invasion": Code("PERINEURAL", "99PCADTOOL", "Perineural invasion"),
    "high_grade_pin": Code("446711009", "SCT", "High grade prostatic intraepithelial neoplasia"),
}
GRADE_GROUPS = {
    group: Code(value, "SCT", f"Grade group {group}")
    for group, value in enumerate(("860742008", "860743003", "860744009", "860745005", "860746006"), 1)
}

EQUIVOCAL_COLOUR, STRETCH_COLOUR = (255, 170, 0), (0, 110, 255)
LOW_GRADE_COLOUR, HIGH_GRADE_COLOUR = (0, 190, 120), (40, 40, 230)
FAULT_COLOURS = {
    Kind.OUT_OF_FOCUS: (0, 170, 255),
    Kind.INK: (0, 0, 0),
    Kind.FOLD: (0, 150, 60),
    Kind.NOT_HE: (130,) * 3,
    Kind.MISSING: (150, 90, 20),
    Kind.NOT_MAPPED: (120, 60, 200),
}

_MODIFIERS = {
    "base": Code("57195005", "SCT", "Basal"),
    "mid": Code("C25569", "NCIt", "Middle"),
    "apex": Code("43674008", "SCT", "Apical"),
    "anterior": Code("255549009", "SCT", "Anterior"),
    "posterior": Code("255551008", "SCT", "Posterior"),
    "medial": Code("255561001", "SCT", "Medial"),
    "lateral": Code("49370004", "SCT", "Lateral"),
    "central": Code("26216008", "SCT", "Central"),
}
_STRUCTURES = codes.ZONES | {
    "stroma": Code("717025007", "SCT", "Anterior fibromuscular stroma of prostate"),
    "vesicle": Code("64739004", "SCT", "Seminal vesicle"),
}


class CodedSite(NamedTuple):
    structure: Code
    side: Code | None
    modifiers: tuple[Code, ...]


def coded_site(text: str) -> CodedSite:
    """Code as much of a biopsy site as is understood. That may be only that it is in the prostate."""
    site = parse_site(text)
    side = codes.LATERALITY[site.side] if site.side else None
    if site.sector:
        return CodedSite(codes.section_site(SECTION_NAMES[site.sector]), side, ())
    words = [site.level or "", *(site.part or "").split()]
    structure = next((_STRUCTURES[word] for word in words if word in _STRUCTURES), codes.PROSTATE)
    return CodedSite(structure, side, tuple(_MODIFIERS[word] for word in words if word in _MODIFIERS))


def gleason_code(score: str) -> Code:
    return Code(f"GLEASON{score}", "99PCADTOOL", f"Gleason score {score}")
