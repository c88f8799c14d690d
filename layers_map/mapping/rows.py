"""The rule engine over a table: a row to an object, each distinct cell converted once."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache, partial
from types import GenericAlias
from typing import Any, Generic, NamedTuple

import msgspec

from layers_map.mapping.conversions import Context
from layers_map.mapping.engine import NO_CONTEXT, NO_VALUE, Rules, Step, Typed
from layers_map.mapping.features import to_text
from layers_map.mapping.units import EXACT, decimal
from layers_map.mapping.wire import Wire
from layers_map.structs import Struct

Column = Sequence[str | None]  # None is an unknown value
Columns = Mapping[str, Column]
Spelling = dict[str, dict[str, str]]  # column -> slug -> the table's own word for it
_TypedColumn = tuple[dict[str | None, Any], dict[str, str], set[str]]
MAX_REMEMBERED_ROWS = 2048
CELLS_IN_A_SLICE = 8192
MAX_EXACT_IN_A_FLOAT = 10**15  # A float gives back every decimal of up to 15 digits.


class TypedRows(NamedTuple, Generic[Typed]):
    """A table's rows as Structs, each with its residue, and the table's own words for slugs."""

    rows: list[Typed]
    residues: list[dict[str, str]]
    spelling: Spelling


def row_count(columns: Columns) -> int:
    """Return the number of rows of a table, which is 0 if it has no columns."""
    return len(next(iter(columns.values()), ()))


def in_slices(cells: Column) -> Iterator[Column]:
    """Yield a column in slices, so that what is made of each still fits a core's cache."""
    for first in range(0, len(cells), CELLS_IN_A_SLICE):
        yield cells[first : first + CELLS_IN_A_SLICE]


def is_complete(cells: Sequence[object]) -> bool:
    """Say whether every cell is known. Truth is tested five times as fast as equality with None."""
    return all(cells) or None not in cells


def is_empty(cells: Sequence[object]) -> bool:
    """Say whether no cell is known."""
    if cells and cells[0] is not None:
        return False
    return not any(cells) and cells.count(None) == len(cells)


def cell(value: Any) -> str | None:
    """Return a source value as a table holds it. A number is written without an exponent."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        shortest = repr(value)
        has_letters = "e" in shortest or "n" in shortest  # as in 1e-07, inf and nan
        return f"{Decimal(shortest):f}" if has_letters else shortest
    return to_text(value)


def read_rows(
    rules: Rules, kind: type[Typed], columns: Columns, context: Context = NO_CONTEXT
) -> TypedRows[Typed]:
    """Read each row of a table into a Struct of this kind, and keep the cells that it loses."""
    count = row_count(columns)
    objects: list[Wire] = [{} for _ in range(count)]
    residues: list[dict[str, str]] = [{} for _ in range(count)]
    spelling: Spelling = {}
    for step in rules.steps_for(columns, context):
        key = step.rule.key
        words = _read_column(step, columns.get(key, [None] * count), objects, residues)
        if words:
            spelling[key] = words
    for key, cells in columns.items():
        if key not in rules.keys:
            for residue, text in zip(residues, cells, strict=True):
                if text is not None:
                    residue[key] = text
    list_of_kind: Any = GenericAlias(list, kind)
    return TypedRows(msgspec.convert(objects, list_of_kind), residues, spelling)


def _read_column(
    step: Step, cells: Column, objects: list[Wire], residues: list[dict[str, str]]
) -> dict[str, str]:
    """Put one column into each row's JSON and residue, and return its own words for slugs."""
    may_recur = step.conversion is step.rule.conversion and len(cells) <= MAX_REMEMBERED_ROWS
    typed, words, lost = (_type_once if may_recur else _type_column)(step, tuple(cells))
    put = step.slots[0].put if len(step.slots) == 1 else step.put
    for fields, value in zip(objects, map(typed.get, cells), strict=True):
        if value is not None:
            put(fields, value)
    if lost:
        for residue, text in zip(residues, cells, strict=True):
            if text in lost:
                residue[step.rule.key] = text
    return dict(words)


def _type_column(step: Step, cells: tuple[str | None, ...]) -> _TypedColumn:
    """Return each cell's typed value, the column's words for slugs, and the cells that are lost."""
    if numbers := _scaled_numbers(step, cells):
        return numbers
    typed = {text: step.typed(text) for text in dict.fromkeys(cells)}
    words = _table_words(step, cells, typed)
    lost = {
        text
        for text, value in typed.items()
        if text is not None and not _is_given_back(step, words, text, value)
    }
    return typed, words, lost


def _scaled_numbers(step: Step, cells: Column) -> _TypedColumn | None:
    """Do what `_type_column` does in a third of the time, if all cells are numbers that fit.

    A sensor's position is another number in each row, and is lost only if it had to be rounded.
    """
    exponent, rule, schema = step.conversion.exponent, step.rule, step.slots[0].schema
    if exponent is None or exponent < 0 or rule.keep or rule.default is not None:
        return None
    exact = {}
    for text in filter(None, set(cells)):
        number = decimal(text)
        if number is None:
            return None
        exact[text] = number.scaleb(exponent, EXACT)
    low = schema.get("minimum", -MAX_EXACT_IN_A_FLOAT)
    high = min(schema.get("maximum", MAX_EXACT_IN_A_FLOAT), MAX_EXACT_IN_A_FLOAT)
    if not exact or "" in cells or min(exact.values()) < low or max(exact.values()) > high:
        return None
    typed: dict[str | None, Any] = {text: round(number) for text, number in exact.items()}
    lost = {text for text, number in exact.items() if number != typed[text]}
    return typed | {None: None}, {}, lost


# Tables of channels that differ in one column, such as `status`, mostly agree in the others.
_type_once = lru_cache(maxsize=128)(_type_column)


def _table_words(step: Step, cells: Column, typed: Mapping[str | None, Any]) -> dict[str, str]:
    """Return the commonest word for each slug, where the rule would write another."""
    if not step.conversion.spelled:
        return {}
    words: dict[str, str] = {}
    for text, _ in Counter(cells).most_common():
        slug = _slug(typed[text])
        if text is not None and slug and step.source(typed[text]):
            words.setdefault(slug, text)
    return {slug: word for slug, word in words.items() if word != step.source(typed[word])}


def _slug(typed: Any) -> str | None:
    """Return the slug in a typed value: the value, or the first of several if it stands alone."""
    if isinstance(typed, tuple) and all(value is None for value in typed[1:]):
        typed = typed[0]
    return typed if isinstance(typed, str) else None


def _to_cell(step: Step, words: Mapping[str, str], typed: Any, earlier: str | None) -> str | None:
    """Write a typed value in the table's own word for it, or else in the style of its words."""
    if words:
        word = words.get(_slug(typed) or "")
        if word:
            return word
    style = earlier or next(iter(words.values()), None)
    return cell(step.source(typed, style))


def _is_given_back(step: Step, words: Mapping[str, str], text: str, typed: Any) -> bool:
    """Say whether writing a typed value gives its cell again, or a number that is equal to it."""
    if step.rule.keep:
        return False
    written = _to_cell(step, words, typed, None)
    if written == text:
        return True
    if written is None or not step.conversion.numeric:
        return False
    number = decimal(text)
    return number is not None and number == decimal(written)


def write_rows(
    rules: Rules,
    rows: Sequence[Struct],
    residues: Sequence[Mapping[str, str]],
    spelling: Spelling | None = None,
    context: Context = NO_CONTEXT,
) -> dict[str, list[str | None]]:
    """Return the columns that hold a value, from each row's Struct and its residue."""
    pairs = list(zip(msgspec.to_builtins(rows), residues, strict=True))
    columns: dict[str, list[str | None]] = {}
    for step in rules.steps(context):
        to_cell = partial(_to_cell, step, (spelling or {}).get(step.rule.key, {}))
        values = [step.restore(step.get(fields), residue, to_cell) for fields, residue in pairs]
        cells = [None if value is NO_VALUE else value for value in values]
        if cells.count(None) < len(cells):
            columns[step.rule.key] = cells
    for key in dict.fromkeys(key for residue in residues for key in residue):
        if key not in rules.keys:
            columns[key] = [residue.get(key) for residue in residues]
    return columns
