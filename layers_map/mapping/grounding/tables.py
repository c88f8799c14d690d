"""Published tables of names: species and UBERON terms from openMINDS, organisations from ROR."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from layers_map.errors import LayersMapError

# The lexicon's own species. They are here so that the common import reads no table.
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
ABBREVIATION = re.compile(r"(?![A-Z]{2}\d)\S{1,5}")
LITERAL = r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\\\n]*(?:\\.[^'\\\n]*)*'"""
INSTANCE = (
    rf"\n    name=({LITERAL}),"
    r'\n    preferred_ontology_identifier=IRI\("[^"]*/obo/(?:UBERON|NCBITaxon)_(\d+)"\),'
    rf"(?:\n    synonyms=\[((?:\s*(?:{LITERAL}),?)*)\s*\])?"
)


class Term(NamedTuple):
    identifier: str
    name: str
    synonyms: Sequence[str] = ()


def spelling(word: str) -> str:
    """A name without the case, spacing and Unicode form in which its copies differ."""
    return " ".join(unicodedata.normalize("NFC", word).replace("_", " ").split()).casefold()


class Table:
    """Finds the one term with a name, or else the one term with that synonym."""

    def __init__(self, terms: Iterable[Term], *, names_win: bool = True) -> None:
        self._named: dict[str, Term | None] = {}  # None: several terms share it
        self._others: dict[str, Term | None] = {}
        for term in terms:
            if names_win:
                self._enter(self._named, spelling(term.name), term)
            for synonym in term.synonyms:
                self._enter(self._others, spelling(synonym), term)

    @staticmethod
    def _enter(index: dict[str, Term | None], key: str, term: Term) -> None:
        known = index.setdefault(key, term)
        if known and known.identifier != term.identifier:
            index[key] = None

    def find(self, word: str) -> Term | None:
        key = spelling(word)
        return self._named[key] if key in self._named else self._others.get(key)


def _text(literal: str) -> str:
    if "\\" not in literal:
        return literal[1:-1]
    from ast import literal_eval

    return str(literal_eval(literal))


def openminds_terms(name: str) -> Iterator[Term]:
    """The instances of one controlled term, read as text: importing them takes seconds."""
    from importlib.util import find_spec

    spec = find_spec("openminds")
    path = Path((spec and spec.origin) or "").parent / f"v4/controlled_terms/{name}_instances.py"
    found = re.findall(INSTANCE, path.read_text("utf-8")) if spec and path.is_file() else []
    if not found:
        raise LayersMapError("Grounding needs openminds 0.6. Run: pip install 'openminds~=0.6.1'")
    literals = re.compile(LITERAL).findall
    for label, identifier, synonyms in found:
        yield Term(identifier, _text(label), list(map(_text, literals(synonyms))))


@cache
def species_table() -> Table:
    return Table(openminds_terms("species"))


@cache
def anatomy_table() -> Table:
    return Table(
        Term(identifier, name, [one for one in synonyms if not ABBREVIATION.fullmatch(one)])
        for identifier, name, synonyms in openminds_terms("uberon_parcellation")
    )
