"""A layer's annotations as JSON text, packed into arrays that each fit one record."""

import os
from array import array
from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import accumulate, chain, islice
from operator import add
from pathlib import Path
from typing import NamedTuple

import msgspec

from layers_map.bundle.job import Workers
from layers_map.errors import InputError
from layers_map.mapping.rows import row_count
from layers_map.model.events import ROWS_ENCODED_AT_ONCE, EventTable

ROWS_IN_A_SHARE = 16 * ROWS_ENCODED_AT_ONCE
MIN_ROWS_TO_SHARE = 6 * ROWS_IN_A_SHARE


class AnnotationTexts(NamedTuple):
    """Some annotations as JSON text, end to end, and each followed by a comma."""

    content: bytes
    offsets: Sequence[int]  # of the start of each, and then of the end of all

    @classmethod
    def of(cls, texts: list[str]) -> "AnnotationTexts":
        joined = ",".join([*texts, ""])
        encoded = texts if joined.isascii() else map(str.encode, texts)
        without_commas = accumulate(map(len, encoded), initial=0)
        return cls(joined.encode(), list(map(add, without_commas, range(len(texts) + 1))))


def encoded(
    tables: Sequence[EventTable], workers: Workers, folder: Path
) -> Generator[Iterator[AnnotationTexts], None, None]:
    """Yield each table's annotations, which are to be used up before the next table's are taken.

    Several cores work on very many rows. They hand over their text in files, in a temporary folder
    within `folder`. A pipe would take as long as the work, and would pile up in memory what has not
    been written yet.
    """
    counts = [row_count(table.columns) for table in tables]
    # Timestamps may be read from an open file, which processes cannot share.
    has_timestamps = any(table.clock.timestamps for table in tables)
    if sum(counts) < MIN_ROWS_TO_SHARE or has_timestamps or not workers.can_share():
        for table in tables:
            yield map(AnnotationTexts.of, table.to_json())
        return
    from tempfile import TemporaryDirectory

    first_rows = [range(0, count, ROWS_IN_A_SHARE) for count in counts]
    shares = [(number, first) for number, firsts in enumerate(first_rows) for first in firsts]
    first_process = os.getpid()
    with TemporaryDirectory(dir=folder) as scratch:

        def encode_share(share: tuple[int, int]) -> Iterable[AnnotationTexts]:
            number, first = share
            rows = tables[number].to_json(slice(first, first + ROWS_IN_A_SHARE))
            batches = map(AnnotationTexts.of, rows)
            if os.getpid() == first_process:
                return list(batches)
            return _SavedShare.of(batches, Path(scratch, f"{number}-{first}"))

        # The workers are stopped before their folder is removed.
        with closing(workers.share(encode_share, shares)) as done:
            for firsts in first_rows:
                yield chain.from_iterable(islice(done, len(firsts)))


class _SavedShare(msgspec.Struct, frozen=True):
    """A file in which a worker has left batches of annotations, and the offsets in each batch."""

    path: Path
    offsets: list[Sequence[int]]

    @classmethod
    def of(cls, batches: Iterable[AnnotationTexts], path: Path) -> "_SavedShare":
        saved = cls(path, [])
        with path.open("wb") as file:
            for content, offsets in batches:
                file.write(content)
                saved.offsets.append(array("q", offsets))
        return saved

    def __iter__(self) -> Iterator[AnnotationTexts]:
        """Yield the batches, and remove the file."""
        with self.path.open("rb") as file:
            for offsets in self.offsets:
                yield AnnotationTexts(file.read(offsets[-1]), offsets)
        self.path.unlink()


def packed(batches: Iterable[AnnotationTexts], room: int, uri: str) -> Iterator[tuple[int, bytes]]:
    """Pack annotations into JSON arrays of at most `room` bytes, and yield each with its count.

    A layer without annotations gets one empty array.
    """
    held: list[memoryview] = []
    count = size = 0
    for content, offsets in batches:
        first, total = 0, len(offsets) - 1
        while first < total:
            after = bisect_right(offsets, offsets[first] + room - size) - 1
            if after > first:
                held.append(memoryview(content)[offsets[first] : offsets[after]])
                count += after - first
                size += len(held[-1])
            elif not held:
                cost = offsets[first + 1] - offsets[first]
                raise InputError(f"one event of {uri} takes {cost:,} bytes; a record has {room:,}")
            if after < total:
                yield count, _array_of(held)
                held, count, size = [], 0, 0
            first = max(first, after)
    yield count, _array_of(held)


def _array_of(pieces: list[memoryview]) -> bytes:
    if not pieces:
        return b"[]"
    *others, last = pieces
    return b"".join([b"[", *others, last[: -len(",")], b"]"])
