"""The table of events, with a row for each annotation.

Batches pass through `map`, because a loop's variable would keep one alive while the next is read.
When each is freed first, the next gets memory that is in a core's cache, which saves a third.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from operator import attrgetter
from typing import Any

from layers_map.bundle.authors import author_of, has_annotators
from layers_map.bundle.clock_columns import ClockColumns
from layers_map.bundle.clocks import Clocks
from layers_map.bundle.events import (
    channel_names,
    events_on,
    sensor_names,
    tier_as_presented,
    withheld_by_row,
)
from layers_map.bundle.layers import layer_name
from layers_map.bundle.tables.batches import INTEGER, REAL, TEXT, TEXTS, Rows, integer_array
from layers_map.bundle.tables.records import OF_MEDIUM, Joins
from layers_map.mapping.features import features_of
from layers_map.mapping.rows import Column, is_complete, is_empty
from layers_map.mapping.units import NANOS
from layers_map.model.events import LABEL_SOURCE, TimedEvents
from layers_map.model.keys import is_of_a_stimulus, key_of
from layers_map.model.stimuli import TEXT_COLUMN
from layers_map.model.time_columns import lengths
from layers_map.schema.checked_structs import is_lean
from layers_map.structs import Annotation, Expression, FrequencyBand, SignalSpan

EVENT_COLUMNS = {
    "layer": TEXT,
    "onset": REAL,
    "duration": REAL,
    "label": TEXT,
    "start_sample": INTEGER,
    "end_sample": INTEGER,
    "start_nanos": INTEGER,
    "end_nanos": INTEGER,
    "channels": TEXTS,
    "sensors": TEXTS,
    "band": TEXT,
    "low_hz": REAL,
    "high_hz": REAL,
    "epoch": INTEGER,
    "start_volume": INTEGER,
    "end_volume": INTEGER,
    "confidence": REAL,
    "text": TEXT,
    "hed": TEXT,
    "uuid": TEXT,
}
# The table of a whole bundle also says where each event belongs.
COLUMNS = OF_MEDIUM | {"layer_key": TEXT, "clock": TEXT, "session_onset": REAL} | EVENT_COLUMNS
# What is left of the source's time columns is digits below a nanosecond, or a word for unknown.
TIME_RESIDUE = ("onset", "duration", "start_time", "stop_time", "timestamp", "timestamps")
ROWS_WORTH_ARRAYS = 1000  # Shorter pieces are joined as lists before they become Arrow.


def rows_on(times: ClockColumns, uri: str, target: str, share: slice) -> Iterator[Rows]:
    """Yield the rows of one share of a layer, on the clock of a medium or a session."""
    clocks = times.clocks
    rows_of = _row_maker(clocks, uri)

    def moved_rows(events: TimedEvents) -> Rows:
        times.move(uri, events, target)
        return rows_of(events)

    return map(moved_rows, events_on(clocks, uri, target, clocks.store.events_to_read(uri, share)))


def rows_as_stored(joins: Joins, uri: str) -> Iterator[Rows]:
    """Yield a layer's rows on their own clocks, with the columns that say where they belong.

    A stimulus's tier has rows wherever an event presents it, and on its own clock if none does.
    """
    clocks, stimuli = joins.clocks, joins.clocks.stimuli
    if is_of_a_stimulus(uri) and stimuli.stimulus_of.get(uri) not in stimuli.unpresented:
        return
    stored = clocks.store.events_to_read(uri)
    yield from _placed_rows(joins, uri, events_on(clocks, uri, stored=stored))
    for stimulus, presentations in stimuli.presented_by(uri).items():
        for tier, presentation in product(stimuli.tiers[stimulus], presentations):
            yield from _placed_rows(joins, tier, tier_as_presented(clocks, tier, presentation))


def _placed_rows(joins: Joins, uri: str, batches: Iterable[TimedEvents]) -> Iterator[Rows]:
    rows_of = _row_maker(joins.clocks, uri)

    def placed(events: TimedEvents) -> Rows:
        rows = rows_of(events)
        medium, owner = events.frame
        rows.same.update(joins.of(medium or owner), layer_key=key_of(uri))
        if owner:
            rows.same["clock"] = "media" if owner == medium else "session"
        clock = joins.clocks.of(owner or "")
        if clock.offset is not None:
            rows.fixed["session_onset"] = _scaled(list(map(clock.to_session, events.starts)), NANOS)
        return rows

    return map(placed, batches)


def _row_maker(clocks: Clocks, uri: str) -> Callable[[TimedEvents], Rows]:
    """Return the function that turns a batch of this layer's events into rows."""
    layer = clocks.layer(uri)
    expression = clocks.expression(layer.expression) or Expression()
    name, text_column = layer_name(layer, expression), features_of(expression).get(TEXT_COLUMN)
    withheld = withheld_by_row(clocks.store.withheld.of(layer.expression))

    def rows_of(events: TimedEvents) -> Rows:
        if text_column and text_column != "text":  # The words keep the source's name too.
            events.features[text_column] = events.texts
        fixed = _usual_columns(events)
        if not is_lean(events.annotations[0]):
            fixed |= _content_columns(events) | _narrowing_columns(clocks, events)
        extras = _source_columns(events, withheld)
        if has_annotators(clocks.store):
            extras = _with_author(extras, [author_of(clocks.store, uri)] * len(events))
        return Rows(len(events), {"layer": name}, fixed, extras)

    return rows_of


def _with_author(columns: dict[str, Column], authors: Column) -> dict[str, Column]:
    """Put the column `author` first. One of the layer's own cannot pass for it."""
    others = {
        f"source_{key}" if key.lower() == "author" else key: cells for key, cells in columns.items()
    }
    return {"author": authors, **others}


def _usual_columns(events: TimedEvents) -> dict[str, Sequence[Any]]:
    return {
        "uuid": events.uuids,
        **_time_columns(events),
        "start_sample": events.start_samples,
        "end_sample": events.end_samples,
        "label": events.labels,
    }


def _content_columns(events: TimedEvents) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {
        "text": events.texts,
        "confidence": _scaled(events.confidences, 1000),
    }
    if any(map(attrgetter("knowledge_refs"), events.annotations)):
        columns["hed"] = list(map(_hed, events.annotations))
    return columns


def _time_columns(events: TimedEvents) -> dict[str, Any]:
    """Return the times in nanoseconds and in seconds: as arrays, if every event has both of its."""
    if len(events) < ROWS_WORTH_ARRAYS or not (all(events.starts) and all(events.ends)):
        return {
            "onset": _scaled(events.starts, NANOS),
            "duration": _scaled(lengths(events.starts, events.ends), NANOS),
            "start_nanos": events.starts,
            "end_nanos": events.ends,
        }
    starts, ends = integer_array(events.starts), integer_array(events.ends)
    seconds = {"onset": starts / NANOS, "duration": (ends - starts) / NANOS}
    return seconds | {"start_nanos": starts, "end_nanos": ends}


def _narrowing_columns(clocks: Clocks, events: TimedEvents) -> dict[str, Sequence[Any]]:
    """Return the columns that say which part of a recording each event is about."""
    spans = events.spans
    if not _is_any_narrowed(spans):
        return {}
    columns: dict[str, Sequence[Any]] = {
        "epoch": [span.epoch_index for span in spans],
        "start_volume": [span.volume_index_start for span in spans],
        "end_volume": [span.volume_index_end for span in spans],
    }
    if [span for span in spans if span.channels or span.channel_names or span.sensors]:
        columns["channels"] = [names or None for names in channel_names(clocks, events)]
        columns["sensors"] = [names or None for names in sensor_names(clocks, events)]
    if any(map(attrgetter("frequency_band"), spans)):
        bands = [span.frequency_band or FrequencyBand() for span in spans]
        columns["band"] = [band.band for band in bands]
        columns["low_hz"] = _scaled([band.low_milli_hz for band in bands], 1000)
        columns["high_hz"] = _scaled([band.high_milli_hz for band in bands], 1000)
    return columns


def _is_any_narrowed(spans: list[SignalSpan]) -> bool:
    for span in spans:
        if span.channels or span.channel_names or span.sensors or span.frequency_band:
            return True
        if span.epoch_index is not None or span.volume_index_start is not None:
            return True
        if span.volume_index_end is not None:
            return True
    return False


def _source_columns(events: TimedEvents, withheld: dict[str, dict[str, str]]) -> dict[str, Column]:
    """Return the columns whose type depends on their cells: the values and the features."""
    columns = dict(events.features)
    values = events.values
    if label_sources := columns.pop(LABEL_SOURCE, None):
        rows = zip(label_sources, events.labels, values, strict=True)
        values = [label if source == "value" else value for source, label, value in rows]
    if any(values):
        if "value" in columns:  # This is the whole of a value that was too long for its field.
            pairs = zip(columns.pop("value"), values, strict=True)
            values = [whole or value for whole, value in pairs]
        columns = {"value": values, **columns}
    for key, cells in withheld.items():
        public = columns.get(key) or [None] * len(events)
        columns[key] = list(map(cells.get, events.uuids, public))
    if not is_complete(events.starts):
        return columns
    return {key: cells for key, cells in columns.items() if key not in TIME_RESIDUE}


def _scaled(values: Sequence[int | None], divisor: int) -> Sequence[float | None]:
    if is_empty(values):
        return values
    return [None if value is None else value / divisor for value in values]


def _hed(annotation: Annotation) -> str | None:
    tags = [ref.identifier for ref in annotation.knowledge_refs if ref.source == "hed"]
    return ", ".join(tags) or None
