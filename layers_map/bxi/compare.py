"""What a round trip changed in a recording's JSON files."""

from collections.abc import Iterator
from pathlib import Path
from posixpath import join
from typing import Any

from layers_map.bxi.names import MARKERS, META, METADATA, SEGMENTS, recording_folders
from layers_map.errors import InputError
from layers_map.sources.documents import parse_json
from layers_map.sources.tree import LocalTree


def _documents(root: Path) -> dict[str, Any]:
    tree = LocalTree(root if root.is_dir() else root.parent)
    found = {}
    for folder in recording_folders(tree, "" if root.is_dir() else root.name):
        for path in (join(folder, name) for name in (METADATA, META, SEGMENTS, MARKERS)):
            try:
                if tree.exists(path):
                    found[path] = parse_json(tree.read(path) or b"").value
            except InputError as error:
                found[path] = f"unreadable: {error}"
    return found


def _changes(before: Any, after: Any, place: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            own = f"{place}: {key}" if place else key
            if key in before and key in after:
                yield from _changes(before[key], after[key], own)
            else:
                yield f"{own} is {'missing' if key in before else 'new'}"
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for at, pair in enumerate(zip(before, after, strict=True)):
            yield from _changes(*pair, f"{place}[{at}]")
    elif before != after and repr(before) != repr(after):  # NaN equals only its own text
        yield f"{place} was {before!r:.60} and is {after!r:.60}"


def differences(original: Path, exported: Path) -> Iterator[str]:
    return _changes(_documents(original), _documents(exported), "")
