"""Where to send, and how: the target's URL and the PCADTOOL_SEND variables, checked before any work starts."""

from __future__ import annotations

import hashlib
import ipaddress
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from pcadtool.errors import UsageError

_DEFAULT_PORTS = {"dicom": 104, "dicoms": 2762, "http": 80, "https": 443}
_DEFAULT_TIMEOUT_S, _MAX_TIMEOUT_S = 30.0, 86400
_AE_TITLE = re.compile(r"(?! *$)[ -\[\]-~]{1,16}")  # ASCII without the backslash, and not all spaces
_YES, _NO = ("1", "true", "yes", "on"), ("", "0", "false", "no", "off")
_BUFFERED_BYTES, _BYTES_PER_TIMEOUT = 8 << 20, 1 << 20


@dataclass(frozen=True, kw_only=True)
class ArchiveSettings:
    url: SplitResult
    our_title: str
    timeout_s: float
    user: str
    password: str = field(repr=False)
    token: str = field(repr=False)
    proxy: SplitResult | None = field(repr=False)
    ca: str
    certificate: str
    key: str

    @classmethod
    def read(cls, target: str) -> ArchiveSettings:
        url = _target(target)
        web = url.scheme.startswith("http")
        settings = cls(
            url=url,
            our_title=_setting("AET") or "PCADTOOL",
            timeout_s=_timeout_s(),
            user=_setting("USER"),
            password=_setting("PASSWORD"),
            token=_setting("TOKEN") if web else "",
            proxy=_proxy() if web else None,
            ca=_setting("CA"),
            certificate=_setting("CERTIFICATE"),
            key=_setting("KEY"),
        )
        if not web and not _AE_TITLE.fullmatch(settings.our_title):
            raise UsageError("PCADTOOL_SEND_AET is no AE title; use 1 to 16 ASCII characters and no backslash")
        if not (settings.token.isascii() and settings.token.isprintable()):
            raise UsageError("PCADTOOL_SEND_TOKEN holds a line break or a character that is not ASCII; correct it")
        if not _is_allowed("INSECURE") and (host := settings.exposed_to()):
            raise UsageError(
                f"a password or token would go to {host} unencrypted; "
                "use TLS (dicoms:// or https://), or set PCADTOOL_SEND_INSECURE=1 to allow it"
            )
        return settings

    @property
    def host(self) -> str:
        return self.url.hostname or ""

    @property
    def port(self) -> int:
        return self.url.port or _DEFAULT_PORTS[self.url.scheme]

    @property
    def title(self) -> str:
        return unquote(self.url.username or "")

    @property
    def is_web(self) -> bool:
        return self.url.scheme.startswith("http")

    @property
    def is_encrypted(self) -> bool:
        return self.url.scheme.endswith("s")

    @property
    def root(self) -> str:
        """Return the path of the DICOMweb service."""
        return self.url.path.rstrip("/").removesuffix("/studies")

    @property
    def receipt_keys(self) -> tuple[str, str]:
        """Return the archive's key, which ignores how its URL is spelt, and format 1's key, which did not."""
        place = repr((self.is_web, self.title, self.host, self.port, self.root, self.url.query))
        name, spelling = (hashlib.sha256(os.fsencode(text)).hexdigest()[:16] for text in (place, self.url.geturl()))
        return name, spelling

    def patience_s(self, size: int) -> float:
        """Return an upload's time-out. Its last megabytes wait in network buffers, where no progress shows."""
        return self.timeout_s * (1 + min(size, _BUFFERED_BYTES) / _BYTES_PER_TIMEOUT)

    def exposed_to(self) -> str:
        """Return the other machine that a secret would reach in the clear, or nothing."""
        hosts = []
        if (self.token or (self.user and self.password)) and not self.is_encrypted:
            hosts.append(self.host)
        if self.proxy and self.proxy.scheme == "http" and (hosts or self.proxy.password):
            hosts.append(self.proxy.hostname or "")
        return next((host for host in hosts if not _is_this_machine(host)), "")


def _is_this_machine(host: str) -> bool:
    """No name is looked up: what it stands for could change before the connection is made."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _split(text: str, schemes: tuple[str, ...]) -> SplitResult | None:
    try:
        url = urlsplit(text)
        (url.hostname or "").encode("idna")
        valid = url.scheme in schemes and url.hostname and url.port != 0 and text.isprintable()
    except ValueError:
        return None
    return url if valid and not re.search(r"[\\ ]", url.netloc.rpartition("@")[2]) else None


def _target(text: str) -> SplitResult:
    url = _split(text, tuple(_DEFAULT_PORTS))
    if not url or (url.scheme.startswith("dicom") and not _AE_TITLE.fullmatch(unquote(url.username or ""))):
        raise UsageError(
            "the archive's address is not understood; give dicom://AET@HOST:PORT or dicoms://AET@HOST:PORT, "
            "with an AE title of up to 16 ASCII characters, or an http(s) DICOMweb URL"
        )
    if url.password or (url.scheme.startswith("http") and url.username):
        raise UsageError("others can read a command line; set PCADTOOL_SEND_USER and PCADTOOL_SEND_PASSWORD")
    return url


def _proxy() -> SplitResult | None:
    text = _setting("PROXY")
    proxy = _split(text if "://" in text else f"http://{text}", ("http", "https"))
    if text and not proxy:
        raise UsageError("PCADTOOL_SEND_PROXY is not understood; give http://HOST:PORT or https://HOST:PORT")
    return proxy


def _timeout_s() -> float:
    try:
        if 0 < (seconds := float(_setting("TIMEOUT") or _DEFAULT_TIMEOUT_S)) <= _MAX_TIMEOUT_S:
            return seconds
    except ValueError:
        pass
    raise UsageError(f"PCADTOOL_SEND_TIMEOUT is not understood; give seconds, above 0 and up to {_MAX_TIMEOUT_S}")


def _is_allowed(name: str) -> bool:
    word = _setting(name).lower()
    if word not in _YES + _NO:
        raise UsageError(f"PCADTOOL_SEND_{name} is not understood; set it to 1 or 0")
    return word in _YES


def _setting(name: str) -> str:
    """Read PCADTOOL_SEND_<name>, or the file that PCADTOOL_SEND_<name>_FILE names."""
    path = os.environ.get(f"PCADTOOL_SEND_{name}_FILE")
    if not path:
        return os.environ.get(f"PCADTOOL_SEND_{name}", "")
    try:
        return Path(path).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise UsageError(
            f"PCADTOOL_SEND_{name}_FILE names {path}, which cannot be read as UTF-8 text; check the file"
        ) from error
