"""What the readers of both nnU-Net versions find in a folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pcadtool.errors import ModelError
from pcadtool.geometry import Array
from pcadtool.models.nnunet import NnUNet
from pcadtool.training.importing.graph import Exported


@dataclass(frozen=True, kw_only=True)
class Trained:
    """`net` is still without labels, units and, if the folder states none, an orientation.

    Parameters
    ----------
    label_names
        Of the outputs, without the background.
    medians
        Of each channel, within the training labels.
    """

    net: NnUNet
    trainer: str
    channel_names: tuple[str, ...]
    label_names: tuple[str, ...]
    medians: tuple[float | None, ...]
    export: Callable[[str], Exported]  # of a fold
    data: str = ""
    credit: str = ""
    terms: str = ""


def checkpoints(folder: Path, names: tuple[str, ...], folds: tuple[str, ...]) -> dict[str, Path]:
    """Return each fold's checkpoint, by the first of `names` that all have. As in nnU-Net, `all` joins no ensemble."""
    found = {path.name.removeprefix("fold_"): path for path in sorted(folder.glob("fold_*")) if path.is_dir()}
    found |= {"all": folder / "all"} if (folder / "all").is_dir() else {}
    found = {fold: path for fold, path in found.items() if fold.isdigit() or fold == "all"}
    if lacking := [fold for fold in folds if fold not in found]:
        raise ModelError(f"{folder} has no fold {lacking[0]}; choose --folds from {', '.join(found) or 'none'}")
    chosen = folds or [fold for fold in found if fold != "all"] or list(found)
    for name in names:
        if chosen and all((found[fold] / name).is_file() for fold in chosen):
            return {fold: found[fold] / name for fold in chosen}
    raise ModelError(f"{folder} lacks {names[0]} in some fold; finish training, or name the finished ones with --folds")


def without(weights: Mapping[str, Array], unwanted: Callable[[str], object]) -> dict[str, Array]:
    return {name: values for name, values in weights.items() if not unwanted(name)}


def cascade() -> ModelError:
    return ModelError("it is the second stage of a cascade, which needs the first one's mask; import its 3d_fullres")


def unknown_step(what: str, name: object) -> ModelError:
    return ModelError(
        f"its {what} is {name}, which is not one that we reproduce; "
        "run it with its own code, and give its maps to `detect --probability`"
    )
