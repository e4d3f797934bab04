"""Soak the hospital set-up: 200 studies, a flaky archive, and 20 kills.

Usage: python -m benchmarks.soak [SEED]
"""

import sys
import tempfile
from pathlib import Path

from tests.support.hospital import soak

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(soak(Path(folder), studies=200, kills=20, seed=int(sys.argv[1]) if sys.argv[1:] else 0))
