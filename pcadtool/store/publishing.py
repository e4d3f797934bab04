"""Give a result its folder: that of the same case's last result, or else one of its own."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pcadtool.errors import InputError, OutputError, UsageError
from pcadtool.inputs.cases import Case
from pcadtool.results.identity import Evidence
from pcadtool.results.mri import MriFindings
from pcadtool.results.plan_history import relinked_plans
from pcadtool.results.provenance import Provenance, Replaced
from pcadtool.results.result import MriResult, Record, Result
from pcadtool.store import folders, marks, owed, stored
from pcadtool.store.identity import Claim, misfiled, same_case
from pcadtool.store.manifest import Manifest, is_intact, read_manifest, results_in, results_mentioning

_HASHES = r"(-[0-9a-f]{8})*"  # added to keep names apart
_MISFILED = "it is out of date: its images have since come under another patient's identifier"


class HeldBackError(InputError):
    """The images are in another patient's signed result."""


@dataclass(frozen=True)
class Place:
    """Where a result belongs.

    Parameters
    ----------
    earlier
        The same case's result that is there now.
    settled
        That result stays: it is of the same run, or a reader has signed it, or it was retired.
    outdated
        The case's signed results of other images.
    """

    folder: Path
    earlier: Manifest | None = None
    settled: bool = False
    note: str = ""
    outdated: tuple[Path, ...] = ()


def find_place(out: Path, claim: Claim, provenance: Provenance, command: str) -> Place:
    fingerprint = provenance.fingerprint
    own = [(folder, m) for folder, m in namesakes(out, claim.identity.case) if _is_same(folder, m, claim, fingerprint)]
    for folder, manifest in own:
        if marks.retirement(folder) and _is_repeat(folder, manifest, claim, provenance):
            return Place(folder, manifest, settled=True)
    own = [(folder, manifest) for folder, manifest in own if not marks.retirement(folder)]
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
            if unchanged and is_intact(folder, manifest) and not marks.is_void(folder):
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
        place = place or find_place(out, claim, result.provenance, result.command)
        try:
            return confirm(place, claim) if place.settled else _write(place, result)
        except folders.TakenError:
            place = None


def confirm(place: Place, claim: Claim) -> Place:
    """Record that the result in a settled place describes the case's latest images."""
    with folders.locked(place.folder.parent):
        if marks.retirement(place.folder):
            return place
        place = _take_images(place, claim)
        marks.mark_current(place.folder)
        return place


def revisable(folder: Path) -> Manifest:
    """Return the manifest of a result that a reader may sign, to be given to `publish_version`."""
    manifest = read_manifest(folder)
    if manifest is None or not is_intact(folder, manifest):
        raise OutputError(
            f"a file in {folder} was changed or removed; put it back, and save your edits under another name"
        )
    if manifest.evidence is None:
        raise InputError(
            f"{folder} is of an earlier release, which kept no proof of its images; run `detect` again first"
        )
    _check_current(folder)
    return manifest


def publish_version(
    folder: Path, in_place_of: Manifest, result: Result, extra_files: Mapping[str, bytes] | None = None
) -> None:
    """Write a reader's version of a result, unless that was replaced or went out of date since it was opened."""
    files, manifest = _contents(Place(folder, in_place_of), result)
    folders.publish(
        folder, files | dict(extra_files or {}), manifest, in_place_of=in_place_of, admit=lambda: _check_current(folder)
    )


def _check_current(folder: Path) -> None:
    if why := marks.out_of_date(folder):
        raise InputError(f"{folder} cannot be signed: {why}")


def _write(place: Place, result: Result, contents: tuple[dict[str, bytes], Manifest] | None = None) -> Place:
    def admit() -> None:
        nonlocal place
        place = _take_images(place, Claim(result.identity, result.evidence), report=result.command == "combine")

    folders.publish(place.folder, *contents or _contents(place, result), in_place_of=place.earlier, admit=admit)
    return place


def _take_images(place: Place, claim: Claim, *, report: bool = False) -> Place:
    """Outdate what rests on these images under another patient, and the case's signed results of other images.

    The caller holds the lock. A patient's report only repeats results, so it outdates nothing but reports.
    """
    rivals = {
        folder: manifest
        for folder, manifest in results_mentioning(place.folder.parent, claim.evidence.digests)
        if (theirs := Claim.of_manifest(manifest)) and misfiled(theirs, claim)
        if folder != place.folder and (manifest.command == "combine" or not report) and not marks.is_void(folder)
    }
    for folder, manifest in rivals.items():
        if manifest.reader:
            raise HeldBackError(
                f"its images are in {folder}, which was signed for another patient; "
                f"if that is wrong, run `pcadtool retire` on {folder.name}, then run this case again"
            )
    for folder in rivals:
        marks.mark_out_of_date(folder, _MISFILED, void=True)
    for folder in place.outdated:
        why = f"it is out of date: its images have changed since it was signed; review {place.folder.name}"
        marks.mark_out_of_date(folder, why)
    if not rivals:
        return place
    steps = "`send --withdraw`" if report else "`send --withdraw`, `retire` and `combine`"
    note = f"{', '.join(map(str, rivals))} has these images under another patient, and is now out of date"
    return replace(place, note=f"{note}; take it back with {steps}")


def _with_earlier_plans(result: MriResult, place: Place) -> MriResult:
    if not (plans := relinked_plans(_earlier_findings(place), result.maps.lesion_labels)):
        return result
    from pcadtool.mri.planning.history import with_earlier_plans  # scipy takes as long to load as a report to write

    return replace(result, findings=with_earlier_plans(result.findings, result.maps, plans))


def _contents(place: Place, result: Result) -> tuple[dict[str, bytes], Manifest]:
    from pcadtool.outputs.table import files_of

    earlier, provenance = place.earlier, result.provenance
    if isinstance(result, MriResult) and result.review is None:
        result = _with_earlier_plans(result, place)
    # A lost file is written again under its UIDs. A void result needs new ones, since it may have been withdrawn.
    if earlier and earlier.fingerprint == provenance.fingerprint and not marks.is_void(place.folder):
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
    return files_of(replace(result, provenance=provenance)), manifest


def _earlier_findings(place: Place) -> Iterator[MriFindings]:
    """Yield what the case's earlier results found. A damaged one is no reason to refuse the run that mends it."""
    for folder in (*place.outdated, *[place.folder] * bool(place.earlier)):
        with contextlib.suppress(InputError):
            if isinstance(findings := stored.read_record(folder).findings, MriFindings):
                yield findings


def write_result(result: Result, out: Path) -> Path:
    """Write a computed result, or copy a loaded one."""
    folder = _copy(result, result.folder, out) if result.folder else publish(result, out.absolute()).folder
    owed.settle(folder.parent, [Claim(result.identity, result.evidence)])
    return folder


def publish_report(result: Result, folder: Path, in_place_of: Manifest | None) -> Place:
    """Write a patient's report, whose folder follows from his identifiers."""
    return _write(Place(folder, in_place_of), result)


def _copy(result: Result, source: Path, out: Path) -> Path:
    """A loaded result has no images to draw its files from, so they are taken from where it was loaded."""
    manifest, now = read_manifest(source), stored.load(source)
    parts = ("identity", "provenance", "findings", "review")
    if any(getattr(result, part, None) != getattr(now, part, None) for part in parts):
        raise UsageError(f"the result differs from the one in {source}; use `review` to change one, or load it again")
    if manifest is None or not is_intact(source, manifest) or now.out_of_date:
        raise OutputError(f"{source} was changed or is out of date; run the case again")
    place = find_place(out.absolute(), stored.read_claim(source, manifest), now.provenance, manifest.command)
    if place.earlier and place.earlier.fingerprint != manifest.fingerprint:
        raise OutputError(f"{place.folder} holds another result of this case; move it, or choose another folder")
    if not place.settled:
        files = {name: (source / name).read_bytes() for name in manifest.files}
        _write(place, now, (files, manifest))
    return place.folder


def _is_repeat(folder: Path, manifest: Manifest, claim: Claim, provenance: Provenance) -> bool:
    """A retired case stays so until its row or its images change."""
    if manifest.fingerprint == provenance.fingerprint:
        return True
    if manifest.command != "detect" or not manifest.evidence or not manifest.evidence.has_same_images(claim.evidence):
        return False
    return (manifest.identity, stored.read_record(folder).provenance.settings) == (claim.identity, provenance.settings)


def _same_input(signed: Evidence, new: Evidence) -> bool:
    """Naming another series of the same files changes a setting, and brings no new images."""
    return signed.has_same_images(new) or signed.files == new.files != ""


def _is_same(folder: Path, manifest: Manifest, claim: Claim, fingerprint: str) -> bool:
    if manifest.fingerprint == fingerprint:
        return True
    old = stored.read_claim(folder, manifest)
    # A cohort's names are the user's own. Ours gain a hash when two inputs of one run would share one.
    renamed = old.identity.case.casefold() != claim.identity.case.casefold()
    return not (renamed and (old.evidence.listed or claim.evidence.listed)) and same_case(old, claim)


def _names(first: Path, fingerprint: str) -> Iterator[Path]:
    yield first
    for attempt in itertools.count():
        yield first.with_name(f"{first.name}-{hashlib.sha256(f'{fingerprint} {attempt}'.encode()).hexdigest()[:8]}")
