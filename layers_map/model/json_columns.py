"""JSON text for many rows at once, put together from columns.

A piece is either one text that all rows have, or a list with a text for each row. A list of pieces
stands for each row's texts, end to end. So a column's cells are copied only once, into their rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from typing import cast

import msgspec

from layers_map.mapping.features import MAX_VALUE_BYTES, entries
from layers_map.mapping.rows import Column, is_complete, is_empty

Piece = str | Sequence[str]
MAX_CHARACTER_BYTES = 4


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def members(fields: Mapping[str, object]) -> str:
    """Return an object's members as JSON text, each after a comma."""
    return f",{to_json(fields)[1:-1]}" if fields else ""


def joined_rows(pieces: Iterable[Piece], count: int) -> list[str]:
    """Return the whole text of each of so many rows."""
    columns: list[Iterable[str]] = []
    constant = ""
    for piece in pieces:
        if isinstance(piece, str):
            constant += piece
            continue
        if constant:
            columns.append(repeat(constant))
            constant = ""
        columns.append(piece)
    return list(map("".join, zip(*columns, repeat(constant, count), strict=False)))


def enclosed(opening: str, cells: Column, closing: str = "") -> list[Piece]:
    """Return each cell between two texts. A row whose cell is unknown gets nothing."""
    if is_complete(cells):
        return [opening, cast("Sequence[str]", cells), closing]
    return [["" if text is None else f"{opening}{text}{closing}" for text in cells]]


def are_verbatim(cells: Column, max_characters: int) -> bool:
    """Say whether all cells are this short, and have nothing that JSON would escape."""
    texts = list(filter(None, cells))
    joined = "".join(texts)
    if len(joined) > max_characters and max(map(len, texts)) > max_characters:
        return False
    return len(to_json(joined)) == len(joined) + len('""')


def integer_members(fields: Mapping[str, Sequence[int | None]]) -> list[Piece]:
    """Return each row's known fields as JSON members, each after a comma."""
    pieces: list[Piece] = []
    earlier: Sequence[int | None] = ()
    digits: list[str] = []
    has_gaps = False
    for name, integers in fields.items():
        if is_empty(integers):
            continue
        if integers != earlier:  # An event without a duration ends where it starts.
            listed = to_json(integers)[1:-1]  # This takes a third of the time of `str` for each.
            earlier, digits, has_gaps = integers, listed.split(","), "n" in listed
        if has_gaps:
            pieces.append(["" if text == "null" else f',"{name}":{text}' for text in digits])
        else:
            pieces += [f',"{name}":', digits]
    return pieces


def feature_entries(key: str, cells: Column) -> list[Piece]:
    """Return a column as entries of a feature map, each after a comma."""
    if is_empty(cells):
        return []
    opening = _entry_opening(key)
    if opening and are_verbatim(cells, MAX_VALUE_BYTES // MAX_CHARACTER_BYTES):
        return enclosed(opening, cells, '"}')
    known = {text: "" if text is None else entry_text(key, text) for text in set(cells)}
    return [list(map(known.__getitem__, cells))]


def entry_text(key: str, text: str) -> str:
    """Return the entries of one feature as JSON text, each after a comma."""
    return f",{to_json(entries(key, text))[1:-1]}"


@lru_cache(maxsize=1024)
def _entry_opening(key: str) -> str | None:
    """Return what stands before the value in an entry, unless the key is a part of the value."""
    opening = entry_text(key, "").removesuffix('"}')
    return opening if opening.endswith('"value":"') else None


def features_member(listed: list[Piece], count: int) -> list[Piece]:
    """Return the member `features`, after a comma, for the rows that have any of these entries."""
    if not listed:
        return []
    opening, closing = ',"features":{"entries":[', "]}"
    first, *others = listed
    if isinstance(first, str):  # Then every row has an entry.
        return [opening, first.removeprefix(","), *others, closing]
    rows = joined_rows(listed, count) if others else first
    return [[text and f"{opening}{text[1:]}{closing}" for text in rows]]
