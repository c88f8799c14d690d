"""Record keys and uuids. They derive from the dataset's identity and each thing's own name."""

import re
from functools import lru_cache
from hashlib import blake2b
from typing import Self

import msgspec

from layers_map.patterns import lazy_pattern
from layers_map.structs import Collection, Membership

PLACEHOLDER_DID = "did:web:unpublished.invalid"
STIMULUS_GROUP = "stim"  # No other group is spelt so, as those are hexadecimal.
KEY_AS_IDENTITY = "key:"  # With a dataset's key after it, this identifies that dataset.
PART = lazy_pattern(r"~part(\d+)\Z")


def _digest(size: int, *names: str) -> str:
    return blake2b("\0".join(names).encode(errors="replace"), digest_size=size).hexdigest()


@lru_cache(maxsize=65_536)
def _uuid(*names: str) -> str:
    """Return the uuid of these names, in version 8 of RFC 9562."""
    digits = _digest(16, *names)
    return f"{digits[:8]}-{digits[8:12]}-8{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


@lru_cache(maxsize=16)  # The tables of one dataset mostly name the same channels.
def _row_uuids(dataset: str, kind: str, names: tuple[str, ...]) -> list[str]:
    occurrences: dict[str, int] = {}
    uuids = []
    for name in names:
        occurrences[name] = occurrences.get(name, 0) + 1
        uuids.append(_uuid(dataset, kind, name, str(occurrences[name])))
    return uuids


def key_of(uri: str) -> str:
    """Return the key in a record's URI, which has the form `at://DID/NSID/KEY`."""
    return uri.rpartition("/")[2]


def nsid_of(uri: str) -> str:
    """Return the name of the record's type in a URI."""
    return uri.rpartition("/")[0].rpartition("/")[2]


def did_of(uri: str) -> str:
    """Return the identifier of the account in a URI."""
    return uri.removeprefix("at://").partition("/")[0]


def part_uri(uri: str, number: int) -> str:
    """Return the URI of a record's continuation. The record itself is part 1."""
    return uri if number == 1 else f"{uri}~part{number}"


def head_uri(uri: str) -> str:
    """Return the URI of the record that a continuation belongs to, or else the same URI."""
    return PART.sub("", uri) if "~" in uri else uri


def is_of_a_stimulus(uri: str) -> bool:
    """Say whether a URI is that of a stimulus, or of one of its tiers or transcripts.

    The key tells, so that thousands of stimuli are told from recordings without reading any.
    """
    return key_of(uri).rpartition(".")[2].startswith(STIMULUS_GROUP)


class Keys(msgspec.Struct, frozen=True):
    """Makes the URIs and uuids of one dataset.

    The key of its collection is `dataset`. Every other key starts with that and a full stop.
    """

    dataset: str
    did: str = PLACEHOLDER_DID

    @classmethod
    def of(cls, identity: str) -> Self:
        """Return the keys of the dataset that a text, such as its DOI, identifies."""
        if re.fullmatch(f"{KEY_AS_IDENTITY}[0-9a-f]{{16}}", identity):
            return cls(identity.removeprefix(KEY_AS_IDENTITY))
        return cls(_digest(8, identity))

    @classmethod
    def of_collection(cls, uri: str) -> Self:
        """Return the keys of the dataset whose collection has this URI."""
        return cls(key_of(uri), did_of(uri))

    @classmethod
    def of_record(cls, uri: str) -> Self:
        """Return the keys of the dataset that any record belongs to."""
        return cls(key_of(uri).partition(".")[0], did_of(uri))

    @property
    def collection(self) -> str:
        """The URI of the dataset's own collection."""
        return f"at://{self.did}/{Collection.NSID}/{self.dataset}"

    def uri(self, nsid: str, *names: str) -> str:
        """Return the URI of the record that has these names in the source, such as its path."""
        top_folder = names[0].partition("/")[0]
        return self._uri(nsid, _digest(2, top_folder), names)

    def of_stimulus(self, nsid: str, *names: str) -> str:
        """Return the URI of a stimulus, or of a record that is part of one, from its names."""
        return self._uri(nsid, STIMULUS_GROUP, names)

    def membership(self, member: str) -> str:
        """Return the URI of the membership of the record with this URI."""
        key = key_of(member)
        group = key.partition(".")[2][:4]
        return self._uri(Membership.NSID, group, (nsid_of(member), key))

    def _uri(self, nsid: str, group: str, names: tuple[str, ...]) -> str:
        # The keys of one subject share a `group`, so a PDS writes them to one part of its tree.
        return f"at://{self.did}/{nsid}/{self.dataset}.{group}{_digest(7, nsid, *names)}"

    def uuid(self, *names: str) -> str:
        """Return the uuid of an object inside a record, such as a stream, from its names."""
        return _uuid(self.dataset, *names)

    def uuids(self, kind: str, names: list[str]) -> list[str]:
        """Return a uuid for each row of a table. Rows of one name are numbered in their order."""
        return list(_row_uuids(self.dataset, kind, tuple(names)))
