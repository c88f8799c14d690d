"""Rows on their way into a table. Extra columns are text until all their cells have been seen."""

import re
from collections.abc import Iterable, Mapping, Sequence
from io import BytesIO
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from layers_map.bundle.tables.extras import Quoted

TEXT, INTEGER, REAL, FLAG = pa.string(), pa.int64(), pa.float64(), pa.bool_()
TEXTS = pa.list_(TEXT)
UNKNOWN = frozenset({None, "", "n/a"})

_WHOLE = r"(?:0|[1-9]\d{0,17})"  # a leading zero or more digits make it a code
_REAL = rf"-?(?:(?:{_WHOLE}(?:\.\d*)?|\.\d+)(?:e[-+]?\d{{1,2}})?|nan|inf|infinity)"
PATTERNS = {
    FLAG: re.compile("true|false", re.I),
    INTEGER: re.compile(rf"-?{_WHOLE}", re.ASCII),
    REAL: re.compile(_REAL, re.I | re.ASCII),
}


def from_lists(columns: Mapping[str, Sequence[Any]], types: Mapping[str, Any]) -> dict[str, Any]:
    """Arrow arrays, by way of JSON, since `pyarrow.array` loads pandas where it is installed."""
    if not columns:
        return {}
    text = orjson.dumps({str(at): cells for at, cells in enumerate(columns.values())})
    schema = pa.schema((str(at), pa.list_(types[name])) for at, name in enumerate(columns))
    row = pyarrow.json.read_json(
        BytesIO(text),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema),
    )
    return {name: row[at].chunk(0).flatten() for at, name in enumerate(columns)}


class Shape:
    """The schema of one table: its fixed columns, then the extra ones as they turn up."""

    def __init__(self, fixed: Mapping[str, Any]) -> None:
        self._fixed = fixed
        self._possible: dict[str, list[Any]] = {}  # the types that every cell so far allows
        self._filled: set[str] = set()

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

    def batch(
        self,
        fixed: Mapping[str, Sequence[Any]],
        extras: Mapping[str, Sequence[str | None]],
        same: Mapping[str, Any] | None = None,
    ) -> pa.Table:
        """Some rows. `same` holds the fixed columns that have one value in all of them."""
        named = {self._name(key): cells for key, cells in extras.items()}
        texts = {name: self._see(name, cells) for name, cells in named.items()}
        once = {name: [value] for name, value in (same or {}).items()}
        types = {**dict.fromkeys(texts, TEXT), **self._fixed}
        arrays = from_lists({**once, **fixed, **texts}, types)
        count = len(next(iter(fixed.values())))
        return pa.table(arrays | {name: pa.repeat(arrays[name][0], count) for name in once})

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
