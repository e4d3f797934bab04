"""Read the Store Instances Response of PS3.18, in JSON or XML, whatever its Content-Type says or lacks."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from xml.etree import ElementTree

_FAILED, _STORED, _OTHER_FAILURES = "00081198", "00081199", "0008119A"
_UID, _REASON = "00081155", "00081197"
_XML_MODEL = re.compile(rb"<(\w{1,32}:)?NativeDicomModel\b(.*NativeDicomModel\s*>|[^>]*/>)?", re.DOTALL)
_Items = list[dict[str, str]]  # the items of a sequence: each attribute's first value, by its tag


@dataclass(frozen=True)
class Reply:
    stored: list[str | None]
    failed: list[tuple[str | None, int]]  # a UID and a Failure Reason, where they are given


def read_reply(body: bytes) -> Reply | None:
    """Return None for anything else, such as a login page."""
    if xml := _XML_MODEL.search(body):  # it may be one part of a multipart body
        body = xml[0]
    read = _xml_items if xml else _json_items
    try:
        stored, failed, other = (read(body, tag) if body.strip() else [] for tag in (_STORED, _FAILED, _OTHER_FAILURES))
        return Reply(
            [item.get(_UID) for item in stored],
            [(item.get(_UID), int(item.get(_REASON, 0))) for item in failed + other],
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ElementTree.ParseError):
        return None


def _json_items(body: bytes, tag: str) -> _Items:
    reply = json.loads(body)
    (dataset,) = reply if isinstance(reply, list) else [reply]  # some archives wrap it in an array
    return [
        {key: str(attribute["Value"][0]) for key, attribute in item.items() if attribute.get("Value")}
        for item in dataset.get(tag, {}).get("Value", [])
    ]


def _xml_items(body: bytes, tag: str) -> _Items:
    model = ElementTree.fromstring(body.decode(errors="replace"))
    return [
        {attribute.attrib["tag"]: text.strip() for attribute in item if (text := attribute.findtext("{*}Value"))}
        for item in model.iterfind(f"{{*}}DicomAttribute[@tag='{tag}']/{{*}}Item")
    ]
