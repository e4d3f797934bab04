"""How many cases this machine, or the container that we run in, can take at a time."""

import os

from pcadtool.threads import control_groups, core_count

CASE_MEMORY_BYTES = 2**30  # about a worker's peak on a large slide; a study takes half


def worker_count(model_bytes: int = 0) -> int:
    return max(min(core_count(), memory_bytes() // (CASE_MEMORY_BYTES + model_bytes)), 1)


def memory_bytes() -> int:
    """Return the machine's memory, or the lowest limit on our control group and those above it."""
    limits = [read(name) for read in control_groups("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *map(int, filter(str.isdigit, limits))])
