"""Recompute the manual's MRI accuracy tables: `python -m benchmarks.accuracy DATA PAGE [SECTION...]`.

Fits are cached in build/training, where `make models` leaves them.
"""

import functools
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special, stats

from benchmarks.pages import main
from benchmarks.perturbations import PERTURBATIONS, best_slice_alone
from pcadtool.errors import InputError
from pcadtool.evaluation.measure import CaseMeasures, Prediction, Truth, measure_case
from pcadtool.evaluation.metrics import Summary
from pcadtool.inputs.cases import find_cases, read_cohort
from pcadtool.inputs.masks.references import read_lesions, read_zones
from pcadtool.inputs.studies import load_study
from pcadtool.inputs.volumes.files import read_volume_file
from pcadtool.models.loader import Model, bundled_model
from pcadtool.mri.anatomy import segment
from pcadtool.mri.contrast import relative_images
from pcadtool.mri.detection import detect
from pcadtool.mri.filters import CONNECTIVITY_26, local_mean
from pcadtool.mri.findings import Analysis
from pcadtool.mri.methods.scores import OperatingPoint
from pcadtool.mri.prepare import prepare
from pcadtool.mri.risk import log_likelihood_ratio
from pcadtool.training.mri.cases import measure_example, unpack
from pcadtool.training.mri.clinical import fit_clinical, read_visits
from pcadtool.training.run import Training, make_trainer
from tests.support.running import run

CACHE = Path("build/training")
ANATOMY, SLICES = ("mri/t2.csv", "mri/studies.csv"), ("mri/slices.csv", "mri/studies.csv")
# The Makefile's recipes: cohorts, folds, required images, seed and options.
RECIPES = {
    "anatomy": (ANATOMY, 4, (), 7, {}),
    "default": (SLICES, 5, (), 7, {}),
    "autocontext": (SLICES, 3, ("t2w",), 0, {"forests": "3"}),
    "blob": (SLICES, 3, ("t2w",), 0, {}),
    "pca-vip": (SLICES, 3, ("t2w",), 0, {}),
}
PAPERS = {
    "autocontext": "SBE 0.910, sensitivity 0.923, specificity 0.894",
    "blob": "0.41 of lesions at 1 false positive",
    "pca-vip": "voxel AUC 0.79 peripheral, 0.85 central",
}
SECTION_METRICS = ("sbe_cancer_slices", "section_sensitivity_cancer_slices", "section_specificity_cancer_slices")
ONE_SLICE = "each cancer in its best slice alone"
BASELINE = "untrained high b minus 1.5 ADC"


class Scored(NamedTuple):
    measures: CaseMeasures
    analysis: Analysis
    truth: np.ndarray  # on the analysis' grid
    model: Model


@functools.cache
def folds(data, method):
    cohorts, count, required, seed, options = RECIPES[method]
    training = Training(make_trainer(method, options), CACHE, seed)
    return list(training.fold_models(training.prepare([data / cohort for cohort in cohorts], required), count))


def cells(cases, *names, digits=2):
    figures = Summary.of(cases).figures

    def cell(figure):
        limits = "-".join(f"{limit:.{digits}f}" for limit in figure.interval or ())
        return "" if figure.value is None else f"{figure.value:.{digits}f}" + f" ({limits})" * bool(limits)

    return [cell(figures[name]) for name in names]


def share(part, whole):
    low, high = stats.binomtest(part, whole).proportion_ci()
    return f"{part} of {whole}: {part / whole:.2f} ({low:.2f}-{high:.2f})"


def measures_of(scored):
    return [one.measures for one in scored]


def anatomy(data):
    trainer = make_trainer("anatomy", {})
    cases = [trainer.measure(model, example) for model, examples in folds(data, "anatomy") for example in examples]
    yield "Patients", "Number", "Gland Dice", "Worst gland", "Transition zone", "Peripheral zone"
    groups = {
        name: [case for case in cases if case.name.startswith(name)]
        for name in ("ProstateX", "PROMISE12", "Prostate158")
    }
    for title, left_out in (("ProstateX, without those nine", "unsure"), ("ProstateX, full fields only", "crop")):
        groups[title] = [case for case in groups["ProstateX"] if left_out not in case.columns.get("source", "")]
    for name, group in (groups | {"All": cases}).items():
        gland, *zones = cells(group, "dice_gland", "dice_transition", "dice_peripheral", digits=3)
        yield name, len(group), gland, f"{min(case.overlaps['gland'].dice for case in group):.2f}", *zones


def guard(data):
    refused, total = [], 0
    for model, examples in folds(data, "anatomy"):
        for example in (example for example in examples if example.facts["wide"]):
            total += 1
            try:
                segment(load_study(example.case, diffusion=False)[0].t2w, model.network("anatomy"))
            except InputError:
                refused.append(example.case.name)
    return [("Held-out full-field T2w", "Wrongly refused"), (total, f"{len(refused)} {' '.join(refused)}")]


def slice_examples(data, method):
    return [(model, e) for model, examples in folds(data, method) for e in examples if not e.facts["whole"]]


@functools.cache
def on_slices(data, method="default"):
    scored = []
    for model, example in slice_examples(data, method):
        prepared, lesions = unpack(example)
        analysis = detect(prepared, prepared.volume(prepared.zones), model, "grid")
        truth = prepared.volume(lesions).resample(analysis.maps.zones.grid).array > 0
        scored.append(Scored(measure_example(example, analysis, "grid"), analysis, truth, model))
    return scored


@functools.cache
def study_and_zones(path_or_name, data):
    """The bundled anatomy model outlines the gland, as it does for a user."""
    cases = {case.name: case for case in labelled_studies(data)}
    study, _ = load_study(cases.get(path_or_name) or find_cases([path_or_name]).cases[0])
    return study, segment(study.t2w, bundled_model("anatomy").network("anatomy"))


def labelled_studies(data):
    return read_cohort(data / "mri/studies.csv") + read_cohort(data / "mri/volumes.csv")


def unseen_model(data, method, patient):
    """Return the fold's model that left the patient out, or the first fold's for one who is in no cohort."""
    by_patient = {e.case.patient: model for model, examples in folds(data, method) for e in examples}
    return by_patient.get(patient, folds(data, method)[0][0])


@functools.cache
def on_studies(data, method="default", change="none"):
    """Return what each study's own held-out model makes of it, leaving out the studies that are refused."""
    scored = []
    for case in labelled_studies(data):
        study, zones = study_and_zones(case.name, data)
        model = unseen_model(data, method, case.patient)
        try:
            if change == ONE_SLICE:
                study = best_slice_alone(study, read_lesions(case.path("lesions"), zones.grid))
            elif change != "none":
                study = PERTURBATIONS[change](study, zones)
                zones = segment(study.t2w, bundled_model("anatomy").network("anatomy"))
            analysis = detect(prepare(study, zones), zones, model, "pirads")
        except InputError:
            continue
        truth = Truth(read_lesions(case.path("lesions"), zones.grid), read_zones(case.path("zones"), zones.grid))
        measures = measure_case(case, Prediction.of(analysis).resample(zones.grid), truth, "pirads")
        scored.append(Scored(measures, analysis, truth.lesions.resample(analysis.maps.zones.grid).array > 0, model))
    return scored


def untrained(case, prepared, lesions):
    restriction = local_mean(relative_images(prepared).restriction, prepared.known & prepared.gland, 2.0)
    probability = prepared.volume(special.expit(restriction) * prepared.gland)
    prediction = Prediction(float(probability.array.max()), probability=probability)
    return measure_case(case, prediction, Truth(label=bool(lesions.any())), None)


def size_ratios(scored):
    """Return, for each true lesion that an outline touches, the volume of those outlines over its own."""
    ratios = []
    for one in scored:
        outlines, (lesions, count) = one.analysis.maps.lesion_labels.array, ndimage.label(one.truth, CONNECTIVITY_26)
        for lesion in (lesions == number for number in range(1, count + 1)):
            if len(touching := np.setdiff1d(outlines[lesion], [0])):
                ratios.append(np.isin(outlines, touching).sum() / lesion.sum())
    return np.array(ratios)


def main_status(one):
    """Return the status of the sector that holds most of a study's cancer."""
    return one.analysis.findings.sections[
        np.bincount(one.analysis.maps.section_labels.array[one.truth])[1:].argmax()
    ].status


def ranks_first(one):
    return max(lesion.hit_score for lesion in one.measures.lesions) > max(one.measures.false_scores, default=0)


def targets(data):
    in_slices, in_studies = on_slices(data), on_studies(data)
    slices, studies = measures_of(in_slices), measures_of(in_studies)
    cancers = [one for one in in_studies if one.measures.positive]
    ratios = size_ratios(in_slices + in_studies)
    median = stats.bootstrap((ratios,), np.median, method="percentile", rng=0).confidence_interval
    study, zones = study_and_zones(data / "mri/studies/ProstateX-0218.zip", data)
    unlabelled = detect(prepare(study, zones), zones, unseen_model(data, "default", ""), "pirads")
    statuses = Counter(s.status for a in (unlabelled, *(x.analysis for x in in_studies)) for s in a.findings.sections)
    high = Counter(
        one.measures.columns["isup"]
        for one in in_studies
        if not one.measures.positive and any(x.suspicion == "high" for x in one.analysis.findings.lesions)
    )
    graded = Counter(case.columns.get("isup") for case in studies)
    hits = [hit for case in studies for hit in case.reported_hits]
    yield "Measure", "Aim", "Measured"
    yield f"Lesion Dice, {sum(bool(x.truth.any()) for x in in_slices)} slices", 0.72, *cells(slices, "dice_lesion")
    yield f"Lesion Dice, {len(cancers)} whole studies", 0.72, *cells(studies, "dice_lesion")
    yield (
        "Outlined over true size, median",
        "0.9 to 1.1",
        f"{np.median(ratios):.2f} ({median.low:.2f}-{median.high:.2f})",
    )
    yield (
        "Found lesions within 0.67 to 1.5 of their size",
        0.8,
        share(int(((ratios >= 0.67) & (ratios <= 1.5)).sum()), len(ratios)),
    )
    yield (
        "Positive PI-RADS sectors, nine studies",
        "at most 33",
        f"{statuses['positive']}, and {statuses['equivocal']} equivocal",
    )
    yield (
        "Cancers whose main sector is positive",
        "all",
        f"{sum(main_status(x) == 'positive' for x in cancers)} of {len(cancers)}",
    )
    yield "Lesions found, whole studies", "all", share(sum(hits), len(hits))
    yield f"False positives per whole study, {len(studies)} studies", 0.5, *cells(studies, "false_positives_per_study")
    yield (
        "Benign studies with a high suspicion",
        "none",
        f"{high['0']} of {graded['0']}; with ISUP 1, {high['1']} of {graded['1']}",
    )
    yield "Patient AUROC, whole studies", 0.87, *cells(studies, "auroc")
    yield "The cancer ranks first in its study", "all", f"{sum(map(ranks_first, cancers))} of {len(cancers)}"
    yield "Finding AUC", 0.87, *cells(slices, "finding_auc", digits=3)
    yield "Finding AUC with age, PSA and volume", "0.90", *cells(joined(data)["Both (`risk`)"], "finding_auc", digits=3)
    titles = ("SBE", "Section sensitivity", "Section specificity")
    counted = cells(slices, *SECTION_METRICS, digits=3)
    for title, aim, cell in zip(titles, ("0.910", "0.923", "0.894"), counted, strict=True):
        yield f"{title}, equivocal as positive", aim, cell


def slices(data):
    cases = measures_of(on_slices(data))
    figures = Summary.of(cases).figures
    names = {
        "lesion_sensitivity": "Lesions found at the threshold",
        "voxel_auc": "Voxel AUC in the gland",
        "voxel_calibration_error": "Voxel calibration error",
        f"{SECTION_METRICS[0]}_strict": "SBE, equivocal as negative",
        f"{SECTION_METRICS[1]}_strict": "Section sensitivity, equivocal as negative",
        f"{SECTION_METRICS[2]}_strict": "Section specificity, equivocal as negative",
    }
    yield "Measure", "Value", "Counts"
    for (name, title), cell in zip(names.items(), cells(cases, *names, digits=3), strict=True):
        yield title, cell, ", ".join(f"{n:,} {unit.replace('_', ' ')}" for unit, n in figures[name].counts.items())


def gland_sizes(data):
    areas_cm2 = [one.analysis.maps.zones.array.astype(bool).sum() / 100 for one in on_slices(data)]
    yield "Gland's cross-section, cm²", "Slices", "Lesions", "Lesions found", "Finding AUC"
    for title, low, high in (("under 11", 0, 11), ("11 to 15", 11, 15), ("15 to 20", 15, 20), ("over 20", 20, np.inf)):
        group = [one.measures for one, area in zip(on_slices(data), areas_cm2, strict=True) if low <= area < high]
        lesions = sum(len(case.reported_hits) for case in group)
        yield title, len(group), lesions, *cells(group, "lesion_sensitivity", "finding_auc")


def suspicion(data):
    on_card = bundled_model("default").card.validation.suspicion
    in_studies = make_trainer("default", {}).tallies(measures_of(on_studies(data)))
    yield "Suspicion", "Cancers among the findings, as reports quote it", "In the whole studies alone"
    for level, tally in on_card.items():
        whole = in_studies.get(level)
        yield level, share(tally.cancers, tally.findings), f"{whole.cancers} of {whole.findings}" if whole else ""


def studies(data):
    yield "Study", "ISUP", "True mL", "Lesions reported (the cancer in bold)", "Positive sectors", "Equivocal"
    for one in on_studies(data):
        findings, maps = one.analysis
        lesions = [
            ("**{}**" if one.truth[maps.lesion_labels.array == x.number].any() else "{}").format(
                f"{x.probability:.0%}, {x.volume_ml:.1f} mL"
            )
            for x in findings.lesions
        ]
        statuses = Counter(section.status for section in findings.sections)
        true_ml = f"{one.truth.sum() * maps.zones.grid.voxel_mm3 / 1000:.1f}" if one.truth.any() else ""
        grade = one.measures.columns.get("isup", "2 or more")
        yield one.measures.name, grade, true_ml, "; ".join(lesions), statuses["positive"], statuses["equivocal"]


def robustness(data):
    clean = {one.measures.name: one.measures.score for one in on_studies(data)}
    yield (
        "Change",
        "Refused",
        "Lesions found",
        "Cancer's main sector negative",
        "False positives",
        "Sectors not assessed",
        "Largest change of a score",
    )
    for name in (*PERTURBATIONS, ONE_SLICE):
        scored = on_studies(data, "default", name)
        cases = measures_of(scored)
        hits = [hit for case in cases for hit in case.reported_hits]
        yield (
            name,
            len(clean) - len(cases),
            f"{sum(hits)} of {len(hits)}",
            sum(main_status(one) == "negative" for one in scored if one.measures.positive),
            sum(case.reported_false for case in cases),
            sum(len(one.analysis.findings.unassessed) for one in scored),
            f"{max(abs(case.score - clean[case.name]) for case in cases):.2f}",
        )


def clinical(data):
    visits = read_visits(data / "mri/clinical.csv")
    yield "Centre left out", "Studies", "AUC", "Mean predicted risk", "Share with cancer"
    for centre in sorted({visit.centre for visit in visits}):
        model = fit_clinical([visit for visit in visits if visit.centre != centre])
        own = [visit for visit in visits if visit.centre == centre]
        risks = special.expit([model.log_odds(v.age_years, v.psa_ng_ml, v.gland_ml) for v in own])
        cases = [CaseMeasures("", v.patient, {}, positive=v.cancer, score=r) for v, r in zip(own, risks, strict=True)]
        yield centre, len(own), *cells(cases, "auroc"), f"{risks.mean():.2f}", f"{np.mean([v.cancer for v in own]):.2f}"


@functools.cache
def joined(data):
    """Return the slices' measures with the score replaced by each kind of risk. No fit saw the patient."""
    visits, scored = read_visits(data / "mri/clinical.csv"), on_slices(data)
    imaged = {one.measures.patient for one in scored}
    others = [visit for visit in visits if visit.patient.casefold() not in imaged]
    model, usual = fit_clinical(others), special.logit(np.mean([visit.cancer for visit in others]))
    before = {v.patient.casefold(): model.log_odds(v.age_years, v.psa_ng_ml, v.gland_ml) for v in visits}
    kinds = {"Age, PSA and volume (`clinical_risk`)": (1, 0), "The images": (0, 1), "Both (`risk`)": (1, 1)}

    def rescored(one, with_clinical, with_images):
        case, evidence = one.measures, OperatingPoint.of(one.model).evidence
        prior = before[case.patient] if with_clinical else usual

        def risk(score):
            return float(special.expit(prior + with_images * log_likelihood_ratio(score, evidence)))

        return replace(case, score=risk(case.score), finding=(case.finding[0], risk(case.finding[1])))

    known = [one for one in scored if one.measures.patient in before]
    return {kind: [rescored(one, *uses) for one in known] for kind, uses in kinds.items()}


def risk(data):
    yield "From", "Patients", "AUC", "Brier score", "Mean risk", "Share with cancer, by risk: under 0.2; to 0.5; over"
    for kind, cases in joined(data).items():
        patients = []
        for patient in sorted({case.patient for case in cases}):
            own = [case for case in cases if case.patient == patient]
            cancer, score = any(case.positive for case in own), max(case.score for case in own)
            patients.append(CaseMeasures(patient, patient, {}, positive=cancer, score=score))
        bands = [[p.positive for p in patients if np.digitize(p.score, [0.2, 0.5]) == band] for band in range(3)]
        yield (
            kind,
            f"{len(patients)}, {sum(p.positive for p in patients)} with cancer",
            *cells(patients, "auroc", "brier"),
            f"{np.mean([p.score for p in patients]):.2f}",
            "; ".join(f"{sum(band)} of {len(band)}" for band in bands),
        )


def methods(data):
    examples = [example for _, example in slice_examples(data, "blob")]
    names = {example.case.name for example in examples}
    yield "Method", "Finding AUC", "Voxel AUC", "Lesions found", "SBE", "Sensitivity", "Specificity", "The paper's own"
    yield BASELINE, *cells([untrained(e.case, *unpack(e)) for e in examples], "finding_auc"), *[""] * 6
    for method in ("default", *PAPERS):
        cases = [one.measures for one in on_slices(data, method) if one.measures.name in names]
        figures = cells(cases, "finding_auc", "voxel_auc", "lesion_sensitivity", *SECTION_METRICS)
        yield f"`{method}`", *figures, PAPERS.get(method, "")


def baseline(data):
    in_slices = [untrained(e.case, *unpack(e)) for _, e in slice_examples(data, "default")]
    in_studies = [
        untrained(case, prepare(*study_and_zones(case.name, data)), one.truth)
        for case, one in zip(labelled_studies(data), on_studies(data), strict=True)
    ]
    yield "", "Finding AUC, slices", "Patient AUROC, whole studies"
    yield BASELINE, *cells(in_slices, "finding_auc", digits=3), *cells(in_studies, "auroc")


def methods_on_studies(data):
    yield "Method", "Lesions found", "False positives per study", "Patient AUROC", "Lesion Dice"
    for method in PAPERS:
        cases = measures_of(on_studies(data, method))
        hits = [hit for case in cases for hit in case.reported_hits]
        figures = cells(cases, "false_positives_per_study", "auroc", "dice_lesion")
        yield f"`{method}`", f"{sum(hits)} of {len(hits)}", *figures


def perfusion(data):
    with tempfile.TemporaryDirectory() as out:
        assert run("maps", data / "mri/studies/ProstateX-0000.zip", "-o", out).status == 0
        ours = read_volume_file(next(Path(out).glob("*/ktrans.nii.gz")))
    published = read_volume_file(data / "mri/references/ProstateX-0000/ktrans.nii.gz")
    gland = read_zones(data / "mri/references/ProstateX-0000/zones.nii.gz", published.grid).array > 0
    rank = stats.spearmanr(ours.resample(published.grid).array[gland], published.array[gland])[0]
    return [
        ("Gland voxels", "Rank correlation of Ktrans with the published map"),
        (np.count_nonzero(gland), f"{rank:.3f}"),
    ]


if __name__ == "__main__":
    DEFAULT = (targets, baseline, slices, gland_sizes, studies, suspicion, robustness, clinical, risk)
    main((anatomy, guard, *DEFAULT, methods, methods_on_studies, perfusion), lambda data: data)
