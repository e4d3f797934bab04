"""An evaluation in words, for the terminal and the page alike. What a clinician asks comes first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pcadtool.evaluation.comparison import Comparison, Test
from pcadtool.evaluation.lesions import GRADES
from pcadtool.evaluation.measure import Call, CaseMeasures
from pcadtool.evaluation.metrics import FALSE_POSITIVE_RATES, Figure, Summary
from pcadtool.evaluation.report import KEY_FIGURES, Evaluation
from pcadtool.evaluation.verdicts import KEYS, Verdicts
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, counted

_WORST_LISTED = 5
_POOR_GLAND_DICE = 0.7
_LESIONS, _SECTIONS, _OUTLINES = "Lesions", "Biopsy sections", "Outlines"
_RANKING, _BY_SLICE = "Ranking and calibration, over all thresholds", "Sections slice by slice, where there is cancer"


class Block(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


class Term(NamedTuple):
    """How a metric is shown. `counts` is filled from its counts, and `form` from its value."""

    topic: str
    words: str
    counts: str
    form: str = "{:.3f}"


def _terms() -> dict[str, Term]:
    terms = {}
    for unit, (prefix, plural) in KEYS.items():
        for name, words in {
            "sensitivity": "Sensitivity",
            "specificity": "Specificity",
            "ppv": "Positive predictive value",
            "npv": "Negative predictive value",
            "decided": "Called positive or negative",
            "sensitivity_with_equivocal": "Sensitivity, with equivocal as positive",
            "specificity_with_equivocal": "Specificity, with equivocal as positive",
        }.items():
            terms[prefix + name] = Term(unit, words, f"{{correct}} of {{{plural}}}", "{:.0%}")
    terms["lesion_sensitivity"] = Term(_LESIONS, "Lesions found", "{found} of {lesions}", "{:.0%}")
    terms["false_positives_per_study"] = Term(
        _LESIONS, "False positives per case", "{false_positives} in {studies}", "{:.2f}"
    )
    for scope, topic in (("", _SECTIONS), ("_cancer_slices", _BY_SLICE)):
        for rule, taken in (("", "positive"), ("_strict", "negative")):
            for name, words in {
                "section_sensitivity": "Sensitivity",
                "section_specificity": "Specificity",
                "sbe": "Agreement (SBE)",
            }.items():
                text = f"{words}, with equivocal as {taken}"
                terms[name + scope + rule] = Term(topic, text, "{correct} of {sections}", "{:.1%}")
    for part in ("lesion", "gland", "transition", "peripheral"):
        title = part.capitalize() + " zone" * (part not in ("lesion", "gland"))
        terms[f"dice_{part}"] = Term(_OUTLINES, f"{title}: overlap (Dice)", "cases: {cases}", "{:.2f}")
        for name, words in (("surface_distance", "mean distance"), ("hausdorff95", "95th-percentile distance")):
            terms[f"{name}_{part}_mm"] = Term(_OUTLINES, f"{title}: {words}", "cases: {cases}", "{:.2f} mm")
    cases, voxels = (
        "{cancer} with cancer, {cancer_free} without",
        "{cancer_voxels} with cancer, {benign_voxels} without",
    )
    ranking = {
        "auroc": ("Cases (AUROC)", cases),
        "ap": ("Lesions (average precision)", "lesions: {lesions}"),
        "picai_score": ("PI-CAI score, the mean of these two", ""),
        "jafroc": ("Lesions against cancer-free cases (JAFROC)", ""),
        "finding_auc": ("Marked findings (AUC)", "{significant} significant, {other} not"),
        "tile_auc": ("Tiles (AUC)", "{cancer_tiles} with cancer, {benign_tiles} without"),
        **{f"tile_{name}": (f"Tiles: {name}", "tiles: {tiles}") for name in ("sensitivity", "specificity", "accuracy")},
        "voxel_auc": ("Voxels (AUC)", voxels),
        **{f"voxel_auc_{zone}": (f"Voxels in the {zone} zone (AUC)", voxels) for zone in ("peripheral", "transition")},
        "brier": ("Brier score of cases", "cases: {cases}"),
        "calibration_error": ("Calibration error of cases", cases),
        "voxel_calibration_error": ("Calibration error of voxels", voxels),
    }
    for rate in FALSE_POSITIVE_RATES:
        words = f"Lesions found if {counted(rate, 'mark')} per cancer-free case {'is' if rate == 1 else 'are'} allowed"
        kinds = {"": words, **{f"_isup{grade}": f"{words}: ISUP {grade}" for grade in GRADES}}
        kinds["_chance"] = f"{words}: by chance"
        ranking |= {f"froc_{rate}fp{kind}": (text, "lesions: {lesions}") for kind, text in kinds.items()}
    return terms | {name: Term(_RANKING, *parts) for name, parts in ranking.items()}


_TERMS = _terms()


def headline(evaluation: Evaluation) -> str:
    summary, scored = evaluation.summary, evaluation.scored
    text = f"{counted(summary.cases, 'case')} of {counted(summary.patients, 'patient')} scored"
    if left_out := len(scored.unscored) + len(scored.without_reference):
        text += f", {left_out} not"
    return f"Agreement with the reader: {text}" if evaluation.reviews else text


def thresholds(evaluation: Evaluation) -> str:
    """Say at which probability a finding counted as reported, or nothing for results that have no findings."""

    def listed(values: Sequence[float]) -> str:
        return f"{values[0]:g}" if len(values) == 1 else f"{values[0]:g} to {values[-1]:g}, each result's own"

    if not (own := evaluation.scored.thresholds):
        return ""
    theirs = evaluation.other.thresholds if evaluation.other else own
    return f"Threshold: {listed(own)}" + (f"; compared results: {listed(theirs)}" if theirs and theirs != own else "")


def blocks(evaluation: Evaluation) -> list[Block]:
    leading, following = split_blocks(evaluation)
    wrong = wrong_cases(evaluation)[:_WORST_LISTED]
    worst = [Block("Worst cases", [f"{case.name}: {faults(case)}" for case in wrong])] if wrong else []
    return leading + worst + following


def wrong_cases(evaluation: Evaluation) -> list[CaseMeasures]:
    return [case for case in evaluation.worst_first if faults(case)]


def split_blocks(evaluation: Evaluation) -> tuple[list[Block], list[Block]]:
    """Return what stands before the worst cases, and what after."""
    figures = figure_blocks(evaluation.summary)
    first = sum(block.title.startswith(("Per ", _LESIONS)) for block in figures)
    leading, following = _review_blocks(evaluation) + figures[:first], figures[first:]
    if evaluation.groups:
        following.append(group_block(evaluation.groups, evaluation.columns))
    if evaluation.comparison:
        following.append(_comparison_block(evaluation.comparison))
    if evaluation.group_comparisons:
        following.append(_group_comparison_block(evaluation.group_comparisons, evaluation.columns))
    if evaluation.names:
        following.append(Block("How the masks' names were taken:", evaluation.names))
    return leading, following


def figure_blocks(summary: Summary, *, defined_only: bool = False) -> list[Block]:
    """Leave out figures for which there was no material at all; show the other undefined ones as such."""
    rows = defaultdict(list)
    for name, term in _TERMS.items():
        if (figure := summary.figures.get(name)) and (
            figure.value is not None or (not defined_only and (term.topic in summary.verdicts or name == "auroc"))
        ):
            rows[term.topic].append(_row(term, figure))
    found = []
    for topic in sorted(rows, key=lambda topic: topic == _BY_SLICE):
        title, lines = topic, []
        if verdicts := next((counts for unit, counts in summary.verdicts.items() if unit == topic), None):
            is_patient = topic == "study" and "patient" not in summary.verdicts
            title, lines = f"Per {'patient' if is_patient else topic}", _verdict_lines(verdicts)
        found.append(Block(title, lines, ("", "value", "95% interval", "counts"), rows[topic]))
    return found


def group_block(groups: dict[str, Summary], columns: Sequence[str]) -> Block:
    def cell(name: str, figure: Figure | None) -> str:
        if figure is None or figure.value is None:
            return ""
        form = _short_form(name)
        return form.format(figure.value) + f" ({_span(figure.interval, form)})" * bool(figure.interval)

    cells = {name: [cell(name, group.figures.get(name)) for group in groups.values()] for name in KEY_FIGURES}
    counts = {
        "cases": [str(group.cases) for group in groups.values()],
        "with cancer": [str(group.figures["auroc"].counts["cancer"]) for group in groups.values()],
    }
    return _by_group(f"By {', '.join(columns)}, with 95% intervals", list(groups), counts, cells)


def _group_comparison_block(comparisons: dict[str, Comparison], columns: Sequence[str]) -> Block:
    def cell(name: str, test: Test | None) -> str:
        form = _short_form(name)
        return f"{form.format(test['first'])} vs {form.format(test['second'])} (p {_p(test)})" if test else ""

    cells = {name: [cell(name, one["metrics"].get(name)) for one in comparisons.values()] for name in KEY_FIGURES}
    counts = {"shared cases": [str(one["cases"]) for one in comparisons.values()]}
    return _by_group(
        f"These results against the compared ones, by {', '.join(columns)}", list(comparisons), counts, cells
    )


def _by_group(title: str, groups: Sequence[str], counts: dict[str, list[str]], cells: dict[str, list[str]]) -> Block:
    table = {"": [name + "(empty)" * (name[-1:] in "=") for name in groups]} | counts
    table |= {KEY_FIGURES[name]: column for name, column in cells.items() if any(column)}
    return Block(title, (), list(table), list(zip(*table.values(), strict=True)))


def _short_form(name: str) -> str:
    return _TERMS[name].form.replace(".3f", ".2f")


def _p(test: Test) -> str:
    return "< 0.001" if test["p"] < 0.001 else f"{test['p']:.3f}"


def faults(case: CaseMeasures) -> str:
    """Say what a result got wrong, or nothing."""
    said = []
    if case.verdict and case.positive is not None and case.verdict != (POSITIVE if case.positive else NEGATIVE):
        called = case.verdict if case.verdict == NOT_ASSESSED else f"called {case.verdict}"
        said.append(f"{'cancer' if case.positive else 'no cancer'}, but {called}")
    if len(case.cores) > 1:
        kinds: dict[Call, str] = {
            (True, NEGATIVE): "with cancer called negative",
            (False, POSITIVE): "without cancer called positive",
        }
        said += [f"{counted(n, 'core')} {text}" for call, text in kinds.items() if (n := case.cores.count(call))]
    if missed := case.reported_hits.count(False):
        said.append(f"{missed} of {counted(len(case.reported_hits), 'lesion')} missed")
    if case.reported_false:
        said.append(counted(case.reported_false, "false positive"))
    if (gland := case.overlaps.get("gland")) and gland.dice < _POOR_GLAND_DICE:
        said.append("a poor outline of the gland")
    return "; ".join(said)


def _row(term: Term, figure: Figure) -> tuple[str, ...]:
    if figure.value is None:
        return term.words, "undefined", "", term.counts.format(**figure.counts)
    return (
        term.words,
        term.form.format(figure.value),
        _span(figure.interval, term.form),
        term.counts.format(**figure.counts),
    )


def _verdict_lines(verdicts: Verdicts) -> list[str]:
    lines = []
    for kind, counts in (("with cancer", verdicts.cancer), ("without", verdicts.cancer_free)):
        said = [f"{n} {status}" for status, n in counts.items() if n or status not in (EQUIVOCAL, NOT_ASSESSED)]
        lines.append(f"{sum(counts.values())} {kind}: {', '.join(said)}")
    return lines


def _review_blocks(evaluation: Evaluation) -> list[Block]:
    if not (reviews := evaluation.reviews):
        return []
    lines = [
        f'In {counted(reviews["cases"], "case")}, "cancer" below means what the reader held suspicious.',
        "The reader saw the model's result first, so this is agreement, not accuracy.",
    ]
    if any(key.startswith("outlines") for key in reviews):
        lines.append(
            f"Outlines: {reviews['outlines_untouched']} left untouched, {reviews['outlines_changed']} changed, "
            f"{reviews['outlines_drawn']} drawn anew. Untouched ones are left out of overlaps and distances."
        )
    if any(key.startswith("cores") for key in reviews):
        lines.append(f"Cores: {reviews['cores_untouched']} left untouched, {reviews['cores_judged']} judged anew.")
    return [Block("The reference is a reader's review", lines)]


def _comparison_block(comparison: Comparison) -> Block:
    rows = []
    for name, term in _TERMS.items():
        if test := comparison["metrics"].get(name):
            first, second, difference = map(term.form.format, (test["first"], test["second"], test["difference"]))
            words = term.words if term.topic == _RANKING else f"{term.topic.split(',')[0].capitalize()}. {term.words}"
            rows.append((words, first, second, difference, _span(test["interval"], term.form), _p(test)))
    title = f"Against the compared results, on {counted(comparison['cases'], 'shared case')}"
    lines = ["p is from a permutation test by patient. It holds for a figure chosen beforehand, not for the best one."]
    return Block(title, lines, ("", "these", "compared", "difference", "95% interval", "p"), rows)


def _span(limits: list[float] | None, form: str) -> str:
    return " to ".join(map(form.format, limits or ()))
