"""Small generated slides whose cores and cancers lie at known places, and a pathologist's commands for them."""

import json

import numpy as np
from PIL import Image

from pcadtool.demo.slide import slide_file, tissue
from tests.support.running import run

CORE_PX, LEFT_PX, PITCH_PX = (3600, 420), 200, 900  # at 1 µm
FOCI_PX = {1: [(300, 1100), (2400, 3200)], 2: [], 3: [(1400, 2200)]}  # by core, along it


def write_slide(path, foci_px=FOCI_PX, length_px=CORE_PX[0], seed=0):
    rng = np.random.default_rng(seed)
    slide = Image.new("RGB", (length_px + 2 * LEFT_PX, PITCH_PX * len(foci_px)), (244, 243, 245))
    for core, foci in foci_px.items():
        slide.paste(tissue(rng, (length_px, CORE_PX[1]), cancer=False), (LEFT_PX, top_px(core)))
        for start, end in foci:
            slide.paste(tissue(rng, (end - start, CORE_PX[1]), cancer=True), (LEFT_PX + start, top_px(core)))
    path.write_bytes(slide_file(np.asarray(slide)))
    return path


def top_px(core):
    return PITCH_PX * (core - 1) + 200


def tumour(core, from_px, to_px):
    """Return a loose outline across a core, as drawn in QuPath."""
    left, right, top, bottom = LEFT_PX + from_px, LEFT_PX + to_px, top_px(core) - 60, top_px(core) + CORE_PX[1] + 60
    ring = [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]
    geometry = {"type": "Polygon", "coordinates": [ring]}
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": "Tumor"}}}


def write_outlines(path, features):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": list(features)}))
    return path


def findings_of(folder):
    return json.loads((folder / "findings.json").read_text())


def edits_file(folder, **edits):
    """Save edits for a result as it is now, as its page would."""
    whose = {key: findings_of(folder)[key] for key in ("case", "patient_id", "revision")}
    (path := folder.parent.parent / "edits.json").write_text(json.dumps({"format": 2, **whose, **edits}))
    return path


def signed(folder, *options, reader="Roe^Kim"):
    done = run("review", folder, "--reader", reader, *options)
    assert done.status == 0, done.err
    return findings_of(folder) | {"printed": done.out + done.err}
