"""`detect` against nnUNetPredictor: `python -m benchmarks.nnunet_speed DATA PAGE`.

Both run the same random weights of PI-CAI's size on one real study, as whole processes. `one_window` runs one
fold, at a spacing that makes the study one window, in under three minutes on two cores. `ensemble` is PI-CAI's full
setting, takes an hour and a half, and is printed when it is named in place of the page.
"""

import os
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from msgspec.structs import replace

from benchmarks.pages import main
from benchmarks.speed import Bench, timed
from pcadtool import load
from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import load_model, write_card
from pcadtool.models.runtimes import best_runtime
from pcadtool.mri.nnunet.channels import channels_of
from pcadtool.pipeline.case import one_case
from pcadtool.training.importing.run import Request, import_model
from tests.support import nnunet

NETWORK = nnunet.PICAI_SIZE
MIRRORINGS = 8
FULL_PASSES = 5 * 8 * MIRRORINGS  # five folds, and eight windows in the study's 19 x 384 x 384 voxels
ORIGINAL = """
import sys, numpy, SimpleITK
from tests.support.nnunet import run_v2
folder, out, *images = sys.argv[1:]
numpy.save(out, run_v2(folder, list(map(SimpleITK.ReadImage, images)))[1])
"""


def one_window(bench):
    yield from side_by_side(bench, folds=1, windows=1, spacing=[3.6, 0.6, 0.6])


def ensemble(bench):
    yield from side_by_side(bench, folds=5, windows=8, spacing=NETWORK["spacing"])


def side_by_side(bench, folds, windows, spacing):
    scratch, passes = bench.scratch / f"nnunet-{folds}", folds * windows * MIRRORINGS
    trained = nnunet.write_v2(scratch / "trained", folds=folds, **NETWORK | {"spacing": spacing})
    full = nnunet.write_v2(scratch / "full", **NETWORK)
    images = [scratch / f"{role}.mha" for role in ("t2w", "adc", "hbv")]
    channels = channels_of(load_study(one_case([bench.study]))[0], [path.stem for path in images])
    for channel, path in zip(channels, images, strict=True):
        sitk.WriteImage(channel.to_image(), path)
    theirs = timed(sys.executable, "-c", ORIGINAL, trained, scratch / "theirs.npy", *images)
    expected = channels[0].with_array(np.load(scratch / "theirs.npy"))
    setting = f"{folds} of 5 folds, {windows} of 8 windows, all mirrorings"
    yield f"Process ({setting}: {passes} passes)", "Seconds", "MB", "Times as fast", "Largest difference"
    yield "`nnUNetPredictor`, float32", *theirs.cells, "", ""
    # Random weights mark noise, so the threshold leaves only the highest specks.
    threshold = np.partition(expected.array, -20, axis=None)[-20]
    for name, options in (("float32", {"float32": True}), ("bfloat16", {}), ("fast", {"fast": True})):
        import_model(full if name == "fast" else trained, scratch / name, Request(**options))
        if name == "bfloat16":
            force_bfloat16(scratch / name)
        runtime = best_runtime(bfloat16=load_model(scratch / name).parameters["bfloat16"])
        ours = bench.write(
            "detect", bench.study, "--model", scratch / name, "--threshold", 1 if name == "fast" else threshold
        )
        if name == "fast":
            times = theirs.seconds * FULL_PASSES / passes / ours.seconds
            against = f"{times:.0f}, against {FULL_PASSES} passes{' (extrapolated)' * (passes < FULL_PASSES)}"
            yield f"`detect`, `--fast`, {runtime}", *ours.cells, against, ""
        else:
            (folder,) = (path.parent for path in bench.scratch.glob("out/*/findings.json"))
            published = load(folder).maps.probability
            difference = np.abs(published.array - expected.resample(published.grid, nearest=True).array).max()
            yield (
                f"`detect`, {runtime}",
                *ours.cells,
                f"{theirs.seconds / ours.seconds:.1f}",
                f"{difference:.4f}",
            )


def force_bfloat16(folder):
    """It is timed even where the import rules it out for these random weights."""
    card = load_model(folder).card
    write_card(folder, replace(card, parameters=card.parameters | {"bfloat16": True}))


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    if sys.argv[2:] == ["ensemble"]:
        for row in ensemble(Bench(Path(sys.argv[1]).absolute())):
            print(*row, sep=" | ", flush=True)
    else:
        main((one_window,), Bench)
