"""Check records against their lexicons, fast.

Nearly every record is valid and ordinary, and a compiled decoder can tell. Whatever that decoder
declines goes to the models, which decide and word the problems.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from msgspec import MsgspecError
from msgspec.json import Decoder

from layers_map import jsontext
from layers_map.errors import did_you_mean
from layers_map.patterns import lazy_pattern
from layers_map.records.formats import is_valid
from layers_map.schema.checked_structs import (
    DecodedLine,
    checking_decoder,
    narrow_decoder,
    plain_decoder,
)
from layers_map.schema.lexicon import Schema, definition, record_types
from layers_map.structs import Record

Problems = list[tuple[str, str]]  # each is a place in the record, and a message

_TYPE = lazy_pattern(rb'"\$type"\s*:\s*"(pub\.layers\.[A-Za-z.]+)"')
_WIDE_ESCAPE = lazy_pattern(rb"\\u(?!00[0-7])")
_ANY_URI = "at://did:web:unpublished.invalid"
_WORDING = {
    "missing": "is required",
    "string_type": "must be text",
    "string_unicode": "is not valid Unicode text",
    "int_type": "must be an integer",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "model_type": "must be an object",
    "extra_forbidden": "is not allowed here",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "too_long": "has {actual_length} entries; the limit is {max_length}",
    "too_short": "has {actual_length} entries; it needs at least {min_length}",
    "value_error": "{error}",
}


class Decoded(NamedTuple):
    """A valid line. Its record lacks any fields that the lexicon does not know."""

    uri: str
    record: Record
    is_ordinary: bool  # otherwise it may have unknown fields


def check_line(line: bytes) -> Problems:
    """Return the problems of a line `{"uri": ..., "value": ...}`."""
    return [] if _quick_check(line) else _judge_line(line)


def is_surely_valid(line: bytes) -> bool:
    """Say quickly whether a line is valid and ordinary. If not, only `check_line` can tell."""
    return bool(_quick_check(line, narrow_decoder) or _quick_check(line))


def check_value(value: dict[str, Any]) -> Problems:
    """Return the problems of a record's value."""
    try:
        line = jsontext.strict({"uri": _ANY_URI, "value": value})
    except jsontext.EncodeError:
        return _judge_value(value)
    return [] if is_surely_valid(line) else _judge_value(value)


def unknown_fields(node: Any, schema: Schema) -> Iterator[tuple[str, Schema]]:
    """Yield the names in a valid value that its lexicon lacks, each with its object's fields."""
    if schema["type"] == "ref":
        schema = definition(schema["ref"])
    if schema["type"] == "array":
        for item in node:
            yield from unknown_fields(item, schema["items"])
    elif "properties" in schema:
        known = schema["properties"]
        for name, value in node.items():
            if name in known:
                yield from unknown_fields(value, known[name])
            elif name != "$type":
                yield name, known


def decode_line(line: bytes, *, lean: bool = False) -> Decoded | None:
    """Return a valid line's URI and Struct, or None exactly when `check_line` finds a problem.

    The Struct is for reading only: it may be of a subclass that cannot be pickled.
    With `lean`, its events may be lean ones, which `checking_decoder` describes.
    """
    passed = _quick_check(line, partial(checking_decoder, lean=True)) if lean else None
    passed = passed or _quick_check(line)
    if passed:
        decoded, has_real_text = passed
        # A repeated key can stand before the value that counts, and make the decoder fail.
        with suppress(MsgspecError):
            if not has_real_text:
                decoded = plain_decoder(decoded.value.NSID).decode(line)
            return Decoded(decoded.uri, decoded.value, is_ordinary=True)
    elif _judge_line(line):
        return None
    entry = jsontext.parse(line)  # dumped again, it has lost any repeated keys
    plain = jsontext.compact({"uri": entry["uri"], "value": entry["value"]})
    decoded = plain_decoder(entry["value"]["$type"]).decode(plain)
    return Decoded(decoded.uri, decoded.value, is_ordinary=False)


def _quick_check(
    line: bytes, decoder_for: Callable[[str], Decoder[DecodedLine]] = checking_decoder
) -> tuple[DecodedLine, bool] | None:
    """Decode a line if it is surely valid, and say whether its texts are then the real ones."""
    match = _TYPE.search(line)
    nsid = match[1].decode() if match else ""
    if nsid not in record_types():
        return None
    decode = decoder_for(nsid).decode
    try:
        is_escaped = b"\\" in line and _WIDE_ESCAPE.search(line)
        if not is_escaped and line.isascii():
            return decode(line), True
        line.decode()  # refuses damaged UTF-8
        plain = jsontext.compact(jsontext.parse(line)) if is_escaped else line
        # Limits count bytes and msgspec counts characters. Read as Latin-1, they are the same.
        return decode(plain.decode("latin-1")), False
    except (MsgspecError, ValueError, jsontext.EncodeError, RecursionError):
        return None


def parse_line(line: bytes) -> tuple[dict[str, Any] | None, Problems]:
    """Return a line's object, if it has a `value`, and the problems outside that value."""
    try:
        entry = jsontext.parse(line)
    except jsontext.DecodeError as error:
        return None, [("", f"is not valid JSON: {error.msg} at character {error.pos + 1}")]
    if not isinstance(entry, dict) or "value" not in entry:
        return None, [("", 'must be an object with "uri" and "value"')]
    uri = entry.get("uri")
    if isinstance(uri, str) and is_valid("at-uri", uri):
        return entry, []
    return entry, [("uri", "is not a valid at-uri (like at://DID/NSID/KEY)")]


def _judge_line(line: bytes) -> Problems:
    entry, problems = parse_line(line)
    if entry is None:
        return problems
    return problems + _judge_value(entry["value"])


def _judge_value(value: object) -> Problems:
    """Return the problems that the models find in a record's value."""
    from pydantic import ValidationError

    from layers_map.records import RECORD_TYPES
    from layers_map.records.data_model import place

    if not isinstance(value, dict):
        return [("", "must be an object")]
    nsid = value.get("$type")
    if not isinstance(nsid, str):
        return [("$type", "is required, and names the record's type")]
    if nsid not in RECORD_TYPES:
        hint = did_you_mean(nsid[:317], RECORD_TYPES)
        return [("$type", f"{nsid[:317]!r} is not a record type that layers-map knows.{hint}")]
    try:
        RECORD_TYPES[nsid].from_wire(value)
    except ValidationError as error:
        return [(place(detail["loc"]), _message(detail)) for detail in error.errors()]
    return []


def _message(detail: Any) -> str:
    wording = _WORDING.get(detail["type"])
    return wording.format(**detail.get("ctx", {})) if wording else str(detail["msg"])
