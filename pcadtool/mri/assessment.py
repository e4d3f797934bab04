"""Give each biopsy section its status."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy import ndimage

from pcadtool.geometry import Array
from pcadtool.mri.candidates import target_of
from pcadtool.mri.involvement import positive_sections
from pcadtool.mri.lesions import Measures, as_point, volume_ml
from pcadtool.results.mri import NOT_SEARCHED, Section
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, Status

MAX_BLIND_SHARE = 0.25


def assess_sections(measures: Measures, lesion_labels: Array, blind: Mapping[str, Array]) -> tuple[Section, ...]:
    """`lesion_labels` has the positive lesions. `blind` holds, by its reason, where a cancer could have been missed."""
    section_map, gland = measures.section_map, measures.zones.array > 0
    labels = section_map.labels.array
    positive = positive_sections(section_map.labels, lesion_labels)
    boxes = ndimage.find_objects(labels, len(section_map.names))
    sections = []
    for number, (name, found) in enumerate(zip(section_map.names, boxes, strict=True), 1):
        section = partial(Section, number=number, name=str(name), side=name.side, level=name.level)
        box = found or (slice(0, 0),) * 3
        member = labels[box] == number
        inside, involved = member & gland[box], member & (lesion_labels[box] > 0)
        if not inside.any():
            reason = "not in the segmented gland" if name.level else NOT_SEARCHED
        else:
            reason = "" if involved.any() else _why_blind({why: mask[box][inside] for why, mask in blind.items()})
        if reason:
            sections.append(section(status=NOT_ASSESSED, reason=reason))
            continue
        status: Status = POSITIVE if number in positive else EQUIVOCAL if involved.any() else NEGATIVE
        local = measures.probability.crop(box)
        highest = float(local.array[member].max())
        # By a reader, whose word the model's must not contradict.
        overruled = involved.any() != (highest >= measures.threshold)
        aim, aimed_at = (measures.aim.crop(box), involved) if involved.any() else (local, inside)
        sections.append(
            section(
                status=status,
                probability=None if overruled else highest,
                involved_ml=volume_ml(local.with_array(involved)),
                target_lps_mm=as_point(target_of(aim, aimed_at)),
            )
        )
    return tuple(sections)


def _why_blind(blind: Mapping[str, Array]) -> str:
    """Return the main reason why too much of a section could not be judged, or nothing."""
    if np.any(list(blind.values()), axis=0).mean() <= MAX_BLIND_SHARE:
        return ""
    return max(blind, key=lambda reason: blind[reason].sum())
