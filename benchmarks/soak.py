"""Soak the hospital set-up: 200 studies, a flaky archive, and 20 kills.

Usage: python -m benchmarks.soak [SEED [STUDIES]]
"""

import sys
import tempfile
from pathlib import Path

from tests.support.hospital import soak

if __name__ == "__main__":
    seed, studies = (int(word) for word in [*sys.argv[1:], *["0", "200"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as folder:
        print(soak(Path(folder), studies=studies, kills=max(studies // 10, 2), seed=seed))
