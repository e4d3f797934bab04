"""Random DICOM headers, written byte by byte, and what the header splitter must make of them."""

import contextlib
import io
import random
import struct
import warnings
import zlib

import pydicom
from pydicom import uid

from pcadtool.errors import InputError
from pcadtool.inputs.dicom.attributes import Attributes
from pcadtool.inputs.dicom.copied import dataset_of
from pcadtool.inputs.dicom.headers import open_header

SYNTAXES = (
    *(uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian),
    *(uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian),
)
WRAPPINGS = ("whole", "meta only", "preamble only", "bare")
# The character sets, a name in them, and its bytes.
NAMES = [
    ("ISO_IR 100", "Müller^Jörg", "Müller^Jörg".encode("latin-1")),
    ("ISO_IR 192", "王^小東", "王^小東".encode()),
    ("GB18030", "王^小东", "王^小东".encode("gb18030")),
    ("ISO_IR 13", "ﾔﾏﾀﾞ^ﾀﾛｳ", "ﾔﾏﾀﾞ^ﾀﾛｳ".encode("shift_jis")),
    ("ISO 2022 IR 13\\ISO 2022 IR 87", "ﾔﾏﾀﾞ=山田", "ﾔﾏﾀﾞ=".encode("shift_jis") + b"\x1b$B;3ED\x1b(J"),
    ("\\ISO 2022 IR 149", "Hong=홍^길동", b"Hong=\x1b$)C\xc8\xab^\x1b$)C\xb1\xe6\xb5\xbf"),
    ("\\ISO 2022 IR 149", "홍^길동", "홍^길동".encode("euc_kr")),
    ("\\ISO 2022 IR 58", "Zhang=张", b"Zhang=\x1b$)A\xd5\xc5"),
]
_SPELLING_LENGTHS = [int.from_bytes(vr, "little") for vr in b"DA DS DT FD FL LO LT PN TM".split()]
_OPEN = 0xFFFF_FFFF


class Sample:
    """A valid file. `tree` holds its values by tag, with a list of such trees for a sequence."""

    def __init__(self, seed, syntax=None, wrapping=None):
        self.rng = rng = random.Random(seed)
        self.syntax = syntax or rng.choice(SYNTAXES)
        wrapping = wrapping or rng.choice(WRAPPINGS[:2] if self.syntax.is_deflated else WRAPPINGS)
        self.pydicom_reads_it = True
        explicit, order = not self.syntax.is_implicit_VR, "<" if self.syntax.is_little_endian else ">"
        sets, self.name, name = rng.choice(NAMES)
        self.tree, body = {}, b""
        for tag, vr, value in ((0x0008_0005, b"CS", sets.encode()), (0x0010_0010, b"PN", name)):
            self.tree[tag] = value + b" " * (len(value) % 2)
            tree, private = self._private((tag >> 16) + 1, explicit, order, 0)
            body += _element(tag, vr, self.tree[tag], explicit, order) + private
            self.tree |= tree
        body += _element(0x7FE0_0010, b"OW", rng.randbytes(8), explicit, order) * rng.randrange(2)
        if self.syntax.is_deflated:
            body = zlib.compress(body, 1, wbits=-15)
        meta = _element(0x0002_0010, b"UI", self.syntax.encode() + b"\0" * (len(self.syntax) % 2), True, "<")
        preamble = bytes(128) + b"DICM"
        self.content = dict(zip(WRAPPINGS, (preamble + meta, meta, preamble, b""), strict=True))[wrapping] + body

    def _private(self, group, explicit, order, depth):
        rng, tree, content = self.rng, {}, b""
        if not depth or rng.random() < 0.8:
            tree[group << 16 | 0x10] = b"ACME"
            content = _element(group << 16 | 0x10, b"LO", b"ACME", explicit, order)
        for number in sorted(rng.sample(range(0x1000, 0x1100), rng.randrange(5))):
            tag = group << 16 | number
            if depth < 4 and rng.random() < 0.4:
                tree[tag], element = self._sequence(tag, explicit, order, depth + 1)
            else:
                length = rng.choice([0, 2, 2 * rng.randrange(40), 2 * rng.randrange(40), rng.choice(_SPELLING_LENGTHS)])
                tree[tag] = rng.choice([rng.randbytes(length), bytes(length), b"\xff" * length])
                element = _element(tag, rng.choice([b"OB", b"UN", b"UT", b"LT", b"DA"]), tree[tag], explicit, order)
            # pydicom takes an item for explicit if its first length spells two capitals, "AA" or more.
            self.pydicom_reads_it &= explicit or bool(content) or len(element) < 0x4141
            content += element
        return tree, content

    def _sequence(self, tag, explicit, order, depth):
        rng, items, content = self.rng, [], b""
        unknown = explicit and rng.random() < 0.4
        inner_explicit, inner_order = (order == "<" and rng.random() < 0.2, "<") if unknown else (explicit, order)
        for _ in range(rng.randrange(3)):
            tree, item = self._private(0x0011, inner_explicit, inner_order, depth)
            is_open = rng.random() < 0.6
            items.append(tree)
            content += _element(0xFFFE_E000, b"", item, False, inner_order, _OPEN if is_open else None)
            content += _element(0xFFFE_E00D, b"", b"", False, inner_order) * is_open
        is_open = rng.random() < 0.6
        delimiter = _element(0xFFFE_E0DD, b"", b"", False, inner_order) * is_open
        element = _element(tag, b"UN" if unknown else b"SQ", content + delimiter, explicit, order, _OPEN * is_open)
        if inner_order != order:  # it is passed over whole, and pydicom cannot do even that
            self.pydicom_reads_it = False
            return content, element
        return items, element


def _element(tag, vr, value, explicit, order, length=None):
    head, length = struct.pack(f"{order}HH", *divmod(tag, 0x1_0000)), length or len(value)
    if not explicit:
        return head + struct.pack(f"{order}I", length) + value
    return (
        head + vr + struct.pack(order + ("2xI" if vr in (b"OB", b"OW", b"SQ", b"UN", b"UT") else "H"), length) + value
    )


def check_valid(sample):
    with warnings.catch_warnings(action="error"):
        header = open_header(io.BytesIO(sample.content)).header
        assert Attributes(header).text("PatientName") == sample.name
    assert header.syntax == sample.syntax
    elements = {tag: value for tag, value in header.elements.items() if tag >> 16 > 2}
    _check_tree(header, elements, sample.tree)
    if sample.pydicom_reads_it:
        with warnings.catch_warnings(action="ignore"):
            theirs = pydicom.dcmread(io.BytesIO(sample.content), force=True, stop_before_pixels=True)
        assert set(theirs.keys()) == elements.keys()
        for tag, value in elements.items():
            if (raw := theirs.get_item(tag, keep_deferred=True)).is_raw:
                assert value == (raw.value or b"")


def _check_tree(header, elements, tree):
    assert elements.keys() == tree.keys()
    for tag, value in tree.items():
        if isinstance(value, bytes):
            assert elements[tag] == value
        else:
            for item, expected in zip(header.items(elements[tag]), value, strict=True):
                _check_tree(header, item, expected)


def check_damaged(sample):
    """A cut file gives no false value, and no damage raises another error or a warning."""
    rng, content = sample.rng, bytearray(sample.content)
    whole = open_header(io.BytesIO(content)).header.elements
    with contextlib.suppress(InputError):
        cut = open_header(io.BytesIO(content[: rng.randrange(len(content))])).header.elements
        assert cut.items() <= whole.items()
    marks = [at for mark in (b"\xfe\xff", b"\x1b", b"ISO") if (at := content.find(mark, rng.randrange(300))) > 0]
    for _ in range(rng.randint(1, 4)):
        at = min(rng.choice([*marks, rng.randrange(len(content))]) + rng.randrange(12), len(content) - 1)
        content[at] = rng.choice([0, 255, 10, 27, rng.randrange(256)])
    # A file's own `open` turns zlib's error into ours.
    with warnings.catch_warnings(action="error"), contextlib.suppress(InputError, zlib.error):
        header = open_header(io.BytesIO(content)).header
        Attributes(header).text("PatientName")
        str(dataset_of(header))
        for value in header.elements.values():
            list(header.items(value))
