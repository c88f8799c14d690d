"""Identifiers, references and open-ended features."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.fields import (
    AtUri,
    Did,
    Text,
    Text32,
    Text256,
    Text512,
    Text1024,
    Text4096,
    Uri,
)


class Uuid(Model):
    """An identifier for an object inside a record."""

    value: Annotated[str, Text(64, min_bytes=1)]


class Feature(Model):
    """One key with its text value."""

    key: Text256
    value: Text4096


class FeatureMap(Model):
    """Keys and text values for whatever has no typed field."""

    entries: list[Feature]

    def get(self, key: str, default: str | None = None) -> str | None:
        """The value of the first entry with this key."""
        return next((entry.value for entry in self.entries if entry.key == key), default)

    def __contains__(self, key: object) -> bool:
        return any(entry.key == key for entry in self.entries)

    def __getitem__(self, key: str) -> str:
        value = self.get(key)
        if value is None:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: str) -> None:
        """Leave one entry with this key, where the first one stood or else at the end."""
        keys = [entry.key for entry in self.entries]
        entries = [entry for entry in self.entries if entry.key != key]
        entries.insert(keys.index(key) if key in keys else len(keys), Feature(key=key, value=value))
        self.entries = entries

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.entries = [entry for entry in self.entries if entry.key != key]


_KNOWLEDGE_SOURCE = """
    chive.pub wikidata wordnet framenet propbank verbnet unimorph glottolog cldr iso639-3 orcid
    ror openalex crossref dblp semantic-scholar doi handle islrn datacite ldc elra lindat
    openneuro dandi paradisec talkbank ncbi-taxonomy rrid cognitive-atlas cogpo hed uberon mesh
    clinicaltrials custom
"""


class KnowledgeRef(Model):
    """An entry in an outside ontology, registry or database."""

    source_uri: AtUri | None = None
    source: Annotated[str, Text(128, _KNOWLEDGE_SOURCE)]
    identifier: Text512
    uri: Uri | None = None
    label: Text1024 | None = None


class ObjectRef(Model):
    """A pointer to an object in this record, in another record or in a knowledge base."""

    local_id: Uuid | None = None
    record_ref: AtUri | None = None
    object_id: Uuid | None = None
    knowledge_ref: KnowledgeRef | None = None


class AgentRef(Model):
    """A person, organisation or program."""

    did: Did | None = None
    id: Text512 | None = None
    name: Text512 | None = None
    knowledge_ref: KnowledgeRef | None = None


_LANGUAGE_ROLE = """
    primary source target metalanguage gloss translation contact l1 l2 heritage
    simultaneous-bilingual signed-l1 signed-l2 custom
"""


class LanguageRef(Model):
    """A language by its BCP 47 tag, with optional detail."""

    tag: Text32
    language_uri: AtUri | None = None
    knowledge_ref: KnowledgeRef | None = None
    script_code: Annotated[str, Text(8)] | None = None
    region_code: Annotated[str, Text(8)] | None = None
    variety_label: Text256 | None = None
    role_uri: AtUri | None = None
    role: Annotated[str, Text(64, _LANGUAGE_ROLE)] | None = None
