"""This module reads delimited text as people and spreadsheets save it, and writes BIDS's TSV.

A table is held as columns of text. The message of an InputError gives the cause only, and the
caller adds the file's name.
"""

import csv
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from io import StringIO
from itertools import chain, islice, zip_longest
from typing import Any

import msgspec

from layers_map.errors import InputError
from layers_map.mapping.rows import Column
from layers_map.mapping.units import decimal, unit_named
from layers_map.patterns import lazy_pattern
from layers_map.text import decode

DELIMITERS = ("\t", ";", ",", "|", " ")  # the likeliest first
MAX_TITLE_LINES = 50
MAX_COLUMNS = 20_000
MAX_MISSING_CELLS = 10_000_000
MAX_LINE_CHARACTERS = 16_000_000
ROWS_AT_ONCE = 50_000
BLOCK_CHARACTERS = 1 << 20
PLAIN_BLOCK_CHARACTERS = 1 << 16  # The cells of so much text fit a core's cache.
MAX_SHARED_CELLS = 5000  # A column with more distinct cells gains little by sharing them.
MISSING_VALUES: dict[str, None] = {"": None, "n/a": None}
TOTALS_LABEL = lazy_pattern(r"(?i)(grand )?(totals?|sum|mean|average):?")
COUNTED_UNIT = lazy_pattern(r"(?i)samples?|volumes?|TRs?")
MARKDOWN_FENCE = "```"
DECIMAL_COMMA_NOTE = "{} has decimal commas"
NEEDS_QUOTES = lazy_pattern(r'^"|[\t\n\r]')

GROUP_MARK = "[. \u00a0\u202f]"  # what separates thousands where the comma marks decimals
# As in 0,5 and 1.234,5.
DECIMAL_COMMA = lazy_pattern(
    rf"[-+]?(?:\d+|\d{{1,3}}(?:{GROUP_MARK}\d{{3}})+),\d+(?:[eE][-+]?\d+)?"
)
# As in 1,234 and 1,234.5.
COMMA_GROUPS = lazy_pattern(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# As in 1.234 and 1 234,5.
POINT_GROUPS = lazy_pattern(rf"[-+]?[1-9]\d{{0,2}}(?:{GROUP_MARK}\d{{3}})+(?:,\d+)?")

_Cells = list[str | None]


class TableSpec(msgspec.Struct, frozen=True):
    """A specification names the columns that one kind of table is expected to have."""

    key: str  # the column by which the header line is recognised
    known: frozenset[str] = frozenset()  # columns that are recognised in any letter case
    numeric: frozenset[str] = frozenset()  # columns in which a comma never separates values


class TextTable(msgspec.Struct):
    """A parsed table has its cells by column, and remembers how the file was laid out."""

    columns: dict[str, list[str | None]] = {}  # None: empty or n/a
    header: list[str] = []  # each column's name, as it was written
    title: list[str] = []  # the lines above the header
    footer: list[str | None] = []  # a last row of totals
    literal: bool = False  # its quotation marks are text: they do not pair up as CSV's do
    notes: list[str] = []  # how it departs from plain TSV
    delimiter: str = "\t"
    header_line: int = 0  # how many lines stand above the header, blank ones too


def parse_table(raw: bytes, spec: TableSpec) -> TextTable:
    """Parse a file's bytes, whatever its delimiter, encoding and way of writing numbers."""
    text = decode(raw)
    if not text.lstrip(" \t\n"):  # Unlike `strip`, this seldom copies the text.
        return TextTable()
    title, start, delimiter = _find_header(text, spec)
    if title and title[-1].startswith(MARKDOWN_FENCE):
        text = text.rstrip().removesuffix(MARKDOWN_FENCE)
    columns, literal = _split_cells(text, start, delimiter)
    header = [column.pop(0) or "" for column in columns]
    keys = column_keys(header, spec)
    if spec.key not in keys:
        raise InputError(f"its header has quotation marks that hide the column {spec.key}")
    table = TextTable(dict(zip(keys, columns, strict=True)), header, title, literal=literal)
    table.delimiter, table.header_line = delimiter, text.count("\n", 0, start)
    if len(table.columns[spec.key]) > 1:
        _refuse_row_of_units(table, spec)
        _move_totals_to_footer(table, spec)
    if delimiter != "\t":
        table.notes.append(f"it is separated by {delimiter!r}")
    if title:
        table.notes.append("it has lines above its header")
    if len(set(header)) < len(header) or "" in header:
        table.notes.append("a column is repeated or has no name")
    if "," in text:
        table.notes += _standardise_numbers(table.columns, spec.numeric, delimiter)
    return table


# The header


def column_keys(header: Sequence[str], spec: TableSpec) -> list[str]:
    """Return a distinct key for each column of a header.

    A column gets the standard spelling of its name, unless another column is already spelt so.
    The second column called `age` gets the key `age#2`.
    """
    standard_names = {name.lower(): name for name in (spec.key, *spec.known)}
    written_names = set(header)
    keys: dict[str, None] = {}  # an ordered set
    for name in header:
        base = standard_names.get(plain_name(name), name)
        if base in written_names:
            base = name
        key = base
        repeat = 1
        while key in keys or not key:
            repeat += 1
            key = f"{base}#{repeat}"
        keys[key] = None
    return list(keys)


def by_key(described: Mapping[str, object], spec: TableSpec) -> dict[str, object]:
    """Return a data dictionary's entries under the keys that its table's columns get."""
    keys = column_keys(list(described), spec)
    return dict(zip(keys, described.values(), strict=True))


def plain_name(name: str) -> str:
    """Return a column's name without quotes, in lower case, with `_` between its words."""
    unquoted = name.strip().strip('"').strip()
    return re.sub(r"[\s-]+", "_", unquoted).lower()


class _HeaderCandidate(msgspec.Struct, frozen=True, order=True):
    """A line may be the header when it is split by some delimiter. The best one sorts first."""

    names_lacking: int  # how many of the expected columns it does not have
    is_split_by_spaces: bool
    line_index: int
    delimiter_index: int


def _find_header(text: str, spec: TableSpec) -> tuple[list[str], int, str]:
    """Return the lines above the header, the header's offset in the text, and the delimiter."""
    if text.startswith(f"{spec.key}\t"):
        return [], 0, "\t"
    lines = text[: 64 * BLOCK_CHARACTERS].split("\n", MAX_TITLE_LINES)[:MAX_TITLE_LINES]
    expected = {name.lower() for name in (spec.key, *spec.known)}
    candidates = []
    for line_index, line in enumerate(lines):
        for delimiter_index, delimiter in enumerate(DELIMITERS):
            names = set(map(plain_name, line.split(delimiter, MAX_COLUMNS)))
            if spec.key.lower() not in names:
                continue
            # The words of a title are also separated by spaces, so spaces need more evidence.
            by_spaces = delimiter == " "
            if by_spaces and (len(names & expected) < 2 or "\t" in line):
                continue
            lacking = len(expected - names)
            candidates.append(_HeaderCandidate(lacking, by_spaces, line_index, delimiter_index))
    if not candidates:
        raise InputError(f"it has no column named {spec.key}")
    best = min(candidates)
    lines_above = lines[: best.line_index]
    title = [line for line in lines_above if line.strip(" \t;,|")]
    offset = sum(len(line) + 1 for line in lines_above)
    return title, offset, DELIMITERS[best.delimiter_index]


# The cells


def _split_cells(text: str, start: int, delimiter: str) -> tuple[list[_Cells], bool]:
    """Return the columns, and whether quotation marks had to be read as ordinary text."""
    if delimiter == "\t" and '"' not in text and (columns := _read_plain_columns(text, start)):
        return columns, False
    try:
        try:
            if '"' not in text or not _quotes_swallow_rows(text, start, delimiter):
                return _read_columns(text, start, delimiter, literal=False), False
        except csv.Error:
            if delimiter != "\t":
                raise
        return _read_columns(text, start, delimiter, literal=True), True
    except csv.Error as error:
        raise InputError(f"its cells cannot be told apart: {error}") from None


def _quotes_swallow_rows(text: str, start: int, delimiter: str) -> bool:
    """Say whether a quoted cell is really several rows, as when a story has one word in each.

    The last line of such a cell has the cells that stand before its column, and each line in the
    middle has at least as many.
    """
    rows = _rows(text, start, delimiter, literal=False)
    width = len(next(rows))
    for row in rows:
        if "\n" not in "".join(row):
            continue
        for position, cell in enumerate(row):
            *lines, last = cell.split("\n")
            if not lines or delimiter not in cell or last.count(delimiter) != position:
                continue
            ends_a_row = lines[0].count(delimiter) < width - position
            middle = [line for line in lines[1:] if line.strip()]
            if ends_a_row and all(line.count(delimiter) >= position for line in middle):
                return True
    return False


def _line_blocks(text: str, start: int) -> Iterator[Iterable[str]]:
    """Yield the lines in blocks, since one StringIO would take four times a large file's size."""
    while start < len(text):
        end = text.find("\n", start + BLOCK_CHARACTERS) + 1 or len(text)
        if end - start > MAX_LINE_CHARACTERS + BLOCK_CHARACTERS:
            raise InputError(f"a line of it is longer than {MAX_LINE_CHARACTERS:,} characters")
        yield StringIO(text[start:end])
        start = end


def _rows(text: str, start: int, delimiter: str, *, literal: bool) -> Iterator[list[str]]:
    """Return the rows from the offset `start` on, with their cells as they are written."""
    return csv.reader(
        chain.from_iterable(_line_blocks(text, start)),
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if literal else csv.QUOTE_MINIMAL,
        skipinitialspace=delimiter != "\t",
        strict=True,
    )


def _may_have_spaces(text: str) -> bool:
    """Say whether cells need stripping. Most files have no spaces at all."""
    return " " in text or not text.isascii()


def _read_plain_columns(text: str, start: int) -> list[_Cells] | None:
    """Do what `_read_columns` does, in a third of the time, for tabs without quotation marks.

    The result is None unless each line has a first cell, and as many cells as the header.
    """
    has_spaces = _may_have_spaces(text)
    stop = len(text)
    while text.endswith("\n", start, stop):
        stop -= 1
    end = text.find("\n", start, stop)
    header = [name.strip() for name in text[start:end].split("\t", MAX_COLUMNS)]
    if (
        end < 0
        or end - start > PLAIN_BLOCK_CHARACTERS
        or len(header) > MAX_COLUMNS
        or not all(header)
    ):
        return None
    columns: list[_Cells] = [[name] for name in header]
    shared: list[dict[str, str | None]] = [dict(MISSING_VALUES) for _ in header]
    is_long = stop - start > BLOCK_CHARACTERS
    stride = len(header) + 1
    while end < stop:
        start = end + 1
        end = text.find("\n", start + PLAIN_BLOCK_CHARACTERS, stop)
        end = stop if end < 0 else end
        block = text[start:end]
        # Each line's end becomes a cell, so that one look at those shows a short or a long row.
        spread = block.replace("\n", "\t\n\t")
        cells = spread.split("\t")
        breaks = (len(spread) - len(block)) // 2
        is_even = len(cells) + 1 == (breaks + 1) * stride
        if not is_even or cells[stride - 1 :: stride].count("\n") != breaks:
            return None
        if len(block) > csv.field_size_limit():
            return None
        if has_spaces:
            cells = list(map(str.strip, cells))
        if not all(cells[::stride]):
            return None
        has_slash = "/" in block  # as in n/a
        for index, column in enumerate(columns):
            written = cells[index::stride]
            if is_long and len(shared[index]) < MAX_SHARED_CELLS:  # This saves much memory.
                column += map(shared[index].setdefault, written, written)
            elif has_slash or not all(written):
                column += _with_missing_values(written)
            else:
                column += written
    return columns


def _with_missing_values(cells: Sequence[str]) -> Iterable[str | None]:
    if "n/a" in cells or not all(cells):
        return map(MISSING_VALUES.get, cells, cells)
    return cells


def _read_columns(text: str, start: int, delimiter: str, *, literal: bool) -> list[_Cells]:
    """Return every column from the offset `start` on. A column's first cell is its heading."""
    reader = _rows(text, start, delimiter, literal=literal)
    has_spaces = _may_have_spaces(text)
    # Blank rows are skipped.
    rows: Iterator[list[str]] = filter(any, reader)
    if has_spaces:
        rows = (row for row in reader if "".join(row).strip())
    header = next(rows)
    _check_width(len(header))
    columns: list[_Cells] = [[name.strip()] for name in header]
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        width = max(len(columns), *map(len, batch))
        _check_width(width)
        cell_count = (len(columns[0]) + len(batch)) * width
        if cell_count > len(text) + MAX_MISSING_CELLS:
            raise InputError(f"its short rows lack more than {MAX_MISSING_CELLS:,} cells")
        _append_rows(columns, batch, strip=has_spaces)
    while not any(columns[-1]):
        columns.pop()
    if len(columns) > len(header):
        _check_unnamed_columns(columns, len(header), delimiter)
    return columns


def _check_width(column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns")


def _append_rows(columns: list[_Cells], rows: list[list[str]], *, strip: bool) -> None:
    """Add rows to the columns. A short row is padded, and a long row opens unnamed columns."""
    length = len(columns[0])  # with the heading
    for index, written in enumerate(zip_longest(*rows, fillvalue="")):
        if index == len(columns):
            columns.append(["", *[None] * (length - 1)])
        cells = list(map(str.strip, written)) if strip else written
        if length > 1:
            # After the first batch the table is a long one, so equal cells share one string.
            shared = dict(zip(cells, cells, strict=True)) | MISSING_VALUES
            columns[index].extend(map(shared.get, cells, cells))
        else:
            columns[index].extend(_with_missing_values(cells))
    for column in columns:
        column.extend([None] * (length + len(rows) - len(column)))


def _check_unnamed_columns(columns: list[_Cells], named_count: int, delimiter: str) -> None:
    """Refuse rows that are longer than the header, if their cells may be in the wrong columns."""
    if len(columns) == named_count + 1 and all(columns[-1][1:]):
        row_numbers = list(map(str, range(1, len(columns[0]))))
        if columns[0][1:] == row_numbers:
            raise InputError(
                "its rows start with a number that has no heading, as R's row names do"
            )
    if delimiter != "\t":
        row = next(number for number, cell in enumerate(columns[-1]) if cell)
        raise InputError(
            f"row {row} has more cells than the header. It is separated by {delimiter!r}, "
            "which may also stand inside a value. Save it with tabs."
        )


# Rows that hold no data


def _is_unit(cell: str | None) -> bool:
    """Say whether a cell names a unit of time, frequency, length, area or impedance."""
    if not cell or cell[0].isdigit() or cell in ("M", "S"):
        return False
    name = cell.strip("()[]").strip().removeprefix("in ")
    if COUNTED_UNIT.fullmatch(name):
        return True
    return any(unit_named(name, like) for like in ("s", "Hz", "m", "m^2", "Ohm"))


def _refuse_row_of_units(table: TextTable, spec: TableSpec) -> None:
    """Raise an InputError if the row below the header gives the columns' units."""
    first_cells = [cells[0] for key, cells in table.columns.items() if key in spec.numeric]
    if any(decimal(cell) is not None for cell in first_cells):
        return
    for cell in first_cells:
        if _is_unit(cell):
            raise InputError(
                f"its first row holds units, such as {cell}. Delete the row, and state them "
                "as Units in the table's JSON file."
            )


def _move_totals_to_footer(table: TextTable, spec: TableSpec) -> None:
    """Take the last row out of the columns if it is a spreadsheet's row of sums or means.

    Its label is in the key's column or in the first. There "total" may be a word of a story, so
    the numbers must add up too.
    """
    for label_key in (spec.key, next(iter(table.columns))):
        if not TOTALS_LABEL.fullmatch(table.columns[label_key][-1] or ""):
            continue
        summed = [cells for key, cells in table.columns.items() if key != label_key and cells[-1]]
        if not summed or any(_number_in(cells[-1]) is None for cells in summed):
            return
        if label_key == spec.key or all(map(_ends_in_its_total, summed)):
            table.footer = [cells.pop() for cells in table.columns.values()]
            table.notes.append("its last row sums up the others")
        return


def _number_in(cell: str | None) -> Decimal | None:
    return decimal((cell or "").replace(",", "."))


def _ends_in_its_total(cells: list[str | None]) -> bool:
    """Say whether the last cell is the sum or the mean of the others, to its own last digit."""
    *above, last = map(_number_in, cells)
    numbers = [float(number) for number in above if number is not None]
    if last is None or len(numbers) < 2:
        return False
    rounding = float(Decimal("0.51").scaleb(min(int(last.as_tuple().exponent), 0)))
    total = sum(numbers)
    return any(abs(float(last) - value) <= rounding for value in (total, total / len(numbers)))


# Commas in numbers


def _standardise_numbers(
    columns: Mapping[str, _Cells], numeric: Collection[str], delimiter: str
) -> list[str]:
    """Rewrite numbers that have commas, in place, and return a note for each column changed.

    A comma marks decimals if semicolons separate the cells, or if some number such as 0,5 can be
    read in no other way. Otherwise it may separate thousands.
    """
    numeric_columns = {key: cells for key, cells in columns.items() if key in numeric}
    if delimiter == ";" or any(map(_proves_decimal_comma, numeric_columns.values())):
        return _replace_decimal_commas(columns, numeric)
    return _remove_thousands_commas(numeric_columns)


def _cells_with(mark: str, cells: _Cells) -> set[str]:
    return {cell for cell in cells if cell and mark in cell}


def _proves_decimal_comma(cells: _Cells) -> bool:
    """Say whether a column has a number whose comma cannot be one between thousands."""
    for cell in _cells_with(",", cells):
        if DECIMAL_COMMA.fullmatch(cell) and not COMMA_GROUPS.fullmatch(cell):
            return True
    return False


def _replace_decimal_commas(columns: Mapping[str, _Cells], numeric: Collection[str]) -> list[str]:
    """Give decimal points to each column in which every comma marks decimals."""
    notes = []
    for key, cells in columns.items():
        with_comma = _cells_with(",", cells)
        if not with_comma or not all(map(DECIMAL_COMMA.fullmatch, with_comma)):
            continue
        if all(map(POINT_GROUPS.fullmatch, _cells_with(".", cells))):
            cells[:] = map(_with_decimal_point, cells)
            notes.append(DECIMAL_COMMA_NOTE.format(key))
        elif key in numeric:
            raise InputError(f"{key} has both decimal points and decimal commas")
    return notes


def _with_decimal_point(cell: str | None) -> str | None:
    """Turn 1.234,5 into 1234.5. A cell that is no such number stays as it is."""
    if cell and (DECIMAL_COMMA.fullmatch(cell) or POINT_GROUPS.fullmatch(cell)):
        return re.sub(GROUP_MARK, "", cell).replace(",", ".")
    return cell


def _remove_thousands_commas(columns: Mapping[str, _Cells]) -> list[str]:
    """Turn 1,234 into 1234. That is in doubt, and refused, unless some number has a point."""
    notes = []
    for key, cells in columns.items():
        with_comma = _cells_with(",", cells)
        if not with_comma or not all(map(COMMA_GROUPS.fullmatch, with_comma)):
            continue
        all_cells = chain.from_iterable(columns.values())
        if not any(cell and "." in cell for cell in all_cells):
            index = next(index for index, cell in enumerate(cells) if cell in with_comma)
            raise InputError(
                f"{key} is {cells[index]} in row {index + 1}, where the comma may mark decimals "
                "or thousands. Save the numbers with decimal points and without grouping."
            )
        ungrouped: dict[str | None, str] = {cell: cell.replace(",", "") for cell in with_comma}
        cells[:] = [ungrouped.get(cell, cell) for cell in cells]
        notes.append(f"{key} has grouped digits")
    return notes


# Writing


def tsv_bytes(header: Sequence[str], columns: Iterable[Column], *, literal: bool = False) -> bytes:
    """Return a BIDS table: UTF-8 with tabs and `n/a`, quoted only where a cell needs it.

    With `literal`, a quotation mark is ordinary text and is no reason to quote a column's cells.
    """
    if not header:
        return b""
    written_columns = []
    for name, column in zip(header, columns, strict=True):
        cells: list[Any] = [name, *(column if all(column) else [cell or "n/a" for cell in column])]
        # One search of the whole column spares most tables a search of each cell.
        joined = "".join(cells)
        has_separator = "\t" in joined or "\n" in joined or "\r" in joined
        if has_separator or ('"' in joined and not literal):
            cells = [quoted(cell) if NEEDS_QUOTES.search(cell) else cell for cell in cells]
        written_columns.append(cells)
    lines = map("\t".join, zip(*written_columns, strict=True))
    blocks = []
    while batch := list(islice(lines, ROWS_AT_ONCE)):
        block = "\n".join(batch) + "\n"
        blocks.append(block.encode(errors="replace"))
    return b"".join(blocks)


def quoted(cell: str) -> str:
    """Return a cell in quotation marks, within which it may hold anything."""
    return '"' + cell.replace('"', '""') + '"'
