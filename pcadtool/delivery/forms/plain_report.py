"""A report as Comprehensive or Enhanced SR, for archives that are older than 3D coordinates."""

from __future__ import annotations

from pydicom import Dataset

from pcadtool.delivery.forms.common import Naming, code, identify, name_of, point_text
from pcadtool.results.headers import item

_GEOMETRIC_PURPOSE = "130400"
_REGION_TEMPLATES, _PLAIN_TEMPLATE = ("1410", "1411"), "1501"


def plain_report(report: Dataset, sop_class: str, naming: Naming) -> Dataset:
    """Turn `report` into an object of its own. Its 3D points become text, and its 3D outlines are left out."""
    _flatten(report)
    # The archive had the earlier report in this form too.
    for study in report.get("PredecessorDocumentsSequence", ()):
        for series in study.ReferencedSeriesSequence:
            for earlier in series.ReferencedSOPSequence:
                series.SeriesInstanceUID = naming(earlier.ReferencedSOPInstanceUID, sop_class, 0)
                earlier.ReferencedSOPInstanceUID = naming(earlier.ReferencedSOPInstanceUID, sop_class, 1)
                earlier.ReferencedSOPClassUID = sop_class
    original_uid = report.SOPInstanceUID
    return identify(report, sop_class, naming(original_uid, sop_class, 1), naming(original_uid, sop_class, 0))


def _flatten(parent: Dataset) -> None:
    children = list(parent.get("ContentSequence", ()))
    for child in children:
        _flatten(child)
    if not any(child.ValueType == "SCOORD3D" for child in children):
        return
    kept = [c for c in children if c.ValueType != "SCOORD3D" and name_of(c).get("CodeValue") != _GEOMETRIC_PURPOSE]
    if parent.ValueType == "CONTAINER":
        kept += [_comment(f"Point at {text}") for child in children if (text := point_text(child))]
    parent.ContentSequence = kept
    if not kept:
        del parent.ContentSequence
    for template in parent.get("ContentTemplateSequence", ()):
        if template.TemplateIdentifier in _REGION_TEMPLATES:
            template.TemplateIdentifier = _PLAIN_TEMPLATE


def _comment(text: str) -> Dataset:
    name = code("121106", "Comment")
    return item(RelationshipType="CONTAINS", ValueType="TEXT", ConceptNameCodeSequence=name, TextValue=text)
