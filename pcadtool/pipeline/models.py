"""Which model does which part of a job."""

from pcadtool.errors import UsageError
from pcadtool.models.loader import Model, bundled_model, load_model
from pcadtool.pipeline.job import Job


def anatomy_model(job: Job) -> Model:
    return _given(job, anatomy=True) or bundled_model("anatomy")


def detector_model(job: Job) -> Model:
    model = _given(job, anatomy=False)
    if model and job.method not in (None, model.method):
        raise UsageError(f"model {model.name} is of method {model.method}; give --method or --model, not both")
    return model or bundled_model(job.method or "default")


def check_models(job: Job) -> None:
    """Refuse a bad model once, before any case is read."""
    anatomy_model(job)
    if job.command == "detect":
        detector_model(job)
    elif model := _given(job, anatomy=False):
        raise UsageError(f"model {model.name} detects cancer; `{job.command}` takes one trained with --method anatomy")


def _given(job: Job, *, anatomy: bool) -> Model | None:
    models = [model for model in map(load_model, job.models) if (model.method == "anatomy") == anatomy]
    if len(models) > 1:
        raise UsageError(f"models {models[0].name} and {models[1].name} do the same job; give --model only one of them")
    return models[0] if models else None
