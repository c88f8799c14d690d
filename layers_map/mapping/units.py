"""Exact arithmetic between a source's decimal numbers and the lexicons' integer units."""

import re
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from fractions import Fraction
from typing import Any

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)  # for products and sums only
NUMBER = re.compile(r"[-+]?(?:\d{1,40}(?:\.\d{0,80})?|\.\d{1,80})(?:[eE][-+]?\d{1,3})?", re.ASCII)
TYPESET = str.maketrans(
    "−－．０１２３４５６７８９", "--.0123456789"
)  # a true minus; full-width forms
NANOS = 10**9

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
PREFIXES = {"kilo": "k", "mega": "M", "centi": "c", "milli": "m", "micro": "u", "nano": "n", "": ""}
BASES = {
    **dict.fromkeys(("second", "sec"), "s"),
    **dict.fromkeys(("meter", "metre"), "m"),
    **dict.fromkeys(("ohm", "ω"), "Ohm"),
    "hertz": "Hz",
    "hz": "Hz",
    "gram": "g",
    "degree": "deg",
}
SPELLINGS = {
    **{unit.lower(): unit for unit in QUANTITY_OF if unit not in ("MOhm", "mOhm", "mHz")},
    **{word + base: p + unit for word, p in PREFIXES.items() for base, unit in BASES.items()},
    "msec": "ms",
    "usec": "us",
    "micron": "um",
    "kω": "kOhm",
    "mm2": "mm^2",
    "cm2": "cm^2",
}


def unit_named(text: Any, like: str) -> str | None:
    """The unit that a text spells, if it measures the same quantity as `like`."""
    if not isinstance(text, str):
        return None
    text = text.strip().replace("µ", "u").replace("μ", "u").replace("²", "^2").replace("**", "^")
    folded = text.lower().replace(" ", "")
    symbol = text.replace("Ω", "Ohm").replace("\u2126", "Ohm")
    for unit in (symbol, SPELLINGS.get(folded), SPELLINGS.get(folded.removesuffix("s"))):
        if unit in QUANTITY_OF[like]:
            return unit
    return None


def power(unit: str, target: str) -> int:
    """The power of ten that turns a number in `unit` into one in `target`."""
    quantity = QUANTITY_OF[target]
    return quantity[unit] - quantity[target]


def decimal(value: Any) -> Decimal | None:
    """A finite number, from JSON or from text. A float counts as its shortest decimal."""
    if isinstance(value, Decimal):
        return value if value.is_finite() else None
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        return None
    text = str(value).strip()
    text = text if text.isascii() else text.translate(TYPESET)
    return Decimal(text) if NUMBER.fullmatch(text) else None


def fraction(value: Any) -> Fraction | None:
    number = decimal(value)
    return None if number is None else Fraction(number)


def to_integer(value: Any, exponent: int) -> int | None:
    """value × 10^exponent, rounded half to even."""
    number = decimal(value)
    return None if number is None else round(number.scaleb(exponent, EXACT))


def to_number(integer: int, exponent: int) -> int | float:
    """integer ÷ 10^exponent, as JSON holds it."""
    number = Decimal(integer).scaleb(-exponent, EXACT)
    return int(number) if number == number.to_integral_value() else float(number)


def to_digits(integer: int, exponent: int) -> str:
    """integer ÷ 10^exponent, as exact text. The exponent is not negative."""
    whole, part = divmod(abs(integer), 10**exponent)
    digits = f"{whole}.{str(part).zfill(exponent).rstrip('0')}" if part else str(whole)
    return f"-{digits}" if integer < 0 else digits
