"""Where a slide's labels and rulers lie. Points are (x, y) in cells, from the slide's corner."""

from __future__ import annotations

import numpy as np

from pcadtool.geometry import Array
from pcadtool.results.slides import Level, Part


def anchor(part: Part) -> Array:
    """Return the point of a region that is nearest to its middle."""
    points = part.cells[:, ::-1] + 0.5
    return np.asarray(points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()])


def ruler(level: Level) -> Array:
    """Return (x, y, mm) along the middle of a level, from its start to its end."""
    steps, members = np.unique(np.floor(level.along_mm / (2 * level.step_mm)), return_inverse=True)
    values = np.column_stack([level.part.cells[:, ::-1] + 0.5, level.along_mm])
    sums = np.zeros((len(steps), 3))
    np.add.at(sums, members, values)
    line = sums / np.bincount(members)[:, None]
    ends = line[[0, -1]]
    ends[:, 2] = 0, level.length_mm
    return np.vstack([ends[0], line[1:-1], ends[1]])
