import copy
import os
import shutil
from pathlib import Path

import pytest

from pcadtool.demo.slide import slide_file, slide_pixels
from pcadtool.demo.study import Phantom, study_datasets
from tests.support.biopsy import write_slide
from tests.support.masks import write_cohort
from tests.support.running import detect, write_study


@pytest.fixture(scope="session", autouse=True)
def _show_tracebacks():
    """An unexpected exception must fail a test, not pass as a refusal."""
    os.environ["PCADTOOL_TRACEBACK"] = "1"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI must run every test: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("PCADTOOL_DATA"):
        pytest.skip("set PCADTOOL_DATA to the folder of real data")
    return Path(os.environ["PCADTOOL_DATA"]).absolute()


@pytest.fixture(scope="session")
def phantom():
    return Phantom()


@pytest.fixture(scope="session")
def pristine(phantom):
    return study_datasets(phantom)


@pytest.fixture
def datasets(pristine):
    """The phantom's images, free to be changed."""
    return copy.deepcopy(pristine)


@pytest.fixture(scope="session")
def study(pristine, tmp_path_factory):
    return write_study(pristine, tmp_path_factory.mktemp("study"))


@pytest.fixture(scope="session")
def healthy_study(tmp_path_factory):
    return write_study(study_datasets(Phantom(tumours=(), seed=1)), tmp_path_factory.mktemp("healthy"))


@pytest.fixture(scope="session")
def result(study, tmp_path_factory):
    return detect(study, tmp_path_factory.mktemp("result"), "--secondary-capture")


@pytest.fixture(scope="session")
def healthy_result(healthy_study, tmp_path_factory):
    return detect(healthy_study, tmp_path_factory.mktemp("negative"))


@pytest.fixture(scope="session")
def cohort(tmp_path_factory):
    """Eight generated cases as volumes, every other one with a tumour."""
    return write_cohort(tmp_path_factory.mktemp("cohort"), 8)


@pytest.fixture(scope="session")
def slide_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("slide") / "cores.tiff"
    path.write_bytes(slide_file(slide_pixels()))
    return path


@pytest.fixture(scope="session")
def _three_cores(tmp_path_factory):
    path = write_slide(tmp_path_factory.mktemp("three") / "three.tiff")
    whose = ("--patient", "PHANTOM-0", "--accession", "H27-118", "--biopsy-site", "Left mid")
    result = detect(path, path.parent / "out", *whose, "--cores", 4)
    path.unlink()  # a review needs only the result
    return result.folder


@pytest.fixture
def three_cores(_three_cores, tmp_path):
    """The result of a slide with two cancers in core 1, one in core 3, and a fourth core that was only stated."""
    return shutil.copytree(_three_cores, tmp_path / "out" / "three")
