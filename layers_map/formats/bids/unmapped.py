"""Files, keys and rows that no typed field holds, kept as features of the nearest record.

The feature `source.files` lists the files under short names. A JSON key or a column is the feature
`bids:<short name>#<key>`. A table's rows may be spread over records, each with its own positions.
`Unmapped` writes these features on import, and `unmapped_files` reads them on export.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from layers_map.errors import InputError
from layers_map.formats.bids import layout, standard
from layers_map.formats.bids.files import ParsedFile
from layers_map.formats.bids.layout import FileLayout
from layers_map.formats.bids.names import Name, parse_name
from layers_map.formats.bids.screening import BidsScreening
from layers_map.mapping.features import from_text, prefixed, to_text, unprefixed
from layers_map.mapping.rows import Column, Columns, cell, row_count
from layers_map.model.study import Described
from layers_map.sources.tables import TextTable

# These start the keys of a participant's cell, and of a column's description on the collection.
CELL = "bids:participants.tsv#"
DESCRIBED = "bids:participants.json#"


def rows_at(table: TextTable, positions: Sequence[int]) -> dict[str, Column]:
    """Return the columns of a table, cut down to the rows at these positions."""
    columns: dict[str, Column] = {}
    for key, cells in table.columns.items():
        columns[key] = [cells[position] for position in positions]
    return columns


class Unmapped:
    """Gathers the untyped values that one record keeps. What is not public goes to `owner`."""

    def __init__(self, owner: Described, screening: BidsScreening) -> None:
        self._owner = owner
        self._screening = screening
        self._short_names: dict[str, str] = {}  # by path
        self._layouts: dict[str, FileLayout] = {}  # by short name
        self._features: dict[str, str] = {}
        self._waiting_rows: dict[str, tuple[Name, list[tuple[int, Columns]]]] = {}  # by path

    def features(self) -> dict[str, str]:
        """Return all that was gathered, as features. This is the last call."""
        for name, rows in self._waiting_rows.values():
            self._keep_waiting_rows(name, rows)
        if not self._layouts:
            return {}
        return {layout.FILES: to_text(self._layouts), **self._features}

    def _keep_waiting_rows(self, name: Name, rows: list[tuple[int, Columns]]) -> None:
        positions = [position for position, _ in rows]
        _, first_row = rows[0]
        columns = {}
        for key in first_row:
            columns[key] = [row[key][0] for _, row in rows]
        short_name = self._short_names.get(name.path)
        if short_name is not None and "rows" in self._layouts[short_name]:
            # The row that the record is typed from has that name, so these rows get another.
            del self._short_names[name.path]
        self.keep_rows(name.path, self.screen(name, columns, positions), positions)

    def _short_name(self, path: str) -> str:
        """Return a file's name in this record's features, such as `scans.tsv` or `scans.tsv 2`."""
        if path not in self._short_names:
            ending = path.rpartition("/")[2].rpartition("_")[2].replace("#", "")
            short_name = ending
            turn = 1
            while short_name in self._layouts:
                turn += 1
                short_name = f"{ending} {turn}"
            self._short_names[path] = short_name
            self._layouts[short_name] = {"path": path}
        return self._short_names[path]

    def note_layout(self, path: str, file_layout: FileLayout) -> None:
        """List a file, with facts on how it is laid out."""
        self._layouts[self._short_name(path)] |= file_layout

    def note_typed(self, path: str) -> None:
        """Note that an export adds this record's typed values to the file at `path`."""
        self.note_layout(path, {"own": True})

    def keep_values(self, path: str, values: Mapping[str, Any]) -> None:
        """Keep public keys of a JSON file."""
        self._features |= prefixed(f"bids:{self._short_name(path)}#", values)

    def screen(self, name: Name, columns: Columns, positions: Sequence[int]) -> dict[str, Column]:
        """Return the public cells of some rows of a table, and withhold the others."""
        public, withheld = self._screening.rows(name.suffix, columns, positions)
        self._owner.withhold(name.path, withheld)
        return public

    def keep_rows(self, path: str, public: Columns, positions: Sequence[int]) -> None:
        """Keep screened rows: one row as bare cells, and several as a list for each column."""
        if not positions:
            return
        short_name = self._short_name(path)
        self._layouts[short_name]["rows"] = list(positions)
        for key, cells in public.items():
            if not any(cells):
                continue
            text = cells[0] if len(positions) == 1 else to_text(list(cells))
            self._features[f"bids:{short_name}#{key}"] = text or ""

    def add_row(self, name: Name, row: Columns, position: int) -> None:
        """Keep a row that fills no typed field. It is screened later, with others of its table."""
        _, rows = self._waiting_rows.setdefault(name.path, (name, []))
        rows.append((position, row))

    def withhold_stray_rows(self, name: Name, table: TextTable, positions: Sequence[int]) -> None:
        """Withhold the rows whose participant_id is no label, and keep only their positions."""
        withheld = self._screening.stray_rows(rows_at(table, positions), positions)
        self._owner.withhold(name.path, withheld)
        self.keep_rows(name.path, {}, positions)

    def keep_header(self, name: Name, table: TextTable) -> None:
        """Keep the header of a table whose rows may go to other records."""
        public_keys, empty_columns = self._screening.header(name.suffix, table)
        header = layout.header_layout(table, standard.shape(name.suffix), public_keys)
        self.note_layout(name.path, header)
        self._owner.withhold(name.path, self._screening.around_rows(table, header["columns"]))
        self._owner.withhold(name.path, empty_columns)

    def keep_rest(self, name: Name, parsed: ParsedFile, used_keys: set[str] | None) -> None:
        """Keep all of a file that no record holds yet.

        `used_keys` is None if no record was made from the file.
        """
        if parsed.table is not None:
            if used_keys is None:
                self._keep_table(name, parsed.table, parsed.raw)
        elif parsed.public is not None:
            taken = used_keys or set()
            rest = {key: value for key, value in parsed.public.items() if key not in taken}
            if rest or used_keys is None:
                self.keep_values(name.path, rest)
            self._owner.withhold(name.path, parsed.withheld)
        elif parsed.raw or "invalid JSON" in (parsed.problem or ""):  # An empty file is invalid.
            self.withhold_file(name.path, parsed.raw, is_unreadable=bool(parsed.problem))

    def _keep_table(self, name: Name, table: TextTable, raw: bytes) -> None:
        if raw and any(table.columns.values()):
            # It has rows about people, and stands where nothing ties them to their consent.
            self.withhold_file(name.path, raw)
            return
        positions = range(row_count(table.columns))
        self.keep_header(name, table)
        self.keep_rows(name.path, self.screen(name, table.columns, positions), positions)

    def withhold_file(self, path: str, raw: bytes, *, is_unreadable: bool = False) -> None:
        """Withhold a file byte for byte."""
        whole = self._screening.whole_file(path, raw, is_unreadable=is_unreadable)
        self._owner.withhold(path, whole)


class UnmappedFile(msgspec.Struct, frozen=True):
    """What one record keeps of one file, as an export finds it."""

    name: Name
    layout: FileLayout
    texts: dict[str, str]  # the features, by JSON key or by column

    @property
    def positions(self) -> list[int]:
        """The places in the table of the rows that this record keeps."""
        return list(self.layout.get("rows", ()))

    def document(self) -> dict[str, Any]:
        """Return the keys of a JSON file."""
        return unprefixed("", self.texts)

    def columns(self) -> dict[str, Column]:
        """Return the cells of a table's rows, by column."""
        count = len(self.positions)
        if count == 1:
            return {key: [text] for key, text in self.texts.items()}
        columns: dict[str, Column] = {}
        for key, text in self.texts.items():
            values = from_text(text)
            if not isinstance(values, list) or len(values) != count:
                raise InputError(f"{self.name.path}: the feature for {key} must list {count} cells")
            columns[key] = [cell(value) for value in values]
        return columns


def unmapped_files(features: Mapping[str, str], place: str) -> Iterator[UnmappedFile]:
    """Yield each file that a record's features keep. `place` names the record in an error."""
    layouts = layout.layout_in(features, layout.FILES, place)
    if not layouts:
        return
    texts: dict[str, dict[str, str]] = {short_name: {} for short_name in layouts}
    for feature, text in features.items():
        short_name, mark, key = feature.removeprefix("bids:").partition("#")
        if mark and short_name in texts:
            texts[short_name][key] = text
    for short_name, file_layout in layouts.items():
        name = parse_name(layout.path_in(file_layout, place, "path"))
        yield UnmappedFile(name, file_layout, texts[short_name])
