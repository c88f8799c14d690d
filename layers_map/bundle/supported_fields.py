"""Which fields a format holds, and the findings that name the others.

A field of a record needs no finding in two cases. It is *supported*: the writer puts it into the
export. Or it has its *implied* value: one that follows from what is exported, as `channelCount`
follows from the channels. Every writer reports all other fields through `LeftOut`.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain, islice
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec.structs import astuple

from layers_map.bundle.implied import Terms, implied_in_any_format, shared_terms
from layers_map.bundle.store import Store
from layers_map.bundle.wording import record_name
from layers_map.findings import Code, Findings
from layers_map.mapping.engine import Rules
from layers_map.mapping.units import NANOS
from layers_map.mapping.wire import camel, resolve
from layers_map.model.clock import Clock
from layers_map.patterns import lazy_pattern
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import (
    REQUIRED,
    Annotation,
    AnnotationLayer,
    Collection,
    Expression,
    Media,
    Participant,
    Record,
    Session,
    SignalInfo,
    SignalSpan,
    Struct,
)

Typed = TypeVar("Typed", bound=Struct)

# No export is expected to carry these fields, at any depth of any record.
_IDENTITY = "uuid localId"
_LINKS = (
    "scope sessionRef participantRef participantRefs mediaRef mediaRefs parentRef rootRef depth "
    "parentMediaRef eventLayerRef stream masterStream trackingSystem"
)
_FILE = "contentDigest fileSizeBytes externalUri mimeType format"
_BOOKKEEPING = "createdAt metadata contents pinPolicy features"
_PERMISSIONS = "consent access embargoedUntil"
NEVER_REPORTED = frozenset(f"{_IDENTITY} {_LINKS} {_FILE} {_BOOKKEEPING} {_PERMISSIONS}".split())
RECORD_KINDS = {
    Collection.NSID: "collection",
    Participant.NSID: "participant",
    Session.NSID: "session",
    Media.NSID: "medium",
    Expression.NSID: "expression",
    AnnotationLayer.NSID: "layer",
}
CONDITION = lazy_pattern(r"(?P<path>.+)\[(?P<key>\w+)=(?P<value>.+)\]")
EVENTS_AT_ONCE = 1000
HALF_A_SAMPLE = 0.501  # with room for the rounding of a time to nanoseconds
SPAN = "anchor.signalSpan"
# The fields that place an event in time. Writers take its samples only where it has no nanoseconds.
EVENT_TIMES = (
    f"anchor.temporalSpan {SPAN}.startNanos {SPAN}.endingNanos {SPAN}.startSample {SPAN}.endSample"
)


@dataclass(eq=False)
class _Field:
    """A supported field. Unless it lists inner fields, all that it holds is supported."""

    inner: dict[str, "_Field"] = field(default_factory=dict)
    needs: set[str] = field(default_factory=set)  # the fields that must stand beside it
    selectors: set[tuple[str, str]] = field(default_factory=set)  # the supported items of a list

    @cached_property
    def held_in_part(self) -> list[tuple[str, "_Field"]]:
        """The inner fields that are supported with only some values, each with its name."""
        return [
            (name, one)
            for name, one in self.inner.items()
            if name not in NEVER_REPORTED and (one.inner or one.needs or one.selectors)
        ]


class SupportedFields:
    """The fields of one kind of record or event that a format holds.

    They are lexicon paths, parted by spaces. A path that the lexicon lacks raises a ValueError.

    - `signal.filters` stands for all that a filter holds, unless paths such as
      `signal.filters.type` narrow it.
    - `knowledgeRefs[source=hed]` stands for the items of a list that have this value.
    - `fiducials.x[with=y,z]` is held only where the other fields are set too.

    `without` takes out fields that a rule fills on import and cannot always write back.
    """

    def __init__(
        self, kind: type[Record] | type[Annotation], *paths: str, without: str = ""
    ) -> None:
        self._kind = kind
        self._paths, self._without = paths, without
        self._root = _Field()
        self._extended: dict[str, SupportedFields] = {}
        for path in without.split():
            self._require(path)
        for path in " ".join(paths).split():
            if path not in without.split():
                self._add(path)

    def plus(self, path: str) -> "SupportedFields":
        """Return these fields with one more, which only some files have a place for."""
        if path not in self._extended:
            more = SupportedFields(self._kind, *self._paths, path, without=self._without)
            self._extended[path] = more
        return self._extended[path]

    def lacks(self, objects: Sequence[Struct]) -> set[str]:
        """Return the paths of the fields that these objects have and the format does not hold."""
        return set(_unsupported(objects, self._root, ""))

    def _add(self, entry: str) -> None:
        condition = CONDITION.fullmatch(entry)
        path = condition["path"] if condition else entry
        self._require(path)
        supported = self._root
        for name in path.split("."):
            supported = supported.inner.setdefault(name, _Field())
        if condition is None:
            return
        if condition["key"] == "with":
            *parents, _ = path.split(".")
            for name in condition["value"].split(","):
                self._require(".".join([*parents, name]))
                supported.needs.add(name)
        else:
            self._require(f"{path}.{condition['key']}")
            supported.selectors.add((condition["key"], condition["value"]))

    def _require(self, path: str) -> None:
        """Raise a ValueError unless the lexicon has a field at this path."""
        schema = _schema_of(self._kind)
        for name in path.split("."):
            if name not in schema.get("properties", ()):
                raise ValueError(f"{self._kind.__name__} has no field {path}")
            schema = resolve(schema["properties"][name])
            if schema["type"] == "array":
                schema = resolve(schema["items"])


def _schema_of(kind: type[Record] | type[Annotation]) -> Schema:
    if issubclass(kind, Record):
        return definition(kind.NSID)
    events = definition(AnnotationLayer.NSID)["properties"]["annotations"]
    return resolve(events["items"])


def within(parent: str, *paths: str) -> str:
    """Return the paths of these fields of the object `parent`."""
    return " ".join(f"{parent}.{path}" for path in " ".join(paths).split())


def ruled(*tables: Rules) -> str:
    """Return the paths of the fields that these rules fill, without those `beside` their target."""
    paths = []
    for table in tables:
        for rule in table.rules:
            paths += [path for path in rule.paths if path.partition(".")[0] not in table.beside]
    return " ".join(map(camel, paths))


def unwritten(table: Rules, record: Struct, document: Container[str]) -> Iterator[str]:
    """Yield the fields whose rule wrote no key, as when the format has no word for a value."""
    fields = msgspec.to_builtins(record)
    for rule, slots in zip(table.rules, table.slots, strict=True):
        if rule.key in document:
            continue
        for slot in slots:
            value = slot.get(fields)
            if type(value) is str and value != "not-reported" and not value.startswith("at://"):
                yield ".".join([*slot.parents, slot.name])


@cache
def _absent_values(kind: type[Struct]) -> dict[str, Any]:
    """Return what each field of a Struct holds while it is not set, by its name in the lexicon."""
    # A Struct that was decoded only to be read has required fields without a default.
    required = len(kind.__struct_fields__) - len(kind.__struct_defaults__)
    defaults = [*[msgspec.NODEFAULT] * required, *kind.__struct_defaults__]
    pairs = zip(kind.__struct_fields__, defaults, strict=True)
    blank = kind(**{name: REQUIRED for name, default in pairs if default is msgspec.NODEFAULT})
    return dict(zip(kind.__struct_encode_fields__, astuple(blank), strict=True))


@cache
def _getters(kind: type[Struct]) -> dict[str, Callable[[Struct], Any]]:
    """Return a function that reads each field of a Struct, by the field's name in the lexicon."""
    names = zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True)
    return {name: attrgetter(attribute) for name, attribute in names}


class _UnlistedFields:
    """The fields of one kind of object that a format does not hold in any way."""

    def __init__(self, holder: _Field, kind: type[Struct]) -> None:
        attributes = dict(zip(kind.__struct_encode_fields__, kind.__struct_fields__, strict=True))
        self._names = sorted(attributes.keys() - holder.inner.keys() - NEVER_REPORTED)
        # With the class first, the result is a tuple even of one field.
        self._read_all = attrgetter("__class__", *(attributes[name] for name in self._names))
        self._all_absent = (kind, *map(_absent_values(kind).get, self._names))

    def set_in(self, objects: Sequence[Struct]) -> list[str]:
        """Return those that are set in any of these objects. One pass shows if there is none."""
        if not self._names or list(map(self._read_all, objects)).count(self._all_absent) == len(
            objects
        ):
            return []
        return [name for name in self._names if _values_of(name, objects)]


_unlisted_fields = cache(_UnlistedFields)


def _values_of(name: str, objects: Sequence[Struct]) -> list[Any]:
    """Return the values of one field, from those objects that have it set."""
    kind = type(objects[0])
    if name not in _getters(kind):  # Lean events hold only their usual fields.
        return []
    absent = _absent_values(kind)[name]
    values = list(map(_getters(kind)[name], objects))
    if isinstance(absent, list | tuple):
        return list(filter(None, values))
    return [value for value in values if value is not absent]


def _unsupported(objects: Sequence[Struct], holder: _Field, prefix: str) -> Iterator[str]:
    """Yield the paths of the fields that are set in any of these objects and are not supported."""
    if not objects:
        return
    for name in _unlisted_fields(holder, type(objects[0])).set_in(objects):
        yield prefix + name
    for name, supported in holder.held_in_part:
        values = _values_of(name, objects)
        if not values:
            continue
        if _misses_a_neighbour(name, supported.needs, objects):
            yield prefix + name
            continue
        if type(values[0]) is list:
            values = list(chain.from_iterable(values))
        if supported.inner:
            yield from _unsupported(values, supported, f"{prefix}{name}.")
        elif supported.selectors and not all(_is_selected(item, supported) for item in values):
            yield prefix + name


def _misses_a_neighbour(name: str, neighbours: set[str], objects: Sequence[Struct]) -> bool:
    """Say whether any object has the field `name` without all of its `neighbours`."""
    for neighbour in neighbours:
        for one in objects:
            if _values_of(name, [one]) and not _values_of(neighbour, [one]):
                return True
    return False


def _is_selected(item: Struct, supported: _Field) -> bool:
    fields = msgspec.to_builtins(item)
    return any(fields.get(key) == value for key, value in supported.selectors)


def _without_implied(record: Typed, implied: Struct) -> Typed:
    """Return a copy of a record without the fields that have their implied value.

    Objects are compared field by field, and two lists of as many objects item by item.
    """
    blanks = _absent_values(type(record)).values()
    fields = zip(record.__struct_fields__, astuple(record), astuple(implied), blanks, strict=False)
    changes = {}
    for name, value, expected, blank in fields:
        if expected is blank or value is blank or expected == blank:
            continue
        if value == expected:
            changes[name] = blank
            continue
        if isinstance(value, Struct):
            value = _without_implied(value, expected)
        elif type(value) is list and len(value) == len(expected) and isinstance(value[0], Struct):
            value = list(map(_without_implied, value, expected))
        changes[name] = blank if _is_bare(value) else value
    return msgspec.structs.replace(record, **changes)


def _is_bare(value: Any) -> bool:
    """Say whether nothing that could be reported is left of an object or a list of objects."""
    if type(value) is list:
        return all(map(_is_bare, value))
    if not isinstance(value, Struct):
        return False
    fields = zip(_absent_values(type(value)).items(), astuple(value), strict=True)
    return all(held == blank or name in NEVER_REPORTED for (name, blank), held in fields)


class LeftOut:
    """Gathers the fields that one export leaves out, and reports them by kind of record."""

    def __init__(self, terms: Iterable[Terms] = ()) -> None:
        self.terms = list(terms)  # what sessions and media may repeat of a collection
        self._paths: dict[str, set[str]] = defaultdict(set)
        self._places: dict[str, dict[str, None]] = defaultdict(dict)

    @classmethod
    def of(cls, store: Store) -> "LeftOut":
        """Return an empty list of fields for an export of this bundle."""
        return cls(shared_terms(store))

    def add(self, kind: str, place: str, paths: Iterable[str]) -> None:
        """Note fields that are left out of the record at `place`, such as a "medium"."""
        for path in paths:
            self._paths[kind].add(path)
            self._places[kind][place] = None

    def check(
        self,
        place: str,
        record: Record,
        supported: SupportedFields,
        implied: Record | None = None,
        origins: Mapping[str, Record] | None = None,
    ) -> None:
        """Note each field of a record that is neither supported nor has its implied value.

        `implied` is a record of the same kind, with only the values that this format implies.
        `origins` are the records that this one repeats, by URI: a session's media, or a
        medium's session.
        """
        rest = _without_implied(record, implied_in_any_format(record, origins or {}, self.terms))
        if implied:
            rest = _without_implied(rest, implied)
        self.add(RECORD_KINDS[record.NSID], place, supported.lacks([rest]))

    def check_layer(
        self, store: Store, layer: AnnotationLayer, place: str, supported: SupportedFields
    ) -> None:
        """Check a layer's own fields and its expression. Its events are checked apart."""
        implied = AnnotationLayer(expression=layer.expression, annotations=layer.annotations)
        self.check(place, layer, supported, implied)
        expression = store.lookup(Expression, layer.expression)
        if expression:
            self.check(place, expression, EXPRESSION)

    def check_signal(self, place: str, signal: SignalInfo, written: SignalInfo) -> None:
        """Note the fields of a signal that the export replaces, as it describes its samples.

        `written` has only the fields that the export takes from the samples.
        """
        stated = msgspec.to_builtins(signal)
        for name, value in msgspec.to_builtins(written).items():
            if stated.get(name, value) != value:
                self.add("medium", place, [f"signal.{name}"])

    def check_events(
        self, place: str, events: Sequence[Annotation], supported: SupportedFields
    ) -> None:
        """Note the fields of events that are not supported."""
        self.add("event", place, supported.lacks(events))
        for event in events:
            anchor = event.anchor
            if anchor and anchor.temporal_span and anchor.signal_span:  # The signal span wins.
                self.add("event", place, ["anchor.temporalSpan"])
                break

    def check_samples(self, place: str, events: Sequence[Annotation], clock: Clock | None) -> None:
        """Note sample numbers that do not follow from an event's times on its recording's clock."""
        spans = _signal_spans(events)
        if clock and clock.skips_time:
            self._check_around_gaps(place, spans, clock)
            return
        samples_per_nanosecond = float((clock.rate or 0) / NANOS) if clock else 0.0
        for span in spans:
            if _disagree(span.start_sample, span.start_nanos, samples_per_nanosecond):
                self.add("event", place, [f"{SPAN}.startSample"])
            if _disagree(span.end_sample, span.ending_nanos, samples_per_nanosecond):
                self.add("event", place, [f"{SPAN}.endSample"])

    def _check_around_gaps(self, place: str, spans: list[SignalSpan], clock: Clock) -> None:
        for span in spans:
            first, after = clock.sample_range(span.start_nanos, span.ending_nanos)
            if span.start_nanos is not None and span.start_sample not in (None, first):
                self.add("event", place, [f"{SPAN}.startSample"])
            if span.ending_nanos is not None and span.end_sample not in (None, after):
                self.add("event", place, [f"{SPAN}.endSample"])

    def watch(
        self,
        place: str,
        events: Iterable[Annotation],
        supported: SupportedFields,
        clock: Clock | None = None,
    ) -> Iterator[Annotation]:
        """Yield a layer's events, and check them on the way. A layer may be too large to hold."""
        stream = iter(events)
        while batch := list(islice(stream, EVENTS_AT_ONCE)):
            self.check_events(place, batch, supported)
            self.check_samples(place, batch, clock)
            yield from batch

    def update(self, other: "LeftOut") -> None:
        """Add the fields that another process noted."""
        for kind, paths in other._paths.items():
            self._paths[kind] |= paths
            self._places[kind] |= other._places[kind]

    def report(self, findings: Findings, code: Code, store: Store | None = None) -> None:
        """Add one finding for each kind of record, which lists its fields.

        A place that is the URI of one of the store's records is given by that record's name.
        """
        for kind, paths in self._paths.items():
            detail = f"the {kind}'s {', '.join(sorted(paths))}"
            for place in self._places[kind]:
                name = record_name(store, place) if store is not None and place in store else place
                findings.add(code, name, detail)


def _disagree(sample: int | None, nanos: int | None, samples_per_nanosecond: float) -> bool:
    if sample is None or nanos is None:
        return False
    return abs(nanos * samples_per_nanosecond - sample) > HALF_A_SAMPLE


def _signal_spans(events: Sequence[Annotation]) -> list[SignalSpan]:
    anchors = (event.anchor for event in events)
    return [anchor.signal_span for anchor in anchors if anchor and anchor.signal_span]


NO_FIELDS = SupportedFields(Record)
EXPRESSION = SupportedFields(Expression, "id")  # It only identifies the record.
