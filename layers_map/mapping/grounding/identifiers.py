"""The forms of identifiers, and the knowledgeRefs that they become."""

import re
from functools import cache
from typing import NamedTuple

from layers_map.mapping.wire import Wire


class Source(NamedTuple):
    """A knowledge base. `prefix` and `body` are patterns, and the body fills each {}."""

    name: str
    prefix: str
    body: str
    identifier: str
    uri: str
    example: str


OBO = "http://purl.obolibrary.org/obo"
NCBI = Source(
    "ncbi-taxonomy",
    r"NCBITaxon[_:]|NCBI:txid|wwwtax\.cgi\?(?:\S{0,200}&)?id=",
    r"[1-9]\d{0,9}",
    "{}",
    OBO + "/NCBITaxon_{}",
    "NCBITaxon:<number>",
)
UBERON = Source(
    "uberon", "UBERON[_:]", r"\d{7}", "UBERON:{}", OBO + "/UBERON_{}", "UBERON:<7 digits>"
)
RRID = Source(
    "rrid",
    "RRID: ?",
    r"[A-Za-z][A-Za-z0-9-]{0,40}[_:][\w:-]{0,100}\w",
    "RRID:{}",
    "https://scicrunch.org/resolver/RRID:{}",
    "RRID:<registry>_<number>",
)
ATLAS = Source(
    "cognitive-atlas",
    r"cognitiveatlas\.org/(?:task/|term/)?(?:id/)?",
    "(?:trm|tsk)_[0-9A-Za-z]{1,40}",
    "{}",
    "https://www.cognitiveatlas.org/task/id/{}",
    "trm_<code> or tsk_<code>",
)
ROR = Source(
    "ror",
    r"ror\.org/|ROR: ?",
    r"0[0-9a-hjkmnp-tv-z]{6}\d\d",
    "{}",
    "https://ror.org/{}",
    "https://ror.org/<9 characters, the last two a checksum>",
)
WIKIDATA = Source(
    "wikidata",
    r"wikidata\.org/(?:wiki|entity)/|wikidata: ?",
    r"Q[1-9]\d{0,11}",
    "{}",
    "https://www.wikidata.org/entity/{}",
    "Q<number>",
)
BASE32 = "0123456789abcdefghjkmnpqrstvwxyz"  # Crockford's


def _passes_checksum(ror: str) -> bool:
    """ISO 7064, MOD 97-10."""
    number = 0
    for letter in ror[:-2]:
        number = number * 32 + BASE32.index(letter)
    return 98 - number * 100 % 97 == int(ror[-2:])


def reference(source: Source, body: str) -> Wire:
    identifier, uri = source.identifier.format(body), source.uri.format(body)
    return {"source": source.name, "identifier": identifier, "uri": uri}


@cache
def _pattern(source: Source, *, whole: bool) -> re.Pattern[str]:
    prefix, body = f"(?i:{source.prefix})", f"({source.body})"
    text = rf"(?:(?:https?://\S*?)?{prefix})?{body}/?" if whole else rf"{prefix}{body}\b"
    return re.compile(text, re.ASCII)


def _references(source: Source, bodies: set[str]) -> list[Wire]:
    return [reference(source, b) for b in bodies if source is not ROR or _passes_checksum(b)]


def parsed(text: str, sources: tuple[Source, ...]) -> Wire | None:
    """The reference that a whole text is: an identifier, with or without its prefix or address."""
    for source in sources:
        if match := _pattern(source, whole=True).fullmatch(text.strip()):
            return next(iter(_references(source, {match[1]})), None)
    return None


def cited(text: str, sources: tuple[Source, ...]) -> Wire | None:
    """The one identifier that a text holds with its prefix. Several are ambiguous."""
    found = [
        ref
        for source in sources
        for ref in _references(source, set(_pattern(source, whole=False).findall(text)))
    ]
    return found[0] if len(found) == 1 else None
