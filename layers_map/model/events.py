"""Events as columns, on their way from a source's table into annotations and out again.

Events are the bulk of a dataset, so whole columns are converted at once, and each distinct cell
only once. There are two types of table:

- An `EventTable` is what a reader gives. Its cells are text as the source spells it, under the
  source's own column names, because only that spelling tells what must be kept as residue.
- `TimedEvents` is what comes out of a bundle. Its cells are typed fields, and its times are on
  whichever clock was asked for, where no source has a spelling for them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import msgspec

from layers_map.mapping import engine
from layers_map.mapping.conversions import NAME, Context
from layers_map.mapping.engine import NO_CONTEXT, Rule, Rules, Step
from layers_map.mapping.features import MARKED, HasFeatures, features_of
from layers_map.mapping.rows import Column, Columns, cell, is_complete, is_empty, row_count
from layers_map.mapping.wire import ANNOTATION
from layers_map.model.clock import Clock
from layers_map.model.json_columns import (
    MAX_CHARACTER_BYTES,
    Piece,
    are_verbatim,
    enclosed,
    entry_text,
    feature_entries,
    features_member,
    integer_members,
    joined_rows,
    members,
    to_json,
)
from layers_map.model.time_columns import Integers, Timing, from_spans, number_range, to_spans
from layers_map.records.formats import MAX_INTEGER
from layers_map.structs import Anchor, Annotation, ArgumentRef, KnowledgeRef, SignalSpan

ROWS_AT_ONCE = 20_000
# The uuids of so many rows differ only in their last three digits, and their text fits a cache.
ROWS_ENCODED_AT_ONCE = 0x400
ALL_ROWS = slice(None)
SHORT_TABLE_ROWS = 32
MAX_SHARED_CELLS = 10_000  # Only a column with fewer distinct cells has one string for each.
MAX_REMEMBERED_CASES = 100_000
MAX_KNOWLEDGE_REFS = 32
ROW_NUMBER = "{:012x}"
LABEL_SOURCE = "source.label"  # the feature that names the spare column which gave a label
ADDED_FIELDS = ("knowledgeRefs", "arguments")  # which a format's groundings and arguments add to
NO_RULES = Rules("Events", ANNOTATION)
NO_SPAN = SignalSpan()


def labelled(title: str, label: str, *rules: Rule) -> Rules:
    """Return the rules of a table of events whose labels stand in the column `label`."""
    return Rules(title, ANNOTATION, Rule(label, "label", NAME), *rules)


def row_uuid(stem: str, row: int) -> str:
    """Return the uuid of a table's row, from the table's own."""
    return stem[:24] + ROW_NUMBER.format(row)


class EventFormat(msgspec.Struct, frozen=True):
    """How a table's columns become annotations. Every other column becomes a feature."""

    timing: Timing
    rules: Rules = NO_RULES
    context: Context = NO_CONTEXT
    spare_label: str | None = None  # the column that gives the label where a row has none
    # By column and cell, what the table's dictionary adds. It has a label, and is not written back.
    groundings: Mapping[str, Mapping[str, KnowledgeRef]] = {}
    # By label, what the settings add, such as the stimulus that an event starts. Nor is this.
    arguments: Mapping[str, list[ArgumentRef]] = {}

    @property
    def label(self) -> str | None:
        """The name of the column of labels."""
        return next((rule.key for rule in self.rules.rules if rule.field == "label"), None)


class EventTable(msgspec.Struct, dict=True):
    """A source's table of events: a column for each thing that is said of them, and their clock."""

    columns: Columns  # the public ones, as the source spells them
    clock: Clock
    encoder: "Encoder"  # says which columns are times, and which fill typed fields
    stem: str  # the table's own uuid, from which those of its rows derive

    @cached_property
    def onset_range(self) -> tuple[float, float] | None:
        """The least and the greatest onset, roughly and in their own unit, if all are numbers."""
        return number_range(self.columns.get(self.encoder.form.timing.onset, ()))

    def to_json(self, rows: slice = ALL_ROWS) -> Iterator[list[str]]:
        """Yield each row's annotation as JSON text, in order, a batch at a time."""
        return self.encoder.encode(self.columns, self.stem, self.clock, rows)


class Frame(NamedTuple):
    """What an anchor is measured against, as URIs."""

    medium: str | None = None  # whose samples and channels it names
    clock: str | None = None  # the medium or the session whose nanoseconds it counts


class TimedEvents(msgspec.Struct, dict=True):
    """Consecutive annotations of one layer, with their times on one clock.

    Each column has a cell for each annotation. Only the times are worked out in advance.
    """

    annotations: list[Annotation]  # as they are stored, so perhaps anchored on another clock
    starts: Integers  # nanoseconds
    ends: Integers
    start_samples: Integers
    end_samples: Integers
    frame: Frame = msgspec.field(default_factory=Frame)  # of the annotations' own anchors
    is_tied: bool = True  # if not, nothing relates the two clocks, and so no time is known
    uncertainty: int | None = 0  # nanoseconds that the move between the clocks added

    @classmethod
    def as_stored(
        cls, annotations: list[Annotation], clock: Clock, spans: list[SignalSpan] | None = None
    ) -> "TimedEvents":
        """Return annotations with the times and samples that they state, on their own clock.

        A caller that has their `signal_spans` already can pass those.
        """
        spans = spans or signal_spans(annotations)
        starts = [span.start_nanos for span in spans]
        ends = [span.ending_nanos for span in spans]
        if not is_complete(starts):
            times = [clock.times_of(annotation.anchor) for annotation in annotations]
            starts, ends = [start for start, _ in times], [end for _, end in times]
        start_samples = [span.start_sample for span in spans]
        events = cls(annotations, starts, ends, start_samples, [span.end_sample for span in spans])
        events.spans = spans
        return events

    def __len__(self) -> int:
        return len(self.annotations)

    @cached_property
    def uuids(self) -> list[str]:
        return [annotation.uuid.value for annotation in self.annotations]

    @cached_property
    def labels(self) -> list[str | None]:
        return [annotation.label for annotation in self.annotations]

    @cached_property
    def values(self) -> list[str | None]:
        return [annotation.value for annotation in self.annotations]

    @cached_property
    def texts(self) -> list[str | None]:
        return [annotation.text for annotation in self.annotations]

    @cached_property
    def confidences(self) -> list[int | None]:
        """How sure each annotation is, from 0 to 1000."""
        return [annotation.confidence for annotation in self.annotations]

    @cached_property
    def spans(self) -> list[SignalSpan]:
        """The stored spans, for their channels, bands, epochs and volumes. Some may be empty."""
        return signal_spans(self.annotations)

    @cached_property
    def features(self) -> dict[str, Column]:
        return feature_columns(self.annotations)

    def restated(self, clock: Clock) -> list[Annotation]:
        """Return copies of the annotations that are anchored at these times, on their clock."""
        copies = list(map(copy, self.annotations))
        times = zip(self.starts, self.ends, self.start_samples, self.end_samples, strict=True)
        for annotation, stored, row in zip(copies, self.spans, times, strict=True):
            if row != (None, None, None, None):
                span = copy(stored)
                span.scope = clock.scope
                span.start_nanos, span.ending_nanos, span.start_sample, span.end_sample = row
                annotation.anchor = Anchor(signal_span=span)
        return copies

    def source_columns(self, form: EventFormat) -> dict[str, Column]:
        """Return the columns of a source's table: the times, and then all others that have a cell.

        Those stand in the order of their first cells.
        """
        residue = dict(self.features)
        label_sources = residue.pop(LABEL_SOURCE, None)
        times = from_spans(self.starts, self.ends, self.start_samples, residue, form.timing)
        residue = {key: cells for key, cells in residue.items() if key not in times}
        columns: dict[str, Column] = {}
        for step in form.rules.steps(form.context):
            kept = residue.pop(step.rule.key, [None] * len(self))
            columns[step.rule.key] = _ruled_column(step, self.annotations, kept)
        columns |= residue
        if label_sources and form.label:
            _return_spare_labels(columns, form.label, label_sources)
        return times | filled_columns(columns)


def feature_columns(owners: Sequence[HasFeatures]) -> dict[str, Column]:
    """Return a column for each feature of these objects, in the order of their first cells."""
    columns = _even_feature_columns(owners) or _uneven_feature_columns(owners)
    if not any(map(MARKED.search, columns)):
        return columns
    rows = list(map(features_of, owners))  # this joins long values again
    keys = dict.fromkeys(key for features in rows for key in features)
    return {key: [features.get(key) for features in rows] for key in keys}


def _even_feature_columns(owners: Sequence[HasFeatures]) -> dict[str, Column]:
    """Return the columns if all objects have the same keys in the same order, and else none."""
    lists = [owner.features.entries for owner in owners if owner.features is not None]
    if len(lists) < len(owners) or len(set(map(len, lists))) != 1:
        return {}
    columns: dict[str, Column] = {}
    for position, first in enumerate(lists[0]):
        entries = list(map(itemgetter(position), lists))
        key = first.key
        columns[key] = [entry.value for entry in entries if entry.key == key]
        if len(columns[key]) < len(owners):
            return {}
    return columns


def _uneven_feature_columns(owners: Sequence[HasFeatures]) -> dict[str, Column]:
    columns: dict[str, list[str | None]] = defaultdict(lambda: [None] * len(owners))
    for row, owner in enumerate(owners):
        if owner.features is not None:
            for entry in owner.features.entries:
                columns[entry.key][row] = entry.value
    return dict(columns)


def filled_columns(columns: Columns) -> dict[str, Column]:
    """Return the columns that have a cell, in the order of the rows in which they first do."""
    keys = [key for key, cells in columns.items() if not is_empty(cells)]
    keys.sort(key=lambda key: _first_filled_row(columns[key]))
    return {key: columns[key] for key in keys}


def stacked(tables: Iterable[Columns]) -> tuple[int, dict[str, Column]]:
    """Return the number of rows of these tables, and the columns of one that has them all."""
    count = 0
    columns: dict[str, list[str | None]] = {}
    shared: dict[str, dict[str | None, str | None]] = defaultdict(dict)  # to save memory
    for table in tables:
        for key, cells in table.items():
            column = columns.setdefault(key, [])
            column += [None] * (count - len(column))
            if len(shared[key]) < MAX_SHARED_CELLS:
                column += map(shared[key].setdefault, cells, cells)
            else:
                column += cells
        count += row_count(table)
    for column in columns.values():
        column += [None] * (count - len(column))
    return count, dict(columns)


def signal_spans(annotations: Iterable[Annotation]) -> list[SignalSpan]:
    """Return each annotation's signal span, or a shared empty one where it has none."""
    return [(one.anchor and one.anchor.signal_span) or NO_SPAN for one in annotations]


def _ruled_column(step: Step, annotations: list[Annotation], residue: Column) -> Column:
    """Run one rule backwards over all rows, once for each distinct value with its residue."""
    held = [_field_column(annotations, path) for path in step.rule.paths]
    if is_empty(residue):
        if _verbatim_length(step):
            return held[0]
        if all(is_empty(values) or values.count(()) == len(values) for values in held):
            return residue
    values = map(msgspec.json.encode, zip(*held, strict=True))
    have_anchors = [annotation.anchor is not None for annotation in annotations]
    cases = list(zip(values, residue, have_anchors, strict=True))
    examples = dict(zip(cases, annotations, strict=True))
    known = {case: _ruled_cell(step, example, case[1]) for case, example in examples.items()}
    return list(map(known.__getitem__, cases))


def _field_column(annotations: list[Annotation], path: str) -> list[Any]:
    """Return what each annotation holds at a rule's path. A part of a list gives the whole."""
    name, *inner_names = path.partition("[")[0].split(".")
    values = list(map(attrgetter(name), annotations))
    for read in map(attrgetter, inner_names):
        values = [value and read(value) for value in values]
    return values


def _ruled_cell(step: Step, annotation: Annotation, kept: str | None) -> str | None:
    """Run one rule backwards over one annotation, without what a dictionary added to that."""
    fields = msgspec.to_builtins(annotation)
    if annotation.knowledge_refs:
        fields["knowledgeRefs"] = [ref for ref in fields["knowledgeRefs"] if "label" not in ref]
    lacks_its_anchor = _field_of(step) == "anchor" and annotation.anchor is None
    if step.get(fields) is None and (kept is None or lacks_its_anchor):
        return kept
    key = step.rule.key
    return cell(engine.backward([step], fields, {} if kept is None else {key: kept}).get(key))


def _return_spare_labels(columns: dict[str, Column], label: str, sources: Column) -> None:
    """Move each label that came from a spare column back there, if that cell is still empty."""
    labels = columns[label] = list(columns[label])
    for spare in dict.fromkeys(filter(None, sources)):
        cells = columns[spare] = list(columns.pop(spare, [None] * len(labels)))
        for row, source in enumerate(sources):
            if source == spare and cells[row] is None:
                cells[row], labels[row] = labels[row], None


def _first_filled_row(cells: Column) -> int:
    return next(row for row, text in enumerate(cells) if text is not None)


def _field_of(step: Step) -> str:
    """Return the name in JSON of the annotation's own field that a rule fills, or fills part of."""
    slot = step.slots[0]
    return slot.parents[0] if slot.parents else slot.name


def _verbatim_length(step: Step) -> int | None:
    """Return how many characters surely fit a rule's field, if the rule only copies its cell."""
    slot = step.slots[0]
    if step.conversion is not NAME or step.rule.keep or slot.parents or "format" in slot.schema:
        return None
    max_characters: int = slot.schema.get("maxLength", MAX_INTEGER) // MAX_CHARACTER_BYTES
    return min(max_characters, slot.schema.get("maxGraphemes", max_characters))


def _with_spare_labels(columns: Columns, form: EventFormat) -> tuple[Columns, Column]:
    """Give each row without a label its spare one. Also return the column that each came from."""
    label, spare = form.label, form.spare_label
    if not label or not spare or spare not in columns:
        return columns, ()
    labels = columns.get(label) or [None] * row_count(columns)
    if is_complete(labels):
        return columns, ()
    pairs = list(zip(labels, columns[spare], strict=True))
    moved = {
        label: [other if own is None else own for own, other in pairs],
        spare: [None if own is None else other for own, other in pairs],
    }
    sources = [spare if own is None and other is not None else None for own, other in pairs]
    return {**columns, **moved}, sources


class _Batch(NamedTuple):
    """The JSON text of some annotations, without their uuids and scope."""

    starts: Integers  # A row without one has no anchor.
    span: list[Piece]  # the members of the signal span
    rest: list[Piece]  # all that follows the anchor


class _FieldTexts(msgspec.Struct, frozen=True):
    """The JSON text of one field, in every row of a batch."""

    ruled: list[Piece]  # where a rule has filled it; for the anchor, the span's members
    added: list[Piece]  # where only the dictionary or the settings have. This stands last.
    residue: dict[str, list[Piece]]  # the feature entries, by column


class _KnownCases(msgspec.Struct):
    """The cases that were converted, and each of their texts that is not empty, by its position."""

    cases: set[Any] = set()
    texts: dict[int, dict[Any, str]] = {}

    def add(self, case: Any, texts: Iterable[str]) -> None:
        self.cases.add(case)
        for position, text in enumerate(texts):
            if text:
                self.texts.setdefault(position, {})[case] = text

    def pieces(self, position: int, cases: Sequence[Any]) -> list[Piece]:
        """Return one of the texts for each of these cases, or nothing if none of them has it."""
        if position not in self.texts:
            return []
        column = list(map(self.texts[position].get, cases, repeat("")))
        return [column] if any(column) else []


class _FieldEncoder:
    """Fills one field of the annotations, and converts each distinct case only once."""

    def __init__(self, name: str, form: EventFormat, all_steps: list[Step]) -> None:
        self._name = name
        self._steps = [step for step in all_steps if _field_of(step) == name]
        self._label_steps = [step for step in all_steps if step.rule.key == form.label]
        self._groundings = form.groundings if name == "knowledgeRefs" else {}
        self._arguments = form.arguments if name == "arguments" else {}
        self._known: dict[tuple[str, ...], _KnownCases] = {}  # by the columns that decide

    def texts(self, columns: Columns, source: Columns, starts: Integers) -> _FieldTexts:
        """Convert a batch. `columns` have spare labels in place, and `source` has not."""
        steps = [step for step in self._steps if step.rule.key in columns]
        if len(steps) == 1 and (max_characters := _verbatim_length(steps[0])):
            cells = columns[steps[0].rule.key]
            if are_verbatim(cells, max_characters):
                return _FieldTexts(enclosed(f',"{self._name}":"', cells, '"'), [], {})
        keys = [step.rule.key for step in steps]
        # These are the further columns that the field depends on.
        others: dict[str, Sequence[Any]] = {}
        if self._groundings:
            others = {key: source[key] for key in self._groundings if key in source}
        elif self._arguments and self._label_steps[0].rule.key in columns:
            others = {"label": columns[self._label_steps[0].rule.key]}
        elif self._name == "anchor" and steps:
            others = {"has_onset": [start is not None for start in starts]}
        if not keys and not others:
            return _FieldTexts([], [], {})
        deciding: list[Sequence[Any]] = [*(columns[key] for key in keys), *others.values()]
        # Most fields depend on one column, whose cells serve as they are.
        is_single = len(deciding) == 1
        cases = deciding[0] if is_single else list(zip(*deciding, strict=True))
        names = (*keys, "", *others)
        if names not in self._known or len(self._known[names].cases) > MAX_REMEMBERED_CASES:
            self._known[names] = _KnownCases()
        known = self._known[names]
        for case in set(cases) - known.cases:
            values = (case,) if is_single else case
            row = dict(zip(keys, values, strict=False))
            other_cells = dict(zip(others, values[len(keys) :], strict=True))
            known.add(case, self._convert(row, other_cells))
        ruled, added, *residue = (known.pieces(at, cases) for at in range(2 + len(keys)))
        return _FieldTexts(ruled, added, dict(zip(keys, residue, strict=True)))

    def _convert(self, row: dict[str, str | None], others: dict[str, Any]) -> tuple[str, ...]:
        """Return one row's part of `_FieldTexts`, with a text for each cell's residue."""
        steps = self._steps
        if self._name == "anchor" and not others["has_onset"]:  # There is no span to fill.
            steps = []
        fields, residue = engine.forward(steps, {k: v for k, v in row.items() if v is not None})
        is_ruled = bool(fields)
        if self._name == "anchor":
            fields = fields.get("anchor", {}).get("signalSpan", {})
        if items := [*fields.get("knowledgeRefs", ()), *self._tags(others)]:
            fields["knowledgeRefs"] = items[:MAX_KNOWLEDGE_REFS]
        if self._arguments:
            label = self._label_steps[0].typed(others.get("label")) or ""
            if added := self._arguments.get(label):
                fields["arguments"] = [*fields.get("arguments", ()), *added]
        text = members(fields)
        entries = (entry_text(key, residue[key]) if key in residue else "" for key in row)
        return (text, "", *entries) if is_ruled else ("", text, *entries)

    def _tags(self, cells: Mapping[str, str | None]) -> Iterator[KnowledgeRef]:
        tags = (tags.get(cells.get(key) or "") for key, tags in self._groundings.items())
        return filter(None, tags)


class Encoder:
    """Turns tables of one format into the JSON text of their annotations.

    It builds no object for a row, and remembers what it has converted: so share one among tables.
    """

    def __init__(self, form: EventFormat) -> None:
        self.form = form
        steps = form.rules.steps(form.context)
        names = dict.fromkeys([*map(_field_of, steps), *ADDED_FIELDS])
        self._fields = {name: _FieldEncoder(name, form, steps) for name in names}
        self._short_tables: dict[tuple[object, ...], _Batch] = {}

    def encode(
        self, columns: Columns, stem: str, clock: Clock, rows: slice = ALL_ROWS
    ) -> Iterator[list[str]]:
        """Yield each row's annotation as JSON text, in order, a batch at a time.

        `rows` start and end at multiples of `ROWS_ENCODED_AT_ONCE`.
        """
        anchor = f',"anchor":{{"signalSpan":{{"scope":{to_json(clock.scope)}'
        count = row_count(columns)
        is_short = count <= SHORT_TABLE_ROWS and not (clock.skips_time or clock.stated_samples)
        convert = self._short_table if is_short else self._batch
        for first in range(rows.start or 0, min(count, rows.stop or count), ROWS_ENCODED_AT_ONCE):
            after = min(count, first + ROWS_ENCODED_AT_ONCE)
            batch = convert({key: cells[first:after] for key, cells in columns.items()}, clock)
            first_uuid = row_uuid(stem, first)
            uuid = [f'{{"uuid":{{"value":"{first_uuid[:-3]}', _counted_from(first_uuid[-3:]), '"}']
            span = [anchor, *batch.span, "}}"]
            if not is_complete(batch.starts):
                texts = zip(batch.starts, joined_rows(span, after - first), strict=True)
                span = [["" if start is None else text for start, text in texts]]
            yield joined_rows([*uuid, *span, *batch.rest, "}"], after - first)

    def _short_table(self, columns: Columns, clock: Clock) -> _Batch:
        """Convert a short table only once, because thousands of recordings may have the same."""
        steps = (clock.steady_rate, clock.repetition_nanos, clock.volumes_end, *clock.volume_starts)
        key = (steps, *columns, *map(tuple, columns.values()))
        if key not in self._short_tables:
            if len(self._short_tables) > 256:
                self._short_tables.clear()
            starts, *parts = self._batch(columns, clock)
            span, rest = (joined_rows(pieces, len(starts)) for pieces in parts)
            self._short_tables[key] = _Batch(starts, [span], [rest])
        return self._short_tables[key]

    def _batch(self, source: Columns, clock: Clock) -> _Batch:
        span_fields, time_residue = to_spans(source, self.form.timing, clock)
        starts = span_fields["startNanos"]
        columns, label_sources = _with_spare_labels(source, self.form)
        texts = {name: one.texts(columns, source, starts) for name, one in self._fields.items()}
        span = integer_members(span_fields)
        rest: list[Piece] = []
        residue: dict[str, list[Piece]] = {}
        for name, text in texts.items():
            (span if name == "anchor" else rest).extend(text.ruled)
            residue |= text.residue
        for name in ADDED_FIELDS:
            rest += texts[name].added
        entries = feature_entries(LABEL_SOURCE, label_sources)
        last: list[Piece] = []
        if label_sources and residue.get(label := self.form.label or ""):
            # The residue of a spare label stands after that of the other columns.
            rows = list(zip(joined_rows(residue[label], len(starts)), label_sources, strict=True))
            residue[label] = [["" if spare else text for text, spare in rows]]
            last = [[text if spare else "" for text, spare in rows]]
        for key in columns:
            entries += residue.get(key, ())
        entries += last
        unruled = {key: cells for key, cells in columns.items() if key not in self.form.rules.keys}
        for key, cells in (unruled | time_residue).items():
            entries += feature_entries(key, cells)
        return _Batch(starts, span, rest + features_member(entries, len(starts)))


@cache
def _counted_from(last_digits: str) -> list[str]:
    """Return the ends of the uuids of a batch, given that of its first."""
    first = int(last_digits, 16)
    return [f"{number:03x}" for number in range(first, first + ROWS_ENCODED_AT_ONCE)]
