"""A slide's sections, regions, grades and faults as GeoJSON, for QuPath."""

from __future__ import annotations

from collections.abc import Sequence

from pcadtool.outputs.pictures import LESION_COLOUR, ZONE_COLOURS, Colour
from pcadtool.outputs.slides import terms
from pcadtool.results.result import SlideResult, computed
from pcadtool.results.serial import to_json
from pcadtool.results.slides import FAULTS, Part, Region, SlideSection
from pcadtool.results.terms import POSITIVE

Class = tuple[str, Colour]  # QuPath's importer fails on a name without a colour
_TISSUE: Class = ("Tissue", ZONE_COLOURS[1])
_TUMOUR: Class = ("Tumor", LESION_COLOUR)
_EQUIVOCAL: Class = ("Equivocal", terms.EQUIVOCAL_COLOUR)
_HIGH_GRADE: Class = ("High grade", terms.HIGH_GRADE_COLOUR)
_UNREAD: Class = ("Ignore*", (180, 180, 180))


def features(result: SlideResult) -> bytes:
    maps, findings = computed(result.maps), result.findings

    def feature(kind: Class, name: str, parts: Sequence[Part], facts: Region | SlideSection | None = None) -> object:
        polygons = [p for part in parts for p in part.polygons_px(maps.cell_um, findings.size_px, findings.pixel_um)]
        numbers = {key: value for key, value in vars(facts).items() if isinstance(value, float)} if facts else {}
        return {
            "type": "Feature",
            "geometry": {"type": "MultiPolygon", "coordinates": [[r.tolist() for r in rings] for rings in polygons]},
            "properties": {
                "objectType": "annotation",
                "name": name,
                "classification": {"name": kind[0], "color": kind[1]},
                "measurements": numbers,
            }
            | ({"metadata": {"status": facts.status}} if facts else {}),
        }

    listed = [
        feature(_TISSUE, section.name, [level.part for level in levels], section)
        for section, levels in zip(result.sections, maps.sections, strict=False)  # a core that was not found has none
    ]
    for region in findings.regions:
        name, part = f"Region {region.number}", maps.regions[region.number]
        listed.append(feature(_TUMOUR if region.status == POSITIVE else _EQUIVOCAL, name, [part], region))
        if region.high_grade_percent and (high := computed(maps.high_grade)[part.box] & part.mask).any():
            listed.append(feature(_HIGH_GRADE, f"{name}, like pattern 4 or 5", [Part(part.box, high)]))
    unread = maps.kinds * maps.tissue
    for fault, word in FAULTS.items():
        if (cells := unread == fault).any():
            listed.append(feature(_UNREAD, f"Not read: {word}", [Part.of(cells)]))
    return to_json({"type": "FeatureCollection", "features": listed}, indent=None)
