"""Reading the tiers in a table or a Praat TextGrid, as columns of text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from itertools import groupby, pairwise, product, starmap
from typing import TYPE_CHECKING, NamedTuple
from unicodedata import normalize

from layers_map.bundle.annotation_input import holds_truths
from layers_map.bundle.transcripts import is_word_tier
from layers_map.errors import InputError
from layers_map.mapping.naming import unused
from layers_map.mapping.rows import Column
from layers_map.mapping.units import decimal
from layers_map.model.time_columns import Timing
from layers_map.patterns import lazy_pattern
from layers_map.sources.tables import MAX_TITLE_LINES, TableSpec, TextTable, parse_table, plain_name
from layers_map.text import decode

if TYPE_CHECKING:
    from layers_map.settings import StimulusSettings

# The usual names of a table's columns, the likeliest first. A time's may begin with what it is the
# time of, and may end in its unit, as `word_onset_ms` does.
END_NAMES = {  # by the name of the start that each goes with
    "onset": ("offset",),
    "start": ("end", "stop"),
    "start_time": ("end_time", "stop_time"),
    "starttime": ("endtime",),
    "begin": ("end",),
    "begin_time": ("end_time",),
    "xmin": ("xmax",),
    "tmin": ("tmax",),
}
START_NAMES = tuple(END_NAMES)
# Apart from `onset`, an `offset` is often a place in a text or in a file, so it comes last.
CLOSING_NAMES = (
    *("end", "end_time", "endtime", "stop", "stop_time", "xmax", "tmax"),
    *("duration", "dur", "offset"),
)
DURATION_NAMES = ("duration", "dur")
TEXT_NAMES = ("word", "words", "text", "label", "token", "phone", "phoneme", "trial_type")
PHONE_NAMES = ("phone", "phones", "phoneme", "phonemes")
PART_NAMES = (*PHONE_NAMES, "syllable", "syllables")  # what words are made of
TIER_COLUMNS = ("tier", "tier_name")  # as in Praat's tables; the Montreal Forced Aligner has `type`
UNIT_ENDINGS = {
    "": None,
    **dict.fromkeys(("_s", "_sec", "_(s)", "_ss.msec"), "s"),  # ELAN has `Begin Time - ss.msec`.
    **dict.fromkeys(("_ms", "_(ms)", "_msec"), "ms"),
}
HEADER_CHARACTERS = 4096
MAX_SHARE_OF_REPEATS = 0.2  # of words that repeat the one before, with other sounds

# Of a TextGrid: how many entries a tier declares, in the long form and in the short one.
DECLARED_SIZE = lazy_pattern(
    r'^ *(?:intervals|points): size = (\d+)|^"(?:Interval|Text)Tier"\s+".*"\s+\S+\s+\S+\s+(\d+)',
    re.MULTILINE,
)
TIME_LINE = lazy_pattern(
    r"^(?P<key>[ \t]*(?:xmin|xmax|number|time) ?= ?)"
    r"(?P<seconds>-?\d[\d.]{0,40}(?:[eE][-+]?\d{1,2})?)(?=\s*$)",
    re.MULTILINE,
)


class Tier(NamedTuple):
    """One tier as its file has it."""

    name: str
    columns: dict[str, Column]
    text_column: str
    timing: Timing
    has_words: bool


class _TimeName(NamedTuple):
    """The parts of the name of a time's column, such as `word_`, `onset` and `_ms`."""

    prefix: str
    stem: str
    ending: str


def read_tiers(raw: bytes, names: list[str], stimulus: StimulusSettings) -> list[Tier]:
    """Return the tiers of a file, to which the settings give these names."""
    text = decode(raw)
    if "ooTextFile" in text[:100]:
        return _textgrid_tiers(text, names)
    table = _table(raw, text, names, stimulus.columns)
    tier_column = _tier_column(table.columns, names, stimulus.columns)
    if tier_column is None:
        return [_table_tier(table, name, stimulus) for name in names]
    tiers = []
    for name, own_name in _chosen_tiers(table, tier_column, names).items():
        tier = _table_tier(_rows_with(table, tier_column, own_name), name, stimulus)
        tiers.append(tier._replace(has_words=tier.has_words or is_word_tier(own_name)))
    return tiers


def looks_like_a_tier(start: str) -> bool:
    """Say whether the start of a text is the header of a table with times and words or phones."""
    names = _names_in(start.partition("\n")[0])
    if names.isdisjoint({"word", *PHONE_NAMES}):
        return False
    return not names.isdisjoint(_spellings(START_NAMES, TEXT_NAMES))


# Tables.


def _spellings(stems: Sequence[str], timed: Iterable[str]) -> dict[str, _TimeName]:
    """Return the ways to write these names of times, the likeliest first.

    `timed` has what they may be the times of, such as `word`. An empty text there stands for no
    prefix, which otherwise comes last.
    """
    prefixes = [f"{name}_" if name else "" for name in (*timed, "")]
    names = starmap(_TimeName, product(prefixes, stems, UNIT_ENDINGS))
    return {"".join(name): name for name in names}


def _cells_in(line: str) -> list[str]:
    """Return the cells of a line, whatever separates them. Spaces do only if nothing else does."""
    cells = re.split(r"[\t,;|]", line)
    return cells if len(cells) > 1 else line.split()


def _names_in(line: str) -> set[str]:
    """Return all that may be the name of a column in a line."""
    return set(map(plain_name, _cells_in(line)))


def _table(raw: bytes, text: str, wanted: list[str], meanings: Mapping[str, str]) -> TextTable:
    """Parse a table, whose header is the line with the name of its starts."""
    given = {plain_name(name): meaning for name, meaning in meanings.items()}
    tier_names = list(map(plain_name, wanted))
    texts = [*TEXT_NAMES, *PART_NAMES, *tier_names, *map(_singular, tier_names)]
    texts += [name for name, meaning in given.items() if meaning == "text"]
    starts = [name for name, meaning in given.items() if meaning == "start"]
    starts += _spellings(START_NAMES, texts)
    times = {*starts, *_spellings(CLOSING_NAMES, texts)}
    times.update(name for name, meaning in given.items() if meaning in ("end", "duration"))
    known = frozenset({*times, *texts, *given})

    lines = text[:HEADER_CHARACTERS].split("\n")[:MAX_TITLE_LINES]
    # A title or a row may have a word such as "start" too, but the header has the most.
    names = max((known & _names_in(line) for line in lines), key=len)
    start = next((name for name in starts if name in names), None)
    if start and len(names) > 1:
        return parse_table(raw, TableSpec(start, names, frozenset(times)))
    if _starts_with_data(lines):
        raise InputError(
            "it has no header. Add a first line that names its columns, such as word,start,end"
        )
    raise InputError(
        "it has no header with columns such as word, start and end. "
        'Name yours in the settings, as in columns = { spoken = "text", t0 = "start" }'
    )


def _starts_with_data(lines: list[str]) -> bool:
    """Say whether a row with a number comes before any line that could be a header."""
    for line in lines:
        cells = [cell for cell in map(str.strip, _cells_in(line)) if cell]
        if any(decimal(cell) is not None for cell in cells):
            return True
        if len(cells) > 1:
            return False
    return False


def _table_tier(table: TextTable, name: str, stimulus: StimulusSettings) -> Tier:
    """Return the tier of this name, from the columns that have its texts and its times."""
    from layers_map.settings import ALL_TIERS

    finder = _ColumnFinder(table, name, stimulus)
    text = finder.text()
    timing = finder.timing(text) if text else None
    if text is None or timing is None:
        raise InputError(
            f"its columns are {', '.join(table.header[:20])}. Say in the settings which has the "
            'words and which their starts, as in columns = { spoken = "text", t0 = "start" }'
        )
    if name == ALL_TIERS:
        name = "phones" if plain_name(text) in PHONE_NAMES else "words"
    has_words = is_word_tier(name) or is_word_tier(text)
    columns = _once_each(table.columns, text, timing)
    if has_words and _times_only_parts(columns, text, timing):
        raise InputError(
            "it has a row for each phone or syllable, and does not say where a word starts. "
            "Add the columns word_start and word_end, or take only the phones or syllables from it"
        )
    return Tier(name, columns, text, timing, has_words)


class _ColumnFinder:
    """Finds the columns of one tier in a table. The settings come before any usual name."""

    def __init__(self, table: TextTable, name: str, stimulus: StimulusSettings) -> None:
        self._time_unit = stimulus.time_unit
        self._keys = {plain_name(key): key for key in reversed(table.columns)}
        self._meanings = {
            plain_name(column): meaning for column, meaning in stimulus.columns.items()
        }
        self._own_names: tuple[str, ...] = PHONE_NAMES if name.lower() in PHONE_NAMES else ()
        self._own_names += (plain_name(name), _singular(plain_name(name)))
        # These are the columns that their names may make times.
        self._free = {
            plain
            for plain, key in self._keys.items()
            if plain not in self._meanings and not holds_truths(table.columns[key])
        }

    def text(self) -> str | None:
        """Return the column of the tier's texts, or None if there is none."""
        names = (self._given("text", self._own_names), *self._own_names, *TEXT_NAMES)
        return next((self._keys[name] for name in names if name in self._keys), None)

    def timing(self, text: str) -> Timing | None:
        """Return the columns that time the texts of this column, or None if they have no start."""
        timed = [plain_name(text), _singular(plain_name(text)), *self._own_names, ""]
        if set(timed).isdisjoint(PART_NAMES):
            timed.append("word")
        starts = _spellings(START_NAMES, timed)
        start = self._given("start", starts) or self._usual_start(starts)
        if start is None:
            return None

        closings = _spellings(CLOSING_NAMES, timed)
        end = self._given("end", closings)
        duration = None if end else self._given("duration", closings)
        if not end and not duration:
            closing = self._usual_closing(start, starts, closings)
            if closing and closings[closing].stem in DURATION_NAMES:
                duration = closing
            else:
                end = closing

        unit = self._unit(start, "s")
        if end and self._unit(end, unit) != unit:
            raise InputError(f"its columns {start} and {end} have different units")
        return Timing(
            self._keys[start],
            self._keys[duration] if duration else None,
            self._keys[end] if end else None,
            unit,
            self._unit(duration or "", unit),
        )

    def _given(self, meaning: str, usual: Iterable[str]) -> str | None:
        """Return the table's column to which the settings give this meaning, or None.

        The settings serve all tables of a stimulus. If this one has several such columns, the
        tier takes the one that has the likeliest of its `usual` names.
        """
        given = [name for name in self._meanings if name in self._keys]
        given = [name for name in given if self._meanings[name] == meaning]
        if len(given) < 2:
            return given[0] if given else None
        for name in usual:
            if name in given:
                return name
        raise InputError(
            f"the settings make each of its columns {' and '.join(given)} the {meaning}. "
            "Name only one of them, or rename one in this file"
        )

    def _usual_start(self, starts: Mapping[str, _TimeName]) -> str | None:
        """Return the start with the likeliest prefix, and of several one that has its end."""
        present = [name for name in starts if name in self._free]
        if not present:
            return None
        alike = [name for name in present if starts[name].prefix == starts[present[0]].prefix]
        return next((name for name in alike if self._end_of(starts[name])), alike[0])

    def _end_of(self, start: _TimeName) -> str | None:
        """Return the column whose name makes a pair with a start's, as `offset` with `onset`."""
        ends = (start.prefix + stem + start.ending for stem in END_NAMES[start.stem])
        return next((end for end in ends if end in self._free), None)

    def _usual_closing(
        self, start: str, starts: Mapping[str, _TimeName], closings: Mapping[str, _TimeName]
    ) -> str | None:
        """Return the end or the duration that goes with a start, and not with another one."""
        if start in starts and (end := self._end_of(starts[start])):
            return end
        others = [parts for name, parts in starts.items() if name in self._free and name != start]
        taken_ends = set(map(self._end_of, others))
        own_prefix = starts[start].prefix if start in starts else ""
        taken_prefixes = {other.prefix for other in others} - {own_prefix}
        for name, parts in closings.items():
            if name in self._free and name not in taken_ends and parts.prefix not in taken_prefixes:
                return name
        return None

    def _unit(self, name: str, default: str) -> str:
        """Return the unit that a column's name ends in, or else that of the settings."""
        stated = (unit for ending, unit in UNIT_ENDINGS.items() if unit and name.endswith(ending))
        return next(stated, self._time_unit or default)


def _other_starts(columns: Iterable[str], timing: Timing) -> set[str]:
    """Return the columns that have the starts of another tier than the one with this timing."""
    usual_starts = _spellings(START_NAMES, ("word", *PART_NAMES))
    return {key for key in columns if key != timing.onset and plain_name(key) in usual_starts}


def _part_columns(columns: Iterable[str], text: str) -> set[str]:
    """Return the columns of phones or syllables, apart from a tier's own column of texts."""
    return {key for key in columns if key != text and plain_name(key) in PART_NAMES}


def _times_only_parts(columns: Mapping[str, Column], text: str, timing: Timing) -> bool:
    """Say whether a table repeats a word for each of its parts, and has only the parts' times.

    The rows of one word cannot then be told from those of a word that is said twice.
    """
    if _other_starts(columns, timing) or plain_name(timing.onset).startswith("word"):
        return False
    words, starts = columns[text], columns[timing.onset]
    for key in _part_columns(columns, text):
        parts = columns[key]
        repeats = 0
        for before, row in pairwise(range(len(words))):
            is_next_part = parts[row] != parts[before] and starts[row] != starts[before]
            if is_next_part and words[row] and words[row] == words[before]:
                repeats += 1
        if repeats > MAX_SHARE_OF_REPEATS * len(words):
            return True
    return False


def _once_each(columns: Mapping[str, Column], text: str, timing: Timing) -> dict[str, Column]:
    """Return one row for each word, if the table repeats a word for each of its parts.

    The columns that differ between the rows of one word describe its parts, and are left out.
    """
    of_parts = _other_starts(columns, timing) | _part_columns(columns, text)
    if not of_parts:
        return dict(columns)
    texts, starts = columns[text], columns[timing.onset]
    first_rows = []
    differing: set[str] = set()
    for _, rows in groupby(range(len(texts)), key=lambda row: (texts[row], starts[row] or row)):
        first, *repeats = rows
        first_rows.append(first)
        for row in repeats:
            differing.update(key for key, cells in columns.items() if cells[row] != cells[first])
    if differing.isdisjoint(of_parts) or timing.closing in differing:
        return dict(columns)
    kept = [key for key in columns if key not in differing]
    return {key: [columns[key][row] for row in first_rows] for key in kept}


# Tables in which each row says which tier it belongs to.


def _tier_column(
    columns: Mapping[str, Column], wanted: list[str], meanings: Mapping[str, str]
) -> str | None:
    """Return the column that names each row's tier, or None if all rows are of one tier.

    A column `type` may as well tag words, say as `word` and `nonword`, and so may a column `tier`
    beside a column `word`. Such a column counts only if it has the names of two tiers.
    """
    tier_names = set(map(_singular, ("words", *PART_NAMES, *wanted)))
    described = set(map(plain_name, meanings))
    has_common_text = {"word", "words", *PHONE_NAMES}.isdisjoint(map(plain_name, columns))
    for key, cells in columns.items():
        name = plain_name(key)
        if name not in (*TIER_COLUMNS, "type") or name in described:
            continue
        values = {_singular(cell) for cell in cells if cell}
        if len(values & tier_names) > 1:
            return key
        # Tiers that take their texts from one column can differ only in their rows.
        may_divide = name in TIER_COLUMNS or (len(wanted) > 1 and values & tier_names)
        if may_divide and has_common_text and len(values) > 1:
            return key
    return None


def _chosen_tiers(table: TextTable, tier_column: str, wanted: list[str]) -> dict[str, str]:
    """Return the table's own name for each tier that the settings ask for."""
    from layers_map.settings import ALL_TIERS

    cells = table.columns[tier_column]
    if None in cells:
        raise InputError(f"its column {tier_column} names no tier in row {cells.index(None) + 1}")
    first_spellings: dict[str, str] = {}
    for cell in dict.fromkeys(filter(None, cells)):
        first_spellings.setdefault(_singular(cell), cell)
    own_names = list(first_spellings.values())
    if ALL_TIERS in wanted:
        return {name: name for name in own_names}
    chosen = {}
    for name in wanted:
        fitting = [own for own in own_names if _singular(own) == _singular(name)]
        # Aligners put the speaker first, as in `Ann - words`.
        fitting = fitting or [own for own in own_names if _ends_in(own, name)]
        if len(fitting) != 1:
            raise InputError(
                f"its column {tier_column} names the tiers {', '.join(own_names[:20])}, and "
                f"{'several' if fitting else 'none'} of them may be {name!r}. Use those names "
                'under tiers, or take them all with tiers = "FILE"'
            )
        chosen[name] = fitting[0]
    return chosen


def _singular(name: str) -> str:
    """Return a tier's name as it is compared, however it was typed."""
    return normalize("NFKC", name).lower().strip(" .").removesuffix("s")


def _ends_in(own_name: str, name: str) -> bool:
    return _singular(plain_name(own_name)).endswith("_" + _singular(plain_name(name)))


def _rows_with(table: TextTable, column: str, value: str) -> TextTable:
    """Return a table of the rows that have this tier's name in this column."""
    cells = table.columns[column]
    spellings = {cell for cell in set(cells) if cell and _singular(cell) == _singular(value)}
    rows = [row for row, cell in enumerate(cells) if cell in spellings]
    columns = {key: [cells[row] for row in rows] for key, cells in table.columns.items()}
    return TextTable(columns, table.header)


# TextGrids.


def _textgrid_tiers(text: str, wanted: list[str]) -> list[Tier]:
    """Return all tiers of a TextGrid, without their empty intervals."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    try:
        grid = parseTextgridStr(TIME_LINE.sub(_plain_time, text) + "\n", includeEmptyIntervals=True)
    except (PraatioException, ValueError, LookupError, TypeError, AttributeError):
        raise InputError("it is not a TextGrid as Praat saves one as text") from None
    declared = sum(int(long or short) for long, short in DECLARED_SIZE.findall(text))
    if declared > sum(len(tier["entries"]) for tier in grid["tiers"]):
        raise InputError("it has fewer intervals than it declares, so it is cut off or damaged")
    tiers: dict[str, Tier] = {}
    for number, tier in enumerate(grid["tiers"], 1):
        own_name = tier["name"].strip() or f"tier{number}"
        name = _name_for(own_name, wanted, is_alone=len(grid["tiers"]) == 1)
        name = unused(name, tiers.__contains__)
        entries = [entry for entry in tier["entries"] if entry.label]
        columns: dict[str, Column] = {
            "label": [entry.label for entry in entries],
            "onset": [str(entry[0]) for entry in entries],
            "end": [str(entry[-2]) for entry in entries],  # A point ends where it starts.
        }
        has_words = is_word_tier(name) or is_word_tier(own_name)
        tiers[name] = Tier(name, columns, "label", Timing("onset", end="end"), has_words)
    return list(tiers.values())


def _plain_time(line: re.Match[str]) -> str:
    """Return a time of the long form as praatio reads it, which knows no exponent and no sign."""
    if line["seconds"].count(".") > 1:
        raise ValueError("it is no number")
    seconds = Decimal(line["seconds"])
    if seconds < 0:
        raise InputError("it has a time below 0. In Praat, shift its times to start at 0")
    return line["key"].replace("time", "number") + format(seconds, "f")


def _name_for(own_name: str, wanted: list[str], *, is_alone: bool) -> str:
    """Return the settings' name for a tier, such as `words` for `word`, or else its own."""
    from layers_map.settings import ALL_TIERS

    for name in wanted:
        is_same = _singular(name) == _singular(own_name)
        if name != ALL_TIERS and (is_same or is_alone):
            return name
    return own_name
