"""Learn from a result that a reader has signed. What a reader suspects is cancer only if a biopsy says so."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from pcadtool.errors import InputError
from pcadtool.evaluation.sources import load_signed
from pcadtool.inputs.cases import Case
from pcadtool.inputs.masks.segment import LesionMask
from pcadtool.mri.study import Study
from pcadtool.results.identity import pixel_digest
from pcadtool.results.mri import MriFindings
from pcadtool.results.result import MriResult
from pcadtool.results.terms import NEGATIVE

_SIGNIFICANT_GRADE, _HIGHEST_GRADE = 2, 5


def biopsy_result(case: Case) -> bool | None:
    """Return whether the cohort says that there was significant cancer, by `label` or by `isup`."""
    label, grade = case.flag("label"), case.columns.get("isup")
    if grade is None:
        return label
    if not re.fullmatch(rf"[0-{_HIGHEST_GRADE}]([.,]0*)?", grade):
        raise InputError(f"`isup` is {grade!r}; give the biopsy's highest grade, from 0 to {_HIGHEST_GRADE}")
    significant = int(grade[0]) >= _SIGNIFICANT_GRADE
    if label not in (None, significant):
        raise InputError("its `label` contradicts its `isup`, as cancer counts from grade 2; correct one of them")
    return significant


def reviewed_lesions(folder: Path, case: Case, study: Study, trust_reader: bool) -> LesionMask:
    """Return the reader's lesions that count as cancer."""
    if not isinstance(result := load_signed(folder), MriResult):
        raise InputError("its `lesions` are the result of a slide; name the result that belongs to this study")
    images = (study.t2w, study.adc, study.hbv, *study.dwi.values())
    if not {pixel_digest(image) for image in images if image} & set(result.evidence.pixels):
        raise InputError("its review is of other images; name the result that belongs to this study")
    numbers, why = cancer_numbers(result.findings, case, trust_reader)
    labels = result.maps.on_t2w(result.maps.lesion_labels)
    return LesionMask(labels.with_array(np.isin(labels.array, numbers).view(np.uint8)), (f"review: {why}",))


def cancer_numbers(findings: MriFindings, case: Case, trust_reader: bool) -> tuple[list[int], str]:
    """Return which of a reader's lesions are cancer, and why."""
    biopsy = biopsy_result(case)
    if named := case.columns.get("cancer_lesions"):
        numbers = {str(lesion.number): lesion.number for lesion in findings.lesions}
        if unknown := [word for word in re.split(r"[\s,;]+", named) if word not in numbers]:
            raise InputError(f"`cancer_lesions` names {unknown[0]!r}, which is no lesion of its review; correct it")
        if biopsy is False:
            raise InputError("it has `cancer_lesions` but a benign biopsy; correct one of them")
        return [numbers[word] for word in re.split(r"[\s,;]+", named)], "cancer as `cancer_lesions` says"
    suspicious = [lesion.number for lesion in findings.positive_lesions]
    if biopsy is False:
        return [], "no cancer, by the biopsy"
    if not suspicious and biopsy is None and findings.status != NEGATIVE:
        raise InputError(f"its review leaves it {findings.status}, without a lesion; fill in `isup`, or drop the case")
    if not suspicious:
        return [], "cancer without an outline, not learnt from" if biopsy else "no cancer, as the reader suspected none"
    if biopsy and len(suspicious) == 1:
        return suspicious, "the one suspicious lesion is cancer, by the biopsy"
    if trust_reader:
        return suspicious, "every suspicious lesion is cancer, by --suspicion-as-cancer"
    if biopsy:
        raise InputError("its review has several suspicious lesions; put the proven ones' numbers in `cancer_lesions`")
    raise InputError(
        "its review has suspicious lesions but no biopsy result; fill in `isup`, or give --suspicion-as-cancer"
    )
