"""An open bundle: its records by URI, parsed when asked for, with any edits laid over them."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import msgspec

from layers_map import jsontext
from layers_map.bundle import base, folder, parts, record_json
from layers_map.bundle.lines import (
    Line,
    decode,
    decode_layer_head,
    decode_medium_head,
    decode_to_read,
    parse,
    refers_into_a_part,
)
from layers_map.bundle.live_models import LiveModels
from layers_map.bundle.mentions import Mentions, SavedMentions
from layers_map.bundle.private import SourceNotes, Withdrawal, WithheldValues
from layers_map.bundle.saved_files import SavedFile, saved_files
from layers_map.bundle.snapshot import Snapshot
from layers_map.errors import InputError, NotFoundError
from layers_map.findings import Findings
from layers_map.gc_pause import no_collection_pauses
from layers_map.mapping.features import shaped
from layers_map.mapping.grounding.marks import without_groundings
from layers_map.mapping.wire import Wire
from layers_map.model.keys import PART, Keys, head_uri, key_of, nsid_of, part_uri
from layers_map.patterns import lazy_pattern
from layers_map.privacy.consent import WITHDRAWN_KEY, is_withdrawn, withdrawn_keys_in
from layers_map.privacy.masks import unmask
from layers_map.privacy.relabelling import Relabelling
from layers_map.privacy.withheld import Withheld
from layers_map.structs import (
    Annotation,
    AnnotationLayer,
    Collection,
    Media,
    Participant,
    Record,
    Session,
)

if TYPE_CHECKING:
    from layers_map.records.base import Record as Model

Typed = TypeVar("Typed", bound=Record)
Link = Literal["participantRefs", "sessionRef", "mediaRef", "mediaRefs", "eventLayerRef"]

PEEKED_BYTES = 2048  # A record's links mostly stand at the start of its line.
ALL_PARTS = slice(None)
MIN_PARTS_IN_A_SHARE = 8
MAX_SHARES = 60
# A line whose consent has ended holds one of these.
ENDING_MARKS = [b'"withdrawn', b'"expire']
MAY_BE_ESCAPED = lazy_pattern(rb'[^ -~]|["\\/<>&]')  # JSON has several ways to write these.


class Store:
    """What writers and tools read. A record is whole here: its continuations are joined to it.

    Only `records/` is needed. The manifest and `private/` are read where they are present.
    `shared` are files of another store, which this bundle has too, byte for byte.
    """

    def __init__(
        self, path: str | Path, snapshot: Snapshot | None = None, shared: Iterable[SavedFile] = ()
    ) -> None:
        self.path = Path(path).absolute()
        self.lines: dict[str, list[Line]] = {}  # where each saved record and its continuations are
        self.models = LiveModels()  # the records that were handed out, so perhaps edited
        self.changed = False  # whether the library has added, changed or removed a record
        self.deleted: set[str] = set()  # the records that were removed since the last save
        self.relabellings: list[Relabelling] = []  # of participants, since the last save
        self.differs_from_base: dict[str, bool] = {}  # a memo, for the records' saved lines
        # The last save made these masks of values that the models handed out still hold.
        self.live_masks: list[Withheld] = []
        self.with_private = True
        self.grounded = True  # A writer turns it off, as what grounding added is no edit.
        self._by_type: dict[str, dict[str, None]] = defaultdict(dict)  # URIs, in their order
        self._is_detached = False
        self._undone_masks: dict[str, list[Withheld]] = {}  # see `unmasked`
        self._base_memo: list[Store | None] = []  # which the views share
        self.snapshot = snapshot or _snapshot_of_bundle(Path(path))
        self.files = saved_files(self.path, self.snapshot, shared)
        self._index()
        self.indexes: dict[type, object] = {}  # which other modules keep of this view, by class
        self._mentions = Mentions(SavedMentions(self.lines), self.models)

    @classmethod
    def sharing(cls, path: Path, shared: Iterable[SavedFile]) -> Self:
        """Open a bundle, and read only those of its files that are not among the shared ones."""
        known = {file.name: file for file in shared}
        place = path.absolute()
        return cls(
            path, Snapshot.of_folder(place, partial(folder.own_files, but=known)), known.values()
        )

    # The files.

    def _lines_by_uri(self) -> dict[str, Line]:
        """Return every line of the record files. Refuse a URI that stands in two."""
        lines: dict[str, Line] = {}
        for file in self.files.values():
            for uri, line in file.lines:
                if lines.setdefault(uri, line) is not line:
                    raise InputError(f"{line}: {uri} also stands in {lines[uri]}")
        return lines

    def _index(self) -> None:
        """Find each record's line, and those of its continuations in their order."""
        continuations = []
        for uri, line in self._lines_by_uri().items():
            if "~" in uri and (match := PART.search(uri)):
                continuations.append((int(match[1]), uri, line))
            else:
                self.lines[uri] = [line]
                self._by_type[nsid_of(uri)][uri] = None
        for number, uri, line in sorted(continuations, key=lambda part: part[0]):
            earlier = self.lines.get(head_uri(uri))
            if earlier is None:
                continue  # The continuations of a record that was deleted go with it.
            if number != len(earlier) + 1:
                raise InputError(f"{line}: part {len(earlier) + 1} of this record is missing")
            earlier.append(line)

    def read_json(self, name: str) -> Any:
        """Return one of the bundle's JSON files as it was on opening, or None if it had none."""
        content = self.snapshot.content(self.path / name)
        return None if content is None else folder.parse_json(self.path / name, content)

    @property
    def base(self) -> "Store | None":
        """The bundle as its import or pull wrote it, to be read only.

        A bundle from git or from release 0.1.0 has no base. A damaged one proves nothing, so it
        counts as none.
        """
        if not self._base_memo:
            self._base_memo.append(self._read_base())
        return self._base_memo[0]

    @base.setter
    def base(self, opened: "Store | None") -> None:
        self._base_memo = [opened]

    def _read_base(self) -> "Store | None":
        files = base.BaseFiles(self.snapshot.content(self.path / folder.BASE))
        if not files:
            return None
        shared = {}
        for name, file in self.files.items():
            if files.has(name, file.snapshot.blocks(file.path)):
                shared[name] = file
        differing = ((name, files[name]) for name in files if name not in shared)
        try:
            return Store(self.path, Snapshot.of_contents(self.path, differing), shared.values())
        except InputError:
            return None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"indexes": {}}

    def changed_on_disk(self) -> list[str]:
        """Return the names of the bundle's files that have changed since it was opened."""
        files = self.snapshot.differing(folder.own_files(self.path))
        return [file.relative_to(self.path).as_posix() for file in files]

    def reopen(self, path: Path, snapshot: Snapshot) -> None:
        """Follow the bundle to where it was saved. Models that were handed out stay live.

        The snapshot is of what this save wrote, since another may have replaced that already.
        """
        snapshot.move_to(path.absolute())
        models, saved = self.models, Store(path, snapshot)
        saved.live_masks = self.live_masks
        self.__dict__ = saved.__dict__
        self._use_models(models.only([uri for uri in models if uri in saved]))

    def _use_models(self, models: LiveModels) -> None:
        self.models = models
        self.indexes = {}
        self._mentions = Mentions(self._mentions.saved, models)

    # Views, which share the files and the models.

    def without(self, hidden: set[str]) -> Self:
        """Return a view that lacks these records."""
        view = copy(self)
        view.lines = {uri: lines for uri, lines in self.lines.items() if uri not in hidden}
        view._use_models(self.models.only(uri for uri in self.models if uri not in hidden))
        view.deleted = set(self.deleted)
        view._by_type = defaultdict(dict)
        for nsid, uris in self._by_type.items():
            view._by_type[nsid] = {uri: None for uri in uris if uri not in hidden}
        return view

    def without_withheld_values(self) -> Self:
        """Return a view that has no withheld values."""
        view = copy(self)
        view.withheld = WithheldValues()
        view.with_private = False
        return view

    def unmasked(self) -> Self:
        """Return a view for reading records as their source or their curator wrote them."""
        if not self.withheld.masks:
            return self
        view = copy(self)
        view._undone_masks = self.withheld.without(self.live_masks).masks
        view.withheld = self.withheld.without_masks()
        view.source = self.source.before_relabelling or self.source  # The paths are old again.
        return view

    def _is_as_saved(self, uri: str) -> bool:
        """Say whether a record's lines give it as this view shows it."""
        return uri not in self.models and key_of(uri) not in self._undone_masks

    def is_shown_as_its_model(self, uri: str) -> bool:
        """Say whether a record has a model, and this view shows it as that model is."""
        return uri in self.models and self.grounded and key_of(uri) not in self._undone_masks

    def detached(self) -> Self:
        """Return a view whose records can be changed without reaching the caller's models."""
        view = self.without(set())
        view._is_detached = True
        return view

    def as_saved(self) -> Self:
        """Return a view for reading the saved records, without the edits to them."""
        view = copy(self)
        view._use_models(LiveModels())
        view.live_masks = []
        return view

    # Which records there are.

    def __contains__(self, uri: object) -> bool:
        return uri in self.lines or uri in self.models

    def types(self) -> list[str]:
        """Return the NSID of each type of which the bundle has a record."""
        return [nsid for nsid, uris in self._by_type.items() if uris]

    def uris(self, nsid: str) -> list[str]:
        """Return the URIs of the records of one type, in the bundle's order."""
        return list(self._by_type.get(nsid, ()))

    def mentioning(self, nsid: str, uris: Iterable[str]) -> list[str]:
        """Return the records of one type that may refer to one of these, in the bundle's order."""
        return self._mentions.records(nsid, uris, self.__contains__)

    def layers_naming(self, uris: Iterable[str]) -> list[str]:
        """Return the layers whose own fields may refer to one of these, in the bundle's order."""
        return self._mentions.records(
            AnnotationLayer.NSID, uris, self.__contains__, in_continuations=False
        )

    def place(self, uri: str) -> str:
        """Return where a user finds a record: its file and line, once it is saved."""
        return str(self.lines[uri][0]) if uri in self.lines else uri

    @cached_property
    def root(self) -> str | None:
        """The URI of the dataset's own collection, above any nested ones."""
        uris = self.uris(Collection.NSID)
        for uri in uris:
            if len(uris) == 1 or self.read(Collection, uri).parent_ref not in self:
                return uri
        return None

    @cached_property
    def keys(self) -> Keys:
        """The keys for new records."""
        first = self.root or next(iter(self.lines), None)
        return Keys.of_collection(first) if first else Keys.of("")

    # Records as Structs. Each is the caller's own copy.

    def read(self, kind: type[Typed], uri: str) -> Typed:
        """Return a record as it is now."""
        lines = self.lines.get(uri, ())
        if len(lines) == 1 and self._is_as_saved(uri):
            text = lines[0].read()
            if b"~part" not in text and b"record.parts" not in text:
                record = decode(kind, lines[0], text, uri)
                return record if self.grounded else without_groundings(record)
        if self.is_shown_as_its_model(uri):
            return msgspec.json.decode(self.models.text(uri), type=kind)
        return msgspec.convert(self.json(uri), kind)

    def lookup(self, kind: type[Typed], uri: str | None) -> Typed | None:
        """Return a record, or None if the reference leads to no such record of this bundle."""
        if uri is None or uri not in self or nsid_of(uri) != kind.NSID:
            return None
        return self.read(kind, uri)

    def each(self, kind: type[Typed]) -> Iterator[tuple[str, Typed]]:
        """Yield every record of one type, with its URI."""
        return ((uri, self.read(kind, uri)) for uri in self.uris(kind.NSID))

    def layer(self, uri: str) -> AnnotationLayer:
        """Return a layer's own fields, without the cost of its annotations."""
        if key_of(uri) in self._undone_masks:
            fields = self.json(uri)
        elif uri in self.models:
            fields = self._model_without_annotations(uri)
        elif head := decode_layer_head(self.lines[uri][0].read()):
            return head
        else:
            fields, _ = parts.take_annotations(next(self._saved_parts(uri)))
        return msgspec.convert(parts.layer_part(fields, uri, 1, []), AnnotationLayer)

    def medium_head(self, uri: str) -> Media:
        """Return a medium for its files and its owners. It may lack its signal, which is costly."""
        lines = self.lines.get(uri, ())
        if len(lines) == 1 and self._is_as_saved(uri):
            text = lines[0].read()
            if b"~" not in text and (head := decode_medium_head(text)):
                return head
        return self.read(Media, uri)

    def events(self, uri: str) -> Iterator[Annotation]:
        """Yield a layer's annotations, holding one record's worth at a time."""
        for batch in self._event_batches(uri, ALL_PARTS, decode):
            yield from batch

    def events_to_read(self, uri: str, share: slice = ALL_PARTS) -> Iterator[list[Annotation]]:
        """Yield a layer's annotations, or one of its `shares`, a record's worth at a time.

        This takes a third of the time of `events`. See `decode_to_read` for the price.
        """
        return filter(None, self._event_batches(uri, share, decode_to_read))

    def shares(self, uri: str) -> list[slice]:
        """Split a layer's parts among processes. One that is small, or edited, has one share."""
        count = len(self.lines[uri]) if self._is_as_saved(uri) else 0
        size = max(MIN_PARTS_IN_A_SHARE, count // MAX_SHARES + 1)
        return [slice(first, first + size) for first in range(0, count, size)] or [ALL_PARTS]

    def _event_batches(
        self, uri: str, share: slice, decode_part: Callable[..., AnnotationLayer]
    ) -> Iterator[list[Annotation]]:
        if not self._is_as_saved(uri):
            yield self.read(AnnotationLayer, uri).annotations
            return
        for number, line in list(enumerate(self.lines[uri], 1))[share]:
            text, part = line.read(), part_uri(uri, number)
            if refers_into_a_part(text, part):
                fields = parse(line, text, part)
                parts.point_at_heads(uri, fields)
                yield msgspec.convert(fields, AnnotationLayer).annotations
            else:
                yield decode_part(AnnotationLayer, line, text, part).annotations

    def write(self, uri: str, record: Record) -> None:
        """Add or change a record. Fields from a newer Layers, and the caller's models, stay."""
        original = self.json(uri) if uri in self else None
        self.write_json(uri, record_json.to_json(record, original))

    def replace(self, uri: str, record: Record) -> None:
        """Put a new record in the place of any old one. A model that was handed out goes stale."""
        self.models.put_json(uri, record_json.to_json(record), in_place=False)
        self._note_written(uri)

    def delete(self, uri: str) -> None:
        """Remove one record, and nothing that depends on it."""
        self.models.remove(uri)
        for table in (self.lines, self._by_type[nsid_of(uri)]):
            table.pop(uri, None)
        self.deleted.add(uri)
        self.changed = True

    # Records as JSON or text, for work that must see unknown fields or must not parse.

    def json(self, uri: str) -> Wire:
        """Return a record as it is now, with the fields that no Struct knows."""
        if uri in self.models:
            fields = jsontext.parse(self.models.text(uri))
        else:
            fields = self.saved_json(uri)
        if key_of(uri) in self._undone_masks:
            unmask(fields, self._undone_masks[key_of(uri)])
        return fields if self.grounded else record_json.without_groundings(uri, fields)

    def saved_json(self, uri: str) -> Wire:
        """Return a record as it is on disk."""
        return parts.join(uri, list(self._saved_parts(uri)))

    def write_json(self, uri: str, fields: Wire) -> None:
        """Add or change a record. Models that were handed out, and their parts, stay live."""
        self.models.put_json(uri, fields, in_place=not self._is_detached)
        self._note_written(uri)

    def _note_written(self, uri: str) -> None:
        self._by_type[nsid_of(uri)][uri] = None
        self.changed = True

    def _saved_parts(self, uri: str) -> Iterator[Wire]:
        if uri not in self.lines:
            raise NotFoundError(f"the bundle has no record {uri}")
        lines = self.lines[uri]
        for number, line in enumerate(lines, 1):
            text = line.read()
            fields = parse(line, text, part_uri(uri, number))
            if b"~part" in text or len(lines) > 1:
                parts.point_at_heads(uri, fields)
            yield fields

    def texts(self, uri: str) -> list[bytes]:
        """Return a record's lines as they stand on disk."""
        return [line.read() for line in self.lines.get(uri, ())]

    def shares_file_with(self, other: "Store", uri: str) -> bool:
        """Say whether a saved record lies in a file that another store has too."""
        return self.lines[uri] == other.lines.get(uri)

    def has_the_lines_of(self, other: "Store", uri: str) -> bool:
        """Say whether a record is saved here just as in another store."""
        return self.lines.get(uri) == other.lines.get(uri) or self.texts(uri) == other.texts(uri)

    def current_texts(self, uri: str) -> list[bytes]:
        """Return a record's JSON text, with any edits."""
        if uri not in self.models:
            return self.texts(uri)
        if self.is_shown_as_its_model(uri):
            return [self.models.text(uri)]
        return [jsontext.compact(self.json(uri))]

    def may_mention(self, uri: str, marks: list[bytes]) -> bool:
        """Say quickly whether a record may hold one of these texts, such as another's URI."""
        if uri in self.models:
            return True
        return _holds_any(self.texts(uri), marks)

    def holding(self, uris: Iterable[str], texts: Iterable[str]) -> list[str]:
        """Return those of these records that may hold one of the texts, without parsing any.

        This reads each of them. To follow a link back, `mentioning` has an index.
        """
        marks = [text.encode(errors="surrogatepass") for text in texts]
        if any(map(MAY_BE_ESCAPED.search, marks)):
            return list(uris)
        return [uri for uri in uris if _holds_any(self.current_texts(uri), marks)]

    def peek(self, uri: str, link: Link) -> str | None:
        """Return the first URI that a record has under a field, without parsing the record."""
        pattern = _reference_under(link)
        if uri in self.models and nsid_of(uri) == AnnotationLayer.NSID:
            match = pattern.search(jsontext.compact(self._model_without_annotations(uri)))
        elif uri in self.models:
            match = pattern.search(self.models.text(uri))
        else:
            line = self.lines[uri][0]
            start = line._replace(length=min(line.length, PEEKED_BYTES))
            match = pattern.search(start.read()) or pattern.search(line.read())
        return head_uri(match[1].decode()) if match else None

    # Records as the models that users edit.

    def model(self, uri: str) -> "Model":
        """Return a record as a model. Changes to it are part of the bundle."""
        if uri not in self.models:
            with no_collection_pauses():
                self.models.hand_out(uri, self.saved_json(uri))
        return self.models[uri]

    def put(self, uri: str, model: "Model") -> None:
        """Make a model the record of this URI."""
        self.models.put(uri, model)
        self._note_written(uri)

    def _model_without_annotations(self, uri: str) -> Wire:
        return self.models[uri].model_copy(update={"annotations": []}).to_wire()

    # What `private/` holds.

    @cached_property
    def withheld(self) -> WithheldValues:
        """The values that the import took out of the source."""
        return WithheldValues(item for file in self.files.values() for item in file.withheld)

    def present_withheld(self) -> Iterator[Withheld]:
        """Yield the withheld values of the records that are still here."""
        owners = {key_of(uri) for uri in (*self.lines, *self.models)}
        return (item for item in self.withheld if item.owner in owners)

    @cached_property
    def findings(self) -> Findings:
        """What the import found."""
        try:
            return Findings.from_json(self.read_json(folder.FINDINGS) or [])
        except ValueError:
            raise InputError(f"{self.path / folder.FINDINGS}: not a list of findings") from None

    @cached_property
    def source(self) -> SourceNotes:
        """What the import noted of its source."""
        notes: SourceNotes = shaped(self.read_json(folder.SOURCE) or {}, SourceNotes, folder.SOURCE)
        return notes

    @cached_property
    def source_files(self) -> dict[str, str]:
        """The digest of each file that the import saw. A pulled bundle has none."""
        listing = self.read_json(folder.SOURCE_FILES) or {}
        checked: dict[str, str] = shaped(listing, dict[str, str], folder.SOURCE_FILES)
        return checked

    @cached_property
    def withdrawals(self) -> list[Withdrawal]:
        """The withdrawals that `private/` has a note of."""
        notes = self.read_json(folder.WITHDRAWALS) or []
        checked: list[Withdrawal] = shaped(notes, list[Withdrawal], folder.WITHDRAWALS)
        return checked

    def withdrawn_keys(self) -> set[str]:
        """Return the keys that the bundle remembers as withdrawn, whatever their records say."""
        keys = {key for withdrawal in self.withdrawals for key in withdrawal.keys}
        for uri in self.uris(Collection.NSID):
            if self.may_mention(uri, [WITHDRAWN_KEY.encode()]):
                keys |= withdrawn_keys_in(self.read(Collection, uri))
        return keys

    def withdrawn_people(self) -> dict[str, None]:
        """Return the URIs of the participants and sessions that are withdrawn, in their order."""
        keys = self.withdrawn_keys()
        uris = (*self.uris(Participant.NSID), *self.uris(Session.NSID))
        return dict.fromkeys(uri for uri in uris if key_of(uri) in keys or self.has_ended(uri))

    def has_ended(self, uri: str) -> bool:
        """Say whether the consent in a participant's or a session's own record has ended."""
        if not self.may_mention(uri, ENDING_MARKS):
            return False
        record = self.lookup(Participant, uri) or self.read(Session, uri)
        return is_withdrawn(record.consent)


def _holds_any(texts: list[bytes], marks: list[bytes]) -> bool:
    return any(mark in text for text in texts for mark in marks)


def _snapshot_of_bundle(path: Path) -> Snapshot:
    if not (path / "records").is_dir():
        raise InputError(f"{path}: not a bundle: {_why_no_bundle(path)}")
    folder.check_format(path.absolute())
    return Snapshot.of_folder(path.absolute(), folder.own_files)


def _why_no_bundle(path: Path) -> str:
    if not path.exists():
        return "no such folder"
    if any(path.glob("*.layers")):
        return f"it holds bundles. Name one, or several as {path / '*.layers'}"
    return "it has no records/ folder. To make a bundle from a dataset, use `layers-map import`"


@cache
def _reference_under(field: str) -> re.Pattern[bytes]:
    # Inside a JSON string, these quotation marks would be escaped.
    return re.compile(rb'"%s"\s*:\s*\[?\s*"(at://[!#-~]+)"' % field.encode())
