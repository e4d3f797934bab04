"""The table of objects in docs/conformance.md. `python -m tests.delivery.test_conformance` writes it anew."""

import re
from pathlib import Path

from pydicom import uid

from pcadtool.cli.send import KIND_NAMES
from pcadtool.delivery.kinds import KEY_OBJECT_SELECTION, KINDS
from pcadtool.outputs.table import WRITERS

PAGE = Path(__file__).parents[2] / "docs/conformance.md"
KIND_OF = {sop_class: kind for kind, classes in KINDS.items() for sop_class in classes}
DICOM_WRITERS = [writer for writer in WRITERS if writer.sop_class]


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def name(sop_class):
    return uid.UID(sop_class).name.removesuffix(" Storage")


def current_page():
    files = [
        (
            writer.kind.__name__.removesuffix("Result").replace("Mri", "MRI"),
            f"`{writer.name.format('*')}`",
            name(writer.sop_class),
            writer.content,
        )
        for writer in DICOM_WRITERS
    ]
    classes = [(name(sop_class), sop_class, f"`{kind}`") for sop_class, kind in KIND_OF.items()]
    classes.append((name(KEY_OBJECT_SELECTION), KEY_OBJECT_SELECTION, "sent by `--withdraw`"))
    page = PAGE.read_text()
    for header, rows in {
        ("Result", "File", "SOP class", "Content"): files,
        ("SOP class", "UID", "Kind"): classes,
    }.items():
        page, count = re.subn(rf"(?m)^\| {header[0]} \| {header[1]} \|.*\n(\|.*\n)*", table(header, rows), page)
        assert count == 1
    return page


def test_the_page_is_current():
    assert PAGE.read_text() == current_page(), "run `python -m tests.delivery.test_conformance`"


def test_every_dicom_file_has_a_kind_to_pick_it_by():
    assert {writer.sop_class for writer in DICOM_WRITERS} <= KIND_OF.keys()
    assert tuple(KINDS) == KIND_NAMES


if __name__ == "__main__":
    PAGE.write_text(current_page())
