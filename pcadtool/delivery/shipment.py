"""One attempt to get one result into one archive."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Sequence

from pcadtool.delivery.answers import Answer, AnswerKind, ArchiveLink, NotSentError, UnreachableError
from pcadtool.delivery.connection import KEPT
from pcadtool.delivery.contents import Contents, Offer, Parcel
from pcadtool.delivery.kinds import KINDS, forms_of
from pcadtool.delivery.receipts import ArchiveAccount, Receipt

INTERRUPTED = "sending was interrupted; run again"
_NO_FORM = Answer(AnswerKind.LASTING, "it takes the report in none of the forms offered")


class Shipment:
    def __init__(
        self, contents: Contents, account: ArchiveAccount, save: Callable[[], None], classes: Collection[str] | None
    ) -> None:
        self._contents, self._account, self._save, self._classes = contents, account, save, classes
        self.picked = [parcel for parcel in contents.parcels if self._offers(parcel)]
        self.sent = 0
        self.notes: list[str] = []
        self.answers: list[Answer] = []
        if not self.picked:
            raise NotSentError("the result holds nothing of the kinds in --send-only; name others", lasting=True)

    def waiting(self, *, declined_too: bool) -> list[Parcel]:
        skipped = () if declined_too or not self._has_any else self._account.declined
        return [p for p in self.picked if not self._account.has_arrived(p.uid) and p.uid not in skipped]

    def offers(self) -> list[Offer]:
        return [offer for parcel in self.picked for offer in self._offers(parcel)]

    def run(self, link: ArchiveLink, parcels: Sequence[Parcel], stopping: Callable[[], bool]) -> None:
        """Try every parcel, whatever becomes of the others; then raise if any is still owed."""
        for parcel in parcels:
            if stopping():
                raise NotSentError(INTERRUPTED)
            self.answers.append(self._send(link, parcel))
        failures = [answer for answer in self.answers if answer.kind not in (AnswerKind.STORED, AnswerKind.DECLINED)]
        if failures:
            lasting = [answer for answer in failures if answer.kind is AnswerKind.LASTING]
            verb = "did not confirm" if all(answer.kind is AnswerKind.SILENT for answer in failures) else "refused"
            causes = ", ".join(sorted({answer.cause for answer in failures}))
            remedy = "have it accept them, then run again" if lasting else KEPT
            raise NotSentError(
                f"the archive {verb} {len(failures)} of {len(self.picked)} objects ({causes}); {remedy}",
                lasting=lasting == failures,
            )
        if not self._has_any:
            raise NotSentError("the archive takes none of these objects; have it accept them", lasting=True)

    @property
    def went_unanswered(self) -> bool:
        picked = {parcel.uid for parcel in self.picked}
        return any(r.state == "offered" and r.original_uid in picked for r in self._account.objects.values())

    @property
    def _has_any(self) -> bool:
        return any(self._account.has_arrived(parcel.uid) for parcel in self.picked)

    def _offers(self, parcel: Parcel) -> list[Offer]:
        offers = [parcel.offer, *map(Offer, forms_of(parcel.offer.sop_class)[1:])]
        return [offer for offer in offers if self._classes is None or offer.sop_class in self._classes]

    def _send(self, link: ArchiveLink, parcel: Parcel) -> Answer:
        offers = self._offers(parcel)
        for offer in offers:
            answer = self._send_as(link, parcel, offer)
            if answer.kind is AnswerKind.STORED and offer != parcel.offer:
                self._account.in_other_form.append(parcel.uid)
                if offer != offers[0]:
                    self.notes.append(f"the archive does not take {offers[0]}, so reports go as {offer}")
            if answer.kind is not AnswerKind.DECLINED:
                return answer
        if parcel.offer.sop_class in KINDS["sr"]:
            return _NO_FORM
        if parcel.uid not in self._account.declined:
            self._account.declined.append(parcel.uid)
            self.notes.append(f"the archive does not take {parcel.offer}, so such objects are left out")
        return Answer(AnswerKind.DECLINED)

    def _send_as(self, link: ArchiveLink, parcel: Parcel, offer: Offer) -> Answer:
        if link.takes(offer) is False:
            return Answer(AnswerKind.DECLINED)
        worst = Answer(AnswerKind.STORED)
        for part in self._contents.as_form(parcel, offer.sop_class):
            if not self._account.holds(part.uid):
                answer = self._store(link, part, parcel.uid)
                if answer.kind is AnswerKind.DECLINED:
                    return answer
                worst = worst if answer.kind is AnswerKind.STORED else answer
        return worst

    def _store(self, link: ArchiveLink, part: Parcel, original_uid: str) -> Answer:
        """Note the object first: if we are killed, or the answer is lost, it can still be withdrawn one day."""
        objects = self._account.objects
        is_new, objects[part.uid] = part.uid not in objects, receipt_for(part, original_uid)
        self._save()
        try:
            answer = link.store(part)
        except UnreachableError:
            if is_new:
                del objects[part.uid]
            raise
        if answer.kind is AnswerKind.STORED:
            objects[part.uid] = dataclasses.replace(objects[part.uid], state="stored")
            self.sent += 1
        elif is_new and not answer.is_doubtful:
            del objects[part.uid]
        return answer


def receipt_for(parcel: Parcel, original_uid: str) -> Receipt:
    header = parcel.header
    return Receipt(
        state="offered",
        name=parcel.name,
        original_uid=original_uid,
        sop_class=str(header.SOPClassUID),
        series_uid=str(header.SeriesInstanceUID),
        study_uid=str(header.StudyInstanceUID),
        patient_id=str(header.get("PatientID") or ""),
        patient_issuer=str(header.get("IssuerOfPatientID") or ""),
    )
