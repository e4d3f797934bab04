"""What produced a result, and the UIDs that follow from it."""

from __future__ import annotations

import hashlib
import uuid
from dataclasses import dataclass, field, replace

from pcadtool import __version__
from pcadtool.results.terms import RESEARCH_NOTICE


@dataclass(frozen=True, kw_only=True)
class ModelUsed:
    """`runtime` says what ran an imported model, and in which precision."""

    name: str
    method: str
    sha256: str
    limits: str = ""  # what it was fitted on and how well it did, in sentences for the report
    outside: bool = False  # an imported model, or a map that a user gave
    runtime: str = ""


@dataclass(frozen=True, kw_only=True)
class ImageSource:
    """What an image was read from."""

    name: str
    series_uids: tuple[str, ...] = ()
    b_values: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Scanner:
    """What made an MRI's T2w, as far as its header says. `eval` groups by these names."""

    manufacturer: str | None = None
    scanner_model: str | None = None
    field_strength_t: float | None = None


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that shaped a result, and what was stated about its case."""

    threshold: float | None = None  # if one was given
    sections: str | None = None
    series: dict[str, int] = field(default_factory=dict)  # the numbers that the user named, by role
    given_zones: bool = False
    kinetics: bool = False
    secondary_capture: bool = False
    plan: str | None = None
    export: tuple[str, ...] = ()
    psa: float | None = None  # ng/mL
    age: float | None = None  # years
    treated: bool = False
    mpp: float | None = None
    biopsy_site: str | None = None
    biopsy_date: str | None = None  # YYYY-MM-DD
    cores: int | None = None
    slice: int | None = None  # these three are of `map-histology`
    mirror: bool = False
    section: str | None = None  # a digest of the section and its outline


@dataclass(frozen=True, kw_only=True)
class Summary:
    """A result in one line."""

    conclusion: str = ""
    score: float | None = None
    lesions: int | None = None
    gland_volume_ml: float | None = None


@dataclass(frozen=True, kw_only=True)
class Replaced(Summary):
    """The result that was in the folder before."""

    fingerprint: str
    revision: str = ""  # empty in format 1, whose UIDs followed from the fingerprint
    study_uid: str | None = None
    patient_id: str | None = None

    def uid(self, *names: object) -> str:
        return derived_uid(self.revision or self.fingerprint, *names)


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """How a result came about.

    Parameters
    ----------
    fingerprint
        Changes with the input, the models, the settings, a review and the version, and nothing else.
    revision
        Changes with the result that is replaced too. The UIDs follow from it.
    """

    software: str = f"pcadtool {__version__}"
    notice: str = RESEARCH_NOTICE
    fingerprint: str
    revision: str = ""
    models: dict[str, ModelUsed] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    sources: dict[str, ImageSource] = field(default_factory=dict)
    scanner: Scanner | None = None
    replaces: Replaced | None = None

    def uid(self, *names: object) -> str:
        return derived_uid(self.revision or self.fingerprint, *names)

    @property
    def from_outside(self) -> list[str]:
        """Return what every report must say of the models and maps that are not ours."""
        return [model.limits for model in self.models.values() if model.outside]

    def replacing(self, earlier: Replaced | None) -> Provenance:
        """A setting that is changed and changed back must not bring back UIDs that the archive already holds."""
        revision = self.fingerprint
        if earlier:
            revision = hashlib.sha256(f"{revision} {earlier.revision or earlier.fingerprint}".encode()).hexdigest()
        return replace(self, revision=revision, replaces=earlier)


def derived_uid(*names: object) -> str:
    return f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, '/'.join(map(str, ('pcadtool', *names)))).int}"
