"""Read a slide's findings of schema 1 or 2, where equivocal regions counted as lesions, and their length as cancer."""

from __future__ import annotations

from typing import Any

from pcadtool.results.terms import EQUIVOCAL, POSITIVE

_LENGTHS = ("cancer_length_mm", "cancer_extent_mm", "involved_percent")


def convert(content: dict[str, Any]) -> None:
    review = content.get("review")
    for findings in (content, review["model"]) if review else (content,):
        regions = findings["lesions"]
        findings["lesions"] = [region for region in regions if region.get("status") != EQUIVOCAL]
        findings["candidates"] = [region for region in regions if region.get("status") == EQUIVOCAL]
        for section in findings["sections"]:
            if section["status"] == EQUIVOCAL:
                section |= {"equivocal_length_mm": section["cancer_length_mm"]} | dict.fromkeys(_LENGTHS, 0.0)
            elif section["status"] == POSITIVE and not section["cancer_length_mm"]:
                section |= dict.fromkeys(_LENGTHS)
            if review and findings is content and not section["gleason"]:  # an outline undid an earlier "benign"
                review["statements"]["sections"].pop(str(section["number"]), None)
