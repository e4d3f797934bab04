"""Find prostate cancer in MRI and on slides, and write DICOM that viewers import. Research use only."""

import importlib
import sys
from typing import TYPE_CHECKING

__version__ = "0.4.0"
__all__ = ["Images", "MriResult", "PcadError", "Result", "SlideResult", "detect", "load", "read"]

if sys.platform == "win32":  # results are locked and published with calls that Windows lacks
    sys.exit("error: pcadtool does not run on Windows itself; install it in WSL 2, or use its container")

if TYPE_CHECKING:
    from pcadtool.api import Images, MriResult, PcadError, Result, SlideResult, detect, load, read
else:

    def __getattr__(name):
        """Load the numerical libraries on first use, so that `pcadtool --help` answers at once."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("pcadtool.api"), name)

    def __dir__():
        return [*__all__, "__version__"]
