"""Decoders for the lines of a bundle, which can also check a record's limits as they decode it.

A checking decoder uses subclasses of the Structs in `layers_map.structs`. They are built from the
shipped lexicons when they are first needed, and their fields carry the lexicons' limits.
"""

from functools import cache, lru_cache
from types import GenericAlias
from typing import Annotated, Any, Literal, Protocol, get_args

import msgspec
from msgspec import Meta, defstruct
from msgspec.json import Decoder

from layers_map.records.formats import MAX_INTEGER, is_valid
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import (
    RECORD_TYPES,
    Anchor,
    Annotation,
    MediaScope,
    Record,
    SignalSpan,
    Struct,
)

# The events of a source's table mostly have no other fields than these.
USUAL_FIELDS: dict[type[Struct], tuple[str, ...]] = {
    Annotation: ("uuid", "anchor", "label", "value", "features"),
    Anchor: ("signal_span",),
    SignalSpan: ("scope", "start_nanos", "ending_nanos", "start_sample", "end_sample"),
    MediaScope: ("media_ref",),
}
# Most imports check no record that has one of these. Events are written without that check.
SELDOM_FIELDS = frozenset(
    {"anchor", "annotations", "audio", "video", "document", "eyeTracking", "presentation"}
    | {"languageProfiles", "languageRefs"}
)
DECLINED: Schema = {"type": "unknown"}


class DecodedLine(Protocol):
    """A line of a bundle, as both decoders give it."""

    uri: str
    value: Record


@cache
def plain_decoder(nsid: str) -> Decoder[DecodedLine]:
    """Return a decoder for lines that are known to hold a valid record of this type."""
    line: Any = defstruct("Line", [("uri", str), ("value", RECORD_TYPES[nsid])], gc=False)
    return Decoder(line)


@cache
def checking_decoder(nsid: str, lean: bool = False) -> Decoder[DecodedLine]:
    """Return a decoder that takes only lines whose record of this type the models would take.

    Each character of its input must stand for one byte. It declines unknown fields, blobs and
    unions. A list that is absent is decoded as an empty tuple, which costs nothing.

    A `lean` one also declines an event that has more than the `USUAL_FIELDS`. Its events take half
    the memory. They are no instances of `Annotation`, but each of that class's fields can be read.
    """
    return _line_decoder(_defined_struct(RECORD_TYPES[nsid], nsid, lean))


@cache
def narrow_decoder(nsid: str) -> Decoder[DecodedLine]:
    """Return a checking decoder that also declines a record with any of the `SELDOM_FIELDS`.

    Those of all types together are built in two thirds of the time.
    """
    schema = definition(nsid)
    properties = dict(schema["properties"])
    for name in SELDOM_FIELDS & properties.keys():
        is_list = properties[name]["type"] == "array"
        properties[name] = properties[name] | {"items": DECLINED} if is_list else DECLINED
    narrowed = schema | {"properties": properties}
    return _line_decoder(_checking_struct(RECORD_TYPES[nsid], narrowed, lean=False))


def _line_decoder(record: type) -> Decoder[DecodedLine]:
    fields: list[Any] = [
        ("uri", _formatted("at-uri", None)),
        ("value", record),
        ("cid", str, None),  # a PDS lists a record with its cid
    ]
    line: Any = defstruct("Line", fields, gc=False, forbid_unknown_fields=True)
    return Decoder(line, dec_hook=_checked_text)


def is_lean(event: object) -> bool:
    """Say whether a lean decoder gave an event. Then its whole record has only `USUAL_FIELDS`."""
    return not isinstance(event, Annotation)


@cache
def _defined_struct(kind: type[Struct], ref: str, lean: bool) -> type:
    return _checking_struct(kind, definition(ref), lean)


def _checking_struct(kind: type[Struct], schema: Schema, lean: bool) -> type:
    """Return the subclass of a Struct whose fields have the limits of its schema.

    A lean class is no subclass. It has each unusual field as a constant.
    """
    usual = USUAL_FIELDS.get(kind) if lean else None
    fields: list[Any] = []
    constants = {}
    for attribute, name in zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True):
        field = schema["properties"][name]
        absent = () if field["type"] == "array" else None
        if usual and attribute not in usual:
            constants[attribute] = absent
            continue
        checking = _checking_type(field, kind.__annotations__[attribute], lean)
        if name in schema.get("required", ()):
            fields.append((attribute, checking))
        else:  # The type leaves the default out, so that it refuses a JSON null.
            fields.append((attribute, checking, absent))
    if issubclass(kind, Record):  # as a tag, `$type` would be optional
        nsid: Any = Literal[kind.NSID]
        fields.append(("nsid", nsid, msgspec.field(name="$type")))
    return defstruct(
        kind.__name__,
        fields,
        bases=(Struct if usual else kind,),
        namespace=constants,
        tag=False,
        kw_only=True,
        forbid_unknown_fields=True,
    )


def _checking_type(schema: Schema, annotation: Any, lean: bool) -> Any:
    """Return the type that checks one field. `annotation` is the field's type in its Struct."""
    match schema["type"]:
        case "ref":
            kind = _struct_in(annotation)
            return _defined_struct(kind, schema["ref"], lean and kind in USUAL_FIELDS)
        case "object":
            return _checking_struct(_struct_in(annotation), schema, lean)
        case "array":
            items = GenericAlias(list, _checking_type(schema["items"], annotation, lean))
            return _of_length(items, schema)
        case "boolean":
            return bool
        case "integer":
            low = schema.get("minimum", -MAX_INTEGER)
            high = schema.get("maximum", MAX_INTEGER)
            return _limited(int, ge=low, le=high)
        case "string" if "format" in schema:
            return _formatted(schema["format"], schema.get("maxLength"))
        case "string":
            return _of_length(str, schema)
    return _formatted(None, None)


def _struct_in(annotation: Any) -> Any:
    """Return the class `Kind` of an annotation such as `list[Kind]` or `Kind | None`."""
    arguments = get_args(annotation)
    return arguments[0] if arguments else annotation


def _of_length(kind: Any, schema: Schema) -> Any:
    # No text has more graphemes than bytes, so the lower of the two limits is safe.
    limits = [schema[name] for name in ("maxLength", "maxGraphemes") if name in schema]
    return _limited(kind, min_length=schema.get("minLength"), max_length=min(limits, default=None))


@cache  # Hundreds of fields have a few dozen limits.
def _limited(kind: Any, **limits: Any) -> Any:
    return Annotated[kind, Meta(**limits)]


class _Formatted(type):
    """Stands for a string format, so that msgspec passes its values to `_checked_text`."""

    format_name: str | None
    max_bytes: int | None
    # msgspec wants an instance back from the hook; this lets that be the plain string.
    __instancecheck__ = staticmethod(str.__instancecheck__)


@cache
def _formatted(format_name: str | None, max_bytes: int | None) -> _Formatted:
    """Return the type for a string format. Without a format, it declines every value."""
    return _Formatted("Formatted", (), {"format_name": format_name, "max_bytes": max_bytes})


@lru_cache(maxsize=4096)  # every event of a layer repeats its recording's URI
def _checked_text(kind: _Formatted, text: object) -> str:
    if (
        kind.format_name
        and isinstance(text, str)
        and text.isascii()
        and (kind.max_bytes is None or len(text) <= kind.max_bytes)
        and is_valid(kind.format_name, text)
    ):
        return text
    raise ValueError("left to the models")
