"""The steps of `detect` and `segment` for an MRI case."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.references import read_gland, read_zones
from pcadtool.inputs.studies import EXTRAS, Source, load_study
from pcadtool.inputs.volumes import is_volume, read_volume_file
from pcadtool.models.loader import Model
from pcadtool.mri import anatomy
from pcadtool.mri.detection import detect
from pcadtool.mri.prepare import prepare
from pcadtool.mri.study import Study
from pcadtool.outputs.provenance import Provenance, fingerprint
from pcadtool.outputs.research import nifti
from pcadtool.pipeline.case import Files, Lap, Work
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.models import anatomy_model, detector_model


def detection(case: Case, job: Job) -> Work:
    models = {"detector": detector_model(job, "MRI"), "anatomy model": anatomy_model(job)}
    extras = {*models["detector"].channels, *["dce"] * job.kinetics} & {*EXTRAS}
    study, source = load_study(case, job.series, extras=extras)
    if job.kinetics and study.dynamic is None:
        raise IncompleteStudyError("there is no axial DCE series; add it to the export, or leave out --kinetics")
    given = (
        given_zones(study, case.path("zones"), case.path("gland"))
        if job.cohort_zones
        else given_zones(study, job.zones)
    )
    if given and not _lacks_zones(study, given):
        del models["anatomy model"]
    settings = {"sections": job.sections, "given_zones": given is not None, "secondary_capture": job.secondary_capture}

    def compute(provenance: Provenance, lap: Lap) -> tuple[Files, dict[str, Any]]:
        zones = find_zones(study, given, lambda: models["anatomy model"])
        lap("anatomy")
        prepared = prepare(study, zones)
        lap("prepare")
        findings = detect(prepared, zones, models["detector"], job.sections)
        lap("detect")
        from pcadtool.outputs.mri import detection_files

        summary = {
            "conclusion": findings.conclusion,
            "score": findings.score,
            "lesions": len(findings.lesions),
            "gland_volume_ml": round(findings.gland_volume_ml, 1),
        }
        return detection_files(findings, prepared, study.t2w, zones.grid, source, provenance), summary

    return Work(study_provenance(case, study, source, models, settings, given), compute)


def warm_up() -> None:
    """Load what a DICOM detection will need, while the input is still being sorted."""
    import onnxruntime  # noqa: F401

    from pcadtool.outputs import dicom, mri  # noqa: F401

    dicom.load_standard()


def segmentation(case: Case, job: Job) -> Work:
    model = anatomy_model(job)
    study, source = load_study(case, job.series, diffusion=False)

    def compute(provenance: Provenance, lap: Lap) -> tuple[Files, dict[str, Any]]:
        zones = find_zones(study, None, lambda: model)
        lap("anatomy")
        files = {"zones.nii.gz": nifti(zones)}
        if source:
            from pcadtool.outputs.dicom import StackContext
            from pcadtool.outputs.segmentation import zone_segmentation

            context = StackContext(source, provenance)
            files["anatomy.dcm"] = context.encode(zone_segmentation(zones, context))
        volume_ml = anatomy.gland_volume_ml(zones)
        return files, {"conclusion": f"gland of {volume_ml:.1f} mL", "gland_volume_ml": round(volume_ml, 1)}

    return Work(study_provenance(case, study, source, {"anatomy model": model}, {}), compute)


def given_zones(study: Study, zones: Path | None, gland: Path | None = None) -> Volume | None:
    """Read a user's mask onto the T2w grid, or, in a cohort without T2w, on its own."""
    if (path := zones or gland) is None:
        return None
    image = study.t2w or (read_volume_file(path) if is_volume(path) else study.adc)
    return (read_zones if zones else read_gland)(path, image.grid) if image else None


def find_zones(study: Study, given: Volume | None, model: Callable[[], Model]) -> Volume:
    if given and given.grid.shape[0] > 1:
        anatomy.check_gland(given)
    if given and not _lacks_zones(study, given):
        return given
    if study.t2w is None:
        raise IncompleteStudyError("there is no T2w image; fill in `t2w`, or give the zones with --cohort-zones")
    if given:
        return anatomy.divide_gland(given, study.t2w, model().network("anatomy"))
    try:
        return anatomy.segment(study.t2w, model().network("anatomy"))
    except InputError as error:
        raise type(error)(f"{study.name('t2w')}: {error}") from error


def study_provenance(
    case: Case,
    study: Study,
    source: Source | None,
    models: dict[str, Model],
    settings: dict[str, Any],
    *extra: Volume | None,
) -> Provenance:
    facts = [
        case.name,
        {role: model.digest for role, model in models.items()},
        settings,
        study.sources,
        study.timings,
        source and source.identity,
    ]
    volumes = [*study.volumes, *extra]
    return Provenance(case.name, fingerprint(volumes, facts), models, settings, study.sources)


def _lacks_zones(study: Study, mask: Volume) -> bool:
    """A whole gland in one label is a plain gland mask, which the network must still divide."""
    return study.t2w is not None and mask.grid.shape[0] > 1 and len(np.unique(mask.array[mask.array > 0])) == 1
