"""Options that several commands share."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcadtool.cli.send import add_send_only
from pcadtool.errors import UsageError
from pcadtool.methods import BUNDLED_DETECTORS, OUTSIDE_THRESHOLD
from pcadtool.pipeline.job import EXPORTS, PLANS, RANGES, SCHEMES

SERIES_ROLES = {"t2w": "axial T2w", "adc": "ADC map", "hbv": "high-b image"}


def number(kind: type[int] | type[float], low: float, high: float = math.inf) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if low <= (value := kind(text)) <= high and math.isfinite(value):
                return value
        except ValueError:
            pass
        limits = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
        raise argparse.ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number {limits}")

    return parse


def _exports(text: str) -> tuple[str, ...]:
    names = sorted({name.strip() for name in text.split(",")})
    if unknown := [name for name in names if name not in EXPORTS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not an export; choose from {', '.join(EXPORTS)}")
    return tuple(names)


def add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="INPUT", help="a folder in any layout, a zip, a slide, or a cohort CSV"
    )


def add_output(parser: argparse.ArgumentParser, *, required: bool = True) -> None:
    parser.add_argument("-o", "--out", type=Path, required=required, help="the folder that gets a subfolder per case")


def add_series(parser: argparse.ArgumentParser, *roles: str) -> None:
    for role in roles or SERIES_ROLES:
        parser.add_argument(f"--{role}", type=int, metavar="N", help=f"use series number N as the {SERIES_ROLES[role]}")


def series_overrides(arguments: argparse.Namespace) -> dict[str, int]:
    return {role: value for role in SERIES_ROLES if (value := getattr(arguments, role, None)) is not None}


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a model from `train` or `import-model`, in place of the bundled one of its kind; may be repeated",
    )


def add_sections(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sections", choices=SCHEMES, default="pirads", help="the biopsy scheme (default: pirads)")


def add_execution(parser: argparse.ArgumentParser) -> None:
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--jobs", type=number(int, 1, 1024), metavar="N", help="cases at a time (default: one per core)")
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on a Dask cluster that shares the folders")
    parser.add_argument(
        "--timeout",
        type=number(float, 0.1, 1e6),
        metavar="SECONDS",
        help="give up on a case after this long (default in a batch: 1800)",
    )


def add_resolution(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--mpp",
        type=number(float, *RANGES["mpp"]),
        metavar="UM",
        help="a slide's micrometres per pixel, in place of the file's own",
    )


def add_detection(parser: argparse.ArgumentParser, plans: tuple[str, ...] = PLANS) -> None:
    parser.add_argument(
        "--method", choices=BUNDLED_DETECTORS, help="a bundled method (default: default, for MRI and slides alike)"
    )
    add_model(parser)
    add_sections(parser)
    add_series(parser)
    add_execution(parser)
    add_resolution(parser)
    parser.add_argument("--kinetics", action="store_true", help="also read the DCE, and report each lesion's perfusion")
    parser.add_argument(
        "--secondary-capture", action="store_true", help="also write the key images and the diagram as DICOM pictures"
    )
    parser.add_argument("--plan", choices=plans, help="also plan the biopsy cores of an MRI, for this route")
    parser.add_argument(
        "--export",
        type=_exports,
        metavar="KIND,...",
        help=f"also write any of {', '.join(EXPORTS)}; a slide has only pdf",
    )
    parser.add_argument(
        "--send", metavar="TARGET", help="store results in an archive: dicom[s]://AET@HOST:PORT, or a DICOMweb URL"
    )
    add_send_only(parser)


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=number(float, *RANGES["threshold"]),
        metavar="P",
        help=f"report lesions from this probability (default: our model's own, or else {OUTSIDE_THRESHOLD})",
    )


def add_case_details(parser: argparse.ArgumentParser) -> None:
    """Add the options that describe one case. A cohort has a column for each."""
    for name in ("patient", "accession", "specimen"):
        parser.add_argument(f"--{name}", metavar="ID", help=f"the {name} identifier for a slide that is not DICOM")
    parser.add_argument(
        "--psa",
        type=number(float, *RANGES["psa"]),
        metavar="NG_ML",
        help="the PSA, for its density and the patient's risk",
    )
    parser.add_argument(
        "--age",
        type=number(float, *RANGES["age"]),
        metavar="YEARS",
        help="for the risk (default: from the images' header)",
    )
    parser.add_argument(
        "--treated",
        action="store_true",
        help="the patient had surgery, radiation, focal or hormonal therapy, or drugs that lower PSA: give no risk",
    )
    parser.add_argument("--biopsy-site", metavar="TEXT", help='where a slide\'s tissue was taken, such as "Right mid"')
    parser.add_argument("--cores", type=number(int, *RANGES["cores"]), metavar="N", help="how many cores a slide holds")


def add_zones(parser: argparse.ArgumentParser) -> None:
    masks = parser.add_mutually_exclusive_group()
    masks.add_argument(
        "--zones",
        type=Path,
        metavar="MASK",
        help="use this mask of the zones, or of the gland, in place of the network's",
    )
    masks.add_argument(
        "--cohort-zones", action="store_true", help="likewise, from each cohort row's `zones` or `gland`"
    )


def check_output(out: Path) -> None:
    blocker = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if not blocker.is_dir():
        raise UsageError(f"{blocker} is a file; give -o a folder")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{path} is not readable TOML ({error}); correct it") from error
