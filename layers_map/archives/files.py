"""A file on a server, and the ways in which reaching it fails."""

import os
from typing import NamedTuple

from layers_map.errors import InputError, LayersMapError

CONNECTIONS = 16
MAX_FILES = 2_000_000
TRIES = 12  # as the DANDI client has it


class MissingError(InputError):
    """The server has no such file."""


class DeniedError(InputError):
    """The server refuses, which some also do for a file that they lack."""


class OutageError(LayersMapError):
    """The server is down. That is no fault of one file, so it ends the import."""


class RemoteFile(NamedTuple):
    url: str  # may hold credentials
    size: int
    algorithm: str | None = None
    digest: str | None = None
    version: str | None = None  # changes when the content does
    problem: str | None = None  # why a file that is listed cannot be read


def tries() -> int:
    """How often one request is made before a server counts as down."""
    text = os.environ.get("LAYERS_MAP_TRIES", str(TRIES))
    if not text.isdecimal() or not 0 < int(text[:9]) <= 100:
        raise LayersMapError(f"LAYERS_MAP_TRIES is {text!r}, not a number from 1 to 100")
    return int(text)


def is_inside(path: str) -> bool:
    """Whether a path that a server gave stays within the source."""
    return "\0" not in path and {"", ".", ".."}.isdisjoint(path.split("/"))
