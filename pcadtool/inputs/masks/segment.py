"""What the readers of masks return."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pcadtool.geometry import Volume
from pcadtool.inputs.files.identity import DicomStudy
from pcadtool.inputs.masks.meaning import Label
from pcadtool.inputs.masks.parts import volume_ml


@dataclass(frozen=True)
class MaskSegment:
    """`occupancy` gives values from 0 to 1 on a grid of the segment's own. Only those that are needed are drawn."""

    label: Label
    occupancy: Callable[[], Volume]

    def mask(self) -> Volume:
        occupancy = self.occupancy()
        return occupancy.with_array((occupancy.array >= 0.5).view(np.uint8))


class LesionMask(NamedTuple):
    volume: Volume
    names: tuple[str, ...]  # lines for the user: how each outline was taken, and what was left out


class SeparateLesions(NamedTuple):
    lesions: list[Volume]
    names: tuple[str, ...]  # as in `LesionMask`


@dataclass(frozen=True)
class StudyFacts:
    """What is known of the study that a mask was drawn on.

    Parameters
    ----------
    gland_ml
        Regions without a name are compared with it.
    images
        The study, or a map that we made from it. A SEG's positions are checked against the images that it names.
    threshold
        From which a map of likelihoods, given in place of a mask, shows a lesion.
    """

    gland_ml: float | None = None
    images: DicomStudy | Path | None = None
    threshold: float | None = None

    @classmethod
    def of(cls, zones: Volume | None, images: DicomStudy | Path | None = None, threshold: float | None = None) -> Self:
        """A cancer may well fill most of a single slice, so one slice says nothing of the gland's size."""
        is_whole = zones is not None and zones.grid.shape[0] > 1
        return cls(volume_ml(zones) if zones and is_whole else None, images, threshold)


NO_FACTS = StudyFacts()
