"""Random histories of one inbox, one output folder and one archive, played through `detect` and `watch`.

Whose pixels a result was made from shows in its findings: a study's by the side of its tumour, a slide's by its width.
Set PCADTOOL_HISTORIES to a number for a longer search, with another seed.
"""

import functools
import json
import os
import tempfile
from pathlib import Path

import pydicom
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from pcadtool.demo.pelvis import Tumour
from pcadtool.demo.study import Phantom, study_datasets
from pcadtool.pipeline import case as pipeline
from pcadtool.store.marks import out_of_date
from tests.support import exports as x
from tests.support.archive import Pacs
from tests.support.running import run
from tests.support.watching import encoded, run_killed, slide, small_study, status, take_shortcuts

HISTORIES = int(os.environ.get("PCADTOOL_HISTORIES", 5))
SIDES = {"P0": "left", "P1": "right"}
LISTED, UNLISTED, GIVEN = range(4), (4, 5), (6, 7)  # slides with a row, with none, and for `detect --patient`
patients, folders, flags = st.sampled_from(list(SIDES)), st.sampled_from("ab"), st.booleans()
kills = st.sampled_from(range(1, 32))  # a look with one new case makes about so many changes
EVENTS = st.one_of(
    st.tuples(st.just("the_next_slide_or_its_row_arrives"), flags, flags, flags),
    st.tuples(st.just("a_slide_arrives_without_a_row"), st.sampled_from(UNLISTED)),
    st.tuples(st.just("a_study_arrives"), patients, folders, flags),
    st.tuples(st.just("a_study_is_overwritten_between_sorting_and_reading"), patients, folders),
    st.tuples(st.just("the_settings_change"), patients, folders),
    st.tuples(st.just("detect"), patients | st.sampled_from(GIVEN), st.none() | kills),
)


@functools.cache
def study_files(patient, careless):
    """A careless anonymiser gives everyone the same UIDs."""
    datasets = x.as_patient(right_sided() if patient == "P1" else small_study(), int(patient[1]))
    for dataset, model in zip(datasets, small_study(), strict=True) if careless else ():
        x.edit(
            [dataset], **{key: model.get(key) for key in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")}
        )
    return [encoded(dataset) for dataset in datasets]


@functools.cache
def right_sided():
    return x.of(study_datasets(Phantom((Tumour((-12.0, 10.0, -5.0)),), pixel_mm=1.25)), "t2w", "adc", "hbv")


def owner(number):
    return None if number in UNLISTED else f"P{number % 3}"


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def write_files(folder, files):
    for number, data in enumerate(files):
        write(folder / f"IM{number:04}", data)
    return folder


class History(RuleBasedStateMachine):
    def __init__(self, root, pacs):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=root))
        self.inbox, self.out, self.pacs = self.root / "inbox", self.root / "out", pacs
        self.inbox.mkdir()
        pacs.stored.clear()
        self.sections = "pirads"
        self.studies = {}  # by folder: its patient, or None while it is part of one study, or parts of two
        self.disturbed = set()  # patients whose study may have had a rightful failure
        self.unlisted = self.listed = self.row = self.taken = -1  # the slides in the inbox, in its cohort, and last run
        self.unfinished = []  # `detect` commands that the user has to repeat
        self.cases, self.reports = {}, {}  # whose pixels each folder and each report's UID has stood for

    @initialize(careless=flags)
    def begin(self, careless):
        self.careless, self.pacs.down = careless, True
        self.the_next_slide_or_its_row_arrives(row_first=True, both=True, same_cohort=True)
        self.a_slide_arrives_without_a_row(UNLISTED[-1])
        self.watch(None)

    @rule(data=st.data(), down=st.booleans(), look=st.sampled_from(["whole", "killed", "whole", "none"]))
    def something_happens(self, data, down, look):
        """One rule draws the event, since Hypothesis would leave most of several rules out of a short search."""
        event, *arguments = data.draw(EVENTS)
        self.pacs.down = down
        getattr(self, event)(*arguments)
        if look != "none":
            self.watch(data.draw(kills) if look == "killed" else None)

    def a_study_arrives(self, patient, folder, whole):
        write_files(self.inbox / folder, study_files(patient, self.careless)[: None if whole else 25])
        if not whole:
            self.disturbed |= set(SIDES) if self.careless or folder in self.studies else {patient}
        self.studies[folder] = patient if whole else None

    def a_slide_arrives_without_a_row(self, number):
        write(self.inbox / "scans/HE1.tiff", slide(number))
        self.unlisted = number

    def the_next_slide_or_its_row_arrives(self, row_first, both, same_cohort):
        """A slide that is overwritten before it was ever run is past telling, so each waits for a look."""
        number = self.taken + 1
        steps = [step for step in ("listed", "row") if getattr(self, step) < number and number in LISTED]
        for step in steps[:: -1 if row_first else 1][: 2 if both or number == 0 else 1]:
            setattr(self, step, number)
            if step == "listed":
                write(self.inbox / "HE1.tiff", slide(number))
            else:
                text = f"case,slide,patient,specimen\nHE1,HE1.tiff,{owner(number)},S{number}\n"
                write(self.inbox / f"cohort{'' if same_cohort else number}.csv", text.encode())

    def the_settings_change(self, patient, folder):
        """They change back too, which must not bring the first report's UID back."""
        self.a_study_arrives(patient, folder, whole=True)
        self.watch(None)
        for self.sections in ("sextant", "pirads"):
            for case in status(self.out):
                if case["folder"] and self.cases.get(Path(case["folder"]).name) == patient:
                    self.command(None, "watch", self.inbox, "--once", "--settle", 0, "--retry", case["case"])

    def watch(self, kill):
        if self.command(kill, "watch", self.inbox, "--once", "--settle", 0, "--wait", 0) >= 0:
            self.every_input_is_accounted_for()

    def a_study_is_overwritten_between_sorting_and_reading(self, patient, folder):
        def overtaken(case, job):
            patch.undo()
            self.a_study_arrives(other, folder, whole=True)
            return pipeline.run_case(case, job)

        (other,) = set(SIDES) - {patient}
        self.a_study_arrives(patient, folder, whole=True)
        self.disturbed.add(patient)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pipeline, "run_case", overtaken)
            self.command(None, "watch", self.inbox, "--once", "--settle", 0)

    def detect(self, what, kill):
        if what in SIDES:
            words = [write_files(self.root / what, study_files(what, self.careless))]
        else:
            words = [write(self.root / f"{what}/HE1.tiff", slide(what)), "--patient", owner(what)]
        ended = self.command(kill, "detect", *words)
        self.unfinished += [words] * (ended != 0)
        assert ended < 0 or what in self.published().values()

    def command(self, kill, *words):
        words = (*words, "--sections", self.sections, "--send", self.pacs.target)
        ended = run_killed(kill, self.out, *words)[0] if kill else run(*words, "-o", self.out).status
        assert ended <= 1 or "--retry" in words  # which may name a case that has left the inbox
        self.reports_belong_to_their_pixels_and_replace_no_other_patients()
        return ended

    def published(self):
        """Return whose pixels each folder holds, once its identifiers have been checked against them."""
        found = {}
        for path in [*self.out.glob(".*.pcadtool-old/findings.json"), *self.out.glob("[!.]*/findings.json")]:
            findings = json.loads(path.read_text())
            report = pydicom.dcmread(path.with_name("report.dcm"), specific_tags=["PatientID", "SOPInstanceUID"])
            if findings["modality"] == "MR":
                pixels = patient = {side: name for name, side in SIDES.items()}[findings["lesions"][0]["side"]]
            else:
                pixels = findings["size_px"][0] - 500
                patient = owner(pixels)
            assert findings["patient_id"] == patient
            assert patient in (None, report.PatientID)
            assert self.reports.setdefault(report.SOPInstanceUID, pixels) == pixels
            found[path.parent.name.removeprefix(".").removesuffix(".pcadtool-old")] = pixels
        return found

    def reports_belong_to_their_pixels_and_replace_no_other_patients(self):
        now = self.published()
        assert self.cases.items() <= now.items()
        self.cases = now

    def every_input_is_accounted_for(self):
        failures = [case for case in status(self.out) if case["status"] == "failed"]
        current = {pixels for folder, pixels in self.cases.items() if not out_of_date(self.out / folder)}
        for patient in self.studies.values():
            excused = patient is None or (None in self.studies.values() and patient in self.disturbed)
            assert patient in current or (excused and (failures or self.disturbed <= current))
        assert self.unlisted < 0 or self.unlisted in current
        if self.row == self.listed:
            assert self.listed < 0 or self.listed in current
            self.taken = self.listed
        else:
            assert any(case["case"] == "HE1" for case in failures)

    def teardown(self):
        """Once the archive is back, it must end with each case's newest report."""
        if not hasattr(self, "careless"):
            return
        self.pacs.down = False
        for words in self.unfinished:
            assert self.command(None, "detect", *words) == 0
        self.watch(None)
        newest = {self.reports.get(dataset.SOPInstanceUID): dataset.SOPInstanceUID for dataset in self.pacs.stored}
        for folder, pixels in self.cases.items():
            if out_of_date(self.out / folder):
                assert pixels in self.disturbed
            else:
                assert newest.get(pixels) == pydicom.dcmread(self.out / folder / "report.dcm").SOPInstanceUID


def test_histories(tmp_path, monkeypatch):
    take_shortcuts(monkeypatch)
    # A fork has none of the networks' threads, so every answer is computed beforehand.
    for patient in SIDES:
        write_files(tmp_path / "all" / patient, study_files(patient, False))
    for number in (*LISTED, *UNLISTED, *GIVEN):
        write(tmp_path / f"all/{number}.tiff", slide(number))
    assert run("detect", tmp_path / "all", "-o", tmp_path / "warm").status == 0
    limits = settings(
        max_examples=HISTORIES,
        stateful_step_count=8,
        phases=[Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    with Pacs("http", pixels=False) as pacs:
        run_state_machine_as_test(seed(HISTORIES)(lambda: History(tmp_path, pacs)), settings=limits)
