"""Sidecar values that name other recordings, such as IntendedFor."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from layers_map.bundle.pins import PATH
from layers_map.formats.bids import layout
from layers_map.formats.bids.names import Name, parse_name
from layers_map.mapping.features import features_of
from layers_map.model.keys import Keys
from layers_map.patterns import lazy_pattern
from layers_map.structs import Media

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

ROOT_AND_TOP_FOLDER = lazy_pattern(r"(|.*?/)((?:sub|tpl)-[^/]*)/")
LINKING_KEYS = ("IntendedFor", "AssociatedEmptyRoom", "AnatomicalImage")


def linked_paths(link: Any, subject: str) -> list[str]:
    """Return the paths from the dataset's root that a link may mean.

    A link is a BIDS URI, or a path from the root or from the subject's folder, or a list of one.
    """
    if isinstance(link, list) and len(link) == 1:
        link = link[0]
    if type(link) is not str:
        return []
    path = link.removeprefix("bids::").replace("\\", "/").strip("/")
    return [path, f"{subject}/{path}"] if path else []


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def links_in(document: Mapping[str, Any]) -> Iterator[Any]:
    """Yield each link in a sidecar."""
    for key in LINKING_KEYS:
        if key in document:
            yield from _as_list(document[key])


class Links:
    """The links of the medium `uri` on export, whose file is `name`.

    `traced` has the fingerprints of those that led to a medium on import.
    """

    def __init__(self, store: Store, uri: str, name: Name, traced: Container[str]) -> None:
        self._store = store
        self._uri = uri
        self._name = name
        self._traced = traced
        match = ROOT_AND_TOP_FOLDER.match(name.path)
        self._root, self.subject = match.groups() if match else ("", "")

    def names(self, uri: str | None, written: Any) -> dict[str, dict[str, str]]:
        """Return the names that `conversions.MEDIUM` needs for a reference to the medium `uri`.

        `written` is the link that the source had.
        """
        target = self._store.lookup(Media, uri)
        if uri is None or target is None:
            return {}
        features = features_of(target)
        if layout.SIDECARS not in features or PATH not in features:  # It is not from BIDS.
            return {}
        file = parse_name(features[PATH])
        media = {stem: uri for stem in self._stems(written) if self._root + stem == file.stem}
        return {"media": media, "paths": {uri: file.path.removeprefix(self._root)}}

    def _stems(self, link: Any) -> list[str]:
        return [parse_name(path).stem for path in linked_paths(link, self.subject)]

    def _is_removed(self, link: Any) -> bool:
        if not self.subject or layout.fingerprint(link) not in self._traced:
            return False
        keys = Keys.of_record(self._uri)
        # Another tool may have given the records other keys, and then they say nothing.
        if keys.uri(Media.NSID, self._name.stem) != self._uri:
            return False
        uris = [keys.uri(Media.NSID, self._root + stem) for stem in self._stems(link)]
        return not any(uri in self._store for uri in uris)

    def prune(self, document: dict[str, Any]) -> None:
        """Take the links to recordings that were removed out of a sidecar."""
        if not self._traced:
            return
        for key in document.keys() & LINKING_KEYS:
            links = _as_list(document[key])
            kept = [link for link in links if not self._is_removed(link)]
            if kept == links:
                continue
            if kept:
                document[key] = kept
            else:
                del document[key]
