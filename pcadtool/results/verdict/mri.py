"""The verdict on an MRI study."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from pcadtool.results.mri import Lesion, Section
from pcadtool.results.pirads import SUSPICIOUS_FROM
from pcadtool.results.review import Statements
from pcadtool.results.statements import AboutCase, AboutLesion
from pcadtool.results.terms import NEGATIVE, NOT_ASSESSED, POSITIVE, Status, counted

SPREAD = {
    "seminal_vesicles": "seminal vesicle invasion",
    "nodes": "suspicious lymph nodes",
    "bones": "suspicious bone lesions",
}


@dataclass(frozen=True, kw_only=True)
class MriVerdict:
    status: Status
    conclusion: str
    category: int | None
    overruled: bool
    lesions: tuple[Lesion, ...]
    candidates: tuple[Lesion, ...]
    dropped: tuple[Lesion, ...]
    sections: tuple[Section, ...]


def is_listed(stated: AboutLesion, *, reported: bool) -> bool:
    """Say whether an outline is one of the study's lesions. `reported` is the model's own answer."""
    return reported or stated.outline is not None if stated.kept is None else stated.kept


def decide(
    measured: Sequence[Lesion],
    reported: Collection[int],
    statements: Statements,
    sections_with: Callable[[Collection[int]], tuple[Section, ...]],
) -> MriVerdict:
    """Join the model's findings and the readers'.

    Parameters
    ----------
    measured
        Every outline, whether the model's or a reader's.
    reported
        The numbers that the model reports as lesions. Its other outlines are candidates.
    sections_with
        Assesses the sections, given the numbers of the positive lesions.
    """
    lesions, candidates, dropped = [], [], []
    for outline in measured:
        stated = statements.lesion(outline.number)
        if is_listed(stated, reported=outline.number in reported):
            lesions.append(_as_stated(outline, stated))
        elif outline.number in reported or stated.outline:
            dropped.append(replace(_as_stated(outline, stated), status=NEGATIVE))
        else:
            candidates.append(replace(outline, status=NEGATIVE))
    positive = [lesion for lesion in lesions if lesion.status == POSITIVE]
    index = max(positive, key=_rank, default=None)
    sections = sections_with([lesion.number for lesion in positive if not lesion.beyond_gland_mm])
    categories = [lesion.category or 0 for lesion in lesions]
    category = statements.overall.category
    if lesions:  # an unscored lesion could be of any category
        category = max(categories) if all(categories) or 5 in categories else None
    status, conclusion = _conclusion(lesions, sections, category, statements.overall)
    return MriVerdict(
        status=status,
        conclusion=conclusion,
        category=category,
        overruled={lesion.number for lesion in positive} != set(reported) or (status == POSITIVE) != bool(reported),
        lesions=tuple(replace(lesion, index=lesion is index) for lesion in lesions),
        candidates=tuple(candidates),
        dropped=tuple(dropped),
        sections=sections,
    )


def _as_stated(lesion: Lesion, stated: AboutLesion) -> Lesion:
    zone = stated.zone or lesion.zone
    category = stated.category or (stated.scores.category(zone) if stated.scores else None)
    status: Status = NEGATIVE if category and category < SUSPICIOUS_FROM else POSITIVE
    return replace(
        lesion, status=status, zone=zone, category=category, scores=stated.scores, extension=stated.extension
    )


def _rank(lesion: Lesion) -> tuple[float, ...]:
    """PI-RADS takes the highest category, then extension, then size. Unscored lesions go by the model's probability."""
    size = lesion.volume_ml if lesion.category else round(lesion.probability, 5)
    return lesion.category or 0, not lesion.beyond_gland_mm, lesion.extension == "present", size


def _conclusion(
    lesions: Sequence[Lesion], sections: Sequence[Section], category: int | None, overall: AboutCase
) -> tuple[Status, str]:
    positive = sum(lesion.status == POSITIVE for lesion in lesions)
    missed = sum(section.is_missed for section in sections)
    spread = [words for name, words in SPREAD.items() if overall.values[name] == "present"]
    status: Status = POSITIVE
    if positive:
        parts = [f"{counted(positive, 'lesion')} suspicious for clinically significant cancer"]
    elif spread or (category or 0) >= SUSPICIOUS_FROM:
        parts = ["suspicious for clinically significant cancer, with no such lesion outlined"]
    else:
        status = NOT_ASSESSED if missed else NEGATIVE
        parts = ["no clinically significant cancer detected" + " in the sections assessed" * bool(missed)]
    if unlikely := len(lesions) - positive:
        parts.append(f"{counted(unlikely, 'lesion')} judged unlikely to be cancer")
    if missed:
        parts.append(f"{counted(missed, 'section')} not assessed")
    highest = max((lesion.category or 0 for lesion in lesions), default=0)
    if category or highest >= SUSPICIOUS_FROM:
        parts.append(f"the reader's {'highest ' * bool(lesions)}category is PI-RADS {category or highest}")
    if spread:
        parts.append(f"the reader reports {' and '.join(spread)}")
    return status, "; ".join(parts)
