"""Which layers a recording or a session has, and what each is called."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING

from layers_map.bundle.mentions import NO_OWNER
from layers_map.bundle.pins import OBJECT
from layers_map.errors import NotFoundError, did_you_mean
from layers_map.mapping.features import features_of
from layers_map.model.keys import nsid_of
from layers_map.structs import AnnotationLayer, Expression, Media, Session

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

# These two mark the layer of dropped samples, which are a fact about a recording and no events.
GAP_LABEL_SET = "gaps"
GAP_METHOD = "automatic"
INVALID_TIMES = "invalid-times"  # our own `subkind`, for the stretches that an analysis must skip
INVALID_TIMES_OBJECT = "/intervals/invalid_times"  # where an NWB file has them


class LayerIndex:
    """Says which layers are on a recording or on a session.

    A layer is on the media that it names. One that names only a session is on all of that
    session's media. One that names neither is on its first event's medium, or its expression's.
    NWB's series of events name their own medium, but are on their whole session.
    """

    def __init__(self, store: Store, layers: Iterable[str] | None = None) -> None:
        """Index these layers, or else all that the bundle has."""
        self._store = store
        self._by_medium: dict[str, list[str]] = defaultdict(list)
        self._by_session: dict[str, list[str]] = defaultdict(list)
        self._on_whole_session: dict[str | None, list[str]] = defaultdict(list)
        for uri in store.uris(AnnotationLayer.NSID) if layers is None else layers:
            self._add(uri, store.layer(uri))

    def on_medium(self, uri: str, medium: Media, session: str | None) -> list[str]:
        """Return a medium's layers: its source's events, its others, and then its session's."""
        layers = [*self._by_medium.get(uri, ()), *self._on_whole_session.get(session, ())]
        events = medium.signal and medium.signal.event_layer_ref
        if events and events in self._store and nsid_of(events) == AnnotationLayer.NSID:
            layers.insert(0, events)
        return list(dict.fromkeys(layers))

    def on_session(self, uri: str | None, media: Iterable[str]) -> list[str]:
        """Return the layers that name a session, and then those that name one of its media."""
        layers = list(self._by_session.get(uri or "", ()))
        for medium in media:
            layers += self._by_medium.get(medium, ())
        return list(dict.fromkeys(layers))

    def _add(self, uri: str, layer: AnnotationLayer) -> None:
        for medium in layer.media_refs:
            self._by_medium[medium].append(uri)
        if layer.session_ref:
            self._by_session[layer.session_ref].append(uri)
        if layer.media_refs and not is_a_series_of_events(self._store, layer):
            return
        if layer.session_ref:
            self._on_whole_session[layer.session_ref].append(uri)
            return
        expression = self._store.lookup(Expression, layer.expression) or Expression()
        if implied := self._store.peek(uri, "mediaRef") or expression.media_ref:
            self._by_medium[implied].append(uri)


def layers_on(store: Store, uri: str) -> list[str]:
    """Return the layers of one medium or session, without parsing those of all the others."""
    if session := store.lookup(Session, uri):
        media = [stream.media_ref for stream in session.streams if stream.media_ref]
        return LayerIndex(store, _layers_near(store, [uri, *media])).on_session(uri, media)
    medium = store.read(Media, uri)
    owners = [uri, medium.session_ref] if medium.session_ref else [uri]
    return LayerIndex(store, _layers_near(store, owners)).on_medium(uri, medium, medium.session_ref)


def _layers_near(store: Store, owners: list[str]) -> list[str]:
    """Return the layers that mention one of these records, or name no owner."""
    return store.layers_naming([*owners, NO_OWNER])


def is_a_series_of_events(store: Store, layer: AnnotationLayer) -> bool:
    """Say whether a layer's only medium is the NWB series that holds it, as an AnnotationSeries.

    Such events are about their whole session, as trials are.
    """
    if not layer.session_ref or len(layer.media_refs) != 1:
        return False
    table = features_of(store.lookup(Expression, layer.expression) or Expression()).get(OBJECT)
    if table is None:
        return False
    return features_of(store.lookup(Media, layer.media_refs[0]) or Media()).get(OBJECT) == table


def is_gap_layer(layer: AnnotationLayer) -> bool:
    return layer.label_set == GAP_LABEL_SET and layer.source_method == GAP_METHOD


def marks_invalid_times(layer: AnnotationLayer, expression: Expression | None) -> bool:
    """Say whether a layer holds stretches to skip. Release 0.1.0 gave it no `subkind`."""
    if layer.subkind == INVALID_TIMES:
        return True
    return expression is not None and features_of(expression).get(OBJECT) == INVALID_TIMES_OBJECT


def as_bad(label: str) -> str:
    """Return an invalid time's label in the form that keeps MNE from making an epoch across it."""
    return label if label.startswith("BAD_") else f"BAD_{label}"


def layer_name(
    layer: AnnotationLayer, expression: Expression | None, default: str = "events"
) -> str:
    """Return a layer's own name, or else that of its table in the source."""
    if layer.label_set:
        return layer.label_set
    table = features_of(expression).get(OBJECT, "") if expression else ""
    return table.rpartition("/")[2] or default


def name_in(store: Store, uri: str, default: str = "events") -> str:
    """Return the name of the bundle's layer with this URI."""
    layer = store.layer(uri)
    return layer_name(layer, store.lookup(Expression, layer.expression), default)


def layers_named(store: Store, layers: list[str], name: str) -> list[str]:
    """Return those of a recording's layers that have this name. There must be one."""
    names = {uri: name_in(store, uri) for uri in layers}
    if name not in names.values():
        listed = ", ".join(map(repr, dict.fromkeys(names.values()))) or "none"
        hint = did_you_mean(name, names.values()) or f" It has: {listed}."
        raise NotFoundError(f"this recording has no layer named {name!r}.{hint}")
    return [uri for uri in layers if names[uri] == name]
