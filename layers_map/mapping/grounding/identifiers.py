"""Recognise the identifiers of knowledge bases in text, and turn them into knowledgeRefs."""

import re
from functools import cache

import msgspec

from layers_map.structs import KnowledgeRef


class KnowledgeBase(msgspec.Struct, frozen=True):
    """A knowledge base, with the forms in which its identifiers are read and written.

    The body is the part of an identifier that differs between terms: 9606 in NCBITaxon:9606.
    """

    name: str  # the `source` of a knowledgeRef
    prefix: str  # a regular expression for what stands before the body
    body: str  # a regular expression
    identifier: str  # the `identifier` of a knowledgeRef, with {} for the body
    uri: str  # the `uri` of a knowledgeRef, with {} for the body
    example: str  # the form as messages show it


OBO = "http://purl.obolibrary.org/obo"
NCBI = KnowledgeBase(
    name="ncbi-taxonomy",
    prefix=r"NCBITaxon[_:]|NCBI:txid|wwwtax\.cgi\?(?:\S{0,200}&)?id=",
    body=r"[1-9]\d{0,9}",
    identifier="{}",
    uri=OBO + "/NCBITaxon_{}",
    example="NCBITaxon:<number>",
)
UBERON = KnowledgeBase(
    name="uberon",
    prefix="UBERON[_:]",
    body=r"\d{7}",
    identifier="UBERON:{}",
    uri=OBO + "/UBERON_{}",
    example="UBERON:<7 digits>",
)
OBI = KnowledgeBase(
    name="obi",
    prefix="OBI[_:]",
    body=r"\d{7}",
    identifier="OBI:{}",
    uri=OBO + "/OBI_{}",
    example="OBI:<7 digits>",
)
MESH = KnowledgeBase(
    name="mesh",
    prefix=r"MESH: ?|nlm\.nih\.gov/mesh/",
    body=r"D\d{6,9}",
    identifier="{}",
    uri="http://id.nlm.nih.gov/mesh/{}",
    example="MESH:D<number>",
)
RRID = KnowledgeBase(
    name="rrid",
    prefix="RRID: ?",
    body=r"[A-Za-z][A-Za-z0-9-]{0,40}[_:][\w:-]{0,100}\w",
    identifier="RRID:{}",
    uri="https://scicrunch.org/resolver/RRID:{}",
    example="RRID:<registry>_<number>",
)
ATLAS = KnowledgeBase(
    name="cognitive-atlas",
    prefix=r"cognitiveatlas\.org/(?:task/|term/)?(?:id/)?",
    body="(?:trm|tsk)_[0-9A-Za-z]{1,40}",
    identifier="{}",
    uri="https://www.cognitiveatlas.org/task/id/{}",
    example="trm_<code> or tsk_<code>",
)
ROR = KnowledgeBase(
    name="ror",
    prefix=r"ror\.org/|ROR: ?",
    body=r"0[0-9a-hjkmnp-tv-z]{6}\d\d",
    identifier="{}",
    uri="https://ror.org/{}",
    example="https://ror.org/<9 characters, the last two a checksum>",
)
WIKIDATA = KnowledgeBase(
    name="wikidata",
    prefix=r"wikidata\.org/(?:wiki|entity)/|wikidata: ?",
    body=r"Q[1-9]\d{0,11}",
    identifier="{}",
    uri="https://www.wikidata.org/entity/{}",
    example="Q<number>",
)
CROCKFORD_BASE32 = "0123456789abcdefghjkmnpqrstvwxyz"


def reference(source: KnowledgeBase, body: str) -> KnowledgeRef:
    """Return the knowledgeRef for the body of an identifier in a knowledge base."""
    return KnowledgeRef(
        source=source.name, identifier=source.identifier.format(body), uri=source.uri.format(body)
    )


def parsed(text: str, sources: tuple[KnowledgeBase, ...]) -> KnowledgeRef | None:
    """Return the knowledgeRef for a text that is one identifier and nothing else, or None.

    The identifier may be bare, have its prefix, or be an address.
    """
    for source in sources:
        match = _whole_text_pattern(source).fullmatch(text.strip())
        if match is None:
            continue
        if not _passes_checksum(source, match[1]):
            return None
        return reference(source, match[1])
    return None


def cited(text: str, sources: tuple[KnowledgeBase, ...]) -> KnowledgeRef | None:
    """Return the knowledgeRef for the identifier that stands, with its prefix, within a text.

    A text that cites no identifier, or several, gives None.
    """
    references = []
    for source in sources:
        for body in set(_citation_pattern(source).findall(text)):
            if _passes_checksum(source, body):
                references.append(reference(source, body))
    if len(references) != 1:
        return None
    return references[0]


@cache
def _whole_text_pattern(source: KnowledgeBase) -> re.Pattern[str]:
    return re.compile(rf"(?:(?:https?://\S*?)?(?i:{source.prefix}))?({source.body})/?", re.ASCII)


@cache
def _citation_pattern(source: KnowledgeBase) -> re.Pattern[str]:
    return re.compile(rf"(?i:{source.prefix})({source.body})\b", re.ASCII)


def _passes_checksum(source: KnowledgeBase, body: str) -> bool:
    """Say whether an identifier's checksum is right. Only ROR has one: ISO 7064, MOD 97-10."""
    if source is not ROR:
        return True
    number = 0
    for letter in body[:-2]:
        number = number * 32 + CROCKFORD_BASE32.index(letter)
    return 98 - number * 100 % 97 == int(body[-2:])
