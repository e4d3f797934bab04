"""C-STORE.

pynetdicom has no public way to wait while an upload moves, or to put a time-out on its socket. We reach into its
message queue and socket for those, so pyproject.toml allows only the minor release that the tests have passed on.
"""

from __future__ import annotations

import io
import os
import queue
import socket
import ssl
from collections.abc import Iterable
from typing import Any

from pydicom import Dataset, dcmread, uid
from pynetdicom import AE, evt
from pynetdicom.association import Association
from pynetdicom.pdu_primitives import UserIdentityNegotiation
from pynetdicom.status import code_to_category

from pcadtool.delivery.answers import NO_ANSWER, Answer, AnswerKind, UnreachableError, refusal
from pcadtool.delivery.connection import KEPT, tls_context, unreachable
from pcadtool.delivery.contents import Offer, Parcel
from pcadtool.delivery.settings import ArchiveSettings

_ECHO = Offer("1.2.840.10008.1.1")
_MAX_PDU_BYTES = 1 << 18  # so that an upload's progress shows, even to an archive that sets no limit
_USER_NAME, _USER_NAME_AND_PASSCODE = 1, 2
_REJECTED_FOR_NOW = 2


class DimseLink:
    def __init__(self, settings: ArchiveSettings, offers: Iterable[Offer]) -> None:
        # Some archives reject an association in which they can accept nothing; all of them accept C-ECHO.
        self._settings, self._offers = settings, sorted({*offers, _ECHO})
        self._association: Association | None = None

    def takes(self, offer: Offer) -> bool:
        return _accepts(self._open(), offer)

    def store(self, parcel: Parcel) -> Answer:
        dataset, association = dcmread(io.BytesIO(parcel.read())), self._open()
        if not _accepts(association, parcel.offer):  # a new association may differ from the last
            return Answer(AnswerKind.DECLINED)
        _set_patience(association, self._settings.patience_s(parcel.size))
        self._association = None  # an interrupted one must not be released, which would wait for the upload
        try:
            response = association.send_c_store(dataset)
        except RuntimeError:  # the archive has just ended the association
            response = Dataset()
        except KeyboardInterrupt:
            _cut(association)
            raise
        if (status := response.get("Status")) is None:
            _cut(association)
            return NO_ANSWER
        self._association = association
        if code_to_category(status) in ("Success", "Warning"):
            return Answer(AnswerKind.STORED)
        return refusal(status, "status", str(response.get("ErrorComment") or ""), dataset)

    def check(self) -> None:
        if self.takes(_ECHO) and self._open().send_c_echo().get("Status") != 0:
            raise UnreachableError(f"{self._settings.host} does not answer C-ECHO; ask its administrator")

    def close(self) -> None:
        if self._association:
            self._association.release()

    def _open(self) -> Association:
        if not (self._association and self._association.is_established):
            self._association = _associate(self._settings, self._offers)
        return self._association


class _Answers(queue.Queue[Any]):
    """pynetdicom's time-out covers a whole upload. This queue of answers waits on while data is going out."""

    sent_pdus = 0

    def count(self, _event: evt.Event) -> None:
        self.sent_pdus += 1

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        while True:
            before = self.sent_pdus
            try:
                return super().get(block, timeout)
            except queue.Empty:
                if not block or self.sent_pdus == before:
                    raise


def _associate(settings: ArchiveSettings, offers: Iterable[Offer]) -> Association:
    entity = AE(settings.our_title)
    entity.connection_timeout = entity.acse_timeout = entity.dimse_timeout = settings.timeout_s
    entity.network_timeout = None  # it counts only what is received, so it would end a long upload
    for sop_class, compression in offers:
        # With a context for each, an object goes as it was written wherever the archive allows that.
        for syntax in [compression] if compression else [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]:
            entity.add_requested_context(sop_class, syntax)
    answers, failures, opened = _Answers(), list[OSError](), list[bool]()

    def on_open(event: evt.Event) -> None:
        opened.append(True)
        event.assoc.dimse.msg_queue = answers
        _set_patience(event.assoc, settings.timeout_s)
        if connection := _socket_of(event.assoc):  # else each object waits 40 ms for an acknowledgement
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    try:
        association = entity.associate(
            settings.host,
            settings.port,
            ae_title=settings.title,
            ext_neg=[_identity(settings)] if settings.user else [],
            tls_args=(_telling_context(settings, failures), settings.host) if settings.is_encrypted else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_open), (evt.EVT_DATA_SENT, answers.count)],
        )
    except OSError as error:
        raise unreachable(settings.host, error) from error
    reply = association.acceptor.primitive
    if reply and association.is_rejected:
        remedy = (
            KEPT if reply.result == _REJECTED_FOR_NOW else "check the AE titles and the login, and that it knows us"
        )
        raise UnreachableError(f"{settings.host} rejected the association ({reply.reason_str.lower()}); {remedy}")
    if not (reply and reply.result == 0):
        if failures:
            raise unreachable(settings.host, failures[0])
        detail = "it opened no association: is this its DICOM port, and does it need TLS or a certificate?"
        raise UnreachableError(f"{settings.host} cannot be reached ({detail if opened else 'no connection'}); {KEPT}")
    reply.maximum_length_received = min(reply.maximum_length_received or _MAX_PDU_BYTES, _MAX_PDU_BYTES)
    return association


def _accepts(association: Association, offer: Offer) -> bool:
    accepted = association.accepted_contexts
    return any(Offer.of(context.abstract_syntax or "", context.transfer_syntax[0]) == offer for context in accepted)


def _identity(settings: ArchiveSettings) -> UserIdentityNegotiation:
    identity = UserIdentityNegotiation()
    identity.user_identity_type = _USER_NAME_AND_PASSCODE if settings.password else _USER_NAME
    identity.primary_field, identity.secondary_field = os.fsencode(settings.user), os.fsencode(settings.password)
    return identity


def _telling_context(settings: ArchiveSettings, failures: list[OSError]) -> ssl.SSLContext:
    """Keep the reason why a handshake fails, which pynetdicom only logs."""

    class Socket(ssl.SSLSocket):
        def connect(self, address: Any) -> None:
            try:
                super().connect(address)
            except OSError as error:
                failures.append(error)
                raise

    context = tls_context(settings)
    context.sslsocket_class = Socket
    return context


def _socket_of(association: Association) -> socket.socket | None:
    connection = association.dul.socket.socket if association.dul.socket else None
    return connection if connection and connection.fileno() >= 0 else None


def _set_patience(association: Association, seconds: float) -> None:
    """pynetdicom's socket has no time-out, so an archive that stops reading would hold us for ever."""
    association.dimse_timeout = seconds
    if connection := _socket_of(association):
        connection.settimeout(seconds)


def _cut(association: Association) -> None:
    """End an association without waiting for what is queued to go out."""
    if association.dul.socket:
        association.dul.socket.close()
    association.kill()
