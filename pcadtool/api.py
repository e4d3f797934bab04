"""The Python interface: one case at a time, through the code that the command runs."""

from __future__ import annotations

import numbers
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import cast

import SimpleITK as sitk

from pcadtool.batch.summary import update_summary
from pcadtool.errors import InputError, PcadError, UsageError, as_expected_errors
from pcadtool.geometry import Array
from pcadtool.inputs.cases import Case
from pcadtool.inputs.cohorts import cells
from pcadtool.inputs.cohorts.table import MISSING
from pcadtool.inputs.studies import load_study
from pcadtool.inputs.volumes.in_memory import Images, images_read, origin_of, study_of
from pcadtool.methods import BUNDLED_DETECTORS
from pcadtool.mri.nnunet.channels import scanner_images
from pcadtool.pipeline.case import one_case, read_for_detection
from pcadtool.pipeline.job import EXPORTS, PLANS, RANGES, SCHEMES, Job
from pcadtool.pipeline.models import check_models
from pcadtool.pipeline.mri import detection
from pcadtool.pipeline.work import Stopwatch
from pcadtool.results import patient, volumes
from pcadtool.results import result as records
from pcadtool.store import stored
from pcadtool.store.publishing import write_result

__all__ = ["Images", "MriResult", "PcadError", "Result", "SlideResult", "detect", "load", "read"]
AnyPath = str | os.PathLike[str]


class Result(records.Result):
    """What every result can do. The records know no files, so writing and showing are added here."""

    def write(self, out: AnyPath) -> Path:
        """Write `out/<case>/` as the command does, and return that folder."""
        with as_expected_errors():
            folder = write_result(self, *_paths([out]))
            update_summary(folder.parent)
            return folder

    def _repr_png_(self) -> bytes | None:
        """Show the key image in Jupyter."""
        from pcadtool.outputs.preview import preview

        return preview(self)


class MriResult(records.MriResult, Result):
    """An MRI's findings and maps."""


class SlideResult(records.SlideResult, Result):
    """A slide's findings and map."""


class PatientResult(patient.PatientResult, Result):
    """What `combine` wrote."""


class AnatomyResult(volumes.AnatomyResult, Result):
    """What `segment` wrote."""


class MapsResult(volumes.MapsResult, Result):
    """What `maps` wrote."""


class HistologyResult(volumes.HistologyResult, Result):
    """What `map-histology` wrote."""


def _public(record: records.Result) -> Result:
    kind = next(kind for kind in Result.__subclasses__() if issubclass(kind, type(record)))
    return kind(**{field.name: getattr(record, field.name) for field in fields(record)})


def detect(
    source: AnyPath | Sequence[AnyPath] | Images,
    *,
    method: str | None = None,
    model: AnyPath | Sequence[AnyPath] = (),
    probability: AnyPath | sitk.Image | Array | None = None,
    threshold: float | None = None,
    sections: str = "pirads",
    t2w: int | None = None,
    adc: int | None = None,
    hbv: int | None = None,
    zones: AnyPath | None = None,
    cohort_zones: bool = False,
    kinetics: bool = False,
    secondary_capture: bool = False,
    plan: str | None = None,
    export: str | Sequence[str] = (),
    psa: float | None = None,
    age: float | None = None,
    treated: bool | str = False,
    mpp: float | None = None,
    patient: str = "",
    accession: str = "",
    specimen: str = "",
    biopsy_site: str = "",
    cores: int | None = None,
) -> MriResult | SlideResult:
    """Find cancer in one case. Nothing is written until `Result.write` is called.

    Parameters
    ----------
    source
        A folder, zip, slide or cohort that holds one case, or images in memory.
    probability
        Another model's map: a path, a SimpleITK image, or an array on the T2w's voxels or across the slide.
    method, model, sections, ...
        The options of `pcadtool detect`, by the same names.

    Raises
    ------
    PcadError
        With the line that the command would print.
    """
    job = Job(
        "detect",
        method=method,
        models=_paths(model or ()),
        probability=_paths([probability])[0] if isinstance(probability, str | os.PathLike) else probability,
        threshold=_number("threshold", threshold),
        sections=sections,
        series=_series(t2w, adc, hbv),
        zones=None if zones is None else _paths([zones])[0],
        cohort_zones=_flag("cohort_zones", cohort_zones),
        kinetics=_flag("kinetics", kinetics),
        secondary_capture=_flag("secondary_capture", secondary_capture),
        plan=plan,
        export=tuple(
            sorted({name.strip() for name in (export.split(",") if isinstance(export, str) else export or ())})
        ),
        psa=_number("psa", psa),
        age=_number("age", age),
        treated=_flag("treated", treated),
        mpp=_number("mpp", mpp),
        patient=str(patient or ""),
        accession=str(accession or ""),
        specimen=str(specimen or ""),
        biopsy_site=biopsy_site or "",
        cores=None if (count := _number("cores", cores)) is None else int(count),
    )
    _check_choices(job)
    with as_expected_errors():
        check_models(job)
        origin = origin_of(source) if isinstance(source, Images) else None
        if isinstance(source, Images) and not origin:
            case = Case(
                str(source.case), {name: text for name in ("patient", "accession") if (text := getattr(job, name))}
            )
            record: records.Result = detection(case, job, study_of(source)).compute(Stopwatch())
        else:
            case = origin.case if origin else one_case(_paths(cast(Sequence[AnyPath], source)))
            job = replace(job, series=origin.series | job.series) if origin else job
            record = read_for_detection(case, job).compute(Stopwatch())
            case.check_unchanged()
        return cast("MriResult | SlideResult", _public(record))


def read(
    source: AnyPath | Sequence[AnyPath], *, t2w: int | None = None, adc: int | None = None, hbv: int | None = None
) -> Images:
    """Return one study's sorted images, with ADC in µm²/s. The keywords name series, as in `detect`.

    While they are unchanged, `detect` takes them for their study, and so can write DICOM.
    """
    with as_expected_errors():
        case, series = one_case(_paths(source)), _series(t2w, adc, hbv)
        if "slide" in case.columns:
            raise InputError("`read` is for MRI; open a slide with OpenSlide, and give its path to `detect`")
        volumes, adc_factor = scanner_images(load_study(case, series)[0], ("t2w", "adc", "hbv"))
        volumes["adc"] = volumes["adc"].with_array(volumes["adc"].array * adc_factor)
        return images_read(volumes, case, series)


def _series(t2w: int | None, adc: int | None, hbv: int | None) -> dict[str, int]:
    return {role: number for role, number in (("t2w", t2w), ("adc", adc), ("hbv", hbv)) if number is not None}


def load(folder: AnyPath) -> Result:
    """Open a result that any release wrote. It has its findings and maps, but not the source images."""
    with as_expected_errors():
        return _public(stored.load(*_paths([folder])))


def _paths(paths: AnyPath | Sequence[AnyPath]) -> tuple[Path, ...]:
    try:
        return tuple(Path(path).absolute() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths))
    except TypeError as error:
        raise UsageError("an argument is not a path; give a path, or images as pcadtool.Images") from error


def _flag(name: str, value: object) -> bool:
    """Read a switch as a cohort's cell is read, since "no" and a table's NaN are true in Python."""
    text = "" if value is None else str(value).strip()
    row = {} if text in MISSING else {name: text}
    try:
        return bool(cells.treated(row) if name == "treated" else cells.yes_or_no(row, name))
    except InputError as error:
        raise UsageError(f"{name} is {value!r}; give True or False") from error


def _number(name: str, value: float | None) -> float | None:
    low, high = RANGES[name]
    if value is not None and not (isinstance(value, numbers.Real) and low <= value <= high):
        raise UsageError(f"{name} is {value!r}; give a number from {low:g} to {high:g}")
    return None if value is None else float(value)


def _check_choices(job: Job) -> None:
    for name, values, choices in (
        ("method", [job.method], BUNDLED_DETECTORS),
        ("sections", [job.sections or ""], SCHEMES),
        ("plan", [job.plan], PLANS),
        ("export", job.export, EXPORTS),
    ):
        if unknown := [value for value in values if value is not None and value not in choices]:
            raise UsageError(f"{name} is {unknown[0]!r}; choose from {', '.join(choices)}")
    if job.zones and job.cohort_zones:
        raise UsageError("zones and cohort_zones both name a mask; give one of them")
