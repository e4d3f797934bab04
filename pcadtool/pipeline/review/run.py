"""Apply a reader's edits to a stored result, and publish it signed."""

from __future__ import annotations

import datetime
import io
import zipfile
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pcadtool.errors import InputError
from pcadtool.inputs.cases import Case
from pcadtool.pipeline.job import DONE, UNCHANGED, Job, Outcome
from pcadtool.pipeline.review import amending, mri, settings, slides
from pcadtool.pipeline.review.edits import Edits, Request
from pcadtool.pipeline.work import fingerprint
from pcadtool.results.headers import text_of
from pcadtool.results.provenance import Provenance
from pcadtool.results.result import MriResult, SlideResult
from pcadtool.results.review import DETECTED, REVIEW_DATA, Review
from pcadtool.results.statements import Signature
from pcadtool.results.terms import REVIEWED_NOTICE
from pcadtool.store import stored as stored_results
from pcadtool.store.manifest import MANIFEST, Manifest
from pcadtool.store.publishing import publish_version, revisable

Kind = TypeVar("Kind", MriResult, SlideResult)


class Reviser(Protocol[Kind]):
    """What a review needs to know of one kind of result."""

    def reopen(self, stored: Kind, case: Case | None, job: Job, /) -> Kind:
        """Return a loaded result with all that it takes to measure and write it again."""

    def edits_for(self, result: Kind, request: Request, /) -> tuple[Edits, list[str]]:
        """Return the request's edits with those that its mask amounts to, and how each outline was taken."""

    def revise(self, result: Kind, review: Review[Any], job: Job, /) -> Kind:
        """Return the result with a new review, and all that follows from its statements and the model's maps."""

    def name_lesion(self, result: Kind, number: int, /) -> str: ...

    def name_section(self, result: Kind, number: int, /) -> str: ...

    def standing(self, result: Kind, /) -> list[str]:
        """Return a line for each finding."""


class Reviewed(NamedTuple):
    """The outcome, with lines on how the outlines were taken, on what was changed, and on what now stands."""

    outcome: Outcome
    outlines: list[str]
    changes: list[str]
    standing: list[str]


def review_result(
    folder: Path, request: Request, job: Job | None = None, given: Collection[str] = (), case: Case | None = None
) -> Reviewed:
    """Sign the result in a folder.

    Parameters
    ----------
    job, given
        Options, and the names of those that the reader set. The others stay as the result has them.
    case
        The input, if it is at hand and known to be this result's.
    """
    manifest, edits = revisable(folder), request.edits
    if manifest.command != "detect":
        raise InputError(f"{folder} is a result of `{manifest.command}`; only those of `detect` are signed")
    stored = stored_results.load_detection(folder)
    if stored.provenance.revision != manifest.revision:
        raise InputError(f"{folder} was written by another run meanwhile; look at it, then run again")
    if edits.revision and (edits.revision, edits.patient_id) != (manifest.revision, stored.identity.patient_id):
        raise InputError(
            "the edits were saved for another result or patient, or before its last signing; "
            "open the current report, and save them again"
        )
    job = settings.for_review(job or Job("detect"), given, stored, case)
    if isinstance(stored, MriResult):
        return _review(mri, stored, folder, manifest, request, job, case)
    return _review(slides, stored, folder, manifest, request, job, case)


def _review(
    kind: Reviser[Kind], stored: Kind, folder: Path, manifest: Manifest, request: Request, job: Job, case: Case | None
) -> Reviewed:
    before = kind.reopen(stored, case, job)
    edits, outlines = kind.edits_for(before, request)
    signature = _signature(request, before)
    statements = amending.amended(before.statements, edits, signature)
    review: Review[Any] = Review(
        **vars(signature),
        model=before.model_findings,
        statements=statements,
        dropped=statements.dropped,
        earlier=before.review.signatures if before.review else (),
    )
    result = kind.revise(before, review, job)
    names = (partial(kind.name_lesion, result), partial(kind.name_section, result))
    changes = amending.changes_between(before.statements, statements, *names)
    changes += settings.changes_between(stored.provenance.settings, result.provenance.settings)
    if isinstance(result, MriResult) and not np.array_equal(result.zones.array, stored.zones.array):
        changes.append("the gland: outlined anew")
    last = stored.review
    is_repeat = last and (last.reader, last.organisation) == (signature.reader, signature.organisation)
    status = UNCHANGED if is_repeat and not changes and result.findings == stored.findings else DONE
    if status == DONE:
        digest = fingerprint([stored.provenance.revision, signature, changes, result.findings])
        provenance = replace(
            result.provenance, software=Provenance.software, fingerprint=digest, notice=REVIEWED_NOTICE
        )
        signed = replace(result, provenance=provenance, review=replace(result.review or review, changes=tuple(changes)))
        if case:
            case.check_unchanged()
        publish_version(folder, manifest, signed, _kept_files(folder, manifest, len(review.earlier)))
    outcome = Outcome(result.case, status, f"{result.conclusion}; signed", str(folder), result.summary)
    return Reviewed(outcome, outlines, changes, kind.standing(result))


def _signature(request: Request, result: MriResult | SlideResult) -> Signature:
    """Without one, the organisation is that under which this reader signed before, or else the images' institution."""
    signed = [each for each in result.review.signatures if each.reader == request.reader] if result.review else []
    institution = text_of(result.header, "InstitutionName")[:64] if result.header else ""
    return Signature(
        reader=request.reader,
        organisation=request.organisation or (signed[-1].organisation if signed else institution) or "unspecified",
        signed_at=datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
    )


def _kept_files(folder: Path, manifest: Manifest, reviews: int) -> dict[str, bytes]:
    """Return what earlier reviews kept, and the present result as a zip. Its review data is written anew."""
    names = [name for name in manifest.files if name != REVIEW_DATA]
    kept = {
        name: (folder / name).read_bytes() for name in names if name.endswith(".zip") or name.startswith("outlines-")
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in [MANIFEST, *(name for name in names if name not in kept)]:
            archive.writestr(name, (folder / name).read_bytes())
    return kept | {f"review-{reviews}.zip" if reviews else DETECTED: buffer.getvalue()}
