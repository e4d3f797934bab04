"""Read the `review` of schema 2, which listed each signing's edits and numbered the lesions anew after each."""

from __future__ import annotations

import itertools
from typing import Any

from pcadtool.results.pirads import SUSPICIOUS_FROM
from pcadtool.results.terms import NEGATIVE

Json = dict[str, Any]
_SIGNATURE = ("reader", "organisation", "signed_at")


def convert(content: Json) -> None:
    """Turn the edits into statements, under the numbers that were last signed. Outlines need the result's maps."""
    review = content["review"]
    signings = [*review["earlier"], review]
    sections = {
        number: {"gleason": score, "authors": {"gleason": _first_to_say(signings, number, score)}}
        for signing in signings
        for number, score in signing["gleason"].items()
    }
    lesions = _lesion_statements(content, signings) if content["modality"] == "MR" else {}
    for signing in signings:
        signing["changes"] = [
            *(f"lesion {number}: dropped, and the rest numbered again" for number in signing["dropped"]),
            *["outlines given as a mask"] * bool(signing["outlines"]),
            *(f"lesion {number}: PI-RADS category {value}" for number, value in signing["categories"].items()),
            *(f"section {number}: Gleason score {value}" for number, value in signing["gleason"].items()),
        ]
    review["statements"] = {"lesions": lesions, "sections": sections}
    review["dropped"] = [int(number) for number, stated in lesions.items() if "kept" in stated]


def _first_to_say(signings: list[Json], section: str, score: str) -> Json:
    said = [signing for signing in signings if section in signing["gleason"]]
    *_, first = (said[-1], *itertools.takewhile(lambda signing: signing["gleason"][section] == score, said[::-1]))
    return _signature(first)


def _lesion_statements(content: Json, signings: list[Json]) -> dict[str, Json]:
    """The model's lesions take the numbers that they were signed under, and the dropped ones get the next."""
    review, statements = content["review"], {}
    for lesion in content["lesions"]:
        if category := lesion["category"]:
            author = _category_author(signings, lesion["number"], category)
            statements[str(lesion["number"])] = {"category": category, "authors": {"category": author}}
            if category < SUSPICIOUS_FROM:
                lesion["status"] = NEGATIVE
    free, review["dropped_lesions"] = itertools.count(len(content["lesions"]) + 1), []
    droppers = [signing for signing in signings if signing["dropped"] or signing["outlines"]]
    numbers = {}
    for lesion in review["model"]["lesions"]:
        own = lesion["number"]
        if own in review["model_numbers"]:
            lesion["number"] = review["model_numbers"].index(own) + 1
        else:  # which of several readers dropped it was not recorded, so it goes to the last who dropped any
            lesion["number"] = next(free)
            statements[str(lesion["number"])] = {"kept": False, "authors": {"kept": _signature(droppers[-1])}}
            review["dropped_lesions"].append(lesion | {"status": NEGATIVE, "index": False})
        numbers[own] = lesion["number"]
    for core in (review["model"].get("plan") or {}).get("cores", ()):
        if core["lesion"]:
            core |= {"lesion": numbers[core["lesion"]], "site": f"Lesion {numbers[core['lesion']]}"}
    categories = [lesion["category"] for lesion in content["lesions"]]
    positive = {lesion["number"] for lesion in content["lesions"] if "status" not in lesion}
    content["category"] = max(categories, default=None) if all(categories) else None
    content["overruled"] = positive != set(numbers.values())
    return statements


def _category_author(signings: list[Json], number: int, category: int) -> Json:
    """Follow a lesion's number back through the signings, to the first that gave it its present category."""
    author = signings[-1]
    for signing in signings[::-1]:
        before = (n for n in itertools.count(1) if n not in signing["dropped"])
        number = next(itertools.islice(before, number - 1, None))
        if (given := signing["categories"].get(str(number))) == category:
            author = signing
        if signing["outlines"] or given not in (None, category):
            break
    return _signature(author)


def _signature(signing: Json) -> Json:
    return {name: signing[name] for name in _SIGNATURE}
