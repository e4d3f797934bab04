"""Which model does which part of a job."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.errors import InputError, ModelError, UsageError
from pcadtool.inputs.cohorts.table import MAP_COLUMN
from pcadtool.methods import IMPORTED, KINDS, METHODS, Kind
from pcadtool.models.loader import Model, bundled_model, load_model
from pcadtool.pipeline.job import Job

if TYPE_CHECKING:
    import SimpleITK as sitk

    from pcadtool.geometry import Array
    from pcadtool.inputs.cases import Case

_DEFAULTS = {"anatomy": "anatomy", "MRI": "default", "slides": "slide-default"}


def anatomy_model(job: Job, *, divides: bool = False) -> Model:
    """`divides` asks for one that can divide a given gland into zones, which an imported model cannot."""
    given = _given(job).get("anatomy")
    return given if given and not (divides and given.method in IMPORTED) else bundled_model("anatomy")


def detector_model(job: Job, kind: Kind) -> Model:
    """Return the detector for `MRI` or `slides`. One that was asked for is never quietly swapped for another."""
    given = _given(job)
    given.pop("anatomy", None)
    if job.method and job.method != "default":
        given.setdefault(METHODS[job.method].kind, bundled_model(job.method))
    if given and kind not in given:
        (model,) = given.values()
        raise InputError(f"model {model.name} is not for {kind}; leave out --method and --model, or add one for {kind}")
    return given.get(kind) or bundled_model(_DEFAULTS[kind])


def given_map(case: Case, job: Job, kind: Kind) -> Path | sitk.Image | Array | None:
    """Return the map that takes the detector's place. Neither is ever quietly used instead of the other."""
    cell = case.path(MAP_COLUMN)
    if cell and job.probability is not None:
        raise InputError("its row names a `probability`, and so does --probability; give only one")
    source = cell or job.probability
    if source is not None and (kind in _given(job) or (job.method and job.method != "default")):
        raise InputError("a map is given, and so is a detector; leave out either the map, or --method and --model")
    return source


def check_models(job: Job) -> None:
    """Refuse a bad model once, before any case is read."""
    for kind, model in _given(job).items():
        if kind != "anatomy" and job.command != "detect":
            raise UsageError(
                f"model {model.name} detects cancer; `{job.command}` takes one trained with --method anatomy"
            )
        if job.method and kind == METHODS[job.method].kind and job.method != model.method:
            raise UsageError(f"model {model.name} is of method {model.method}; give --method or --model, not both")


def models_in_use(job: Job) -> list[str]:
    """Return the checksums of the models that were given. The bundled ones change only with the version."""
    return sorted(model.digest for model in _given(job).values())


def imported_models(job: Job) -> list[Model]:
    return [model for model in _given(job).values() if model.method in IMPORTED]


def _given(job: Job) -> dict[Kind, Model]:
    models: dict[Kind, Model] = {}
    for model in map(load_model, job.models):
        if model.method not in KINDS:
            raise ModelError(f"model {model.name} uses the unknown method {model.method}; upgrade pcadtool")
        if (other := models.setdefault(KINDS[model.method], model)) is not model:
            raise UsageError(f"models {other.name} and {model.name} do the same job; give --model only one of them")
    return models
