"""Fill the HTML templates. Every page is one file, and all text in it is escaped."""

import base64
import functools
import hashlib
import io
import re
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import msgspec
from markupsafe import Markup
from PIL import Image

from pcadtool import __version__
from pcadtool.results.identity import Identity
from pcadtool.results.names import written_name
from pcadtool.results.terms import RESEARCH_NOTICE

_TEMPLATES = Path(__file__).with_name("templates")
_IMPORT = re.compile(r'^import (?:\{[^}]*\} from )?"\./([\w-]+)\.js";\n', re.MULTILINE)


class _Script(NamedTuple):
    """A page's policy lets this one script run, by its checksum, and no other."""

    text: Markup
    checksum: Markup


def _data_uri(picture: Image.Image, kind: str = "PNG") -> str:
    buffer = io.BytesIO()
    picture.save(buffer, kind, compress_level=2, quality=90)
    return f"data:image/{kind.lower()};base64," + base64.b64encode(buffer.getvalue()).decode()


def _percent(share: float) -> str:
    return "<1%" if share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def _css_text(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", lambda match: f"\\{ord(match[0]):x} ", text)


_ENVIRONMENT = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, lstrip_blocks=True)
_ENVIRONMENT.filters.update(
    written_name=written_name, data_uri=_data_uri, percent=_percent, css_text=_css_text, builtins=msgspec.to_builtins
)


def compile_templates(*names: str) -> None:
    for name in ("base.html", "parts.html", *names):
        _ENVIRONMENT.get_template(name)


def render(template: str, **values: Any) -> bytes:
    """Return the page of NAME.html, with scripts/NAME.js if there is one. A `result` heads every printed sheet."""
    shared = {
        "notice": RESEARCH_NOTICE,
        "version": __version__,
        "script": _script(Path(template).stem),
        "sheet_heading": sheet_heading(values["result"].identity) if "result" in values else "",
    }
    return _ENVIRONMENT.get_template(template).render(shared | values).encode(errors="replace")


def sheet_heading(identity: Identity) -> str:
    specimen = f" · Specimen {identity.specimen}" if identity.specimen else ""
    return f"Patient ID {identity.patient_id or 'not given'} · Accession {identity.accession or 'not given'}{specimen}"


@functools.cache
def _script(name: str) -> _Script | None:
    """Join a module and those that it imports into one, since a page cannot load files."""
    if not (_TEMPLATES / "scripts" / f"{name}.js").exists():
        return None
    text = "".join(_modules(name).values())
    return _Script(Markup(text), Markup("sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()))


def _modules(name: str) -> dict[str, str]:
    """Return each module's text without its imports, after those that it needs."""
    text = (_TEMPLATES / "scripts" / f"{name}.js").read_text(encoding="utf-8")
    needed = {other: code for imported in _IMPORT.findall(text) for other, code in _modules(imported).items()}
    return needed | {name: _IMPORT.sub("", text)}
