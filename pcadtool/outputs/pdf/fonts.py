"""Find fonts for a text: matplotlib's DejaVu Sans, and for scripts that it lacks, those that are installed."""

from __future__ import annotations

import contextlib
import importlib.resources
from pathlib import Path

from fontTools.ttLib import TTFont, TTLibError

_BUNDLED = Path(str(importlib.resources.files("matplotlib"))) / "mpl-data/fonts/ttf"
REGULAR, BOLD = _BUNDLED / "DejaVuSans.ttf", _BUNDLED / "DejaVuSans-Bold.ttf"


def fonts_for(lacking: set[str]) -> tuple[list[Path], set[str]]:
    """Return few installed fonts that have these characters, and the characters that none has."""
    if not lacking:
        return [], lacking
    from matplotlib.font_manager import findSystemFonts

    # Of fonts that have as many, take the regular weight: it says so, or else has the shortest name.
    paths = sorted(map(Path, findSystemFonts()), key=lambda path: ("Regular" not in path.name, len(path.name), path))
    offered, chosen = {path: _characters_in(path, lacking) for path in paths}, []
    while offered and offered[best := max(offered, key=lambda path: len(offered[path] & lacking))] & lacking:
        chosen.append(best)
        lacking = lacking - offered[best]
    return chosen, lacking


def _characters_in(path: Path, wanted: set[str]) -> set[str]:
    with contextlib.suppress(OSError, TTLibError, KeyError), TTFont(path, fontNumber=0, lazy=True) as font:
        if "glyf" in font or "CFF " in font:  # the others hold bitmaps
            known = font.getBestCmap() or {}
            return {character for character in wanted if ord(character) in known}
    return set()
