"""What the text of an age gives away beyond the typed age, which is capped and in whole months."""

import re
from fractions import Fraction
from functools import lru_cache

import msgspec

from layers_map.mapping.subjects import AGE_CAP_MONTHS, HUMAN, MONTHS_IN, age_unit
from layers_map.mapping.units import fraction
from layers_map.patterns import lazy_pattern
from layers_map.privacy.identifiers import words_of

NUMBER = lazy_pattern(r"\d+(?:\.\d+)?")
IN_DAYS = lazy_pattern(r"\d *d", re.IGNORECASE)
IN_WEEKS = lazy_pattern(r"\d *w", re.IGNORECASE)
IN_MONTHS = lazy_pattern(r"\d *m", re.IGNORECASE)
AGE_WORDS = frozenset({"age", "ages", "alter", "edad", "leeftijd"})
# With any other word, as in `stimulus_age` or `age_of_acquisition`, it is not the participant's.
WORDS_BESIDE_AGE = frozenset(
    {"participant", "subject", "subj", "sub", "patient", "child", "at", "in", "scan", "session"}
    | {"test", "visit", "mri", "eeg", "meg", "recording", "exact", "decimal", "current", "acq"}
)
DECIMAL_COMMA = lazy_pattern(r"(\d{1,3}),(\d{1,20})")
MAX_YEARS_BETWEEN_VISITS = 10
A_WORD = lazy_pattern("[A-Za-z]{2}")
# Without a stated species, an age in days below this is more often an animal's than a child's.
LEAST_HUMAN_MONTHS = 36


class StatedAge(msgspec.Struct, frozen=True):
    """An age as the source states it."""

    text: str
    months: Fraction | int  # what the reader made of the text, or 0
    species: str | None  # its slug
    unit: str = ""  # of a bare number, if the source states one
    is_exact: bool = False  # `months` is all that the text says, as for an ISO 8601 duration.
    is_cell: bool = False  # It stands in a table's column, and not under a key.

    @property
    def is_above_the_cap(self) -> bool:
        """Whether the text tells an age that is rare enough to single a person out."""
        if self.is_exact:
            return self.months > AGE_CAP_MONTHS
        return reveals_old_age(self.text, self.unit or "year")

    @property
    def gives_the_birthday(self) -> bool:
        """Whether it is in days and may be a person's, so that a session's date gives theirs."""
        is_bare_days = self.unit == "day" and not A_WORD.search(self.text)
        if not is_bare_days and not IN_DAYS.search(self.text):
            return False
        return self.species == HUMAN or self.months >= LEAST_HUMAN_MONTHS

    @property
    def is_finer_than_a_month(self) -> bool:
        """Whether it may be a person's, and is in weeks or has too many decimals."""
        if self.species != HUMAN and self.months < LEAST_HUMAN_MONTHS:
            return False
        if IN_WEEKS.search(self.text) or self.unit == "week":
            return True
        months_in_unit = 1 if self.unit == "month" or IN_MONTHS.search(self.text) else 12
        for digits in NUMBER.findall(_with_decimal_point(self.text)):
            decimals = len(digits.partition(".")[2].rstrip("0"))
            is_whole_months = (Fraction(digits) * months_in_unit).denominator == 1
            if 10**decimals > months_in_unit and not is_whole_months:
                return True
        return False


def _with_decimal_point(text: str) -> str:
    """Return `36,742` as `36.742`. A list of ages, such as `22,23`, stays as it is."""
    match = DECIMAL_COMMA.fullmatch(text)
    if match and not 0 <= int(match[2]) - int(match[1]) <= MAX_YEARS_BETWEEN_VISITS:
        return f"{match[1]}.{match[2]}"
    return text


def age_in_column(name: str, text: str) -> StatedAge | None:
    """Return a person's cell as an age, if its column is named like `participant_age_years`."""
    unit = age_unit_in(name)
    if unit is None:
        return None
    return StatedAge(text, 0, HUMAN, unit, is_cell=True)


@lru_cache(maxsize=4096)
def age_unit_in(name: str) -> str | None:
    """Return the unit of a column that holds the participant's age, and otherwise None."""
    words = words_of(name)
    units = [unit for unit in map(age_unit, words) if unit]
    others = [word for word in words if not age_unit(word)]
    if AGE_WORDS.isdisjoint(others) or not (AGE_WORDS | WORDS_BESIDE_AGE).issuperset(others):
        return None
    return units[0] if units else "year"


def reveals_old_age(text: str, unit: str = "year") -> bool:
    """Say whether any number in an age's text, a range's or a list's too, is above the cap."""
    numbers = [fraction(text)]
    if numbers[0] is None:
        numbers = [fraction(digits) for digits in NUMBER.findall(text)]
    return any(number is None or number * MONTHS_IN[unit] > AGE_CAP_MONTHS for number in numbers)
