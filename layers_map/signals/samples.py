"""Continuous samples on their way from one format to another, a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLOCK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class SampleChannel:
    """One column of samples: ``stored * scale + offset`` is the value in ``unit``.

    Voltages have the unit ``V``, whatever they are stored in: microvolts have a scale of 1e-6.
    Any other unit is spelt as the source spells it, and is ``None`` when unknown.
    """

    name: str
    unit: str | None = "V"
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class Samples:
    """A recording whose samples stay on disk until they are asked for.

    ``blocks()`` yields arrays of stored values shaped (samples, channels), in order, ``count``
    rows in all. ``timestamps`` is set only when sample ``i`` was not taken ``i / rate`` seconds
    into the recording. It then yields ``count`` float64 seconds in all, on the clock of the
    recording's events, in blocks of its own size. Both can be called more than once.
    """

    channels: tuple[SampleChannel, ...]
    rate: Fraction  # Hz; the nominal rate when there are timestamps
    count: int
    dtype: str  # numpy's name for the stored values
    blocks: Callable[[], Iterator[NDArray[Any]]]
    timestamps: Callable[[], Iterator[NDArray[Any]]] | None = None


def block_rows(channel_count: int) -> int:
    """How many samples of this many channels make a block, counted as float64."""
    return max(1, BLOCK_BYTES // (8 * max(1, channel_count)))
