"""Score every pair of a result and its reference, and account for those that cannot be scored."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pcadtool.errors import BAD_CASE, InputError, as_expected_errors
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.mri import measure_study
from pcadtool.evaluation.pairing import Pair, pair
from pcadtool.evaluation.rules import Rules
from pcadtool.evaluation.slides import measure_slide
from pcadtool.evaluation.sources import Reference, find_results, load_signed
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.masks.meaning import CHOSEN
from pcadtool.results.result import MriResult, Result, SlideResult
from pcadtool.results.serial import FINDINGS
from pcadtool.store import stored
from pcadtool.threads import core_count

_MAX_THREADS = 8


@dataclass
class Scored:
    cases: list[CaseMeasures] = field(default_factory=list)
    reports: dict[str, Path] = field(default_factory=dict)  # case -> its report.html
    unscored: dict[str, str] = field(default_factory=dict)  # reference -> why
    without_reference: list[str] = field(default_factory=list)

    @property
    def thresholds(self) -> list[float]:
        return sorted({case.threshold for case in self.cases if case.threshold is not None})

    @property
    def doubtful(self) -> dict[str, str]:
        """Return the scored cases whose reference should be looked at, and why."""
        return {case.name: case.doubt for case in self.cases if case.doubt}


def score(path: Path, references: Sequence[Reference], rules: Rules) -> Scored:
    pairs, unpaired = pair(find_results(path), references)
    scored = Scored(without_reference=[result.name for result in unpaired])
    with ThreadPoolExecutor(min(core_count(), _MAX_THREADS)) as pool:  # most of the time goes to decompression
        futures = [pool.submit(_measure, one, rules) for one in pairs]
        for (reference, result, _), future in zip(pairs, futures, strict=True):
            try:
                scored.cases.append(future.result())
            except BAD_CASE as error:
                scored.unscored[reference.case.name] = str(error)
                continue
            if result and result.folder and (report := result.folder / "report.html").exists():
                scored.reports[reference.case.name] = report
    _check_choice(scored, rules)
    return scored


@as_expected_errors()
def _measure(one: Pair, rules: Rules) -> CaseMeasures:
    reference, submission, problem = one
    if reference.problem or submission is None or submission.problem:
        raise InputError(reference.problem or problem or (submission.problem if submission else ""))
    has_masks = reference.lesions or reference.zones or reference.gland or reference.review
    if not has_masks and cells.flag(reference.case.columns, "label") is None:
        raise InputError("its row has no reference; fill in `lesions`, `zones`, `gland` or `label`")
    result: Result | None = None
    if folder := submission.folder:  # those of `segment` have no findings
        result = stored.load_unreviewed(folder) if (folder / FINDINGS).exists() else stored.load(folder)
    review = load_signed(reference.review) if reference.review else None
    if isinstance(result, SlideResult) and not isinstance(review, MriResult):
        return measure_slide(reference, result, review, rules)
    if isinstance(result, SlideResult) or isinstance(review, SlideResult):
        raise InputError("one of its result and its review is of a slide, the other of MRI; check the names")
    return measure_study(reference, result or submission.files, review, rules)


def _check_choice(scored: Scored, rules: Rules) -> None:
    """A slide's mask may lack the values of cancer. But if all masks do, the values were mistyped."""
    if any(name.endswith(CHOSEN) for case in scored.cases for name in case.names):
        return
    for case in list(scored.cases):
        is_chosen = rules.lesion_segments or "lesion_segments" in case.columns
        if is_chosen and "label" not in case.columns and any(name.startswith("value") for name in case.names):
            scored.cases.remove(case)
            scored.unscored[case.name] = (
                "no mask has a value of --lesion-segments; correct it, or give the case `label` 0"
            )
