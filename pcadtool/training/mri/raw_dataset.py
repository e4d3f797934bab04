"""Write a cohort in nnU-Net's raw format. The images are those that `detect` gives an imported model."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcadtool import __version__
from pcadtool.atomic import replace_file
from pcadtool.errors import BAD_CASE, InputError, UsageError, as_expected_errors
from pcadtool.geometry import Volume
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts.folds import fold_order
from pcadtool.inputs.masks.given_zones import given_zones
from pcadtool.inputs.studies import load_study
from pcadtool.mri.nnunet.channels import channels_of
from pcadtool.mri.study import Study
from pcadtool.outputs.nifti import nifti
from pcadtool.outputs.tables import csv_bytes
from pcadtool.results.identity import pixel_digest
from pcadtool.results.mri import TRANSITION
from pcadtool.threads import core_count
from pcadtool.training.examples import preparation_key, short_hash
from pcadtool.training.mri.references import read_cancer, zones_for

LABELS = {"lesions": ("lesion",), "zones": ("peripheral zone", "transition zone"), "gland": ("gland",)}
_RECORDS = ".pcadtool-export"  # a record for each case whose files are complete
_MAX_THREADS = 4  # each holds a study's images


class Exported(NamedTuple):
    """`files` is empty for a cancer without an outline, which would teach that it is benign."""

    key: str
    files: list[str]
    positive: bool = False
    names: Sequence[str] = ()  # how the mask's outlines were taken
    pixels: str = ""


@dataclass(frozen=True)
class RawDataset:
    """Cases that were written from the same files are not written again, so a second run continues the first."""

    folder: Path
    target: str  # one of LABELS
    lesion_segments: Sequence[str] = ()
    trust_reader: bool = False

    @property
    def roles(self) -> tuple[str, ...]:
        return ("t2w", "adc", "hbv") if self.target == "lesions" else ("t2w",)

    def write_cases(
        self, cases: Sequence[Case], advance: Callable[[float], None]
    ) -> tuple[dict[str, Exported], list[str]]:
        """Return the cases by name, and a line for each that cannot be used. nnU-Net takes none until `finish`."""
        if self.folder.exists() and any(self.folder.iterdir()) and not (self.folder / _RECORDS).is_dir():
            raise UsageError(f"{self.folder} exists and is not from export-cohort; choose another -o")
        for name in (_RECORDS, "imagesTr", "labelsTr"):
            (self.folder / name).mkdir(mode=0o750, parents=True, exist_ok=True)
        (self.folder / "dataset.json").unlink(missing_ok=True)
        exported, bad = {}, []
        pool = ThreadPoolExecutor(min(core_count(), _MAX_THREADS))
        try:
            futures = [pool.submit(self._export, case) for case in cases]
            twins: dict[str, Case] = {}
            for done, (case, future) in enumerate(zip(cases, futures, strict=True), 1):
                try:
                    one = future.result()
                    twin = twins.setdefault(one.pixels, case) if one.files else case
                    if twin.patient.casefold() != case.patient.casefold():
                        raise InputError(f"it has the images of {twin.name}; give both one `patient`")
                    exported[case.name] = one
                except BAD_CASE as error:
                    bad.append(f"case {case.name}: {error}")
                advance(done / len(cases))
        finally:
            pool.shutdown(cancel_futures=True)
        return exported, bad

    def finish(self, cases: Sequence[Case], folds: Sequence[str], about: Mapping[str, str]) -> None:
        """Describe the set of these cases, and remove the others that a run has written."""
        names, order = [case.folder_name for case in cases], sorted({*folds}, key=fold_order)
        for record in {*(self.folder / _RECORDS).glob("[!.]*.json")} - {*map(self._record, cases)}:
            self._remove(record)
        splits = [
            {
                "train": [name for name, own in zip(names, folds, strict=True) if own != fold],
                "val": [name for name, own in zip(names, folds, strict=True) if own == fold],
            }
            for fold in order
        ]
        rows = [
            {"case": case.name, "patient": case.patient, "fold": order.index(fold), "name": case.folder_name}
            for case, fold in zip(cases, folds, strict=True)
        ]
        description = {
            "channel_names": {str(number): role.upper() for number, role in enumerate(self.roles)},
            "labels": {name: value for value, name in enumerate(("background", *LABELS[self.target]))},
            "numTraining": len(cases),
            "file_ending": ".nii.gz",
            "orientation": "LPS",
            "converted_by": f"pcadtool {__version__}",
        }
        terms = {"description": about.get("data"), "reference": about.get("credit"), "licence": about.get("terms")}
        replace_file(self.folder / "folds.csv", csv_bytes(("case", "patient", "fold", "name"), rows))
        replace_file(self.folder / "splits_final.json", _json(splits))
        replace_file(self.folder / "dataset.json", _json(description | {k: v for k, v in terms.items() if v}))

    def _export(self, case: Case) -> Exported:
        record = self._record(case)
        key = preparation_key(case, repr((self.target, tuple(self.lesion_segments), self.trust_reader)))
        if record.exists():
            before = Exported(**json.loads(record.read_bytes()))
            if before.key == key and all((self.folder / name).exists() for name in before.files):
                return before
            self._remove(record)
        with as_expected_errors():
            files, exported = self._convert(case.scanned(), key)
        # First the record without its key: it lists files that a killed run may leave, and does not vouch for them.
        replace_file(record, _json(exported._replace(key="")._asdict()))
        for name, data in files.items():
            replace_file(self.folder / name, data)
        replace_file(record, _json(exported._asdict()))
        return exported

    def _convert(self, case: Case, key: str) -> tuple[dict[str, bytes], Exported]:
        if case.path("slide"):
            raise InputError("it is a slide, and nnU-Net gets MRI only; take it out of the cohort")
        study, _ = load_study(case, diffusion=self.target == "lesions")
        names: Sequence[str] = ()
        if self.target == "lesions":
            gland = zones_for(case, study)
            (mask, names), label = read_cancer(case, study, gland, self.lesion_segments, self.trust_reader)
            if label and not mask.array.any():
                return {}, Exported(key, [], names=names)
        else:
            gland = mask = self._anatomy(case, study)
        channels = channels_of(study, self.roles, gland)
        labels = mask.with_array(mask.array.clip(0, len(LABELS[self.target])).astype(np.uint8))
        files = {f"imagesTr/{case.folder_name}_{n:04}.nii.gz": nifti(_compact(c)) for n, c in enumerate(channels)}
        files[f"labelsTr/{case.folder_name}.nii.gz"] = nifti(labels.resample(channels[0].grid))
        return files, Exported(key, list(files), bool(mask.array.any()), names, pixel_digest(channels[0]))

    def _anatomy(self, case: Case, study: Study) -> Volume:
        mask = given_zones(study, case.path("zones"), case.path("gland"))
        if mask is None or not mask.array.any():
            raise InputError("it has no outline of the gland; fill in `zones` or `gland`")
        if self.target == "zones" and not (mask.array == TRANSITION).any():
            raise InputError("its mask has no zones; fill in `zones`, or give --target gland")
        return mask

    def _record(self, case: Case) -> Path:
        return self.folder / _RECORDS / f"{short_hash(case.folder_name)}.json"

    def _remove(self, record: Path) -> None:
        for name in json.loads(record.read_bytes())["files"]:
            (self.folder / name).unlink(missing_ok=True)
        record.unlink()


def _compact(image: Volume) -> Volume:
    """Scanners' values are mostly whole numbers, which take half the space as such."""
    whole = image.array.clip(-(2**15), 2**15 - 1).astype(np.int16)
    return image.with_array(whole) if np.array_equal(whole, image.array) else image


def _json(content: Any) -> bytes:
    return json.dumps(content, indent=1).encode()
