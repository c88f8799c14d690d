"""Whole tables, of one bundle or many: in memory, or as Parquet files in bounded memory."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path

import pyarrow as pa

from layers_map.bundle.private import Private
from layers_map.bundle.store import Store
from layers_map.bundle.tables import NAMES, events
from layers_map.bundle.tables.batches import Shape
from layers_map.bundle.tables.joins import Joins
from layers_map.bundle.tables.records import TABLES
from layers_map.errors import NotFoundError, did_you_mean

GROUP_CELLS = 4_000_000  # of one Parquet row group, which is in memory whole
GROUP_BYTES = 48 * 2**20


def _shape(name: str) -> Shape:
    if name not in NAMES:
        hint = did_you_mean(name, NAMES) or f" There are: {', '.join(NAMES)}."
        raise NotFoundError(f"no table is named {name!r}.{hint}")
    return Shape(TABLES[name].columns if name in TABLES else events.COLUMNS)


def _batches(joins: Joins, name: str, shape: Shape) -> Iterator[pa.Table]:
    return TABLES[name].batches(joins, shape) if name in TABLES else events.batches(joins, shape)


def _joins(store: Store, private: bool) -> Joins:
    return Joins(store if private else store.public())


def table(stores: Iterable[Store], name: str, *, private: bool = False) -> pa.Table:
    """One of `NAMES`. Withheld values and withdrawn participants are in it only if `private`."""
    shape = _shape(name)
    return shape.joined(
        batch for store in stores for batch in _batches(_joins(store, private), name, shape)
    )


def events_on(
    store: Store, layers: Sequence[str], target: str, *, private: bool = False
) -> pa.Table:
    """The events of these layers, on the clock of a medium or a session."""
    view = copy(store)
    if not private:
        view.withheld = Private()
    joins, shape = Joins(view), Shape(events.OWN_COLUMNS)
    readers = (events.LayerReader(joins, uri, target) for uri in layers)
    return shape.joined(batch for reader in readers for batch in reader.batches(shape))


class _Spool:
    """Batches that wait on disk until the types of their extra columns are settled."""

    def __init__(self, name: str, folder: Path) -> None:
        self.shape, self.rows = _shape(name), 0
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 - `write` closes it
        self._sizes: list[int] = []

    def add(self, batch: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, batch.schema, options=options) as stream:
            stream.write_table(batch)
        self._sizes.append(self._file.write(sink.getvalue()))
        self.rows += len(batch)

    def _groups(self) -> Iterator[list[pa.Table]]:
        self._file.seek(0)
        options = pa.ipc.IpcReadOptions(use_threads=False)
        width, held, rows, size = len(self.shape.schema), [], 0, 0
        for length in self._sizes:
            stream = pa.ipc.open_stream(self._file.read(length), options=options)
            held.append(batch := stream.read_all())
            rows, size = rows + len(batch), size + batch.nbytes
            if rows * width > GROUP_CELLS or size > GROUP_BYTES:
                yield held
                held, rows, size = [], 0, 0
        yield from [held] if held else ()

    def write(self, path: Path) -> None:
        from pyarrow.parquet import ParquetWriter

        with self._file, ParquetWriter(path, self.shape.schema, compression="zstd") as writer:
            for group in self._groups():
                writer.write_table(self.shape.joined(group))


def write_parquet(
    stores: Iterable[Store],
    folder: Path,
    *,
    private: bool = False,
    done: Callable[[], None] = lambda: None,
) -> dict[str, int]:
    """A file for each of `NAMES`, and how many rows it has. `done` is called after each bundle."""
    spools = {name: _Spool(name, folder) for name in NAMES}
    for store in stores:
        joins = _joins(store, private)
        for name, spool in spools.items():
            for batch in _batches(joins, name, spool.shape):
                spool.add(batch)
        done()
    for name, spool in spools.items():
        path = folder / f"{name}.parquet"
        path.touch(mode=0o600 if private else 0o666)
        spool.write(path)
    return {name: spool.rows for name, spool in spools.items()}
