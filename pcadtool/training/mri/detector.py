"""What all MRI detection methods share in training: their examples, calibration and threshold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

import msgspec
import numpy as np

from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.geometry import Array
from pcadtool.inputs.cases import Case
from pcadtool.inputs.studies import EXTRAS, load_study
from pcadtool.models.card import Card, Json
from pcadtool.models.loader import Model, load_model, write_card
from pcadtool.mri.detection import detect
from pcadtool.mri.lesions import suspicion_of
from pcadtool.mri.prepare import Prepared, prepare
from pcadtool.results.mri import Suspicion, Tally
from pcadtool.training.examples import Arrays, Example, Facts
from pcadtool.training.mri.cases import inner_splits, measure_example, pack, unpack
from pcadtool.training.mri.operating_point import Aim, Limits, Scorer, Support, fit_operating_point
from pcadtool.training.mri.references import read_cancer, zones_for
from pcadtool.training.trainer import Fit, Trainer

USUAL_AIM = Aim(sensitivity=0.8, false_positives=2.0)._asdict()


class DetectorTrainer(Trainer):
    compared_by = ("picai_score", "lesion_sensitivity", "false_positives_per_study")
    channels: Sequence[str] = ("adc", "hbv")
    quantitative = False  # whether it can use DCE, relaxation maps and the T2w's detail
    support = Support()
    weight_limits: Limits = ((1e-3, np.inf),)  # for each volume that a scorer returns
    scheme = "grid"  # of the cross-validated section figures

    @property
    def recipe(self) -> str:
        return "detector with maps and detail" if self.quantitative else "detector"

    def prepare(self, case: Case) -> tuple[Arrays, Facts]:
        case = case.scanned()
        study, _ = load_study(case, extras=EXTRAS if self.quantitative else ())
        zones = zones_for(case, study)
        prepared = prepare(study, zones)
        (lesions, names), label = read_cancer(case, study, zones, self.lesion_segments, self.trust_reader)
        arrays = pack(prepared, lesions.resample(prepared.grid).array, detail=self.quantitative)
        positive = bool(arrays["lesions"][prepared.search].any())
        if lesions.array.any() and not positive and prepared.grid.shape[0] > 1:
            raise InputError("its lesions lie outside the gland; check that the mask belongs to these images")
        facts = {
            "stratum": f"{prepared.grid.shape[0] > 1} {positive}",
            "positive": positive,
            "whole": prepared.grid.shape[0] > 1,
            # Cancer without an outline would teach that its voxels are benign.
            "outlined": positive or not (label or case.flag("finding_significant")),
            "channels": prepared.channels,
            "names": list(names),
        }
        return arrays, facts

    def check(self, example: Example) -> None:
        if lacking := [channel for channel in self.channels if channel not in example.facts["channels"]]:
            raise InputError(f"method {self.method} needs `{lacking[0]}`; add it or drop the case")

    def problems(self, examples: Sequence[Example]) -> list[str]:
        problems = []
        with_cancer = len({example.case.patient for example in examples if example.facts["positive"]})
        if with_cancer < 2:
            problems.append(
                f"{with_cancer} patient(s) have an outlined lesion, so there is one class only; at least 2 are needed"
            )
        if all(example.facts["positive"] or not example.facts["outlined"] for example in examples):
            problems.append("every case has cancer, so there is one class only; add cases without")
        return problems

    def measure(self, model: Model, example: Example) -> CaseMeasures:
        prepared, _ = unpack(example)
        analysis = detect(prepared, prepared.volume(prepared.zones), model, "sextant")
        return measure_example(example, analysis, self.scheme)

    def tallies(self, measures: Sequence[CaseMeasures]) -> dict[Suspicion, Tally]:
        outcomes: dict[Suspicion, list[bool]] = {level: [] for level in get_args(Suspicion)}
        for case in measures:
            for lesion, reported in zip(case.lesions, case.reported_hits, strict=True):
                outcomes[suspicion_of(lesion.hit_score)] += [True] * reported
            for score in sorted(case.false_scores, reverse=True)[: case.reported_false]:
                outcomes[suspicion_of(score)].append(False)
        return {
            level: Tally(cancers=sum(found), findings=len(found), share=round(sum(found) / len(found), 3))
            for level, found in outcomes.items()
            if found
        }

    def fit_and_calibrate(
        self,
        examples: Sequence[Example],
        fit: Fit,
        channels: Sequence[str],
        fit_part: Callable[[Sequence[Example], Path], Json],
        scores: Callable[[Prepared, Model], Array],
    ) -> Json:
        """Fit on all examples, with the operating point of three fits that each leave a third out.

        `fit_part` writes ONNX files into a folder and returns their parameters.
        """
        held_out: list[tuple[Example, Scorer]] = []
        for k, (seen, unseen) in enumerate(inner_splits(examples, 3, fit.seed)):
            (folder := fit.folder / f"part-{k}").mkdir(exist_ok=True)
            write_card(folder, Card(method=self.method, channels=tuple(channels), parameters=fit_part(seen, folder)))
            held_out += [(example, partial(scores, model=load_model(folder))) for example in unseen]  # type: ignore[call-arg]
        parameters = fit_part([example for example, _ in held_out], fit.folder)
        return {"channels": channels, "parameters": parameters | self.operating_point(held_out)}

    def operating_point(self, held_out: Sequence[tuple[Example, Scorer]]) -> Json:
        aim = Aim(self.options["sensitivity"], self.options["false_positives"])
        return dict(msgspec.to_builtins(fit_operating_point(held_out, aim, self.weight_limits, self.support)))
