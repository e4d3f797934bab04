"""Measure the tables of docs/slides.md: `python -m benchmarks.slide_accuracy DATA PAGE [SECTION...]`.

Every verdict comes from `examine`, which `detect` calls, with a model that saw nothing of the slide's laboratory.
Karolinska has all the benign fragments, so its slides are held out in the five folds of the bundled model's card.
The section `locked` runs only when it is named, alone.
"""

import functools
import itertools
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy import ndimage

import pcadtool
from benchmarks import cores_assembly
from benchmarks.pages import main
from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.metrics import summarise
from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.slides.files import open_case
from pcadtool.models.loader import bundled_model
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE
from pcadtool.slides.colour import calibrated
from pcadtool.slides.findings import examine
from pcadtool.training.run import Training, make_trainer
from tests.slides.support import slide_of, tinted

CACHE = Path("build/training")
STATUSES = (POSITIVE, EQUIVOCAL, NEGATIVE, NOT_ASSESSED)
HEADINGS = tuple(status.capitalize() for status in STATUSES)
SITES = {"karolinska": "Karolinska", "radboud": "Radboud", "zurich": "Zurich", "tolkach": "Tolkach"}
FRAGMENTS_IN_A_CORE = 4
RECIPE = {"patches": "unscored", "pretrained": "download", "threshold": "0.6", "equivocal": "0.25"}


def prepared(data, method, cohorts, **options):
    training = Training(make_trainer(method, options), CACHE)
    return training, training.prepare([data / f"slides/{name}.csv" for name in cohorts])


@functools.cache
def held_out(data):
    """Return, by site, each model with the cases that it is scored on."""
    cohorts = ("zurich", "tolkach", "panda", "rings")
    training, examples = prepared(data, "slide-default", cohorts, **RECIPE)

    def cases(site, among):
        return [example.case for example in among if example.case.columns.get("site") == site]

    groups = {"karolinska": [(model, cases("karolinska", own)) for model, own in training.fold_models(examples, 5)]}
    for site in list(SITES)[1:]:
        model = training.fit([example for example in examples if example.case.columns.get("site") != site])
        groups[site] = [(model, cases(site, examples))]
    return groups


def findings_of(slide, model):
    """Return None if `detect` would refuse the slide for want of tissue."""
    try:
        return examine(*calibrated(slide), model).findings
    except InputError:
        return None


@functools.cache
def scored(data, site):
    return [(case, model, findings_of(open_case(case), model)) for model, own in held_out(data)[site] for case in own]


def tally(findings):
    counts = Counter(found.status if found else NOT_ASSESSED for found in findings)
    return len(findings), *(counts[status] for status in STATUSES)


def figure(measures, name):
    summary = summarise(measures)
    return "" if summary[name] is None else "{:.2f} ({:.2f}-{:.2f})".format(summary[name], *summary["intervals"][name])


def auc(rows):
    """Take (case, is positive, score)."""
    measures = [CaseMeasures.of(case) for case, _, _ in rows]
    for measured, (_, positive, score) in zip(measures, rows, strict=True):
        measured.positive, measured.score = positive, score
    positives = sum(positive for _, positive, _ in rows)
    return f"{positives}, {len(rows) - positives}", figure(measures, "auroc")


def locked(data):
    """Run `detect` as it ships on the test set. Do so once a release, when nothing will be changed any more."""
    found = []
    for case in read_cohort(data / "slides/test.csv"):
        try:
            findings = pcadtool.detect(case.path("slide"), mpp=cells.mpp(case.columns)).findings
        except InputError:
            findings = None
        print(case.name, case.flag("label"), findings and (findings.status, findings.score), flush=True)
        found.append((case, findings))
    yield "Test set", "Benign: positive, equivocal, negative, not assessed", "Cancer: the same", "AUC of `score`"
    for site, name in {**SITES, None: "All"}.items():
        own = [(case, findings) for case, findings in found if site in (None, case.columns["site"])]
        counts = [tally([findings for case, findings in own if case.flag("label") == label]) for label in (False, True)]
        ranked = [(case, case.flag("label"), findings.score) for case, findings in own if findings]
        if own:
            yield name, *(f"{', '.join(map(str, parts))} of {n}" if n else "" for n, *parts in counts), auc(ranked)[1]


def ranking(data):
    yield "Laboratory", "Cancer, benign", "AUC of `score`", "Pattern 4 or 5, pattern 3", "AUC of `high_grade_percent`"
    every_grade = []
    for site, name in SITES.items():
        found = [(case, findings) for case, _, findings in scored(data, site) if findings]
        grades = []
        for case, findings in found:
            if case.columns.get("gleason_pattern") and findings.regions:
                shares, areas = zip(*((r.high_grade_percent, r.area_mm2) for r in findings.regions), strict=True)
                grades.append((case, case.columns["gleason_pattern"] != "3", np.average(shares, weights=areas) / 100))
        every_grade += grades
        yield name, *auc([(case, case.flag("label"), findings.score) for case, findings in found]), *auc(grades)
    # Here `found` is Tolkach's. Only its ungraded patches are stain-normalised, so among them colour tells nothing.
    alike = [(c, c.flag("label"), findings.score) for c, findings in found if not c.columns.get("gleason_pattern")]
    yield "Tolkach, the patches of one colour", *auc(alike), "", ""
    yield "All four", "", "", *auc(every_grade)


def verdicts(data):
    yield "Slides", "Number", *HEADINGS, "Said to be unlike the training tissue"
    for (site, name), (label, word) in itertools.product(SITES.items(), ((False, "benign"), (True, "cancer"))):
        if own := [findings for case, _, findings in scored(data, site) if case.flag("label") == label]:
            yield f"{name}, {word}", *tally(own), sum(bool(found and found.quality.unlike_training) for found in own)


def cores(data):
    """Each core is made of the tiles of four benign fragments, and no fragment is in two cores."""
    found = {"Benign": [], "With 1 mm of cancer": []}
    for number, (model, cases) in enumerate(held_out(data)["karolinska"]):
        names, rng = {case.name for case in cases}, np.random.default_rng(number)
        benign, cancer = (
            [pool for row in rows if row["case"] in names and len(pool := cores_assembly.tiles(data, row, 1.4))]
            for rows in (cores_assembly.fragments(data, label) for label in ("benign", "cancer"))
        )
        for index in range(len(benign) // FRAGMENTS_IN_A_CORE):
            pool = np.concatenate(benign[index :: len(benign) // FRAGMENTS_IN_A_CORE])
            start_mm, seed = rng.uniform(1, 13), rng.integers(2**32)
            for name, cancer_mm in zip(found, (0, 1), strict=True):
                focus_mm, tumour = (start_mm, start_mm + cancer_mm), cancer[index % len(cancer)]
                cuts = cores_assembly.core(np.random.default_rng(seed), pool, tumour, foci_mm=[focus_mm])
                found[name].append(findings_of(slide_of(cores_assembly.lay(cuts, 1.4)[0]), model))
    yield "Assembled 15 mm cores", "Number", *HEADINGS
    for name, own in found.items():
        yield name, *tally(own)


def spoiled(data):
    def blurred(um):
        return lambda pixels: ndimage.gaussian_filter(pixels, (um / 1.4, um / 1.4, 0))

    def inked(colour):
        def ink(pixels):
            edge = pixels.shape[1] * 2 // 3
            return np.hstack([tinted(pixels[:, :edge], colour), pixels[:, edge:]])

        return ink

    changes = {
        "None": lambda pixels: pixels,
        "Yellow lamp (235, 215, 170)": functools.partial(tinted, colour=(235, 215, 170)),
        "Gamma of 0.45": lambda pixels: np.rint(255 * (pixels / 255) ** 0.45).astype(np.uint8),
        "Gamma of 2.2": lambda pixels: np.rint(255 * (pixels / 255) ** 2.2).astype(np.uint8),
        "Red and blue exchanged": lambda pixels: pixels[..., ::-1],
        "Blur of 1 µm": blurred(1),
        "Blur of 2 µm": blurred(2),
        "Green marker over two thirds": inked((40, 150, 90)),
        "Red marker over two thirds": inked((200, 40, 70)),
    }
    cancers = [(case, model, found) for case, model, found in scored(data, "karolinska") if case.flag("label")]
    slides = [(open_case(case), model) for case, model, found in cancers if found.status == POSITIVE][::2]
    pictures = [(slide.read(0, 0, *slide.shape_at(1.4), 1.4), model) for slide, model in slides]
    yield "Change", "Number", *HEADINGS
    for name, change in changes.items():
        own = [findings_of(slide_of(change(pixels)), model) for pixels, model in pictures]
        yield name, *tally(own)


def entropy(data):
    yield "Laboratory", "Cancer, benign", "AUC of `score`"
    for site in ("zurich", "tolkach"):
        cases = read_cohort(data / f"slides/{site}.csv")
        found = [(case, findings_of(open_case(case), bundled_model("entropy"))) for case in cases]
        yield SITES[site], *auc([(case, case.flag("label"), findings.score) for case, findings in found if findings])


def glands(data):
    rivals = {
        "`default`": ("slide-default", {"pretrained": "download"}, ""),
        "`entropy`": ("entropy", {}, 0.91),
        "`entropy`, Gaussian-filter baseline": ("entropy", {"glands": "gaussian"}, 0.79),
    }
    yield "Method", "Images", "Gland Dice", "Ali's own"
    for title, (method, options, published) in rivals.items():
        training, examples = prepared(data, method, ["rings"], **options)
        measures = [measured for measured in training.cross_validate(examples, 3) if "gland" in measured.overlaps]
        yield title, len(measures), figure(measures, "dice_gland"), published


if __name__ == "__main__":
    usual = (ranking, verdicts, cores, spoiled, entropy, glands)
    main((locked,) if sys.argv[3:] == ["locked"] else usual, lambda data: data)
