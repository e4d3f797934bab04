"""Sum up a biopsy's slides by site, by side and as a whole."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from pcadtool.outputs.slides import wording
from pcadtool.pipeline.combine.joining import Biopsy, Choice, choose_mri
from pcadtool.pipeline.combine.placing import Placed, place
from pcadtool.results.headers import text_of
from pcadtool.results.mri import Lesion
from pcadtool.results.patient import (
    CROSSED,
    FAILED,
    SAME_REGION,
    SAMPLED,
    BiopsyLesion,
    BiopsySite,
    BiopsySlide,
    JoinedMri,
    PatientFindings,
    Signed,
    Tally,
)
from pcadtool.results.result import Record, Result
from pcadtool.results.schemes import LEVELS, SIDES
from pcadtool.results.section_statements import ASAP, FEATURES
from pcadtool.results.sites import Site, parse_site
from pcadtool.results.slides import SlideFindings
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, counted
from pcadtool.results.verdict.slides import worst_graded
from pcadtool.store.patients import Entry

_Sites = list[tuple[Placed, list[Entry]]]
_OPENINGS = {
    SAMPLED: "Sampled by {}",
    CROSSED: "Not aimed at it, but planned through it ({})",
    SAME_REGION: "Only in the same region ({})",
}


def sum_up(biopsy: Biopsy) -> PatientFindings:
    slides, choice = biopsy.slides, choose_mri(biopsy)
    mri = choice.study.mri if choice and not choice.study.problem else None
    sites = [
        (place(site, mri, could_guide=choice.could_guide) if choice and mri else Placed(site), own)
        for site, own in _by_site(slides)
    ]
    sites.sort(key=lambda pair: _order(pair[0].site))
    sides = {
        side or "unknown": tally([slide for placed, own in sites if placed.site.side == side for slide in own])
        for side in (*SIDES, None)
    }
    return PatientFindings(
        **vars(tally(slides)),
        conclusion=_finding(slides, strays=len(biopsy.strays)),
        unit=_unit(slides),
        biopsy_date=biopsy.date,
        sides=sides,
        sites=tuple(_site(placed, own) for placed, own in sites),
        slides=tuple(_slide(slide) for _, own in sites for slide in own),
        mri=_mri(choice) if choice and mri else None,
        lesions=tuple(_lesion(lesion, sites) for lesion in mri.findings.lesions) if mri else (),
        notes=tuple(_notes(biopsy, choice, sites)),
        unplaced_inputs=len(biopsy.strays),
    )


def tally(slides: Sequence[Entry]) -> Tally:
    current = [entry.slide for entry in slides if entry.slide and not entry.problem]
    cores = [core for slide in current for core in slide.findings.sections]
    unseen = sum(max((slide.provenance.settings.cores or 0) - len(slide.findings.sections), 0) for slide in current)
    statuses = Counter(core.status for core in cores)
    # A pathologist may find cancer where nobody outlined any, and then there is no length.
    measured = [core for core in cores if core.status == POSITIVE and core.cancer_length_mm]
    lengths_mm = [core.cancer_length_mm or 0 for core in measured]
    shares = [
        (core.high_grade_percent, mm)
        for core, mm in zip(measured, lengths_mm, strict=True)
        if core.high_grade_percent is not None and not core.gleason
    ]
    worst, measurers = worst_graded(cores), {core.measured_by for core in measured}
    return Tally(
        cores_total=len(cores) + unseen,
        cores_positive=statuses[POSITIVE],
        cores_equivocal=statuses[EQUIVOCAL],
        cores_not_assessed=statuses[NOT_ASSESSED] + unseen,
        cores_negative=statuses[NEGATIVE],
        slides_missing=len(slides) - len(current),
        longest_cancer_mm=max(lengths_mm, default=None),
        total_cancer_mm=round(sum(lengths_mm), 2) or None,
        greatest_involved_percent=max((core.involved_percent or 0 for core in measured), default=None),
        high_grade_percent=round(sum(p * mm for p, mm in shares) / sum(mm for _, mm in shares), 1) if shares else None,
        grade_group=worst.grade_group if worst else None,
        gleason=worst.gleason if worst else None,
        pattern_4_percent=worst.pattern_4_percent if worst else None,
        cores_confirmed=sum(bool(core.grade_group) for core in cores),
        cores_unmeasured=statuses[POSITIVE] - len(measured),
        cores_asap=sum(core.gleason == ASAP for core in cores),
        measured_by="both" if len(measurers) > 1 else next(iter(measurers), None),
        features=tuple(words for name, words in FEATURES.items() if any(getattr(c, name) == "present" for c in cores)),
    )


def _unit(slides: Sequence[Entry]) -> Literal["core", "piece"]:
    unclear = any(s.slide and not s.problem and s.slide.findings.unit == "piece" for s in slides)
    return "piece" if unclear else "core"


def _finding(slides: Sequence[Entry], strays: int = 0) -> str:
    """Say what some slides show. Only a pathologist's grade confirms cancer."""
    found = tally(slides)
    of_all, suspected = counted(found.cores_total, _unit(slides)), found.cores_positive - found.cores_confirmed
    phrases = []
    if found.cores_confirmed:
        grade = f"highest grade group {found.grade_group} (Gleason {found.gleason})"
        phrases = [f"cancer confirmed by a pathologist in {found.cores_confirmed} of {of_all}, {grade}"]
        phrases += [f"{suspected} more suspicious for carcinoma"] * bool(suspected)
    elif suspected:
        phrases = [f"suspicious for carcinoma in {suspected} of {of_all}"]
    for count, status in (
        (found.cores_asap, "with atypical small acinar proliferation"),
        (found.cores_equivocal - found.cores_asap, EQUIVOCAL),
        (found.cores_not_assessed, NOT_ASSESSED),
    ):
        if count:
            phrases.append(f"{count} {status}" if phrases else f"{count} of {of_all} {status}")
    gaps = [f"{counted(n, 'slide')} {gap}" for gap, n in sorted(Counter(s.gap for s in slides if s.gap).items())]
    gaps += [f"{counted(strays, 'input')} without identifiers could belong here"] * bool(strays)
    if gaps:
        phrases.append(f"incomplete: {', '.join(gaps)}")
    if found.cores_negative and not found.cores_positive:
        clear = counted(found.cores_negative, f"other {_unit(slides)}") if phrases else of_all
        phrases.append(f"{clear} negative" if gaps else f"no cancer detected in {clear}")
    return "; ".join(phrases)


def _by_site(slides: Sequence[Entry]) -> Iterator[tuple[Site, list[Entry]]]:
    """Two spellings of one site are one site."""
    groups: dict[Site, list[Entry]] = defaultdict(list)
    for slide in slides:
        site = parse_site(slide.settings.biopsy_site or "")
        groups[site if site == Site(site.text) else replace(site, text="")].append(slide)
    for site, own in groups.items():
        yield replace(site, text=own[0].settings.biopsy_site or ""), own


def _order(site: Site) -> tuple[object, ...]:
    place = (*SIDES, None).index(site.side), (*LEVELS, None).index(site.level)
    return site.plan_core or math.inf, site.target or math.inf, *place, site.part or "", not site.text, site.text


def _site(placed: Placed, slides: list[Entry]) -> BiopsySite:
    site = placed.site
    return BiopsySite(
        **vars(tally(slides)),
        text=site.text or None,
        side=site.side,
        level=site.level,
        part=site.part,
        sector=site.sector,
        target=site.target,
        relation=placed.relation,
        lesions=placed.lesions,
        finding=_finding(slides),
        slides=tuple(slide.identity.case for slide in slides),
        planned_core=placed.planned_core,
        position=placed.position,
    )


def _slide(entry: Entry) -> BiopsySlide:
    slide = None if entry.problem else entry.slide
    why = (entry.problem or "").removeprefix(f"it is {entry.gap}: ")
    return BiopsySlide(
        case=entry.identity.case,
        specimen=entry.identity.specimen,
        site=entry.settings.biopsy_site,
        status=entry.gap or tally([entry]).status,
        finding=_finding([entry]) if slide else f"{entry.gap}: {why}",
        counted=slide.findings.counted if slide else None,
        signature=_signature(entry) if slide else None,
        reports=entry.reports if slide else (),
        details=tuple(_details(slide)) if slide else (),
        revision=slide.provenance.revision if slide else "",
    )


def _details(slide: Record[SlideFindings]) -> Iterator[str]:
    for core in slide.findings.sections:
        yield wording.sentence(core, slide.statements.section(core.number), is_signed=bool(slide.review))
    yield from filter(None, [wording.comment(slide.statements.overall)])


def _signature(entry: Entry) -> Signed | None:
    review = entry.record.review if entry.record else None
    if review is None:
        return None
    return Signed(reader=review.reader, organisation=review.organisation, signed_at=review.signed_at)


def _mri(choice: Choice) -> JoinedMri:
    study = choice.study
    assert study.mri
    return JoinedMri(
        case=study.identity.case,
        study_date=study.identity.study_date,
        accession=study.identity.accession,
        chosen=choice.reason,
        conclusion=study.mri.findings.conclusion,
        scheme=study.settings.sections or "pirads",
        gland_volume_ml=study.mri.findings.gland_volume_ml,
        signature=_signature(study),
        reports=study.reports,
        revision=study.mri.provenance.revision,
    )


def _lesion(lesion: Lesion, sites: _Sites) -> BiopsyLesion:
    """The cores that were aimed at a lesion come first. Those of others say less of it."""
    sentences = []
    for relation, opening in _OPENINGS.items():
        if near := [pair for pair in sites if pair[0].relation == relation and lesion.number in pair[0].lesions]:
            names = ", ".join(placed.site.text for placed, _ in near)
            sentences.append(f"{opening.format(names)}: {_finding([slide for _, own in near for slide in own])}.")
        elif relation == SAMPLED and lesion.status == POSITIVE:
            sentences.append("No core is known to have been aimed at it, so the biopsy may have missed it.")
    return BiopsyLesion(
        number=lesion.number,
        side=lesion.side,
        zone=lesion.zone,
        sections=lesion.sections,
        probability=lesion.probability,
        category=lesion.category,
        volume_ml=lesion.volume_ml,
        longest_diameter_mm=lesion.longest_diameter_mm,
        finding=" ".join(sentences),
        status=lesion.status,
        beyond_gland_mm=lesion.beyond_gland_mm,
    )


def _notes(biopsy: Biopsy, choice: Choice | None, sites: _Sites) -> Iterator[str]:
    if not biopsy.slides[0].identity.accession:
        yield "These slides have no accession number, and were taken for one biopsy."
    names = (text_of(entry.header, "PatientName").casefold() for entry in biopsy.slides + biopsy.studies)
    if len({tuple(re.findall(r"\w+", name)[:1]) for name in names} - {()}) > 1:
        yield "These results have one patient identifier but different family names. Check that they are one patient's."
    if names_of_strays := sorted(stray.identity.case for stray in biopsy.strays):
        yield f"This report may be incomplete: {', '.join(names_of_strays)} could belong here, but lacks an identifier."
    yield from sorted({f"{entry.identity.case} is left out: {entry.retired.rstrip('.')}." for entry in biopsy.retired})
    counted_cases = {entry.identity.case for entry in biopsy.slides + biopsy.retired}
    for case in sorted({entry.identity.case for entry in biopsy.listed} - counted_cases):
        yield f"{case} is another name of a slide that is counted here once."
    if choice and choice.study.problem:
        yield f"The MRI {choice.study.identity.case} is out of date, and was left out."
    analysed = {study.identity.case for study in biopsy.studies if study.mri}
    for case, gap in sorted({(s.identity.case, s.gap) for s in biopsy.studies if s.identity.case not in analysed}):
        yield f"The MRI {case} {'failed' if gap == FAILED else 'has not been analysed yet'}, and was left out."
    if _unit(biopsy.slides) == "piece":
        yield "On some slides the number of cores is unclear, so pieces are counted: one core may be several of them."
    current = [entry.slide for entry in biopsy.slides if entry.slide and not entry.problem]
    records: list[Result | None] = [*current, choice.study.mri if choice else None]
    for record in filter(None, records):
        yield from (f"{record.case}: {sentences}" for sentences in record.provenance.from_outside)
    warned = defaultdict(list)
    for slide in current:
        for warning in slide.findings.quality.warnings if slide.findings.quality else ():
            warned[warning].append(slide.case)
    for warning, own_cases in warned.items():
        yield f"{', '.join(own_cases)}: {warning}"
    graded = {bool(core.grade_group) for one in current for core in one.findings.sections if core.status == POSITIVE}
    if graded == {True, False}:
        yield "A pathologist has graded only some of the positive cores, so the highest grade may be higher."
    for placed, own in sites:
        if placed.note:
            yield placed.note
        if len(own) > 1 and placed.site.text:
            yield f'"{placed.site.text}" has {len(own)} slides. They are added up, even if they show the same cores.'
