"""Fuzz the DICOM header splitter against what was written and against pydicom.

    python -m benchmarks.fuzz_headers [--minutes 60] [--first-seed 0]

Each seed gives a valid file, a cut copy and a damaged one. A failure prints its seed, and the exit status is 1.
"""

import argparse
import itertools
import time
import traceback

from tests.support.headers import Sample, check_damaged, check_valid


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    end_s, failures, compared = time.monotonic() + 60 * options.minutes, 0, 0
    for count, seed in enumerate(itertools.count(options.first_seed), 1):
        sample = Sample(seed)
        compared += sample.pydicom_reads_it
        try:
            check_valid(sample)
            check_damaged(sample)
        except Exception as error:  # whatever it is, it is what we look for
            failures += 1
            place = traceback.extract_tb(error.__traceback__)[-1]
            print(f"FAILED seed {seed}: {error!r:.150} in {place.name}, line {place.lineno}", flush=True)
        if (done := time.monotonic() > end_s) or not count % 5000:
            print(
                f"{'finished' if done else 'running'}: {3 * count} inputs from {count} seeds ({compared} also read by "
                f"pydicom), {failures} failures, {time.process_time():.0f} CPU seconds",
                flush=True,
            )
        if done:
            break
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
