"""The events of one recording, from any layer, on that recording's own clock."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from layers_map.bundle.store import Store
from layers_map.mapping.spans import Clock, span_nanos
from layers_map.mapping.wire import LAYER, Wire

# The layer that marks dropped samples: a fact about the recording, not an event in it.
GAP_LAYER = {"labelSet": "gaps", "sourceMethod": "automatic"}


class Event(NamedTuple):
    annotation: Wire
    start: int | None  # nanoseconds
    end: int | None


def is_gap_layer(layer: Wire) -> bool:
    return GAP_LAYER.items() <= layer.items()


class LayerIndex:
    """Every layer's own fields, by the medium that it annotates, or else by the session."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._heads = {uri: store.head(uri) for uri in store.uris(LAYER)}
        self._by_owner: dict[str, list[str]] = defaultdict(list)
        for uri, head in self._heads.items():
            for owner in head.get("mediaRefs") or [head.get("sessionRef", "")]:
                self._by_owner[owner].append(uri)

    def layers(self, uri: str, medium: Wire) -> dict[str, Wire]:
        found = [*self._by_owner[uri], *self._by_owner[medium.get("sessionRef") or uri]]
        found.append(medium.get("signal", {}).get("eventLayerRef"))
        return {layer: self._heads[layer] for layer in found if layer in self._heads}

    def events(self, layer: str, uri: str, medium: Wire, rate: Fraction | None) -> Iterator[Event]:
        """Those on the session's clock are moved by the medium's offset."""
        offset = medium.get("sync", {}).get("offsetNanos", 0)
        own = self._heads[layer].get("mediaRefs", ())
        is_shared = medium.get("signal", {}).get("eventLayerRef") == layer and uri not in own
        for annotation in self._store.annotations(layer):
            anchor = annotation.get("anchor", {})
            scope = anchor.get("signalSpan", {}).get("scope", {})
            if scope.get("mediaRef", uri) == uri or is_shared:
                shift = offset if "sessionRef" in scope and "mediaRef" not in scope else 0
                times = span_nanos(anchor, Clock(scope, rate))
                yield Event(annotation, *(None if t is None else t - shift for t in times))
