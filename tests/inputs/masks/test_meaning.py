import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcadtool.errors import InputError
from pcadtool.inputs.masks.meaning import Code, Label, read_labels, tally
from pcadtool.inputs.masks.words import Meaning, named_meaning

NAMES = {
    Meaning.LESION: "Abnormal|abnormal PZ|Target 1 R PZ|PIRADS 4 right PZ|PI-RADS5_TZ|PiRads 3|ProstateLesion|TZLesion"
    "|prostate_tumour2|Suspicious area near urethra|GTVp|GTV_1|csPCa|PCa|DIL1|Läsion 2|Prostatakarzinom|Lesion no. 2"
    "|Gleason 3+4|3+4|GG2|G4|Pattern 4|Tumor glands|Tumor: Stroma|Positive|Finding1|lesionPZ|T2Target|PZpl lesion"
    "|Lesion_FP|Target at the margin|Ca PZ left|Lesion 1 PI-RADS 4 DCE negative|Lesion 2 (neg. DCE)|Läsion KM negativ"
    "|non-enhancing lesion|lesion without EPE|Target, no extraprostatic extension|Tumor, margins negative"
    "|Gleason 3+4, no cribriform|non-invasive tumour|Lesion T2 normal|Lesion, no haemorrhage|Lesion 1 EPE: no",
    Meaning.BENIGN: "Benign glands|Non-tumor|non_cancerous|NonTumor|nontumour|HGPIN|High grade PIN|Necrosis|Normal PZ"
    "|BPH nodule|Benign lesion|No cancer|not suspicious|tumor-free|Tumor: Negative|ISUP 0|prostateNormal|Tumor_benign"
    "|R nontumor|kein Tumor|no suspicious findings|negative for cancer|PI-RADS 2 benign lesion in TZ|Normal T2",
    Meaning.GLAND: "Prostate|whole_gland|WG|ProstateGland|Prostata",
    Meaning.PERIPHERAL: "PZ|PZ_left|Peripheral zone of prostate|ProstatePZ|R PZpl",
    Meaning.TRANSITION: "TZ|central gland|Transitional Zone|AFMS",
    Meaning.OTHER: "Prostatic urethra|SeminalVesicles|Femur_Head_L|BODY|PTV_7000|CTV prostate|Stroma: Positive",
    Meaning.MARGIN: "PTV_DIL|peritumoral ring of tumor",
    Meaning.UNKNOWN: "Segment_1||ROI 2|Tissue|massive|dilated|Capital",
    Meaning.UNCLEAR: "not benign|Tumor with necrosis|ASAP|non-index lesion|Lesion 1 no mass effect|PZ DCE negative"
    "|Lesion, SV negative|Lesion 1 biopsy negative|PI-RADS 5 negative|Tumor with benign glands|Lesion near cyst"
    "|PIRADS 4 haemorrhage|non-target lesion|Tumor next to normal PZ|Lesion, not a cyst|no cribriform",
}


@pytest.mark.parametrize("meaning", NAMES)
def test_what_names_say(meaning):
    assert {name: found for name in NAMES[meaning].split("|") if (found := named_meaning(name)) is not meaning} == {}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from(["prostate", "PZ", "left", "urethra", "transition", "zone", "2", "apex"]), max_size=3),
    st.sampled_from(["lesion", "target", "abnormal", "tumour", "GTV", "PIRADS"]),
    st.sampled_from([" ", "_", "-", "1", ""]),
    st.randoms(),
)
def test_no_place_hides_a_lesion_and_benign_beats_both(places, lesion, separator, random):
    for words, meaning in (([*places, lesion], Meaning.LESION), ([*places, lesion, "benign"], Meaning.BENIGN)):
        random.shuffle(words)
        name = separator.join(word if separator or word.isupper() else word.title() for word in words)
        if separator or sum(word.isupper() for word in words) < 2:  # nothing parts two acronyms in a row
            assert named_meaning(name) is meaning, name


ABNORMAL, PROSTATE = Code("49755003", "52988006", "Lesion"), Code("123037004", "41216001", "Prostate")
GENERIC = [Code("85756007", "85756007", "Tissue"), Code("123037004", "91772007", "Organ"), Code()]


def lesions(*outlines, chosen=(), cancer=None):
    pairs = [(outline, Code()) if isinstance(outline, str) else outline for outline in outlines]
    labels = [Label(number, name, code.meaning) for number, (name, code) in enumerate(pairs, 1)]
    return [number for number, reading in enumerate(read_labels(labels, chosen, cancer), 1) if reading.is_lesion]


def test_a_lesions_code_decides_and_generic_ones_say_nothing():
    assert lesions(("Segment_1", PROSTATE), ("Normal prostate", ABNORMAL)) == [2]
    assert lesions(("a", Code("49755003", "367643001", "Cyst")), ("b", Code("123037004", "1", "Liver"))) == []
    for code in GENERIC:
        assert lesions(("Segment_1", code)) == [1]
        assert lesions(("Prostate", code), ("Target", code)) == [2]


@pytest.mark.parametrize(
    ("outlines", "options", "cause"),
    [
        ([("Lesion 1", PROSTATE)], {}, "unclear whether segment 1"),
        (["Prostate", "Segment_2"], {}, "unclear whether segment 2"),
        (["Lesion", "Segment_2"], {}, "unclear whether segment 2"),
        (["Segment_1"], {"cancer": False}, "unclear whether segment 1"),
        (["Prostate", "PTV_DIL"], {}, "margin only"),
        (["Prostate", "Lesion"], {"chosen": ["typo"]}, "names none of its segments"),
    ],
)
def test_a_guess_is_refused(outlines, options, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        lesions(*outlines, **options)
    assert "--lesion-segments" in str(refusal.value)


def test_the_option_overrules_names():
    assert lesions("Lesion", "Normal", "Segment_3", chosen=["2", "segment_3"]) == [2, 3]
    assert lesions("Prostate", chosen=["Segment_2"]) == lesions("Segment_1", chosen=["Segment_2"], cancer=False) == []


def test_the_tally_counts_cases():
    assert tally([["a", "b", "a"], ["a"]]) == ["a (2 cases)", "b (1 case)"]
