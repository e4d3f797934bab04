"""Random sequences of reviews, reruns, plans and `combine` on a biopsy, set against a model of what two readers hold.

The files are read back without any of the code that wrote them.
"""

import copy
import json
import random
import shutil

import pytest

from tests.support import readback
from tests.support.biopsy import FOCI_PX, LEFT_PX, edits_file, findings_of, signed, tumour, write_outlines, write_slide
from tests.support.running import detect, run

READERS = {"Roe^Kim": "Kim Roe", "Poe^Al": "Al Poe"}
GROUPS = {"3+3": 1, "3+4": 2, "4+3": 3, "4+5": 5, "5+4": 5}  # from the mildest to the worst
NO_CANCER = ("benign", "asap")
FREE_PX = [(2, 200, 800), (2, 1400, 2300), (2, 2800, 3300), (3, 2800, 3400)]  # where the model finds nothing


class Biopsy:
    """A slide of three cores and a stated fourth, in a pot that is named after a planned core of a signed MRI."""

    def __init__(self, folder, study, rng):
        self.rng, self.study, self.out = rng, study, folder / "out"
        self.mri = detect(study, self.out, "--plan", "transperineal").folder
        row = rng.choice(readback.rows(self.mri / "plan.csv"))
        self.pot, self.side = row["core"], row["side"]
        whose = ("--patient", "PHANTOM-0", "--accession", "H1", "--biopsy-site", self.pot, "--cores", 4)
        self.detection = ("detect", write_slide(folder / "three.tiff"), "-o", self.out, *whose)
        assert run(*self.detection).status == 0
        self.slide = self.out / "three"
        found = findings_of(self.slide)
        assert (len(found["lesions"]), found["candidates"]) == (sum(map(len, FOCI_PX.values())), [])
        self.spans = {region["number"]: (region["section"], *span_px(region)) for region in found["lesions"]}
        self.held = {"dropped": set(), "redrawn": {}, "gleason": {}, "stretches": {}, "authors": {}}
        self.reader = None

    def standing(self):
        return {
            number: self.held["redrawn"].get(number, span)
            for number, span in self.spans.items()
            if number not in self.held["dropped"] and self.held["gleason"].get(span[0]) not in NO_CANCER
        }

    def play(self, change, command, undo):
        """Make an edit, and sometimes say it again as the other reader, or take it back."""
        before, held, known = verdict(self.slide), copy.deepcopy(self.held), set(self.spans)
        self.reader = self.rng.choice(list(READERS))
        change()
        signed(self.slide, *command(), reader=self.reader)
        self.check()
        if self.rng.random() < 0.4:
            after, self.reader = verdict(self.slide), next(other for other in READERS if other != self.reader)
            signed(self.slide, *command(), reader=self.reader)
            assert verdict(self.slide) == after
        if self.rng.random() < 0.4:
            signed(self.slide, *undo(), reader=self.reader)
            assert verdict(self.slide) == before
            held["dropped"] |= self.spans.keys() - known
            restated = (core for core, grade in held["gleason"].items() if grade != self.held["gleason"].get(core))
            held["authors"] |= dict.fromkeys(restated, self.reader)
            self.held = held

    def drop(self):
        if self.standing():
            number = self.rng.choice(sorted(self.standing()))
            self.play(lambda: self.held["dropped"].add(number), lambda: ("--drop", number), lambda: ("--keep", number))

    def keep(self):
        allowed = [
            n for n in sorted(self.held["dropped"]) if self.held["gleason"].get(self.spans[n][0]) not in NO_CANCER
        ]
        if allowed:
            number = self.rng.choice(allowed)
            self.play(
                lambda: self.held["dropped"].remove(number), lambda: ("--keep", number), lambda: ("--drop", number)
            )

    def grade(self):
        core, grade = self.rng.randint(1, 4), self.rng.choice([*GROUPS, *NO_CANCER, "benign", "none"])
        old = self.held["gleason"].get(core, "none")

        def change():
            if grade != old:
                self.held["gleason"][core], self.held["authors"][core] = grade, self.reader
            if grade == "none":
                self.held["gleason"].pop(core, None)

        self.play(change, lambda: ("--gleason", f"{core}={grade}"), lambda: ("--gleason", f"{core}={old}"))

    def mark(self):
        core, start = self.rng.randint(1, 3), self.rng.randint(0, 20) / 10
        new, old = (start, round(start + self.rng.randint(1, 15) / 10, 1)), self.held["stretches"].get(core)

        def edits(stretch):
            stretches = stretch and [{"from_mm": stretch[0], "to_mm": stretch[1]}]
            return "--edits", edits_file(self.slide, sections={core: {"stretches": stretches}})

        if self.held["gleason"].get(core) not in NO_CANCER:
            self.play(lambda: self.held["stretches"].update({core: new}), lambda: edits(new), lambda: edits(old))

    def add(self):
        free = [s for s in FREE_PX if s not in self.spans.values() and self.held["gleason"].get(s[0]) not in NO_CANCER]
        if free:
            span, number = self.rng.choice(free), max(self.spans) + 1
            mask = write_outlines(self.out.parent / "added.geojson", [tumour(*span)])
            self.play(lambda: self.spans.update({number: span}), lambda: ("--add", mask), lambda: ("--drop", number))

    def redraw(self):
        if self.standing():
            number = self.rng.choice(sorted(self.standing()))
            core, start, end = self.spans[number]
            span = (core, start + self.rng.randint(0, 2) * 80, end - 150)
            old = shutil.copy(self.slide / "findings.geojson", self.out.parent / "old.geojson")
            others = [f for f in features(self.slide) if f["properties"]["name"].split(",")[0] != f"Region {number}"]
            mask = write_outlines(self.out.parent / "all.geojson", [*others, tumour(*span)])
            change = lambda: self.held["redrawn"].update({number: span})  # noqa: E731
            self.play(change, lambda: ("--lesions", mask), lambda: ("--lesions", old))

    def rerun(self):
        before = verdict(self.slide)
        assert run(*self.detection).status == 0
        assert run("detect", self.study, "-o", self.out, "--plan", self.route()).status == 0
        assert verdict(self.slide) == before
        self.combine()

    def plan(self):
        edit = self.rng.choice([("--drop", 1), ("--keep", 1), ("--keep", 1, "--category", "1=2")])
        signed(self.mri, *edit, "--plan", self.route(), reader="Doe^Jane")
        self.combine()

    def route(self):
        return self.rng.choice(["transrectal", "transperineal"])

    def expected(self):
        """Return each core's status, and its length of cancer."""
        cores = []
        for core in range(1, 5):
            grade, stretch = self.held["gleason"].get(core), self.held["stretches"].get(core)
            length_mm = sum(end - start for own, start, end in self.standing().values() if own == core) / 1000
            if grade in NO_CANCER:
                cores.append(("negative" if grade == "benign" else "equivocal", 0))
            elif grade or stretch or length_mm:
                cores.append(("positive", stretch[1] - stretch[0] if stretch else length_mm or None))
            else:
                cores.append(("not assessed" if core == 4 else "negative", 0))
        return cores

    def check(self):
        found, standing, grades = findings_of(self.slide), self.standing(), self.held["gleason"]
        statuses, lengths_mm = zip(*self.expected(), strict=True)
        assert [region["number"] for region in found["lesions"]] == sorted(standing)
        for region in found["lesions"]:
            assert (region["section"], *span_px(region)) == pytest.approx(standing[region["number"]], abs=25)
        assert tuple(core["status"] for core in found["sections"]) == statuses
        assert tuple(core["cancer_length_mm"] for core in found["sections"]) == pytest.approx(lengths_mm, abs=0.2)

        names = [f"Region {number}" for number in sorted(standing)]
        tumours = [f for f in features(self.slide) if f["properties"]["classification"]["name"] == "Tumor"]
        assert [feature["properties"]["name"] for feature in tumours] == names
        assert list(report_groups(self.slide / "report.dcm")) == [*names, "Slide"]
        groups, page = report_groups(self.slide / "biopsy.dcm"), page_text(self.slide / "report.html")
        facts = readback.groups(self.slide / "biopsy.dcm")
        lines = (self.slide / "report.txt").read_text().splitlines()
        for core in found["sections"]:
            group, grade = groups[core["name"]], grades.get(core["number"])
            (line,) = (line for line in lines if line.startswith(f"{core['name']}:"))
            assert ("Clinical finding absent" in group) == (core["status"] == "negative")
            assert group.get("Gleason score") == (f"Gleason score {grade}" if grade in GROUPS else None)
            assert (core["grade_group"], f"Gleason {grade}" in line) == (GROUPS.get(grade), grade in GROUPS)
            if length_mm := core["cancer_length_mm"]:
                assert f"{length_mm:.1f} mm of" in line
                assert group["Length of cancer in tissue section"] == pytest.approx(length_mm, abs=0.006)
            if grade:
                author = self.held["authors"][core["number"]]
                assert f"Stated by {READERS[author]}" in line
                _, _, in_dicom = next(f for f in facts[core["name"]] if f[0].startswith("Clinical finding"))
                assert in_dicom == author
        assert groups["Slide"].get("Gleason score") == (self.worst() and f"Gleason score {self.worst()}")
        for text in (page, "\n".join(lines), str(groups["Slide"])):
            assert found["conclusion"][1:] in text
        assert ("no cancer detected" in found["conclusion"]) == (set(statuses) == {"negative"})
        (row,) = (row for row in readback.rows(self.out / "summary.csv") if row["case"] == "three")
        assert (row["verdict"], row["lesions"]) == (found["status"], str(len(standing)))
        assert (found["status"] == "positive") == ("positive" in statuses)

    def worst(self):
        return max((g for g in self.held["gleason"].values() if g in GROUPS), key=list(GROUPS).index, default=None)

    def combine(self):
        done = run("combine", self.out, "-o", self.out.parent / "patients")
        assert done.status == 0, done.err
        (path,) = self.out.parent.glob("patients/*/patient.json")
        report, positive = json.loads(path.read_text()), [mm for s, mm in self.expected() if s == "positive"]
        (site,) = report["sites"]
        assert (site["text"], site["side"], report["sides"][self.side]["cores_total"]) == (self.pot, self.side, 4)
        assert (report["cores_positive"], report["gleason"]) == (len(positive), self.worst())
        assert (report["total_cancer_mm"] or 0) == pytest.approx(sum(filter(None, positive)), abs=0.4)
        listed = [(x["number"], x["side"], x["category"]) for x in findings_of(self.mri)["lesions"]]
        assert [(x["number"], x["side"], x["category"]) for x in report["lesions"]] == listed
        groups = report_groups(path.with_suffix(".dcm"))
        assert groups[f"Side: {self.side}"]["Number of positive cores"] == len(positive)
        for text in (page_text(path.with_suffix(".html")), path.with_name("report.txt").read_text(), str(groups)):
            assert report["conclusion"][1:] in text
            assert ("confirmed by a pathologist" in text) == bool(self.worst())
            assert ("at least" in text or "not measured" in text) == (None in positive)


def report_groups(path):
    return {name: {key: value for key, value, _ in facts} for name, facts in readback.groups(path).items()}


def page_text(path):
    return readback.Page(path).text


def span_px(region):
    across = [x - LEFT_PX for x, _ in region["outline_px"]]
    return min(across), max(across)


def features(folder):
    return json.loads((folder / "findings.geojson").read_text())["features"]


def verdict(folder):
    return {key: findings_of(folder)[key] for key in ("conclusion", "status", "lesions", "candidates", "sections")}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0])
def test_any_sequence_leaves_what_the_readers_hold_in_every_file(seed, study, tmp_path):
    biopsy = Biopsy(tmp_path, study, rng := random.Random(seed))
    steps = ["drop", "drop", "keep", "add", "redraw", "mark", "grade", "grade", "grade", "plan", "rerun", "combine"]
    rng.shuffle(steps)
    for step in [*steps, "combine"]:
        getattr(biopsy, step)()
        biopsy.check()
