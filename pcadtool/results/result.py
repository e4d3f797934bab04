"""A case's result: whose it is, how it came about, and what was found."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from pydicom import Dataset

from pcadtool.errors import UsageError
from pcadtool.geometry import Volume
from pcadtool.results.headers import Source
from pcadtool.results.identity import Evidence, Identity
from pcadtool.results.mri import Calibration, Lesion, MriFindings, MriImages, MriMaps, Section
from pcadtool.results.provenance import Provenance, Summary
from pcadtool.results.review import Review, Statements
from pcadtool.results.slides import Region, SlideFindings, SlideImages, SlideMaps, SlideSection
from pcadtool.results.terms import NOT_ASSESSED, Status

Findings = TypeVar("Findings", MriFindings, SlideFindings)
Part = TypeVar("Part")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """What every command's result has.

    Parameters
    ----------
    folder
        Where it was loaded from. A loaded result has no source images.
    out_of_date
        Why a loaded result no longer describes its images; empty when it does.
    """

    command: ClassVar[str] = "detect"

    identity: Identity
    provenance: Provenance
    evidence: Evidence = field(default_factory=Evidence)
    folder: Path | None = None
    out_of_date: str = ""

    @property
    def summary(self) -> Summary:
        raise NotImplementedError

    @property
    def header(self) -> Dataset | None:
        """Return the header of a DICOM image that it was computed from."""
        return None

    @property
    def case(self) -> str:
        return self.identity.case

    @property
    def conclusion(self) -> str:
        return self.summary.conclusion

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.case}: {self.conclusion}{' (out of date)' * bool(self.out_of_date)}>"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Record(Result, Generic[Findings]):
    """All that findings.json holds."""

    findings: Findings
    review: Review[Findings] | None = None

    @property
    def statements(self) -> Statements:
        return self.review.statements if self.review else Statements()

    @property
    def model_findings(self) -> Findings:
        """Return what the model said, before any review."""
        return self.review.model if self.review else self.findings

    @property
    def score(self) -> float:
        return self.findings.score

    @property
    def threshold(self) -> float:
        return self.findings.threshold

    @property
    def verdict(self) -> Status:
        return computed(self.findings.status)

    @property
    def summary(self) -> Summary:
        findings = self.findings
        is_unread = isinstance(findings, SlideFindings) and self.verdict == NOT_ASSESSED
        is_overruled = isinstance(findings, MriFindings) and findings.overruled
        return Summary(
            conclusion=findings.conclusion,
            score=None if is_unread or is_overruled else findings.score,  # it would read as the verdict
            lesions=len(findings.positive_lesions if isinstance(findings, MriFindings) else findings.lesions),
            gland_volume_ml=findings.gland_volume_ml if isinstance(findings, MriFindings) else None,
        )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MriResult(Record[MriFindings]):
    """`source` is None for volumes, and with `images` for a loaded result."""

    maps: MriMaps
    images: MriImages | None = None
    source: Source | None = None
    calibration: Calibration = field(default_factory=Calibration)
    features: dict[str, dict[int, float]] | None = None  # by name and lesion, if they are exported

    @property
    def header(self) -> Dataset | None:
        return self.source.header if self.source else None

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return self.findings.lesions

    @property
    def all_lesions(self) -> list[Lesion]:
        """Return the lesions, the candidates and the dropped lesions, by number."""
        dropped = self.review.dropped_lesions if self.review else ()
        return sorted((*self.lesions, *self.findings.candidates, *dropped), key=lambda lesion: lesion.number)

    @property
    def next_number(self) -> int:
        """Return a new lesion's number. None is given twice, not even that of a candidate that is no longer shown."""
        return max([int(computed(self.maps.basis).outlines.array.max()), *self.statements.lesions]) + 1

    @property
    def sections(self) -> tuple[Section, ...]:
        return self.findings.sections

    @property
    def probability(self) -> Volume:
        """Return the probability of significant cancer on the T2w's grid."""
        return self.maps.on_t2w(self.maps.probability)

    @property
    def zones(self) -> Volume:
        return self.maps.on_t2w(self.maps.zones)

    @property
    def detections(self) -> Volume:
        return self.maps.on_t2w(self.maps.detections)

    @property
    def lesion_labels(self) -> Volume:
        return self.maps.on_t2w(self.maps.lesion_labels)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SlideResult(Record[SlideFindings]):
    """A slide's result. `maps` and `images` are None for a loaded one.

    Parameters
    ----------
    probability
        One slice, in millimetres on the glass.
    levels
        The headers of a DICOM slide's pyramid, finest first.
    """

    probability: Volume
    maps: SlideMaps | None = None
    images: SlideImages | None = None
    levels: tuple[Dataset, ...] = ()

    @property
    def header(self) -> Dataset | None:
        return self.levels[0] if self.levels else None

    @property
    def lesions(self) -> tuple[Region, ...]:
        return self.findings.lesions

    @property
    def sections(self) -> tuple[SlideSection, ...]:
        return self.findings.sections


def computed(part: Part | None) -> Part:
    """Return a part of a result that only `detect` gives it."""
    if part is None:
        raise UsageError("a loaded result has no source images to write from; run `detect` or `review` on them")
    return part
