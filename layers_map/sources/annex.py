"""This module reads git-annex keys and pointer files, which stand for content in a clone.

A key reads BACKEND[-sSIZE][-mMTIME][-SCHUNKSIZE-CCHUNK]--NAME
(https://git-annex.branchable.com/internals/key_format). For a hashing backend NAME is the digest,
followed by the file's extension when the backend ends in E.
"""

import msgspec

from layers_map.patterns import lazy_pattern
from layers_map.records.formats import MAX_INTEGER

MAX_POINTER_BYTES = 32 * 1024

_KEY = lazy_pattern(
    r"(?P<backend>[A-Z][A-Z0-9_]*)(?:-[A-Za-rt-z][0-9]{1,20})*+(?:-s(?P<size>[0-9]{1,20}))?"
    r"(?:-[A-Za-z][0-9]{1,20})*--(?:(?P<digest>[0-9a-fA-F]++)(?:\..*)?|.+)"
)
_DIGEST_LENGTHS = {"SHA256": 64, "SHA512": 128, "SHA1": 40, "MD5": 32}
# The relative form is a link that git checked out as a plain file, as it does on Windows.
_ANNEX_POINTER = lazy_pattern(rb"(?:(?:\.\./)*\.git)?/annex/objects/[^\r\n]+")
_LFS_POINTER = lazy_pattern(
    rb"version https://git-lfs\.github\.com/spec/v1\r?\n"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize ([0-9]{1,20})\s*"
)


class Key(msgspec.Struct, frozen=True):
    """A key gives the size in bytes and the digest of a file. What it lacks is None."""

    size: int | None
    algorithm: str | None
    digest: str | None


def _parse_size(digits: str | bytes) -> int | None:
    """Return a size, or None if it is too large for a record and so for any real file."""
    size = int(digits)
    return size if size <= MAX_INTEGER else None


def parse_key(text: str) -> Key | None:
    """Parse a git-annex key, or return None if the text is not one."""
    match = _KEY.fullmatch(text)
    if match is None:
        return None
    backend, digits, digest = match.groups()
    size = _parse_size(digits) if digits else None
    algorithm = backend.removesuffix("E")
    if digest and len(digest) == _DIGEST_LENGTHS.get(algorithm):
        return Key(size, algorithm.lower(), digest.lower())
    return Key(size, None, None)


def key_of_link(target: str) -> Key | None:
    """Return the key that a link points at, or None for a link that git-annex did not make."""
    folder, _, name = target.replace("\\", "/").rpartition("/")
    if "annex/objects/" not in folder + "/":
        return None
    return parse_key(name)


def key_of_pointer(content: bytes) -> Key | None:
    """Return the key in a git-annex or Git LFS pointer file, or None for real content."""
    if len(content) > MAX_POINTER_BYTES:
        return None
    annex_pointer = _ANNEX_POINTER.match(content)
    if annex_pointer:
        # Anything else after the first line is content that somebody appended.
        later_lines = content[annex_pointer.end() :].split()
        if not all(b"/annex/" in line for line in later_lines):
            return None
        return key_of_link(annex_pointer[0].decode("utf-8", "replace"))
    lfs_pointer = _LFS_POINTER.fullmatch(content)
    if lfs_pointer:
        digest, size = lfs_pointer.groups()
        return Key(_parse_size(size), "sha256", digest.decode())
    return None
