"""Rows on their way into an Arrow table.

A table has fixed columns, whose types are known, and extra ones from the source. An extra column
is text until all its cells have been seen, and then gets the narrowest type that fits them all.
"""

import re
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cache
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa

from layers_map.mapping.rows import Column, is_complete, is_empty
from layers_map.patterns import lazy_pattern

ArrowType: TypeAlias = pa.DataType
TEXT, INTEGER, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TEXTS = pa.list_(TEXT)
BLANKS = {TEXT: "", TEXTS: (), FLAG: False, INTEGER: 0, REAL: 0}  # what stands under a null
UNKNOWN = frozenset({None, "", "n/a"})
ROWS_AT_ONCE = 5000

_WHOLE = r"(?:0|[1-9]\d{0,17})"  # a leading zero or more digits make it a code
_REAL = rf"-?(?:(?:{_WHOLE}(?:\.\d*)?|\.\d+)(?:e\+?\d\d?|e-\d{{1,3}})?|nan|inf|infinity)"
# The types that an extra column can get, the narrowest first.
PATTERNS = {
    FLAG: lazy_pattern("true|false", re.I),
    INTEGER: lazy_pattern(rf"-?{_WHOLE}", re.ASCII),
    REAL: lazy_pattern(_REAL, re.I | re.ASCII),
}


class Quoted(str):
    """A cell that its source states to be text, whatever it looks like."""


class Rows(NamedTuple):
    """Rows that belong together, such as one recording's channels. An absent column is null."""

    length: int
    same: dict[str, Any]  # the fixed columns that have one value in all of these rows
    fixed: dict[str, Sequence[Any]]
    extras: dict[str, Column]


class TableBuilder:
    """Makes the batches of one table, and learns the types of its extra columns from them."""

    def __init__(self, fixed: Mapping[str, ArrowType]) -> None:
        self._fixed = fixed
        self._possible_types: dict[str, list[ArrowType]] = {}  # that every cell so far allows
        self._filled: set[str] = set()  # the extra columns that have a known cell
        self._constants: dict[str, tuple[object, pa.Array]] = {}  # a value, and an array of it

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_constants": {}}

    @property
    def schema(self) -> pa.Schema:
        """The fixed columns, and then the extra ones in the order in which they turned up."""
        types = dict(self._fixed)
        for name, possible in self._possible_types.items():
            types[name] = possible[0] if possible and name in self._filled else TEXT
        return pa.schema(types)

    def batches(self, pieces: Iterable[Rows], min_rows: int = ROWS_AT_ONCE) -> Iterator[pa.Table]:
        """Yield rows as Arrow. Its cost is by the call, so many small pieces make one batch."""
        held: list[Rows] = []
        count = 0
        for rows in pieces:
            held.append(rows)
            count += rows.length
            del rows  # Its memory then serves the next piece.
            if count >= min_rows:
                yield self._batch(held)
                held, count = [], 0
        if held:
            yield self._batch(held)

    def update(self, other: "TableBuilder") -> None:
        """Take in what another builder has seen of later rows."""
        for name, theirs in other._possible_types.items():
            ours = self._possible_types.get(name, theirs)
            self._possible_types[name] = [kind for kind in ours if kind in theirs]
        self._filled |= other._filled

    def joined(self, batches: Iterable[pa.Table]) -> pa.Table:
        """Return these batches as one table with the final types. All must have been made."""
        waiting = list(batches)
        schema = self.schema
        longest = max(map(len, waiting), default=0)
        columns: dict[str, list[pa.Array | int]] = {name: [] for name in schema.names}
        while waiting:  # so that each column's text is let go as soon as it is typed
            batch = waiting.pop(0)
            present = dict(zip(batch.column_names, batch.columns, strict=True))
            for name, chunks in columns.items():
                chunks += present[name].chunks if name in present else [len(batch)]
        arrays = [_typed(columns.pop(field.name), field.type, longest) for field in schema]
        return pa.Table.from_arrays(arrays, schema=schema)

    def _batch(self, pieces: list[Rows]) -> pa.Table:
        lengths = [rows.length for rows in pieces]
        columns = {}
        for name in dict.fromkeys(chain.from_iterable(rows.same for rows in pieces)):
            columns[name] = self._repeated(name, [rows.same.get(name) for rows in pieces], lengths)
        for name, cells in _end_to_end([rows.fixed for rows in pieces], lengths).items():
            if isinstance(cells, np.ndarray) or not is_empty(cells):
                columns[name] = _to_array(cells, self._fixed[name])
        extras = _end_to_end([rows.extras for rows in pieces], lengths)
        for key, cells in extras.items():
            name = key.encode(errors="replace").decode()
            # SQL ignores the case of a column's name.
            while name.lower() in self._fixed or (name != key and name in extras):
                name = f"source_{name}"
            columns[name] = self._extra_column(name, cells)
        return pa.table(columns)

    def _extra_column(self, name: str, cells: Column) -> pa.Array:
        """Return an extra column as text, and rule out the types that its cells do not fit."""
        distinct = set(cells)
        known: set[Any] = distinct - UNKNOWN
        possible = self._possible_types.get(name, list(PATTERNS))
        if possible and Quoted in set(map(type, cells)):
            possible = []
        fitting = [kind for kind in possible if _all_fit(known, kind)]
        self._possible_types[name] = fitting
        if known:
            self._filled.add(name)
        if "" in distinct or "n/a" in distinct:
            cells = [None if text in UNKNOWN else text for text in cells]
        return _to_array(cells, TEXT)

    def _repeated(self, name: str, values: list[Any], lengths: list[int]) -> pa.Array:
        """Return a column that repeats each value so many times."""
        kind, count = self._fixed[name], sum(lengths)
        if len(set(values)) > 1:
            indices = np.repeat(np.arange(len(values), dtype=np.int64), lengths)
            taken = pa.Array.from_buffers(INTEGER, count, [None, pa.py_buffer(indices)])
            return _to_array(values, kind).take(taken)
        # Batches that follow one another share the memory of a column that does not change.
        value, column = self._constants.get(name, (None, None))
        if column is None or value != values[0] or len(column) < count:
            column = pa.repeat(_to_array(values[:1], kind)[0], count)
            self._constants[name] = values[0], column
        return column[:count]


def _typed(chunks: list[pa.Array | int], kind: ArrowType, longest: int) -> pa.ChunkedArray:
    """Join the chunks of a column. A number stands for so many nulls, and is at most `longest`."""
    nulls = pa.nulls(longest, kind)
    arrays = (nulls[:chunk] if isinstance(chunk, int) else chunk for chunk in chunks)
    return pa.chunked_array([one if one.type == kind else one.cast(kind) for one in arrays], kind)


def _all_fit(texts: Collection[str], kind: ArrowType) -> bool:
    """Say whether all these texts are of a type. One match of all takes half the time."""
    joined = "\n".join(texts)
    if joined.count("\n") >= len(texts):  # There is none, or one has several lines.
        return not texts
    return _column_pattern(kind).fullmatch(joined) is not None


@cache
def _column_pattern(kind: ArrowType) -> re.Pattern[str]:
    pattern = PATTERNS[kind]
    return re.compile(rf"(?:(?:{pattern.pattern})(?:\n|\Z))++", pattern.flags)


def _end_to_end(
    pieces: Sequence[Mapping[str, Sequence[Any]]], lengths: list[int]
) -> Mapping[str, Sequence[Any]]:
    """Join the pieces' columns of the same name, with nulls for a piece that lacks one."""
    if len(pieces) == 1:
        return pieces[0]
    columns: dict[str, list[Any]] = {}
    total = sum(lengths)
    for piece, start in zip(pieces, accumulate(lengths, initial=0), strict=False):
        for name, cells in piece.items():
            if name not in columns:
                columns[name] = [None] * total
            columns[name][start : start + len(cells)] = cells
    return columns


def _to_array(cells: Sequence[Any], kind: ArrowType) -> pa.Array:
    """Do what `pyarrow.array` does, which would load pandas wherever that is installed."""
    if isinstance(cells, np.ndarray):
        return pa.Array.from_buffers(kind, len(cells), [None, pa.py_buffer(cells)])
    validity, children = None, None
    if not is_complete(cells):
        validity, blank = _bits([cell is not None for cell in cells]), BLANKS[kind]
        cells = [blank if cell is None else cell for cell in cells]
    if kind == TEXT:
        text = "".join(cells)
        encoded = cells if text.isascii() else [cell.encode(errors="replace") for cell in cells]
        buffers = [_offsets(encoded), pa.py_buffer(text.encode(errors="replace"))]
    elif kind == TEXTS:
        buffers, children = [_offsets(cells)], [_to_array(list(chain(*cells)), TEXT)]
    elif kind == FLAG:
        buffers = [_bits(cells)]
    else:
        buffers = [_packed("q" if kind == INTEGER else "d", cells)]
    return pa.Array.from_buffers(kind, len(cells), [validity, *buffers], children=children)


def _bits(flags: Sequence[object]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))


def _offsets(pieces: Sequence[Sized]) -> pa.Buffer:
    offsets = np.zeros(len(pieces) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, pieces), np.int32, len(pieces)), out=offsets[1:])
    return pa.py_buffer(offsets)


def integer_array(numbers: Sequence[Any]) -> "np.typing.NDArray[np.int64]":
    """Return integers as an array, which `Rows` can have as a fixed column."""
    return np.frombuffer(_packed("q", numbers), np.int64)


def _packed(code: str, numbers: Sequence[Any]) -> pa.Buffer:
    return pa.py_buffer(struct.pack(f"{len(numbers)}{code}", *numbers))
