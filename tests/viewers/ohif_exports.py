"""Check by pixels that OHIF shows the exports in place: `python -m tests.viewers.ohif_exports DATA FOLDER`."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from pcadtool.inputs.masks.references import read_lesions
from pcadtool.inputs.volumes.files import read_volume_file
from tests.support.running import detect
from tests.viewers import ohif as viewer

OPTIONS = ("--plan", "transperineal", "--export", "rtstruct,overlay")
REACH_PX = 60  # a little more than the lesion's radius on the screen


def pixels_around(page, point_mm, path):
    x, y = map(round, page.evaluate(viewer.SHOW_POINT, list(map(float, point_mm))))
    page.screenshot(path=path)
    return np.asarray(Image.open(path).convert("RGB"), int)[y - REACH_PX : y + REACH_PX, x - REACH_PX : x + REACH_PX]


def check(page, port, positive, _negative, data, folder):
    """The lesion's outline must surround the radiologist's lesion, and not its mirror image along the stack."""
    grid = read_volume_file(positive.folder / "zones.nii.gz").grid
    index = np.rint(np.argwhere(read_lesions(data / "mri/references/ProstateX-0014/seg.dcm", grid).array).mean(axis=0))
    places = dict(
        zip(("lesion", "mirrored"), grid.to_patient([index, [grid.shape[0] - 1 - index[0], *index[1:]]]), strict=True)
    )
    for series, prepare, is_line in (
        ("structures", viewer.hydrate, lambda rgb: rgb[..., 0] > rgb[..., 1:].max(axis=-1) + 50),
        ("T2w with outlines", lambda page: page.wait_for_timeout(8000), lambda rgb: rgb.min(axis=-1) > 250),
    ):
        viewer.open_series(page, port, positive, series)
        prepare(page)
        sides = {}
        for place, point_mm in places.items():
            line = is_line(pixels_around(page, point_mm, folder / f"{series}-{place}.png"))
            middle = len(line) // 2
            row, column = line[middle - 2 : middle + 2].any(axis=0), line[:, middle - 2 : middle + 2].any(axis=1)
            sides[place] = sum(bool(ray.any()) for ray in (*np.split(row, 2), *np.split(column, 2)))
        yield f"{series}: sides on which a line is met {sides}", sides["lesion"] == 4 > sides["mirrored"]
    viewer.open_series(page, port, positive, "biopsy sections")
    yield "the biopsy report lists the cores", "Core P1: targeted, Lesion 1" in page.inner_text("body")


if __name__ == "__main__":
    with mock.patch.multiple(viewer, check=check, detect=lambda *words: detect(*words, *OPTIONS)):
        sys.exit(viewer.main(*(Path(word).absolute() for word in sys.argv[1:])))
