"""Give a stored slide's result its maps and pictures back, from its review data."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
import pydicom
from pydicom import Dataset

from pcadtool.geometry import Array, Box, Volume
from pcadtool.results.arrays import unpack
from pcadtool.results.headers import PATIENT_KEYWORDS, REQUIRED_KEYWORDS, matrix_grid
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.slide_data import CELL_MAPS, INDEX, SlideData
from pcadtool.results.slides import Field, Level, Part, PyramidLevel, SlideFindings, SlideImages, SlideMaps
from pcadtool.slides.review import reviewed
from pcadtool.slides.slide import Layout


def restored(result: SlideResult, content: bytes, patient: Dataset | None) -> SlideResult:
    """Return the result as its writers need it. `patient` is the header of one of its own DICOM objects."""
    parts = unpack(content)
    data = msgspec.json.decode(parts[INDEX], type=SlideData)
    levels = tuple(_header(parts[f"header/{index}"], computed(patient)) for index in range(data.headers))
    layout = layout_of(result.findings, levels)
    cells = {name: _on_slide(parts[name], data, layout) for name in CELL_MAPS if name in parts}
    detected = {
        number: Part(_box(corner, mask := parts[f"region/{number}"]), mask) for number, corner in data.regions.items()
    }
    maps = SlideMaps(
        cell_um=data.cell_um,
        high_grade=cells.pop("high_grade", None),
        kinds=cells["kinds"],
        probability=cells["probability"],
        glands=cells["glands"],
        sections=tuple(
            tuple(
                Level(
                    _box(level.corner, mask := parts[f"level/{section}/{index}"]),
                    mask,
                    parts[f"along/{section}/{index}"],
                    level.step_mm,
                    level.length_mm,
                    level.fragments,
                )
                for index, level in enumerate(own)
            )
            for section, own in enumerate(data.sections)
        ),
        detected=detected,
        regions=detected,
    )
    if result.review:
        _, maps = reviewed(result.review.model, maps, result.statements, result.provenance.settings.cores)
    images = SlideImages(
        fields=tuple(Field(caption, parts[f"field/{index}"]) for index, caption in enumerate(data.captions)),
        pyramid=tuple(
            PyramidLevel(um, layout.grid(um), {(r, c): parts[f"tile/{index}/{r}/{c}"] for r, c in places})
            for index, (um, places) in enumerate(data.pyramid)
        ),
    )
    probability = Volume(maps.probability[None], layout.grid(data.cell_um))
    return replace(result, probability=probability, maps=maps, images=images, levels=levels)


def layout_of(findings: SlideFindings, levels: Sequence[Dataset]) -> Layout:
    return Layout(findings.size_px, findings.pixel_um, matrix_grid(levels[0]) if levels else None)


def _on_slide(cropped: Array, data: SlideData, layout: Layout) -> Array:
    whole = np.zeros(layout.shape_at(data.cell_um), cropped.dtype)
    whole[_box(data.corner, cropped)] = cropped
    return whole


def _box(corner: tuple[int, int], cells: Array) -> Box:
    return tuple(slice(start, start + size) for start, size in zip(corner, cells.shape, strict=True))


def _header(content: bytes, patient: Dataset) -> Dataset:
    header = pydicom.dcmread(io.BytesIO(content), force=True)
    for keyword in filter(patient.__contains__, (*REQUIRED_KEYWORDS, *PATIENT_KEYWORDS)):
        header.add(patient[keyword])
    return header
