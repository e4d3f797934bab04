"""The steps that `--plan` and `--export` add to an MRI case."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from pcadtool.errors import InputError
from pcadtool.mri.extent import with_places
from pcadtool.mri.prepare import prepare
from pcadtool.mri.study import Study
from pcadtool.results.headers import Source
from pcadtool.results.mri import MriFindings, MriMaps
from pcadtool.results.plan import Plan
from pcadtool.results.provenance import Settings
from pcadtool.results.result import MriResult, computed

_DICOM_EXPORTS = ("rtstruct", "overlay")


def check_exports(exports: Collection[str], source: Source | None) -> None:
    if source is None and (names := [name for name in _DICOM_EXPORTS if name in exports]):
        raise InputError(
            f"--export {','.join(names)} needs DICOM images to refer to, and this case came as volumes; "
            "give the DICOM study, or export stl"
        )


def with_features(result: MriResult) -> MriResult:
    """They are computed from what a result stores, so that a review gives the same ones as `detect`."""
    if "features" not in result.provenance.settings.export:
        return result
    from pcadtool.mri.features.lesions import lesion_features

    images, maps, labels = computed(result.images), result.maps, result.maps.lesion_labels
    prepared = prepare(Study(images.t2w, images.adc, images.hbv), result.zones)
    outlines = maps.set_aside | {x.number: labels.with_array(labels.array == x.number) for x in result.lesions}
    return replace(result, features=lesion_features(prepared, outlines, computed(maps.basis).kinetics))


def plan_of(findings: MriFindings, maps: MriMaps, settings: Settings) -> Plan | None:
    if settings.plan is None:
        return None
    from pcadtool.mri.planning.planner import plan_cores

    plan = plan_cores(
        maps.zones,
        maps.positive_labels(findings).array,
        maps.section_labels.array,
        [section.name for section in findings.sections],
        route=settings.plan,
        scheme=settings.sections,
        unassessed=[section.name for section in findings.unassessed],
    )
    return with_places(plan, maps.zones, maps.lesion_labels)
