"""A layer's events as columns: typed and on any clock, or as the table of their source."""

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, groupby, islice

from layers_map.bundle.clocks import Clocks, states_only_samples
from layers_map.bundle.stimuli import Presentation, stimulus_name
from layers_map.mapping.references import ref_uuid
from layers_map.mapping.rows import Column, Columns
from layers_map.mapping.units import NANOS
from layers_map.model.clock import UNKNOWN_CLOCK, Clock, span_of
from layers_map.model.events import (
    ROWS_AT_ONCE,
    EventFormat,
    TimedEvents,
    signal_spans,
    stacked,
)
from layers_map.privacy.withheld import Withheld
from layers_map.structs import Anchor, Annotation, AnnotationLayer, Media, ObjectRef, SignalSpan

STIMULUS_COLUMN = "stimulus"  # of a tier on a recording: the name of what was presented
TRIGGER_SAMPLES = 2  # An event that is shorter than this marks a start, and does not say how long.


def events_on(
    clocks: Clocks,
    uri: str,
    target: str | None = None,
    stored: Iterable[list[Annotation]] | None = None,
) -> Iterator[TimedEvents]:
    """Yield a layer's events on the clock of a medium or a session, a batch at a time.

    Without a `target`, each stays on its own clock. Events that are about another medium than
    the target are left out. Every table and every export of events from elsewhere starts here.
    `stored` are the layer's annotations, or a share of them, if the caller reads those itself.
    """
    stimulus = clocks.stimuli.stimulus_of.get(uri)
    if stimulus and target not in (None, stimulus):
        for presentation in clocks.stimuli.presented_on(target).get(stimulus, ()):
            yield from tier_as_presented(clocks, uri, presentation, target)
        return
    layer = clocks.layer(uri)

    def placed(batch: list[Annotation]) -> Iterator[TimedEvents]:
        for alike, spans in _anchored_alike(batch):
            events = _on_clock(clocks, alike, spans, layer, target)
            if events is None:
                continue
            if uri in clocks.stimuli.tag_layers:
                events.features.update(clocks.stimuli.tags(uri, events.annotations))
            yield events

    batches = _batches(clocks.store.events(uri)) if stored is None else stored
    yield from chain.from_iterable(map(placed, batches))


def played_part(clocks: Clocks, presentation: Presentation) -> tuple[int | None, int | None]:
    """Return when a presentation starts, and for how many nanoseconds if its event says so."""
    clock = _clock_of(clocks, presentation)
    start, end = clock.times_of(presentation.event.anchor)
    shortest = round(TRIGGER_SAMPLES * NANOS / clock.rate) if clock.rate else 1
    if start is None or end is None or end - start < shortest:
        return start, None
    return start, end - start


def time_until_pause(clocks: Clocks, presentation: Presentation) -> int | None:
    """Return the nanoseconds from a presentation's start to the next pause of unknown length.

    The stimulus may have played on meanwhile, so nothing of it can be placed after that.
    """
    clock = _clock_of(clocks, presentation)
    start, _ = clock.times_of(presentation.event.anchor)
    pause = None if start is None else clock.next_pause(start)
    return None if start is None or pause is None else pause - start


def _clock_of(clocks: Clocks, presentation: Presentation) -> Clock:
    frame = clocks.frame(presentation.event.anchor, clocks.layer(presentation.layer))
    return clocks.of(frame.clock or "")


def tier_as_presented(
    clocks: Clocks, tier: str, presentation: Presentation, target: str | None = None
) -> Iterator[TimedEvents]:
    """Yield what was played of a stimulus's tier, on the clock of a medium or a session.

    Without a `target`, that is the clock of the event which presented it.
    """
    stimulus = clocks.stimuli.stimulus_of[tier]
    events = as_presented(clocks, stimulus, clocks.stimuli.annotations(tier), presentation, target)
    if events is None:
        return
    events.features.update(clocks.stimuli.tags(tier, events.annotations))
    name = stimulus_name(clocks.medium(stimulus) or Media())
    events.features.setdefault(STIMULUS_COLUMN, [name] * len(events))
    yield events


def as_presented(
    clocks: Clocks,
    stimulus: str,
    words: Iterable[Annotation],
    presentation: Presentation,
    target: str | None,
) -> TimedEvents | None:
    """Return copies of a stimulus's annotations on the target's clock, if any was played."""
    layer = clocks.layer(presentation.layer)
    frame = clocks.frame(presentation.event.anchor, layer)
    target = target or frame.clock or ""
    zero, length = played_part(clocks, presentation)
    if zero is None or not clocks.concerns(frame, layer, target):
        return None
    until_pause = time_until_pause(clocks, presentation)
    if until_pause is not None and (length is None or until_pause < length):
        length = until_pause
    # A stimulus stands to the clock that it is played on as a stream stands to its session.
    own = clocks.of(stimulus)
    played = Clock(own.scope, offset=zero)
    annotations = []
    for stored in words:
        start, end = own.times_of(stored.anchor)
        if start is None or (length is not None and start >= length):
            continue
        if end is not None and length is not None:
            end = min(end, length)
        span = copy((stored.anchor and stored.anchor.signal_span) or SignalSpan())
        span.scope = clocks.of(frame.clock or "").scope
        span.start_nanos, span.ending_nanos = played.to_session(start), played.to_session(end)
        span.start_sample = span.end_sample = None
        annotations.append(copy(stored))
        annotations[-1].anchor = Anchor(signal_span=span)
    if not annotations:
        return None
    events = clocks.place(annotations, frame, layer, target)
    goal = clocks.of(target)
    for span, start, end in zip(events.spans, events.starts, events.ends, strict=True):
        span.volume_index_start, span.volume_index_end = goal.volumes(start, end)
    return events


def channel_names(clocks: Clocks, events: TimedEvents) -> list[list[str]]:
    """Return the present names of each event's channels, or the stored names of removed ones."""
    return [
        (span.channels and _names(clocks, span.channels, events)) or span.channel_names
        for span in events.spans
    ]


def sensor_names(clocks: Clocks, events: TimedEvents) -> list[list[str]]:
    """Return the present names of each event's sensors."""
    return [_names(clocks, span.sensors, events) if span.sensors else [] for span in events.spans]


def to_columns(
    annotations: Iterable[Annotation], form: EventFormat, clock: Clock | None = None
) -> tuple[list[str], dict[str, Column]]:
    """Return the annotations' uuids, and the columns of their source's table.

    `clock` gives a time to an annotation that has only samples.
    """
    uuids: list[str] = []

    def columns_of(batch: list[Annotation]) -> Columns:
        events = TimedEvents.as_stored(batch, clock or UNKNOWN_CLOCK)
        uuids.extend(events.uuids)
        return events.source_columns(form)

    _, columns = stacked(map(columns_of, _batches(annotations)))
    return uuids, columns


def withheld_by_row(withheld: Iterable[Withheld]) -> dict[str, dict[str, str]]:
    """Return the withheld cells of events, channels or sensors, by column and then by uuid."""
    columns: dict[str, dict[str, str]] = {}
    for item in withheld:
        if item.is_column:
            cells = {uuid: text for uuid, text in item.value.items() if isinstance(text, str)}
            columns.setdefault(item.name, {}).update(cells)
    return columns


def _batches(annotations: Iterable[Annotation]) -> Iterator[list[Annotation]]:
    remaining = iter(annotations)
    while batch := list(islice(remaining, ROWS_AT_ONCE)):
        yield batch


def _anchored_alike(
    annotations: list[Annotation],
) -> Iterator[tuple[list[Annotation], list[SignalSpan]]]:
    """Yield the runs of annotations that can be moved between clocks together, with their spans.

    Mostly all can.
    """
    spans = signal_spans(annotations)
    scopes = [span.scope for span in spans if span.start_nanos is not None]
    if scopes and scopes.count(scopes[0]) == len(spans):
        yield annotations, spans
        return
    for _, run in groupby(annotations, _way_of_anchoring):
        alike = list(run)
        yield alike, signal_spans(alike)


def _way_of_anchoring(annotation: Annotation) -> object:
    """Return a value that is equal for annotations which can be moved between clocks together."""
    anchor = annotation.anchor
    if anchor and anchor.signal_span and anchor.signal_span.start_nanos is not None:
        return anchor.signal_span.scope
    span = span_of(anchor)
    return span and (span.scope, states_only_samples(anchor))


def _on_clock(
    clocks: Clocks,
    annotations: list[Annotation],
    spans: list[SignalSpan],
    layer: AnnotationLayer,
    target: str | None,
) -> TimedEvents | None:
    anchor = annotations[0].anchor
    frame = clocks.frame(anchor, layer)
    target = target or frame.clock or ""
    has_nanos = anchor and anchor.signal_span and not states_only_samples(anchor)
    if target == frame.clock and has_nanos:  # nothing moves, so no medium need be parsed
        events = TimedEvents.as_stored(annotations, UNKNOWN_CLOCK, spans)
        events.frame = frame
        return events
    if not clocks.concerns(frame, layer, target):
        return None
    return clocks.place(annotations, frame, layer, target)


def _names(clocks: Clocks, references: list[ObjectRef], events: TimedEvents) -> list[str]:
    names = []
    for reference in references:
        known = clocks.part_names(reference.record_ref or events.frame.medium)
        names.append(known.get(ref_uuid(reference) or ""))
    return list(filter(None, names))
