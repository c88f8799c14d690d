"""A record's value on its way to or from a server: its CID and its references."""

from base64 import b64decode
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from typing import Any

import libipld

from layers_map.mapping.wire import Wire
from layers_map.schema.lexicon import definition

CID_PREFIX = b"\x01\x71\x12\x20"  # version 1, DAG-CBOR, SHA-256, 32 bytes
_REFERENCE, _UNKNOWN = "reference", "unknown"
Change = Callable[[str, bool], str]  # a URI, and whether the lexicon says that it is one


def cid_of(value: Wire) -> str:
    encoded = libipld.encode_dag_cbor(value)
    if b"$link" in encoded or b"$bytes" in encoded:
        encoded = libipld.encode_dag_cbor(_binary(value))
    return str(libipld.encode_cid(CID_PREFIX + sha256(encoded).digest()))


def _binary(node: Any) -> Any:
    """JSON's stand-ins for links and bytes, as libipld takes them."""
    if isinstance(node, list):
        return list(map(_binary, node))
    if not isinstance(node, dict):
        return node
    if node.keys() == {"$link"}:
        return libipld.decode_multibase(node["$link"])[1]
    if node.keys() == {"$bytes"}:
        return b64decode(node["$bytes"] + "==")
    return {name: _binary(item) for name, item in node.items()}


@cache
def _fields(ref: str) -> dict[str, str | None]:
    """Each field of a definition: a reference, a definition to go into, or None for neither."""
    found: dict[str, str | None] = {}
    for name, schema in definition(ref)["properties"].items():
        schema = schema.get("items", schema)
        inner = schema.get("ref")
        leads_on = inner if inner and any(_fields(inner).values()) else None
        found[name] = _REFERENCE if schema.get("format") == "at-uri" else leads_on
    return found


def change_references(node: Any, kind: str, change: Change) -> Any:
    """Replace, in place, the URIs in a value of the definition `kind`. Text is left alone.

    Fields from a newer Layers are searched too. The value need not be valid.
    """
    if type(node) is dict:
        fields = {} if kind in (_REFERENCE, _UNKNOWN) else _fields(kind)
        for name, item in node.items():
            if name != "features" and (inner := fields.get(name, _UNKNOWN)):
                node[name] = change_references(item, inner, change)
    elif type(node) is list:
        node[:] = [change_references(item, kind, change) for item in node]
    elif type(node) is str and node.startswith("at://"):
        return change(node, kind == _REFERENCE)
    return node


def references(value: Wire, nsid: str) -> list[str]:
    found: dict[str, str] = {}
    change_references(value, nsid, lambda uri, _: found.setdefault(uri, uri))
    return list(found)
