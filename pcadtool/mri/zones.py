"""Find the gland's zones: a user's mask, the network's, or a user's gland divided by the network."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from scipy import ndimage

from pcadtool.errors import IncompleteStudyError, InputError
from pcadtool.geometry import Volume
from pcadtool.methods import IMPORTED_ANATOMY
from pcadtool.models.loader import Model, bundled_model
from pcadtool.mri import anatomy
from pcadtool.mri.study import Study


def find_zones(study: Study, given: Volume | None, model: Callable[[], Model]) -> Volume:
    if given and given.grid.shape[0] > 1:
        anatomy.check_gland(given)
    if given and not lacks_zones(study, given):
        return given
    if study.t2w is None:
        raise IncompleteStudyError("there is no T2w image; fill in `t2w`, or give the zones with --cohort-zones")
    if model().method == IMPORTED_ANATOMY:
        # Its gland, like a user's, is divided by the bundled network if need be.
        return find_zones(study, given or _imported_zones(study, study.t2w, model()), lambda: bundled_model("anatomy"))
    if given:
        return anatomy.divide_gland(given, study.t2w, model().network("anatomy"))
    with _naming_t2w(study):
        return anatomy.segment(study.t2w, model().network("anatomy"))


def _imported_zones(study: Study, t2w: Volume, model: Model) -> Volume:
    from pcadtool.mri.nnunet.inference import zone_map

    zones, gland = zone_map(study, model)
    body = anatomy.main_body(gland.array)
    near_body = ndimage.maximum_filter(body, (3, 7, 7))
    with _naming_t2w(study):
        zones = zones.with_array(zones.array * body).resample(t2w.grid)
        return anatomy.credible(zones, gland.with_array(gland.array * near_body))


@contextlib.contextmanager
def _naming_t2w(study: Study) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{study.name('t2w')}: {error}") from error


def lacks_zones(study: Study, mask: Volume) -> bool:
    """A whole gland in one label is a plain gland mask, which the network must still divide."""
    return study.t2w is not None and mask.grid.shape[0] > 1 and len(np.unique(mask.array[mask.array > 0])) == 1
