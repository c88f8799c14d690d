"""What a clone says about content that it does not hold: git-annex keys and pointer files.

A key reads BACKEND[-sSIZE][-mMTIME][-SCHUNKSIZE-CCHUNK]--NAME
(https://git-annex.branchable.com/internals/key_format). For a hashing backend NAME is the digest,
followed by the file's extension when the backend ends in E.
"""

import re
from typing import NamedTuple

from layers_map.records.formats import MAX_INTEGER

MAX_POINTER_BYTES = 32 * 1024

_KEY = re.compile(r"([A-Z][A-Z0-9_]*)((?:-[A-Za-z][0-9]{1,20})*)--(.+)")
_HEX = re.compile(r"([0-9a-fA-F]+)(?:\.|$)")
_HEX_LENGTHS = {"SHA256": 64, "SHA512": 128, "SHA1": 40, "MD5": 32}
# The relative form is a link that git checked out as a plain file, as it does on Windows.
_POINTER = re.compile(rb"(?:(?:\.\./)*\.git)?/annex/objects/[^\r\n]+")
_LFS_POINTER = re.compile(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,20})\s*"
)


class Key(NamedTuple):
    """The size in bytes and the digest of some content, each None when the key lacks it."""

    size: int | None
    algorithm: str | None
    digest: str | None


def _size(digits: str | bytes) -> int | None:
    """No file is larger than a record's integers."""
    return size if (size := int(digits)) <= MAX_INTEGER else None


def parse_key(text: str) -> Key | None:
    """Read a git-annex key, or give None when the text is not one."""
    match = _KEY.fullmatch(text)
    if match is None:
        return None
    backend, fields, name = match.groups()
    size = next((_size(field[1:]) for field in fields.split("-") if field[:1] == "s"), None)
    family = backend.removesuffix("E")
    digest = _HEX.match(name)
    if digest and len(digest[1]) == _HEX_LENGTHS.get(family):
        return Key(size, family.lower(), digest[1].lower())
    return Key(size, None, None)


def key_of_link(target: str) -> Key | None:
    """The key that a link points at, or None for a link that git-annex did not make."""
    folder, _, name = target.replace("\\", "/").rpartition("/")
    return parse_key(name) if "annex/objects/" in folder + "/" else None


def key_of_pointer(content: bytes) -> Key | None:
    """The key in an unlocked git-annex or a Git LFS pointer file, or None for real content."""
    if len(content) > MAX_POINTER_BYTES:
        return None
    if match := _POINTER.match(content):
        # Anything else after the first line is content that somebody appended.
        if all(b"/annex/" in line for line in content[match.end() :].split()):
            return key_of_link(match[0].decode("utf-8", "replace"))
    elif match := _LFS_POINTER.fullmatch(content):
        return Key(_size(match[2]), "sha256", match[1].decode())
    return None
