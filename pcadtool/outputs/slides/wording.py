"""What is said of a core, in the same words on the page, in the reports and on the command line."""

from __future__ import annotations

from collections import defaultdict

from pcadtool.results.names import written_name
from pcadtool.results.section_statements import ASAP, BENIGN, FEATURES
from pcadtool.results.slides import SlideSection
from pcadtool.results.statements import AboutCase, Stated
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE
from pcadtool.results.verdict.slides import severity

_UNGRADED = {
    POSITIVE: "suspicious for carcinoma",
    EQUIVOCAL: "equivocal: look here",
    NOT_ASSESSED: NOT_ASSESSED,
    NEGATIVE: "no cancer detected",
}
_STATEMENTS = {"gleason": "diagnosis", "stretches": "length", "pattern_4_percent": "pattern 4"} | FEATURES


def diagnosis(section: SlideSection) -> str:
    if section.gleason and section.grade_group:
        return f"carcinoma, Gleason {section.gleason}={severity(section.gleason)[0]}, grade group {section.grade_group}"
    if section.status == NOT_ASSESSED:
        return f"{NOT_ASSESSED} ({', '.join(section.faults)})"
    words = {BENIGN: BENIGN, ASAP: "atypical small acinar proliferation (ASAP)"}
    return words.get(section.gleason or "", _UNGRADED[section.status])


def cancer_length(section: SlideSection) -> str:
    """Say whose measure it is: the model's is often too short."""
    if section.status != POSITIVE:
        return ""
    if not section.cancer_length_mm:
        return "not measured"
    length, extent = millimetres(section.cancer_length_mm), millimetres(section.cancer_extent_mm or 0)
    share = f"{percent:.0f}%" if (percent := section.involved_percent or 0) >= 0.5 else "<1%"
    gaps = f", {extent} with gaps" * (extent != length)
    return f"{length} of {millimetres(section.length_mm)} ({share}){gaps}, measured by the {section.measured_by}"


def details(section: SlideSection) -> list[str]:
    """Return what else the pathologist stated. What they left empty is left out, and never called absent."""
    share = [] if section.pattern_4_percent is None else [f"pattern 4: {section.pattern_4_percent}%"]
    return share + [f"{words} {seen}" for name, words in FEATURES.items() if (seen := getattr(section, name))]


def clauses(section: SlideSection) -> list[str]:
    """Return all that is found in a core, but for the comment."""
    length = cancer_length(section)
    return [
        diagnosis(section),
        *[f"{'cancer' if section.grade_group else 'length'} {length}"] * bool(length),
        *details(section),
    ]


def tissue_notes(section: SlideSection) -> list[str]:
    notes = [f"The worst of {section.levels} levels."] * (section.levels > 1)
    notes += [f"In {section.fragments} fragments."] * (section.fragments > 1)
    return notes + [f"{section.unread_mm2:.2f} mm² not read: {', '.join(section.faults)}."] * (
        section.unread_mm2 >= 0.005
    )


def authors(stated: Stated) -> str:
    """Return who made the statements and, if there are several readers, which."""
    said = defaultdict(list)
    for name, signature in stated.authors.items():
        said[written_name(signature.reader)].append(_STATEMENTS.get(name, name))
    return "; ".join(reader + f" ({', '.join(names)})" * (len(said) > 1) for reader, names in said.items())


def sentence(section: SlideSection, stated: Stated, *, is_signed: bool) -> str:
    """Return a core's line in a report."""
    remark = f" Comment: {' '.join(section.comment.split()).rstrip('.')}." if section.comment else ""
    source = f" Stated by {authors(stated)}." if stated.authors else ""
    source += " No pathologist's diagnosis." * (is_signed and not section.gleason)
    return f"{section.name}: {'; '.join(clauses(section))}.{remark}{source}"


def comment(stated: AboutCase) -> str:
    return f"Comment by {authors(stated)}: {stated.comment}" if stated.comment else ""


def millimetres(length_mm: float) -> str:
    return "<0.1 mm" if 0 < length_mm < 0.05 else f"{length_mm:.1f} mm"
