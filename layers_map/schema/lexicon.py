"""Read lexicons. The shipped ones give limits and known values without importing the models."""

from functools import cache
from pathlib import Path
from typing import Any

from layers_map import jsontext
from layers_map.errors import NotFoundError

Schema = dict[str, Any]


@cache
def shipped(folder: str) -> Path:
    """Return the folder "lexicons" or "schemas": in an installed package, or in a checkout."""
    package = Path(__file__).resolve().parent.parent
    if (package / folder).is_dir():
        return package / folder
    return package.parent / folder


@cache
def record_types() -> frozenset[str]:
    """Return the NSIDs of the records that have a model."""
    return frozenset(path.stem for path in shipped("schemas").glob("*.json"))


@cache
def definition(ref: str) -> Schema:
    """Return the schema of a record ("pub.layers.media.media") or a definition ("nsid#name").

    Every reference inside is absolute. The result is shared: do not change it.
    """
    nsid, _, name = ref.partition("#")
    defined = _definitions(nsid).get(name or "main")
    if defined is None:
        raise NotFoundError(f"The shipped lexicons do not define {ref}.")
    schema: Schema = defined.get("record", defined)
    return schema


def relative_path(nsid: str) -> Path:
    """Return where a lexicon stands in a tree of them."""
    return Path(nsid.replace(".", "/") + ".json")


def absolute(ref: str, nsid: str) -> str:
    """Return a reference of the lexicon `nsid` in the form that holds anywhere."""
    if ref.startswith("#"):
        ref = nsid + ref
    return ref.removesuffix("#main")


@cache
def _definitions(nsid: str) -> dict[str, Schema]:
    path = shipped("lexicons") / relative_path(nsid)
    return jsontext.parse(path.read_bytes())["defs"] if path.is_file() else {}
