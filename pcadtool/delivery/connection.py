"""What both protocols share below their messages: TLS, and saying why a connection failed."""

from __future__ import annotations

import socket
import ssl

from pcadtool.delivery.answers import UnreachableError
from pcadtool.delivery.settings import ArchiveSettings
from pcadtool.errors import reason

KEPT = "the result is kept, and goes out on a later run"
# OpenSSL's X509_V_ERR numbers.
_OUTSIDE_ITS_DATES, _OF_ANOTHER_HOST, _ONLY_WHEN_STRICT = (9, 10), (62, 64), range(80, 95)


def tls_context(settings: ArchiveSettings) -> ssl.SSLContext:
    names = "PCADTOOL_SEND_CA"
    try:
        context = ssl.create_default_context(cafile=settings.ca or None)
        if settings.certificate:
            names = "PCADTOOL_SEND_CERTIFICATE or PCADTOOL_SEND_KEY"
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(settings.certificate, settings.key or None, password="")
    except OSError as error:
        raise UnreachableError(
            f"{names} cannot be loaded ({error.strerror}); name a PEM file that needs no password"
        ) from error
    return context


def root_cause(error: BaseException) -> BaseException | None:
    """Return the system's error, which libraries wrap in errors of their own."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = next((part for part in cause.args if isinstance(part, BaseException)), cause.__cause__)
    return cause


def unreachable(host: str, error: BaseException) -> UnreachableError:
    cause = root_cause(error)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UnreachableError(f"{host} is not trusted ({cause.verify_message}); {_remedy(cause.verify_code)}")
    if isinstance(cause, ssl.SSLError):
        return UnreachableError(
            f"{host} did not agree on TLS ({(cause.reason or 'no reason').replace('_', ' ').lower()}); "
            "check that this port speaks TLS, and whether it needs PCADTOOL_SEND_CERTIFICATE"
        )
    if isinstance(cause, socket.gaierror):
        return UnreachableError(f"{host} cannot be found; check its name")
    detail = "timed out" if isinstance(cause, TimeoutError) else getattr(cause, "strerror", None)
    return UnreachableError(f"{host} cannot be reached ({detail or reason(cause or error)}); {KEPT}")


def _remedy(code: int) -> str:
    if code in _ONLY_WHEN_STRICT:
        return "since 3.13, Python demands certificates that follow RFC 5280 strictly, so have this one issued again"
    if code in _OUTSIDE_ITS_DATES:
        return "have the certificate renewed, or correct this machine's clock"
    if code in _OF_ANOTHER_HOST:
        return "use a name that the certificate lists"
    return "set PCADTOOL_SEND_CA to the certificate of its issuer"
