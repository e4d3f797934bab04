"""The SOP classes that we send, the kinds that users pick them by, and the forms that can stand in for a report."""

from pcadtool.results.provenance import derived_uid

_STORAGE = "1.2.840.10008.5.1.4.1.1"
COMPREHENSIVE_3D_SR, COMPREHENSIVE_SR, ENHANCED_SR = f"{_STORAGE}.88.34", f"{_STORAGE}.88.33", f"{_STORAGE}.88.22"
SEGMENTATION, PARAMETRIC_MAP, RT_STRUCTURE_SET = f"{_STORAGE}.66.4", f"{_STORAGE}.30", f"{_STORAGE}.481.3"
SECONDARY_CAPTURE, WHOLE_SLIDE, KEY_OBJECT_SELECTION = f"{_STORAGE}.7", f"{_STORAGE}.77.1.6", f"{_STORAGE}.88.59"
MR_IMAGE, ENCAPSULATED_PDF = f"{_STORAGE}.4", f"{_STORAGE}.104.1"

# In the order of sending: the findings first, and the largest objects last.
KINDS = {
    "sr": (COMPREHENSIVE_3D_SR, COMPREHENSIVE_SR, ENHANCED_SR),
    "pdf": (ENCAPSULATED_PDF,),
    "seg": (SEGMENTATION,),
    "pictures": (SECONDARY_CAPTURE,),
    "rtstruct": (RT_STRUCTURE_SET,),
    "overlay": (MR_IMAGE,),
    "map": (PARAMETRIC_MAP,),
    "slide": (WHOLE_SLIDE,),
}
CLASSES = tuple(sop_class for classes in KINDS.values() for sop_class in classes)
FORMS = (*KINDS["sr"], SECONDARY_CAPTURE)  # of a report, the best first


def forms_of(sop_class: str) -> tuple[str, ...]:
    """Return the SOP classes that an object can be sent as, starting with its own."""
    return FORMS[FORMS.index(sop_class) :] if sop_class in KINDS["sr"] else (sop_class,)


def form_uid(original_uid: str, form: str, number: int) -> str:
    """Return the UID of the nth object of a report's other form, or for 0 of its series. It never changes."""
    return derived_uid(original_uid, form, number)
