import os
import subprocess
import sys

import pytest

from pcadtool import threads

# In a process of its own, since the test runner's threads would rule out a fork.
BESIDE = """
import os
from pcadtool import threads
threads.core_count = lambda: 2
parent = os.getpid()
with threads.beside(lambda: os.getpid() != parent and bytes(1 << 20)) as collect:
    print(len(collect()))
with threads.beside(lambda: os.getpid() == parent or os._exit(1)) as collect:
    print(collect())
print(*threads.map_in_halves(lambda n: n if os.getpid() == parent else -n, range(1, 6), at_least=2), sep=",")
with threads.beside(lambda: 1 / 0) as collect:
    collect()
"""


def test_work_beside_comes_back_or_is_redone_here():
    done = subprocess.run([sys.executable, "-c", BESIDE], capture_output=True, text=True)
    assert done.stdout.split() == [str(1 << 20), "True", "1,2,-3,-4,-5"]
    assert done.stderr.count("ZeroDivisionError") == 1


@pytest.mark.parametrize(("limit", "expected"), [("1", 1), ("", 4), ("99", 4), ("0", 1)])
def test_core_count(limit, expected, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    assert threads.core_count() == expected
