"""A tree gives readers a source's files, whether they are on disk or on a server.

A path in a tree is relative and separated by "/". The root folder is "".
"""

import os
import posixpath
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO, Self
from urllib.parse import quote

import msgspec
from msgspec.structs import replace

from layers_map.errors import InputError
from layers_map.sources.annex import MAX_POINTER_BYTES, Key, key_of_link, key_of_pointer
from layers_map.sources.digests import LARGE_BYTES, digest_file, digest_files, open_regular

MAX_TEXT_BYTES = 512 * 1024 * 1024
MAX_DEPTH = 64
MAX_REVISITS = 50_000  # links that fan out to the same folders multiply without forming a cycle

_WINDOWS_LITTER = frozenset({"thumbs.db", "desktop.ini"})
_ABSENT = (FileNotFoundError, NotADirectoryError)  # A submodule's .git is a file.
_NAMES_ARE_UTF8 = sys.getfilesystemencoding() == "utf-8"

Listing = tuple[list[str], list[str]]  # the names of a folder's folders, and of its files


class FileDigest(msgspec.Struct, frozen=True):
    """A pin identifies a file's content. `present` is false if only its annex key is here."""

    size: int | None
    algorithm: str | None
    digest: str | None
    present: bool


class Listings(msgspec.Struct):
    """What a tree has seen of its folders, so that it asks the disk only once. Keys are paths."""

    names: dict[str, Listing] = {}
    identities: dict[str, Hashable] = {}
    dead_links: dict[str, str] = {}  # with their targets: mostly annexed content that is absent

    def update(self, other: "Listings") -> None:
        """Add what another has seen."""
        self.names |= other.names
        self.identities |= other.identities
        self.dead_links |= other.dead_links

    def take(self) -> "Listings":
        """Return all that was seen so far, and forget it."""
        taken = copy(self)
        self.names, self.identities, self.dead_links = {}, {}, {}
        return taken


class Tree(ABC):
    """A tree is a read-only folder of files. It can be pickled, and so handed to a worker."""

    name: str
    local: Path | None = None  # the root folder, if the tree is on disk
    base_uri: str | None = None  # the public address of the root folder
    locate: Callable[[str], str | None] | None = None  # a path's address, without a base_uri
    listings: Listings | None = None  # if they are kept
    _left_out: frozenset[str] = frozenset()  # the paths that no listing has

    @abstractmethod
    def _entries(self, folder: str) -> tuple[list[str], list[str]]:
        """Return all folder names and all file names in a folder, in any order."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Say whether there is a file, a folder or a link, even one whose content is absent."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """Return a whole file of at most MAX_TEXT_BYTES, or None if it is annexed and absent."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Open a file as a seekable stream. Absent content is an InputError."""

    @abstractmethod
    def pin(self, path: str) -> FileDigest:
        """Return a file's size and digest, from its annex key where it has one."""

    def pins(self, paths: Iterable[str]) -> list[FileDigest]:
        """Return the pin of each path, in order."""
        return [self.pin(path) for path in paths]

    def size(self, path: str) -> int | None:
        """Return the size of a file's content, present or not, where that is known."""
        return self.pin(path).size

    def has_content(self, path: str) -> bool:
        """Say whether a file's bytes can be read, and not only its key."""
        return self.pin(path).present

    def is_folder(self, path: str) -> bool:
        """Say whether a path leads to a folder."""
        try:
            self.listdir(path, bad=[])
        except InputError:
            return False
        return True

    def stamp(self, folder: str) -> str | None:
        """Return a text that changes with any file below a folder, or None if there is no such."""
        return None

    def address(self, path: str) -> str | None:
        """Return the public URL of a file, where one is known."""
        if self.base_uri:
            return f"{self.base_uri.removesuffix('/')}/{quote(path)}"
        if self.locate:
            return self.locate(path)
        return None

    def listing_once(self) -> Self:
        """Return a copy of this tree that lists no folder twice, and so sees no later change."""
        tree = copy(self)
        tree.listings = Listings()
        return tree

    def without(self, paths: Iterable[str]) -> Self:
        """Return a copy of this tree whose listings lack these files and folders."""
        tree = copy(self)
        tree._left_out = self._left_out.union(paths)
        return tree

    def _is_listed(self, folder: str, name: str) -> bool:
        return posixpath.join(folder, name) not in self._left_out

    def listdir(
        self, folder: str = "", hidden: bool = False, bad: list[InputError] | None = None
    ) -> tuple[list[str], list[str]]:
        """Return the sorted folder names and the sorted file names in a folder.

        A dangling link is a file. Hidden names are left out unless `hidden` is true. A name that
        is not UTF-8 raises an InputError, or adds it to the list `bad` if that is given.
        """
        if self.listings is None:
            folders, files = self._entries(folder)
        elif folder in self.listings.names:
            folders, files = self.listings.names[folder]
        else:
            folders, files = self.listings.names[folder] = self._entries(folder)
        folders = _usable_names(folder, folders, hidden, bad)
        files = _usable_names(folder, files, hidden, bad)
        if self._left_out:
            folders = [name for name in folders if self._is_listed(folder, name)]
            files = [name for name in files if self._is_listed(folder, name)]
        return folders, files

    def walk(
        self, folder: str = "", hidden: bool = False, bad: list[InputError] | None = None
    ) -> Iterator[str]:
        """Yield the path of every file below a folder: its own first, then each subfolder's.

        `hidden` and `bad` work as in `listdir`. A cycle of links also goes to `bad`.
        """
        seen: set[Hashable] = set()
        revisits = 0
        # Each folder waits with the identities of the folders above it.
        pending: list[tuple[str, tuple[Hashable, ...]]] = [(folder, ())]
        while pending:
            folder, ancestors = pending.pop()
            identity = self._known_identity(folder)
            if identity in seen:
                revisits += 1
            seen.add(identity)
            if identity in ancestors:
                cycle = InputError(f"{folder}: a link cycle: it leads back to a folder above it")
                _raise_or_collect(cycle, bad)
                continue
            if len(ancestors) > MAX_DEPTH:
                raise InputError(f"{folder}: folders are nested more than {MAX_DEPTH} deep")
            if revisits > MAX_REVISITS:
                raise InputError(f"{folder}: links repeat folders over {MAX_REVISITS:,} times")
            folders, files = self.listdir(folder, hidden, bad)
            prefix = f"{folder}/" if folder else ""
            yield from [prefix + name for name in files]
            for name in reversed(folders):
                pending.append((prefix + name, (*ancestors, identity)))

    def _known_identity(self, folder: str) -> Hashable:
        if self.listings is None:
            return self._identity(folder)
        if folder not in self.listings.identities:
            self.listings.identities[folder] = self._identity(folder)
        return self.listings.identities[folder]

    def _identity(self, folder: str) -> Hashable:
        """Return a value that is equal for any two paths that lead to the same folder."""
        return folder


class LocalTree(Tree):
    """A local tree is a folder on disk, which may be a git-annex clone without its content."""

    local: Path

    def __init__(self, root: str | os.PathLike[str]) -> None:
        try:
            os.scandir(root).close()
            os.stat(os.path.join(root, "."))  # a folder can be listable and yet closed
        except FileNotFoundError as error:
            raise InputError(f"{os.fspath(root)}: no such folder") from error
        except OSError as error:
            raise _unreadable(os.fspath(root), error) from error
        self.local = Path(root).resolve()
        folder_name = os.path.basename(os.path.abspath(root))
        self.name = os.fsencode(folder_name).decode("utf-8", "replace")
        self._prefix = os.path.join(self.local, "")

    @classmethod
    def around(cls, path: Path) -> Self:
        """Return the tree of a folder, or of the folder that holds a file."""
        return cls(path if path.is_dir() else path.parent)

    def on_disk(self, path: str) -> str:
        """Return the absolute path to hand to the operating system, right in any locale."""
        leads_upwards = "/../" in f"/{path}/".replace(os.sep, "/")
        if path[:1] == "/" or "\0" in path or leads_upwards:
            raise InputError(f"{path!r} is not a path inside the source")
        if not _NAMES_ARE_UTF8:
            path = os.fsdecode(path.encode("utf-8", "surrogateescape"))
        return self._prefix + path

    def exists(self, path: str) -> bool:
        try:
            return os.path.lexists(self.on_disk(path))
        except InputError:
            return False

    def read(self, path: str) -> bytes | None:
        place = self.on_disk(path)
        try:
            content = _read_whole(place)
        except OSError as error:
            size, key = self._size_and_key(path)
            if size is None and key is not None:
                return None
            raise _unreadable(path, error, place) from error
        if key_of_pointer(content):
            return None
        return content

    def open(self, path: str) -> BinaryIO:
        size, key = self._size_and_key(path)
        if size is None and key is not None:
            raise InputError(f"{path}: its content is not in this clone. Get it with datalad get")
        place = self.on_disk(path)
        try:
            descriptor, _ = open_regular(place)
            return open(descriptor, "rb")
        except OSError as error:
            raise _unreadable(path, error, place) from error

    def size(self, path: str) -> int | None:
        size, key = self._size_and_key(path)
        if size is None and key is not None:
            return key.size
        return size

    def has_content(self, path: str) -> bool:
        size, _ = self._size_and_key(path)
        return size is not None

    def is_folder(self, path: str) -> bool:
        return not self._dead_link(path) and os.path.isdir(self.on_disk(path))

    def _dead_link(self, path: str) -> str | None:
        """Return the target of a link that is known to lead nowhere."""
        return self.listings.dead_links.get(path) if self.listings else None

    def stamp(self, folder: str) -> str | None:
        listings = self.listings if _NAMES_ARE_UTF8 else None
        prefix = f"{folder}/" if folder else ""
        facts = list(file_facts(self.on_disk(folder), prefix, "", set(), listings))
        return sha256(ascii(facts).encode()).hexdigest()

    def annexed(self, path: str) -> Key | None:
        """Return a file's git-annex or Git LFS key, or None if it has none."""
        _, key = self._size_and_key(path)
        return key

    def pin(self, path: str) -> FileDigest:
        return self.pins([path])[0]

    def pins(self, paths: Iterable[str]) -> list[FileDigest]:
        """Return the pin of each path, in order. Large files are hashed in parallel."""
        pins: list[FileDigest] = []
        large_files: list[tuple[int, int, str]] = []  # the size, the index in `pins` and the path
        for path in paths:
            size, key = self._size_and_key(path)
            if size is None:
                key = key or Key(None, None, None)
                pins.append(FileDigest(key.size, key.algorithm, key.digest, present=False))
            elif key is not None and key.digest and key.size in (size, None):
                pins.append(FileDigest(size, key.algorithm, key.digest, present=True))
            elif size < LARGE_BYTES:
                digest = digest_file(self.on_disk(path), shown=path)
                pins.append(FileDigest(size, "sha256", digest, present=True))
            else:
                large_files.append((size, len(pins), path))
                pins.append(FileDigest(size, "sha256", None, present=True))
        large_files.sort(reverse=True)  # largest first, so that the cores finish together
        digests = digest_files([(self.on_disk(path), path) for _, _, path in large_files])
        for (_, index, _), digest in zip(large_files, digests, strict=True):
            pins[index] = replace(pins[index], digest=digest)
        return pins

    def _size_and_key(self, path: str) -> tuple[int | None, Key | None]:
        """Return the size of a file's content if it is present, and its key if it has one."""
        target = self._dead_link(path)
        key = key_of_link(target) if target else None
        if key:
            return None, key
        place = self.on_disk(path)
        try:
            status = os.lstat(place)
            if stat.S_ISLNK(status.st_mode):
                key = key_of_link(os.readlink(place)) or key_of_link(os.path.realpath(place))
                try:
                    status = os.stat(place)
                except _ABSENT:
                    return None, key
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, "not a regular file")
            if key is None and 0 < status.st_size <= MAX_POINTER_BYTES:
                pointer_key = key_of_pointer(_read_whole(place))
                if pointer_key:
                    return None, pointer_key
        except OSError as error:
            raise _unreadable(path, error) from error
        return status.st_size, key

    def _entries(self, folder: str) -> tuple[list[str], list[str]]:
        folders: list[str] = []
        files: list[str] = []
        try:
            with os.scandir(self.on_disk(folder)) as entries:
                for entry in entries:
                    name = entry.name
                    if not _NAMES_ARE_UTF8:
                        name = os.fsencode(name).decode("utf-8", "surrogateescape")
                    if self.listings and entry.is_symlink() and _is_dead(entry):
                        path = f"{folder}/{name}" if folder else name
                        self.listings.dead_links[path] = os.readlink(entry.path)
                        files.append(name)
                    elif _is_folder(entry):
                        folders.append(name)
                    else:
                        files.append(name)
        except OSError as error:
            raise _unreadable(folder or self.name, error) from error
        return folders, files

    def _identity(self, folder: str) -> Hashable:
        place = self.on_disk(folder)
        try:
            status = os.stat(place)
        except OSError as error:
            raise _unreadable(folder or self.name, error) from error
        if not status.st_ino:  # some network drives give every folder the inode 0
            return os.path.realpath(place)
        return status.st_dev, status.st_ino


def file_facts(
    folder: str,
    prefix: str,
    stem: str,
    linked_folders: set[str],
    listings: Listings | None = None,
) -> Iterator[tuple[object, ...]]:
    """Yield the path, link target, size and times of each file below a folder.

    With a `stem`, only a lone file and its companions count, such as its markers or a meta.json.
    `linked_folders` collects those that links led to, so that a circle of links ends.
    `listings` collects what is seen on the way. `prefix` is the start of each path.
    """
    try:
        with os.scandir(folder) as listing:
            children = sorted(listing, key=attrgetter("name"))
    except OSError as error:  # the import says what that means
        yield prefix, error.errno
        return
    folders: list[str] = []
    files: list[str] = []
    if listings is not None:
        listings.names[prefix.removesuffix("/")] = folders, files
    for child in children:
        name = child.name
        if name == ".git" or (stem and not name.startswith(stem) and not name.endswith(".json")):
            (folders if _is_folder(child) else files).append(name)
            continue
        path = prefix + name
        link = os.readlink(child.path) if child.is_symlink() else None
        if link or not child.is_dir():
            try:
                status = child.stat()
            except OSError as error:
                if listings is not None and link and isinstance(error, _ABSENT):
                    listings.dead_links[path] = link
                files.append(name)
                yield path, link
                continue
            if not stat.S_ISDIR(status.st_mode):
                files.append(name)
                yield path, link, status.st_size, status.st_mtime_ns, status.st_ctime_ns
                continue
        folders.append(name)
        if stem:
            continue
        if link:
            real_path = os.path.realpath(child)
            if real_path in linked_folders:
                continue
            linked_folders.add(real_path)
        yield from file_facts(child.path, f"{path}/", "", linked_folders, listings)


def folders_above(path: str) -> list[str]:
    """Return the folders that a path lies in, from the top down. The tree's own is not one."""
    steps = path.split("/")
    return ["/".join(steps[:depth]) for depth in range(1, len(steps))]


def _read_whole(place: str) -> bytes:
    """Read a whole file in four system calls, as a dataset has tens of thousands of them."""
    descriptor, status = open_regular(place)
    try:
        if status.st_size > MAX_TEXT_BYTES:
            raise OSError(0, f"it is over the limit of {MAX_TEXT_BYTES >> 20} MiB")
        content = os.read(descriptor, status.st_size + 1)
        if len(content) != status.st_size:  # a short read from a network drive, or a growing file
            with open(descriptor, "rb", closefd=False) as file:
                content += file.read(MAX_TEXT_BYTES - len(content) + 1)
        return content
    finally:
        os.close(descriptor)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere: reading it will say why
        return False


def _is_dead(link: os.DirEntry[str]) -> bool:
    try:
        link.stat()
    except OSError as error:
        return isinstance(error, _ABSENT)
    return False


def _usable_names(
    folder: str, names: list[str], hidden: bool, bad: list[InputError] | None
) -> list[str]:
    """Sort a folder's names, and leave out those that `Tree.listdir` does not return."""
    if not names:
        return []
    if not hidden:
        names = [name for name in names if name[0] != "." and name.lower() not in _WINDOWS_LITTER]
    if all(map(str.isascii, names)):
        return sorted(names)
    usable = []
    for name in sorted(names):
        if name.isascii() or _is_valid_utf8(name):
            usable.append(name)
            continue
        path = f"{folder}/{name}".lstrip("/").encode("utf-8", "surrogateescape")
        shown = path.decode("utf-8", "backslashreplace")
        _raise_or_collect(InputError(f"{shown}: the name is not valid UTF-8. Rename it"), bad)
    return usable


def _is_valid_utf8(name: str) -> bool:
    """Say whether a name is free of the surrogates that stand for bytes which are not UTF-8."""
    return not any("\ud800" <= letter <= "\udfff" for letter in name)


def _raise_or_collect(error: InputError, bad: list[InputError] | None) -> None:
    if bad is None:
        raise error
    bad.append(error)


def _unreadable(path: str, error: OSError, place: str = "") -> InputError:
    """Return the error that tells the user why `path`, at `place` on disk, cannot be read."""
    if isinstance(error, FileNotFoundError) and os.path.islink(place):
        return InputError(f"{path}: cannot be read: it is a link to a file that is missing")
    return InputError(f"{path}: cannot be read: {error.strerror or error}")
