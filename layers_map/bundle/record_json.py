"""Changes to a record that must see all of its JSON, also the fields of a newer Layers.

Structs drop the fields that they do not know. The functions here work on any field, by its shape.
"""

from typing import Any

import msgspec

from layers_map import jsontext
from layers_map.errors import InputError
from layers_map.mapping.grounding import marks
from layers_map.mapping.wire import Wire, objects
from layers_map.model.keys import nsid_of
from layers_map.structs import RECORD_TYPES, Record

MAX_CHANNEL_NAMES = 512  # in one signal span


def record_line(uri: str, fields: Wire | jsontext.Fragment) -> bytes:
    """Return the line that holds a record in a bundle."""
    return jsontext.line({"uri": uri, "value": fields})


def line_of_struct(uri: str, record: Record, created_at: str) -> bytes:
    """Return the line of a record that has no unknown fields. Without a time, it gets this one."""
    if not getattr(record, "created_at", None):
        record = msgspec.structs.replace(record, created_at=created_at)
    return msgspec.json.encode({"uri": uri, "value": record}) + b"\n"


def to_struct(uri: str, fields: Wire) -> Record:
    """Return a record's JSON as the Struct of its type."""
    try:
        return msgspec.convert(fields, RECORD_TYPES[nsid_of(uri)])
    except msgspec.ValidationError as error:
        raise InputError(f"{uri}: {error}") from None


def to_json(record: Record, original: Wire | None = None) -> Wire:
    """Return a record's JSON, with the unknown fields of the `original` that it was read from."""
    fields: Wire = msgspec.to_builtins(record)
    if original is not None:
        known = msgspec.to_builtins(msgspec.convert(original, type(record)))
        fields = with_unknown_fields(fields, original, known)
    return fields


def without_groundings(uri: str, fields: Wire) -> Wire:
    """Return a record's JSON without the references that grounding added."""
    if marks.MARK.encode() not in jsontext.compact(fields.get("features")):
        return fields
    return to_json(marks.without_groundings(to_struct(uri, fields)), fields)


def uuid_in_reference(reference: Wire) -> str | None:
    """Return the uuid that the JSON of an objectRef names, in either of its two forms."""
    uuid = reference.get("localId") or reference.get("objectId")
    return str(uuid["value"]) if uuid else None


def with_unknown_fields(changed: Any, original: Any, known: Any) -> Any:
    """Return the JSON value `changed`, with the fields that `original` has and `known` lacks.

    `known` is `original` after a round trip through the Structs.
    """
    if original == known:
        return changed
    if type(changed) is type(original) is type(known) is dict:
        merged = dict(changed)
        for name, value in original.items():
            if name not in known and value != []:
                merged.setdefault(name, value)
            elif name in changed and name in known:
                merged[name] = with_unknown_fields(changed[name], value, known[name])
        return merged
    if type(changed) is type(original) is type(known) is list:
        return _items_with_unknown_fields(changed, original, known)
    return changed


def _items_with_unknown_fields(changed: list[Any], original: list[Any], known: list[Any]) -> Any:
    """Match a list's items by their uuid, or by their position while the list keeps its length."""
    earlier = {}
    for position, item in enumerate(original):
        earlier[_uuid_of(item) or position] = item, known[position]
    keeps_length = len(changed) == len(original)
    merged = []
    for position, item in enumerate(changed):
        match = earlier.get(_uuid_of(item) or (position if keeps_length else -1))
        merged.append(with_unknown_fields(item, *match) if match else item)
    return merged


def _uuid_of(item: Any) -> str | None:
    if type(item) is dict and "uuid" in item:
        return str(item["uuid"]["value"])
    return None


def forget_references(record: Wire, gone: set[str]) -> bool:
    """Take the references to these URIs out of a record, and say whether there were any.

    The stream of a medium that is gone goes too, and so do the references to that stream.
    """
    if not gone:
        return False
    streams = record.get("streams", ())
    gone_streams = {_uuid_of(stream) for stream in streams if stream.get("mediaRef") in gone}

    def is_gone(value: Any) -> bool:
        if isinstance(value, str):
            return value in gone
        if not isinstance(value, dict):
            return False
        if "uuid" in value:
            return value.get("mediaRef") in gone
        if isinstance(value.get("target"), dict):  # An argument is nothing without its target.
            return value["target"].get("recordRef") in gone
        uuid = uuid_in_reference(value)
        return uuid is not None and uuid in gone_streams

    changed = False
    for holder in objects(record):
        for name, value in list(holder.items()):
            if isinstance(value, list) and any(map(is_gone, value)):
                holder[name] = [item for item in value if not is_gone(item)]
                changed = True
            elif name != "value" and is_gone(value):  # a feature's value is text, not a reference
                del holder[name]
                changed = True
    return changed


def forget_parts(record: Wire, medium: str, removed: dict[str, str]) -> bool:
    """Take out references to a medium's removed channels and sensors. Say if there were any.

    `removed` holds their names, by uuid.
    """

    def is_removed(value: object) -> bool:
        if not isinstance(value, dict) or value.get("recordRef", medium) != medium:
            return False
        return uuid_in_reference(value) in removed

    changed = False
    for holder in objects(record):
        for name, value in list(holder.items()):
            if is_removed(value):
                del holder[name]
                changed = True
            elif isinstance(value, list) and any(map(is_removed, value)):
                holder[name] = [item for item in value if not is_removed(item)]
                changed = True
                if holder[name]:
                    continue
                del holder[name]
                is_on_all = "scope" in holder and not holder.keys() & {"channels", "channelNames"}
                if name == "channels" or is_on_all:  # no channels would mean all, so the names stay
                    names = [removed[uuid_in_reference(item) or ""] for item in value]
                    holder["channelNames"] = names[:MAX_CHANNEL_NAMES]
    return changed
