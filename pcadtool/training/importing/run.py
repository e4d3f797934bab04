"""The steps of `import-model`."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pcadtool.errors import ModelError, UsageError, reason
from pcadtool.methods import IMPORTED_ANATOMY, IMPORTED_DETECTOR
from pcadtool.models.card import Card
from pcadtool.models.loader import Model
from pcadtool.models.nnunet import Label, NnUNet
from pcadtool.models.progress import PROGRESS
from pcadtool.training.importing import checks, names, v1, v2
from pcadtool.training.importing.trained import Trained
from pcadtool.training.run import check_destination, publish

_PICAI_CHANNELS = ("t2w", "adc", "hbv")
_PICAI_CREDIT = "Saha, Bosma et al., the PI-CAI challenge, Radboudumc"
_PICAI_TERMS = "CC BY-NC-SA 4.0"
_PICAI_LIMITS = "It was trained on PI-CAI's public studies, which include those of PROSTATEx."
_PICAI_FOLDS = tuple("01234")
_FAST_LIMITS = "It is the fast form, with one fold and no mirroring, whose accuracy is unmeasured."
_GLAND_LIMITS = "Its gland is divided into zones by the bundled anatomy model."
_MAX_DEPTH = 6
_MAX_TEXT = 300


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `import-model`."""

    channels: tuple[str, ...] = ()
    labels: tuple[Label, ...] = ()
    folds: tuple[str, ...] = ()
    orientation: str | None = None
    fast: bool = False
    float32: bool = False
    trust_trainer: bool = False
    test: bool = True


def import_model(source: Path, out: Path, request: Request) -> list[str]:
    """Write the model, whole or not at all, and return what the user should know of it."""
    check_destination(out)
    if request.fast and len(request.folds) > 1:
        raise UsageError("--fast uses one fold; give --folds only that one")
    folder = _trainer_folder(source)
    with _as_damage(folder):
        trained = (v2 if (folder / v2.PLANS).exists() else v1).read(folder, request.folds)
        channels, net = _interpreted(trained, request)
    answer = checks.known_answer(folder) if net.picai and request.test else None
    files = {}
    for done, fold in enumerate(net.folds, 1):
        with _as_damage(folder):
            exported = trained.export(fold)
        files[f"fold-{fold}.onnx"] = exported.graph
        PROGRESS.get()("reading the weights", done / len(net.folds))
    net = replace(net, pass_gflop=exported.gflop, largest_tensor=exported.largest_tensor)
    card = _card(trained, source, folder, out.absolute().name, channels, net)
    model, notes = Model(out, card, files), [_description(trained, channels, net)]
    if answer and net.folds == _PICAI_FOLDS:
        score = checks.checked_score(model, answer)
        notes.append(f"PI-CAI's test case {answer.name} scores {score:.4f}; its published score is {answer.score:.4f}")
    elif net.picai:
        notes.append("PI-CAI's test case was not run: it needs all five folds, and the repository's `test` folder")
    if not request.float32:
        error = checks.bfloat16_error(model, answer.study if answer else None)
        net = replace(net, bfloat16=error is not None and error <= checks.MAX_BFLOAT16_ERROR)
        notes.append(_precision_note(error, net.bfloat16))
    card = replace(card, parameters=msgspec.to_builtins(net), summary="; ".join(notes), files=tuple(files))
    out.absolute().parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.absolute().parent, prefix=".pcadtool-") as scratch:
        for name in card.files:
            Path(scratch, name).write_bytes(files.pop(name))
        publish(Model(Path(scratch), card, {}), card, out)
    return notes


def _trainer_folder(source: Path) -> Path:
    """Find the one trained model in a download, a results folder or a data set's folder."""
    if not source.is_dir():
        raise UsageError(f"{source} is not a folder; unpack the model, and name its folder")
    for depth in range(_MAX_DEPTH):
        found = sorted({path.parent for plans in (v1.PLANS, v2.PLANS) for path in source.glob("*/" * depth + plans)})
        if len(found) > 1:
            listed = ", ".join(str(path.relative_to(source)) for path in found[:6])
            raise UsageError(f"{source} holds {len(found)} models ({listed}); name the folder of one")
        if found:
            return found[0]
    raise UsageError(f"{source} holds no {v2.PLANS} or {v1.PLANS}; name the folder above nnU-Net's fold_0")


@contextlib.contextmanager
def _as_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        problem = f"no {error}" if isinstance(error, KeyError) else reason(error)
        raise ModelError(f"{folder} is not as nnU-Net writes it ({problem}); copy the whole folder again") from error


def _interpreted(trained: Trained, request: Request) -> tuple[tuple[str, ...], NnUNet]:
    """Add what the channels and labels are, and how the model is to be run."""
    net = trained.net
    if not request.trust_trainer:
        names.check_trainer(trained.trainer)
    channels = names.channels(trained.channel_names, request.channels or _PICAI_CHANNELS * net.picai)
    labels = names.labels(trained.label_names, request.labels or (("lesion",) if net.picai else ()))
    orientation = request.orientation or net.orientation
    if not orientation and len(net.mirror_axes) < sum(size > 1 for size in net.patch):
        raise UsageError(
            "the model was trained without mirroring, so it needs its training images' voxel order; "
            "give it with --orientation, which is LPS for DICOM as SimpleITK reads it"
        )
    scalings = zip(channels, net.normalisations, trained.medians, strict=True)
    net = replace(
        net,
        labels=labels if net.regions else ("other", *labels),
        orientation=orientation or "LPS",
        normalisations=tuple(names.with_unit(*scaling) for scaling in scalings),
    )
    if request.fast:
        net = replace(net, fast=True, folds=net.folds[:1], mirror_axes=())
    net = msgspec.convert(msgspec.to_builtins(net), NnUNet)
    if sorted(net.transpose) != [0, 1, 2] or not set(net.mirror_axes) <= {0, 1, 2}:
        raise ValueError("its axes are not those of a volume")
    if not all(spacing_mm is None or spacing_mm > 0 for spacing_mm in net.spacing_mm):
        raise ValueError("its spacing is not positive")
    return channels, net


def _card(trained: Trained, source: Path, folder: Path, name: str, channels: tuple[str, ...], net: NnUNet) -> Card:
    credit, terms = trained.credit, trained.terms or _licence(source, folder)
    if net.picai:  # the repository's LICENSE is that of its code
        credit, terms = _PICAI_CREDIT, _PICAI_TERMS
    gland_only = set(net.labels) <= {"gland", "other"}
    return Card(
        method=IMPORTED_DETECTOR if "lesion" in net.labels else IMPORTED_ANATOMY,
        name=name,
        channels=channels,
        parameters=msgspec.to_builtins(net),
        data=_one_line(trained.data),
        credit=_one_line(credit),
        terms=_one_line(terms),
        limits=" ".join([_PICAI_LIMITS] * net.picai + [_FAST_LIMITS] * net.fast + [_GLAND_LIMITS] * gland_only),
    )


def _licence(source: Path, folder: Path) -> str:
    """Return the heading of the nearest licence file within the folder that was named."""
    for place in (folder, *folder.parents[: len(folder.relative_to(source).parts)]):
        for path in sorted(place.glob("[Ll][Ii][Cc][Ee][Nn][CcSs][Ee]*")):
            if path.is_file():
                return path.read_text(encoding="utf-8-sig", errors="replace").strip().partition("\n\n")[0]
    return ""


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())[:_MAX_TEXT].rstrip(".")


def _description(trained: Trained, channels: tuple[str, ...], net: NnUNet) -> str:
    inputs = ", ".join(f"{name} as {role}" for name, role in zip(trained.channel_names, channels, strict=True))
    labels = net.labels[-len(trained.label_names) :]
    outputs = ", ".join(f"{name} as {label}" for name, label in zip(trained.label_names, labels, strict=True))
    return (
        f"nnU-Net {net.version}{' of PI-CAI' * net.picai}, fold {', '.join(net.folds)}: "
        f"it takes {inputs}, in {net.orientation} order, and marks {outputs}"
    )


def _precision_note(error: float | None, allowed: bool) -> str:
    if error is None:
        return "it will run in float32, since bfloat16 can be checked only with OpenVINO on a processor that has it"
    verdict = "is used where the processor has it" if allowed else "is not used"
    return f"bfloat16 changes its probabilities by up to {error:.3f}, and {verdict}"
