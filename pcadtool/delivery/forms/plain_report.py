"""A report as Comprehensive or Enhanced SR, for archives that are older than 3D coordinates."""

from __future__ import annotations

from pydicom import Dataset, uid

from pcadtool.delivery.forms.common import Naming, code, identify, name_of, point_text
from pcadtool.results.headers import item
from pcadtool.results.names import written_name

_GEOMETRIC_PURPOSE = "130400"
_REGION_TEMPLATES, _PLAIN_TEMPLATE = ("1410", "1411"), "1501"


def plain_report(report: Dataset, sop_class: str, naming: Naming) -> Dataset:
    """Turn `report` into an object of its own. Its 3D points become text, and its 3D outlines are left out."""
    _flatten(report)
    if sop_class == uid.EnhancedSRStorage:
        _context_to_modifiers(report)
    _refer_to_forms(report, sop_class, naming)
    original_uid = report.SOPInstanceUID
    return identify(report, sop_class, naming(original_uid, sop_class, 1), naming(original_uid, sop_class, 0))


def _refer_to_forms(parent: Dataset, sop_class: str, naming: Naming) -> None:
    """An archive that takes only this form has the earlier and the summed-up reports in this form too."""
    for reference in parent.get("ReferencedSOPSequence", ()):
        if reference.ReferencedSOPClassUID == uid.Comprehensive3DSRStorage:
            if "SeriesInstanceUID" in parent:  # each report is a series of its own
                parent.SeriesInstanceUID = naming(reference.ReferencedSOPInstanceUID, sop_class, 0)
            reference.ReferencedSOPInstanceUID = naming(reference.ReferencedSOPInstanceUID, sop_class, 1)
            reference.ReferencedSOPClassUID = sop_class
    for element in parent:
        for child in element.value if element.VR == "SQ" else ():
            _refer_to_forms(child, sop_class, naming)


def _context_to_modifiers(parent: Dataset) -> None:
    """Enhanced SR allows observation context under containers only. Elsewhere a text or code can modify its item."""
    for child in parent.get("ContentSequence", ()):
        _context_to_modifiers(child)
        if child.get("RelationshipType") == "HAS OBS CONTEXT" and parent.ValueType != "CONTAINER":
            child.RelationshipType = "HAS CONCEPT MOD"
            if child.ValueType == "PNAME":
                child.ValueType, child.TextValue = "TEXT", written_name(child.PersonName)
                del child.PersonName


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
