"""A report as Secondary Capture pages, for archives that take no Structured Report."""

from __future__ import annotations

import base64
import importlib.resources
import io
from collections.abc import Iterator, Sequence
from html.parser import HTMLParser
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset, uid

from pcadtool.delivery.forms.common import EQUIPMENT, PATIENT_AND_STUDY, Naming, copied, identify
from pcadtool.delivery.forms.report_text import Paragraph, paragraphs, verification
from pcadtool.results.terms import REVIEWED_NOTICE

_WIDTH_PX, _HEIGHT_PX, _MARGIN_PX, _INDENT_PX = 1024, 1280, 24, 28
_FONT_PX, _LINE_PX = 17, 23
_TEXT, _HEADING, _QUIET = "white", (255, 214, 102), (170, 170, 170)
_DATES = ("InstanceCreationDate", "InstanceCreationTime", "ContentDate", "ContentTime")


class _Line(NamedTuple):
    text: str
    colour: str | tuple[int, int, int] = _TEXT
    indent_px: int = 0


def report_pictures(report: Dataset, conclusion: str, html: str, naming: Naming) -> list[Dataset]:
    """Return one series: pages with all that the report says, then the pictures of `html`, which may be empty."""
    # Pillow's own font lacks accented letters, which readers' names have.
    typeface = importlib.resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    font = ImageFont.truetype(str(typeface), _FONT_PX, layout_engine=ImageFont.Layout.BASIC)
    head = [
        *_wrapped(_Line(conclusion[:1].upper() + conclusion[1:], _HEADING), font),
        *_wrapped(_Line(f"{REVIEWED_NOTICE} {verification(report)}", _QUIET), font),
        _Line(""),
    ]
    room = (_HEIGHT_PX - 2 * _MARGIN_PX) // _LINE_PX - len(head) - 1
    bodies: list[tuple[list[_Line], Image.Image | None]]
    bodies = [(lines, None) for lines in _paginated(paragraphs(report), font, room)]
    figures = _Figures(html).found
    bodies += [(list(_wrapped(_Line(caption), font)), picture) for caption, picture in figures]
    source = f"{report.SeriesDescription}, version {report.SoftwareVersions}"
    captures = []
    for number, (lines, picture) in enumerate(bodies, 1):
        page = _page(head + lines, picture, f"{source}. Page {number} of {len(bodies)}.", font)
        # Viewers split a series whose images differ in size or colour.
        captures.append(_capture(report, page if figures else page.convert("L"), number, naming))
    return captures


class _Figures(HTMLParser):
    """The pictures of a report page, each with the heading above it and its description."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.found: list[tuple[str, Image.Image]] = []
        self._heading, self._in_heading = "", False
        self.feed(html)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        source, description = (dict(attrs).get(name) or "" for name in ("src", "alt"))
        if tag in ("h2", "h3"):
            self._heading, self._in_heading = "", True
        elif tag == "img" and source.startswith(("data:image/png;", "data:image/jpeg;", "data:image/webp;")):
            picture = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
            parts = (self._heading, "" if description in self._heading else description)
            self.found.append((". ".join(filter(None, parts)), picture))

    def handle_endtag(self, tag: str) -> None:
        self._in_heading &= tag not in ("h2", "h3")

    def handle_data(self, data: str) -> None:
        if self._in_heading:
            self._heading += data


def _wrapped(line: _Line, font: ImageFont.FreeTypeFont) -> Iterator[_Line]:
    room_px, text = _WIDTH_PX - 2 * _MARGIN_PX - line.indent_px, " ".join(line.text.split())
    while text:
        end = min(len(text), room_px * 4 // _FONT_PX)  # no letter is narrower than a quarter of its height
        while font.getlength(text[:end]) > room_px:
            end = space if (space := text.rfind(" ", 0, end)) > 0 else end - 1
        yield line._replace(text=text[:end])
        text = text[end:].lstrip()


def _paginated(texts: Sequence[Paragraph], font: ImageFont.FreeTypeFont, room: int) -> list[list[_Line]]:
    """Keep each paragraph on one page where it fits, so that no figure is read under another's heading."""
    pages: list[list[_Line]] = [[]]
    for heading, lines in texts:
        title = list(_wrapped(_Line(heading, _HEADING), font))
        body = [part for line in lines for part in _wrapped(_Line(line, indent_px=_INDENT_PX), font)]
        step = max(room - len(title), 1)
        for start in range(0, len(body), step):
            block = title + body[start : start + step]
            if pages[-1] and len(pages[-1]) + len(block) > room:
                pages.append([])
            pages[-1] += [*block, _Line("")]
    return pages


def _page(lines: Sequence[_Line], picture: Image.Image | None, foot: str, font: ImageFont.FreeTypeFont) -> Image.Image:
    page = Image.new("RGB", (_WIDTH_PX, _HEIGHT_PX))
    draw = ImageDraw.Draw(page)
    for number, line in enumerate(lines):
        draw.text((_MARGIN_PX + line.indent_px, _MARGIN_PX + number * _LINE_PX), line.text, line.colour, font)
    if picture:
        top_px = _MARGIN_PX + (len(lines) + 1) * _LINE_PX
        picture.thumbnail((_WIDTH_PX - 2 * _MARGIN_PX, _HEIGHT_PX - top_px - _MARGIN_PX - _LINE_PX))
        page.paste(picture, (_MARGIN_PX, top_px))
    draw.text((_MARGIN_PX, _HEIGHT_PX - _MARGIN_PX), foot, _QUIET, font, "ls")
    return page


def _capture(report: Dataset, page: Image.Image, number: int, naming: Naming) -> Dataset:
    image = copied(report, (*PATIENT_AND_STUDY, *EQUIPMENT, *_DATES, "SeriesNumber", "SeriesDescription"))
    image.Modality, image.ConversionType, image.ImageType = "OT", "SYN", ["DERIVED", "SECONDARY"]
    image.InstanceNumber, image.PatientOrientation, image.BodyPartExamined = number, "", "PROSTATE"
    image.BurnedInAnnotation = "YES"  # the text can name a specimen, a date or a reader
    image.Columns, image.Rows = page.size
    image.SamplesPerPixel, image.PhotometricInterpretation = (3, "RGB") if page.mode == "RGB" else (1, "MONOCHROME2")
    if page.mode == "RGB":
        image.PlanarConfiguration = 0
    image.BitsAllocated, image.BitsStored, image.HighBit, image.PixelRepresentation = 8, 8, 7, 0
    image.add_new("PixelData", "OB", page.tobytes())
    form, original_uid = uid.SecondaryCaptureImageStorage, report.SOPInstanceUID
    return identify(image, form, naming(original_uid, form, number), naming(original_uid, form, 0))
