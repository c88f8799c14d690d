"""Records as they travel: plain JSON objects with the lexicons' field names."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

import msgspec

from layers_map.records.formats import MAX_INTEGER, is_valid
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import Struct

Wire = dict[str, Any]
Clipped = TypeVar("Clipped", bound=Struct)

ANNOTATION = "pub.layers.annotation.defs#annotation"
CHANNEL = "pub.layers.media.defs#signalChannel"
SENSOR = "pub.layers.media.defs#sensorSpec"


@lru_cache(maxsize=4096)
def camel(name: str) -> str:
    """Return the lexicon's name for a Python name, or for a path of them."""
    return re.sub(r"_(.)", lambda match: match[1].upper(), name)


def objects(value: Any) -> Iterator[Wire]:
    """Yield every object in a JSON value, itself included."""
    stack = [value]
    while stack:
        node = stack.pop()
        if type(node) is dict:
            yield node
            stack.extend(node.values())
        elif type(node) is list:
            stack.extend(node)


def clip(text: str, limit: int) -> str:
    """Return the longest start of a text that takes at most `limit` bytes of UTF-8."""
    if text.isascii():
        return text[:limit]
    return text.encode(errors="replace")[:limit].decode(errors="ignore")


def resolve(schema: Schema) -> Schema:
    """Return the definition that a schema refers to, or the schema itself if it is no reference."""
    return definition(schema["ref"]) if schema["type"] == "ref" else schema


def clip_struct(value: Clipped, ref: str) -> Clipped | None:
    """Return as much of a Struct as the lexicon definition `ref` admits, or None if nothing."""
    clipped = clip_to_lexicon(msgspec.to_builtins(value), definition(ref))
    return None if clipped is None else msgspec.convert(clipped, type(value))


def clip_to_lexicon(value: Any, schema: Schema) -> Any:
    """Return as much of a JSON value as its lexicon schema admits, or None.

    What is cut here is not lost: it no longer converts back, so the engine keeps the residue.
    """
    if value is None:
        return None
    schema = resolve(schema)
    match schema["type"]:
        case "integer":
            low = schema.get("minimum", -MAX_INTEGER)
            high = schema.get("maximum", MAX_INTEGER)
            return value if type(value) is int and low <= value <= high else None
        case "boolean":
            return value if type(value) is bool else None
        case "string":
            return _clip_text(value, schema) if type(value) is str else None
        case "array":
            if _are_admitted_integers(value, schema["items"]):
                return list(value[: schema.get("maxLength")])
            items = (clip_to_lexicon(item, schema["items"]) for item in value)
            admitted = [item for item in items if item is not None]
            return admitted[: schema.get("maxLength")] or None
    return _clip_object(value, schema)


def _are_admitted_integers(items: Any, schema: Schema) -> bool:
    """Say whether a list has only integers that their schema admits, going by its extremes."""
    if schema["type"] != "integer" or set(map(type, items)) != {int}:
        return False
    return None not in (clip_to_lexicon(min(items), schema), clip_to_lexicon(max(items), schema))


def _clip_object(value: Wire, schema: Schema) -> Wire | None:
    """Return an object's admitted fields, or None if it has none or loses a required one."""
    admitted = {}
    for name, item in value.items():
        clipped = clip_to_lexicon(item, schema["properties"][name])
        if clipped is not None:
            admitted[name] = clipped
    has_required = all(name in admitted for name in schema.get("required", ()))
    return admitted if admitted and has_required else None


def _clip_text(text: str, schema: Schema) -> str | None:
    """Return a text cut to its limits. One with a format, such as a URI, is whole or None."""
    clipped = clip(text[: schema.get("maxGraphemes")], schema.get("maxLength", MAX_INTEGER))
    if "format" not in schema:
        return clipped
    return text if clipped == text and is_valid(schema["format"], text) else None
