"""Words that the page, the text and the Structured Report share."""

from pcadtool.results.names import written_name
from pcadtool.results.patient import AWAY, CROSSED, SAME_REGION, SAMPLED, BiopsyLesion, BiopsySite, JoinedMri, Tally

_MEASURERS = {"model": "the model", "pathologist": "the pathologist", "both": "the pathologist and the model"}


def relation_words(site: BiopsySite) -> str:
    lesions = f"lesion{'s' * (len(site.lesions) > 1)} {', '.join(map(str, site.lesions))}"
    openings = {SAMPLED: "sampled", CROSSED: "planned through", SAME_REGION: "in the same region as"}
    return AWAY if site.relation == AWAY else f"{openings[site.relation]} {lesions}" if site.relation else ""


def place_words(site: BiopsySite) -> str:
    """Return where a site lies, unless its name says just that."""
    place = " ".join(filter(None, (site.side, site.level, site.part)))
    return "" if sorted(place.split()) == sorted(site.name.lower().split()) else place


def mri_sentence(mri: JoinedMri) -> str:
    date = f"of {mri.study_date}" if mri.study_date else "without a date"
    reader = mri.signature and written_name(mri.signature.reader)
    read = f"Reviewed by {reader}." if reader else "No radiologist has signed these lesions."
    return f"MRI {date} ({mri.chosen}): {mri.conclusion}. {read}"


def suspicion(lesion: BiopsyLesion) -> str:
    return f"PI-RADS {lesion.category}" if lesion.category else f"{lesion.probability:.0%} (model)"


def amounts(tally: Tally) -> dict[str, str]:
    """Return the measures of a set of cores, by their headings. What some cancers lack is only a lower bound."""
    values = {
        "Longest cancer": (tally.longest_cancer_mm, "{:.1f} mm"),
        "Total cancer": (tally.total_cancer_mm, "{:.1f} mm"),
        "Greatest involvement": (tally.greatest_involved_percent, "{:.0f}%"),
    }
    bound, without = ("at least ", "not measured") if tally.cores_unmeasured else ("", "")
    said = {
        heading: without if value is None else bound + form.format(value) for heading, (value, form) in values.items()
    }
    return said | {"Measured by": _MEASURERS.get(tally.measured_by or "", "")}


def highest_grade(tally: Tally) -> str:
    share = "" if tally.pattern_4_percent is None else f", {tally.pattern_4_percent}% pattern 4"
    return f"{tally.grade_group} (Gleason {tally.gleason}{share})" if tally.grade_group else ""
