"""Turning what a reader gives into records: the one place where they are linked and written."""

from collections.abc import Callable, Sequence
from contextlib import closing
from copy import copy
from typing import Any, TypeVar

import msgspec

from layers_map.bundle import codes
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job
from layers_map.bundle.languages import set_languages
from layers_map.bundle.outside_events import report_outside_events
from layers_map.bundle.packing import encoded
from layers_map.bundle.pins import PATH, imported_title, title_of
from layers_map.bundle.presenting import mark_starts
from layers_map.bundle.record_json import to_json
from layers_map.bundle.record_writer import RecordWriter
from layers_map.findings import Findings
from layers_map.mapping.features import add_features
from layers_map.mapping.moments import Moment
from layers_map.mapping.subjects import is_animal
from layers_map.mapping.wire import clip
from layers_map.model.keys import Keys, is_of_a_stimulus
from layers_map.model.study import (
    CollectionData,
    Described,
    LayerData,
    Recording,
    RunData,
    SessionData,
    Unit,
)
from layers_map.privacy.consent import ConsentPolicy, consent_policy
from layers_map.privacy.masking import RecordScreen
from layers_map.privacy.screen import Screen
from layers_map.privacy.withheld import IN_RECORDS, Mask
from layers_map.structs import (
    AnnotationMetadata,
    Collection,
    Media,
    ObjectRef,
    Record,
    Run,
    Stream,
    SyncInfo,
)
from layers_map.version import TOOL

MADE_HERE = AnnotationMetadata(tool=TOOL)
MAX_NAME_LETTERS, MAX_NAME_BYTES = 512, 2048  # the lexicon's limits for a collection's name

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Typed = TypeVar("Typed", bound=Record)


class Assembler(msgspec.Struct):
    """Takes one dataset from its reader, a unit at a time, and writes it into the job's folder.

    `collection` is the URI of the collection that the records become members of. A nested dataset
    has an assembler of its own, with the same keys and the same result.
    """

    job: Job
    keys: Keys
    collection: str
    result: ImportResult = msgspec.field(default_factory=ImportResult)

    def add(self, unit: Unit) -> None:
        """Link and write the records of one unit."""
        self.result.add(_write_unit(self.job, self.keys, self.collection, unit))

    def add_each(
        self,
        read_unit: Callable[[Shared, Item], Unit],
        shared: Shared,
        items: Sequence[Item],
        what: str,
        *,
        worth_from: int = 12,
    ) -> list[Any]:
        """Read and write a unit for each item, in parallel, and return each unit's `outcome`.

        `read_unit` is a module's own function. `what` names the items for the progress bar, and
        fewer than `worth_from` of them are not worth starting processes for.
        """
        task = (read_unit, shared, self.job, self.keys, self.collection)
        outcomes = []
        done = self.job.workers.map(_read_and_write, task, items, what, worth_from=worth_from)
        for result, outcome in done:
            self.result.add(result)
            outcomes.append(outcome)
        return outcomes

    def add_collection(self, collection: CollectionData, name: str = "dataset") -> None:
        """Complete the dataset's own record. It is written last, once its contents are counted.

        `name` names the file of its withheld values.
        """
        record = collection.record
        set_languages(record, self.job.settings.dataset.languages)
        record.metadata = MADE_HERE
        access = consent_policy(self.job.settings, None).access
        if access:
            record.access = access.mode
            record.embargoed_until = access.embargoed_until
        with RecordWriter(self.job, self.keys, name, record.parent_ref) as writer:
            _write_withheld(writer, collection.uri, collection)
            has_only_animals = bool(self.result.subjects) and not self.result.people
            screen = Screen.of_everybody(self.job.settings).about_animals(has_only_animals)
            record = _masked(writer, RecordScreen(screen), collection.uri, record)
            if record.parent_ref:
                writer.write_membership(collection.uri, role="member")
        self.result.add(writer.result)
        self.result.collections[collection.uri] = record


def _read_and_write(
    task: tuple[Callable[[Any, Any], Unit], Any, Job, Keys, str], item: Any
) -> tuple[ImportResult, Any]:
    read_unit, shared, job, keys, collection = task
    unit = read_unit(shared, item)
    return _write_unit(job, keys, collection, unit), unit.outcome


def _write_unit(job: Job, keys: Keys, collection: str, unit: Unit) -> ImportResult:
    """Write one unit's records. Those of a participant who withdrew go under `private/`."""
    policy = consent_policy(job.settings, unit.source_id)
    is_private = unit.source_id is not None and policy.withdrawn
    with RecordWriter(job, keys, unit.name, collection, private=is_private) as writer:
        mark_starts(unit, keys, job.settings.stimuli)
        writer.findings.update(unit.findings)
        writer.result.stimuli = unit.stimuli
        writer.result.source_files = unit.source_files
        _UnitWriter(job, writer, unit, policy).write()
    return writer.result


def _write_withheld(writer: RecordWriter, owner: str, described: Described) -> None:
    masks = [(IN_RECORDS, mask) for mask in described.masks]
    writer.withhold(owner, [*described.withheld, *masks])


def _masked(
    writer: RecordWriter,
    screen: RecordScreen,
    uri: str,
    record: Typed,
    searched: Record | None = None,
) -> Typed:
    """Return a record with its telling texts masked, and withhold those.

    `searched` is a copy of the record without the parts that are known to be harmless.
    """
    if not screen.may_tell(msgspec.json.encode(searched or record)):
        return record
    fields = to_json(record)
    masks = screen.mask(fields)
    writer.withhold(uri, [(IN_RECORDS, mask) for mask in masks])
    return msgspec.convert(fields, type(record)) if masks else record


class _UnitWriter:
    """Ties the records of one unit to one another and to their participant's consent."""

    def __init__(self, job: Job, writer: RecordWriter, unit: Unit, policy: ConsentPolicy) -> None:
        participant = unit.participant
        self._is_animal = is_animal(participant.record) if participant else unit.is_animal
        writer.species = participant.record.species if participant else unit.species
        screen = Screen.of(job.settings, unit.source_id, is_animal=self._is_animal)
        self._screen = RecordScreen(screen.about_stimuli() if unit.is_of_stimuli else screen)
        self._languages = job.settings.dataset.languages
        self._montages = job.montages
        self._writer, self._unit, self._policy = writer, unit, policy
        self._consent = policy.consent
        self._access = policy.access
        self._people = [unit.participant_uri] if unit.participant_uri else []
        # These are in the order in which they are written.
        layers = [*(layer for session in unit.sessions for layer in session.layers), *unit.layers]
        tables = [layer.events for layer in layers if layer.events is not None]
        self._annotations = encoded(tables, job.workers, job.folder)

    def write(self) -> None:
        with closing(self._annotations):
            self._write_all()

    def _write_all(self) -> None:
        unit = self._unit
        if unit.participant:
            unit.participant.record.consent = self._consent
            unit.participant.record.access = self._access
            self._write(unit.participant, unit.participant.record)
            self._writer.result.people += not self._is_animal
            self._writer.note_participant(unit.source_id or "", self._policy)
        for session in unit.sessions:
            self._write_session(session)
        for recording in unit.recordings:
            self._write_recording(recording)
        for layer in unit.layers:
            self._write_layer(layer)
        report_outside_events(unit.layers, unit.recordings, self._writer.findings)

    def _write(self, described: Described, record: Record) -> None:
        self._write_record(described.uri, record)
        _write_withheld(self._writer, described.uri, described)

    def _write_record(self, uri: str, record: Record) -> None:
        record = msgspec.structs.replace(record, metadata=MADE_HERE)
        searched = None
        if isinstance(record, Media) and record.signal and self._montages.knows(record.signal):
            searched = copy(record)
            searched.signal = copy(record.signal)
            searched.signal.channels, searched.signal.sensors = [], []
        self._writer.write(uri, _masked(self._writer, self._screen, uri, record, searched))

    def _write_session(self, session: SessionData) -> None:
        record = session.record
        set_languages(record, self._languages)
        record.participant_refs = self._people
        record.access = self._access
        if session.is_self_contained and not self._people:  # No participant has the consent.
            record.consent = self._consent
        record.streams = [self._link(session, recording) for recording in session.recordings]
        record.runs = [_linked_run(run) for run in session.runs]
        self._write(session, record)
        for recording in session.recordings:
            self._write_recording(recording)
        for layer in session.layers:
            layer.record.licensing = layer.record.licensing or record.licensing
            self._write_layer(layer)
        report_outside_events(session.layers, session.recordings, self._writer.findings)

    def _link(self, session: SessionData, recording: Recording) -> Stream:
        """Make a recording and its stream refer to each other, and return the stream."""
        stream, medium = _stream_of(recording), recording.record
        stream.media_ref = recording.uri
        if session.is_self_contained:
            stream.participant_ref = self._unit.participant_uri
        medium.session_ref = session.uri
        medium.stream = ObjectRef(record_ref=session.uri, object_id=stream.uuid)
        if stream.offset_nanos is not None:
            medium.sync = SyncInfo(
                session_ref=session.uri,
                offset_nanos=stream.offset_nanos,
                sync_uncertainty_nanos=stream.sync_uncertainty_nanos,
            )
        return stream

    def _write_recording(self, recording: Recording) -> None:
        recording.record.participant_refs = self._people
        recording.record.access = self._access
        if recording.record.title is None:
            _give_a_title(recording)
        self._write(recording, recording.record)

    def _write_layer(self, layer: LayerData) -> None:
        """Write a layer and its expression, which owns what is withheld of the events."""
        owner = layer.record.expression
        if not is_of_a_stimulus(layer.uri):  # A tier has the languages of its stimulus.
            set_languages(layer.record, self._languages)
        self._write_record(owner, layer.expression_record)
        _write_withheld(self._writer, owner, layer)
        if layer.events is None:
            self._write_record(layer.uri, layer.record)
        else:
            layer.record.metadata = MADE_HERE
            self._writer.write_layer(layer.uri, layer.record, next(self._annotations))
        for uri, companion in layer.companions.items():
            self._write_record(uri, companion)


def _give_a_title(recording: Recording) -> None:
    """Call a medium after its file. If the file's exact name is private, so is the exact title."""
    title = recording.record.title = imported_title(recording.record)
    for mask in list(recording.masks):
        if mask.at == ("features", PATH) and title_of(mask.value) != title:
            recording.keep_masks([Mask(("title",), mask.reason, title_of(mask.value), title)])


def _stream_of(recording: Recording) -> Stream:
    assert recording.stream, "a reader gives a stream to each recording of a session"
    return recording.stream


def _linked_run(run: RunData) -> Run:
    uuids = (_stream_of(recording).uuid for recording in run.recordings)
    run.record.streams = [ObjectRef(local_id=uuid) for uuid in uuids]
    return run.record


def plain_collection(uri: str, name: str) -> CollectionData:
    """Return the collection of a source that says nothing of itself as a dataset."""
    name = clip(name[:MAX_NAME_LETTERS], MAX_NAME_BYTES)
    return CollectionData(uri, Collection(name=name, kind="neuro-dataset"))


def set_public_start(
    session: SessionData, start: Moment, screen: Screen, findings: Findings, place: str
) -> None:
    """Give a session as much of its start as is public, and keep the rest for exports with it.

    `place` is the source file, for a finding.
    """
    if screen.assumes_a_zone(start):
        findings.add(codes.NO_TIME_ZONE, place)
    session.record.started_at, features = screen.public_start(start)
    add_features(session.record, features)
    session.keep_masks(screen.start_masks(start))


def is_same_start(stated: Moment, typed: Moment) -> bool:
    """Say whether `startedAt` is still what the source stated.

    A time zone that the settings gave to a start without one is no edit.
    """
    if stated.utc_offset is None:
        return stated.wall == typed.wall
    return stated.instant == typed.instant
