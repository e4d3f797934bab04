"""Give a result its folder: that of the same case's last result, or else one of its own."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pcadtool.errors import OutputError, UsageError
from pcadtool.inputs.cases import Case
from pcadtool.outputs import folder as folders
from pcadtool.pipeline.claims import Claim, same_case
from pcadtool.results.identity import Evidence
from pcadtool.results.manifest import Manifest, is_intact, read_manifest, results_in
from pcadtool.results.provenance import Replaced
from pcadtool.results.result import Record, Result
from pcadtool.store import stored

_HASHES = r"(-[0-9a-f]{8})*"  # added to keep names apart


@dataclass(frozen=True)
class Place:
    """Where a result belongs.

    Parameters
    ----------
    earlier
        The same case's result that is there now.
    settled
        That result stays: it is of the same run, or a reader has signed it.
    outdated
        The case's signed results of other images.
    """

    folder: Path
    earlier: Manifest | None = None
    settled: bool = False
    note: str = ""
    outdated: tuple[Path, ...] = ()


def find_place(out: Path, claim: Claim, fingerprint: str, command: str) -> Place:
    own = [(folder, m) for folder, m in namesakes(out, claim.identity.case) if _is_same(folder, m, claim, fingerprint)]
    for folder, manifest in own:
        if manifest.reader and command != manifest.command:
            folders.check_replaceable(folder, command)
        if manifest.reader and manifest.evidence and _same_input(manifest.evidence, claim.evidence):
            note = f"{folder} was reviewed, so it is left as it is; for other settings, run `review` with them"
            return Place(folder, manifest, settled=True, note=note)
    signed = tuple(folder for folder, manifest in own if manifest.reader)
    note = (
        f"the images differ from those reviewed in {signed[0]}, which is kept; they need another review"
        if signed
        else ""
    )
    for folder, manifest in own:
        if not manifest.reader:
            unchanged = (manifest.command, manifest.fingerprint) == (command, fingerprint)
            if unchanged and is_intact(folder, manifest):
                return Place(folder, manifest, settled=True, note=note, outdated=signed)
            folders.check_replaceable(folder, command)
            return Place(folder, manifest, note=note, outdated=signed)
    first = out / Case(claim.identity.case).folder_name
    folder = next(path for path in _names(first, fingerprint) if read_manifest(path) is None)
    folders.check_replaceable(folder, command)
    if folder != first and not note:
        note = f"{first} holds another case's result, which is kept; this one is in {folder}"
    return Place(folder, note=note, outdated=signed)


def namesakes(out: Path, case: str) -> list[tuple[Path, Manifest]]:
    """Return the results that could be a case's by their names, those of its very name first."""
    name = Case(case).folder_name
    stem = re.sub(f"(?<=.){_HASHES}$", "", name, count=1)
    folders.recover_all(out, stem)
    found = [(path, m) for path, m in results_in(out, stem) if re.fullmatch(_HASHES, path.name.removeprefix(stem))]
    return sorted(found, key=lambda pair: pair[0].name != name)


def publish(result: Result, out: Path, place: Place | None = None) -> Place:
    """Write a result, unless its place is settled. If another run takes the place meanwhile, find it anew."""
    claim = Claim.of(result.identity, result.evidence, result.header)
    while True:
        place = place or find_place(out, claim, result.provenance.fingerprint, result.command)
        try:
            if not place.settled:
                write_at(place, result)
        except folders.TakenError:
            place = None
        else:
            update_marks(place)
            return place


def update_marks(place: Place) -> None:
    """Record that the result in this place describes the case's latest images."""
    folders.mark_current(place.folder)
    for folder in place.outdated:
        why = f"it is out of date: its images have changed since it was signed; review {place.folder.name}"
        folders.mark_out_of_date(folder, why, signed=True)


def write_at(place: Place, result: Result, extra_files: Mapping[str, bytes] | None = None) -> None:
    from pcadtool.outputs.table import files_of

    earlier, provenance = place.earlier, result.provenance
    if earlier and earlier.fingerprint == provenance.fingerprint:  # a file was lost, and is written again
        provenance = replace(provenance, revision=earlier.revision, replaces=earlier.replaces)
    elif earlier and earlier.command == result.command:
        identity, _ = stored.read_identity(place.folder, earlier)
        provenance = provenance.replacing(
            Replaced(
                fingerprint=earlier.fingerprint,
                revision=earlier.revision,
                study_uid=identity.study_uid,
                patient_id=identity.patient_id,
                **vars(earlier.summary),
            )
        )
    else:
        provenance = provenance.replacing(None)
    manifest = Manifest(
        command=result.command,
        fingerprint=provenance.fingerprint,
        revision=provenance.revision,
        identity=result.identity,
        evidence=result.evidence,
        reader=result.review.reader if isinstance(result, Record) and result.review else None,
        replaces=provenance.replaces,
        summary=result.summary,
    )
    files = files_of(replace(result, provenance=provenance)) | dict(extra_files or {})
    folders.publish(place.folder, files, manifest, in_place_of=earlier)


def write_result(result: Result, out: Path) -> Path:
    """Write a computed result, or copy a loaded one."""
    return _copy(result, result.folder, out) if result.folder else publish(result, out.absolute()).folder


def _copy(result: Result, source: Path, out: Path) -> Path:
    """A loaded result has no images to draw its files from, so they are taken from where it was loaded."""
    manifest, now = read_manifest(source), stored.load(source)
    parts = ("identity", "provenance", "findings", "review")
    if any(getattr(result, part, None) != getattr(now, part, None) for part in parts):
        raise UsageError(f"the result differs from the one in {source}; use `review` to change one, or load it again")
    if manifest is None or not is_intact(source, manifest) or now.out_of_date:
        raise OutputError(f"{source} was changed or is out of date; run the case again")
    place = find_place(out.absolute(), Claim.of_folder(source, manifest), manifest.fingerprint, manifest.command)
    if place.earlier and place.earlier.fingerprint != manifest.fingerprint:
        raise OutputError(f"{place.folder} holds another result of this case; move it, or choose another folder")
    if not place.settled:
        files = {name: (source / name).read_bytes() for name in manifest.files}
        folders.publish(place.folder, files, manifest, in_place_of=place.earlier)
    return place.folder


def _same_input(signed: Evidence, new: Evidence) -> bool:
    """Naming another series of the same files changes a setting, and brings no new images."""
    return signed.has_same_images(new) or signed.files == new.files != ""


def _is_same(folder: Path, manifest: Manifest, claim: Claim, fingerprint: str) -> bool:
    if manifest.fingerprint == fingerprint:
        return True
    old = Claim.of_folder(folder, manifest)
    # A cohort's names are the user's own. Ours gain a hash when two inputs of one run would share one.
    renamed = old.identity.case.casefold() != claim.identity.case.casefold()
    return not (renamed and (old.evidence.listed or claim.evidence.listed)) and same_case(old, claim)


def _names(first: Path, fingerprint: str) -> Iterator[Path]:
    yield first
    for attempt in itertools.count():
        yield first.with_name(f"{first.name}-{hashlib.sha256(f'{fingerprint} {attempt}'.encode()).hexdigest()[:8]}")
