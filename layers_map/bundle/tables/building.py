"""Whole tables, of one bundle or many: in memory, or as Parquet files in bounded memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkstemp
from typing import NamedTuple

import pyarrow as pa

from layers_map.bundle.clock_columns import ClockColumns
from layers_map.bundle.clocks import Clocks
from layers_map.bundle.job import MIN_SHARES_TO_FORK, Workers
from layers_map.bundle.private import WithheldValues
from layers_map.bundle.store import ALL_PARTS, Store
from layers_map.bundle.tables import events, records, units
from layers_map.bundle.tables.batches import ArrowType, Rows, TableBuilder
from layers_map.bundle.tables.datasets import with_dataset_keys
from layers_map.bundle.tables.records import Joins
from layers_map.errors import NotFoundError, did_you_mean
from layers_map.gc_pause import no_collection_pauses
from layers_map.model.keys import is_of_a_stimulus, nsid_of
from layers_map.structs import AnnotationLayer, Media, Participant, Session

SHARE_BYTES = 2**20  # of the records that a process takes at once
EVENTS_AT_ONCE = 1000  # A record's events become Arrow while they are in a core's cache.
GROUP_CELLS = 4_000_000  # of one Parquet row group, which is in memory whole
GROUP_BYTES = 48 * 2**20

Share = list[tuple[str, slice]]  # some layers, each with some of its parts
Built = tuple[TableBuilder, list[pa.Table]]  # batches, and what was seen of their extra columns


class TableKind(NamedTuple):
    """One of the tables that a bundle has."""

    nsid: str  # of the records that fill it
    rows: Callable[[Joins, str], Iterator[Rows]]  # of the record with this URI
    columns: dict[str, ArrowType]  # the fixed ones
    of_stimuli: bool = False  # A table of media has either the stimuli or all the others.
    is_optional: bool = False  # It gets a file only if it has rows.


TABLES = {
    "participants": TableKind(
        Participant.NSID, records.participant_rows, records.PARTICIPANT_COLUMNS
    ),
    "sessions": TableKind(Session.NSID, records.session_rows, records.SESSION_COLUMNS),
    "media": TableKind(Media.NSID, records.media_rows, records.MEDIA_COLUMNS),
    "stimuli": TableKind(
        Media.NSID, records.media_rows, records.MEDIA_COLUMNS, of_stimuli=True, is_optional=True
    ),
    "channels": TableKind(Media.NSID, records.channel_rows, records.CHANNEL_COLUMNS),
    "sensors": TableKind(Media.NSID, records.sensor_rows, records.SENSOR_COLUMNS),
    "units": TableKind(Media.NSID, units.unit_rows, units.UNIT_COLUMNS, is_optional=True),
    "rois": TableKind(Media.NSID, units.roi_rows, units.ROI_COLUMNS, is_optional=True),
    "events": TableKind(AnnotationLayer.NSID, events.rows_as_stored, events.COLUMNS),
}


def table(views: Iterable[Store], name: str) -> pa.Table:
    """Return one of `TABLES`, with all the records and withheld values that these views have."""
    if name not in TABLES:
        hint = did_you_mean(name, TABLES) or f" There are: {', '.join(TABLES)}."
        raise NotFoundError(f"no table is named {name!r}.{hint}")
    kind = TABLES[name]

    def pieces() -> Iterator[Rows]:
        for view, dataset in with_dataset_keys(views):
            yield from _rows(Joins(view, dataset), kind, view.uris(kind.nsid))

    builder = TableBuilder(kind.columns)
    return builder.joined(builder.batches(pieces()))


def events_table(
    store: Store, layers: Sequence[str], target: str, *, private: bool = False
) -> pa.Table:
    """Return the events of these layers, on the clock of a medium or a session."""
    view = copy(store.unmasked() if private else store)
    if not private:
        view.withheld = WithheldValues()
    times, builder = ClockColumns(Clocks(view)), TableBuilder(events.EVENT_COLUMNS)

    def build(share: Share) -> Built:
        own = TableBuilder(events.EVENT_COLUMNS)
        of_layers = (events.rows_on(times, uri, target, part) for uri, part in share)
        batches = list(own.batches(chain.from_iterable(of_layers), EVENTS_AT_ONCE))
        if len(batches) > 1:  # Few large arrays are quicker to hand over and to use.
            batches = [pa.concat_tables(batches, promote_options="default").combine_chunks()]
        return own, batches

    shares: list[Share] = [[]]  # Small layers go together.
    for uri in layers:
        first, *others = [ALL_PARTS] if is_of_a_stimulus(uri) else view.shares(uri)
        shares[-1].append((uri, first))
        shares += [[(uri, part)] for part in others]
    batches: list[pa.Table] = []
    with no_collection_pauses():
        for other, built in _built_in_shares(build, shares):
            builder.update(other)
            batches += built
    joined = builder.joined(batches.pop(0) for _ in range(len(batches)))
    if len(layers) > 1 and not is_of_a_stimulus(target) and all(map(is_of_a_stimulus, layers)):
        return joined.sort_by("start_nanos")  # Several stimuli may be played in any order.
    return joined


def _built_in_shares(build: Callable[[Share], Built], shares: list[Share]) -> Iterator[Built]:
    """Yield what is built of each share. Processes hand it over in files, as a pipe is slow."""
    workers = Workers()
    if len(shares) < MIN_SHARES_TO_FORK or not workers.can_share():
        yield from map(build, shares)
        return
    first_process = os.getpid()
    with TemporaryDirectory() as scratch:

        def build_to_hand_over(share: Share) -> Built | _SavedBatches:
            built = build(share)
            return built if os.getpid() == first_process else _SavedBatches.of(built, scratch)

        # The workers are stopped before their folder is removed.
        with closing(workers.share(build_to_hand_over, shares)) as done:
            for built in done:
                yield built.load() if isinstance(built, _SavedBatches) else built


@dataclass
class _SavedBatches:
    """What a worker has built, with its batches in a file."""

    builder: TableBuilder
    path: str
    count: int

    @classmethod
    def of(cls, built: Built, folder: str) -> "_SavedBatches":
        builder, batches = built
        handle, path = mkstemp(dir=folder)
        with open(handle, "wb") as file:
            for batch in batches:
                with pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write_table(batch)
        return cls(builder, path, len(batches))

    def load(self) -> Built:
        with pa.memory_map(self.path) as file:  # The tables keep the memory.
            return self.builder, [pa.ipc.open_stream(file).read_all() for _ in range(self.count)]


def write_parquet(
    views: Iterable[Store], folder: Path, workers: Workers, *, private: bool = False
) -> dict[str, int]:
    """Write a file for each of `TABLES`, and return how many rows each has.

    Those of stimuli, units and ROIs are written only if there are any.
    With `private`, only their owner can read the files.
    """
    spools, counts = _empty_spools(), {}
    with TemporaryDirectory(dir=folder) as scratch:
        for view, dataset in with_dataset_keys(views):
            view.withheld, view.root  # noqa: B018 - read once, and not by each worker
            task = (view, dataset, scratch)
            for share in workers.map(_spool_share, task, _shares(view), "Records"):
                for name, spool in spools.items():
                    spool.extend(share[name])
        for name, spool in spools.items():
            if TABLES[name].is_optional and not spool.files:
                continue
            path = folder / f"{name}.parquet"
            path.touch(mode=0o600 if private else 0o666)
            counts[name] = spool.write(path)
    return counts


@dataclass
class _Spool:
    """One table's batches, which wait on disk until the types of its extra columns are settled."""

    builder: TableBuilder
    files: list[str] = field(default_factory=list)

    def add(self, pieces: Iterable[Rows], folder: str) -> None:
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        for batch in self.builder.batches(pieces):
            handle, path = mkstemp(dir=folder)
            self.files.append(path)
            with (
                open(handle, "wb") as file,
                pa.ipc.new_stream(file, batch.schema, options=options) as stream,
            ):
                stream.write_table(batch)

    def extend(self, later: "_Spool") -> None:
        self.builder.update(later.builder)
        self.files += later.files

    def write(self, path: Path) -> int:
        """Write all batches as one Parquet file, and return its number of rows."""
        from pyarrow.parquet import ParquetWriter

        count = 0
        # Arrow would take a path for an address, and cannot open one that is not UTF-8.
        with (
            path.open("wb") as file,
            ParquetWriter(file, self.builder.schema, compression="zstd") as writer,
        ):
            for group in map(self.builder.joined, self._row_groups()):
                writer.write_table(group)
                count += len(group)
        return count

    def _row_groups(self) -> Iterator[list[pa.Table]]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        width = len(self.builder.schema)
        batches: list[pa.Table] = []
        cells = size = 0
        for path in self.files:
            batch = pa.ipc.open_stream(Path(path).read_bytes(), options=options).read_all()
            batches.append(batch)
            cells += len(batch) * width
            size += batch.nbytes
            if cells > GROUP_CELLS or size > GROUP_BYTES:
                yield batches
                batches, cells, size = [], 0, 0
        if batches:
            yield batches


def _rows(joins: Joins, kind: TableKind, uris: Iterable[str]) -> Iterator[Rows]:
    for uri in uris:
        if nsid_of(uri) != kind.nsid:
            continue
        if kind.nsid != Media.NSID or is_of_a_stimulus(uri) == kind.of_stimuli:
            yield from kind.rows(joins, uri)


def _empty_spools() -> dict[str, _Spool]:
    return {name: _Spool(TableBuilder(kind.columns)) for name, kind in TABLES.items()}


def _shares(store: Store) -> list[list[str]]:
    """Split the records among processes, in their files' order: a medium stays with its layers."""
    types = {kind.nsid for kind in TABLES.values()}
    shares: dict[int, list[str]] = {}
    size = 0
    for uri in dict.fromkeys([*store.lines, *store.models]):
        if nsid_of(uri) in types:
            shares.setdefault(size // SHARE_BYTES, []).append(uri)
            size += sum(line.length for line in store.lines.get(uri, ()))
    return list(shares.values())


def _spool_share(task: tuple[Store, str, str], uris: list[str]) -> dict[str, _Spool]:
    """Put the rows of these records on disk, in the task's folder."""
    store, dataset, folder = task
    joins, spools = Joins(store, dataset), _empty_spools()
    # This goes record by record, so that a medium is parsed once for all its tables.
    pieces: dict[str, list[Rows]] = {name: [] for name in TABLES if name != "events"}
    for uri in uris:
        for name, held in pieces.items():
            held += _rows(joins, TABLES[name], [uri])
    for name, held in pieces.items():
        spools[name].add(held, folder)
    spools["events"].add(_rows(joins, TABLES["events"], uris), folder)
    return spools
