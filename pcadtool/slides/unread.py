"""Add up what could not be read, for a core and for the slide, and say when it forbids a negative."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.results.slides import FAULTS, Kind, Level, SlideQuality
from pcadtool.slides.cores import Tissue
from pcadtool.slides.scan import UNLIKE_NOVELTY, Scan, area_mm2
from pcadtool.slides.slide import Slide

_HIDING_MM2 = 0.05  # could hide the smallest focus that is found
_FOLD_SHARE = 0.25  # a fold is narrow, and a focus in it would show beside it
_HIDING_SHARE = 0.2  # of a small piece
_TRACE_SHARE = 0.05  # of the main fault; its rim can look like another
_PEN_REACH_CELLS = 20  # how far under opaque ink a core is taken to go on
_ADVICE = {
    Kind.OUT_OF_FOCUS: "of the tissue is out of focus; scan the slide again",
    Kind.INK: "of the tissue may lie under ink; clean the slide and scan it again",
    Kind.FOLD: "of the tissue is folded; look at it yourself",
    Kind.NOT_HE: "of the tissue does not have the colours of H&E; check the stain, and how the file was converted",
    Kind.MISSING: "of the tissue is missing from the file; convert or scan the slide again",
    Kind.NOT_MAPPED: "of the tissue lies beyond the map that was given; run its model on all of the tissue",
}


def unread_mm2(level: Level, kinds: Array) -> dict[Kind, float]:
    """Return the area of each fault that a level has."""
    own = kinds[level.box][level.mask]
    areas = {kind: area_mm2(own == kind) for kind in FAULTS}
    before = [min(part.start, _PEN_REACH_CELLS) for part in level.box]
    near = tuple(slice(p.start - n, p.stop + _PEN_REACH_CELLS) for p, n in zip(level.box, before, strict=True))
    if (pen := kinds[near] == Kind.PEN).any():
        mask = np.pad(level.mask, np.transpose([before, np.subtract(pen.shape, level.mask.shape) - before]))
        areas[Kind.INK] += area_mm2(pen & ndimage.binary_dilation(mask, np.ones((3, 3)), _PEN_REACH_CELLS, pen))
    return {kind: area for kind, area in areas.items() if area}


def worth_naming(unread: Mapping[Kind, float]) -> list[Kind]:
    """Leave traces out of what is said. They still count against a negative."""
    return [kind for kind, area in unread.items() if area > _TRACE_SHARE * max(unread.values())]


def blocks_a_negative(unread: Mapping[Kind, float], tissue_mm2: float) -> bool:
    hiding_mm2 = sum(area * (_FOLD_SHARE if kind == Kind.FOLD else 1) for kind, area in unread.items())
    return hiding_mm2 > _HIDING_MM2 or sum(unread.values()) > _HIDING_SHARE * tissue_mm2


def quality_of(scanned: Scan, tissue: Tissue, slide: Slide) -> SlideQuality:
    levels = [level for core in tissue.cores for level in core.levels]
    areas: dict[Kind, float] = defaultdict(float)
    blocking: set[Kind] = set()
    for level in levels:
        unread = unread_mm2(level, scanned.kinds)
        blocking |= set(worth_naming(unread)) if blocks_a_negative(unread, area_mm2(level.mask)) else set()
        for kind, area in unread.items():
            areas[kind] += area
    kinds = np.concatenate([scanned.kinds[level.box][level.mask] for level in levels])
    readable_mm2 = area_mm2(kinds == Kind.READABLE)
    warnings = [f"{areas[kind]:.2f} mm² {_ADVICE[kind]}." for kind in sorted(blocking)]
    if slide.channels_exchanged:
        warnings.append("The colour channels seem to be exchanged, as when BGR is taken for RGB.")
    if unlike := _unlike_training(scanned.judgement.novelty, levels):
        warnings.append(
            "The tissue looks unlike what the model was trained on. It may be another organ, or stained or scanned "
            "differently; do not rely on the model's verdicts."
        )
    return SlideQuality(
        warnings=tuple(warnings),
        readable_percent=round(100 * readable_mm2 / (readable_mm2 + sum(areas.values())), 1),
        out_of_focus_mm2=round(areas[Kind.OUT_OF_FOCUS], 3),
        ink_mm2=round(areas[Kind.INK], 3),
        fold_mm2=round(areas[Kind.FOLD], 3),
        not_he_mm2=round(areas[Kind.NOT_HE], 3),
        missing_mm2=round(areas[Kind.MISSING], 3),
        not_mapped_mm2=round(areas[Kind.NOT_MAPPED], 3),
        gamma=slide.gamma,
        unlike_training=unlike,
        white=slide.white,
        icc_profile_applied=slide.to_srgb is not None,
    )


def _unlike_training(novelty: Array | None, levels: list[Level]) -> bool | None:
    if novelty is None:
        return None
    values = np.concatenate([novelty[level.box][level.mask] for level in levels])
    return bool(np.median(values[values > 0]) > UNLIKE_NOVELTY) if values.any() else None
