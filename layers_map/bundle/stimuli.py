"""The stimuli of an open bundle: their tiers, and the events that present them.

A tier is a layer that is stored once, on its stimulus's own clock. A presentation is an event of a
recording that refers to the stimulus. `bundle.events` puts the two together.
"""

from __future__ import annotations

from collections import defaultdict
from copy import deepcopy
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

from layers_map.bundle.layers import layers_on, name_in
from layers_map.bundle.mentions import A_STIMULUS
from layers_map.bundle.pins import PATH
from layers_map.mapping.features import features_of
from layers_map.mapping.units import NANOS
from layers_map.model.clock import NANOS_PER_MILLISECOND
from layers_map.model.events import signal_spans
from layers_map.model.keys import is_of_a_stimulus
from layers_map.model.stimuli import FOLDER, stimuli_of
from layers_map.patterns import lazy_pattern
from layers_map.structs import Annotation, AnnotationLayer, Media

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

TOKEN_TAG = "token-tag"  # the kind of a layer that gives each word a label, and has no times
LAYERS_KEPT = 32
SHORTEST_PART = NANOS  # A shorter event is a cue or a trigger, and no part of a playing.
LONGEST_SILENCE = 20 * NANOS  # between two parts of one playing
RECORD_REF = lazy_pattern(rb'"recordRef"\s*:\s*"([^"]+)"')


class Presentation(NamedTuple):
    """One playing of a stimulus."""

    layer: str  # the URI of the layer that has the event
    event: Annotation  # of several parts, a copy of the first that ends with the last
    parts: int = 1  # how many events describe it, such as one for music and one for the story


Presentations = dict[str, list[Presentation]]  # by the URI of the stimulus


def recording_uris(store: Store) -> list[str]:
    """Return the URIs of a bundle's media that are no stimuli."""
    return [uri for uri in store.uris(Media.NSID) if not is_of_a_stimulus(uri)]


def stimulus_uris(store: Store) -> list[str]:
    """Return the URIs of a bundle's stimuli."""
    return list(filter(is_of_a_stimulus, store.uris(Media.NSID)))


def stimulus_name(stimulus: Media) -> str:
    """Return a stimulus's file as `stim_file` names it, or its title if it has no file."""
    return features_of(stimulus).get(PATH, "").removeprefix(f"{FOLDER}/") or stimulus.title or ""


def referred_to(store: Store) -> set[str]:
    """Return the URIs of the records that any recording's events refer to, without parsing."""
    uris: set[bytes] = set()
    for layer in store.uris(AnnotationLayer.NSID):
        if not is_of_a_stimulus(layer):
            for text in store.current_texts(layer):
                uris.update(RECORD_REF.findall(text))
    return {uri.decode() for uri in uris}


class Stimuli:
    """Looks up tiers and presentations, as they are when each is first asked for."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.presented_by = lru_cache(LAYERS_KEPT)(self._presented_by)
        self.presented_on = lru_cache(LAYERS_KEPT)(self._presented_on)
        self.annotations = lru_cache(LAYERS_KEPT)(self._annotations)
        self._length_of = lru_cache(None)(self._length)

    @cached_property
    def _layers(self) -> dict[str, AnnotationLayer]:
        """The own fields of each layer that is on a stimulus, by its URI."""
        uris = self._store.layers_naming([A_STIMULUS])
        return {uri: self._store.layer(uri) for uri in uris}

    @cached_property
    def stimulus_of(self) -> dict[str, str]:
        """The URI of each tier's stimulus, by the URI of the tier."""
        return {
            uri: layer.media_refs[0]
            for uri, layer in self._layers.items()
            if layer.media_refs and layer.kind != TOKEN_TAG
        }

    @cached_property
    def tiers(self) -> dict[str, list[str]]:
        """The URIs of the tiers of each stimulus that has any."""
        tiers = defaultdict(list)
        for tier, stimulus in self.stimulus_of.items():
            tiers[stimulus].append(tier)
        return dict(tiers)

    @cached_property
    def tag_layers(self) -> dict[str, list[str]]:
        """The URIs of the layers that tag the words of a tier, by the URI of that tier."""
        layers = defaultdict(list)
        for uri, layer in self._layers.items():
            if layer.kind == TOKEN_TAG and layer.parent_layer_ref:
                layers[layer.parent_layer_ref].append(uri)
        return dict(layers)

    @cached_property
    def unpresented(self) -> set[str]:
        """The URIs of the stimuli that have tiers, and that no event presents."""
        return self.tiers.keys() - referred_to(self._store)

    def tiers_on(self, target: str) -> list[str]:
        """Return the tiers of the stimuli that were presented during a recording or a session."""
        return [tier for stimulus in self.presented_on(target) for tier in self.tiers[stimulus]]

    def tags(self, tier: str, words: list[Annotation]) -> dict[str, list[str | None]]:
        """Return a column for each layer that tags a tier, with a cell for each of these words."""
        columns = {}
        for layer in self.tag_layers.get(tier, ()):
            by_token = {tag.token_index: tag.label or tag.value for tag in self.annotations(layer)}
            by_token.pop(None, None)
            columns[name_in(self._store, layer)] = [by_token.get(one.token_index) for one in words]
        return columns

    def _annotations(self, layer: str) -> list[Annotation]:
        return list(self._store.events(layer))

    def _presented_by(self, layer: str) -> Presentations:
        """Return one layer's presentations of the stimuli that have tiers."""
        if not self.tiers or not self._store.may_mention(layer, [b'"arguments"']):
            return {}
        presentations: Presentations = defaultdict(list)
        last_events: dict[str, Annotation] = {}  # by the stimulus
        for event in self._store.events(layer):
            for stimulus in filter(self.tiers.__contains__, stimuli_of(event)):
                listed = presentations[stimulus]
                if listed and self._plays_on(stimulus, listed[-1], last_events[stimulus], event):
                    listed[-1] = _with_part(listed[-1], event)
                else:
                    listed.append(Presentation(layer, event))
                last_events[stimulus] = event
        return dict(presentations)

    def _plays_on(
        self, stimulus: str, playing: Presentation, previous: Annotation, event: Annotation
    ) -> bool:
        """Say whether an event is the next part of a playing, and does not start it again.

        It has another label than the previous part and soon follows it. And the stimulus's length
        fits all parts together better than it fits this event alone.
        """
        if event.label == previous.label:
            return False
        so_far, part = signal_spans([playing.event, event])
        zero, reached = so_far.start_nanos, so_far.ending_nanos
        start, end = part.start_nanos, part.ending_nanos
        if zero is None or reached is None or start is None or end is None:
            return False
        if so_far.scope != part.scope or min(reached - zero, end - start) < SHORTEST_PART:
            return False
        if not 0 <= start - reached <= LONGEST_SILENCE:
            return False
        length = self._length_of(stimulus)
        return start - zero < length and abs(end - zero - length) < abs(end - start - length)

    def _length(self, stimulus: str) -> int:
        """Return a stimulus's nanoseconds, or if those are unknown how far its tiers reach."""
        if milliseconds := self._store.read(Media, stimulus).duration_ms:
            return milliseconds * NANOS_PER_MILLISECOND
        length = 0
        for tier in self.tiers[stimulus]:
            for span in signal_spans(self.annotations(tier)):
                length = max(length, span.ending_nanos or span.start_nanos or 0)
        return length

    def _presented_on(self, target: str) -> Presentations:
        """Return the same for all layers of a recording or a session."""
        presentations: Presentations = defaultdict(list)
        for layer in layers_on(self._store, target) if self.tiers else ():
            for stimulus, listed in self.presented_by(layer).items():
                presentations[stimulus] += listed
        return dict(presentations)


def _with_part(playing: Presentation, part: Annotation) -> Presentation:
    """Return a presentation that lasts until the end of a further event."""
    event = deepcopy(playing.event)
    whole, last = signal_spans([event, part])
    whole.ending_nanos, whole.end_sample = last.ending_nanos, last.end_sample
    return Presentation(playing.layer, event, playing.parts + 1)
