"""An archive for the length of one run: deliver results to it, withdraw earlier ones, or try the connection."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pcadtool.delivery import kinds, notices
from pcadtool.delivery.answers import AnswerKind, ArchiveLink, NotSentError, UnreachableError
from pcadtool.delivery.receipts import ArchiveAccount, Receipt, read_account, revision_of, write_account
from pcadtool.delivery.settings import ArchiveSettings
from pcadtool.errors import OutputError
from pcadtool.store.manifest import Manifest, read_manifest
from pcadtool.store.marks import is_void, out_of_date

if TYPE_CHECKING:
    from pcadtool.delivery.contents import Contents, Offer
    from pcadtool.delivery.shipment import Shipment

_UNANSWERED_RESULTS = 3  # if so many in a row get no answer, the archive counts as down


@dataclass(frozen=True)
class Delivery:
    """`sent` counts the objects that were stored just now. `notes` name no case, and none is given twice."""

    sent: int
    notes: tuple[str, ...]
    superseded: dict[str, Receipt]  # by SOP Instance UID


@dataclass
class Archive:
    settings: ArchiveSettings
    classes: Collection[str] | None = None  # those that may be sent; None for all
    _outage: UnreachableError | None = None
    _unanswered: int = 0
    _noted: set[str] = field(default_factory=set)

    @classmethod
    def parse(cls, target: str, only: Iterable[str] | None = None) -> Archive:
        """Check the target and the settings, without using the network. `only` holds keys of `kinds.KINDS`."""
        classes = None if only is None else {sop_class for kind in only for sop_class in kinds.KINDS[kind]}
        return cls(ArchiveSettings.read(target), classes)

    def deliver(
        self, folder: Path, stopping: Callable[[], bool] = lambda: False, *, declined_too: bool = False
    ) -> Delivery:
        """Send what the archive still lacks of a result, or raise `NotSentError`.

        With `declined_too`, objects of a kind that it did not take before are offered again. A result supersedes
        the notice of its case's failure.
        """
        own = self._deliver(folder, stopping, declined_too)
        if (notice := notices.of_result(folder)) is None:
            return own
        lifted = self._deliver(notice, stopping, declined_too)
        return Delivery(own.sent + lifted.sent, own.notes + lifted.notes, own.superseded | lifted.superseded)

    def superseded(self, folder: Path) -> dict[str, Receipt]:
        """Return the objects of the folder's earlier results, or of a void one, that the archive may still show."""
        notice = notices.of_result(folder)
        return self._superseded_in(folder) | (self._superseded_in(notice) if notice else {})

    def withdraw(self, folder: Path) -> None:
        """Send rejection notes for the superseded objects, once the result that replaces them has been delivered."""
        self._withdraw(folder)
        if (notice := notices.of_result(folder)) and self._superseded_in(notice):
            self._withdraw(notice)

    def check(self) -> dict[Offer, bool | None]:
        """Connect, store nothing, and return whether each thing that we send is taken; None where it does not say."""
        from pydicom.uid import JPEGBaseline8Bit

        from pcadtool.delivery.contents import Offer

        classes = (*kinds.CLASSES, kinds.KEY_OBJECT_SELECTION)
        offers = [Offer(name, JPEGBaseline8Bit if name == kinds.WHOLE_SLIDE else "") for name in classes]
        with self._link(offers) as link:
            link.check()
            return {offer: link.takes(offer) for offer in offers}

    def _deliver(self, folder: Path, stopping: Callable[[], bool], declined_too: bool) -> Delivery:
        with _file_errors(folder):
            notices.lift_if_analysed(folder)
            manifest, account = self._read(folder)
            if self._is_needless_notice(manifest, account):
                return Delivery(0, (), {})
            revision, shipment = revision_of(manifest), None
            is_owed = bool(account.problem) or account.revision != revision
            save = functools.partial(write_account, folder, self.settings.receipt_keys, account)
            try:
                if self._outage and account.problem and account.revision == revision:
                    raise self._still_unreachable()  # without reading the files again
                from pcadtool.delivery.shipment import INTERRUPTED, Shipment

                contents = _open(folder, manifest, account)
                shipment = Shipment(contents, account, save, self.classes)
                if shipment.waiting(declined_too=False):
                    is_owed, account.revision, account.problem = True, revision, INTERRUPTED
                self._ship(shipment, stopping, declined_too)
            except NotSentError as error:
                if is_owed:
                    account.revision, account.problem = revision, str(error)
                save()
                if shipment:
                    error.sent, error.notes = shipment.sent, self._news(shipment.notes)
                raise
            account.revision, account.problem = revision, ""
            save()
            return Delivery(shipment.sent, self._news(shipment.notes), self._superseded(contents, account))

    def _superseded_in(self, folder: Path) -> dict[str, Receipt]:
        with _file_errors(folder):
            manifest, account = self._read(folder)
            return self._superseded(_open(folder, manifest, account, void_too=True), account)

    def _withdraw(self, folder: Path) -> None:
        from pcadtool.delivery import withdrawal

        with _file_errors(folder):
            manifest, account = self._read(folder)
            if not is_void(folder) and (account.problem or account.revision != revision_of(manifest)):
                raise NotSentError("the archive does not have the present result; send that first")
            contents = _open(folder, manifest, account, void_too=True)
            objects = self._superseded(contents, account)
            known = {uid: receipt for uid, receipt in objects.items() if receipt.study_uid}
            save = functools.partial(write_account, folder, self.settings.receipt_keys, account)
            with self._link([withdrawal.NOTE]) as link:
                withdrawal.withdraw(link, contents, known, account, save)
        if unknown := len(objects) - len(known):
            raise NotSentError(
                f"release 0.2.0 noted too little of {unknown} objects; have the archive's administrator delete them",
                lasting=True,
            )

    def _is_needless_notice(self, manifest: Manifest, account: ArchiveAccount) -> bool:
        takes_reports = self.classes is None or any(form in self.classes for form in kinds.FORMS)
        return notices.is_notice(manifest) and (
            not takes_reports or (notices.is_lifted(manifest) and not account.objects)
        )

    def _read(self, folder: Path) -> tuple[Manifest, ArchiveAccount]:
        manifest = read_manifest(folder)
        if manifest is None:
            raise NotSentError(f"{folder} was removed or changed; run the case again", lasting=True)
        return manifest, read_account(folder, self.settings.receipt_keys)

    def _ship(self, shipment: Shipment, stopping: Callable[[], bool], declined_too: bool) -> None:
        parcels = shipment.waiting(declined_too=declined_too)
        if not parcels:
            return
        # Count only results that are unanswered for the first time. Else three that always break the connection
        # would end every run before the others are tried.
        is_fresh = not shipment.went_unanswered
        try:
            with self._link(shipment.offers()) as link:
                shipment.run(link, parcels, stopping)
        finally:
            answer_kinds = {answer.kind for answer in shipment.answers} - {AnswerKind.DECLINED}
            self._unanswered = self._unanswered + is_fresh if answer_kinds == {AnswerKind.SILENT} else 0
            if self._unanswered >= _UNANSWERED_RESULTS:
                self._outage = UnreachableError(f"{self.settings.host} stopped answering; run again later")

    @contextlib.contextmanager
    def _link(self, offers: Iterable[Offer]) -> Iterator[ArchiveLink]:
        if self._outage:
            raise self._still_unreachable()
        link: ArchiveLink
        try:
            if self.settings.is_web:
                from pcadtool.delivery.web import WebLink

                link = WebLink(self.settings)
            else:
                from pcadtool.delivery.dimse import DimseLink

                link = DimseLink(self.settings, offers)
            with contextlib.closing(link):
                yield link
        except UnreachableError as error:
            self._outage = error
            raise

    def _still_unreachable(self) -> UnreachableError:
        assert self._outage
        return UnreachableError(str(self._outage), retry_after_s=self._outage.retry_after_s)

    def _superseded(self, contents: Contents, account: ArchiveAccount) -> dict[str, Receipt]:
        """Leave out the kinds that are not being sent, since nothing has taken their place."""
        from pcadtool.delivery.withdrawal import superseded

        if is_void(contents.folder):
            return {uid: receipt for uid, receipt in account.objects.items() if receipt.state != "withdrawn"}
        objects = superseded(contents, account).items()
        return {uid: receipt for uid, receipt in objects if self.classes is None or receipt.sop_class in self.classes}

    def _news(self, notes: Iterable[str]) -> tuple[str, ...]:
        news = tuple(dict.fromkeys(note for note in notes if note not in self._noted))
        self._noted.update(news)
        return news


def _open(folder: Path, manifest: Manifest, account: ArchiveAccount, *, void_too: bool = False) -> Contents:
    from pcadtool.delivery.contents import Contents
    from pcadtool.delivery.withdrawal import complete_format_1

    if out_of_date(folder) and not (void_too and is_void(folder)):
        raise NotSentError("the result is marked out of date; run the case again", lasting=True)
    contents = Contents(folder, manifest)
    complete_format_1(contents, account)
    return contents


@contextlib.contextmanager
def _file_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except NotSentError:
        raise
    except OutputError as error:
        raise NotSentError(str(error)) from error
    except OSError as error:
        raise NotSentError(
            f"{folder} cannot be read or written ({error.strerror}); free some space or fix permissions"
        ) from error
