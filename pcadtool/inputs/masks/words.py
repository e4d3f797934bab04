"""What the name of an outline says, word by word."""

import enum
import functools
import re
import unicodedata


class Meaning(enum.Enum):
    LESION = "lesion"
    BENIGN = "benign"
    GLAND = "gland"
    PERIPHERAL = "peripheral zone"
    TRANSITION = "transition zone"
    OTHER = "other anatomy"
    MARGIN = "margin around a lesion"
    EQUIVOCAL = "equivocal and left out"  # by our own model, in a file that was given back
    UNKNOWN = "unknown"  # nothing says what it is
    UNCLEAR = "unclear"  # what is said is contradictory or uncertain


# Each kind of word, as whole words in lower case and without accents. The first kind that matches is taken.
_VOCABULARY = {
    "benign": r"benign\w*|gutartig\w*|falsepositive|(isup|gleason|gg|gs)0|ignored?",
    "normal": r"normal[es]?|healthy|gesund\w*|unremarkable|excluded?"
    r"|(non|not?|un|pseudo)(tumou?r|cancer|lesion|malignan|neoplas|suspicious)\w*|(tumou?r|cancer|lesion)free",
    "negative": r"neg|negativ[eoa]?|negatie?f",
    "negation": r"non|not|no|without|kein\w*|ohne|sans",
    "doubt": r"asap|atypi\w+|equivocal|uncertain|unsure|(in|non|not)significant|indolent|non(index|target)"
    r"|pre(cancer|malignan)\w*",
    "margin": r"[pci]tv[a-z]?|peri(tumou?r|lesion)\w*",
    "condition": r"bph|hyperplas\w+|prostatitis|inflamm\w+|cysts?|[hl]gpin|pin|necros[ei]s|necrotic|atroph\w+|adenosis"
    r"|adenoma|art[ei]facts?|calcifications?|ha?emorrhage|scar|fibrosis|abscess",
    "cancer": r"[a-z]*(tumou?r|cancer|[ck]ar[cz]inom|krebs)[a-z]*|tumeurs?|malign\w*|neoplas\w+|gtv[a-z]{0,2}|(cs)?pca"
    r"|ca|recurrence",
    "grade": r"gleason|isup|gradegroup|(gs|ggg?|gp)\d+|g[345]|pattern[345]|cribriform|intraductal|idc|invasive",
    "category": r"(pirads|likert)[345]",
    "finding": r"[a-z]*l(e|ae?)sion[a-z]*|laesie|dil|ipl|findings?|befund|herd|mass|targets?|ab?normal\w*|suspici\w+"
    r"|suspe[ck]t\w*|pirads|likert|focus|foci|nodules?|index|boost|highgrade|hypointens\w+|significant",
    # What a reader may report as negative or absent in a lesion.
    "feature": r"dce|dwi|adc|t[12]w?|km|contrast|kontrast\w*|enhanc\w+|perfusion|diffusion|restrict\w+|uptake|psma|pet"
    r"|epe|ece|svi|pni|lvi|extra(prostatic|capsular)|perineural|invasion|extension|margins?|erg|pten|p63|amacr|ihc",
    "other": r"urethra\w*|rectum|rectal|rektum|bladder|(harn)?blase|vesic\w+|svs?|femur\w*|femoral|body|external|skin"
    r"|bowel|sigmoid|colon|penile|bulb|sphincter|nvb|neurovascular|nerves?|muscles?|bones?|fat|adipose|vessels?"
    r"|arter(y|ies)|veins?|couch|fiducials?|markers?|seeds?|spacer|catheter|background|stroma|immune|lymphocytes?"
    r"|lumen|glass|ink|folds?",
    "peripheral": r"pz[a-z]{0,2}|periph\w+",
    "transition": r"tz[a-z]?|cg|cz|afs|afms|fibromuscular(stroma)?|transition\w*|centralgland|centralzone|central",
    "gland": r"(whole)?prostat\w*|(whole)?glands?|wg|capsule",
    "slide": r"tissue|other|epithelium",
    "positive": r"positive",
    "link": r"with|within|in|near|next|adjacent|beside|around|and|or|vs|mit|und|avec",
    "filler": r"\d+|left|right|[lr]|apex|mid|base|anterior|posterior|for|of",
}
_WORD = re.compile("|".join(f"(?P<{kind}>{words})" for kind, words in _VOCABULARY.items()))
# Pieces are also tried joined ("PI-RADS", "csPCa"), but an open ending must not swallow the next word.
_JOINED = re.compile(re.sub(r"(\\w|\[a-z\])([*+]|\{0,2\}|\?)", "", _WORD.pattern))
# Between letters and digits, and at a change of case. "GTVp" and "TZLesion" need a cut on either side of the capital.
_CUTS = re.compile(
    r"[\W_]+|(?<=\d)(?=\D)|(?<=\D)(?=\d)|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=[A-Z]{2})(?=[a-z])"
)
_MAX_NAME = 200
_LESION_KINDS = {"cancer", "grade", "category", "finding"}
_PLACES = {
    "margin": Meaning.OTHER,
    "other": Meaning.OTHER,
    "peripheral": Meaning.PERIPHERAL,
    "transition": Meaning.TRANSITION,
    "gland": Meaning.GLAND,
}


@functools.lru_cache(maxsize=1024)  # a slide may have a class on each of many thousand cells
def named_meaning(name: str, *, on_slide: bool = False) -> Meaning:
    """Benign words beat lesion words, which beat place words. A name that can be read in two ways is unclear."""
    if on_slide and name.endswith("*"):  # QuPath's mark for a class to ignore
        return Meaning.BENIGN
    kinds = _without_negative_features(_kinds(name))
    found = set(kinds)
    if "negation" in found:
        # "Without cancer" and "non-PZ" are plain, but "lesion, no mass effect" and "not benign" are not.
        at = kinds.index("negation")
        negated = [*kinds, ""][at + 1]
        if negated in _PLACES and not found & _LESION_KINDS:
            return Meaning.OTHER
        is_plain = negated in ("cancer", "finding") and not _LESION_KINDS.intersection(kinds[:at])
        is_plain &= set(kinds[at + 1 :]) <= {"cancer", "finding", "filler", "link", *_PLACES}
        return Meaning.BENIGN if is_plain else Meaning.UNCLEAR
    if found & {"normal", "negative"} and "benign" not in found:
        # Beside a lesion word, any further word may be what is normal or negative.
        if found & _LESION_KINDS:
            is_plain = found <= {"normal", "negative", "cancer", "finding", "filler"}
        else:
            is_plain = not {"negative", "feature"} <= found
        return Meaning.BENIGN if is_plain else Meaning.UNCLEAR
    if "benign" not in found and ("doubt" in found or {"condition", "cancer"} <= found):
        return Meaning.UNCLEAR
    if found & {"benign", "condition"}:
        return Meaning.UNCLEAR if found & {"grade", "category"} or _is_beside_lesion(kinds) else Meaning.BENIGN
    if found & _LESION_KINDS:
        return Meaning.MARGIN if "margin" in found else Meaning.LESION
    if place := next((meaning for kind, meaning in _PLACES.items() if kind in found), None):
        return place
    if "positive" in found:
        return Meaning.LESION
    # On MRI, "Tissue" is what editors call a segment that was never named.
    return Meaning.OTHER if on_slide and "slide" in found else Meaning.UNKNOWN


def _without_negative_features(kinds: list[str]) -> list[str]:
    """Drop "DCE negative" or "no EPE" from the name of a lesion, since they do not deny the lesion."""
    rest: list[str] = []
    for kind in kinds:
        pair = {kind, *rest[-1:]}
        if pair & {"negation", "negative", "normal"} and (
            "feature" in pair or (rest[-1:] == ["negation"] and kind in ("grade", "condition"))
        ):
            rest.pop()
        else:
            rest.append(kind)
    return rest if _LESION_KINDS.intersection(rest) else kinds


def _is_beside_lesion(kinds: list[str]) -> bool:
    """In "tumour with benign glands" or "lesion near cyst", the two words name different things."""
    named = [index for index, kind in enumerate(kinds) if kind in (*_LESION_KINDS, "benign", "condition")]
    return bool(_LESION_KINDS.intersection(kinds)) and "link" in kinds[named[0] : named[-1]]


def _kinds(name: str) -> list[str]:
    """Return the kind of each word in order, "" for an unknown one."""
    plain = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name[:_MAX_NAME]))
    plain = re.sub(r"(?i)(?<![a-z])no\W*(?=\d)", "", plain)  # "Lesion no. 2"
    plain = re.sub(r"(?<!\d)[345] ?\+ ?[345](?!\d)", " gleason ", plain)
    pieces = [piece.casefold() for piece in _CUTS.split(plain) if piece]
    kinds = []
    while pieces:
        kind, length = _first_word(pieces)
        kinds.append(kind)
        del pieces[:length]
    return kinds


def _first_word(pieces: list[str]) -> tuple[str, int]:
    """Return the kind of the longest known word at the start, and how many pieces it takes."""
    for length in (4, 3, 2):
        if match := _JOINED.fullmatch("".join(pieces[:length])):
            return str(match.lastgroup), length
    is_cut_capital = len(pieces[0]) == 1 and len(pieces) > 1 and not _WORD.fullmatch(pieces[1])
    if is_cut_capital and (match := _WORD.fullmatch(pieces[0] + pieces[1])):
        return str(match.lastgroup), 2
    match = _WORD.fullmatch(pieces[0])
    return str(match.lastgroup) if match else "", 1
