"""The verdict on a slide: the one place where the model's findings and the pathologist's are joined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pcadtool.results.review import Statements
from pcadtool.results.section_statements import ASAP, BENIGN, AboutSection
from pcadtool.results.slides import Region, SlideFindings, SlideSection
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, WORST_FIRST, Status, counted

NOT_FOUND = "not found"


def region_status(region: Region, statements: Statements, rim_of: Sequence[int] = ()) -> Status | None:
    """Return what a region stands as, or None if it is set aside. A rim goes with the regions that it borders."""
    stated = statements.lesion(region.number)
    if stated.kept is False or statements.section(region.section).excludes_cancer:
        return None
    if stated.kept or stated.outline:
        return POSITIVE
    return None if rim_of and set(rim_of) <= set(statements.dropped) else region.status


def decided(
    measured: SlideFindings, regions: Sequence[Region], statements: Statements, stated_cores: int | None
) -> SlideFindings:
    """Return the findings that every file shows. `measured` has its sections measured from the standing `regions`."""
    unseen = map(_not_found, range(len(measured.sections) + 1, (stated_cores or 0) + 1))
    findings = replace(measured, sections=(*measured.sections, *unseen))
    regions = [replace(r, high_grade_percent=None) if statements.section(r.section).gleason else r for r in regions]
    findings = replace(
        findings,
        lesions=tuple(region for region in regions if region.status == POSITIVE),
        candidates=tuple(region for region in regions if region.status != POSITIVE),
        sections=tuple(
            _judged(replace(own, name=f"{findings.unit.capitalize()} {own.number}"), statements.section(own.number))
            for own in findings.sections
        ),
    )
    status = min((section.status for section in findings.sections), key=WORST_FIRST.index)
    return replace(findings, status=status, conclusion=_conclusion(findings))


def is_confirmed(region: Region, statements: Statements) -> bool:
    """A core's grade says nothing of where its cancer lies, so a region needs the pathologist's word too."""
    stated, core = statements.lesion(region.number), statements.section(region.section)
    return bool((stated.kept or stated.outline) and core.gleason and not core.excludes_cancer)


def grade_group(gleason: str) -> int:
    """Return the ISUP 2014 grade group."""
    total, primary = severity(gleason)
    if total == 7:
        return 2 if primary == 3 else 3
    return 1 if total < 7 else 4 if total == 8 else 5


def severity(gleason: str) -> tuple[int, int]:
    """Order scores by their sum, and then by the primary pattern: 5+4 is worse than 4+5."""
    return int(gleason[0]) + int(gleason[2]), int(gleason[0])


def worst_graded(sections: Sequence[SlideSection]) -> SlideSection | None:
    graded = (section for section in sections if section.grade_group)
    return max(graded, key=lambda one: (severity(one.gleason or ""), one.pattern_4_percent or 0), default=None)


def _not_found(number: int) -> SlideSection:
    return SlideSection(
        number=number,
        name="",
        status=NOT_ASSESSED,
        probability=0.0,
        length_mm=0.0,
        cancer_length_mm=0.0,
        cancer_extent_mm=0.0,
        involved_percent=0.0,
        area_mm2=0.0,
        levels=0,
        fragments=0,
        faults=(NOT_FOUND,),
    )


def _judged(section: SlideSection, stated: AboutSection) -> SlideSection:
    """The pathologist's word goes before the model's."""
    taken_out: dict[str, Any] = dict.fromkeys(stated.ruled_out)
    stated = replace(stated, **taken_out)
    section = replace(section, **stated.values)
    if stated.excludes_cancer:
        return replace(section, status=NEGATIVE if stated.gleason == BENIGN else EQUIVOCAL)
    if stated.gleason:
        section = replace(section, grade_group=grade_group(stated.gleason), high_grade_percent=None)
    if (stated.gleason or stated.signs_of_cancer) and section.status != POSITIVE:
        section = replace(section, cancer_length_mm=None, cancer_extent_mm=None, involved_percent=None)
        return replace(section, status=POSITIVE, high_grade_percent=None)
    return section


def _conclusion(findings: SlideFindings) -> str:
    """Only a pathologist's grade turns a suspicion into carcinoma, and "no cancer" is said only if all was read."""
    sections = findings.sections
    whole = counted(len(sections), findings.unit) + " of tissue" * (findings.unit == "piece")
    groups = [section.grade_group for section in sections if section.grade_group]
    positive, equivocal, unread = (
        [section for section in sections if section.status == status and not section.gleason]
        for status in (POSITIVE, EQUIVOCAL, NOT_ASSESSED)
    )
    faults = ", ".join(dict.fromkeys(fault for section in unread for fault in section.faults))
    counts = (
        ("carcinoma", len(groups), f", highest grade group {max(groups, default=0)}"),
        ("suspicious for carcinoma", len(positive), ""),
        ("atypical small acinar proliferation", sum(section.gleason == ASAP for section in sections), ""),
        (EQUIVOCAL, len(equivocal), ""),
        (NOT_ASSESSED, len(unread), f" ({faults})"),
    )
    clauses = [f"{finding} in {count} of {whole}{detail}" for finding, count, detail in counts if count]
    clauses = clauses or [f"no cancer detected in {whole}"]
    if count := sum(section.high_grade_pin == "present" for section in sections):
        clauses.append(f"high-grade PIN in {count}")
    if findings.quality and findings.quality.unlike_training and not all(section.gleason for section in sections):
        clauses.append("unlike the training tissue")
    return "; ".join(clauses)
