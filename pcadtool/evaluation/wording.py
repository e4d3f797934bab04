"""Metrics as rows of text, for the terminal and the page alike."""

from typing import Any

_ALWAYS_SHOWN = ("auroc", "ap", "sbe")


def metric_rows(summary: dict[str, Any], *, hide_undefined: bool = False) -> list[tuple[str, ...]]:
    """Leave out metrics for which there was no material at all; show the other undefined ones as such."""
    rows: list[tuple[str, ...]] = []
    for name, counts in summary["counts"].items():
        value = summary[name]
        if value is not None or (not hide_undefined and (any(counts.values()) or name in _ALWAYS_SHOWN)):
            counted = ", ".join(f"{count} {unit.replace('_', ' ')}" for unit, count in counts.items())
            rows.append(
                (name, "undefined" if value is None else f"{value:.3f}", _span(summary["intervals"][name]), counted)
            )
    return rows


def comparison_rows(comparison: dict[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            name,
            f"{t['first']:.3f}",
            f"{t['second']:.3f}",
            f"{t['difference']:+.3f}",
            _span(t["interval"]),
            f"{t['p']:.3f}",
        )
        for name, t in comparison["metrics"].items()
    ]


def _span(limits: list[float] | None) -> str:
    return "{:.3f} to {:.3f}".format(*limits) if limits else ""
