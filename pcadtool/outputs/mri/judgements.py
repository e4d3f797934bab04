"""What the readers of an MRI state, as coded items that each name their author."""

from __future__ import annotations

from highdicom import sr
from pydicom.sr.coding import Code

from pcadtool.outputs import codes, reports
from pcadtool.results.mri import Lesion
from pcadtool.results.result import MriResult, computed
from pcadtool.results.statements import Stated

_SPREAD = {
    "seminal_vesicles": codes.VESICLE_INVASION,
    "nodes": codes.LYMPHADENOPATHY,
    "bones": codes.BONY_METASTASIS,
}


def of_lesion(lesion: Lesion, result: MriResult) -> list[sr.QualitativeEvaluation]:
    stated = result.statements.lesion(lesion.number)
    items: list[tuple[str, Code, Code]] = []
    if lesion.category:
        source = "category" if stated.category else "scores"
        items.append((source, codes.LESION_CATEGORY, codes.LESION_CATEGORIES[lesion.category]))
    if scores := lesion.scores:
        items.append(("scores", codes.T2W_ASSESSMENT, codes.T2W_SCORES[lesion.zone][scores.t2w]))
        items.append(("scores", codes.DWI_ASSESSMENT, codes.DWI_SCORES[scores.dwi]))
        if scores.dce:
            items.append(("scores", codes.DCE_ASSESSMENT, codes.DCE_SCORES[scores.dce]))
    if lesion.extension:
        items.append(("extension", codes.EXTENSION, codes.PRESENCE[lesion.extension]))
    return [reports.by_reader(name, value, stated.authors[source]) for source, name, value in items]


def of_study(result: MriResult) -> list[sr.QualitativeEvaluation]:
    """What is not stated gets no item."""
    overall, findings = result.statements.overall, result.findings
    items = [
        reports.by_reader(code, codes.PRESENCE[overall.values[name]], overall.authors[name])
        for name, code in _SPREAD.items()
        if overall.values[name]
    ]
    if not findings.category:
        return items
    # The study's category is that of its highest lesion, and so is its author.
    highest = next((lesion for lesion in findings.lesions if lesion.category == findings.category), None)
    stated: Stated = result.statements.lesion(highest.number) if highest else overall
    author = computed(stated.authors.get("category") or stated.authors.get("scores"))
    return [reports.by_reader(codes.OVERALL_CATEGORY, codes.OVERALL_CATEGORIES[findings.category], author), *items]
