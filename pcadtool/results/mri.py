"""What is found in an MRI study. Numbers are rounded here as they are reported, so all files agree."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pcadtool.geometry import Array, Grid, Volume
from pcadtool.results.pirads import Scores, size_reminder
from pcadtool.results.plan import Core, Plan
from pcadtool.results.statements import Presence
from pcadtool.results.terms import NEGATIVE, NOT_ASSESSED, POSITIVE, Point, Status

PERIPHERAL, TRANSITION = 1, 2
ZONE_NAMES = {PERIPHERAL: "peripheral", TRANSITION: "transition"}
Origin = Literal["model", "changed", "drawn"]
Suspicion = Literal["low", "intermediate", "high"]
SEQUENCE_NAMES = {"t2w": "T2w", "adc": "ADC", "hbv": "high b"}
NOT_SEARCHED = "outside the gland, not searched"
_OF_OUR_DETECTORS = (
    "Only clinically significant cancer (ISUP grade 2 or more) is sought, in the gland and 4 mm around it.",
    "A negative result does not exclude cancer.",
    "The models know untreated glands only.",
    "Probabilities and suspicion are a model's. They are not PI-RADS categories.",
)
_OF_OUTSIDE_MAPS = (
    "What the map marks is taken as clinically significant cancer, wherever it lies.",
    "A negative result does not exclude cancer.",
    "Probabilities are a model's. They are not PI-RADS categories.",
)


@dataclass(frozen=True, kw_only=True)
class Tally:
    """How many of a model's findings of one suspicion were significant cancer, in patients that it had not seen."""

    cancers: int
    findings: int
    share: float


@dataclass(frozen=True, kw_only=True)
class Gland:
    """Right to left, front to back, and base to apex. A gland that is not `whole` goes on beyond the images."""

    width_mm: float
    height_mm: float
    length_mm: float
    peripheral_ml: float
    transition_ml: float
    whole: bool = True


@dataclass(frozen=True, kw_only=True)
class Check:
    """A technical parameter of PI-RADS v2.1. `value` and `met` are None where the headers do not say."""

    name: str
    value: float | None
    unit: str
    requirement: str
    met: bool | None


@dataclass(frozen=True, kw_only=True)
class SequenceQuality:
    """`motion_mm` is how far the sequence was moved to fit the T2w, so the T2w has none."""

    checks: tuple[Check, ...]
    signal_to_noise: float | None
    motion_mm: float | None


@dataclass(frozen=True, kw_only=True)
class Kinetics:
    """The medians of a lesion's perfusion maps."""

    ktrans_per_min: float
    ve: float
    kep_per_min: float
    washout_per_min: float
    time_to_peak_s: float
    enhancement_ratio: float


def place_name(side: str, zone: str, beyond_gland_mm: int | None) -> str:
    return f"{side}, {beyond_gland_mm} mm outside the gland" if beyond_gland_mm else f"{side} {zone} zone"


@dataclass(frozen=True, kw_only=True)
class Lesion:
    """A lesion, or a candidate for one.

    Parameters
    ----------
    number
        Its name in this result, through every review. Numbers can have gaps.
    status
        Negative for a candidate, a dropped lesion, and one that a reader calls PI-RADS 1 or 2.
    probability
        The model's, whatever a reader says.
    sections
        Those that hold a real part of it, the most involved first.
    extent_ml
        Its volume in each twelfth of the gland that it reaches, such as "left mid posterior".
    suspicion, validation
        A reader's lesion that the model scored below its threshold has neither.
    index
        Whether this is the index lesion.
    longest_diameter_mm, axial_diameter_mm
        In 3D, and within one slice.
    capsular_contact_mm
        Along the gland's outline, in the slice where it is longest.
    beyond_gland_mm
        How far it lies from the gland, if far: a map from outside may mark anything. Zone and sections are the nearest.
    series_number, image_number
        Of the T2w image that shows the target.
    origin
        Whether the outline is the model's own, or a reader changed or drew it.
    category, scores, extension
        A reader's PI-RADS category, the scores behind it, and extension beyond the prostate. The model gives none.
    """

    number: int
    status: Status = POSITIVE
    probability: float
    volume_ml: float
    longest_diameter_mm: float
    adc_mean_um2_s: int | None
    zone: str
    side: str
    sections: tuple[str, ...]
    target_lps_mm: Point
    suspicion: Suspicion | None = None
    validation: Tally | None = None
    index: bool = False
    axial_diameter_mm: float | None = None
    adc_p10_um2_s: int | None = None
    capsular_contact_mm: float | None = None
    beyond_gland_mm: int | None = None
    series_number: int | None = None
    image_number: int | None = None
    kinetics: Kinetics | None = None
    origin: Origin = "model"
    category: int | None = None
    scores: Scores | None = None
    extension: Presence | None = None
    extent_ml: dict[str, float] = field(default_factory=dict, hash=False)

    @property
    def place(self) -> str:
        return place_name(self.side, self.zone, self.beyond_gland_mm)

    @property
    def size_reminder(self) -> str:
        """Return a sentence if PI-RADS's 15 mm rule speaks against the reader's 4 or 5."""
        score = self.scores.dominant(self.zone) if self.scores else self.category
        if self.category == 5 and score == 4:  # the reader has applied it
            return ""
        return size_reminder(score, self.longest_diameter_mm, extends=self.extension == "present")


@dataclass(frozen=True, kw_only=True)
class Section:
    """A biopsy section.

    Parameters
    ----------
    level
        Empty for the sectors outside the gland.
    status
        Positive if it holds a real part of a positive lesion, and equivocal if one only grazes it.
    reason
        Why it was not assessed.
    probability
        Below the threshold just where the section is negative; None where a reader overruled the model.
    """

    number: int
    name: str
    side: str
    level: str
    status: Status
    reason: str = ""
    probability: float | None = None
    involved_ml: float = 0.0
    target_lps_mm: Point | None = None

    @property
    def is_missed(self) -> bool:
        """Whether it is one of the gland's own sections, and could not be assessed."""
        return self.status == NOT_ASSESSED and self.reason != NOT_SEARCHED


@dataclass(frozen=True, kw_only=True)
class MriFindings:
    """What the images show, and what follows for the patient.

    Parameters
    ----------
    status, category
        The verdict: positive, negative or not assessed, and the reader's PI-RADS category of the whole study.
    overruled
        Whether the readers' verdict, or their positive lesions, differ from the model's.
    score
        The model's highest probability. It is a matter of the images alone, and no review changes it.
    candidates
        Below the threshold, and also worth a look. Their numbers go on from the model's lesions.
    earlier_plans
        Those that a review or a rerun has replaced, oldest first. Their cores may have been taken.
    clinical_risk, risk
        Of significant cancer: from age, PSA and gland volume, and from those with the score.
        There is no `risk` once a reader has overruled the model.
    risk_note
        What the risk assumes, or why there is none.
    outside
        Whether the map is a user's or an imported model's. Its lesions have no `suspicion`, and there is no `risk`.
    notes
        On series that the detection does not need, and that could not be used.
    """

    modality: Literal["MR"] = "MR"
    conclusion: str
    status: Status | None = None
    category: int | None = None
    overruled: bool = False
    score: float
    threshold: float
    gland_volume_ml: float
    zones_from: Literal["model", "given mask"] = "model"
    diffusion_shift_lps_mm: Point
    lesions: tuple[Lesion, ...]
    candidates: tuple[Lesion, ...] = ()
    sections: tuple[Section, ...]
    plan: Plan | None = None
    earlier_plans: tuple[Plan, ...] = ()
    gland: Gland | None = None
    psa_density: float | None = None  # ng/mL per mL
    clinical_risk: float | None = None
    risk: float | None = None
    risk_note: str = ""
    quality: dict[str, SequenceQuality] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    outside: bool = False

    def __post_init__(self) -> None:
        if self.status is None:  # results before schema 3 state none
            status = POSITIVE if self.positive_lesions else NOT_ASSESSED if self.unassessed else NEGATIVE
            object.__setattr__(self, "status", status)

    @property
    def positive_lesions(self) -> list[Lesion]:
        return [lesion for lesion in self.lesions if lesion.status == POSITIVE]

    @property
    def unassessed(self) -> list[Section]:
        return [section for section in self.sections if section.is_missed]

    @property
    def plans(self) -> tuple[Plan, ...]:
        return (*self.earlier_plans, *filter(None, [self.plan]))

    def planned_core(self, number: int) -> Core | None:
        """Return the core of that name, from whichever plan has it."""
        return next((core for plan in self.plans[::-1] for core in plan.cores if core.number == number), None)

    @property
    def caveats(self) -> list[str]:
        """Return the sentences that every report of these findings must carry."""
        return [*self.general_limits, *self.study_limits]

    @property
    def general_limits(self) -> list[str]:
        return list(_OF_OUTSIDE_MAPS if self.outside else _OF_OUR_DETECTORS)

    @property
    def study_limits(self) -> list[str]:
        """Return what limits the reading of these very images."""
        sentences = []
        for reason in dict.fromkeys(section.reason for section in self.unassessed):
            names = ", ".join(section.name for section in self.unassessed if section.reason == reason)
            sentences.append(f"Not assessed ({reason}): {names}.")
        sentences += [
            f"Lesion {x.number} lies {x.beyond_gland_mm} mm outside the gland, and its zone and sections are only the "
            f"nearest.{' No core is planned for it unless a reader gives it a category.' * (not x.category)}"
            for x in self.lesions
            if x.beyond_gland_mm
        ]
        if self.gland and not self.gland.whole:
            sentences.append("The gland goes on beyond the images, so its size and its sections' levels are unsure.")
        missed = [
            f"{SEQUENCE_NAMES[role]} {check.name} is {check.value:g} {check.unit} ({check.requirement})"
            for role, sequence in self.quality.items()
            for check in sequence.checks
            if check.met is False
        ]
        if missed:
            sentences.append(f"The technical parameters of PI-RADS v2.1 are not all met: {'; '.join(missed)}.")
        return [*sentences, *self.notes]


@dataclass(frozen=True, kw_only=True)
class MriBasis:
    """What any outline is measured on. It is stored, so that a review needs neither the input nor the model.

    Parameters
    ----------
    outlines
        The model's lesions and candidates, by number.
    adc
        In µm²/s, and 0 where it was not measured.
    blind
        By its reason, where a cancer could have been missed.
    kinetics
        Perfusion maps by the names of `Kinetics`, and NaN where there was no signal.
    """

    outlines: Volume
    probability: Volume
    adc: Volume
    blind: dict[str, Volume]
    kinetics: dict[str, Volume] = field(default_factory=dict)
    outside: bool = False


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """What the detector's validation says of one study: tallies by suspicion, and its score's weight as evidence."""

    tallies: dict[Suspicion, Tally] = field(default_factory=dict)
    log_likelihood_ratio: float | None = None


@dataclass(frozen=True, kw_only=True)
class MriMaps:
    """The volumes share one upright grid: the voxels of `grid`, the T2w's, around the gland.

    Parameters
    ----------
    detections
        PI-CAI's detection map: each lesion, and each weaker candidate, holds its one likelihood.
    lesion_labels, section_labels
        Each lesion's and section's `number`. Sections are drawn inside the gland only.
    set_aside
        The outlines of the candidates and the dropped lesions, by number, each on its own part of `grid`.
    basis
        None for a loaded result.
    """

    grid: Grid
    zones: Volume
    probability: Volume
    detections: Volume
    lesion_labels: Volume
    section_labels: Volume
    set_aside: dict[int, Volume] = field(default_factory=dict)
    basis: MriBasis | None = None

    def positive_labels(self, findings: MriFindings) -> Volume:
        """Return `lesion_labels` with only the lesions that a needle should go to."""
        labels = self.lesion_labels.array
        targets = [x.number for x in findings.positive_lesions if x.category or not x.beyond_gland_mm]
        return self.lesion_labels.with_array(labels * np.isin(labels, targets))

    def on_t2w(self, volume: Volume) -> Volume:
        """The voxels are the same, so interpolation could only add a halo of rounding errors."""
        return volume.resample(self.grid, nearest=True)


@dataclass(frozen=True, kw_only=True)
class Enhancement:
    """Some phases of a DCE scan around the gland, for the eye. `signal` is (phase, slice, row, column), in bytes.

    The first phase is from before the contrast came, and `early` is the index of the one that shows early enhancement.
    """

    grid: Grid
    signal: Array
    times_s: tuple[float, ...]
    early: int


@dataclass(frozen=True, kw_only=True)
class MriImages:
    """What pictures are drawn from, each on its own voxels.

    Parameters
    ----------
    adc, hbv
        In µm²/s and in the scanner's units, aligned to the T2w.
    planes
        The "sagittal" and "coronal" T2w around the gland, as grey levels in bytes, if the study has them.
    input_grids
        Those of the diffusion images before they were aligned. A reader may draw a mask on one.
    """

    t2w: Volume | None
    adc: Volume
    hbv: Volume
    planes: dict[str, Volume] = field(default_factory=dict)
    enhancement: Enhancement | None = None
    input_grids: tuple[Grid, ...] = ()
