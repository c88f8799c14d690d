"""The columns of a source's table that say when each event is: to a span's fields, and back.

A span holds nanoseconds. A cell that those do not give back, such as one with finer digits, is kept
as residue, and is used again for as long as it still converts to the span's time.
"""

import re
from collections.abc import Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache, cached_property, lru_cache
from itertools import repeat
from math import gcd, isfinite
from operator import add, sub, truediv
from typing import Any, NamedTuple, cast

import msgspec

from layers_map.mapping.rows import Column, Columns, in_slices, is_complete, is_empty, row_count
from layers_map.mapping.units import EXACT, NANOS, NUMBER, decimal, power, to_digits
from layers_map.model.clock import Clock, Nanos
from layers_map.records.formats import MAX_INTEGER

FLOAT_PLACES = 30  # more than a program prints of a float
# The shape of a text has a zero for each digit, and a question mark for what no decimal has.
SHAPES = bytes(
    48 if byte in b"0123456789" else byte if byte in b"-.," else 63 for byte in range(256)
)
_INTEGERS = msgspec.json.Decoder(list[int], strict=False)  # It also takes a whole float.
_FLOATS = msgspec.json.Decoder(list[float])
_DECIMALS = msgspec.json.Decoder(list[Decimal])
SAMPLES = "samples"  # as a unit: samples of the recording, counted from 0
Integers = Sequence[int | None]
Scale = int | Fraction  # the nanoseconds in a unit: a power of ten, or for samples the step itself


class Timing(msgspec.Struct, frozen=True, dict=True):
    """The names of the columns that place an event. A table has a duration, an end or neither."""

    onset: str
    duration: str | None = None
    end: str | None = None
    onset_unit: str = "s"  # of the end too
    duration_unit: str = "s"
    sample: str | None = None  # a column that is residue only where it is not the start sample
    rate: Fraction = Fraction(1)  # Hz; for a column whose unit is samples

    @cached_property
    def onset_scale(self) -> Scale:
        return self._scale(self.onset_unit)

    @cached_property
    def duration_scale(self) -> Scale:
        return self._scale(self.duration_unit)

    def _scale(self, unit: str) -> Scale:
        return NANOS / self.rate if unit == SAMPLES else power(unit, "ns")

    @property
    def closing(self) -> str | None:
        """The name of the column that says when an event is over: its duration or its end."""
        return self.duration or self.end


class SpanColumns(NamedTuple):
    """What the time columns of a table become."""

    fields: dict[str, Integers]  # by the name that a signal span's field has in JSON
    residue: dict[str, Column]  # of each time column, the cells that the span does not give back


def exact_nanos(cells: Column, unit: str) -> list[Nanos | None]:
    """Return each cell in nanoseconds: None if it is no number, or too large for a record."""
    times = _column_nanos(cells, power(unit, "ns"))
    return [_whole_if_possible(time) if type(time) is Decimal else time for time in times]


def onsets_of(columns: Columns, timing: Timing) -> list[Nanos | None]:
    """Return the onsets of a table in nanoseconds."""
    return _column_nanos(columns.get(timing.onset, ()), timing.onset_scale)


def number_range(cells: Column) -> tuple[float, float] | None:
    """Return roughly the least and the greatest of a column, if all its cells are numbers."""
    extremes: list[float] = []
    for some in in_slices(cells):
        numbers = _floats(some)
        if not numbers or not isfinite(sum(numbers)):
            return None
        extremes += min(numbers), max(numbers)
    return (min(extremes), max(extremes)) if extremes else None


def _floats(cells: Column) -> list[float] | None:
    """Return cells as floats, if all are numbers."""
    if not all(cells):
        return None
    texts = cast("Sequence[str]", cells)
    try:
        numbers = _FLOATS.decode(f"[{','.join(texts)}]")
    except (msgspec.DecodeError, UnicodeEncodeError):
        numbers = []
    if len(numbers) != len(texts):  # JSON has no numbers such as .5 and 07.
        try:
            numbers = list(map(float, texts))
        except ValueError:
            return None
    return numbers


def nanos_in(scale: Scale) -> float:
    """Return roughly how many nanoseconds a unit has."""
    return float(scale) if isinstance(scale, Fraction) else 10.0**scale


def _column_nanos(cells: Column, scale: Scale) -> list[Nanos | None]:
    """Return each cell in nanoseconds. A whole number of them may be a Decimal too."""
    if is_empty(cells):
        return [None] * len(cells)
    is_filled = all(cells)
    texts = cast("Sequence[str]", cells) if is_filled else list(filter(None, cells))
    times = _plain_nanos(texts, scale) if isinstance(scale, int) else None
    if times is None:
        known = {text: _nanos(text, scale) for text in set(cells)}
        return list(map(known.__getitem__, cells))
    if is_filled:
        return times
    remaining = iter(times)
    return [next(remaining) if text else None for text in cells]


def _plain_nanos(texts: Sequence[str], exponent: int) -> list[Any] | None:
    """Convert a whole column in one call, if it has only decimals that a record can hold."""
    joined = ",".join(texts)
    shape = joined.encode(errors="replace").translate(SHAPES)
    if b"?" in shape or b"." + b"0" * (FLOAT_PLACES + 1) in shape:
        return None
    listed = f"[{joined.replace(',', f'e{exponent},')}e{exponent}]"
    is_finer = b"." + b"0" * (exponent + 1) in shape and _finer_digit(exponent).search(joined)
    try:  # A float holds every whole number up to MAX_INTEGER.
        times: list[Any] = (_DECIMALS if is_finer else _INTEGERS).decode(listed)
    except msgspec.DecodeError:  # JSON has no numbers such as .5 and 07.
        return None
    if len(times) != len(texts) or max(times) > MAX_INTEGER or min(times) < -MAX_INTEGER:
        return None
    return times


def to_spans(columns: Columns, timing: Timing, clock: Clock) -> SpanColumns:
    """Convert a table's time columns: to nanoseconds, and to any samples and volumes."""
    unknown = [None] * row_count(columns)
    closing = timing.closing or ""
    onset_cells, closing_cells = columns.get(timing.onset, unknown), columns.get(closing, unknown)
    exact_starts = _column_nanos(onset_cells, timing.onset_scale)
    closings = _closings(closing_cells, timing)
    exact_ends = _ends(exact_starts, closings, timing)
    starts = _rounded(exact_starts)
    ends = starts if exact_ends is exact_starts else _rounded(exact_ends)
    fields = {"startNanos": starts, "endingNanos": ends}
    residue: dict[str, Column] = {timing.onset: unknown, closing: unknown}
    if clock.has_samples:
        fields["startSample"], fields["endSample"] = clock.sample_ranges(exact_starts, exact_ends)
        if timing.sample and timing.sample in columns:
            residue[timing.sample] = _sample_residue(columns[timing.sample], fields["startSample"])
    if clock.has_volumes:
        volumes = list(map(clock.volumes, starts, ends))
        fields["volumeIndexStart"] = [first for first, _ in volumes]
        fields["volumeIndexEnd"] = [after for _, after in volumes]
    are_whole = starts is exact_starts and ends is exact_ends
    if starts is not exact_starts or not is_complete(starts):
        residue[timing.onset] = _not_given_back(onset_cells, exact_starts, starts)
    if not is_empty(closing_cells) and not (are_whole and is_complete(ends)):
        typed = lengths(starts, ends) if timing.duration else ends
        residue[closing] = _not_given_back(closing_cells, closings, typed)
    return SpanColumns(fields, residue)


def from_spans(
    starts: Integers, ends: Integers, start_samples: Integers, residue: Columns, timing: Timing
) -> dict[str, Column]:
    """Return a table's time columns, from its events' times and whatever residue still holds."""
    unknown = [None] * len(starts)
    scale = timing.onset_scale
    onset_cells = to_cells(starts, scale)
    exact_starts: list[Nanos | None] = list(starts)
    for row, text in enumerate(residue.get(timing.onset, ())):
        if text is not None:
            exact = _nanos(text, scale)
            if starts[row] == (None if exact is None else round(exact)):
                onset_cells[row], exact_starts[row] = text, exact
    columns: dict[str, Column] = {timing.onset: onset_cells}
    if timing.closing:
        closing_cells = _closing_cells(starts, ends, timing)
        for row, text in enumerate(residue.get(timing.closing, ())):
            if text is not None and _still_closes(text, exact_starts[row], ends[row], timing):
                closing_cells[row] = text
        columns[timing.closing] = closing_cells
    if timing.sample:
        counted = to_cells(start_samples, 0)
        pairs = zip(residue.get(timing.sample, unknown), counted, strict=True)
        columns[timing.sample] = [sample if text is None else text for text, sample in pairs]
    return columns


def later_by(cells: Column, seconds: int | Decimal) -> list[str | None]:
    """Return a column of seconds with every number this much later. The arithmetic is exact."""
    moved = list(cells)
    for row, text in enumerate(cells):
        number = decimal(text) if text and NUMBER.fullmatch(text) else None
        if number is not None:
            moved[row] = f"{EXACT.add(number, seconds):f}"
    return moved


def lengths(starts: Integers, ends: Integers) -> list[int | None]:
    """Return how long each event lasts, in the unit of its start and its end."""
    if all(starts) and all(ends):
        return list(map(sub, ends, starts))
    pairs = zip(starts, ends, strict=True)
    return [None if start is None or end is None else end - start for start, end in pairs]


@cache
def _finer_digit(places: int) -> re.Pattern[str]:
    """Return the pattern of a digit other than 0 after so many decimal places."""
    return re.compile(rf"\.[0-9]{{{places}}}0*+[1-9]")


def _whole_if_possible(nanos: Decimal) -> Nanos:
    whole = int(nanos)
    return whole if whole == nanos else nanos


def _nanos(text: str | None, scale: Scale) -> Nanos | None:
    number = decimal(text)
    if number is None:
        return None
    if isinstance(scale, Fraction):
        return _nanos_of_samples(number, scale)
    nanos = number.scaleb(scale, EXACT)
    if not -MAX_INTEGER <= nanos <= MAX_INTEGER:
        return None
    return _whole_if_possible(nanos)


def _nanos_of_samples(samples: Decimal, step: Fraction) -> Nanos | None:
    """Return so many samples in nanoseconds: whole ones, if those give the number back."""
    if not -MAX_INTEGER <= samples <= MAX_INTEGER:
        return None
    nanos = samples * step.numerator / step.denominator
    if abs(nanos) > MAX_INTEGER:
        return None
    if Decimal(_samples_text(round(nanos), step)) == samples:
        return round(nanos)
    return nanos


def _samples_text(nanos: int, step: Fraction) -> str:
    """Return the number of samples with the fewest digits that lasts so many nanoseconds."""
    places = 0
    while abs(round(nanos / step, places) * step - nanos) > 1:  # Two rounded times may be 1 off.
        places += 1
    return to_digits(round(nanos / step * 10**places), places)


_duration_nanos = lru_cache(maxsize=4096, typed=True)(_nanos)  # durations repeat; onsets do not


def _end(start: Nanos | None, length: Nanos | None) -> Nanos | None:
    if start is None or length is None or length < 0:
        return None
    end = start + length if type(start) is type(length) is int else EXACT.add(start, length)
    return end if end <= MAX_INTEGER else None


def _closings(cells: Column, timing: Timing) -> list[Nanos | None]:
    """Return the cells of a table's durations, or else of its ends, in nanoseconds."""
    scale = timing.duration_scale if timing.duration else timing.onset_scale
    if cells and cells[0] == cells[-1] and cells.count(cells[0]) == len(cells):
        return [_duration_nanos(cells[0], scale)] * len(cells)
    return _column_nanos(cells, scale)


def _ends(starts: list[Any], closings: list[Any], timing: Timing) -> list[Nanos | None]:
    """Return each event's end, from its duration or from its end as it is stated."""
    if is_empty(closings):
        return closings
    if not timing.duration:
        pairs = zip(starts, closings, strict=True)
        return [
            None if start is None or end is None or end < start else end for start, end in pairs
        ]
    if not any(closings) and closings.count(0) == len(closings):
        return starts
    if is_complete(starts) and is_complete(closings) and min(closings) >= 0:
        with localcontext(EXACT):
            ends = list(map(add, starts, closings))
        if max(ends) <= MAX_INTEGER:
            return ends
    return list(map(_end, starts, closings))


def _rounded(times: list[Any]) -> Integers:
    """Return times in whole nanoseconds. That is the same list if all are integers already."""
    kinds = set(map(type, times))
    if Decimal not in kinds:
        return times
    if kinds == {Decimal}:
        return list(map(Decimal.__round__, times))
    return [None if time is None else round(time) for time in times]


def _sample_residue(cells: Column, samples: Integers) -> Column:
    """Return the cells of a sample column that the start samples do not give back."""
    if all(cells):
        stated = ",".join(cast("Sequence[str]", cells))
        if "n" not in stated and f"[{stated}]" == msgspec.json.encode(samples).decode():
            return [None] * len(cells)
    residue: list[str | None] = []
    for text, sample in zip(cells, samples, strict=True):
        if sample is None:
            residue.append(text)
        elif not text:
            residue.append("n/a")
        else:
            residue.append(None if text.removesuffix(".0") == str(sample) else text)
    return residue


def _not_given_back(cells: Column, exact: Sequence[Nanos | None], typed: Integers) -> Column:
    """Return the cells whose exact values are not those that the typed fields give."""
    rows = zip(cells, exact, typed, strict=True)
    return [None if time is not None and time == stated else text for text, stated, time in rows]


def to_cells(integers: Integers, scale: Scale) -> list[str | None]:
    """Return each integer ÷ 10^scale as exact decimal text, or else as a number of samples."""
    if isinstance(scale, Fraction):
        return [None if nanos is None else _samples_text(nanos, scale) for nanos in integers]
    distinct = set(integers)
    if len(distinct) > 1 and None not in distinct:
        known = cast("Sequence[int]", integers)
        # A float's shortest spelling is that of any decimal of up to 15 digits that gives it.
        greatest = max(max(known), -min(known))
        if greatest < 10**15 or (greatest < 10**16 and gcd(*known) % 10 == 0):
            floats = list(map(truediv, known, repeat(10**scale)))
            listed = f"{msgspec.json.encode(floats).decode()[1:-1]},"
            if "e" not in listed:
                return list(listed.replace(".0,", ",")[:-1].split(","))
    text_of = {n: None if n is None else to_digits(n, scale) for n in distinct}
    return list(map(text_of.__getitem__, integers))


def _closing_cells(starts: Integers, ends: Integers, timing: Timing) -> list[str | None]:
    if timing.duration:
        return to_cells(lengths(starts, ends), timing.duration_scale)
    known = [None if start is None else end for start, end in zip(starts, ends, strict=True)]
    return to_cells(known, timing.onset_scale)


def _still_closes(text: str, start: Nanos | None, end: int | None, timing: Timing) -> bool:
    """Return whether the source's cell of a duration or an end still gives the event's end."""
    if timing.duration:
        stated_end = _end(start, _duration_nanos(text, timing.duration_scale))
    else:
        stated_end = _ends([start], _closings([text], timing), timing)[0]
    if stated_end is None or end is None:
        return stated_end is None and end is None
    # A shifted event keeps a duration finer than a nanosecond, though it may round otherwise.
    slack = 1 if timing.duration else 0
    return abs(round(stated_end) - end) <= slack
