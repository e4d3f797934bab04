"""The steps of `maps`."""

from __future__ import annotations

from typing import Any

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.inputs.cases import Case
from pcadtool.inputs.studies import load_for_maps
from pcadtool.mri.diffusion import compute_high_b, fit_adc
from pcadtool.mri.quantities import quantitative_maps
from pcadtool.outputs.dicom import StackContext
from pcadtool.outputs.parametric_map import QUANTITIES, parametric_map
from pcadtool.outputs.provenance import Provenance
from pcadtool.outputs.research import nifti
from pcadtool.pipeline.case import Files, Lap, Work
from pcadtool.pipeline.job import Job
from pcadtool.pipeline.mri import study_provenance


def mapping(case: Case, job: Job) -> Work:
    if (files := case.scanned().study) is None:
        raise InputError("maps are computed from DICOM series; fill in `study`")
    study, sources = load_for_maps(files, job.series)

    def compute(provenance: Provenance, lap: Lap) -> tuple[Files, dict[str, Any]]:
        maps = quantitative_maps(study)
        if study.dwi:
            maps["adc"] = fit_adc(study.dwi)
            maps["hbv"] = compute_high_b(study.dwi, maps["adc"])
        lap("fit")
        written = {}
        for quantity in QUANTITIES:
            if values := maps.get(quantity.name):
                context = StackContext(next(s for s in sources if s.grid.matches(values.grid)), provenance)
                written[f"{quantity.name}.dcm"] = context.encode(parametric_map(values, quantity, context))
                written[f"{quantity.name}.nii.gz"] = nifti(values)
        if not written:
            raise IncompleteStudyError(
                "no map can be computed; export axial DWI with two b-values, DCE, or a multi-echo or multi-angle series"
            )
        return written, {
            "conclusion": ", ".join(name.removesuffix(".dcm") for name in written if name.endswith(".dcm"))
        }

    return Work(study_provenance(case, study, sources[0] if sources else None, {}, {}), compute)
