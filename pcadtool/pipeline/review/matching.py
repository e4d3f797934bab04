"""Give the outlines of a mask file the numbers of the lesions that they stand for."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pcadtool.geometry import Array

_GRAZING_SHARE = 0.25  # of the smaller of two outlines


def match_outlines(
    given: Sequence[Array],
    known: Mapping[int, Array],
    standing: Collection[int],
    next_number: int,
    *,
    replace_all: bool,
) -> dict[int, Array]:
    """Return the given outlines by number. All outlines are sorted flat indices into one grid.

    An outline takes the number of the known one that it overlaps most, and a `standing` one goes before a dropped one.
    The others get new numbers, in their order. Unless they `replace_all`, one that only grazes a lesion is new too.
    """
    shared = {
        (index, number): count
        for (index, part), (number, own) in itertools.product(enumerate(given), known.items())
        if (count := len(np.intersect1d(part, own, assume_unique=True)))
        and (replace_all or count >= _GRAZING_SHARE * min(len(part), len(own)))
    }
    matched: dict[int, Array] = {}
    free = set(range(len(given)))
    for number in sorted(known, key=lambda number: number not in standing):
        # A lesion that comes back unchanged stays one lesion, even if its parts do not touch.
        parts = [index for index in free if shared.get((index, number)) == len(given[index])]
        if sum(len(given[index]) for index in parts) == len(known[number]):
            matched[number] = known[number]
            free -= set(parts)
    for index, number in sorted(shared, key=lambda pair: (pair[1] not in standing, -shared[pair], pair)):
        if index in free and number not in matched:
            matched[number] = given[index]
            free.remove(index)
    return matched | {number: given[index] for number, index in enumerate(sorted(free), next_number)}
