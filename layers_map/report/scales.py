"""Axes, and quantities as a person reads them. Times are in seconds."""

import re
from collections.abc import Iterator
from math import ceil, floor, log10
from typing import NamedTuple

TIME_UNITS = (("d", 86_400, 4), ("h", 3600, 3), ("min", 60, 5), ("s", 1, 1), ("ms", 1e-3, 0))


def round_step(least: float) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that is at least this."""
    power = 10.0 ** floor(log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _unit(seconds: float) -> tuple[str, float]:
    return next((name, size) for name, size, least in TIME_UNITS if abs(seconds) >= size * least)


def duration(seconds: float) -> str:
    name, size = _unit(seconds or 1)
    number = seconds / size
    return f"{number:,.0f} {name}" if abs(number) >= 100 else f"{number:.3g} {name}"


def size(count: int) -> str:
    if not count:
        return ""
    power = min(5, (len(str(count)) - 1) // 3)
    return f"{count / 1000**power:.{1 if power else 0}f} {' kMGTP'[power].strip()}B"


def natural(text: str) -> str:
    """A sort key that puts 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text)


class Axis(NamedTuple):
    first: float
    last: float
    width: int  # pixels

    @classmethod
    def over(cls, first: float, last: float, width: int) -> "Axis":
        return cls(first, last if last > first else first + 1, width)

    def x(self, seconds: float) -> int:
        share = (seconds - self.first) / (self.last - self.first)
        return 0 if share < 0 else self.width if share > 1 else round(share * self.width)

    def ticks(self) -> Iterator[tuple[int, str]]:
        name, unit = _unit(self.last - self.first)
        step = round_step((self.last - self.first) / unit / 8)
        for n in range(ceil(self.first / unit / step), floor(self.last / unit / step) + 1):
            yield self.x(n * step * unit), f"{n * step:,.10g} {name}"
