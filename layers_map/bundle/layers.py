"""Which layers a recording or a session has, and what each is called."""

from collections.abc import Mapping

from layers_map.bundle.pins import OBJECT
from layers_map.bundle.store import Store
from layers_map.errors import NotFoundError, did_you_mean
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import SESSION, Wire


def layer_name(head: Wire, features: Mapping[str, str], default: str = "events") -> str:
    """A layer's own name, or that of its table in the source. `features` are its expression's."""
    return head.get("labelSet") or features.get(OBJECT, "").rpartition("/")[2] or default


def name_in(store: Store, head: Wire, default: str = "events") -> str:
    expression = store.find(head["expression"])
    return layer_name(head, features_of(expression), default)


def layers_on(store: Store, uri: str) -> list[str]:
    """The layers of a medium or a session, with those of its session or its media."""
    record = store.get(uri)
    if record["$type"] == SESSION:
        media = filter(None, (stream.get("mediaRef") for stream in record["streams"]))
        return store.layers_of(uri) + [
            layer
            for layer in dict.fromkeys(layer for own in media for layer in store.layers_of(own))
            if store.peek(layer, "sessionRef") != uri
        ]
    found = [record.get("signal", {}).get("eventLayerRef"), *store.layers_of(uri)]
    if session := record.get("sessionRef"):
        found += [own for own in store.layers_of(session) if "mediaRefs" not in store.head(own)]
    return [layer for layer in dict.fromkeys(found) if layer in store]


def layers_named(store: Store, layers: list[str], name: str) -> list[str]:
    names = {uri: name_in(store, store.head(uri)) for uri in layers}
    if name not in names.values():
        listed = ", ".join(map(repr, dict.fromkeys(names.values()))) or "none"
        hint = did_you_mean(name, names.values()) or f" It has: {listed}."
        raise NotFoundError(f"this recording has no layer named {name!r}.{hint}")
    return [uri for uri in layers if names[uri] == name]
