"""findings.json and its JSON Schema, both from the records' own fields: `python -m pcadtool.results.serial`."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import msgspec

from pcadtool.results import earlier_review, earlier_slides
from pcadtool.results.identity import Identity
from pcadtool.results.mri import MriFindings
from pcadtool.results.provenance import Provenance
from pcadtool.results.result import Record
from pcadtool.results.review import Review
from pcadtool.results.slides import SlideFindings

FINDINGS = "findings.json"
SCHEMA = 3
AnyRecord = Record[MriFindings] | Record[SlideFindings]


class NewerSchemaError(ValueError):
    """A later release wrote the file."""


class _Head(msgspec.Struct):
    schema: int
    modality: str


def to_json(*records: object, indent: int | None = 1) -> bytes:
    """Return one object with the keys of all the records."""
    merged = {key: value for record in records for key, value in msgspec.to_builtins(record).items()}
    return (json.dumps(merged, indent=indent, allow_nan=False) + "\n").encode()


def encode(record: AnyRecord) -> bytes:
    return to_json({"schema": SCHEMA}, record.identity, record.findings, {"review": record.review}, record.provenance)


def decode(text: bytes) -> AnyRecord:
    """Read any released schema. Raise ValueError for anything else."""
    try:
        head = msgspec.json.decode(text, type=_Head)
        if head.schema > SCHEMA:
            raise NewerSchemaError(f"it has schema {head.schema}, newer than {SCHEMA}")
        content = msgspec.json.decode(text)
        if head.schema == 2 and content.get("review"):
            earlier_review.convert(content)
        if head.schema <= 2 and head.modality == "SM":
            earlier_slides.convert(content)
        if head.schema == 2 and "treated" in content.get("settings", ()):  # Python callers could store any true value
            content["settings"]["treated"] = bool(content["settings"]["treated"])
        kind: Any = SlideFindings if head.modality == "SM" else MriFindings
        provenance = msgspec.convert(content, Provenance)
        record: AnyRecord = Record(
            identity=msgspec.convert(content, Identity),
            findings=msgspec.convert(content, kind, str_keys=True),
            review=msgspec.convert(content.get("review"), Review[kind] | None, str_keys=True),
            provenance=replace(provenance, revision=provenance.revision or provenance.fingerprint),
        )
    except (msgspec.DecodeError, LookupError, TypeError, AttributeError) as error:
        raise ValueError(str(error)) from error
    return record


def json_schema() -> dict[str, Any]:
    kinds = (Identity, Provenance, MriFindings, Review[MriFindings], SlideFindings, Review[SlideFindings])
    (identity, provenance, *parts), definitions = msgspec.json.schema_components(kinds)
    del definitions["Provenance"]["properties"]["software"]["default"]  # it would change with every release
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "findings.json of pcadtool",
        "type": "object",
        "properties": {"schema": {"type": "integer", "minimum": 1, "maximum": SCHEMA}},
        "required": ["schema", "modality"],
        "allOf": [identity, provenance],
        "oneOf": [
            {"allOf": [findings], "properties": {"review": {"anyOf": [{"type": "null"}, review]}}}
            for findings, review in zip(parts[::2], parts[1::2], strict=True)
        ],
        "$defs": definitions,
    }


if __name__ == "__main__":
    print(json.dumps(json_schema(), indent=1, ensure_ascii=False))
