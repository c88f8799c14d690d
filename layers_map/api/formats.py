"""The source formats: how each is recognised, read and written. Each loads when first used."""

from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from layers_map.errors import InputError, did_you_mean
from layers_map.sources.tree import LocalTree, Tree


class Source(NamedTuple):
    tree: Tree
    entry: str = ""  # one file of the tree, or the tree as a whole
    location: str = ""  # as the user named it, made absolute: private


class Format(NamedTuple):
    """Functions as `module:name`.

    recognise(tree, entry) -> bool must be cheap, as must its module's imports.
    read(tree, entry, job) -> Tally writes shards into the job's folder.
    write(store, output) -> None writes files into the output's folder.
    compare(original, exported) -> Iterator[str] says what a round trip changed.
    """

    recognise: str
    read: str
    write: str | None = None
    compare: str | None = None


# In the order in which they are tried.
FORMATS = {
    "bids": Format(
        "bids.names:is_dataset",
        "api.formats:read_bids",
        "bids.writer:write",
        "bids.compare:differences",
    ),
    "bxi": Format(
        "bxi.names:is_recording", "bxi.reader:read", "bxi.writer:write", "bxi.compare:differences"
    ),
    "nwb": Format(
        "nwb.names:is_nwb", "nwb.reader:read", "nwb.writer:write", "nwb.compare:differences"
    ),
}


def function(name: str) -> Callable[..., Any]:
    found: Callable[..., Any] = resolve_name(f"layers_map.{name}")
    return found


def named(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"there is no format {name!r}.{did_you_mean(name, FORMATS)}")
    return FORMATS[name]


def open_source(source: str | Path | Source) -> Source:
    if isinstance(source, Source):
        return source
    path = Path(source).absolute()
    if path.is_file():
        return Source(LocalTree(path.parent), path.name, str(path))
    return Source(LocalTree(source), "", str(path))


def detect(source: Source) -> str:
    for name, form in FORMATS.items():
        if function(form.recognise)(source.tree, source.entry):
            return name
    raise InputError(
        f"{source.location}: not a BIDS dataset (no dataset_description.json or sub-* folder), "
        "an NWB file, a dandiset, a BXI recording or a signal file"
    )


def read_bids(tree: Tree, entry: str, job: Any) -> Any:
    """BIDS, with the NWB reader lent to it for data files in that format."""
    return function("bids.reader:read")(tree, entry, job, {".nwb": _nwb_header})


def _nwb_header(tree: Tree, path: str) -> Any:
    return function("nwb.header:read_header")(tree, path)
