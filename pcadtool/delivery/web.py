"""STOW-RS. urllib3 reads no proxy or password from the environment, and we follow no redirect."""

from __future__ import annotations

import base64
import os
import ssl
import uuid
from collections.abc import Iterator
from urllib.parse import unquote, urlunsplit

import urllib3
from urllib3 import exceptions

from pcadtool.delivery.answers import NO_ANSWER, Answer, AnswerKind, UnreachableError, refusal
from pcadtool.delivery.connection import KEPT, root_cause, tls_context, unreachable
from pcadtool.delivery.contents import Offer, Parcel
from pcadtool.delivery.settings import ArchiveSettings
from pcadtool.delivery.web_reply import read_reply

_CHUNK_BYTES, _MAX_REPLY_BYTES = 1 << 16, 1 << 20
_MAX_RETRY_AFTER_S = 3600
_TRANSFER_SYNTAX_NOT_SUPPORTED = 0xC122
_JSON, _XML = "application/dicom+json", "application/dicom+xml"
_NOT_ACCEPTABLE, _UNSUPPORTED_MEDIA_TYPE, _TOO_MANY_REQUESTS, _UNAVAILABLE = 406, 415, 429, 503
_PASSING = (403, 408, 423, 425)  # a right may be lacking for one patient or for all, and be granted at any time
_BROKEN = (exceptions.ProtocolError, exceptions.ReadTimeoutError)
_LOGIN = "check PCADTOOL_SEND_USER and PCADTOOL_SEND_PASSWORD, or PCADTOOL_SEND_TOKEN"
_ADDRESS = "check that the URL is the root of its DICOMweb service"
# Answers that every other object would get too, and their remedies.
_FOR_ALL = {401: _LOGIN, 404: _ADDRESS, 405: _ADDRESS, 407: "check the login in PCADTOOL_SEND_PROXY", 501: _ADDRESS}
_FOR_ALL |= dict.fromkeys(range(300, 400), "redirects are not followed, so give the address that it leads to")
_FOR_ALL[_TOO_MANY_REQUESTS] = KEPT


class WebLink:
    def __init__(self, settings: ArchiveSettings) -> None:
        self._settings, self._declined, self._broke = settings, set[Offer](), False
        self._headers = {"Accept": _JSON}
        if settings.token:
            self._headers["Authorization"] = f"Bearer {settings.token}"
        elif settings.user:
            self._headers["Authorization"] = _basic(settings.user, settings.password)
        self._pool = _pool(settings)

    def takes(self, offer: Offer) -> bool | None:
        return False if offer in self._declined else None

    def store(self, parcel: Parcel) -> Answer:
        if self._broke:  # if the archive answers this, it is up, and only the last object broke the connection
            self._ask("OPTIONS")
        self._broke = False
        try:
            response, body = self._request("POST", parcel.explicit().read())
        except exceptions.HTTPError as error:
            if not isinstance(error, _BROKEN) and not isinstance(root_cause(error), ssl.SSLEOFError):
                raise self._unreachable(error) from error
            self._broke = True
            return NO_ANSWER
        self._refuse_for_all(response)
        answer = _judge(response, body, parcel)
        if answer.kind is AnswerKind.DECLINED:
            self._declined.add(parcel.offer)
        return answer

    def check(self) -> None:
        """Search for a study that cannot exist; where only storing is allowed, store nothing."""
        response, body = self._ask("GET", f"StudyInstanceUID=2.25.{uuid.uuid4().int}")
        if response.status in (200, 204) and b"".join(body.split()) in (b"", b"[]"):
            return
        response, body = self._ask("POST", data=b"")
        self._refuse_for_all(response)
        status, host = response.status, self._settings.host
        if status in _PASSING or status >= 500:
            raise UnreachableError(f"{host} answered HTTP {status}; {_LOGIN if status < 500 else 'try again later'}")
        if status < 300 and read_reply(body) is None:
            raise UnreachableError(f"{host} answered, but not in DICOMweb; {_ADDRESS}")

    def close(self) -> None:
        self._pool.clear()

    def _ask(self, method: str, query: str = "", data: bytes | None = None) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        try:
            return self._request(method, data, query)
        except exceptions.HTTPError as error:
            raise self._unreachable(error) from error

    def _request(self, method: str, data: bytes | None, query: str = "") -> tuple[urllib3.BaseHTTPResponse, bytes]:
        """Ask for one type of reply at a time, since some archives cannot read a list of them."""
        response, body = self._exchange(method, data, query)
        if response.status == _NOT_ACCEPTABLE and self._headers["Accept"] == _JSON:
            self._headers["Accept"] = _XML
            return self._exchange(method, data, query)
        return response, body

    def _exchange(self, method: str, data: bytes | None, query: str) -> tuple[urllib3.BaseHTTPResponse, bytes]:
        url, headers, chunks = self._settings.url, dict(self._headers), None
        query = "&".join(filter(None, (url.query, query)))
        if data is not None:
            boundary = uuid.uuid4().hex
            head = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n".encode() if data else b""
            tail = f"\r\n--{boundary}--\r\n".encode()
            headers["Content-Type"] = f'multipart/related; type="application/dicom"; boundary={boundary}'
            headers["Content-Length"] = str(len(head) + len(data) + len(tail))
            chunks = _chunks(head, data, tail)
        response = self._pool.request(
            method,
            urlunsplit((url.scheme, url.netloc, f"{self._settings.root}/studies", query, "")),
            body=chunks,
            headers=headers,
            timeout=self._settings.patience_s(len(data or b"")),
            retries=False,
            redirect=False,
            preload_content=False,
        )
        with response:
            return response, response.read(_MAX_REPLY_BYTES)

    def _refuse_for_all(self, response: urllib3.BaseHTTPResponse) -> None:
        pause_s = _retry_after_s(response)
        is_resting = response.status == _UNAVAILABLE and pause_s > 0
        if remedy := KEPT if is_resting else _FOR_ALL.get(response.status):
            message = f"{self._settings.host} answered HTTP {response.status}; {remedy}"
            raise UnreachableError(message, retry_after_s=pause_s)

    def _unreachable(self, error: exceptions.HTTPError) -> UnreachableError:
        proxy = self._settings.proxy if isinstance(error, exceptions.ProxyError) else None
        return unreachable(f"the proxy {proxy.hostname}" if proxy else self._settings.host, error)


def _pool(settings: ArchiveSettings) -> urllib3.PoolManager:
    context, proxy = tls_context(settings) if settings.is_encrypted else None, settings.proxy
    if not proxy:
        return urllib3.PoolManager(ssl_context=context)
    login = _basic(unquote(proxy.username or ""), unquote(proxy.password or ""))
    return urllib3.ProxyManager(
        f"{proxy.scheme}://{proxy.netloc.rpartition('@')[2]}",
        proxy_headers={"Proxy-Authorization": login} if proxy.username else None,
        proxy_ssl_context=tls_context(settings) if proxy.scheme == "https" else None,
        ssl_context=context,
    )


def _basic(user: str, password: str) -> str:
    return f"Basic {base64.b64encode(os.fsencode(f'{user}:{password}')).decode()}"


def _chunks(head: bytes, data: bytes, tail: bytes) -> Iterator[bytes]:
    """The time-out covers each write, so a large object goes in many."""
    yield head
    yield from (data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES))
    yield tail


def _judge(response: urllib3.BaseHTTPResponse, body: bytes, parcel: Parcel) -> Answer:
    """An object is stored only if the reply lists it, since a login page or a proxy can answer 200 too."""
    reply, status, uid = read_reply(body), response.status, parcel.uid
    if reply and (codes := [code for named, code in reply.failed if named in (uid, None) and code]):
        if codes[0] == _TRANSFER_SYNTAX_NOT_SUPPORTED:
            return Answer(AnswerKind.DECLINED)
        # The reply has no Error Comment; archives explain themselves in this header.
        comment = response.headers.get("Warning", "").replace('"', "")
        return refusal(codes[0], "failure reason", comment, parcel.header)
    if status >= 300:
        if status == _UNSUPPORTED_MEDIA_TYPE:
            return Answer(AnswerKind.DECLINED)
        kind = AnswerKind.PASSING if status in _PASSING or status >= 500 else AnswerKind.LASTING
        return Answer(kind, f"HTTP {status}", is_doubtful=status >= 500)
    if reply is None:
        return Answer(AnswerKind.PASSING, "its answer is not DICOMweb", is_doubtful=True)
    if uid in reply.stored and not reply.failed:
        return Answer(AnswerKind.STORED)
    return Answer(AnswerKind.LASTING, "its answer does not list the object as stored", is_doubtful=True)


def _retry_after_s(response: urllib3.BaseHTTPResponse) -> float:
    try:
        return min(urllib3.Retry().get_retry_after(response) or 0.0, _MAX_RETRY_AFTER_S)
    except exceptions.InvalidHeader:
        return 0.0
