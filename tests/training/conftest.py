import numpy as np
import pytest

from pcadtool.inputs.cases import read_cohort
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.outputs.nifti import nifti
from pcadtool.training import descent
from pcadtool.training.mri import default

COLUMNS = ("t2w", "adc", "hbv", "zones", "lesions")


@pytest.fixture(autouse=True)
def _few_trees(monkeypatch):
    monkeypatch.setattr(default, "_TREES", 15)


@pytest.fixture
def _without_muon(monkeypatch):
    """On a CPU without bfloat16, its step costs far more than a small patch does."""
    monkeypatch.setattr(descent, "_is_inner_3d", lambda _: False)


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def cut(cohort, folder, slices):
    """Write the cohort's cases as so many slices through the tumour, which are learnt from far more quickly."""
    lines = [",".join(("case", "patient", "site", *COLUMNS))]
    for case in read_cohort(cohort):
        volumes = {column: read_volume_file(case.path(column)) for column in COLUMNS}
        areas = (volumes["lesions" if volumes["lesions"].array.any() else "zones"].array > 0).sum(axis=(1, 2))
        first = int(np.argmax(areas)) - slices // 2
        grid = volumes["zones"].grid.crop((slice(first, first + slices), slice(30, 94), slice(30, 94)))
        for column, volume in volumes.items():
            (folder / f"{case.name}-{column}.nii.gz").write_bytes(
                nifti(volume.resample(grid, nearest=column in ("zones", "lesions")))
            )
        lines.append(
            ",".join((case.name, case.patient, case.columns["site"], *(f"{case.name}-{c}.nii.gz" for c in COLUMNS)))
        )
    (folder / "cohort.csv").write_text("\n".join(lines) + "\n")
    return folder / "cohort.csv"


@pytest.fixture(scope="session")
def slices(cohort, tmp_path_factory):
    return cut(cohort, tmp_path_factory.mktemp("slices"), 1)


@pytest.fixture(scope="session")
def slabs(cohort, tmp_path_factory):
    return cut(cohort, tmp_path_factory.mktemp("slabs"), 5)
