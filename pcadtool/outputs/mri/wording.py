"""Sentences that the page, the report and the Structured Reports share, so that they say the same."""

from __future__ import annotations

from pcadtool.results.mri import Lesion, MriFindings
from pcadtool.results.names import written_name
from pcadtool.results.result import MriResult
from pcadtool.results.statements import Stated
from pcadtool.results.terms import Point

NOT_STATED = "not stated"
EQUIVOCAL_SECTION = "An equivocal section is only touched by the edge of a lesion. It does not mean PI-RADS 3."
SPREAD = {
    "seminal_vesicles": "Seminal vesicle invasion",
    "nodes": "Suspicious lymph nodes",
    "bones": "Suspicious bone lesions",
}
_ORIGINS = {"changed": "The reader changed this outline", "drawn": "The reader drew this outline"}


def probability(value: float, threshold: float) -> str:
    """Rounding must not lift a probability to the threshold that it missed."""
    text = f"{value:.0%}"
    return f"just under {text}" if value < threshold and text == f"{threshold:.0%}" else text


def score(findings: MriFindings) -> str:
    return f"{probability(findings.score, findings.threshold)} (lesions are reported from {findings.threshold:.0%})"


def by(result: MriResult, stated: Stated, *names: str) -> str:
    """Name a statement's author in brackets, unless that is who signed last. The first name that is stated counts."""
    author = next((stated.authors[name] for name in names if name in stated.authors), None)
    if author is None or result.review is None or author.reader == result.review.reader:
        return ""
    return f" (by {written_name(author.reader)}, {author.signed_at[:10]})"


def suspicion(lesion: Lesion, result: MriResult) -> str:
    if lesion.suspicion is None:
        return "The model did not report it." if lesion.probability < result.threshold else ""
    text = f"The model's suspicion is {lesion.suspicion}"
    if tally := lesion.validation:
        text += f": in validation, {tally.cancers} of {tally.findings} such findings "
        text += f"({tally.share:.0%}) were significant cancer"
    return f"{text}."


def assessment(lesion: Lesion, result: MriResult) -> list[str]:
    """Return the readers' scores and category."""
    stated, sentences = result.statements.lesion(lesion.number), []
    if lesion.scores:
        sentences.append(f"Scores: {lesion.scores}{by(result, stated, 'scores')}.")
    if lesion.category:
        derived = lesion.scores.category(lesion.zone) if lesion.scores else lesion.category
        overrules = f", though the scores give {derived}" * (derived != lesion.category)
        author = by(result, stated, "category", "scores")
        sentences.append(f"Category: PI-RADS {lesion.category}{author}{overrules}.")
    return sentences


def extension(lesion: Lesion, result: MriResult) -> str:
    author = by(result, result.statements.lesion(lesion.number), "extension")
    return f"Extraprostatic extension: {lesion.extension or NOT_STATED}{author}."


def about_lesion(lesion: Lesion, result: MriResult) -> list[str]:
    sentences = ["This is the index lesion."] * lesion.index + assessment(lesion, result)
    if lesion.extension:
        sentences.append(extension(lesion, result))
    if lesion.origin in _ORIGINS:
        sentences.append(f"{_ORIGINS[lesion.origin]}{by(result, result.statements.lesion(lesion.number), 'outline')}.")
    return [sentence for sentence in (*sentences, suspicion(lesion, result)) if sentence]


def spread(result: MriResult) -> list[str]:
    overall = result.statements.overall
    return [
        f"{words}: {overall.values[name] or NOT_STATED}{by(result, overall, name)}." for name, words in SPREAD.items()
    ]


def free_text(result: MriResult, name: str) -> str:
    """Return the indication or the comment, if there is one."""
    overall = result.statements.overall
    return f"{name.capitalize()}{by(result, overall, name)}: {text}" if (text := overall.values[name]) else ""


def candidates(findings: MriFindings) -> list[str]:
    return [f"{x.number} ({x.place}, {probability(x.probability, findings.threshold)})" for x in findings.candidates]


def about_review(result: MriResult) -> list[str]:
    if (review := result.review) is None:
        return []
    sentences = [f"Before review, the model said: {review.model.conclusion}. Its score is {score(review.model)}."]
    for lesion in review.dropped_lesions:
        whose = "" if lesion.origin == "drawn" else "the model's "
        sentences.append(
            f"The reader dropped {whose}lesion {lesion.number} ({lesion.place}, "
            f"{lesion.volume_ml:.2f} mL){by(result, result.statements.lesion(lesion.number), 'kept')}."
        )
    earlier = (f"{written_name(each.reader)} reviewed it earlier, on {each.signed_at[:10]}." for each in review.earlier)
    return sentences + list(dict.fromkeys(earlier))


def about_risk(result: MriResult) -> list[str]:
    findings, settings = result.findings, result.provenance.settings
    sentences = []
    if settings.psa is not None and findings.psa_density is not None:
        sentences.append(f"PSA {settings.psa:g} ng/mL, PSA density {findings.psa_density:.2f} ng/mL per mL.")
    if findings.clinical_risk is not None:
        age = f" ({settings.age:g})" if settings.age else ""
        sentences.append(f"Age{age}, PSA and gland volume put the risk at {findings.clinical_risk:.0%}.")
    if findings.risk is not None:
        review = ", which does not reflect the review," * bool(result.review)
        sentences.append(f"With the model's score{review} the risk of significant cancer is {findings.risk:.0%}.")
    return sentences + [findings.risk_note] * bool(findings.risk_note)


def target(point_mm: Point) -> str:
    return "L {:.1f}, P {:.1f}, S {:.1f} mm".format(*point_mm)
