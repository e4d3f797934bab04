"""Apply a reader's statements to a stored MRI result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from pcadtool.errors import InputError, UsageError
from pcadtool.geometry import Array, Volume, bounding_box
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.given_zones import given_zones
from pcadtool.inputs.masks.references import read_readers_lesions
from pcadtool.inputs.masks.segment import StudyFacts
from pcadtool.mri.findings import measure, published_part
from pcadtool.mri.lesions import volume_ml
from pcadtool.mri.planning.history import with_earlier_plans
from pcadtool.mri.prepare import SEARCH_MARGIN_MM, within_mm
from pcadtool.mri.risk import interpret
from pcadtool.mri.study import Study
from pcadtool.mri.zones import find_zones
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import anatomy_model
from pcadtool.pipeline.mri import with_image_numbers
from pcadtool.pipeline.planning import check_exports, plan_of, with_features
from pcadtool.pipeline.review.edits import Changes, Edits, Request, check_numbers
from pcadtool.pipeline.review.matching import match_outlines
from pcadtool.pipeline.review.mri_input import from_input
from pcadtool.pipeline.review.settings import OF_MRI
from pcadtool.results.mri import MriFindings, MriMaps
from pcadtool.results.outlines import mask_of, runs_of
from pcadtool.results.result import MriResult, computed
from pcadtool.results.review import Review
from pcadtool.results.terms import POSITIVE
from pcadtool.store import stored as stored_results

_NEAR_GLAND_MM = 15.0  # most of a lesion lies this near, even one that invades a seminal vesicle
_MAX_LESIONS = 50


def reopen(stored: MriResult, case: Case | None, job: Job) -> MriResult:
    """Return a loaded result with all that it takes to measure and write it again, and the zones that were given."""
    result = stored_results.with_images(stored)
    if result.images is None or (job.kinetics and not stored.provenance.settings.kinetics):
        if case is None:
            why = (
                "--kinetics needs the DCE"
                if result.images
                else "this result is of an earlier release, and has no images"
            )
            raise InputError(f"{why}; give its input too: pcadtool review INPUT -o {stored.folder}")
        result = from_input(result, case, job)
    return _with_given_zones(result, case, job) if job.zones or job.cohort_zones else result


def edits_for(result: MriResult, request: Request) -> tuple[Edits, list[str]]:
    """Return the request's edits with those that its mask amounts to, and how each outline was taken."""
    if request.edits.sections:
        raise UsageError("--gleason is for slides; give an MRI's lesions a --category")
    edits, notes = _from_mask(result, request) if request.outlines else (Edits(), [])
    known = _outlines(result)
    drawn = {n for n, changes in edits.with_more(request.edits).lesions.items() if changes.get("outline")}
    if any(not 0 < number <= result.next_number + _MAX_LESIONS for number in drawn):
        raise InputError(f"the edits give a new lesion a number far from {result.next_number}; save them again")
    check_numbers(request.edits.lesions, {*known, *drawn}, "lesion")
    listed = {lesion.number for lesion in result.lesions}
    lesions = {
        number: _completed(changes, number, result, is_listed=number in listed or number not in known)
        for number, changes in edits.with_more(request.edits).lesions.items()
    }
    kept = {number: changes["kept"] for number, changes in lesions.items() if changes.get("kept") is not None}
    if request.edits.overall.get("category") and any((dict.fromkeys(listed | drawn, True) | kept).values()):
        raise UsageError("the study has lesions, so its category is their highest; give each of them one")
    return Edits(overall=request.edits.overall, lesions=lesions), notes


def revise(result: MriResult, review: Review[MriFindings], job: Job) -> MriResult:
    """The map is the stored one, so that what is signed is what the reader saw."""
    old = result.findings
    settings = replace(result.provenance.settings, **{name: getattr(job, name) for name in OF_MRI})
    check_exports(settings.export, result.source)
    (findings, maps), dropped = measure(
        computed(result.maps.basis), result.zones, old.threshold, job.sections, review.statements
    )
    if len(findings.lesions) > _MAX_LESIONS:
        raise InputError(
            f"there would be {len(findings.lesions)} lesions; remove specks, and keep {_MAX_LESIONS} at most"
        )
    findings = replace(
        findings,
        score=old.score,
        zones_from="given mask" if settings.given_zones else "model",
        diffusion_shift_lps_mm=old.diffusion_shift_lps_mm,
        quality=old.quality,
        notes=old.notes,
    )
    findings = interpret(with_image_numbers(findings, result.source), result.calibration, settings)
    maps = replace(maps, probability=published_part(result.maps.probability, maps.zones.grid))
    # A plan that may be in the operator's hands stays as it is, even if this release would plan otherwise.
    is_planned = old.plan and old.plan.route == settings.plan and _same_targets(result, findings, maps)
    findings = replace(findings, plan=old.plan if is_planned else plan_of(findings, maps, settings))
    findings = with_earlier_plans(findings, maps, old.plans)
    revised = replace(
        result,
        findings=findings,
        maps=maps,
        provenance=replace(result.provenance, settings=settings),
        review=replace(review, dropped_lesions=dropped),
    )
    return with_features(revised)


def name_lesion(result: MriResult, number: int) -> str:
    lesion = next((x for x in result.all_lesions if x.number == number), None)
    return f"lesion {number}" + (f" ({lesion.place})" if lesion else "")


def name_section(result: MriResult, number: int) -> str:
    return f"section {number}"


def standing(result: MriResult) -> list[str]:
    lines = []
    for lesion in result.lesions:
        facts = [f"PI-RADS {lesion.category}" if lesion.category else "no category", f"{lesion.volume_ml:.2f} mL"]
        facts += ["index lesion"] * lesion.index + ["not suspicious"] * (lesion.status != POSITIVE)
        reminder = f". {lesion.size_reminder}" if lesion.size_reminder else ""
        lines.append(f"{name_lesion(result, lesion.number)}: {', '.join(facts)}{reminder}")
    lines += [f"{name_lesion(result, x.number)}: dropped" for x in computed(result.review).dropped_lesions]
    if plan := result.findings.plan:
        lines.append(f"plan: {plan.summary} ({plan.names})")
    return lines


def _completed(changes: Changes, number: int, result: MriResult, *, is_listed: bool) -> Changes:
    """Return one lesion's changes in the one form that says what they mean."""
    changes, whole = dict(changes), result.maps.grid.upright()
    own = computed(result.maps.basis).outlines
    is_models = bool(np.any(own.array == number))
    if isinstance(runs := changes.get("outline"), str) and runs.strip():
        mask = Volume(mask_of(runs, whole.shape), whole)
        is_unchanged = is_models and np.array_equal(mask.array, own.resample(whole).array == number)
        changes["outline"] = None if is_unchanged else runs_of(mask.array)
        if changes["outline"] not in (None, result.statements.lesion(number).outline):
            _check_place(mask, number, result)
        changes = (
            {"kept": True} | changes if not is_listed or (is_unchanged and _is_accepted(result, number)) else changes
        )
    elif "outline" in changes and (runs is not None or not is_models):
        raise InputError(f"the edits leave lesion {number} without an outline; drop it instead")
    if changes.get("scores"):
        changes.setdefault("category", None)  # the category follows the scores, unless it is given with them
    is_scored = any(value is not None for name, value in changes.items() if name not in ("kept", "outline"))
    if is_scored and not is_listed and changes.get("kept") is None:
        raise InputError(f"lesion {number} is dropped or only a candidate, so it cannot be scored; add --keep {number}")
    return changes


def _is_accepted(result: MriResult, number: int) -> bool:
    """A candidate that was listed by being redrawn stays listed when it gets its own outline back."""
    return all(lesion.number != number for lesion in result.model_findings.lesions)


def _from_mask(result: MriResult, request: Request) -> tuple[Edits, list[str]]:
    whole, path = result.maps.grid.upright(), computed(request.outlines)
    given, notes = _read_mask(path, result, request)
    listed = [lesion.number for lesion in result.lesions]
    if not given and (listed or request.added):
        raise InputError(
            "no lesion is recognised in the mask; name them with --lesion-segments, or clear the study with --drop"
        )
    # A candidate that nobody has looked at lends no outline its number.
    known = {
        number: np.flatnonzero(mask.resample(whole).array)
        for number, mask in _outlines(result).items()
        if number in listed or number in result.statements.lesions
    }
    matched = match_outlines(given, known, listed, result.next_number, replace_all=bool(request.mask))
    lesions: dict[int, Changes] = {n: {"kept": False} for n in listed if request.mask and n not in matched}
    for number, voxels in sorted(matched.items()):
        mask = np.zeros(whole.shape, bool)
        mask.flat[voxels] = True
        if number in known and np.array_equal(voxels, known[number]):
            how, lesions[number] = "unchanged", {} if number in listed else {"kept": True}
        else:
            how, lesions[number] = "redrawn" if number in known else "new", {"outline": runs_of(mask)}
        notes.append(f"an outline of {volume_ml(Volume(mask, whole)):.2f} mL is lesion {number}, {how}")
    if request.mask and any(lesions.values()):
        # A model's outline that a neighbour had cut into would grow back once that neighbour moves or goes.
        for lesion in result.lesions:
            if lesion.origin == "changed" and not (
                result.statements.lesion(lesion.number).outline or lesions[lesion.number]
            ):
                lesions[lesion.number] = {
                    "outline": runs_of(result.lesion_labels.resample(whole).array == lesion.number)
                }
    return Edits(lesions=lesions), notes


def _outlines(result: MriResult) -> dict[int, Volume]:
    """Return every outline that has a number: the listed lesions as they stand, and all others as they were given."""
    own, labels, whole = computed(result.maps.basis).outlines, result.maps.lesion_labels, result.maps.grid.upright()
    return {
        **{int(number): own.with_array(own.array == number) for number in np.unique(own.array[own.array > 0])},
        **{
            n: Volume(mask_of(x.outline, whole.shape), whole) for n, x in result.statements.lesions.items() if x.outline
        },
        **{lesion.number: labels.with_array(labels.array == lesion.number) for lesion in result.lesions},
    }


def _read_mask(path: Path, result: MriResult, request: Request) -> tuple[list[Array], list[str]]:
    grid, own_map = result.maps.grid, computed(result.folder) / "probability.dcm"
    try:
        lesions, names = read_readers_lesions(
            path,
            grid,
            study_uid=result.identity.study_uid,
            patient_id=result.identity.patient_id if result.source else None,
            other_grids=computed(result.images).input_grids,
            chosen=request.lesion_segments,
            facts=StudyFacts.of(result.maps.zones, own_map if result.source else None, result.threshold),
        )
    except InputError as error:  # a reader may name the file after the patient
        raise InputError(str(error).replace(path.name, "the mask")) from error
    return [np.flatnonzero(lesion.resample(grid.upright()).array) for lesion in lesions], list(names)


def _check_place(lesion: Volume, number: int, result: MriResult) -> None:
    gland = result.maps.zones.resample(lesion.grid).array > 0
    box = bounding_box(gland, _NEAR_GLAND_MM / lesion.grid.spacing_mm)
    touching, near = (within_mm(gland[box], lesion.grid, mm) for mm in (SEARCH_MARGIN_MM, _NEAR_GLAND_MM))
    if not lesion.array[box][touching].any() or lesion.array[box][near].sum() < lesion.array.sum() / 2:
        raise InputError(f"the outline of lesion {number} lies off the gland; check that it was drawn on this study")


def _with_given_zones(result: MriResult, case: Case | None, job: Job) -> MriResult:
    if job.cohort_zones and case is None:
        raise UsageError("--cohort-zones needs the cohort as the input; give the mask with --zones")
    images = computed(result.images)
    study = Study(images.t2w, images.adc, images.hbv)
    paths = (case.path("zones"), case.path("gland")) if case and job.cohort_zones else (job.zones,)
    mask = given_zones(study, *paths)
    zones = find_zones(study, mask, lambda: anatomy_model(job)).resample(result.maps.grid) if mask else result.zones
    if np.array_equal(zones.array, result.zones.array):
        return result
    return replace(
        result,
        findings=replace(result.findings, plan=None, earlier_plans=result.findings.plans),
        maps=replace(result.maps, zones=zones),
        provenance=replace(result.provenance, settings=replace(result.provenance.settings, given_zones=True)),
    )


def _same_targets(before: MriResult, findings: MriFindings, maps: MriMaps) -> bool:
    old, new = before.maps.positive_labels(before.findings), maps.positive_labels(findings)
    return before.findings.sections == findings.sections and np.array_equal(old.resample(new.grid).array, new.array)
