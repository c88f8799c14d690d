"""The events of one recording, from any layer, on that recording's own clock."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from layers_map.bundle.clocks import Clocks, Placed
from layers_map.bundle.store import Store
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
        self._store, self._clocks = store, Clocks(store)
        self._heads = {uri: store.head(uri) for uri in store.uris(LAYER)}
        self._by_owner: dict[str, list[str]] = defaultdict(list)
        for uri, head in self._heads.items():
            for owner in head.get("mediaRefs") or [head.get("sessionRef", "")]:
                self._by_owner[owner].append(uri)

    def layers(self, uri: str, medium: Wire) -> dict[str, Wire]:
        found = [*self._by_owner[uri], *self._by_owner[medium.get("sessionRef") or uri]]
        found.append(medium.get("signal", {}).get("eventLayerRef"))
        return {layer: self._heads[layer] for layer in found if layer in self._heads}

    def events(self, layer: str, uri: str) -> Iterator[Event]:
        """A layer's events on one medium. They have no times where no offset ties the clocks."""
        head = self._heads[layer]
        for annotation in self._store.annotations(layer):
            if self._clocks.falls_on(anchor := annotation.get("anchor"), head, uri):
                placed = self._clocks.place(anchor, head, uri) or Placed()
                yield Event(annotation, placed.start, placed.end)
