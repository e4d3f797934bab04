"""Correct a result of `detect`, and sign it. With no edits, it is signed as it is. Numbers never change, saying a thing
twice changes nothing, and the value `none` takes a statement back. Every file is written again, and the Structured
Reports are marked as verified. What the model said, and every earlier review, is kept. Options that are left out stay
as they were given to `detect`."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pcadtool.cli import options
from pcadtool.cli.eval import add_lesion_segments
from pcadtool.errors import UsageError, as_expected_errors
from pcadtool.pipeline.job import PLANS, UNCHANGED
from pcadtool.results.section_statements import FEATURES

if TYPE_CHECKING:
    from pcadtool.pipeline.review.edits import Edits

SUMMARY = "correct a result, and sign it"
EXAMPLES = """\
pcadtool review out/CASE --reader "Doe^Jane" --drop 2 --scores 1=4/4/+ --plan transperineal
pcadtool review out/CASE --reader "Doe^Jane" --keep 2 --add outline.seg.nrrd
pcadtool review out/CASE --edits edits.json
pcadtool review out/SLIDE --reader "Roe^Kim" --gleason 1=3+4,2=benign"""

_NONE = "none"
_REMOVABLE = ("psa", "age", "treated", "biopsy-site", "export", "secondary-capture")
_PRESENCE = ("absent", "equivocal", "present")
_STRETCH = r"(?:(\d{1,3}):)?(\d{1,3}(?:\.\d{1,3})?)-(\d{1,3}(?:\.\d{1,3})?)"


def _stretches(text: str) -> list[dict[str, float]]:
    found = re.findall(_STRETCH, text)
    return [{"level": int(level or 1), "from_mm": float(start), "to_mm": float(end)} for level, start, end in found]


def _scores(text: str) -> dict[str, Any]:
    t2w, dwi, *dce = text.split("/")
    return {"t2w": int(t2w), "dwi": None if dwi == "x" else int(dwi), "dce": dce[0] if dce else None}


class _Numbered(NamedTuple):
    """An option that states something of lesions or sections, as N=VALUE,..."""

    option: str
    group: str  # of the edits
    statement: str
    form: str
    meaning: str
    pattern: str = r"[^=]+"
    value: Callable[[str], object] = str


# fmt: off
_NUMBERED = (
    _Numbered("category", "lesions", "category", "N=C", "give lesions a PI-RADS category of 1 to 5", r"-?\d{1,6}", int),
    _Numbered(
        "scores", "lesions", "scores", "N=T2W/DWI/DCE",
        "give PI-RADS scores, such as 1=3/4/+ or 2=2/4, and X for inadequate DWI; the category follows",
        r"\d/[\dx](/[+-])?", _scores,
    ),
    _Numbered(
        "extension", "lesions", "extension", "N=WORD", f"extraprostatic extension is {', '.join(_PRESENCE)}",
        "|".join(_PRESENCE),
    ),
    _Numbered(
        "lesion-zone", "lesions", "zone", "N=ZONE", "a lesion is peripheral or transition, whatever was measured",
        "peripheral|transition",
    ),
    _Numbered("gleason", "sections", "gleason", "N=3+4", "give a slide's cores a Gleason score, or benign or asap"),
    _Numbered(
        "stretches", "sections", "stretches", "N=FROM-TO+...",
        "where cancer lies along a core, in mm on the page's ruler, such as 1=0.5-2+4-6; 2:4-6 is on its second level",
        rf"{_STRETCH}(?:\+{_STRETCH})*", _stretches,
    ),
    _Numbered("pattern-4", "sections", "pattern_4_percent", "N=PERCENT", "the share of pattern 4", r"\d{1,3}", int),
    *(
        _Numbered(name.replace("_", "-"), "sections", name, "N=WORD", f"{words} is absent or present", "absent|present")
        for name, words in FEATURES.items()
    ),
)
# fmt: on
_SPREAD = {
    "seminal_vesicles": "invasion of the seminal vesicles",
    "nodes": "suspicious lymph nodes",
    "bones": "suspicious lesions of bone",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs=1, type=Path, metavar="RESULT", help="a result's folder or, with -o, what `detect` was given"
    )
    options.add_output(parser, required=False)
    parser.add_argument("--reader", metavar="NAME", help="who signs (default: the reader whom --edits names)")
    parser.add_argument("--organisation", metavar="NAME", help="theirs (default: the images' institution)")
    parser.add_argument("--edits", type=Path, metavar="FILE", help="the edits that report.html has saved")
    for name, meaning in (
        ("drop", "remove these lesions or regions"),
        ("keep", "take back a drop, or accept a candidate"),
    ):
        _add_list(parser, name, "N", r"(\d{1,6})()", meaning)
    for each in _NUMBERED:
        _add_list(parser, each.option, each.form, rf"(\d{{1,6}})=({_NONE}|{each.pattern})", each.meaning)
    for name, meaning in (
        ("lesions", "all the outlines, as SEG, RTSTRUCT, NIfTI or Slicer file, or GeoJSON for a slide"),
        ("add", "more outlines, leaving the others"),
    ):
        parser.add_argument(f"--{name}", type=Path, metavar="MASK", help=meaning)
    add_lesion_segments(parser)
    for name, meaning in _SPREAD.items():
        parser.add_argument(f"--{name.replace('_', '-')}", choices=(*_PRESENCE, _NONE), help=meaning)
    parser.add_argument(
        "--study-category", choices=(*"12345", _NONE), help="the PI-RADS category of a study without lesions"
    )
    parser.add_argument("--indication", metavar="TEXT", help="why the MRI was made; an empty text takes it back")
    parser.add_argument("--comment", metavar="TEXT", help="for the report; an empty text takes it back")
    options.add_detection(parser, plans=(*PLANS, _NONE))
    options.add_case_details(parser)
    options.add_zones(parser)
    parser.add_argument(
        "--without",
        choices=_REMOVABLE,
        action="append",
        default=[],
        metavar="OPTION",
        help=f"take back an option that was given earlier: {', '.join(_REMOVABLE)}; may be repeated",
    )
    parser.set_defaults(sections=None)


def run(arguments: argparse.Namespace) -> int:
    from pcadtool.cli.cases import archive_of, conclude, job_of
    from pcadtool.cli.terminal import report
    from pcadtool.pipeline.case import one_case
    from pcadtool.pipeline.review.edits import Edits, Request, read_edits
    from pcadtool.pipeline.review.locating import result_of
    from pcadtool.pipeline.review.run import review_result
    from pcadtool.store.manifest import read_manifest

    edits = (read_edits(arguments.edits) if arguments.edits else Edits()).with_more(_edits_of(arguments))
    masks = {"mask": arguments.lesions, "added": arguments.add, "lesion_segments": tuple(arguments.lesion_segments)}
    request = Request.of(edits, arguments.reader or "", arguments.organisation or "", **masks)
    folder, case = _own_folder(arguments.inputs[0], arguments.out), None
    given = _given_options(arguments)
    arguments.out, arguments.plan = folder or arguments.out, None if arguments.plan == _NONE else arguments.plan
    job, archive = job_of("detect", arguments), archive_of(arguments)
    with as_expected_errors():
        if folder is None:
            own = read_manifest(job.out)
            case = one_case(arguments.inputs, named=own.identity.case if own and own.identity else edits.case)
            folder, case = result_of(case, job, edits.revision)
        outcome, outlines, changes, standing = review_result(folder, request, job, given, case)
    report(f"{outcome.folder}: {outcome.message}{', unchanged' * (outcome.status == UNCHANGED)}")
    for label, lines in (("mask", outlines), ("changed", changes or ["nothing"]), ("now", standing)):
        for line in lines:
            report(f"  {label}: {line}")
    return conclude([outcome], folder.parent, archive)


def _given_options(arguments: argparse.Namespace) -> set[str]:
    """An option that is taken back counts as given, with its default."""
    given = {name for name, value in vars(arguments).items() if value is not None and value is not False}
    for option in dict.fromkeys(arguments.without):
        if (name := option.replace("-", "_")) in given:
            raise UsageError(f"--{option} is given, and also taken back; choose one")
        given.add(name)
    return given | ({"series"} if options.series_overrides(arguments) else set())


def _own_folder(path: Path, out: Path | None) -> Path | None:
    """Return the result that a path names, or None if it is an input."""
    from pcadtool.store.stored import result_folder

    folder = result_folder(path)
    if folder is None and out is None:
        raise UsageError(
            "this is not the folder of a result; name that, or give -o the folder that `detect` wrote into"
        )
    if folder and out and out.resolve() not in (folder.resolve(), folder.resolve().parent):
        raise UsageError("a result is signed where it lies; leave out -o")
    return folder.resolve() if folder else None


def _edits_of(arguments: argparse.Namespace) -> Edits:
    from pcadtool.pipeline.review.edits import Edits

    groups: dict[str, dict[int, dict[str, Any]]] = {"lesions": {}, "sections": {}}
    for each in _NUMBERED:
        pairs = getattr(arguments, each.option.replace("-", "_"))
        if len(dict(pairs)) < len(set(pairs)):
            raise UsageError(f"--{each.option} gives one number two values; keep one")
        for number, text in pairs:
            groups[each.group].setdefault(number, {})[each.statement] = None if text == _NONE else each.value(text)
    lesions = groups["lesions"]
    for number, _ in arguments.keep:
        lesions.setdefault(number, {})["kept"] = True
    for number in {number for number, _ in arguments.drop}:
        if any(lesions.setdefault(number, {}).values()):
            raise UsageError(f"lesion {number} is dropped, and also kept or scored; choose one")
        lesions[number]["kept"] = False
    overall = {name: text for name in ("indication", "comment") if (text := getattr(arguments, name)) is not None}
    overall |= {name: None if word == _NONE else word for name in _SPREAD if (word := getattr(arguments, name))}
    if category := arguments.study_category:
        overall["category"] = None if category == _NONE else int(category)
    return Edits(overall=overall, lesions=lesions, sections=groups["sections"])


def _add_list(parser: argparse.ArgumentParser, name: str, form: str, pattern: str, meaning: str) -> None:
    def parse(text: str) -> list[tuple[int, str]]:
        parts = [re.fullmatch(pattern, x) for x in re.sub(r"\s*([=+,/])\s*", r"\1", text.strip().lower()).split(",")]
        if not all(parts):
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {form},...")
        return [(int(part[1]), part[2]) for part in parts if part]

    parser.add_argument(f"--{name}", type=parse, action="extend", default=[], metavar=f"{form},...", help=meaning)
