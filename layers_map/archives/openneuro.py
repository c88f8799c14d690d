"""This module gives a dataset from OpenNeuro and its files their addresses.

The API says which snapshot it lists. A clone or a download is recognised by its DOI.
"""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import quote

import msgspec

from layers_map.archives import codes
from layers_map.archives.locations import OPENNEURO, RemoteFile, openneuro_site
from layers_map.archives.trees import Overlay, RemoteTree
from layers_map.errors import InputError
from layers_map.findings import Findings
from layers_map.formats.bids.names import DESCRIPTION
from layers_map.mapping.wire import clip
from layers_map.patterns import lazy_pattern
from layers_map.sources.annex import key_of_pointer
from layers_map.sources.documents import parse_json
from layers_map.sources.tree import FileDigest, LocalTree, Tree
from layers_map.structs import Citation, Collection, KnowledgeRef

DOI = lazy_pattern(r"10\.18112/openneuro\.(ds\d{6})\.v(\d{1,9}(?:\.\d{1,9}){0,2})\b", re.IGNORECASE)
LATEST_CHANGE = lazy_pattern(rb"\W*(\d{1,9}\.\d{1,9}\.\d{1,9})\s")
SIGNALS = (
    *(".nii", ".nii.gz", ".edf", ".bdf", ".eeg", ".set", ".fif", ".snirf", ".meg4", ".nwb"),
    ".tdat",  # the samples of one channel of a MEF recording
)
BLANK_BYTES = 2  # a placeholder may hold a line break
SUBJECTS_COMPARED = 3
MAX_CITATION_BYTES = 4096
MAX_HASHED_BYTES = 1 << 20  # OpenNeuro annexes larger tables and sidecars


class OpenNeuroSnapshot(msgspec.Struct, frozen=True):
    """One version of a dataset on OpenNeuro."""

    accession: str
    tag: str
    is_derivative: bool = False

    @property
    def page(self) -> str:
        return f"{OPENNEURO}/datasets/{self.accession}/versions/{self.tag}"

    def address(self, site: str, path: str) -> str | None:
        """Return the address at which `site` serves one of the snapshot's files."""
        if ":" in path:  # it would be read as a folder's end
            return None
        name = quote(path.replace("/", ":"), safe=":")
        return f"{site}/crn/datasets/{self.accession}/snapshots/{self.tag}/files/{name}"


class SnapshotTree(RemoteTree):
    """This tree has a snapshot's files, as OpenNeuro's API lists them.

    An annexed file has its key's digest. The small files that git itself holds have only their
    `git_hashes`. They are read to be pinned, so that they get the digests that a clone gives.
    """

    def __init__(
        self,
        snapshot: OpenNeuroSnapshot,
        files: Mapping[str, RemoteFile],
        git_hashes: Mapping[str, str],
    ) -> None:
        super().__init__(snapshot.accession, files)
        self.snapshot = snapshot
        self._git_hashes = git_hashes

    def _is_hashed_here(self, path: str) -> bool:
        return path in self._git_hashes and self.files[path].size <= MAX_HASHED_BYTES

    def lacks_digest(self, path: str) -> bool:
        return super().lacks_digest(path) and not self._is_hashed_here(path)

    def size(self, path: str) -> int:
        return self._require(path).size

    def has_content(self, path: str) -> bool:
        return super().pin(path).present

    def pin(self, path: str) -> FileDigest:
        if not self._is_hashed_here(path):
            return super().pin(path)
        content = super().read(path) or b""
        key = key_of_pointer(content)
        if key:
            return FileDigest(key.size, key.algorithm, key.digest, present=False)
        return FileDigest(len(content), "sha256", hashlib.sha256(content).hexdigest(), True)

    def read(self, path: str) -> bytes | None:
        content = super().read(path) or b""
        return None if key_of_pointer(content) else content

    def _download(self, path: str) -> bytes:
        content = super()._download(path)
        if path in self._git_hashes:
            git_object = b"blob %d\0" % len(content) + content
            if hashlib.sha1(git_object).hexdigest() != self._git_hashes[path]:
                raise InputError(f"{path}: what the server sent does not have the stated digest")
        return content


def _snapshot_of(tree: Tree) -> OpenNeuroSnapshot | None:
    """Return the snapshot that a dataset's DOI names, or None if it has no DOI from OpenNeuro."""
    try:
        description = parse_json(tree.read(DESCRIPTION) or b"").value
    except InputError:  # the reader reports it
        return None
    if type(description) is not dict:
        return None
    match = DOI.search(str(description.get("DatasetDOI")))
    if match is None:
        return None
    is_derivative = description.get("DatasetType") == "derivative"
    return OpenNeuroSnapshot(match[1].lower(), match[2], is_derivative)


def attach(tree: Tree, findings: Findings, *, fetch: bool) -> tuple[Tree, OpenNeuroSnapshot | None]:
    """Return the tree with its files' addresses, and its snapshot if it is from OpenNeuro.

    With `fetch`, the files that a clone lacks are read from the archive.
    """
    if isinstance(tree, SnapshotTree):
        tree.locate = partial(_public_address, tree, tree.snapshot)
        return tree, tree.snapshot
    snapshot = _snapshot_of(tree)
    if snapshot is None:
        return tree, None
    is_named = bool(re.fullmatch(rf"{snapshot.accession}([-_](v?[\d.]+|download))?", tree.name))
    if snapshot.is_derivative and not is_named:  # it cites the data that it derives from
        return tree, None
    placeholder = _find_placeholder(tree, is_named=is_named)
    if placeholder:
        if not tree.address(DESCRIPTION):
            findings.add(codes.NOT_THE_SNAPSHOT, *placeholder)
        return tree, snapshot
    if _has_later_change(tree, snapshot.tag):
        findings.add(codes.SNAPSHOT_UNSURE, "CHANGES")
    if fetch and isinstance(tree, LocalTree):
        tree = Overlay(tree, RemoteTree(tree.name, _absent_files(tree, snapshot)))
    tree.locate = partial(_public_address, tree, snapshot)
    return tree, snapshot


def _public_address(tree: Tree, snapshot: OpenNeuroSnapshot, path: str) -> str | None:
    """Return a file's address. OpenNeuro serves no folder, so a recording that is one has none."""
    return None if tree.is_folder(path) else snapshot.address(OPENNEURO, path)


def _find_placeholder(tree: Tree, *, is_named: bool) -> tuple[str, str] | None:
    """Return a data file that only stands in for the real one, and what shows that.

    OpenNeuro admits no placeholders, so a dataset that has one is a copy and not the snapshot.
    `is_named` says that the dataset's folder has the snapshot's name.
    """
    folders, _ = tree.listdir()
    subjects = [name for name in folders if name.startswith("sub-")]
    largest_files = []
    for subject in subjects[:SUBJECTS_COMPARED]:
        sizes = {}
        with suppress(InputError):  # the reader reports it
            for path in tree.walk(subject):
                if not path.endswith(SIGNALS):
                    continue
                if isinstance(tree, LocalTree) and tree.annexed(path):
                    return None
                sizes[path] = tree.size(path) or 0
                if sizes[path] <= BLANK_BYTES:
                    return path, "a data file is empty"
        if sizes:
            largest_files.append(sorted(sizes, key=sizes.__getitem__)[-1])
    if not is_named and _are_copies(tree, largest_files):
        return largest_files[0], "its subjects have the same data"
    return None


def _are_copies(tree: Tree, paths: list[str]) -> bool:
    """Say whether these are several files with the same content."""
    if len(paths) < 2 or len(set(map(tree.size, paths))) > 1:
        return False
    try:
        digests = set(tree.pins(paths))
    except InputError:
        return False
    return len(digests) == 1 and bool(digests.pop().digest)


def _has_later_change(tree: Tree, tag: str) -> bool:
    """Say whether the file CHANGES begins with a later version than `tag`."""
    try:
        latest = LATEST_CHANGE.match(tree.read("CHANGES") or b"")
    except InputError:
        return False
    if latest is None:
        return False
    return _version(latest[1].decode()) > _version(tag)


def _version(text: str) -> list[int]:
    return [int(number) for number in text.split(".")]


def _absent_files(tree: LocalTree, snapshot: OpenNeuroSnapshot) -> dict[str, RemoteFile]:
    """Return the archive's copy of each annexed file whose content a clone lacks."""
    files = {}
    for path in tree.walk():
        with suppress(InputError):
            key = tree.annexed(path)
            url = snapshot.address(openneuro_site(), path)
            if url and key and key.size is not None and not tree.has_content(path):
                files[path] = RemoteFile(url, key.size, key.algorithm, key.digest)
    return files


def ground(collection: Collection, snapshot: OpenNeuroSnapshot) -> None:
    """Give a collection its accession, its version, its page and a citation."""
    deposit = KnowledgeRef(source="openneuro", identifier=snapshot.accession, uri=snapshot.page)
    collection.local_id = snapshot.accession
    collection.version = snapshot.tag
    collection.homepage = snapshot.page
    collection.knowledge_refs = [deposit, *collection.knowledge_refs]
    citation = collection.citation
    if citation and citation.identifiers and _is_doi_of(citation.identifiers[0], snapshot):
        text = _citation_text(citation, collection.name)
        if clip(text, MAX_CITATION_BYTES) == text:
            citation.cite_as = text


def _is_doi_of(reference: KnowledgeRef, snapshot: OpenNeuroSnapshot) -> bool:
    """Say whether a DOI is the snapshot's own, and not a paper's or an earlier version's."""
    match = DOI.search(reference.identifier)
    return match is not None and (match[1].lower(), match[2]) == (snapshot.accession, snapshot.tag)


def _citation_text(citation: Citation, title: str) -> str:
    authors = ", ".join(author.name for author in citation.authors if author.name)
    doi = citation.identifiers[0].identifier
    parts = [authors, title, "OpenNeuro", f"doi:{doi}"]
    return ". ".join(part.rstrip(".") for part in parts if part)
