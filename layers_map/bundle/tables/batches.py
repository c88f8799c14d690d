"""Rows on their way into a table. Extra columns are text until all their cells have been seen."""

import re
from array import array
from collections.abc import Iterable, Mapping, Sequence, Sized
from itertools import accumulate, chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from layers_map.bundle.tables.extras import Quoted

TEXT, INTEGER, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TEXTS = pa.list_(TEXT)
BLANKS = {TEXT: "", TEXTS: (), FLAG: False, INTEGER: 0, REAL: 0}
UNKNOWN = frozenset({None, "", "n/a"})

_WHOLE = r"(?:0|[1-9]\d{0,17})"  # a leading zero or more digits make it a code
_REAL = rf"-?(?:(?:{_WHOLE}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{{1,2}})?|nan|inf|infinity)"
PATTERNS = {
    FLAG: re.compile("true|false", re.I),
    INTEGER: re.compile(rf"-?{_WHOLE}", re.ASCII),
    REAL: re.compile(_REAL, re.I | re.ASCII),
}


def _bits(flags: Sequence[object]) -> pa.Buffer:
    return pa.py_buffer(np.packbits(np.array(flags, bool), bitorder="little"))


def _offsets(pieces: Sequence[Sized]) -> pa.Buffer:
    return pa.py_buffer(array("i", accumulate(map(len, pieces), initial=0)))


def to_array(cells: Sequence[Any], kind: Any) -> pa.Array:
    """As `pyarrow.array`, which would load pandas wherever that is installed."""
    valid, children = None, None
    if None in cells:
        valid, blank = _bits([cell is not None for cell in cells]), BLANKS[kind]
        cells = [blank if cell is None else cell for cell in cells]
    if kind == TEXT:
        text = "".join(cells)
        pieces = cells if text.isascii() else [cell.encode(errors="replace") for cell in cells]
        buffers = [_offsets(pieces), pa.py_buffer(text.encode(errors="replace"))]
    elif kind == TEXTS:
        buffers, children = [_offsets(cells)], [to_array(list(chain(*cells)), TEXT)]
    elif kind == FLAG:
        buffers = [_bits(cells)]
    else:
        buffers = [pa.py_buffer(array("q" if kind == INTEGER else "d", cells))]
    return pa.Array.from_buffers(kind, len(cells), [valid, *buffers], children=children)


class Shape:
    """The schema of one table: its fixed columns, then the extra ones as they turn up."""

    def __init__(self, fixed: Mapping[str, Any]) -> None:
        self._fixed = fixed
        self._possible: dict[str, list[Any]] = {}  # the types that every cell so far allows
        self._filled: set[str] = set()
        self._repeats: dict[str, tuple[object, pa.Array]] = {}

    def _name(self, key: str) -> str:
        # SQL ignores the case of a column's name.
        return f"source_{key}" if key.lower() in self._fixed else key

    def _see(self, name: str, cells: Sequence[str | None]) -> Sequence[str | None]:
        distinct = set(cells)
        known: set[Any] = distinct - UNKNOWN
        possible = self._possible.get(name, list(PATTERNS))
        if possible and Quoted in set(map(type, cells)):
            possible = []
        self._possible[name] = [t for t in possible if all(map(PATTERNS[t].fullmatch, known))]
        if known:
            self._filled.add(name)
        if len(distinct) - len(known) > (None in distinct):
            return [None if text in UNKNOWN else text for text in cells]
        return cells

    def _repeated(self, name: str, value: object, count: int) -> pa.Array:
        """Batches that follow one another share the memory of a column that does not change."""
        last = self._repeats.get(name)
        if last is None or last[0] != value or len(last[1]) < count:
            one = to_array([value], self._fixed[name])[0]
            last = self._repeats[name] = value, pa.repeat(one, count)
        return last[1][:count]

    def batch(
        self,
        fixed: Mapping[str, Sequence[Any]],
        extras: Mapping[str, Sequence[str | None]],
        same: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """Some rows. `same` holds the fixed columns that have one value in all of them."""
        named = {self._name(key): cells for key, cells in extras.items()}
        count = len(next(iter(fixed.values())))
        return pa.table(
            {name: self._repeated(name, value, count) for name, value in (same or {}).items()}
            | {name: to_array(cells, self._fixed[name]) for name, cells in fixed.items()}
            | {name: to_array(self._see(name, cells), TEXT) for name, cells in named.items()}
        )

    @property
    def schema(self) -> pa.Schema:
        extras = {
            name: possible[0] if possible and name in self._filled else TEXT
            for name, possible in self._possible.items()
        }
        return pa.schema({**self._fixed, **extras})

    def joined(self, batches: Iterable[pa.Table]) -> pa.Table:
        """One table of these batches, once every batch has been made."""
        made = list(batches)
        schema = self.schema
        columns: list[list[Any]] = [[] for _ in schema]
        longest = max(map(len, made), default=0)
        blank = {kind: pa.nulls(longest, kind) for kind in set(schema.types)}
        while made:  # each batch's text is let go as soon as it is typed
            batch = made.pop(0)
            own = dict(zip(batch.column_names, batch.columns, strict=True))
            for chunks, field in zip(columns, schema, strict=True):
                if field.name in own:
                    chunks += pc.cast(own[field.name], field.type).chunks
                else:
                    chunks.append(blank[field.type][: len(batch)])
        arrays = map(pa.chunked_array, columns, schema.types)
        return pa.Table.from_arrays(list(arrays), schema=schema)
