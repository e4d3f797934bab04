"""A result's review: what its readers hold now, who said so, and what the model said."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Generic, TypeVar

from pcadtool.results.mri import Lesion
from pcadtool.results.section_statements import AboutSection
from pcadtool.results.statements import AboutCase, AboutLesion, Signature

Findings = TypeVar("Findings")
DETECTED = "detected.zip"  # the result as the model wrote it
REVIEWED_LESIONS = "reviewed-lesions.nii.gz"
REVIEW_DATA = "review-data.zip"  # what a review needs in place of the input and the model


@dataclass(frozen=True, kw_only=True)
class Statements:
    """All that the readers hold, by the numbers of the lesions and sections. It is a state: their order is no part."""

    overall: AboutCase = field(default_factory=AboutCase)
    lesions: dict[int, AboutLesion] = field(default_factory=dict)
    sections: dict[int, AboutSection] = field(default_factory=dict)

    def lesion(self, number: int) -> AboutLesion:
        return self.lesions.get(number) or AboutLesion()

    def section(self, number: int) -> AboutSection:
        return self.sections.get(number) or AboutSection()

    @property
    def dropped(self) -> tuple[int, ...]:
        return tuple(sorted(number for number, stated in self.lesions.items() if stated.kept is False))


@dataclass(frozen=True, kw_only=True)
class Signing(Signature):
    """A signature, with what its reader changed."""

    changes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Review(Signing, Generic[Findings]):
    """The last signing of a result, and the state that it left. The result's own findings are the readers'.

    Parameters
    ----------
    model
        What the model said, before any review.
    dropped, dropped_lesions
        The numbers of all that is dropped now and, for an MRI, those lesions as they were measured.
    earlier
        The signings before this one, oldest first. Their results are kept as `review-N.zip`.
    """

    model: Findings
    statements: Statements = field(default_factory=Statements)
    dropped: tuple[int, ...] = ()
    dropped_lesions: tuple[Lesion, ...] = ()
    earlier: tuple[Signing, ...] = ()

    @property
    def signatures(self) -> tuple[Signing, ...]:
        return (*self.earlier, Signing(**{each.name: getattr(self, each.name) for each in fields(Signing)}))
