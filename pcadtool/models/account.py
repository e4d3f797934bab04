"""What a result records of a model that it used."""

from dataclasses import replace

from pcadtool.methods import IMPORTED
from pcadtool.models.loader import Model
from pcadtool.models.nnunet import NnUNet
from pcadtool.results.provenance import ModelUsed


def account(model: Model, role: str) -> ModelUsed:
    if model.method in IMPORTED:
        return _imported(model, role)
    card, sentences = model.card, []
    if training := card.training:
        fitted_on = f"{training.cases} images" if "slide" in model.channels else f"{training.patients} patients"
        sentences.append(f"The {role} ({model.name}) was fitted on {fitted_on}.")
    sentences.append(card.limits)
    figures = card.validation.figures if card.validation else {}
    if found := figures.get("lesion_sensitivity"):
        text = f"In cross-validation it found {found.value:.0%} of {found.counts['lesions']} lesions"
        if false := figures.get("false_positives_per_study"):
            text += f", with {false.value:.1f} false positives per study in {false.counts['studies']} whole studies"
        sentences.append(f"{text}.")
    elif marked := figures.get("tile_sensitivity"):
        sentences.append(
            f"In cross-validation it marked {marked.value:.0%} of the fields from cancer, "
            f"and {1 - figures['tile_specificity'].value:.0%} of the benign ones."
        )
    elif not figures:
        sentences.append("It has not been validated.")
    if card.against_start and card.against_start.winner == "start":
        sentences.append("It did worse than the model that it was adapted from.")
    limits = " ".join(filter(None, sentences))
    return ModelUsed(name=model.name, method=model.method, sha256=model.digest, limits=limits)


def outside_map(sha256: str) -> ModelUsed:
    limits = "The probability map came from outside, and pcadtool has not validated the model that made it."
    return ModelUsed(name="outside map", method="outside", sha256=sha256, limits=limits, outside=True)


def at_threshold(used: ModelUsed, threshold: float | None) -> ModelUsed:
    if threshold is None or used.outside:
        return used
    return replace(
        used, limits=f"{used.limits} Its figures do not hold at the threshold of {threshold:g} that was given."
    )


def _imported(model: Model, role: str) -> ModelUsed:
    card, runtime = model.card, str(model.settings(NnUNet).runtime)
    sentences = [
        f"The {role} ({model.name}) is an nnU-Net from outside, which pcadtool has not validated.",
        card.limits,
        f"It was run by {runtime}.",
        card.credit and f"Credit: {card.credit}.",
        card.terms and f"Licence: {card.terms}.",
    ]
    limits = " ".join(filter(None, sentences))
    return ModelUsed(
        name=model.name, method=model.method, sha256=model.digest, limits=limits, outside=True, runtime=runtime
    )
