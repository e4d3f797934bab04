"""Apply pathologists' statements to a stored slide's result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcadtool.errors import InputError, UsageError
from pcadtool.geometry import Array
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.slide_masks import read_slide_lesions
from pcadtool.outputs.slides import wording
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.review.edits import Changes, Edits, Request, check_numbers
from pcadtool.pipeline.review.matching import match_outlines
from pcadtool.pipeline.review.slide_input import from_input
from pcadtool.results.outlines import runs_of
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.review import Review, Statements
from pcadtool.results.slides import Part, SlideFindings, SlideMaps
from pcadtool.slides.measuring import regions_in
from pcadtool.slides.review import reviewed
from pcadtool.store.slide_data import layout_of
from pcadtool.store.stored import with_images

_ROUNDING_MM = 0.051  # the page shows a core's length to a tenth of a millimetre


def reopen(stored: SlideResult, case: Case | None, job: Job) -> SlideResult:
    """Return a loaded result with all that it takes to measure and write it again."""
    settings = stored.provenance.settings
    if job.cores not in (None, settings.cores) or round(job.mpp or 0, 5) not in (0, settings.mpp):
        raise UsageError("another --cores or --mpp would number the cores anew; give it to `detect`, and review that")
    if (result := with_images(stored)).images:
        return result
    if case is None:
        raise InputError(
            f"{stored.folder} is of an earlier release, and keeps no images; "
            f"give its input too: pcadtool review INPUT -o {stored.folder}"
        )
    return from_input(stored, case)


def edits_for(result: SlideResult, request: Request) -> tuple[Edits, list[str]]:
    """Return the request's edits with those that its mask amounts to, and how each outline was taken."""
    given, maps = request.edits, computed(result.maps)
    named = {*given.overall, *(name for changes in given.lesions.values() for name in changes)}
    if unfit := sorted(named - {"comment", "kept"}):
        raise UsageError(f"a slide takes no {unfit[0][:40]}; grade its {result.findings.unit}s with --gleason")
    edits, notes = _from_mask(result, request) if request.outlines else (Edits(), [])
    check_numbers(given.lesions, {*maps.regions, *edits.lesions}, "region")
    check_numbers(given.sections, [section.number for section in result.sections], result.findings.unit)
    return edits.with_more(given), notes


def revise(result: SlideResult, review: Review[SlideFindings], job: Job) -> SlideResult:
    """Return the result as a new review's statements leave it."""
    site = " ".join(job.biopsy_site.split()) or None
    settings = replace(result.provenance.settings, biopsy_site=site, export=job.export)
    _check_stretches(result, review.statements)
    findings, maps = reviewed(review.model, computed(result.maps), review.statements, settings.cores)
    provenance = replace(result.provenance, settings=settings)
    revised = replace(result, findings=findings, maps=maps, provenance=provenance, review=review)
    if problem := next(_contradictions(revised, result.statements, review.statements), None):
        raise InputError(problem)
    return revised


def name_lesion(result: SlideResult, number: int) -> str:
    regions = (*result.findings.regions, *computed(result.maps).set_aside)
    return next(f"region {number} ({name_section(result, r.section)})" for r in regions if r.number == number)


def name_section(result: SlideResult, number: int) -> str:
    return f"{result.findings.unit} {number}"


def standing(result: SlideResult) -> list[str]:
    site, lines = result.provenance.settings.biopsy_site, []
    for section in result.sections:
        regions = [
            f"{words} {', '.join(numbers)}"
            for words, listed in (
                ("positive: region", result.lesions),
                ("equivocal: region", result.findings.candidates),
                ("set aside: region", computed(result.maps).set_aside),
            )
            if (numbers := [str(region.number) for region in listed if region.section == section.number])
        ]
        name = name_section(result, section.number) + (f" ({site})" if site else "")
        lines.append(f"{name}: {'; '.join([*wording.clauses(section), *regions])}")
    return lines


def _check_stretches(result: SlideResult, statements: Statements) -> None:
    found = computed(result.maps).sections
    for number, stated in statements.sections.items():
        name, levels = name_section(result, number), found[number - 1] if number <= len(found) else ()
        for stretch in stated.stretches or ():
            if stretch.level > len(levels):
                raise InputError(f"{name} has no level {stretch.level} on this scan; leave that stretch out")
            length_mm = levels[stretch.level - 1].length_mm
            if stretch.from_mm >= length_mm or stretch.to_mm > length_mm + _ROUNDING_MM:
                raise InputError(f"{name} is {length_mm:.1f} mm long, and the stretch {stretch} is not; shorten it")


def _contradictions(result: SlideResult, before: Statements, after: Statements) -> Iterator[str]:
    """Yield a line for each new statement that would have no effect, since the core's diagnosis rules it out."""
    for number, stated in after.sections.items():
        for name in stated.ruled_out:
            if stated.values[name] != before.section(number).values[name]:
                words = name.replace("_", " ")
                yield f"{name_section(result, number)} is {stated.gleason}, which rules out its {words}; correct one"
    for region in computed(result.maps).set_aside:
        about, diagnosis = after.lesion(region.number), after.section(region.section).gleason
        is_new = about.values != before.lesion(region.number).values and (about.kept or about.outline)
        if is_new and about.kept is not False and diagnosis == before.section(region.section).gleason:
            yield (
                f"{name_lesion(result, region.number)} cannot be cancer while its {result.findings.unit} is "
                f"{diagnosis}; add --gleason {region.section}=none, or a grade"
            )


def _from_mask(result: SlideResult, request: Request) -> tuple[Edits, list[str]]:
    maps, listed = computed(result.maps), [region.number for region in result.lesions]
    layout = layout_of(result.findings, result.levels)
    read = read_slide_lesions(
        computed(request.outlines), layout, maps.cell_um, request.lesion_segments, tissue=maps.tissue
    )
    given = sorted((_flat(part, maps) for part in regions_in(read.volume.array[0] > 0, maps.sections)), key=len)[::-1]
    if not given and (listed or request.added):
        raise InputError(
            "no cancer is recognised in the mask; name it with --lesion-segments, or clear the slide with --drop"
        )
    known = {number: _flat(part, maps) for number, part in maps.regions.items()}
    matched = match_outlines(given, known, listed, max(known, default=0) + 1, replace_all=bool(request.mask))
    lesions: dict[int, Changes] = {n: {"kept": False} for n in listed if request.mask and n not in matched}
    notes = list(read.names)
    for number, cells in sorted(matched.items()):
        is_models = number in maps.detected and np.array_equal(cells, _flat(maps.detected[number], maps))
        mask = np.zeros(maps.kinds.shape, bool)
        mask.flat[cells] = True
        lesions[number] = {"outline": None if is_models else runs_of(mask[None])}
        if number not in listed or all(region.number != number for region in result.model_findings.lesions):
            lesions[number]["kept"] = True
        how = "new" if number not in known else "unchanged" if np.array_equal(cells, known[number]) else "redrawn"
        notes.append(f"an outline of {len(cells) * (maps.cell_um / 1000) ** 2:.3f} mm² is region {number}, {how}")
    return Edits(lesions=lesions), notes


def _flat(part: Part, maps: SlideMaps) -> Array:
    return np.asarray(np.ravel_multi_index(tuple(part.cells.T), maps.kinds.shape))
