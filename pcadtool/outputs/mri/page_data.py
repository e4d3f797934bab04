"""What the page's script needs to show a study, and to let a reader correct and score it."""

from __future__ import annotations

import itertools
from typing import Any

import msgspec
import numpy as np

from pcadtool.contours import outlines
from pcadtool.geometry import Array, Grid, Volume
from pcadtool.outputs.mri import wording
from pcadtool.outputs.mri.page_images import grid_data, images_data, shown_box
from pcadtool.outputs.mri.pictures import key_points
from pcadtool.results.mri import ZONE_NAMES, Lesion
from pcadtool.results.outlines import runs_of
from pcadtool.results.pirads import CATEGORIES, SIZE_RULE, SUSPICIOUS_FROM, Scores, size_reminder
from pcadtool.results.result import MriResult, computed

_FIELD_MARGIN_MM, _SMALLEST_FIELD_MM = 22.0, 80.0
_SIZED = [(score, extends, f"{score} {str(extends).lower()}") for score in (4, 5) for extends in (False, True)]


def page_data(result: MriResult) -> dict[str, Any]:
    """Outlines are runs of voxels of `grid`, which is the T2w's made upright, as they are in an edits file."""
    whole, gland, box = result.maps.grid.upright(), result.maps.zones.grid, shown_box(result)
    first = next((lesion for lesion in result.lesions if lesion.index), next(iter(result.lesions), None))
    labels, models = (
        volume.resample(whole.crop(whole.box_around(volume.grid)))
        for volume in (result.maps.lesion_labels, computed(result.maps.basis).outlines)
    )
    dce = computed(result.images).enhancement
    return {
        "grid": grid_data(whole),
        "shown": [[int(part.start), int(part.stop) - 1] for part in box],
        "voxel_ml": whole.voxel_mm3 / 1000,
        "images": images_data(result),
        "times_s": dce.times_s if dce else (),
        "captions": [_caption(result, whole, index) for index in range(whole.shape[0])],
        "gland": _gland_paths(result.maps.zones, whole),
        "zones": ZONE_NAMES,
        "centre": gland.centre_mm.tolist(),
        "field_mm": max(float(gland.size_mm[1:].max()) + _FIELD_MARGIN_MM, _SMALLEST_FIELD_MM),
        "start": first.target_lps_mm if first else key_points(result)[0].tolist(),
        "first": first and first.number,
        "lesions": [_lesion(lesion, result, whole, labels, models) for lesion in result.all_lesions],
        "next_number": result.next_number,
        "categories": category_table(),
        "suspicious_from": SUSPICIOUS_FROM,
        "reminders": {key: f"Measure it: {SIZE_RULE}" for *_, key in _SIZED},
    }


def category_table() -> dict[str, tuple[int, int]]:
    """Return the category and the deciding score for every "zone T2w DWI DCE", with null for what is not stated."""
    table = {}
    for t2w, dwi, dce in itertools.product(CATEGORIES, (None, *CATEGORIES), (None, "+", "-")):
        scores = msgspec.convert({"t2w": t2w, "dwi": dwi, "dce": dce}, Scores)
        for zone in ZONE_NAMES.values():
            table[f"{zone} {t2w} {dwi or 'null'} {dce or 'null'}"] = scores.category(zone), scores.dominant(zone)
    return table


def _lesion(lesion: Lesion, result: MriResult, whole: Grid, labels: Volume, models: Volume) -> dict[str, Any]:
    """`labels` holds the outlines as they stand and `models` the model's own, both on parts of `whole`."""
    stated, is_listed = result.statements.lesion(lesion.number), lesion in result.lesions
    own = _runs(models, lesion.number, whole)
    facts = [lesion.place.capitalize(), f"{lesion.longest_diameter_mm:.0f} mm"]
    facts += [f"{lesion.volume_ml:.2f} mL"] + [f"ADC {lesion.adc_mean_um2_s}"] * bool(lesion.adc_mean_um2_s)
    model = wording.probability(lesion.probability, result.threshold)
    suspicion = f"{lesion.suspicion} suspicion, " if lesion.suspicion else ""
    return {
        "number": lesion.number,
        "listed": is_listed,
        "candidate": lesion in result.findings.candidates,
        "outline": _runs(labels, lesion.number, whole) if is_listed else stated.outline or own,
        "models_outline": own,
        "target": lesion.target_lps_mm,
        "zone": lesion.zone,
        "description": f"{', '.join(facts)}. Model: {suspicion}{model}.",
        "stated": msgspec.to_builtins(stated.values),
        "reminders": {
            key: size_reminder(score, lesion.longest_diameter_mm, extends=extends) for score, extends, key in _SIZED
        },
    }


def _corner(part: Grid, whole: Grid) -> Array:
    return np.asarray(np.rint(whole.to_index(part.origin_mm)), int)


def _runs(labels: Volume, number: int, whole: Grid) -> str:
    return runs_of(labels.array == number, _corner(labels.grid, whole).tolist())


def _gland_paths(zones: Volume, whole: Grid) -> dict[int, str]:
    """Return, by slice, the gland's edge as an SVG path in columns and rows."""
    corner = _corner(zones.grid, whole)
    return {
        index: "".join("M" + " ".join(map(str, (line + corner[:0:-1]).ravel().tolist())) for line in outlines(plane))
        for index, plane in enumerate(zones.array > 0, int(corner[0]))
        if plane.any()
    }


def _caption(result: MriResult, whole: Grid, index: int) -> str:
    caption = f"Slice {index + 1} of {whole.shape[0]} from the feet"
    image = result.source.numbers_at(whole.to_patient([index, 0, 0]))[1] if result.source else None
    return caption if image is None else f"{caption}, T2w image {image}"
