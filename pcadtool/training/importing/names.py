"""Take what a model's names say plainly, and ask for the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import msgspec

from pcadtool.errors import ModelError, UsageError
from pcadtool.inputs.masks.words import Meaning, named_meaning
from pcadtool.models.nnunet import Label, Normalisation

_CHANNELS = {
    "t2w": r"(ax(ial)?|tra)?t2(w|wi|weighted)?(ax(ial)?|tra)?",
    "adc": r"adc(map)?",
    "hbv": r"hbv|(dwi)?(highb(val(ue)?)?|b(1[4-9]|2\d)\d\d)(dwi)?",  # a bare DWI could have any b-value
}
_LABELS: dict[Meaning, Label] = {
    Meaning.LESION: "lesion",
    Meaning.PERIPHERAL: "peripheral",
    Meaning.TRANSITION: "transition",
    Meaning.GLAND: "gland",
    Meaning.OTHER: "other",
}
# The words in the names of those trainers of nnU-Net and PI-CAI that change training, and not the network.
_TRAINING_ONLY = re.compile(
    r"(?i)nnUNetTrainer(V2)?(_|\d|ep(ochs?)?|loss|dice|CE|FL|focal|and|topk|LS|GDL|MCC|noSmooth|squared|checkpoints"
    r"|(no)?DA|seg|ord|insane|noDummy2D|noMirroring|onlyMirror|noDeepSupervision|probabilisticOversampling|warmup"
    r"|cosAnneal|(vanilla)?Ada[mn]|ranger|SGD|momentum|lr|en|fp|DDP|DP|copy)*+"
)
_USUAL_ADC, _ADC_SPREAD = 1000.0, 2.2  # µm²/s within lesions or glands, and the factor by which that may vary


def channels(names: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]
    roles = given or [next((r for r, pattern in _CHANNELS.items() if re.fullmatch(pattern, p)), "") for p in plain]
    if len(roles) != len(names) or not all(roles) or len(set(roles)) < len(roles):
        raise UsageError(
            f"the model's channels are {', '.join(names)}; say what each is with --channels, "
            f"as {len(names)} of {', '.join(_CHANNELS)} in that order"
        )
    return tuple(roles)


def labels(names: Sequence[str], given: Sequence[Label]) -> tuple[Label, ...]:
    meant = tuple(given or filter(None, (_LABELS.get(named_meaning(name)) for name in names)))
    if len(meant) != len(names) or set(meant) <= {"other"}:
        raise UsageError(
            f"the model's labels are {', '.join(names)}; say what each is with --labels, "
            f"as {len(names)} of {', '.join(_LABELS.values())} in that order"
        )
    return meant


def check_trainer(name: str) -> None:
    """A trainer can change a network in ways that its weights do not show, such as the activation."""
    if not _TRAINING_ONLY.fullmatch(name):
        raise UsageError(
            f"trainer {name} may have changed the network or its input; if it changes only the loss, the schedule "
            "or the augmentation, add --trust-trainer, and otherwise give its maps to `detect --probability`"
        )


def with_unit(role: str, how: Normalisation, median: float | None) -> Normalisation:
    """Find the unit of an ADC that is scaled by constants, from the training images' median."""
    if how.scheme == "none" and role != "adc":
        raise ModelError(
            f"its {role} was scaled before nnU-Net saw it, in a way that the folder does not state; "
            "run it with its own code, and give its maps to `detect --probability`"
        )
    if role != "adc" or how.scheme not in ("fixed", "none"):
        return how
    unit = 10.0 ** round(math.log10(median / _USUAL_ADC)) if median and median > 0 else 0.0
    if not median or not unit * _USUAL_ADC / _ADC_SPREAD < median < unit * _USUAL_ADC * _ADC_SPREAD:
        raise ModelError(
            f"its `adc` channel had a median of {median} in training, which is no prostate's ADC in any unit; "
            "check --channels"
        )
    return msgspec.structs.replace(how, unit=unit)
