import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from pcadtool.methods import METHODS
from pcadtool.models.loader import BUNDLED, bundled_model
from tests.support.manpages import pages
from tests.support.running import heavy_imports, tool

ROOT = Path(__file__).parents[2]


def test_man_pages_are_current():
    assert {path.name: path.read_text() for path in (ROOT / "man").iterdir()} == pages(), "run `make man`"
    assert all(".SH EXAMPLES\n.nf\npcadtool " in page for page in pages().values())


def test_help_loads_no_numerical_library():
    assert heavy_imports(["--help"], {"numpy", "pydicom", "rich"}) == set()


def test_bundled_models_are_small_and_documented():
    folders = [path.parent for path in BUNDLED.glob("*/card.json")]
    assert {bundled_model(folder.name).method for folder in folders} == {
        n for n, method in METHODS.items() if method.bundled
    }
    assert sum(path.stat().st_size for folder in folders for path in folder.iterdir()) < 60e6
    for folder in folders:
        card = bundled_model(folder.name).card
        assert all(getattr(card, key) for key in ("data", "credit", "terms", "summary", "limits", "validation"))


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed_outside_the_checkout_without_torch(origin, study, tmp_path):
    def shell(*words):
        return subprocess.run(words, check=True, cwd=tmp_path, capture_output=True, text=True).stdout

    shell(sys.executable, "-m", "venv", "env")
    if origin == "wheel":
        shell("env/bin/pip", "wheel", "--no-deps", ROOT)
        (source,) = tmp_path.glob("*.whl")
        assert not [name for name in zipfile.ZipFile(source).namelist() if name.startswith("tests")]
    else:
        if not (ROOT / ".git").exists() or not tool("git"):
            pytest.skip("this is not a git checkout")
        source = f"git+{ROOT.as_uri()}"
    shell("env/bin/pip", "install", "--no-compile", source)
    assert not list(tmp_path.glob("env/lib/*/site-packages/torch"))
    assert "1 lesion suspicious" in shell("env/bin/pcadtool", "detect", study, "-o", "out")
    assert (tmp_path / "env/share/man/man1/pcadtool-detect.1").exists()


def test_windows_is_told_what_to_use():
    code = "import sys; sys.platform = 'win32'; import pcadtool.cli"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "WSL" in done.stderr
