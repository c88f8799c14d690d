"""The header parsers read bytes, text and numbers with these functions.

A damaged field raises a ValueError, whose message reaches the user.
"""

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
GZIP_MAGIC = b"\x1f\x8b"


def cause_of(error: Exception) -> str:
    """Return a library's error message on one short line."""
    return one_line(error) or type(error).__name__


@contextmanager
def library_errors() -> Iterator[None]:
    """Turn errors into ValueErrors, since h5py and Pillow meet damage with errors of any type."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about EXIF data, which we do not use
            yield
    except LayersMapError:
        raise
    except Exception as error:
        raise ValueError(cause_of(error)) from error


def check_channel_count(count: int) -> None:
    """Refuse a number of channels that only a damaged header would state."""
    if count > MAX_CHANNELS:
        raise ValueError(f"it states more than {MAX_CHANNELS:,} channels")


def read_exactly(file: BinaryIO, count: int) -> bytes:
    """Return the next `count` bytes, or raise a ValueError if the file ends before them."""
    if count < 0:
        raise ValueError("it states a negative length")
    content = file.read(count)
    if len(content) < count:
        raise ValueError("the file is truncated")
    return content


def unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    """Read the next fields of a file. `layout` is a format of the `struct` module."""
    return struct.unpack(layout, read_exactly(file, struct.calcsize(layout)))


def read_start(file: BinaryIO, count: int) -> tuple[bytes, bool]:
    """Return up to `count` bytes from a file's start, and whether they had to be gunzipped.

    The content decides whether a file is gzipped, whatever its name says.
    """
    import gzip

    start = file.read(count)
    if not start.startswith(GZIP_MAGIC):
        return start, False
    file.seek(0)
    with gzip.GzipFile(fileobj=file) as inflated:
        return inflated.read(count), True


def decode(raw: bytes) -> str:
    """Decode text as UTF-8 if it is that, and otherwise as Windows-1252."""
    try:
        return raw.decode("utf-8-sig")
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")


def field_text(raw: bytes) -> str:
    """Return the text of a fixed-width field that is padded with spaces or ends at a zero byte."""
    return decode(raw.partition(b"\0")[0]).strip()


def parse_decimal(written: str, what: str) -> Fraction:
    """Parse a decimal number exactly. `what` names the field in an error's message."""
    try:
        value = Decimal(written.replace(",", "."))  # some writers use their locale's comma
    except InvalidOperation:
        raise ValueError(f"{what} is not a number") from None
    if not value.is_finite() or abs(value.adjusted()) > 30 or len(written) > 64:
        raise ValueError(f"{what} is out of range")
    return Fraction(value)


def parse_integer(written: str, what: str, least: int = 0) -> int:
    """Parse a whole number, which may be written as 3.0. `what` names the field in errors."""
    value = int(written) if written.isdecimal() else parse_decimal(written, what)
    if value.denominator != 1 or value < least:
        raise ValueError(f"{what} is not a whole number of {least} or more")
    return int(value)


def exact_rate(hertz: float) -> Fraction:
    """Return a sampling rate that was stored as a double, as the shortest decimal that gives it."""
    if not hertz > 0:
        raise ValueError("the sampling rate is not positive")
    return parse_decimal(repr(float(hertz)), "the sampling rate")


def in_whole_units(value: float, factor: int, *, is_float32: bool) -> int | None:
    """Multiply a stored length or duration by a factor, and round it to a whole number.

    The value counts as its shortest decimal, so that a float32 of 2.2 mm gives 2,200,000 nm.
    The result is None for zero or less, for NaN, and for more than a record can hold.
    """
    if not math.isfinite(value) or not 0 < value * factor < 2**53:
        return None
    written = _shortest_float32(value) if is_float32 else repr(value)
    return round(Fraction(written) * factor) or None


def _shortest_float32(value: float) -> str:
    """Return the decimal with the fewest digits that gives the same float32 as `value`."""
    stored = struct.pack("f", value)
    for decimals in range(8):
        written = f"{value:.{decimals}e}"
        if struct.pack("f", float(written)) == stored:
            return written
    return f"{value:.8e}"  # nine digits tell any two float32 values apart
