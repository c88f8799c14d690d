"""The source formats: how each is recognised, read and written. Each loads when first used."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from layers_map.errors import InputError, did_you_mean
from layers_map.patterns import lazy_pattern
from layers_map.sources.tree import LocalTree, Tree

if TYPE_CHECKING:
    from layers_map.bundle.import_result import ImportResult
    from layers_map.bundle.job import Job
    from layers_map.bundle.output import Output
    from layers_map.bundle.store import Store

REMOTE = lazy_pattern(r"(?i)[a-z][a-z0-9+.-]+://|(openneuro|dandi):")
DANDISET = "dandiset.yaml"
DESCRIPTION = "dataset_description.json"


class Source(NamedTuple):
    """A source that has been opened, so that its files can be listed and read."""

    tree: Tree
    entry: str = ""  # one file of the tree, or "" for the tree as a whole
    location: str = ""  # as the user named it, made absolute: private


class Format(msgspec.Struct, frozen=True):
    """A format names its functions as `module:name`, and its methods load and call them.

    A format that is only ever read has no writer and no comparer.
    """

    recogniser: str  # must be cheap, as must its module's imports
    reader: str
    writer: str | None = None
    comparer: str | None = None
    files: str | None = None

    def recognises(self, tree: Tree, entry: str) -> bool:
        """Return whether a source is in this format."""
        return bool(_load(self.recogniser)(tree, entry))

    def read(self, tree: Tree, entry: str, job: "Job") -> "ImportResult":
        """Write a source's records into the job's folder, and return what was written."""
        result: ImportResult = _load(self.reader)(tree, entry, job)
        return result

    def write(self, store: "Store", output: "Output", *samples: object) -> None:
        """Write a bundle as files of this format into the output's folder.

        A conversion also passes the samples of the recordings that came from another format.
        """
        _load(self.writer)(store, output, *samples)

    def differences(self, original: Path, exported: Path) -> list[str]:
        """Return a line for each thing that differs between a source and its export."""
        return list(_load(self.comparer)(original, exported))

    def source_files(self, tree: Tree, entry: str, imported: Mapping[str, str]) -> list[str]:
        """Return the files that an import would see now. `imported` has those that it saw."""
        return list(_load(self.files)(tree, entry, imported))


def _load(name: str | None) -> Callable[..., Any]:
    assert name, "the caller checks that the format has this function"
    function: Callable[..., Any] = resolve_name(f"layers_map.{name}")
    return function


# In the order in which they are tried.
FORMATS = {
    "dandi": Format(
        "api.formats:is_dandiset", "archives.dandiset:read", files="formats.nwb.names:source_files"
    ),
    "bids": Format(
        "formats.bids.names:is_dataset",
        "api.formats:read_bids",
        "formats.bids.writer:write",
        "formats.bids.compare:differences",
        "formats.bids.names:source_files",
    ),
    "bxi": Format(
        "formats.bxi.names:is_recording",
        "formats.bxi.reader:read",
        "formats.bxi.writer:write",
        "formats.bxi.compare:differences",
        "formats.bxi.names:source_files",
    ),
    "nwb": Format(
        "formats.nwb.names:is_nwb",
        "formats.nwb.reader:read",
        "formats.nwb.writer:write",
        "formats.nwb.compare:differences",
        "formats.nwb.names:source_files",
    ),
    "signal": Format("formats.lone.names:is_signal", "formats.lone.reader:read"),
}


def named(name: str) -> Format:
    """Return the format of this name, or raise an InputError that suggests one."""
    if name not in FORMATS:
        raise InputError(f"there is no format {name!r}.{did_you_mean(name, FORMATS)}")
    return FORMATS[name]


def is_remote(source: str | Path) -> bool:
    """Return whether a source is an address or an archive's short form, and names no file here."""
    return isinstance(source, str) and not os.path.lexists(source) and bool(REMOTE.match(source))


def open_source(source: str | Path | Source) -> Source:
    """Open a folder, a file or an address."""
    if isinstance(source, Source):
        return source
    if is_remote(source):
        from layers_map.archives.remote import open_remote

        return Source(*open_remote(str(source)))
    path = Path(source).absolute()
    if path.name == DANDISET and path.is_file():
        source = path = path.parent
    if path.is_file():
        return Source(LocalTree(path.parent), path.name, str(path))
    return Source(LocalTree(source), "", str(path))


def detect(source: Source) -> str:
    """Return the name of the first format that recognises a source."""
    folder = None if source.entry else source.tree.local
    if folder and holds_datasets(folder) and not any(folder.glob("*.nwb")):
        # The NWB reader would take the files of all of them for one dataset, and skip the rest.
        raise InputError(
            f"{source.location}: this is a folder of datasets. Import one of them, or give the "
            "folder to `layers-map ingest`, which imports each. To read it as one dataset all the "
            "same, name its format, as with --from nwb"
        )
    for name, candidate in FORMATS.items():
        if candidate.recognises(source.tree, source.entry):
            return name
    if not source.entry and source.tree.exists("manifest.json") and source.tree.walk("records"):
        raise InputError(
            f"{source.location}: this is a bundle already, so there is nothing to import. "
            "In Python, open it with Bundle.open"
        )
    parents = (source.tree.local / source.entry).absolute().parents if source.tree.local else ()
    around = [parent for parent in parents if _describes_dataset(parent)]
    hint = f". It lies in the dataset {around[0]}: import that" if around else ""
    raise InputError(
        f"{source.location}: not a BIDS dataset (no dataset_description.json or sub-* folder), "
        f"an NWB file, a dandiset, a BXI recording or a signal file{hint}"
    )


def holds_datasets(folder: Path) -> bool:
    """Return whether a folder is no dataset itself, and has datasets directly inside it."""
    if _describes_dataset(folder) or any(folder.glob("sub-*")):
        return False
    return any(map(_describes_dataset, folder.glob("[!.]*")))


def _describes_dataset(path: Path) -> bool:
    return os.path.exists(path / DESCRIPTION) or os.path.exists(path / DANDISET)


def is_dandiset(tree: Tree, entry: str) -> bool:
    """Return whether a source is a dandiset. One that is laid out as BIDS is read as BIDS."""
    is_listed = not entry and (hasattr(tree, "assets") or tree.exists(DANDISET))
    return is_listed and not tree.exists(DESCRIPTION)


def is_archived(source: Source) -> bool:
    """Return whether an archive or a server may have more to say of a source."""
    tree = source.tree
    if tree.local is None:
        return True
    if source.entry:
        return False
    if tree.exists(DANDISET):
        return True
    try:
        description = tree.read(DESCRIPTION) or b""
    except InputError:
        return False
    # Without its zero bytes, a file in UTF-16 can be searched too.
    return b"openneuro" in description.replace(b"\0", b"").lower()


def read_bids(tree: Tree, entry: str, job: "Job") -> "ImportResult":
    """Read a BIDS dataset, and lend its reader the NWB reader for data files in that format."""
    from layers_map.formats.bids.reader import read

    return read(tree, entry, job, {".nwb": _nwb_header})


def _nwb_header(tree: Tree, path: str) -> Any:
    from layers_map.formats.bids.names import parse_name
    from layers_map.formats.nwb import joined_series, samples

    if parse_name(path).is_of_microelectrodes:
        return joined_series.read_header(tree, path)
    return samples.read_header(tree, path)
