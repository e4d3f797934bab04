"""One biopsy of one patient, summed up over its slides and set against the MRI: all that patient.json holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Final, Literal

from pydicom import Dataset

from pcadtool.results.mri import place_name
from pcadtool.results.provenance import Summary
from pcadtool.results.result import Result
from pcadtool.results.sites import GlandLevel, Side
from pcadtool.results.terms import EQUIVOCAL, NEGATIVE, NOT_ASSESSED, POSITIVE, Status

PATIENT_SCHEMA = 2
FAILED: Final = "failed"
OUT_OF_DATE: Final = "out of date"
OWED: Final = "owed"
MISSING: Final = "missing"
Gap = Literal["failed", "out of date", "owed", "missing"]  # how a slide has no current result
SAMPLED: Final = "sampled"
CROSSED: Final = "planned through"
SAME_REGION: Final = "in the same region"
AWAY: Final = "away from every lesion"
Relation = Literal["sampled", "planned through", "in the same region", "away from every lesion"]


@dataclass(frozen=True, kw_only=True)
class Tally:
    """A set of cores. The measures are of the positive ones; null where there is none, or none was measured.

    Parameters
    ----------
    cores_total
        The four counts after it together. Slides without a current result are in none of them.
    high_grade_percent
        The model's, in the cores that have no grade, weighted by each one's length of cancer.
    grade_group, gleason, pattern_4_percent
        Of the worst core that a pathologist graded.
    cores_confirmed, cores_unmeasured
        The positive cores that have a grade, and those that have no length. With the latter, measures are lower bounds.
    cores_asap
        The equivocal cores in which a pathologist saw an atypical small acinar proliferation.
    features
        What a pathologist found to be present in any core, such as "perineural invasion".
    """

    cores_total: int
    cores_positive: int
    cores_equivocal: int
    cores_not_assessed: int
    cores_negative: int
    slides_missing: int  # without a current result
    longest_cancer_mm: float | None
    total_cancer_mm: float | None
    greatest_involved_percent: float | None
    high_grade_percent: float | None
    grade_group: int | None
    gleason: str | None
    pattern_4_percent: int | None = None
    cores_confirmed: int = 0
    cores_unmeasured: int = 0
    cores_asap: int = 0
    measured_by: Literal["model", "pathologist", "both"] | None = None
    features: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        """Return the worst of the cores. It is negative only if every core is, and no slide is missing."""
        if self.cores_positive:
            return POSITIVE
        if self.cores_equivocal:
            return EQUIVOCAL
        return NOT_ASSESSED if self.cores_not_assessed or self.slides_missing or not self.cores_total else NEGATIVE


@dataclass(frozen=True, kw_only=True)
class BiopsySite(Tally):
    """The slides of one site. `text` is null for those that came without.

    Parameters
    ----------
    side, level, part
        From the text, or from the planned core or reviewed lesion that it names.
    relation, lesions
        How the site lies to the MRI's lesions, and to which. It is null without an MRI, or if the site has no place.
    planned_core, position
        The row of a plan that it is tied to, and where that or its lesion lies: across the gland, from -1 at the right
        edge to 1 at the left, and from 0 at the front to 1 at the back.
    """

    text: str | None
    side: Side | None
    level: GlandLevel | None
    part: str | None
    sector: str | None
    target: int | None
    relation: Relation | None
    lesions: tuple[int, ...]
    finding: str
    slides: tuple[str, ...]
    planned_core: int | None = None
    position: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        return self.text or "Site not stated"


@dataclass(frozen=True, kw_only=True)
class Signed:
    """Who reviewed a result. What they changed is in that result."""

    reader: str
    organisation: str
    signed_at: str


@dataclass(frozen=True, kw_only=True)
class Reference:
    """A Structured Report that is summed up."""

    study_uid: str
    series_uid: str
    instance_uid: str


@dataclass(frozen=True, kw_only=True)
class BiopsySlide:
    """`counted` is how its number of cores is known. `details` has a line for each core, and any comment."""

    case: str
    specimen: str | None
    site: str | None
    status: Status | Gap
    finding: str
    counted: str | None = None
    signature: Signed | None = None
    reports: tuple[Reference, ...] = ()
    details: tuple[str, ...] = ()
    revision: str = ""


@dataclass(frozen=True, kw_only=True)
class BiopsyLesion:
    """A lesion of the MRI, with what the biopsy says of it."""

    number: int
    side: str
    zone: str
    sections: tuple[str, ...]
    probability: float
    category: int | None
    volume_ml: float
    longest_diameter_mm: float
    finding: str
    status: Status = POSITIVE
    beyond_gland_mm: int | None = None

    @property
    def place(self) -> str:
        return place_name(self.side, self.zone, self.beyond_gland_mm)


@dataclass(frozen=True, kw_only=True)
class JoinedMri:
    case: str
    study_date: str | None
    accession: str | None
    chosen: str  # why this one
    conclusion: str
    scheme: str
    gland_volume_ml: float
    signature: Signed | None
    reports: tuple[Reference, ...]
    revision: str = ""


@dataclass(frozen=True, kw_only=True)
class PatientFindings(Tally):
    """`unit` is "piece" if on any slide the number of cores is unclear. `sides` has right, left and unknown."""

    conclusion: str
    unit: Literal["core", "piece"]
    biopsy_date: str | None
    sides: dict[str, Tally]
    sites: tuple[BiopsySite, ...]
    slides: tuple[BiopsySlide, ...]
    mri: JoinedMri | None
    lesions: tuple[BiopsyLesion, ...]
    notes: tuple[str, ...]
    unplaced_inputs: int = 0  # could belong to this biopsy, but lack an identifier

    @property
    def status(self) -> Status:
        status = super().status
        return NOT_ASSESSED if status == NEGATIVE and self.unplaced_inputs else status

    def slides_of(self, site: BiopsySite) -> tuple[BiopsySlide, ...]:
        """The slides are in the order of their sites. Their names cannot tell, since two may have one."""
        first = sum(len(other.slides) for other in self.sites[: self.sites.index(site)])
        return self.slides[first : first + len(site.slides)]

    @property
    def positive_away(self) -> list[BiopsySite]:
        return [site for site in self.sites if site.cores_positive and site.relation == AWAY]

    @property
    def open_slides(self) -> list[BiopsySlide]:
        """Return the slides that are neither positive nor negative."""
        return [slide for slide in self.slides if slide.status not in (POSITIVE, NEGATIVE)]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PatientResult(Result):
    """`patient` holds the attributes of the patient and of the biopsy's study, name and birth date among them.

    `pages` has the path from its folder to the page of each result that it rests on, by that result's revision.
    """

    command: ClassVar[str] = "combine"

    findings: PatientFindings
    patient: Dataset
    pages: Mapping[str, str] = field(default_factory=dict)

    @property
    def header(self) -> Dataset:
        return self.patient

    @property
    def summary(self) -> Summary:
        return Summary(conclusion=self.findings.conclusion, lesions=len(self.findings.lesions))
