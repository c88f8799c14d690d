"""What a round trip changed in a recording's JSON files."""

from collections.abc import Iterator
from pathlib import Path
from posixpath import join
from typing import Any

from layers_map.bxi.names import MARKERS, META, METADATA, SEGMENTS, recording_folders
from layers_map.errors import InputError
from layers_map.mapping.differences import differences_between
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


def differences(original: Path, exported: Path) -> Iterator[str]:
    before, after = _documents(original), _documents(exported)
    for path in before | after:
        if path in before and path in after:
            yield from differences_between(before[path], after[path], path)
        else:
            yield f"{path}: {'missing' if path in before else 'not in the source'}"
