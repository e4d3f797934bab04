"""Lay a document out on A4 sheets. Each names its patient and has its number, in case it is read alone."""

from __future__ import annotations

import itertools
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence

from fpdf import FPDF, FontFace
from fpdf.fonts import TTFFont
from PIL import Image
from pydicom import Dataset

from pcadtool import __version__
from pcadtool.outputs.document import Block, Chapter, Document, Emphasis, Illustration, TextTable, printable
from pcadtool.outputs.pdf import fonts
from pcadtool.results.headers import text_of
from pcadtool.results.identity import iso_date
from pcadtool.results.names import written_name

_FAMILY = "text"
_MARGIN_MM, _GAP_MM, _PADDING_MM = 17.0, 2.0, 1.2
_TITLE_PT, _HEADING_PT, _TEXT_PT, _SMALL_PT = 15, 11, 9.5, 8
_LEADING = 1.35
_MAX_PICTURE_MM, _MIN_PIXELS_PER_MM = 110.0, 4.0
_HEADING_MM, _TABLE_START_MM = 10.0, 25.0
_MAX_CELL_LENGTH = 500  # a row cannot be higher than a page
_GREY, _SHADE = 90, 232
_PAGE_COUNT = "\ue000\ue000"  # stands for the number of pages; `printable` keeps it out of all other text
_BOX = "□"
_BOX_NOTE = f"{_BOX} stands for a character that no installed font has. The DICOM report holds it."
_ON_EVERY_SHEET = ("Patient", "Patient ID", "Accession", "Specimen", "Case")


def pdf(document: Document, header: Dataset | None) -> bytes:
    """`header` gives the patient's name and birth date. Volumes have none."""
    person = {}
    if header is not None:
        person["Patient"] = written_name(text_of(header, "PatientName"))
        person["Born"] = iso_date(text_of(header, "PatientBirthDate")) or ""
    facts = {label: value for label, value in person.items() if value} | document.all_facts
    sheets = _Sheets(document, facts)
    sheets.add_page()
    sheets.write_facts()
    for chapter in document.chapters:
        sheets.write_chapter(chapter)
    return bytes(sheets.output())


class _Sheets(FPDF):
    def __init__(self, document: Document, facts: Mapping[str, str]) -> None:
        super().__init__(format="A4")
        self._document, self._facts = document, facts
        self._load_fonts(set(printable("".join([*facts, *facts.values(), *_texts(document)]))) - {"\n"})
        self.set_margins(_MARGIN_MM, _MARGIN_MM - 5)
        self.set_auto_page_break(True, _MARGIN_MM + 3)
        self.c_margin = 0
        self.alias_nb_pages(_PAGE_COUNT)
        self.set_draw_color(170)
        self.set_title(document.title)
        self.set_creator(f"pcadtool {__version__}")
        self.set_lang("en")

    def header(self) -> None:
        facts = [(label, self._facts[label]) for label in _ON_EVERY_SHEET if label in self._facts]
        self._paragraph("  ·  ".join(f"{label}: {value}" for label, value in facts), _SMALL_PT, grey=True)
        self.line(self.l_margin, self.y - 1, self.w - self.r_margin, self.y - 1)
        self.ln(_GAP_MM)

    def footer(self) -> None:
        self.set_y(-_MARGIN_MM)
        self._use_font(_SMALL_PT, grey=True)
        line_mm = self.font_size * _LEADING
        self.cell(0, line_mm, self._legible(self._document.notice), new_x="LMARGIN", new_y="NEXT")
        self.cell(0, line_mm, f"Page {self.page_no()} of {_PAGE_COUNT}", new_x="LMARGIN")
        self.cell(0, line_mm, f"pcadtool {__version__}", align="R")

    def write_facts(self) -> None:
        self._paragraph(self._document.title, _TITLE_PT, bold=True)
        self._use_font(_TEXT_PT)
        rows = [[self._legible(text) for text in fact] for fact in self._facts.items()]
        label_mm = max(self.get_string_width(label) for label, _ in rows) + 3 * _GAP_MM
        self._rows(rows, [label_mm, self.epw - label_mm], first_row_as_headings=False, borders_layout="NONE")
        if self._undrawable:
            self._paragraph(_BOX_NOTE, _SMALL_PT, grey=True)

    def write_chapter(self, chapter: Chapter) -> None:
        blocks = list(filter(_has_content, chapter.blocks))
        pictures = {index: block.draw() for index, block in enumerate(blocks) if isinstance(block, Illustration)}
        heights_mm = [self._least_height_mm(block, pictures.get(index)) for index, block in enumerate(blocks)]
        if chapter.heading and blocks:  # it stays with its first picture, or else with its first block
            self._make_room(_HEADING_MM + sum(heights_mm[: min(pictures, default=0) + 1]))
            self.ln(_GAP_MM)
            self._paragraph(chapter.heading, _HEADING_PT, bold=True)
        for index, block in enumerate(blocks):
            self._make_room(heights_mm[index])
            if isinstance(block, TextTable):
                self._table(block)
            elif isinstance(block, str):
                self._paragraph(block, _TEXT_PT, bold=isinstance(block, Emphasis))
            else:
                self.image(pictures[index], None, None, *self._size_mm(pictures[index]))
                self.ln(1)
                self._paragraph(block.caption, _SMALL_PT, grey=True)

    def _least_height_mm(self, block: Block, picture: Image.Image | None) -> float:
        """Return about how much of a block must be on one sheet."""
        if isinstance(block, TextTable):
            return _TABLE_START_MM
        self._use_font(_TEXT_PT)
        text = block if isinstance(block, str) else block.caption
        lines = 1 + int(self.get_string_width(self._legible(text)) / (0.95 * self.epw))
        return lines * self.font_size * _LEADING + _GAP_MM + (self._size_mm(picture)[1] if picture else 0)

    def _make_room(self, height_mm: float) -> None:
        if self.will_page_break(height_mm) and height_mm < 0.75 * self.eph:
            self.add_page()

    def _load_fonts(self, characters: set[str]) -> None:
        self.add_font(_FAMILY, "", fonts.REGULAR)
        self.add_font(_FAMILY, "B", fonts.BOLD)
        known = [font.cmap for font in self.fonts.values() if isinstance(font, TTFFont)]
        others, undrawable = fonts.fonts_for({c for c in characters if not all(ord(c) in cmap for cmap in known)})
        self._undrawable = str.maketrans(dict.fromkeys(undrawable, _BOX))
        for number, path in enumerate(others):
            self.add_font(f"other{number}", "", path)
        self.set_fallback_fonts([f"other{number}" for number in range(len(others))], exact_match=False)
        # Shaping is slow, and only scripts that join, stack or run from right to left need it.
        if any(unicodedata.bidirectional(c) in ("R", "AL") or unicodedata.category(c)[0] == "M" for c in characters):
            self.set_text_shaping(True, direction="ltr")

    def _use_font(self, size_pt: float, *, bold: bool = False, grey: bool = False) -> None:
        self.set_font(_FAMILY, "B" * bold, size_pt)
        self.set_text_color(_GREY * grey)

    def _legible(self, text: str) -> str:
        return printable(text).translate(self._undrawable)

    def _paragraph(self, text: str, size_pt: float, *, bold: bool = False, grey: bool = False) -> None:
        self._use_font(size_pt, bold=bold, grey=grey)
        self.multi_cell(0, self.font_size * _LEADING, self._legible(text), align="L", new_x="LMARGIN", new_y="NEXT")
        self.ln(_GAP_MM)

    def _table(self, table: TextTable) -> None:
        filled = zip(
            *(column for column in zip(table.headings, *table.rows, strict=True) if any(column[1:])), strict=True
        )
        rows = [[self._legible(cell) for cell in part] for row in filled for part in _parts(row)]
        self._use_font(_SMALL_PT, bold=True)
        widths_mm = self._column_widths_mm(rows)
        self._use_font(_SMALL_PT)
        style = FontFace(emphasis="B", fill_color=_SHADE)
        self._rows(rows, widths_mm, headings_style=style, borders_layout="HORIZONTAL_LINES", padding=(0.5, _PADDING_MM))

    def _rows(self, rows: Sequence[Sequence[str]], widths_mm: Sequence[float], **style: object) -> None:
        line_mm = self.font_size * _LEADING
        with self.table(rows, col_widths=widths_mm, line_height=line_mm, text_align="LEFT", v_align="TOP", **style):
            pass
        self.ln(_GAP_MM)

    def _column_widths_mm(self, rows: Sequence[Sequence[str]]) -> list[float]:
        """Give each column room for its longest word, and share out the rest by the length of its longest cell."""
        least, wanted = [], []
        for column in zip(*rows, strict=True):
            words = {word for cell in column for word in cell.split()}
            least.append(min(max(map(self.get_string_width, words), default=0), self.epw / 4) + 2 * _PADDING_MM + 0.5)
            wanted.append(min(self.get_string_width(max(column, key=len)), self.epw) + 2 * _PADDING_MM + 1 - least[-1])
        spare_mm, wanted = max(self.epw - sum(least), 0), [max(width, 1) for width in wanted]
        return [width + spare_mm * more / sum(wanted) for width, more in zip(least, wanted, strict=True)]

    def _size_mm(self, picture: Image.Image) -> tuple[float, float]:
        pixel_mm = min(self.epw / picture.width, _MAX_PICTURE_MM / picture.height, 1 / _MIN_PIXELS_PER_MM)
        return picture.width * pixel_mm, picture.height * pixel_mm


def _has_content(block: Block) -> bool:
    return bool(any(map(any, block.rows)) if isinstance(block, TextTable) else block)


def _parts(row: Sequence[str]) -> Iterator[Sequence[str]]:
    """Continue a very long cell in further rows."""
    cells = [textwrap.wrap(cell, _MAX_CELL_LENGTH) if len(cell) > _MAX_CELL_LENGTH else [cell] for cell in row]
    return itertools.zip_longest(*cells, fillvalue="")


def _texts(document: Document) -> Iterator[str]:
    yield from (document.title, document.notice)
    for chapter in document.chapters:
        yield chapter.heading
        for block in chapter.blocks:
            if isinstance(block, TextTable):
                yield from itertools.chain(block.headings, *block.rows)
            else:
                yield block if isinstance(block, str) else block.caption
