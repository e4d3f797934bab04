"""The curves and the pictures of cases on the page of `eval`. Nothing else imports matplotlib."""

from __future__ import annotations

import io
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from pcadtool.evaluation import ranking
from pcadtool.evaluation.measure import Cases
from pcadtool.evaluation.view import View
from pcadtool.geometry import Array

REFERENCE_COLOUR, REPORTED_COLOUR = "#19c37d", "#ff3b30"
_MAX_FALSE_POSITIVES = 6
_DIAGONAL = np.array([[0.0, 1.0], [0.0, 1.0]])


class Plot(NamedTuple):
    """Curves are (x or y, point)."""

    title: str
    x_label: str
    y_label: str
    curve: Array
    chance: Array | None = None
    x_max: float = 1.0
    style: str = "-"


def curves(cases: Cases) -> list[str]:
    """Return an SVG element for each curve that these cases define."""
    with np.errstate(divide="ignore", invalid="ignore"):
        plots = [plot(cases) for plot in (_roc, _froc, _precision, _calibration)]
    return [_drawn(plot) for plot in plots if plot.curve.size and np.isfinite(plot.curve).all()]


def picture(view: View, background: Array | None) -> Image.Image:
    """Draw the outlines on the image, or else on the probability map."""
    rows, columns = view.grid.shape[1:]
    probability, reported, cancer, gland = view.layers()
    aspect = float(view.grid.spacing_mm[1] / view.grid.spacing_mm[2])
    figure = Figure((3.4, float(np.clip(3.4 * aspect * rows / columns, 1, 4.5))), dpi=100)
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    if background is None:
        axes.imshow(probability, "gray", vmin=0, vmax=255, aspect=aspect)
    else:
        axes.imshow(background, "gray", vmin=0, vmax=np.percentile(background, 99.5), aspect=aspect)
    outlines = [(cancer, REFERENCE_COLOUR, 2.2), (reported, REPORTED_COLOUR, 1.2)]
    for mask, colour, width in [(gland, "#7aa7d9", 0.6)] * (background is None) + outlines:
        if mask.any():
            axes.contour(
                range(-1, columns + 1), range(-1, rows + 1), np.pad(mask, 1), [0.5], colors=colour, linewidths=width
            )
    figure.savefig(buffer := io.BytesIO(), format="png")
    return Image.open(buffer).convert("RGB")


def _roc(cases: Cases) -> Plot:
    true, false = (np.append(0, t.cumsum()) for t in ranking.case_ranking(cases).tallies(np.ones((1, len(cases)))))
    curve = np.array([false / false[-1], true / true[-1]])
    return Plot("ROC, by case", "1 - specificity", "sensitivity", curve, _DIAGONAL)


def _froc(cases: Cases) -> Plot:
    points = ranking.froc_curve(ranking.froc_ranking(cases), ranking.cancer_free(cases), np.ones((1, len(cases))))
    curve = np.pad(np.vstack(points), [(0, 0), (int(points[0].size > 0), 0)])
    rates = np.linspace(0, _MAX_FALSE_POSITIVES, 25)
    by_rate = [[p for case in ranking.chance_sensitivity(cases, rate) for p in case] for rate in rates]
    chance = np.array([rates, np.mean(by_rate, axis=1)]) if by_rate[0] else None
    x_label = "false marks per cancer-free case"
    return Plot("FROC, with chance", x_label, "share of lesions found", curve, chance, _MAX_FALSE_POSITIVES)


def _precision(cases: Cases) -> Plot:
    lesions = ranking.lesion_ranking(cases)
    true, false = (tally.cumsum() for tally in lesions.tallies(np.ones((1, len(cases)))))
    curve = np.array([true / true[-1:], true / (true + false)])[:, lesions.thresholds > 0]
    return Plot("Precision and recall, by lesion", "recall", "precision", curve, style=".-")


def _calibration(cases: Cases) -> Plot:
    total, cancer, expected = np.vstack(
        ranking.calibration_table(ranking.case_ranking(cases), np.ones((1, len(cases))))
    )
    curve = (np.array([expected, cancer]) / total)[:, total > 0]
    return Plot("Calibration, by case", "mean score", "share with cancer", curve, _DIAGONAL, style="o-")


def _drawn(plot: Plot) -> str:
    figure = Figure((4.4, 3.5))
    axes = figure.add_axes((0.14, 0.14, 0.83, 0.77), title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
    axes.set(xlim=(-0.02 * plot.x_max, 1.02 * plot.x_max), ylim=(-0.02, 1.02))
    axes.grid(color="#dde2e8")
    if plot.chance is not None:
        axes.plot(*plot.chance, "--", color="#888899")
    axes.plot(*plot.curve, plot.style, color="#1f66a8")
    # Text stays text, and the same figures give the same page.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": plot.title}):
        figure.savefig(
            text := io.StringIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    return text.getvalue()[text.getvalue().index("<svg") :]
