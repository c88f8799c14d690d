"""What data files say about themselves, read without their samples."""

import zlib
from importlib import import_module

from layers_map.errors import InputError
from layers_map.signals.headers.fields import cause_of
from layers_map.signals.headers.model import EmptyFileError, Header, HeaderChannel
from layers_map.sources.tree import Tree

__all__ = ["EmptyFileError", "Header", "HeaderChannel", "has_reader", "read_header"]

# A module has `read(tree, path)`, and is imported when its first file turns up.
_MODULES = {
    ".bdf": "edf",
    ".btf": "images",
    ".ds": "ctf",
    ".edf": "edf",
    ".fif": "fif",
    ".jpeg": "images",
    ".jpg": "images",
    ".mgh": "mgh",
    ".mgz": "mgh",
    ".nii": "nifti",
    ".nii.gz": "nifti",
    ".png": "images",
    ".set": "eeglab",
    ".snirf": "snirf",
    ".tif": "images",
    ".tiff": "images",
    ".vhdr": "brainvision",
    ".wav": "wav",
}


def has_reader(path: str) -> bool:
    """Whether `read_header` knows this kind of file."""
    return _module(path) is not None


def read_header(tree: Tree, path: str) -> Header | None:
    """A file's header, or None for a kind of file without a reader.

    An empty, absent, truncated or damaged file is an InputError. One that holds a whole header
    and no samples at all is not: its `samples` is None.
    """
    module = _module(path)
    if module is None:
        return None
    if module != "ctf" and _is_blank(tree, path):
        raise EmptyFileError.at(path)
    try:
        header: Header = import_module(f"{__name__}.{module}").read(tree, path)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: its header cannot be read: {cause_of(error)}") from error
    return header


def _is_blank(tree: Tree, path: str) -> bool:
    """Empty, or just the line break or byte-order mark that an editor leaves in a placeholder."""
    size = tree.size(path)
    return (
        size is not None
        and size <= 2
        and not (size and (tree.read(path) or b"").strip(b" \r\n\xfe\xff"))
    )


def _module(path: str) -> str | None:
    name = path.lower()
    return _MODULES.get(name[name.rfind(".", 0, len(name.removesuffix(".gz"))) :])
