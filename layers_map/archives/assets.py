"""This module presents a dandiset's assets as a tree, whether they are in a clone or on DANDI.

A clone has two documents: its metadata in dandiset.yaml, and its assets in .dandi/assets.json.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from layers_map import jsontext
from layers_map.archives.locations import RemoteFile, is_inside, without_secrets
from layers_map.archives.trees import Overlay, RemoteTree
from layers_map.errors import InputError
from layers_map.patterns import lazy_pattern
from layers_map.records.formats import MAX_INTEGER, is_valid
from layers_map.sources.documents import parse_json
from layers_map.sources.tree import MAX_DEPTH, FileDigest, Tree
from layers_map.text import decode

DANDISET = "dandiset.yaml"
ASSETS = ".dandi/assets.json"
EMBARGOED = "dandi:EmbargoedAccess"
MAX_YAML_BYTES = 4 << 20
SHA256 = lazy_pattern(r"[0-9a-f]{64}")
ZARR_CHECKSUM = lazy_pattern(r"[0-9a-f]{32}-\d{1,20}--\d{1,20}")


def objects_in(value: Any) -> list[dict[str, Any]]:
    """Return the JSON objects in a list. Anything but a list has none."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def object_at(owner: Any, key: str) -> dict[str, Any]:
    """Return the JSON object under a key, or an empty one if the document has none there."""
    if not isinstance(owner, dict):
        return {}
    value = owner.get(key)
    return value if isinstance(value, dict) else {}


class Asset(NamedTuple):
    """An asset is a file or a Zarr store, as the dandiset's list describes it."""

    file: RemoteFile
    metadata: dict[str, Any]
    is_zarr: bool


def _parse_asset(entry: Any, number: int) -> tuple[str, Asset]:
    """Return the path and the asset in an entry of the list. Messages name it by its `number`."""
    if not isinstance(entry, dict):
        raise InputError(f"{ASSETS}: asset {number} is not an object")
    metadata = object_at(entry, "metadata")
    path = entry.get("path")
    if not isinstance(path, str) or not is_inside(path):
        raise InputError(f"{ASSETS}: asset {number} has no path inside the dandiset")
    if path.count("/") > MAX_DEPTH:
        raise InputError(f"{ASSETS}: asset {number} is nested more than {MAX_DEPTH} deep")
    size = entry.get("size", metadata.get("contentSize"))
    if type(size) is not int or not 0 <= size <= MAX_INTEGER:
        raise InputError(f"{ASSETS}: {path} has no size")
    algorithm, digest = _stated_digest(metadata)
    file = RemoteFile(_content_url(metadata), size, algorithm, digest)
    is_zarr = bool(entry.get("zarr")) or algorithm == "custom"
    return path, Asset(file, metadata, is_zarr)


def _stated_digest(metadata: dict[str, Any]) -> tuple[str | None, str | None]:
    """Return the algorithm and the digest of an asset. A Zarr store's algorithm is "custom"."""
    # dandi-etag is not used. It looks like an MD5, but is a digest of the parts' digests.
    digests = object_at(metadata, "digest")
    sha256 = str(digests.get("dandi:sha2-256")).lower()
    if SHA256.fullmatch(sha256):
        return "sha256", sha256
    zarr_checksum = str(digests.get("dandi:dandi-zarr-checksum"))
    if ZARR_CHECKSUM.fullmatch(zarr_checksum):
        return "custom", zarr_checksum
    return None, None


def _content_url(metadata: dict[str, Any]) -> str:
    """Return the address from which to read an asset, or "" if it has none.

    The bucket's address is preferred. Under embargo the API's is, since that checks who asks.
    """
    listed = metadata.get("contentUrl")
    if not isinstance(listed, list):
        return ""
    urls = []
    for url in map(str, listed):
        if url.startswith(("https://", "http://")) and is_valid("uri", url):
            urls.append(url)
    access_rules = objects_in(metadata.get("access"))
    is_embargoed = any(rule.get("status") == EMBARGOED for rule in access_rules)
    for url in urls:
        is_api = url.endswith("/download/")
        if is_api == is_embargoed:
            return url
    return urls[0] if urls else ""


class DandiTree(Overlay):
    """This tree reads a file from the clone if it is there, and otherwise goes by the asset list.

    `listed` is that list, or None if the clone has none. `changed` holds the paths of the assets
    whose size or digest in the clone is not the one listed.
    """

    def __init__(
        self, clone: Tree, metadata: dict[str, Any], listed: list[Any] | None, *, fetch: bool
    ) -> None:
        # A clone's YAML has sorted keys and the API's JSON has not. Both give the same records.
        self.metadata: dict[str, Any] = jsontext.parse_loosely(jsontext.sorted_keys(metadata))
        self.is_listed = listed is not None
        self.assets: dict[str, Asset] = {}
        for number, entry in enumerate(listed or (), 1):
            path, asset = _parse_asset(entry, number)
            self.assets[path] = asset

        absent = {}
        in_clone = []
        for path, asset in self.assets.items():
            if not _has_content(clone, path, asset):
                absent[path] = asset.file
            elif not asset.is_zarr:
                in_clone.append(path)
        super().__init__(clone, RemoteTree(clone.name, absent, reachable=fetch))

        self._clone_pins = dict(zip(in_clone, clone.pins(in_clone), strict=True))
        self.changed: set[str] = set()
        for path, pin in self._clone_pins.items():
            if _differs(pin, self.assets[path].file):
                self.changed.add(path)

    def pin(self, path: str) -> FileDigest:
        pin = self._clone_pins.get(path)
        if pin is None:
            return super().pin(path)
        if pin.digest or path in self.changed:
            return pin
        listed = self.assets[path].file
        return replace(pin, algorithm=listed.algorithm, digest=listed.digest)

    def pins(self, paths: Iterable[str]) -> list[FileDigest]:
        return [self.pin(path) for path in paths]

    def address(self, path: str) -> str | None:
        if self.base_uri:
            return super().address(path)
        if path not in self.assets or path in self.changed:
            return self.clone.address(path)
        return without_secrets(self.assets[path].file.url) or None

    def is_readable(self, path: str) -> bool:
        """Say whether a file's bytes can be read. A remote Zarr store's never can."""
        if path in self._clone_pins:
            return True
        if path not in self.archive.files:
            return _has_content(self.clone, path, self.assets.get(path))
        asset = self.assets[path]
        return self.archive.reachable and bool(asset.file.url) and not asset.is_zarr


def _has_content(clone: Tree, path: str, asset: Asset | None) -> bool:
    """Say whether a clone has an asset's content, and not only a link to it."""
    is_zarr = path.endswith(".zarr") or (asset is not None and asset.is_zarr)
    try:
        if not is_zarr:
            return clone.exists(path) and clone.has_content(path)
        # A Zarr store is a submodule, which may be empty. One of its files speaks for all.
        for member in clone.walk(path):
            if not member.endswith(".json"):
                return clone.has_content(member)
        return False
    except InputError:
        return False


def _differs(pin: FileDigest, listed: RemoteFile) -> bool:
    """Say whether a file in the clone is provably not the one that the archive lists."""
    if pin.size != listed.size:
        return True
    return pin.algorithm == listed.algorithm and pin.digest != listed.digest


def _parse_yaml(raw: bytes) -> Any:
    """Parse dandiset.yaml into the JSON values that the API gives for the same metadata."""
    from ruamel.yaml import YAML
    from ruamel.yaml.composer import Composer
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    class ComposerWithoutAliases(Composer):
        """With aliases, a small file can stand for a huge value."""

        def return_alias(self, a: Any) -> Any:
            raise InputError("it has a YAML alias, which the archive never writes")

    class Constructor(SafeConstructor):
        """This subclass keeps the two rules below from reaching other users of the library."""

    def integer_or_text(_: Any, node: Any) -> Any:
        is_plain_integer = re.fullmatch(r"0|-?[1-9]\d*", node.value)
        return int(node.value) if is_plain_integer else node.value

    # A time stays as it was written, and the identifier 000027 is not octal.
    Constructor.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    Constructor.add_constructor("tag:yaml.org,2002:int", integer_or_text)
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which ON and NO are text
    yaml.Composer = ComposerWithoutAliases
    yaml.Constructor = Constructor
    if len(raw) > MAX_YAML_BYTES:
        raise InputError(f"it is over the limit of {MAX_YAML_BYTES >> 20} MiB")
    try:
        value = yaml.load(decode(raw))
        return jsontext.parse_loosely(jsontext.spaced(value, default=str))
    except (YAMLError, AssertionError, LookupError, RecursionError, TypeError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise InputError(f"not valid YAML{place}") from None


def _read_document(tree: Tree, path: str, expected_type: type) -> Any:
    """Read one of a clone's two documents, which must hold a `list` or a `dict` as expected."""
    raw = tree.read(path)
    if raw is None:
        raise InputError(f"{path}: its content is not in this clone. Get it with datalad get")
    try:
        value = _parse_yaml(raw) if path == DANDISET else parse_json(raw).value
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not isinstance(value, expected_type):
        expected = "list" if expected_type is list else "mapping"
        raise InputError(f"{path}: it does not hold a {expected}")
    return value


def as_dandiset(tree: Tree, *, fetch: bool = False) -> DandiTree:
    """Return a clone as a dandiset. With `fetch`, what it lacks is read from the archive."""
    if isinstance(tree, DandiTree):
        return tree
    metadata = _read_document(tree, DANDISET, dict)
    listed = _read_document(tree, ASSETS, list) if tree.exists(ASSETS) else None
    return DandiTree(tree, metadata, listed, fetch=fetch)
