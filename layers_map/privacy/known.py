"""The names and identifiers that a dataset withholds somewhere, to be recognised elsewhere."""

import unicodedata
from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache
from typing import Any

import msgspec

from layers_map.mapping.moments import MONTHS
from layers_map.patterns import lazy_pattern
from layers_map.privacy import withheld as reasons
from layers_map.privacy.identifiers import words_of
from layers_map.privacy.search import NUMBER, ZEROS, Match, outside_addresses
from layers_map.privacy.withheld import Place

# What a key or column holds, by its words in lower case, joined.
NAME_KEY = lazy_pattern(
    r"(?:first|last|full|given|family|middle|maiden|nick|real|sur|fore|vor|nach|patient|pat|pt"
    r"|subject|subj|participant|person|parent|mother|father|child|donor|physician|operator)s?names?"
    r"|^(?:names?|nom|prenom|patient|hisid|experimenters?|operators?|technician|physician)$"
    r"|nameof(?:subject|participant|person)"
)
IDENTIFIER_KEY = lazy_pattern(
    r"mrn|ssn|nhs|medicalrecord|recordnumber|socialsecurity|insurance|passport|phone|^tel$|prolific"
    r"|(?:patient|pat|pt|hospital|case|worker|original|subject|subj)(?:id|number|code)$"
    r"|^dob$|birth(?:date|day)|dateofbirth"
)
VAGUE_KEYS = ("name", "names", "operator", "nom", "patient")  # A sentence has a patient too.
# These words stand in the place of a name, and are nobody's.
PLACEHOLDERS = frozenset(
    {"name", "unknown", "anonymous", "anonymized", "anonymised", "anon", "none", "null", "nan"}
    | {"patient", "subject", "subj", "sub", "participant", "test", "pilot", "phantom", "control"}
    | {"removed", "redacted", "deidentified", "not", "available", "dummy", "empty", "noise"}
    | {"lab", "mri", "eeg", "meg", "ses", "run", "study", "user", "admin", "neuromag", "sample"}
    | {"first", "last", "default", "operator", "mne", "anonymize", "female", "male", "healthy"}
)
NO_NAMES = PLACEHOLDERS | {"the", "and", "von", "van", "der", "prof", "phd", "mrs"}
EDF_DATE = lazy_pattern(r"\d\d-[A-Za-z]{3}-\d{4}")  # Its month would pass for a name.
TOKEN = lazy_pattern(r"[^\W_]+")
PIECE = lazy_pattern(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")  # `AnnSmith01` has three.
SHORTEST_WORD = 3
SHORTEST_IDENTIFIER = 4  # `01` recurs by chance.
SHORTEST_NUMBER = 5  # `1001` is also a sample, a rate and a trigger's code.
# A shorter name must stand alone: "ann" is in "channel", and "001" in a trigger's code.
SHORTEST_INSIDE_A_WORD = 5
SHORTEST_DATE = 6  # Fewer digits would match codes of triggers.
STORED_FORMS = frozenset({"column", "shape"})  # Such an object describes an array of NWB.
MAX_INITIALS = 2
MAX_NAME_LETTERS = 100  # A longer value is prose.
MAX_NAME_WORDS = 6
MAX_JOINED_TOKENS = 4  # An identifier may be written with gaps, as `078-05-1121` is.
UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


class KnownNames(msgspec.Struct):
    """Words of people's names, and whole identifiers. It is false while there are none.

    Letter case and accents do not count, nor do the gaps in an identifier.
    """

    words: set[str] = set()
    identifiers: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.words or self.identifiers)

    def add_name(self, text: str) -> None:
        """Learn each word of a text that names a person."""
        for token in TOKEN.findall(EDF_DATE.sub(" ", text).casefold()):
            if len(token) >= SHORTEST_WORD and token not in NO_NAMES:
                self.words |= {_plain(token), _plain(token.translate(UMLAUTS))}

    def add_identifier(self, text: str) -> None:
        """Learn a text that identifies a person as a whole."""
        joined = _plain("".join(TOKEN.findall(text)))
        shortest = SHORTEST_NUMBER if joined.isdigit() else SHORTEST_IDENTIFIER
        if len(joined) >= shortest and joined not in NO_NAMES:
            self.identifiers.add(joined)

    def add_birth_date(self, born: date) -> None:
        """Learn a date of birth, in the orders and spellings in which people write one."""
        for year in (f"{born.year}", f"{born.year % 100:02d}"):
            for day in (f"{born.day}", f"{born.day:02d}"):
                for month in (f"{born.month}", f"{born.month:02d}", MONTHS[born.month - 1]):
                    spellings = (year + month + day, day + month + year, month + day + year)
                    self.identifiers.update(
                        text for text in spellings if len(text) >= SHORTEST_DATE
                    )

    def add_withheld(self, at: Place, reason: str, value: Any) -> None:
        """Learn the names and identifiers in a withheld value, going by their keys."""
        if not at or reason == reasons.FORM:
            return
        key, is_name, is_identifier = _what_place_holds(tuple(at))
        if is_name and not _names_things(key, reason, value):
            for text in _short_texts(value):
                self.add_name(text)
        elif is_identifier:
            for text in _short_texts(value):
                if any(map(str.isdigit, text)):
                    self.add_identifier(text)
        elif isinstance(value, dict) and not _is_column(value):
            for inner, item in value.items():
                self.add_withheld((f"{key} {inner}",), reason, item)

    def update(self, other: "KnownNames") -> None:
        """Learn all that another has learnt."""
        self.words |= other.words
        self.identifiers |= other.identifiers

    def without(self, public_texts: Iterable[str]) -> "KnownNames":
        """Return those that are in none of the texts that are public on purpose."""
        public = set()
        for text in public_texts:
            tokens = [_plain(token) for token in TOKEN.findall(text)]
            public |= {*tokens, "".join(tokens), "".join(tokens[1:])}  # with and without `sub`
            public |= {_plain(piece) for piece in PIECE.findall(text)}
        return KnownNames(self.words - public, self.identifiers - public)

    def shapes(self) -> "KnownNames":
        """Return the names with a zero for each digit. They are in the shape of a text with one."""
        words = {word.translate(ZEROS) for word in self.words}
        identifiers = {identifier.translate(ZEROS) for identifier in self.identifiers}
        return KnownNames(words, identifiers)

    def are_in(self, text: object) -> bool:
        """Say whether a value is a text that holds one of the names."""
        return isinstance(text, str) and bool(self.matches_in(text))

    def matches_in(self, text: str) -> list[Match]:
        """Return each word of a text that is, or holds, a known name or identifier."""
        if not self or ("." in text and NUMBER.fullmatch(text)):
            return []
        if not self.identifiers and not any(map(self._is_in_token, TOKEN.findall(text))):
            return []  # Most texts end here. Only an identifier can span several tokens.
        tokens = list(TOKEN.finditer(text))
        matches = []
        for position, token in enumerate(tokens):
            if self._is_in_token(token[0]):
                matches.append(Match(*token.span(), reasons.KNOWN))
            if not self.identifiers:
                continue
            joined = _plain(token[0])
            for later in tokens[position + 1 : position + MAX_JOINED_TOKENS]:
                joined += _plain(later[0])
                if joined in self.identifiers:
                    matches.append(Match(token.start(), later.end(), reasons.KNOWN))
        return outside_addresses(text, matches)

    def _is_in_token(self, token: str) -> bool:
        parts = _parts_of(token)
        return not (self.words.isdisjoint(parts) and self.identifiers.isdisjoint(parts))


def name_in(field: str) -> str:
    """Return the name in a header's field for one. People also type `test` or a sentence there."""
    words = [word for word in TOKEN.findall(EDF_DATE.sub(" ", field)) if word.isalpha()]
    if len(words) > MAX_NAME_WORDS or not PLACEHOLDERS.isdisjoint(map(str.lower, words)):
        return ""
    return " ".join(word for word in words if len(word) >= SHORTEST_WORD)


@lru_cache(maxsize=16_384)
def _parts_of(token: str) -> frozenset[str]:
    """Return what a name may be in a word: all of it, a piece, or a long start or end."""
    whole = _plain(token)
    parts = {whole, *map(str.lower, PIECE.findall(token))}
    if not whole.isdigit():
        for length in range(SHORTEST_INSIDE_A_WORD, min(len(whole), MAX_NAME_LETTERS)):
            # So `jsmith` holds a name, and `greenhouse` does not.
            if length > SHORTEST_INSIDE_A_WORD or len(whole) - length <= MAX_INITIALS:
                parts |= {whole[:length], whole[-length:]}
    return frozenset(parts)


def _plain(word: str) -> str:
    """Return a word in lower case and without accents."""
    if word.isascii():
        return word.lower()
    letters = unicodedata.normalize("NFKD", word.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=4096)
def _what_place_holds(at: Place) -> tuple[str, bool, bool]:
    """Return a place's last key, whether that holds a name, and whether an identifier.

    Of a key that is a path, the last step counts.
    """
    key = next((step for step in reversed(at) if isinstance(step, str)), "")
    joined = "".join(words_of(key.rpartition("/")[2]))
    return key, bool(NAME_KEY.search(joined)), bool(IDENTIFIER_KEY.search(joined))


def _names_things(key: str, reason: str, value: Any) -> bool:
    """Say whether a key such as `name` holds no person's name after all.

    In a table of events, a person's name is the same in every row, and a stimulus's is not.
    """
    if key.lower() not in VAGUE_KEYS:
        return False
    if reason == reasons.UNDEFINED:
        return True
    if not isinstance(value, dict) or next(iter(value), "0").isdigit():
        return False
    texts = set(_short_texts(value))
    return len(texts) > 1 or all(map(str.islower, texts))


def _is_column(value: dict[str, Any]) -> bool:
    """Say whether an object has cells by their rows' positions or uuids."""
    first = next(iter(value), "0")
    return first.isdigit() or first.count("-") == 4


def _short_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and not STORED_FORMS.isdisjoint(value):
        return
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _short_texts(item)
    elif type(value) in (str, int) and len(str(value)) <= MAX_NAME_LETTERS:
        yield str(value)
