"""Read lexicons. The shipped ones give limits and known values without importing the models."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from layers_map.errors import NotFoundError

Schema = dict[str, Any]


def shipped(folder: str) -> Path:
    """Where "lexicons" or "schemas" is: inside an installed package, or beside a checkout's."""
    package = Path(__file__).resolve().parent.parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


@cache
def record_types() -> frozenset[str]:
    """The NSIDs of the records that have a model."""
    return frozenset(path.stem for path in shipped("schemas").glob("*.json"))


@cache
def definition(ref: str) -> Schema:
    """The object schema of a record ("pub.layers.media.media") or of a definition ("nsid#name").

    Every reference inside is absolute. The result is shared: do not change it.
    """
    nsid, _, name = ref.partition("#")
    found = _definitions(nsid).get(name or "main")
    if found is None:
        raise NotFoundError(f"The shipped lexicons do not define {ref}.")
    schema: Schema = found.get("record", found)
    return schema


def relative_path(nsid: str) -> Path:
    """Where a lexicon stands in a tree of them."""
    return Path(nsid.replace(".", "/") + ".json")


def absolute(ref: str, nsid: str) -> str:
    """A reference as written in the lexicon `nsid`, in the form that holds anywhere."""
    return (nsid + ref if ref.startswith("#") else ref).removesuffix("#main")


@cache
def _definitions(nsid: str) -> dict[str, Schema]:
    path = shipped("lexicons") / relative_path(nsid)
    return json.loads(path.read_bytes())["defs"] if path.is_file() else {}
