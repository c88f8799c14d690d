"""Bytes, text and numbers as headers hold them. A ValueError's message reaches the user."""

import gzip
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import Any, BinaryIO

from layers_map.errors import LayersMapError, one_line

MAX_CHANNELS = 65_535


def cause_of(error: Exception) -> str:
    """A library's message, on one short line."""
    return one_line(error) or type(error).__name__


@contextmanager
def library() -> Iterator[None]:
    """Around h5py or Pillow, which meet a damaged file with errors of every type."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about EXIF data, which we do not use
            yield
    except LayersMapError:
        raise
    except Exception as error:
        raise ValueError(cause_of(error)) from error


def check_channel_count(count: int) -> None:
    if count > MAX_CHANNELS:
        raise ValueError(f"it states more than {MAX_CHANNELS:,} channels")


def take(file: BinaryIO, count: int) -> bytes:
    if count < 0:
        raise ValueError("it states a negative length")
    content = file.read(count)
    if len(content) < count:
        raise ValueError("the file is truncated")
    return content


def unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, take(file, struct.calcsize(layout)))


def start_of(file: BinaryIO, count: int) -> tuple[bytes, bool]:
    """Up to `count` bytes, and whether they were gzipped: the content decides, not the name."""
    start = file.read(count)
    if start[:2] != b"\x1f\x8b":
        return start, False
    file.seek(0)
    with gzip.GzipFile(fileobj=file) as inflated:
        return inflated.read(count), True


def decode(raw: bytes) -> str:
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def text(raw: bytes) -> str:
    """A fixed-width field, padded with spaces or ended by a zero byte."""
    return decode(raw.partition(b"\0")[0]).strip()


def number(written: str, what: str) -> Fraction:
    """Decimal text, exactly. Some writers use their locale's decimal comma."""
    try:
        value = Decimal(written.replace(",", "."))
    except InvalidOperation:
        raise ValueError(f"{what} is not a number") from None
    if not value.is_finite() or abs(value.adjusted()) > 30 or len(written) > 64:
        raise ValueError(f"{what} is out of range")
    return Fraction(value)


def whole(written: str, what: str, least: int = 0) -> int:
    value = int(written) if written.isdecimal() else number(written, what)
    if value.denominator != 1 or value < least:
        raise ValueError(f"{what} is not a whole number of {least} or more")
    return int(value)


def hertz(value: float) -> Fraction:
    """A rate that was stored as a double, by its shortest decimal."""
    if not value > 0:
        raise ValueError("the sampling rate is not positive")
    return number(repr(float(value)), "the sampling rate")


def scaled(value: float, factor: int, *, single: bool) -> int | None:
    """A float's shortest decimal times a factor, so that float32 2.2 mm is 2,200,000 nm.

    None for what is no length or duration: zero, NaN, or more than a record can hold.
    """
    if not math.isfinite(value) or not 0 < value * factor < 2**53:
        return None
    written = repr(value)
    if single:
        stored = struct.pack("f", value)
        candidates = (f"{value:.{digits}e}" for digits in range(9))
        written = next(c for c in candidates if struct.pack("f", float(c)) == stored)
    return round(Fraction(written) * factor) or None
