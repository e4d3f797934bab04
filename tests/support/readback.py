"""Read a result's files as another program would. Nothing here imports pcadtool."""

import csv
import json
from html.parser import HTMLParser

import numpy as np
import pydicom


def record(path):
    return json.loads(path.read_text())


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def segments(path):
    """Return, by a segment's label, the patient coordinates of its voxels."""
    dataset = pydicom.dcmread(path)
    shared = dataset.SharedFunctionalGroupsSequence[0]
    across, down = np.reshape(np.array(shared.PlaneOrientationSequence[0].ImageOrientationPatient, float), (2, 3))
    steps = np.array([down, across]) * np.array(shared.PixelMeasuresSequence[0].PixelSpacing, float)[:, None]
    found = {segment.SegmentNumber: [] for segment in dataset.SegmentSequence}
    frames = dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)
    for groups, frame in zip(dataset.PerFrameFunctionalGroupsSequence, frames, strict=True):
        (segment,) = groups.get("SegmentIdentificationSequence") or shared.SegmentIdentificationSequence
        corner = np.array(groups.PlanePositionSequence[0].ImagePositionPatient, float)
        found[segment.ReferencedSegmentNumber].append(corner + np.argwhere(frame) @ steps)
    return {segment.SegmentLabel: np.vstack(found[segment.SegmentNumber]) for segment in dataset.SegmentSequence}


def structures(path):
    """Return, by its name, each structure's points."""
    dataset = pydicom.dcmread(path)
    names = {roi.ROINumber: roi.ROIName for roi in dataset.StructureSetROISequence}
    return {
        names[roi.ReferencedROINumber]: np.vstack([np.reshape(c.ContourData, (-1, 3)) for c in roi.ContourSequence])
        for roi in dataset.ROIContourSequence
    }


def groups(path):
    """Return a Structured Report's groups by their tracking identifiers: each a list of (name, value, author).

    Items are flattened, and an author is the person whose observer context an item has.
    """
    found = {}
    for item in _walk(pydicom.dcmread(path)):
        if _name(item) == "Measurement Group":
            facts = [(_name(each), _value(each), _author(each)) for each in _walk(item)]
            found.setdefault(values(facts, "Tracking Identifier")[0], []).extend(facts)
    return found


def values(facts, name):
    return [value for own, value, _ in facts if own == name]


def _walk(item):
    for child in item.get("ContentSequence", ()):
        yield child
        yield from _walk(child)


def _name(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning if "ConceptNameCodeSequence" in item else ""


def _value(item):
    if "ConceptCodeSequence" in item:
        return item.ConceptCodeSequence[0].CodeMeaning
    if "MeasuredValueSequence" in item:
        return float(item.MeasuredValueSequence[0].NumericValue)
    if "ReferencedSOPSequence" in item:
        return item.ReferencedSOPSequence[0].get("ReferencedSegmentNumber")
    return item.get("TextValue") or item.get("GraphicData")


def _author(item):
    return next((str(child.PersonName) for child in item.get("ContentSequence", ()) if "PersonName" in child), None)


class Page(HTMLParser):
    """A page's visible `text`, its first heading with that one's class, and its tables' rows with their classes."""

    def __init__(self, path):
        super().__init__()
        self.text, self.heading, self.heading_class, self.rows, self._within = "", "", None, [], None
        self.feed(path.read_text())
        self.text, self.heading = (" ".join(text.split()) for text in (self.text, self.heading))

    def handle_starttag(self, tag, attrs):
        if tag == "h1" and self.heading_class is None:
            self.heading_class, self._within = dict(attrs).get("class") or "", tag
        elif tag in ("script", "style"):
            self._within = tag
        elif tag == "tr":
            self.rows.append({"class": dict(attrs).get("class") or "", "text": ""})
            self._within = tag

    def handle_endtag(self, tag):
        if tag in (self._within, "table"):
            self._within = None

    def handle_data(self, data):
        if self._within not in ("script", "style"):
            self.text += data
        if self._within == "h1":
            self.heading += data
        if self._within == "tr":
            self.rows[-1]["text"] += f" {data}"
