"""The CSV that sums up a batch."""

from collections.abc import Sequence
from pathlib import Path

from pcadtool.errors import OutputError
from pcadtool.outputs.tables import write_csv
from pcadtool.pipeline.job import Outcome

_COLUMNS = ("case", "status", "score", "lesions", "gland_volume_ml", "folder", "message")


def write_summary(outcomes: Sequence[Outcome], out: Path) -> Path:
    rows = [vars(outcome) | outcome.summary | {"folder": Path(outcome.folder).name} for outcome in outcomes]
    try:
        return write_csv(out / "summary.csv", _COLUMNS, rows)
    except OSError as error:
        raise OutputError(
            f"the summary cannot be written in {out} ({error.strerror}); free space or fix permissions"
        ) from error
