"""Exact arithmetic between a source's decimal numbers and the lexicons' integer units."""

import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from layers_map.patterns import lazy_pattern

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)  # for products and sums only
NUMBER = lazy_pattern(r"[-+]?(?:\d{1,40}(?:\.\d{0,80})?|\.\d{1,80})(?:[eE][-+]?\d{1,3})?", re.ASCII)
# Word processors and some keyboards write a true minus sign, or full-width characters.
TYPESET_TO_ASCII = str.maketrans("−－．０１２３４５６７８９", "--.0123456789")
NANOS = 10**9  # nanoseconds in a second

# Each quantity's units, as powers of ten of the first.
QUANTITIES = (
    {"s": 0, "ms": -3, "us": -6, "ns": -9},
    {"Hz": 0, "kHz": 3, "mHz": -3},
    {"m": 0, "cm": -2, "mm": -3, "um": -6, "nm": -9, "pm": -12},
    {"m^2": 0, "cm^2": -4, "mm^2": -6, "um^2": -12},
    {"Ohm": 0, "kOhm": 3, "MOhm": 6, "mOhm": -3},
    {"deg": 0, "udeg": -6},
    {"g": 0, "kg": 3, "mg": -3},
)
QUANTITY_OF = {unit: quantity for quantity in QUANTITIES for unit in quantity}
# The words in which units are written out, each with its symbol.
PREFIXES = {"kilo": "k", "mega": "M", "centi": "c", "milli": "m", "micro": "u", "nano": "n", "": ""}
BASES = {
    "second": "s",
    "sec": "s",
    "meter": "m",
    "metre": "m",
    "ohm": "Ohm",
    "ω": "Ohm",
    "hertz": "Hz",
    "hz": "Hz",
    "gram": "g",
    "degree": "deg",
}
IRREGULAR_SPELLINGS = {
    "msec": "ms",
    "usec": "us",
    "micron": "um",
    "kω": "kOhm",
    "mm2": "mm^2",
    "cm2": "cm^2",
}
CASE_SENSITIVE = ("MOhm", "mOhm", "mHz")  # only the case tells mega from milli


def _lower_case_spellings() -> dict[str, str]:
    """List the ways in which a unit is written, in lower case, each with the unit's symbol."""
    spellings = {unit.lower(): unit for unit in QUANTITY_OF if unit not in CASE_SENSITIVE}
    for prefix_word, prefix_symbol in PREFIXES.items():
        for base_word, base_symbol in BASES.items():
            spellings[prefix_word + base_word] = prefix_symbol + base_symbol
    return spellings | IRREGULAR_SPELLINGS


SPELLINGS = _lower_case_spellings()


def unit_named(text: Any, like: str) -> str | None:
    """Return the symbol of the unit that a text spells: "ms" for "Milliseconds".

    The result is None unless that unit measures the same quantity as the unit `like`.
    """
    if not isinstance(text, str):
        return None
    text = text.strip()
    text = text.replace("µ", "u").replace("μ", "u")  # the micro sign, and the Greek letter
    text = text.replace("²", "^2").replace("**", "^")
    symbol = text.replace("Ω", "Ohm").replace("\u2126", "Ohm")  # the Greek letter, and the sign
    word = text.lower().replace(" ", "")
    singular = word if word in SPELLINGS else word.removesuffix("s")  # "ms" is no plural of "m".
    for unit in (symbol, SPELLINGS.get(word), SPELLINGS.get(singular)):
        if unit in QUANTITY_OF[like]:
            return unit
    return None


def power(unit: str, target: str) -> int:
    """Return the power of ten that turns a number in `unit` into one in `target`."""
    quantity = QUANTITY_OF[target]
    return quantity[unit] - quantity[target]


def decimal(value: Any) -> Decimal | None:
    """Read a number or its text as a Decimal. Anything but a finite number gives None.

    A float counts as its shortest decimal, so 0.1 is exactly one tenth.
    """
    if isinstance(value, str):
        return _decimal_in(value)
    if isinstance(value, Decimal):
        if not value.is_finite():
            return None
        return value
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        return None
    return _decimal_in(str(value))


@lru_cache(maxsize=8192)  # A cell is read to be typed, checked, remarked on and fingerprinted.
def _decimal_in(text: str) -> Decimal | None:
    text = text.strip()
    if not text.isascii():
        text = text.translate(TYPESET_TO_ASCII)
    if not NUMBER.fullmatch(text):
        return None
    return Decimal(text)


def fraction(value: Any) -> Fraction | None:
    """Read a number or its text as a Fraction. Anything but a finite number gives None."""
    number = decimal(value)
    if number is None:
        return None
    return Fraction(number)


def to_integer(value: Any, exponent: int) -> int | None:
    """Return value × 10^exponent, rounded half to even, or None if the value is no number."""
    if type(value) in (str, int, float):
        return _remembered_integer(value, exponent)
    return _rounded(value, exponent)


def _rounded(value: Any, exponent: int) -> int | None:
    number = decimal(value)
    if number is None:
        return None
    return round(number.scaleb(exponent, EXACT))


# The sidecars of a dataset repeat their numbers, such as the times of a volume's slices.
_remembered_integer = lru_cache(maxsize=4096, typed=True)(_rounded)


def to_number(integer: int, exponent: int) -> int | float:
    """Return integer ÷ 10^exponent for JSON: as an int if it is whole, or else as a float."""
    if exponent <= 0:
        return integer * int(10**-exponent)
    unit: int = 10**exponent
    return integer / unit if integer % unit else integer // unit


def to_digits(integer: int, exponent: int) -> str:
    """Write integer ÷ 10^exponent as exact decimal text. The exponent must not be negative."""
    whole, remainder = divmod(abs(integer), 10**exponent)
    digits = str(whole)
    if remainder:
        digits += "." + str(remainder).zfill(exponent).rstrip("0")
    if integer < 0:
        return "-" + digits
    return digits
