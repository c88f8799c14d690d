"""The clocks of a bundle's recordings and sessions, and which of them an anchor is on."""

from functools import cache, lru_cache, partial

from layers_map.bundle.stimuli import Stimuli
from layers_map.bundle.store import Store
from layers_map.mapping.references import part_names, ref_uuid
from layers_map.model.clock import Clock, place_in_run, span_of, stream_of
from layers_map.model.events import Frame, TimedEvents
from layers_map.structs import (
    Anchor,
    Annotation,
    AnnotationLayer,
    Expression,
    Media,
    MediaScope,
    ObjectRef,
    Session,
)

RECORDS_KEPT = 32  # of each type; a medium with its channels can be large


class Clocks:
    """Looks up the clocks of one bundle, as they are when each is first asked for.

    The records that it hands out are shared, so they must not be changed.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.medium = lru_cache(RECORDS_KEPT)(partial(store.lookup, Media))
        self.session = lru_cache(RECORDS_KEPT)(partial(store.lookup, Session))
        self.expression = lru_cache(RECORDS_KEPT)(partial(store.lookup, Expression))
        self.layer = lru_cache(RECORDS_KEPT)(store.layer)
        self.of = cache(self._clock)
        self.part_names = lru_cache(RECORDS_KEPT)(self._part_names)
        self.stimuli = Stimuli(store)

    def _clock(self, uri: str) -> Clock:
        """Return the clock of a medium or a session. An unknown URI counts as a session's."""
        medium = self.medium(uri)
        if medium is None:
            return Clock.of_session(uri)
        session = self.session(medium.session_ref or (medium.sync and medium.sync.session_ref))
        stream = stream_of(uri, medium, session)
        clock = Clock.of_medium(uri, medium, stream)
        if session and stream:
            return place_in_run(clock, medium, stream, session)
        return clock

    def frame(self, anchor: Anchor | None, layer: AnnotationLayer) -> Frame:
        """Return what an anchor is measured against. One that names nothing is on its layer's."""
        span = span_of(anchor)
        scope = (span and span.scope) or MediaScope()
        medium, session = scope.media_ref, scope.session_ref
        if not medium and scope.stream:
            medium = self._medium_of_stream(scope.stream, session or layer.session_ref)
        if not medium and not session:
            medium = self._medium_of_expression(layer) or next(iter(layer.media_refs), None)
            session = None if medium else layer.session_ref
        return Frame(medium, session or medium)

    def sample_clock(self, layer: AnnotationLayer) -> Clock | None:
        """Return the clock of the medium that a layer is on, if a time gives a sample there."""
        medium = self.frame(None, layer).medium
        return self.of(medium) if medium and self.of(medium).has_samples else None

    def concerns(self, frame: Frame, layer: AnnotationLayer, target: str) -> bool:
        """Return whether events of a layer on this medium or session are not about another one."""
        if frame.medium in (None, target):
            return True
        medium = self.medium(target)
        if medium is None:
            return True
        # The recordings of one run share the events that stand on the clock of the first.
        is_of_run = frame.medium == self._medium_of_expression(layer)
        has_events = bool(medium.signal and medium.signal.event_layer_ref)
        return is_of_run and (target in layer.media_refs or has_events)

    def place(
        self, annotations: list[Annotation], frame: Frame, layer: AnnotationLayer, target: str
    ) -> TimedEvents:
        """Return annotations of one frame with their times and samples on the clock of `target`.

        They either all state a time, or all state only samples: see `states_only_samples`.
        """
        goal = self.of(target)
        if frame.medium and states_only_samples(annotations[0].anchor):
            source = self.of(frame.medium)
        else:
            source = self.of(frame.clock or target)
        stored = TimedEvents.as_stored(annotations, source)
        events = _moved(stored, source, goal, layer)
        events.frame = frame
        counted_starts, counted_ends = goal.sample_ranges(events.starts, events.ends)
        if (frame.medium or frame.clock) == target:  # then the samples that are stated hold
            for row, sample in enumerate(stored.start_samples):
                if sample is not None:
                    counted_starts[row], counted_ends[row] = sample, stored.end_samples[row]
                    events.is_tied = True
        events.start_samples, events.end_samples = counted_starts, counted_ends
        return events

    def _part_names(self, uri: str | None) -> dict[str, str]:
        """Return the names of a medium's channels and sensors, by uuid."""
        medium = self.medium(uri)
        return part_names(medium) if medium else {}

    def _medium_of_expression(self, layer: AnnotationLayer) -> str | None:
        expression = self.expression(layer.expression or None)
        return expression.media_ref if expression else None

    def _medium_of_stream(self, reference: ObjectRef, session_uri: str | None) -> str | None:
        session = self.session(reference.record_ref or session_uri)
        for stream in session.streams if session else ():
            if stream.uuid.value == ref_uuid(reference):
                return stream.media_ref
        return None


def states_only_samples(anchor: Anchor | None) -> bool:
    """Return whether an anchor has a signal span without a time, so that its medium gives one."""
    span = anchor.signal_span if anchor else None
    return span is not None and span.start_nanos is None


def _moved(stored: TimedEvents, source: Clock, goal: Clock, layer: AnnotationLayer) -> TimedEvents:
    """Return events with their times moved from one clock to another, and without samples."""
    unknown = [None] * len(stored)
    events = TimedEvents(stored.annotations, stored.starts, stored.ends, unknown, unknown)
    if source.uri == goal.uri or stored.starts == unknown:
        return events
    if source.is_tied_to(goal):
        events.starts = source.move(stored.starts, goal)
        events.ends = source.move(stored.ends, goal)
        events.uncertainty = source.uncertainty_to(goal)
    elif source.uri in layer.media_refs and goal.uri in layer.media_refs:
        events.uncertainty = None  # recordings that share a layer share its zero
    else:
        events.starts, events.ends, events.is_tied = unknown, unknown, False
    return events
