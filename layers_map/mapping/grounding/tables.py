"""Tables that find a published term by its name or by a synonym.

The species and the anatomical terms ship in the folder `terms`, whose NOTICE.md credits them.
"""

import csv
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import filterfalse
from pathlib import Path

import msgspec

from layers_map.patterns import lazy_pattern

TERMS_FOLDER = Path(__file__).with_name("terms")
# The NCBI taxa of the species that the lexicon names. With them, most imports read no table.
TAXA = {
    "homo-sapiens": "9606",
    "macaca-mulatta": "9544",
    "macaca-fascicularis": "9541",
    "pan-troglodytes": "9598",
    "mus-musculus": "10090",
    "rattus-norvegicus": "10116",
    "taeniopygia-guttata": "59729",
}
# Atlases give the same letters to different places. Numbered fields, such as CA1, are safe.
ABBREVIATION = lazy_pattern(r"(?![A-Z]{2}\d)\S{1,5}")
MAX_DOUBTFUL_LETTERS = 2  # Labs use acronyms this short, such as LH or V4, for other places too.


class Term(msgspec.Struct, frozen=True):
    """A species, a part of the body or an organisation. Its identifier has no prefix."""

    identifier: str
    name: str
    synonyms: Sequence[str] = ()


def spelling(word: str) -> str:
    """Return the form in which names are compared: case, spacing and Unicode form do not count."""
    composed = unicodedata.normalize("NFC", word)
    parts = composed.replace("_", " ").split()
    return " ".join(parts).casefold()


class Table:
    """A table finds the one term that has a word as its name, or else as a synonym.

    With `names_win=False`, only the synonyms are searched.
    """

    def __init__(self, terms: Iterable[Term], *, names_win: bool = True) -> None:
        self._by_name: dict[str, Term | None] = {}
        self._by_synonym: dict[str, Term | None] = {}
        for term in terms:
            if names_win:
                _add_word(self._by_name, term.name, term)
            for synonym in term.synonyms:
                _add_word(self._by_synonym, synonym, term)

    def find(self, word: str) -> Term | None:
        """Return the term that a word means, or None if it means no term or several."""
        key = spelling(word)
        if key in self._by_name:
            return self._by_name[key]
        return self._by_synonym.get(key)


def _add_word(index: dict[str, Term | None], word: str, term: Term) -> None:
    """Enter a term under a word. A word that several terms share is marked with None."""
    key = spelling(word)
    first_term = index.setdefault(key, term)
    if first_term and first_term.identifier != term.identifier:
        index[key] = None


def _read_rows(file_name: str) -> Iterator[list[str]]:
    """Yield the rows of one of the tables that ship with the package."""
    with open(TERMS_FOLDER / file_name, encoding="utf-8", newline="") as file:
        rows = csv.reader(file, dialect="excel-tab")
        next(rows)  # the header
        yield from rows


@cache
def _species_table() -> Table:
    return Table(
        Term(taxon, name, synonyms) for taxon, name, *synonyms in _read_rows("species.tsv")
    )


def species_term(word: str) -> Term | None:
    """Return the species that a word means. Its identifier is an NCBI taxon."""
    return _species_table().find(word)


@cache
def _anatomy_rows() -> dict[str, list[list[str]]]:
    """Return the rows that have each word, by its `spelling`. The file's words are regular."""
    rows = defaultdict(list)
    for row in _read_rows("anatomy.tsv"):
        for word in row[1:]:
            rows[word.replace("_", " ").casefold()].append(row)
    return rows


def anatomy_term(word: str) -> Term | None:
    """Return the UBERON term that a word means, unless that is an ambiguous abbreviation."""
    terms = []
    for number, name, *synonyms in _anatomy_rows().get(spelling(word), ()):
        terms.append(Term(number, name, list(filterfalse(ABBREVIATION.fullmatch, synonyms))))
    return Table(terms).find(word)


@cache
def anatomy_names() -> dict[str, str]:
    """Return the name of each UBERON term, by its number."""
    return {number: name for number, name, *_ in _read_rows("anatomy.tsv")}


@cache
def _anatomy_parents() -> dict[str, list[str]]:
    return {number: parents for number, *parents in _read_rows("anatomy_parents.tsv")}


@cache
def enclosing_terms(number: str) -> frozenset[str]:
    """Return a UBERON term's number, and those of all terms that it is a part or a kind of."""
    parents = _anatomy_parents().get(number, ())
    return frozenset([number]).union(*map(enclosing_terms, parents))


def atlas_spelling(name: str) -> str:
    """Return the form in which an atlas's names are compared. Some copies of it have no commas."""
    return spelling(name.replace(",", " "))


@cache
def _mouse_atlas() -> tuple[dict[str, str], dict[str, str]]:
    """Return the UBERON number of each structure of the Allen atlas, by acronym and by name."""
    by_acronym, by_name = {}, {}
    for number, name, acronym in _read_rows("mouse_atlas.tsv"):
        by_acronym[_acronym(acronym)] = number
        by_name[atlas_spelling(name)] = number
    return by_acronym, by_name


def _acronym(word: str) -> str:
    """Return the form in which acronyms are compared. Case counts: CM is not cm."""
    return " ".join(word.replace(",", " ").split())


def mouse_atlas_terms(words: Iterable[str]) -> dict[str, Term]:
    """Return the term of each of one recording's locations that the Allen mouse atlas has.

    A short acronym counts only beside a longer one, which shows that the recording uses this atlas.
    """
    by_acronym, by_name = _mouse_atlas()
    numbers, doubtful = {}, {}
    uses_the_atlas = False
    for word in words:
        acronym = _acronym(word)
        if acronym in by_acronym and len(acronym) <= MAX_DOUBTFUL_LETTERS:
            doubtful[word] = by_acronym[acronym]
        elif acronym in by_acronym:
            numbers[word] = by_acronym[acronym]
            uses_the_atlas = True
        elif atlas_spelling(word) in by_name:
            numbers[word] = by_name[atlas_spelling(word)]
    if uses_the_atlas:
        numbers |= doubtful
    return {word: Term(number, anatomy_names()[number]) for word, number in numbers.items()}
