"""Writing one unit of work's files: its records, their memberships and its withheld values."""

import os
from collections.abc import Iterable
from hashlib import blake2b
from types import TracebackType
from typing import BinaryIO, Self

from layers_map import jsontext
from layers_map.bundle import codes, parts, record_json
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job
from layers_map.bundle.packing import AnnotationTexts, packed
from layers_map.bundle.private import dump_withheld
from layers_map.bundle.record_json import line_of_struct, record_line
from layers_map.mapping.wire import Wire
from layers_map.model.keys import Keys, head_uri, is_of_a_stimulus, key_of, nsid_of, part_uri
from layers_map.patterns import lazy_pattern
from layers_map.privacy.consent import ConsentPolicy
from layers_map.privacy.withheld import FORM, WITHDRAWN, Mask, Withheld, WithheldValue
from layers_map.schema.line_check import check_line, check_value, is_surely_valid
from layers_map.structs import (
    AnnotationLayer,
    Media,
    MemberRef,
    Membership,
    ObjectRef,
    Participant,
    Record,
    Segmentation,
    Session,
)

PLAIN_NAME = lazy_pattern(r"[a-z0-9][a-z0-9+_-]{0,79}")
NOT_PLAIN = lazy_pattern(r"[^A-Za-z0-9+_-]+")
STIMULUS_FOR = "stimulus-for"  # A collection uses its stimuli, and does not produce them.
BUFFER_BYTES = 1 << 16


def file_name(name: str) -> str:
    """Return a name for a unit's files that is legal and distinct on any file system."""
    if PLAIN_NAME.fullmatch(name):
        return name
    mark = blake2b(name.encode(errors="replace"), digest_size=4).hexdigest()
    return f"{NOT_PLAIN.sub('_', name)[:70]}.{mark}"


class RecordWriter:
    """Takes the records of one unit of work, such as a subject. Units may run in parallel.

    Each medium, segmentation and layer becomes a member of `collection`. With `private`, as for
    a participant who withdrew, the records go under `private/` and are not counted.
    """

    def __init__(
        self, job: Job, keys: Keys, name: str, collection: str | None, *, private: bool = False
    ) -> None:
        self.collection = collection
        self.species: str | None = None  # of the unit's participant, for grounding
        self.result = ImportResult()
        self.findings = self.result.findings
        # The URI and the JSON of memberships that exist already and are to be kept, by member.
        self.memberships: dict[str, tuple[str, Wire]] = {}
        self._job = job
        self._keys = keys
        self._is_private = private
        self._name = file_name(name)
        self._files: dict[tuple[str, str], BinaryIO] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: BaseException | None, __: TracebackType | None
    ) -> None:
        for file in self._files.values():
            file.close()

    def write(self, uri: str, record: Record, original: Wire | None = None) -> None:
        """Ground, check and write one record, in several parts if it must be.

        `original` is the JSON that the record was read from. Its unknown fields are kept.
        """
        if isinstance(record, AnnotationLayer):
            self._write_whole_layer(uri, record_json.to_json(record, original))
            return
        record = self._job.grounder.ground(record, self.species)
        line = self._valid_line(uri, record) if original is None else None
        if line:
            self.write_line(uri, record, line)
            return
        fields = record_json.to_json(record, original)
        fields.setdefault("createdAt", self._job.created_at)
        for part, line in self._lines(uri, fields):
            for place, problem in check_line(line):
                self.findings.add(codes.INVALID_RECORD, f"{part} {place}", problem)
            self.write_line(part, record, line)

    def _valid_line(self, uri: str, record: Record) -> bytes | None:
        """Return a record's line if it is surely valid and needs no further parts, as most are."""
        montages, created_at = self._job.montages, self._job.created_at
        if isinstance(record, Media) and (line := montages.valid_line(uri, record, created_at)):
            return line if self._fits(line) else None
        line = line_of_struct(uri, record, created_at)
        if not self._fits(line) or not is_surely_valid(line):
            return None
        if isinstance(record, Media):
            montages.remember(record)
        return line

    def write_checked(self, uri: str, medium: Media, text: bytes) -> None:
        """Write a medium as `write` does, given its JSON, which has passed its lexicon."""
        line = record_line(uri, jsontext.Fragment(text))
        is_grounded = self._job.grounder.ground(medium, self.species) == medium
        if is_grounded and medium.created_at and self._fits(line):
            self.write_line(uri, medium, line)
        else:
            self.write(uri, medium)

    def write_json(self, uri: str, fields: Wire) -> None:
        """Write an edited record as `write` does, with any fields that no Struct knows."""
        if nsid_of(uri) == AnnotationLayer.NSID:  # Its annotations are too many to convert.
            self._write_whole_layer(uri, fields)
        else:
            self.write(uri, record_json.to_struct(uri, fields), fields)

    def write_layer(
        self, uri: str, layer: AnnotationLayer, batches: Iterable[AnnotationTexts]
    ) -> None:
        """Write a layer whose annotations come as text, holding one record's worth at most."""
        head, _ = parts.take_annotations(record_json.to_json(layer))
        self._write_layer_parts(uri, head, batches)

    def write_line(self, uri: str, record: Record, line: bytes, annotations: int = 0) -> None:
        """Write a finished line as it is, and its membership. `record` is what the line holds."""
        self._append(uri, record, line, annotations)
        if not self.collection:
            return
        if uri not in self.memberships and not self._needs_membership(uri, record):
            return
        is_stimulus = isinstance(record, Media) and is_of_a_stimulus(uri)
        self.write_membership(uri, STIMULUS_FOR if is_stimulus else "produce")

    def _needs_membership(self, uri: str, record: Record) -> bool:
        """Say whether a record needs a membership. Each costs as much to publish as any record.

        The lexicon counts media, segmentations and layers as what a collection produces. It finds
        participants and sessions through these, so they need one only to be told from those of
        the dataset that a derivative lies in.
        """
        if isinstance(record, AnnotationLayer | Segmentation):
            return True
        if head_uri(uri) != uri:  # The continuation of a medium is no further medium.
            return False
        if isinstance(record, Participant | Session):
            return self.collection != self._keys.collection
        return isinstance(record, Media)

    def write_membership(self, member: str, role: str = "produce") -> None:
        """Write the membership that ties a record to this writer's collection."""
        membership = Membership(
            catalog_ref=self.collection or "",
            member=MemberRef(ref=ObjectRef(record_ref=member), member_type=nsid_of(member)),
            role=role,
            created_at=self._job.created_at,
        )
        if member in self.memberships:
            uri, fields = self.memberships[member]
            line = record_line(uri, fields)
        else:
            uri = self._keys.membership(member)
            line = line_of_struct(uri, membership, self._job.created_at)
        self._append(uri, membership, line)

    def withhold(self, owner: str, values: Iterable[tuple[str, WithheldValue | Mask]]) -> None:
        """Keep values in `private/`, with the record `owner`. Each follows its file's path."""
        key = key_of(head_uri(owner))
        lines = []
        for path, value in values:
            item = Withheld(key, path, *value)
            lines.append(dump_withheld(item))
            if item.reason != FORM:
                self.result.names.add_withheld(item.at, item.reason, item.value)
                detail = f"{item.name or 'the file'} ({item.reason})"
                self.findings.add(codes.WITHHELD, path, detail)
        if lines:
            self._file("private/withheld").writelines(lines)

    def note_participant(self, source_id: str, policy: ConsentPolicy) -> None:
        """Record that the source has this participant, and what their consent leads to."""
        self.result.subjects.add(source_id)
        if policy.access_assumed:
            self.findings.add(codes.ACCESS_ASSUMED, policy.participant_id)
        if policy.withdrawn:
            detail = f"every record of a participant ({WITHDRAWN})"
            self.findings.add(codes.WITHHELD, policy.participant_id, detail)

    def _fits(self, line: bytes) -> bool:
        return len(line) <= self._job.settings.records.max_bytes * parts.HEADROOM

    def _lines(self, uri: str, fields: Wire) -> list[tuple[str, bytes]]:
        """Return a record's line with its URI or, if it outgrows a limit, those of its parts."""
        line = record_line(uri, fields)
        if self._fits(line) and not parts.has_long_list(fields):
            return [(uri, line)]
        split = parts.split(uri, fields, self._job.settings.records.max_bytes)
        self.result.homes[uri] = parts.homes_of(split)
        self.findings.add(codes.CONTINUED, uri)
        return [(part, record_line(part, content)) for part, content in split.items()]

    def _write_whole_layer(self, uri: str, fields: Wire) -> None:
        head, annotations = parts.take_annotations(fields)
        texts = [jsontext.compact(annotation).decode() for annotation in annotations]
        self._write_layer_parts(uri, head, [AnnotationTexts.of(texts)])

    def _write_layer_parts(self, uri: str, head: Wire, batches: Iterable[AnnotationTexts]) -> None:
        """Write as many records as the annotations need. Each repeats the layer's own fields."""
        head.setdefault("createdAt", self._job.created_at)
        empty = parts.layer_part(head, uri, 1, [])
        for place, problem in check_value(empty):
            self.findings.add(codes.INVALID_RECORD, f"{uri} {place}", problem)
        layer = record_json.to_struct(uri, empty)
        room = parts.room_for_annotations(head, uri, self._job.settings.records.max_bytes)
        for number, (count, text) in enumerate(packed(batches, room, uri), 1):
            fields = parts.layer_part(head, uri, number, jsontext.Fragment(text))
            part = part_uri(uri, number)
            self.write_line(part, layer, record_line(part, fields), count)

    def _append(self, uri: str, record: Record, line: bytes, annotations: int = 0) -> None:
        ending = ".events" if isinstance(record, AnnotationLayer) else ""
        if not self._is_private:
            self._file("records", ending).write(line)
            self.result.count(self.collection or "", uri, record, annotations)
            return
        self._file("private/records", ending).write(line)
        if isinstance(record, Participant):
            self.result.withdrawn_keys.add(key_of(head_uri(uri)))

    def _file(self, folder: str, ending: str = "") -> BinaryIO:
        """Return this unit's file in one of the bundle's folders, which is opened on first use."""
        if (folder, ending) not in self._files:
            path = f"{self._job.folder}/{folder}/{self._name}{ending}.jsonl"
            mode = 0o600 if folder.startswith("private") else 0o666
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, mode)
            self._files[folder, ending] = os.fdopen(descriptor, "ab", buffering=BUFFER_BYTES)
        return self._files[folder, ending]
