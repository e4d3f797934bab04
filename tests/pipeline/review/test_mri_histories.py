"""Random histories of two readers' edits to one MRI. Every file is read back by code that did not write it.

Set PCADTOOL_HISTORIES to a number for a longer search.
"""

import copy
import os
import random
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from pcadtool.demo.pelvis import Tumour
from pcadtool.demo.study import Phantom, study_datasets
from tests.support import exports as x
from tests.support import readback, stored
from tests.support.running import detect, run, write_study

PHANTOM = Phantom(tumours=(Tumour((12.0, 10.0, -5.0)), Tumour((-13.0, 9.0, 4.0), 6.0)), pixel_mm=1.25)
# Where readers draw, by side: on the two tumours, and on two places that the model does not report.
PLACES = {"left": [(12, 10, -5), (8, -9, 5)], "right": [(-13, 9, 4), (-9, -8, -6)]}
READERS = ("Doe^Jane", "Müller^Zoë")
SCORES = {"2/2": 2, "3/3/-": 3, "4/4/+": 4, "5/5": 5}  # these give one category in either zone
OPTIONS = ("--sections", "sextant", "--export", "rtstruct")
EDITS = ("drop", "keep", "add", "redraw", "give_back", "score", "overrule", "plan", "comment")


class History:
    """`lesions` is what the files must say: by number, a side, whether it is listed, and who gave which category."""

    def __init__(self, study, scratch, seed):
        self.random, self.study, self.scratch, self.out = random.Random(seed), study, scratch, scratch / "out"
        self.folder, found = detect(study, self.out, *OPTIONS, "--plan", "transperineal")
        stored.slide(self.out, "HE1", stored.core("positive", 4), site="P1", patient_id=found["patient_id"], name="")
        self.lesions = {
            lesion["number"]: {"side": lesion["side"], "place": PLACES[lesion["side"]][0], "listed": True}
            for lesion in found["lesions"]
        }
        assert [lesion["side"] for lesion in self.lesions.values()] == ["left", "right"]
        self.next_number = len(self.lesions) + len(found["candidates"]) + 1
        self.image = sitk.ReadImage(self.folder / "zones.nii.gz")
        self.route, self.text, self.tracks, self.reader = "transperineal", "", {}, None
        self.check()
        assert run("detect", study, "-o", self.out, *OPTIONS, "--plan", "transrectal").status == 0
        self.route = "transrectal"
        self.check()

    # Each edit returns its options and those that undo it, or nothing where it does not apply.

    def drop(self):
        if number := self.pick(listed=True):
            self.lesions[number]["listed"] = False
            return ["--drop", number], ["--keep", number]
        return None

    def keep(self):
        if number := self.pick(listed=False):
            self.lesions[number]["listed"] = True
            return ["--keep", number], ["--drop", number]
        return None

    def add(self):
        side = self.random.choice(list(PLACES))
        if any(lesion["place"] == PLACES[side][1] for lesion in self.lesions.values()):
            return None
        number, self.next_number = self.next_number, self.next_number + 1
        self.lesions[number] = {"side": side, "place": PLACES[side][1], "listed": True}
        return ["--add", self.ball(PLACES[side][1])], ["--drop", number]

    def redraw(self):
        number = self.pick(listed=True)
        return number and (["--add", self.ball(self.lesions[number]["place"])], ["--lesions", self.signed_outlines()])

    def give_back(self):
        return self.pick(listed=True) and (["--lesions", self.signed_outlines()], [])

    def score(self):
        if not (number := self.pick(listed=True)):
            return None
        lesion, scores = self.lesions[number], self.random.choice(list(SCORES))
        old = [lesion.get(name, ("none",))[0] for name in ("scores", "category")]
        self.state(lesion, "scores", scores)
        lesion.pop("category", None)
        return ["--scores", f"{number}={scores}"], [
            "--scores",
            f"{number}={old[0]}",
            "--category",
            f"{number}={old[1]}",
        ]

    def overrule(self):
        if not (number := self.pick(listed=True)):
            return None
        old, category = self.lesions[number].get("category", ("none",))[0], self.random.randint(1, 5)
        self.state(self.lesions[number], "category", category)
        return ["--category", f"{number}={category}"], ["--category", f"{number}={old}"]

    def plan(self):
        old, self.route = self.route, self.random.choice(["transrectal", "transperineal", "none"])
        return ["--plan", self.route], ["--plan", old]

    def comment(self):
        old, self.text = self.text, f"<b>Seen</b> {self.random.random()}"
        return ["--comment", self.text], ["--comment", old]

    def pick(self, *, listed):
        numbers = [number for number, lesion in self.lesions.items() if lesion["listed"] == listed]
        return self.random.choice(numbers) if numbers else None

    def state(self, lesion, name, value):
        if lesion.get(name, (None,))[0] != value:
            lesion[name] = (value, self.reader)

    def ball(self, centre_mm):
        index = np.moveaxis(np.indices(self.image.GetSize()[::-1]), 0, -1)[..., ::-1]
        points_mm = index * self.image.GetSpacing() @ np.reshape(self.image.GetDirection(), (3, 3)).T
        away_mm = np.linalg.norm(points_mm + self.image.GetOrigin() - PHANTOM.to_patient(centre_mm), axis=-1)
        mask = sitk.GetImageFromArray((away_mm < self.random.uniform(4, 5.5)).astype(np.uint8))
        mask.CopyInformation(self.image)
        sitk.WriteImage(mask, path := self.scratch / "ball.nii.gz")
        return path

    def signed_outlines(self):
        return shutil.copy(self.folder / "lesions.dcm", self.scratch / "before.dcm")

    def step(self, edit):
        self.reader, before = self.random.choice(READERS), self.findings()
        expected = copy.deepcopy((self.lesions, self.route, self.text))
        if not (commands := getattr(self, edit)()):
            return
        options, undoing = commands
        self.review(options)
        self.check()
        once = self.findings()
        assert "changed: nothing" in self.review(options)
        assert self.findings() == once
        if self.random.random() < 0.4:
            self.review(undoing)
            assert self.findings() == before, options
            now, (self.lesions, self.route, self.text) = self.lesions, expected
            for number, lesion in now.items():  # what is said again after it was changed has a new author
                old = self.lesions.setdefault(number, lesion | {"listed": False})
                for name in {"scores", "category"} & set(old):
                    old[name] = old[name] if lesion.get(name) == old[name] else (old[name][0], self.reader)
            self.check()

    def review(self, options):
        done = run("review", self.folder, "--reader", self.reader, *options)
        assert done.status == 0, (options, done.err)
        return done.out

    def findings(self):
        found = readback.record(self.folder / "findings.json")
        return {name: found[name] for name in ("conclusion", "status", "category", "lesions", "sections", "plan")}

    def check(self):
        found = readback.record(self.folder / "findings.json")
        listed = {n: lesion for n, lesion in sorted(self.lesions.items()) if lesion["listed"]}
        categories = {n: self.category_of(lesion) for n, lesion in listed.items()}
        positive = [number for number, (category, _) in categories.items() if (category or 3) >= 3]
        verdict = "positive" if positive else "negative"
        assert [(x["number"], x["side"], x["category"]) for x in found["lesions"]] == [
            (number, lesion["side"], categories[number][0]) for number, lesion in listed.items()
        ]
        assert found["status"] == verdict
        highest = max((categories[number][0] or 0 for number in positive), default=None)
        assert [x["category"] or 0 for x in found["lesions"] if x["index"]] == [highest] * bool(positive)
        sections = {name for x in found["lesions"] if x["number"] in positive for name in x["sections"]}
        assert {section["name"] for section in found["sections"] if section["status"] == "positive"} == sections
        self.check_dicom(listed, categories, positive, sections)
        self.check_plan(found, positive)
        self.check_words(found, listed, verdict)

    @staticmethod
    def category_of(lesion):
        scores, author = lesion.get("scores", (None, None))
        return lesion.get("category") or (SCORES.get(scores), author)

    def check_dicom(self, listed, categories, positive, sections):
        segments = readback.segments(self.folder / "lesions.dcm")
        assert list(segments) == ([f"Lesion {number}" for number in listed] or ["No lesion detected"])
        report, biopsy = (readback.groups(self.folder / name) for name in ("report.dcm", "biopsy.dcm"))
        structures = readback.structures(self.folder / "structures.dcm")
        assert set(report) == {"Prostate", *(f"Lesion {number}" for number in listed)}
        for index, (number, lesion) in enumerate(listed.items(), 1):
            name, centre_mm = f"Lesion {number}", PHANTOM.to_patient(lesion["place"])
            for points_mm in (segments[name], *([structures[name]] if number in positive else [])):
                assert np.linalg.norm(points_mm.mean(axis=0) - centre_mm) < 4
            assert set(readback.values(report[name], "Laterality")) == {lesion["side"].capitalize()}
            assert readback.values(report[name], "Referenced Segment") == [index]
            said = [(int(v[8]), by) for own, v, by in report[name] if own == "PI-RADS Lesion Assessment Category"]
            assert said == [categories[number]] * bool(categories[number][0])
        for named in (structures, biopsy):
            assert [name for name in named if name.startswith("Lesion")] == [f"Lesion {n}" for n in positive]
        for groups, names in ((report, set()), (biopsy, sections)):
            present = {n for n, facts in groups.items() if ("Clinical finding present", "Neoplasm", None) in facts}
            assert present == names | ({"Prostate"} if positive else set())
            assert bool(readback.values(groups["Prostate"], "Probability of cancer")) == (self.reader is None)
        flag = pydicom.dcmread(self.folder / "report.dcm").VerificationFlag
        assert flag == ("VERIFIED" if self.reader else "UNVERIFIED")

    def check_plan(self, found, positive):
        cores = readback.rows(self.folder / "plan.csv") if self.route != "none" else []
        assert (self.folder / "plan.csv").exists() == bool(cores)
        assert {int(core["lesion"]) for core in cores if core["lesion"]} == set(positive if cores else ())
        structures = readback.structures(self.folder / "structures.dcm")
        assert [name for name in structures if name.startswith("Core")] == [f"Core {core['core']}" for core in cores]
        for core in cores:
            track = [float(core[f"{end}_{axis}_mm"]) for end in ("start", "end") for axis in "xyz"]
            assert self.tracks.setdefault(core["core"], track) == track
            assert structures[f"Core {core['core']}"][0] == pytest.approx(np.reshape(track, (2, 3)).mean(0), abs=0.02)
        plans = [*found["earlier_plans"], *filter(None, [found["plan"]])]
        kept = {f"P{c['number']}": c["start_lps_mm"] + c["end_lps_mm"] for plan in plans for c in plan["cores"]}
        assert kept == self.tracks
        listed = {str(lesion["number"]) for lesion in found["lesions"]}
        assert all(set(core["lesion_distances_mm"]) == listed for plan in plans for core in plan["cores"])

    def check_words(self, found, listed, verdict):
        page, text = readback.Page(self.folder / "report.html"), (self.folder / "report.txt").read_text()
        assert (page.heading.lower(), "positive" in page.heading_class) == (
            found["conclusion"].lower(),
            verdict == "positive",
        )
        assert self.text in page.text
        assert self.text in text
        for number, lesion in self.lesions.items():
            lines = [line for line in text.splitlines() if line.startswith(f"Lesion {number}") and "Sectors" in line]
            assert [f": {lesion['side']} " in line for line in lines] == [True] * lesion["listed"]
        if self.reader:
            (row,) = (row for row in readback.rows(self.out / "summary.csv") if row["folder"] == self.folder.name)
            assert (row["verdict"], row["reader"], row["message"]) == (verdict, self.reader, found["conclusion"])
            table = readback.rows(self.out / "lesions.csv")
            assert [(int(row["lesion"]), row["side"]) for row in table] == [(n, x["side"]) for n, x in listed.items()]

    def rerun_and_combine(self):
        before = self.findings()
        assert run("detect", self.study, "-o", self.out, "--plan", "transperineal").status == 0
        assert self.findings() == before
        report = stored.combined(self.out)
        positive = [(x["number"], x["side"], x["category"]) for x in before["lesions"] if x["status"] == "positive"]
        assert set(positive) <= {(x["number"], x["side"], x["category"]) for x in report["lesions"]}
        assert {x["number"] for x in report["lesions"]} <= {x["number"] for x in before["lesions"]}
        assert [site["side"] for site in report["sites"]] == ["left"], "P1 was planned for the left lesion"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_study(x.of(study_datasets(PHANTOM), "t2w", "adc", "hbv"), tmp_path_factory.mktemp("study"))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("PCADTOOL_HISTORIES", 1))))
def test_every_file_says_what_the_readers_hold(seed, study, tmp_path):
    history = History(study, tmp_path, seed)
    history.step("overrule")
    for edit in history.random.sample(EDITS * 2, 14):
        history.step(edit)
    history.rerun_and_combine()
