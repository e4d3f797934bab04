"""An MRI's report in a radiologist's words, and in the order of PI-RADS v2.1's template."""

from __future__ import annotations

from functools import partial

from pcadtool.outputs.document import Block, Chapter, Document, Emphasis, Illustration, TextTable, plain_text, signed_by
from pcadtool.outputs.mri import wording
from pcadtool.outputs.mri.diagram import section_diagram
from pcadtool.outputs.mri.pictures import key_image, key_points
from pcadtool.outputs.mri.plan_diagram import plan_diagram
from pcadtool.results.mri import SEQUENCE_NAMES, Lesion
from pcadtool.results.pirads import LIKELIHOODS
from pcadtool.results.plan import TRANSPERINEAL, Core
from pcadtool.results.result import MriResult
from pcadtool.results.sites import SECTION_NAMES
from pcadtool.results.terms import POSITIVE

_LEVELS = {"base": "base", "mid": "mid-gland", "apex": "apex"}


def text(result: MriResult) -> bytes:
    return plain_text(document(result)).encode()


def document(result: MriResult) -> Document:
    draft = "" if result.review else "DRAFT. These are a model's findings, and no radiologist has read them."
    return Document(
        title="MRI of the prostate",
        identity=result.identity,
        chapters=[
            Chapter("", [Emphasis(draft)]),
            Chapter("Indication", [_stated(result, "indication") or "Not stated.", _psa(result)]),
            Chapter("Technique", _technique(result)),
            Chapter("Findings", _findings(result)),
            Chapter("Impression", [*_impression(result), _stated(result, "comment")]),
            Chapter("", _signatures(result)),
            Chapter("Computer assistance", _assistance(result)),
            Chapter("Key images", _illustrations(result), printed_only=True),
            Chapter("Biopsy plan", _plan(result), printed_only=True),
        ],
        notice=result.provenance.notice,
    )


def _stated(result: MriResult, name: str) -> str:
    overall = result.statements.overall
    return f"{overall.values[name] or ''}{wording.by(result, overall, name)}"


def _psa(result: MriResult) -> str:
    settings = result.provenance.settings
    parts = [f"PSA {settings.psa:g} ng/mL."] if settings.psa else []
    return " ".join(parts + ["The patient has been treated."] * settings.treated)


def _technique(result: MriResult) -> list[str]:
    sources, images = result.provenance.sources, result.images
    names = [SEQUENCE_NAMES[role] for role in result.findings.quality] or ["diffusion"]
    names += [f"{plane} T2w" for plane in images.planes] if images else []
    names += ["DCE"] * bool("dce" in sources or (images and images.enhancement))
    b_values = sorted({round(b) for role in ("dwi", "hbv") if role in sources for b in sources[role].b_values})
    weighting = f" (b = {', '.join(map(str, b_values))} s/mm²)" * bool(b_values)
    names = [name + weighting * (name == SEQUENCE_NAMES["hbv"]) for name in names]
    return [f"Sequences: axial {', '.join(names)}.", *result.findings.study_limits]


def _findings(result: MriResult) -> list[str]:
    findings, gland = result.findings, result.findings.gland
    size = (
        f"{gland.width_mm:.0f} x {gland.height_mm:.0f} x {gland.length_mm:.0f} mm (width, depth, length), "
        if gland
        else ""
    )
    lines = [f"Prostate: {size}{findings.gland_volume_ml:.0f} mL by its outline."]
    if findings.psa_density is not None:
        lines[0] += f" PSA density {findings.psa_density:.2f} ng/mL per mL."
    lesions = sorted(result.lesions, key=lambda lesion: not lesion.index)
    lines += [_lesion(lesion, result) for lesion in lesions] or ["No focal lesion is outlined."]
    return lines + wording.spread(result)


def _lesion(lesion: Lesion, result: MriResult) -> str:
    image = f" (series {lesion.series_number}, image {lesion.image_number})" if lesion.image_number else ""
    axial = f"{lesion.axial_diameter_mm:.0f} mm axially, " if lesion.axial_diameter_mm else ""
    sentences = [
        f"Lesion {lesion.number}{' (index lesion)' * lesion.index}: {_place(lesion)}{image}.",
        f"Sectors: {', '.join(lesion.sections)}.",
        f"It measures {axial}{lesion.longest_diameter_mm:.0f} mm at its longest, and {lesion.volume_ml:.2f} mL.",
    ]
    if lesion.adc_mean_um2_s is not None:
        sentences.append(f"Mean ADC {lesion.adc_mean_um2_s} µm²/s.")
    if lesion.capsular_contact_mm:
        sentences.append(f"Capsular contact {lesion.capsular_contact_mm:.0f} mm.")
    sentences.append(wording.extension(lesion, result))
    return " ".join(sentences + (wording.assessment(lesion, result) or [f"PI-RADS category: {wording.NOT_STATED}."]))


def _place(lesion: Lesion) -> str:
    reached = set() if lesion.beyond_gland_mm else {SECTION_NAMES[name].level for name in lesion.sections}
    levels = [words for level, words in _LEVELS.items() if level in reached]
    return lesion.place + f", {' to '.join(dict.fromkeys(levels[:: len(levels) - 1 or 1]))}" * bool(levels)


def _impression(result: MriResult) -> list[str]:
    findings, lines = result.findings, []
    for lesion in sorted(findings.positive_lesions, key=lambda lesion: not lesion.index):
        facts = [f"PI-RADS {lesion.category}" if lesion.category else "category not stated"]
        if lesion.extension:
            facts.append(f"extraprostatic extension {lesion.extension}")
        lines.append(
            f"Lesion {lesion.number}: {lesion.longest_diameter_mm:.0f} mm, {_place(lesion)}; {'; '.join(facts)}."
        )
    overall = wording.NOT_STATED
    if category := findings.category:
        overall = f"{category} (clinically significant cancer is {LIKELIHOODS[category]})"
        overall += "" if findings.lesions else wording.by(result, result.statements.overall, "category")
    conclusion = Emphasis(f"{findings.conclusion[0].upper()}{findings.conclusion[1:]}.")
    return [conclusion, *lines, f"Overall PI-RADS v2.1 category: {overall}."]


def _signatures(result: MriResult) -> list[str]:
    return [signed_by(result.review)] if result.review else []


def _assistance(result: MriResult) -> list[str]:
    findings = result.findings
    lines = [" ".join(wording.about_review(result)) or f"The model's score is {wording.score(findings)}."]
    if not result.review:
        lines += [f"Lesion {x.number}: {words}" for x in result.lesions if (words := wording.suspicion(x, result))]
        if names := wording.candidates(findings):
            lines.append(f"Below the threshold, but also worth a look: {'; '.join(names)}.")
    if findings.clinical_risk is not None:
        lines.append(" ".join(wording.about_risk(result)[1:]))
    return [*result.provenance.from_outside, *lines, " ".join(findings.general_limits)]


def _illustrations(result: MriResult) -> list[Block]:
    captions = [f"Lesion {x.number}: {_place(x)}" for x in result.lesions] or [
        "The slice with the model's highest score"
    ]
    points = zip(key_points(result), captions, strict=True)
    pictures = [Illustration(partial(key_image, result, point), caption) for point, caption in points]
    positive = ", ".join(section.name for section in result.sections if section.status == POSITIVE) or "none"
    legend = f"Red, positive: {positive}. Blue is negative, grey not assessed, and yellow equivocal."
    return [*pictures, Illustration(partial(section_diagram, result), f"{legend} {wording.EQUIVOCAL_SECTION}")]


def _plan(result: MriResult) -> list[Block]:
    if (plan := result.findings.plan) is None:
        return []
    headings = ("Core", "Kind", "For", "Hole and depth" if plan.route == TRANSPERINEAL else "Where", "Note")
    return [
        Emphasis(f"{plan.summary}."),
        *plan.notes,
        Illustration(partial(plan_diagram, result), "The thirds are seen from the feet. Yellow: the expected urethra."),
        f"{plan.placement} Check the placement and the urethra on ultrasound.",
        TextTable(headings, [(core.label, core.kind, core.site, _where(core), core.note) for core in plan.cores]),
    ]


def _where(core: Core) -> str:
    return f"{core.hole}, {core.depth_mm:.0f} mm" if core.hole else core.landmark or f"{core.side} {core.level}"
