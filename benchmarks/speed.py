"""Time whole processes for the manual: `python -m benchmarks.speed DATA PAGE [SECTION...]`.

Run nothing else meanwhile. The peers are expected in build/peers.
"""

import atexit
import io
import json
import os
import shutil
import subprocess
import sys
import tempfile
import timeit
import zipfile
from pathlib import Path
from statistics import median_low as median
from typing import NamedTuple

import numpy as np
import pydicom
import tifffile
from EntropyHub import SampEn2D
from PIL import Image
from skimage.feature import graycomatrix, graycoprops

from benchmarks import cores_assembly as assembly
from benchmarks.pages import main
from pcadtool.demo import slide as demo
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.geometry import AXIAL_AXES, Grid, Volume
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.masks.references import read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.models.loader import bundled_model
from pcadtool.mri.features.cooccurrence import LEVELS, cooccurrence
from pcadtool.mri.features.texture import PAPER_PIXEL_MM
from pcadtool.mri.methods import pca_vip
from pcadtool.mri.prepare import prepare
from pcadtool.outputs.nifti import nifti
from pcadtool.slides.entropy import sample_entropy
from tests.support import exports as rewrite
from tests.support.archive import Pacs
from tests.support.browser import opened
from tests.support.layouts import write_picai
from tests.support.masks import random_detections, write_cohort
from tests.support.running import write_study

PCADTOOL = [Path(sys.executable).with_name("pcadtool")]
PEER = ["env", "PYTHONPATH=build/peers", sys.executable, "-m", "benchmarks.peers"]
WHOLE_EXPORTS = 10
LOAD = "import sys, pcadtool; pcadtool.load(sys.argv[1])"
# A child's peak memory starts from its parent's, so a small process does the measuring.
METER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.STDOUT).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024, status, file=sys.stderr)
"""


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # of the largest process
    output: str

    @property
    def cells(self):
        return f"{self.seconds:.2f}" if self.seconds < 10 else f"{self.seconds:.0f}", f"{self.megabytes:.0f}"


class Bench:
    def __init__(self, data):
        self.data, self.scratch = data, Path(tempfile.mkdtemp())
        atexit.register(shutil.rmtree, self.scratch)
        self.study = self.unzipped("0000")

    def unzipped(self, patient):
        zipfile.ZipFile(self.data / f"mri/studies/ProstateX-{patient}.zip").extractall(self.scratch / patient)
        return self.scratch / patient

    def fresh(self):
        shutil.rmtree(self.scratch / "out", ignore_errors=True)
        return self.scratch / "out"

    def write(self, command, source, *options):
        return timed(*PCADTOOL, command, source, "-o", self.fresh(), *options)


def timed(*command):
    done = subprocess.run([sys.executable, "-c", METER, *map(str, command)], capture_output=True, text=True)
    seconds, megabytes, status = map(float, done.stderr.split())
    assert status == 0, done.stdout
    return Timing(seconds, megabytes, done.stdout)


def alternating(times, *runs):
    """Return each run's median. Taking turns shares out the machine's slow spells."""
    return map(median, zip(*[[run() for run in runs] for _ in range(times)], strict=True))


def detect(bench):
    ours, theirs = alternating(
        5, lambda: bench.write("detect", bench.study, "--timings"), lambda: timed(*PEER, "picai")
    )
    stages = next(line for line in ours.output.splitlines() if ": read " in line).split(": ")[1]
    yield "Process", "Seconds", "MB", "Note"
    yield "`detect` on ProstateX-0000", *ours.cells, f"{stages}; the rest is start-up and sorting 884 files"
    yield "PI-CAI U-Net, ten passes", *theirs.cells, f"{theirs.seconds / ours.seconds:.1f} times as long"
    (path,) = bench.scratch.glob("out/*/report.html")
    with opened(path) as page:
        drawn_ms = page.wait_for_function("() => document.querySelector('[aria-busy=false]') && performance.now()")
        size = f"The file has {path.stat().st_size / 1e6:.1f} MB"
        yield "Opening its page in Chromium, until the images show", f"{drawn_ms.json_value() / 1000:.2f}", "", size


def exports(bench):
    """Whole exports as the scanner wrote them, DCE included."""
    (folder := bench.scratch / "exports").mkdir()
    for path in sorted((bench.data / "mri/studies").glob("*.zip")):
        zipfile.ZipFile(path).extractall(folder / path.stem)
    files, studies = sum(path.is_file() for path in folder.rglob("*")), len(list(folder.iterdir()))
    original = [pydicom.dcmread(path) for path in bench.study.rglob("*.dcm")]
    for number in range(WHOLE_EXPORTS):
        write_study(rewrite.as_patient(original, number), bench.scratch / f"whole/{number}")
    yield "Process", "Seconds", "MB"
    for name, source in (
        (f"{studies} real exports, {files:,} files", folder),
        (f"{WHOLE_EXPORTS} copies of ProstateX-0000, {WHOLE_EXPORTS * len(original):,} files", bench.scratch / "whole"),
    ):
        listing = ("dcm2niix", "-n", "-1", "-d", "9", "-o", bench.scratch, source)
        ours, theirs = alternating(3, lambda s=source: timed(*PCADTOOL, "inspect", s), lambda c=listing: timed(*c))
        yield f"`inspect`, {name}", *ours.cells
        yield f"dcm2niix's listing ({theirs.seconds / ours.seconds:.2f} times as long)", *theirs.cells
    first = bench.write("detect", bench.scratch / "whole")
    yield f"`detect` on the copies ({60 * WHOLE_EXPORTS / first.seconds:.0f} a minute)", *first.cells
    again = timed(*PCADTOOL, "detect", bench.scratch / "whole", "-o", bench.scratch / "out")
    assert again.output.count(" unchanged ") == WHOLE_EXPORTS
    yield f"The same again, unchanged ({again.seconds / WHOLE_EXPORTS:.2f} s a study)", *again.cells


def steps(bench):
    """Each step after `detect`, on a real study and on a generated one with ten times the voxels."""
    fine = write_study(study_datasets(Phantom(pixel_mm=0.14)), bench.scratch / "fine")
    script = "import sys, pcadtool; pcadtool.detect(sys.argv[1]).write(sys.argv[2])"
    columns = []
    for study in (bench.unzipped("0014"), fine):
        out = bench.scratch / "out"
        column = {
            "`detect --plan transperineal`": bench.write("detect", study, "--plan", "transperineal"),
            "`detect --export rtstruct,stl,overlay`": bench.write("detect", study, "--export", "rtstruct,stl,overlay"),
            "`detect --export pdf,features`": bench.write("detect", study, "--export", "pdf,features"),
            "`pcadtool.detect(...).write(...)`": timed(sys.executable, "-c", script, study, bench.fresh()),
            "`pcadtool.load(...)`": timed(sys.executable, "-c", LOAD, next(out.glob("*/report.html")).parent),
            "`detect`": bench.write("detect", study),
        }
        (result,) = (path.parent for path in out.glob("*/report.html"))
        given = shutil.copy(result / "probability.nii.gz", bench.scratch)
        column["`review RESULT`"] = timed(*PCADTOOL, "review", result, "--reader", "Doe", "--category", "1=4")
        with Pacs() as archive:
            column["`send`, by C-STORE on loopback"] = timed(*PCADTOOL, "send", out, "--to", archive.target)
        column["`retire`"] = timed(*PCADTOOL, "retire", result.name, "-o", out, "--reason", "timing")
        column["`detect --probability`"] = bench.write("detect", study, "--probability", given)
        columns.append(column)
    yield "Step", "ProstateX-0014: seconds", "MB", "20 x 1143 x 1143 voxels: seconds", "MB"
    for name in sorted(columns[0]):
        yield name, *columns[0][name].cells, *columns[1][name].cells


def combine(bench):
    """Each patient gets the demo's MRI, and copies of its slide from twelve sites in turn."""
    timed(*PCADTOOL, "demo", "-o", demo_folder := bench.scratch / "demo")
    (study,) = demo_folder.glob("2.25.*")
    sites = [f"{side}{part}{level}" for side in "RL" for part in "LM" for level in "BMA"]
    yield "`combine`", "Seconds", "MB"
    for count, per_patient in ((104, 13), (1001, 13), (1000, 2)):
        for number in range(count):
            patient, place = divmod(number, per_patient)
            source, copy = demo_folder / "synthetic-slide" if place else study, bench.scratch / f"{count}/case-{number}"
            shutil.copytree(source, copy, copy_function=os.link)
            record, manifest = (json.loads((copy / name).read_text()) for name in ("findings.json", ".pcadtool.json"))
            whose = {"case": copy.name, "patient_id": f"P{patient}"}
            record["settings"]["biopsy_site"] = sites[place % len(sites)]
            manifest["identity"] |= whose
            manifest["evidence"] |= {"pixels": [str(number)], "listed_patient": None}
            for name, content in (("findings.json", record | whose), (".pcadtool.json", manifest)):
                (copy / name).unlink()
                (copy / name).write_text(json.dumps(content))
        timing = bench.write("combine", bench.scratch / str(count))
        yield f"{count:,} results of {len(timing.output.splitlines())} patients", *timing.cells


def segment(bench):
    t2w = load_study(read_cohort(bench.data / "mri/studies.csv")[0], diffusion=False)[0].t2w
    (image := bench.scratch / "t2w.nii.gz").write_bytes(nifti(t2w))
    ours, theirs = bench.write("segment", image), timed(*PEER, "taps", image, bench.scratch / "taps.nii.gz")
    yield "Process, on the T2w of ProstateX-0000 as NIfTI", "Seconds", "MB"
    yield "`segment`", *ours.cells
    yield f"TAPS ({theirs.seconds / ours.seconds:.0f} times as long)", *theirs.cells


def commands(bench):
    yield "Command", "Seconds", "MB"
    yield "`--help`", *median([timed(*PCADTOOL, "--help") for _ in range(5)]).cells
    for method in ("autocontext", "blob", "pca-vip"):
        yield (
            f"`detect --method {method}`, ProstateX-0000",
            *bench.write("detect", bench.study, "--method", method).cells,
        )
    yield "`detect --kinetics`, 45 phases", *bench.write("detect", bench.study, "--kinetics").cells
    yield "`maps`, 45 phases", *bench.write("maps", bench.study).cells
    yield "`maps`, ProstateX-0218", *bench.write("maps", bench.data / "mri/studies/ProstateX-0218.zip").cells
    yield "`demo`", *timed(*PCADTOOL, "demo", "-o", bench.fresh()).cells


def batches(bench):
    datasets = [pydicom.dcmread(path) for path in bench.unzipped("0014").rglob("*.dcm")]
    folders = [write_study(rewrite.as_patient(datasets, n), bench.scratch / f"many/{n}") for n in range(60)]
    yield "Command", "Seconds", "MB"
    for count in (6, 60):
        timing = timed(*PCADTOOL, "detect", *folders[:count], "-o", bench.fresh())
        yield f"`detect`, {count} studies ({60 * count / timing.seconds:.0f} a minute)", *timing.cells
    for folder in range(1000):
        (bench.scratch / f"inbox/{folder}").mkdir(parents=True)
        for number in range(100):
            (bench.scratch / f"inbox/{folder}/{number}").touch()
    watch = (*PCADTOOL, "watch", bench.scratch / "inbox", "-o", bench.fresh(), "--once")
    yield "`watch --once`, 100,000 files already seen", *median([timed(*watch) for _ in range(4)][1:]).cells
    yield "`watch --check` on it", *timed(*PCADTOOL, "watch", "-o", bench.scratch / "out", "--check").cells


def evaluation(bench):
    """At this spacing no box is a speck, which `eval` would leave out of a reference and picai_eval would not."""
    rng, grid = np.random.default_rng(0), Grid((21, 384, 384), np.zeros(3), AXIAL_AXES, np.array([3, 0.7, 0.7]))
    folders = (bench.scratch / "detections", bench.scratch / "labels")
    for number in range(100):
        for folder, values in zip(folders, random_detections(rng, grid.shape), strict=True):
            folder.mkdir(exist_ok=True)
            (folder / f"{number}.nii.gz").write_bytes(nifti(Volume(values, grid)))
    ours, theirs = (
        timed(*PCADTOOL, "eval", folders[0], "--reference", folders[1], "--json"),
        timed(*PEER, "picai_eval", *folders),
    )
    assert abs(json.loads(ours.output)["picai_score"] - float(theirs.output.split()[-1])) < 1e-6
    yield "Process, on 100 cases of 21 x 384 x 384", "Seconds", "MB"
    yield "`eval`", *ours.cells
    yield f"picai_eval ({theirs.seconds / ours.seconds:.1f} times as long)", *theirs.cells


def training(bench):
    header, *rows = write_cohort(bench.scratch / "cohort", 10).read_text().splitlines()
    yield "`train`, 50 steps", "Seconds", "MB"
    for method, count in (("default", 30), ("default", 300), ("unet", 300)):
        (cohort := bench.scratch / "cohort/many.csv").write_text(
            "\n".join([header, *(f"{n}{rows[n % 10]}" for n in range(count))])
        )
        options = ("--method", method, "--set", "steps=50", *(("--set", "members=2") * (method == "default")))
        yield f"`{method}`, {count} generated studies", *bench.write("train", cohort, *options).cells


def cohorts(bench):
    header, *rows = write_cohort(bench.scratch / "cohort", 10).read_text().splitlines()
    yield "Command", "Seconds", "MB"
    write_picai(picai := bench.scratch / "picai")
    listing = ("picai", picai / "images", "--labels", picai / "picai_labels", "-o", picai / "cohort.csv")
    yield "`import-cohort`, 6 generated", *timed(*PCADTOOL, "import-cohort", *listing).cells
    for count in (10, 100):
        lines = [header, *(f"{n}{rows[n % 10]}" for n in range(count))]
        (cohort := bench.scratch / "cohort/some.csv").write_text("\n".join(lines))
        export = ("export-cohort", cohort, "-o", bench.scratch / f"Dataset{500 + count}_Site")
        yield f"`export-cohort`, {count} generated", *timed(*PCADTOOL, *export).cells


def features(bench):
    def seconds(function):
        return min(timeit.repeat(function, number=1, repeat=3))

    def window_by_window():
        for row, column in np.ndindex(64, 64):
            matrix = graycomatrix(
                padded[row : row + 5, column : column + 5], [1], np.arange(4) * np.pi / 4, LEVELS, symmetric=True
            )
            for name in (
                "contrast",
                "dissimilarity",
                "homogeneity",
                "ASM",
                "entropy",
                "correlation",
                "mean",
                "variance",
            ):
                graycoprops(matrix.sum(axis=3, keepdims=True), name)

    case = read_cohort(bench.data / "mri/studies.csv")[0]
    study, _ = load_study(case)
    prepared = prepare(study, read_zones(case.path("zones"), study.t2w.grid))
    names, standards = pca_vip.feature_names(["t2w", "adc"]), bundled_model("pca-vip").parameters["landmarks"]
    padded = np.random.default_rng(0).integers(LEVELS, size=(68, 68), dtype=np.uint8)
    window = np.asarray(demo.tissue(np.random.default_rng(0), (64, 64), cancer=True).convert("L"))
    yield "Feature", "Seconds", "Peer", "Ratio"
    yield (
        "The whole texture bank, T2w and ADC of ProstateX-0000",
        f"{seconds(lambda: pca_vip.features(prepared, names, standards, PAPER_PIXEL_MM)):.2f}",
        "",
        "",
    )
    for title, ours, peer, theirs in (
        (
            "Co-occurrence, 64 x 64 windows",
            lambda: cooccurrence(np.lib.stride_tricks.sliding_window_view(padded, (5, 5)).reshape(-1, 5, 5)),
            "scikit-image",
            window_by_window,
        ),
        (
            "Sample entropy, 64 x 64 pixels",
            lambda: sample_entropy(window, 2),
            "EntropyHub",
            lambda: SampEn2D(window * 1.0, m=2, r=float(0.3 * window.std())),
        ),
    ):
        yield title, f"{seconds(ours):.4f}", peer, f"{seconds(theirs) / seconds(ours):.0f}"


def real_texture(data, label):
    """Return a square millimetre of real tissue at 0.5 µm, as a mosaic of tiles."""
    pool = np.concatenate([assembly.tiles(data, row, 0.5) for row in assembly.fragments(data, label)[:12]])
    return Image.fromarray(assembly.mosaic(np.random.default_rng(0), pool, 1.1)[:2048, :2048])


def write_slide(path, side_px, cores, textures, cancer_share):
    """Write a sparse JPEG pyramid at 0.5 µm with slanted cores of 10 mm², each with cancer at its start."""

    def tiles(factor):
        patterns = [np.tile(np.asarray(t.resize((2048 // factor,) * 2)), (factor, factor, 1)) for t in textures]
        glass = np.full((512, 512, 3), 243, np.uint8)
        blank = jpeg(glass)
        for row, column in np.ndindex((-(-side_px // factor // 512),) * 2):
            y, x = (
                np.array(np.broadcast_arrays(*np.ogrid[0:512:8, 0:512:8]))
                + 512 * np.array([row, column])[:, None, None]
            ) * factor
            across = y - 0.2 * x - 1000
            inside = (across % 6000 < 2000) & (across > 0) & (across < 6000 * cores) & (x > 1000) & (x < 21_000)
            pattern = patterns[int(x.mean() < 1000 + 20_000 * cancer_share or cancer_share == 1)]
            part = pattern[row % 4 * 512 :, column % 4 * 512 :][:512, :512]
            yield jpeg(np.where(inside.repeat(8, 0).repeat(8, 1)[..., None], part, glass)) if inside.any() else blank

    with tifffile.TiffWriter(path, bigtiff=True) as writer:
        for factor in (1, 2, 4, 16):
            shape, resolution = (side_px // factor, side_px // factor, 3), (2e4 / factor,) * 2
            options = {
                "tile": (512, 512),
                "compression": "jpeg",
                "photometric": "ycbcr",
                "subsampling": (2, 2),
                "subfiletype": int(factor > 1),
            }
            writer.write(
                tiles(factor),
                shape=shape,
                dtype=np.uint8,
                resolution=resolution,
                resolutionunit="CENTIMETER",
                **options,
            )
    return path


def jpeg(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


def slides(bench):
    textures, area_mm2 = [real_texture(bench.data, label) for label in ("benign", "cancer")], 20
    theirs = timed(*PEER, "wsinfer", area_mm2)
    theirs = theirs._replace(seconds=float(theirs.output.split()[-1]))
    yield "Process", "Seconds", "MB"
    yield f"WSInfer's network passes alone, on {area_mm2} mm²", *theirs.cells
    for words, share in (("all", 1), ("a fifth", 0.2)):
        small = write_slide(bench.scratch / "small.tiff", 24_000, 2, textures, share)
        ours = median([bench.write("detect", small) for _ in range(3)])
        rate = theirs.seconds / ours.seconds
        yield (
            f"`detect`, {area_mm2} mm² on 24,000 x 24,000 pixels, {words} of it cancer ({rate:.1f} times as fast)",
            *ours.cells,
        )
    review = ("review", bench.scratch / "out/small", "--reader", "Doe", "--gleason", "1=3+4")
    yield "`review` of the last", *timed(*PCADTOOL, *review).cells
    yield "`detect --method entropy` on it", *bench.write("detect", small, "--method", "entropy").cells
    large = write_slide(bench.scratch / "large.tiff", 100_000, 10, textures, 0.2)
    yield "`detect`, 100 mm² on 100,000 x 100,000 pixels, a fifth of it cancer", *bench.write("detect", large).cells
    with opened(bench.scratch / "out/large/report.html") as page:
        loaded_ms = page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")
    yield "Opening its page in Chromium", f"{loaded_ms / 1000:.2f}", ""


if __name__ == "__main__":
    os.environ.pop("OMP_NUM_THREADS", None)
    main(
        (detect, exports, slides, steps, combine, commands, segment, batches, evaluation, cohorts, training, features),
        Bench,
    )
