"""Find what an archive still holds of a folder's earlier results, and ask it to hide that."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping

from pcadtool.delivery import kinds
from pcadtool.delivery.answers import AnswerKind, ArchiveLink, NotSentError
from pcadtool.delivery.contents import Contents, Offer, Parcel
from pcadtool.delivery.receipts import ArchiveAccount, Receipt
from pcadtool.delivery.shipment import receipt_for
from pcadtool.results.identity import MADE_UP_NUMBER, MADE_UP_PATIENT
from pcadtool.results.provenance import Replaced

NOTE = Offer(kinds.KEY_OBJECT_SELECTION)
# dcm4chee's statuses: it has had this note before, or it never had the object.
_NOTE_ALREADY_RECEIVED, _NO_SUCH_OBJECT = 0xA770, 0xA772
_FORMAT_1_CLASSES = {"probability": kinds.PARAMETRIC_MAP}
_FORMAT_1_CLASSES |= dict.fromkeys(("lesions", "anatomy", "sections"), kinds.SEGMENTATION)
_FORMAT_1_CLASSES |= dict.fromkeys(("report", "biopsy"), kinds.COMPREHENSIVE_3D_SR)
_FORMAT_1_SLIDE_FACTORS = [2**power for power in range(20)]


def superseded(contents: Contents, account: ArchiveAccount) -> dict[str, Receipt]:
    current = {parcel.uid for parcel in contents.parcels}
    earlier = {
        uid: receipt
        for uid, receipt in account.objects.items()
        if receipt.state != "withdrawn" and (receipt.original_uid or uid) not in current
    }
    mentioned = earlier.keys() & contents.mentioned_uids() if earlier else set()
    # A slide is of no use without its other levels, although only one may be referred to.
    needed = {earlier[uid].series_uid or uid for uid in mentioned}
    return {uid: receipt for uid, receipt in earlier.items() if (receipt.series_uid or uid) not in needed}


def withdraw(
    link: ArchiveLink,
    contents: Contents,
    objects: Mapping[str, Receipt],
    account: ArchiveAccount,
    save: Callable[[], None],
) -> None:
    """Send a note for each study. An object that may never have arrived gets its own, which may be refused."""
    from pcadtool.delivery.forms.rejection import Rejected, rejection_note

    groups: dict[tuple[str, str, str, str], list[Rejected]] = {}
    for uid, receipt in objects.items():
        key = (receipt.study_uid, receipt.patient_id, receipt.patient_issuer, uid * (receipt.state == "offered"))
        groups.setdefault(key, []).append(Rejected(receipt.sop_class, uid, receipt.series_uid))
    failures = []
    for (study_uid, patient_id, issuer, doubtful), rejected in groups.items():
        note = Parcel.of("", rejection_note(rejected, study_uid, patient_id, issuer, contents.parcels[0].header))
        answer = link.store(note) if link.takes(NOTE) is not False else None
        if answer is None or answer.kind is AnswerKind.DECLINED:
            raise NotSentError(f"the archive does not take {NOTE}; have its administrator delete them", lasting=True)
        done = (_NOTE_ALREADY_RECEIVED, _NO_SUCH_OBJECT) if doubtful else (_NOTE_ALREADY_RECEIVED,)
        if answer.kind is not AnswerKind.STORED and answer.code not in done:
            failures.append(answer.cause)
            continue
        account.objects |= {one.uid: dataclasses.replace(objects[one.uid], state="withdrawn") for one in rejected}
        save()
    if failures:
        raise NotSentError(
            f"the archive did not store a rejection note ({failures[0]}); run again, or ask its administrator"
        )


def complete_format_1(contents: Contents, account: ArchiveAccount) -> None:
    """Work out what the bare UIDs of format 1 were, for the present result and the one that it replaced."""
    bare = {uid for uid, receipt in account.objects.items() if not receipt.sop_class}
    if not bare:
        return
    known = {parcel.uid: receipt_for(parcel, parcel.uid) for parcel in contents.parcels}
    if replaced := contents.manifest.replaces:
        owner = _owner_of(replaced, contents)
        for uid, name, sop_class, series in _format_1_objects(replaced, len(bare)):
            series_uid = replaced.uid(series, "series")
            known[uid] = dataclasses.replace(
                owner, name=f"{name}.dcm", original_uid=uid, sop_class=sop_class, series_uid=series_uid
            )
    account.objects |= {uid: dataclasses.replace(known[uid], state="stored") for uid in bare & known.keys()}


def _format_1_objects(replaced: Replaced, most: int) -> Iterator[tuple[str, str, str, str]]:
    """Yield the UID, name, SOP class and series name of all that release 0.2.0 could have sent."""
    for name, sop_class in _FORMAT_1_CLASSES.items():
        yield replaced.uid(name), name, sop_class, name
    for number in range(1, most + 1):
        yield replaced.uid("capture", number), f"capture-{number}", kinds.SECONDARY_CAPTURE, "captures"
    for factor in _FORMAT_1_SLIDE_FACTORS:
        yield replaced.uid("slide", factor), "slide", kinds.WHOLE_SLIDE, "slide"


def _owner_of(replaced: Replaced, contents: Contents) -> Receipt:
    """Return a receipt with the study and patient of a replaced result; without a study, where that is unknown."""
    now = receipt_for(contents.parcels[0], "")
    is_converted_slide = any(parcel.offer.sop_class == kinds.WHOLE_SLIDE for parcel in contents.parcels)
    study_uid = replaced.study_uid or ("" if is_converted_slide else now.study_uid)
    if study_uid == now.study_uid:
        return dataclasses.replace(now, patient_id=replaced.patient_id or now.patient_id)
    made_up = f"{MADE_UP_PATIENT}{MADE_UP_NUMBER}{replaced.fingerprint[:7].upper()}"
    unnamed = made_up if study_uid == replaced.uid("study") else ""
    return Receipt(state="stored", study_uid=study_uid, patient_id=replaced.patient_id or unnamed)
