"""What each archive has had of a result folder. The file outlives the result, so it also knows what was superseded."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from pcadtool.atomic import replace_file
from pcadtool.delivery.answers import NotSentError
from pcadtool.store.folders import locked
from pcadtool.store.manifest import Manifest, read_manifest

RECEIPTS = ".pcadtool-sent.json"
FORMAT = 2
_Format1 = dict[str, list[str]]  # the stored SOP Instance UIDs, by archive


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """An object, with all that a rejection note must say of it. Format 1 kept none of that.

    It is `offered` from just before it is sent until an answer comes, and so may or may not be in the archive.
    """

    state: Literal["offered", "stored", "withdrawn"]
    name: str = ""
    original_uid: str = ""  # its own UID or, for another form of a report, that report's
    sop_class: str = ""
    series_uid: str = ""
    study_uid: str = ""
    patient_id: str = ""
    patient_issuer: str = ""


@dataclass(kw_only=True)
class ArchiveAccount:
    """One archive's receipts, by SOP Instance UID. The lists hold the UIDs of files."""

    objects: dict[str, Receipt] = field(default_factory=dict)
    in_other_form: list[str] = field(default_factory=list)
    declined: list[str] = field(default_factory=list)
    revision: str = ""  # of the result that was last tried
    problem: str = ""  # why that one is still owed

    def holds(self, uid: str) -> bool:
        return uid in self.objects and self.objects[uid].state == "stored"

    def has_arrived(self, uid: str) -> bool:
        return self.holds(uid) or uid in self.in_other_form


@dataclass(kw_only=True)
class _Receipts:
    format: int
    archives: dict[str, ArchiveAccount]  # the one that was last used comes last


def owed(folder: Path) -> str:
    """Return why the archive that a folder was last sent to still lacks its result, or nothing."""
    try:
        accounts, manifest = list(_read(folder).values()), read_manifest(folder)
    except (NotSentError, OSError):
        return f"{RECEIPTS} cannot be read; `pcadtool send` says why"
    if not accounts or not manifest or not accounts[-1].revision:
        return ""
    if accounts[-1].revision != revision_of(manifest):
        return "the result has changed since it was last sent; run `pcadtool send`"
    return accounts[-1].problem


def revision_of(manifest: Manifest) -> str:
    return manifest.revision or manifest.fingerprint


def read_account(folder: Path, keys: tuple[str, ...]) -> ArchiveAccount:
    """Return the account under the first key, with the objects that were noted under the others."""
    accounts = _read(folder)
    account = accounts.get(keys[0], ArchiveAccount())
    for key in keys[1:]:
        account.objects = accounts.get(key, ArchiveAccount()).objects | account.objects
    return account


def write_account(folder: Path, keys: tuple[str, ...], account: ArchiveAccount) -> None:
    with locked(folder.resolve().parent):  # against other senders, and against the folder being replaced meanwhile
        accounts = _read(folder)
        others = {key: other for key, other in accounts.items() if key not in keys}
        for uid, receipt in accounts.get(keys[0], ArchiveAccount()).objects.items():
            if receipt.state != "offered":
                account.objects.setdefault(uid, receipt)
        if list(accounts.items())[-1:] != [(keys[0], account)]:
            receipts = _Receipts(format=FORMAT, archives=others | {keys[0]: account})
            replace_file(folder / RECEIPTS, msgspec.json.encode(receipts))


def _read(folder: Path) -> dict[str, ArchiveAccount]:
    path = folder / RECEIPTS
    try:
        content = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if "format" not in content:
            return {
                key: ArchiveAccount(objects=dict.fromkeys(uids, Receipt(state="stored")))
                for key, uids in msgspec.convert(content, _Format1).items()
            }
        if msgspec.convert(content["format"], int) > FORMAT:
            raise NotSentError(f"{path} is of a later release; upgrade pcadtool", lasting=True)
        return msgspec.convert(content, _Receipts).archives
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError) as error:
        raise NotSentError(f"{path} is damaged; move it away, and all is sent again", lasting=True) from error
