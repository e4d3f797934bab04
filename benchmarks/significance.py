"""How often `eval --compare` calls a difference significant where there is none: `python -m benchmarks.significance`.

Two equally good models see the same generated patients. Their errors are partly shared, a third of the patients have
two studies, and the second model's scores lie on another scale.
"""

import numpy as np
from scipy import special

from pcadtool.evaluation.comparison import SIGNIFICANCE, compare
from pcadtool.evaluation.lesions import TrueLesion
from pcadtool.evaluation.measure import CaseMeasures
from pcadtool.evaluation.overlap import Overlap

FIGURES = ("sensitivity", "specificity", "auroc", "ap", "jafroc", "dice_lesion", "false_positives_per_study")
TRIALS = {3: 1000, 6: 1000, 10: 1000, 30: 1000, 100: 1000, 300: 1000}


def two_models(rng, patients, advantage=0.0):
    """Return both models' cases. `advantage` is how much further the first sets cancer apart."""
    sides = ([], [])
    for patient in range(patients):
        cancer, difficulty, biases = bool(rng.random() < 0.4), rng.normal(0, 0.6), rng.normal(0, 0.7, 2)
        for study in range(1 + (rng.random() < 1 / 3)):
            for side, cases in enumerate(sides):
                evidence = difficulty + biases[side] + rng.normal(0, 0.4) + cancer * (1.5 + advantage * (side == 0))
                score, called = float(special.expit(evidence - 0.75) ** (1 + 3 * side)), evidence > 0.75
                case = CaseMeasures(f"{patient}-{study}", str(patient), {}, positive=cancer, score=score)
                case.matches, case.verdict = [(cancer, score)], "positive" if called else "negative"
                if cancer:
                    case.lesions, case.reported_hits = [TrueLesion(2, score, None)], [called]
                    case.overlaps = {"lesion": Overlap(float(called * special.expit(evidence - 1)), None, None)}
                else:
                    case.false_scores, case.reported_false = [score], int(called)
                cases.append(case)
    return sides


def significant(patients, trials, figures=FIGURES, advantage=0.0):
    """Return, per figure, whether each trial that defined it came out significant by its p or by its interval."""
    rng, outcomes = np.random.default_rng(patients), {name: [] for name in figures}
    for _ in range(trials):
        for name, test in compare(*two_models(rng, patients, advantage), figures)["metrics"].items():
            low, high = test["interval"] or (0, 0)
            outcomes[name].append(test["p"] < SIGNIFICANCE or not low <= 0 <= high)
    return outcomes


if __name__ == "__main__":
    print("patients", *FIGURES, "all", sep="\t")
    for patients, trials in TRIALS.items():
        outcomes = list(significant(patients, trials).values())
        print(patients, *(f"{np.mean(one):.1%}" for one in (*outcomes, np.concatenate(outcomes))), sep="\t", flush=True)
