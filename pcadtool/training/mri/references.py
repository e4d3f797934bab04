"""A study's cancer as training takes it: from a mask, a reviewed result or a label."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pcadtool.errors import InputError
from pcadtool.evaluation.placement import check_placement
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.given_zones import given_zones
from pcadtool.inputs.masks.references import read_lesion_mask
from pcadtool.inputs.masks.segment import LesionMask, StudyFacts
from pcadtool.models.loader import bundled_model
from pcadtool.mri.study import Study
from pcadtool.mri.zones import find_zones
from pcadtool.store.stored import result_folder
from pcadtool.training.mri.reviewed import biopsy_result, reviewed_lesions


def zones_for(case: Case, study: Study) -> Volume:
    given = given_zones(study, case.path("zones"), case.path("gland"))
    return find_zones(study, given, lambda: bundled_model("anatomy"))


def read_cancer(
    case: Case, study: Study, zones: Volume, lesion_segments: Sequence[str], trust_reader: bool
) -> tuple[LesionMask, bool | None]:
    """Return the lesions, and whether the cohort says that there is cancer. The case must be `scanned`."""
    label, path = case.flag("label"), case.path("lesions")
    if path is None:
        if label is None:
            raise InputError("it has no reference; fill in `lesions`, or give `label` 0 for a study without cancer")
        return LesionMask(zones.with_array(np.zeros_like(zones.array)), ()), label
    if folder := result_folder(path):
        return reviewed_lesions(folder, case, study, trust_reader), biopsy_result(case)
    mask = read_lesion_mask(
        path, zones.grid, case.lesion_segments(lesion_segments), label, StudyFacts.of(zones, case.study)
    )
    check_placement(mask.volume, zones)
    return mask, label
