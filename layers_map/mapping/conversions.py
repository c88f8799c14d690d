"""Two-way conversions between a source's value and a typed field's."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import GenericAlias
from typing import Any
from unicodedata import normalize

import msgspec

from layers_map.mapping.units import decimal, power, to_integer, to_number, unit_named

NOT_GIVEN = frozenset({"", "n/a", "na", "nan", "unknown", "none", "null"})


class Conversion(msgspec.Struct, frozen=True):
    """A conversion turns a source's value into a typed one, and back.

    `forward` gives None for what it cannot type. Neither way has to be lossless.
    """

    name: str
    forward: Callable[[Any], Any]
    backward: Callable[[Any, Any], Any]  # (typed value, an earlier source value to imitate)
    numeric: bool = False  # in a table, how the number is spelt is not information
    exponent: int | None = None  # It only multiplies a number by this power of ten, and rounds.
    spelled: bool = False  # a table's own word for each typed value is noted once, not per row
    holds: Any = None  # the type of a value that is no text or number, such as list[FilterSpec]


class Context(msgspec.Struct, frozen=True):
    """What a conversion may need to know beyond the value itself."""

    dictionary: Mapping[str, Any] = {}  # key -> its Units and Levels
    names: Mapping[str, Mapping[str, str]] = {}  # kind -> name -> id

    def about(self, key: str, what: str) -> Any:
        """Return a column's "Units" or "Levels", which may be in lower case or in the singular."""
        description = self.dictionary.get(key)
        if not isinstance(description, dict):
            return None
        singular = what.removesuffix("s")
        for spelling in (what, what.lower(), singular, singular.lower()):
            if spelling in description:
                return description[spelling]
        return None


class Contextual(msgspec.Struct, frozen=True):
    """A conversion that is made for each file, from its key and its context."""

    name: str
    make: Callable[[str, Context], Conversion]


def given(value: Any) -> str | None:
    """Return a text without its outer spaces, or None if it is no text or says nothing."""
    if not isinstance(value, str):
        return None
    text = value.strip()
    return None if text.lower() in NOT_GIVEN else text


def _any_text(value: Any) -> str | None:
    return value if isinstance(value, str) else None


def _whole(value: Any) -> int | None:
    number = decimal(value)
    if number is None or number != int(number):
        return None
    return int(number)


def _truth(value: Any) -> bool | None:
    return {"true": True, "false": False}.get(str(value).strip().lower())


def as_is(typed: Any, _earlier: Any) -> Any:
    """Write a typed value back unchanged."""
    return typed


TEXT = Conversion("text", given, as_is)
NAME = Conversion("text", _any_text, as_is)
INTEGER = Conversion("integer", _whole, as_is)
BOOLEAN = Conversion("true or false", _truth, as_is)
UNTYPED = Conversion("kept as residue", lambda _: None, lambda *_: None)


def scaled(unit: str, target: str, *, words: Mapping[str, int] | None = None) -> Conversion:
    """Convert a number in `unit` to an integer in `target`. `words` stand for such integers."""
    exponent = power(unit, target)

    def forward(value: Any) -> int | None:
        if words and isinstance(value, str) and value.strip().upper() in words:
            return words[value.strip().upper()]
        return to_integer(value, exponent)

    def backward(typed: int, _earlier: Any) -> int | float:
        return to_number(typed, exponent)

    return Conversion(f"{unit} to {target}", forward, backward, numeric=True, exponent=exponent)


def measured(
    default: str | None, target: str, *, words: Mapping[str, int] | None = None
) -> Contextual:
    """Convert as `scaled` does, from the unit that the file declares, or else from `default`.

    A unit of another quantity types nothing.
    """

    def make(key: str, context: Context) -> Conversion:
        declared = given(context.about(key, "Units"))
        unit = unit_named(declared, target) if declared else default
        return scaled(unit, target, words=words) if unit else UNTYPED

    source = f"the declared unit ({default})" if default else "the declared unit"
    return Contextual(f"{source} to {target}", make)


def each(item: Conversion) -> Conversion:
    """Convert a list item by item. It is typed only if every item is."""

    def forward(values: Any) -> list[Any] | None:
        if not isinstance(values, list):
            return None
        typed = [item.forward(value) for value in values]
        return typed if typed and None not in typed else None

    def backward(typed: list[Any], _earlier: Any) -> list[Any]:
        return [item.backward(value, None) for value in typed]

    holds = GenericAlias(list, item.holds) if item.holds else None
    return Conversion(f"each {item.name}", forward, backward, holds=holds)


@lru_cache(maxsize=4096)
def fold(text: str) -> str:
    """Return a word without the case, width, spacing and punctuation that spellings differ in."""
    return re.sub(r"[\s_-]+|\.\Z", "", normalize("NFKC", text)).casefold()


def vocabulary(
    words: Mapping[str, Sequence[str | None]],
    *,
    other: str | None = None,
    key: Callable[[str], str] = fold,
) -> Conversion:
    """Convert words to slugs. The first spelling is written, unless the source used another.

    Spellings in the same position are of one style, so an edit turns `M` into `F`, not `female`.
    A word that is not listed becomes the slug `other`.
    """
    slug_of: dict[str, str] = {}
    style_of: dict[str, int] = {}
    for slug, spellings in words.items():
        for style, word in enumerate(spellings):
            if word:
                slug_of[key(word)] = slug
                style_of[word] = style

    def forward(value: Any) -> str | None:
        if not isinstance(value, str):
            return None
        slug = slug_of.get(key(value))
        if slug is None and given(value):
            return other
        return slug

    def backward(slug: str, earlier: Any) -> str | None:
        if slug not in words:
            return None if slug == other else slug
        spellings = words[slug]
        style = style_of.get(earlier, 0) if isinstance(earlier, str) else 0
        if style < len(spellings) and spellings[style]:
            return spellings[style]
        return spellings[0]

    return Conversion("word to slug", forward, backward, spelled=True)


def slugs(*known: str, other: str | None = None) -> Conversion:
    """Return a vocabulary whose words are the slugs themselves."""
    return vocabulary({slug: (slug,) for slug in known}, other=other)


def reference(
    kind: str, wrap: Callable[[str], Any], unwrap: Callable[[Any], Any], *, holds: Any = None
) -> Contextual:
    """Convert the name of a channel, a sensor or a file to a reference that survives a renaming.

    `holds` is the type of the reference, if `wrap` gives and `unwrap` takes a Struct.
    """

    def make(_key: str, context: Context) -> Conversion:
        ids = context.names.get(kind, {})
        names: dict[str, str] = {}  # by id; filled when it is first needed

        def forward(name: Any) -> Any:
            return wrap(ids[name]) if isinstance(name, str) and name in ids else None

        def backward(typed: Any, _earlier: Any) -> str | None:
            if not names:
                names.update((identifier, name) for name, identifier in ids.items())
            return names.get(unwrap(typed))

        return Conversion(kind, forward, backward, holds=holds)

    return Contextual(f"name to a reference to one of the {kind}", make)
