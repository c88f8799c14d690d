"""A source's files, wherever they are. Paths are relative and "/"-separated; "" is the root."""

import os
import stat
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self
from urllib.parse import quote

from layers_map.errors import InputError
from layers_map.sources.annex import MAX_POINTER_BYTES, Key, key_of_link, key_of_pointer
from layers_map.sources.digests import LARGE_BYTES, digest_file, digest_files, open_regular

MAX_TEXT_BYTES = 512 * 1024 * 1024
MAX_DEPTH = 64
MAX_REVISITS = 50_000  # links that fan out to the same folders multiply without forming a cycle

_LITTER = frozenset({"thumbs.db", "desktop.ini"})
_NAMES_ARE_UTF8 = sys.getfilesystemencoding() == "utf-8"


class Pin(NamedTuple):
    """What identifies a file's content. `present` is false when only its key is at hand."""

    size: int | None
    algorithm: str | None
    digest: str | None
    present: bool


class Tree(ABC):
    """A read-only folder of files. It pickles, so that workers can be handed one."""

    name: str
    local: Path | None = None
    base_uri: str | None = None
    locate: Callable[[str], str | None] | None = None  # a path's address, without a base_uri

    @abstractmethod
    def _entries(self, folder: str) -> tuple[list[str], list[str]]:
        """All folder names and all file names in a folder, in any order."""

    @abstractmethod
    def exists(self, path: str) -> bool:
        """Whether there is a file, a folder or a link, even one whose content is absent."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """A whole file of at most MAX_TEXT_BYTES, or None when it is annexed and absent."""

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """A seekable stream. Absent content is an InputError."""

    @abstractmethod
    def pin(self, path: str) -> Pin:
        """A file's size and digest, from its annex key where it has one."""

    def pins(self, paths: Iterable[str]) -> list[Pin]:
        """The pin of each path, in order."""
        return [self.pin(path) for path in paths]

    def size(self, path: str) -> int | None:
        """The size of a file's content, present or not, where that is known."""
        return self.pin(path).size

    def has_content(self, path: str) -> bool:
        """Whether a file's bytes can be read, and not only its key."""
        return self.pin(path).present

    def address(self, path: str) -> str | None:
        """The public URL of a file, where one is known."""
        if not self.base_uri:
            return self.locate(path) if self.locate else None
        return f"{self.base_uri.removesuffix('/')}/{quote(path)}"

    def listdir(
        self, folder: str = "", hidden: bool = False, bad: list[InputError] | None = None
    ) -> tuple[list[str], list[str]]:
        """Sorted folder names and sorted file names. A dangling link is a file.

        A name that is not UTF-8 is an error, which is added to `bad` when that is given.
        """
        folders, files = self._entries(folder)
        return _listed(folder, folders, hidden, bad), _listed(folder, files, hidden, bad)

    def walk(
        self, folder: str = "", hidden: bool = False, bad: list[InputError] | None = None
    ) -> Iterator[str]:
        """The path of every file below a folder: its own files first, then each subfolder's."""
        seen: set[Hashable] = set()
        revisits = 0
        pending: list[tuple[str, tuple[Hashable, ...]]] = [(folder, ())]
        while pending:
            folder, above = pending.pop()
            identity = self._identity(folder)
            revisits += identity in seen
            seen.add(identity)
            if identity in above:
                cycle = InputError(f"{folder}: a link cycle: it leads back to a folder above it")
                if bad is None:
                    raise cycle
                bad.append(cycle)
                continue
            if len(above) > MAX_DEPTH:
                raise InputError(f"{folder}: folders are nested more than {MAX_DEPTH} deep")
            if revisits > MAX_REVISITS:
                raise InputError(f"{folder}: links repeat folders over {MAX_REVISITS:,} times")
            folders, files = self.listdir(folder, hidden, bad)
            prefix = f"{folder}/" if folder else ""
            yield from [prefix + name for name in files]
            pending.extend((prefix + name, (*above, identity)) for name in reversed(folders))

    def _identity(self, folder: str) -> Hashable:
        """Equal for two paths that lead to the same folder."""
        return folder


class LocalTree(Tree):
    """A folder on disk, which may be a git-annex clone without its content."""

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
        self.name = os.fsencode(os.path.basename(os.path.abspath(root))).decode("utf-8", "replace")
        self._prefix = os.path.join(self.local, "")

    @classmethod
    def around(cls, path: Path) -> Self:
        """A folder itself, or the folder that holds a file."""
        return cls(path if path.is_dir() else path.parent)

    def on_disk(self, path: str) -> str:
        """The absolute path to hand to the operating system, right in any locale."""
        if path[:1] == "/" or "\0" in path or "/../" in f"/{path}/".replace(os.sep, "/"):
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
            content = _content(place)
        except OSError as error:
            size, key = self._survey(path)
            if size is None and key is not None:
                return None
            raise _unreadable(path, error, place) from error
        return None if key_of_pointer(content) else content

    def open(self, path: str) -> BinaryIO:
        size, key = self._survey(path)
        if size is None and key is not None:
            raise InputError(f"{path}: its content is not in this clone. Get it with datalad get")
        place = self.on_disk(path)
        try:
            return open(open_regular(place)[0], "rb")
        except OSError as error:
            raise _unreadable(path, error, place) from error

    def size(self, path: str) -> int | None:
        size, key = self._survey(path)
        return key.size if size is None and key is not None else size

    def has_content(self, path: str) -> bool:
        return self._survey(path)[0] is not None

    def annexed(self, path: str) -> Key | None:
        return self._survey(path)[1]

    def pin(self, path: str) -> Pin:
        return self.pins([path])[0]

    def pins(self, paths: Iterable[str]) -> list[Pin]:
        pins: list[Pin] = []
        large: list[tuple[int, int, str]] = []
        for path in paths:
            size, key = self._survey(path)
            if size is None:
                pins.append(Pin(*(key or Key(None, None, None)), False))
            elif key is not None and key.digest and key.size in (size, None):
                pins.append(Pin(size, key.algorithm, key.digest, True))
            elif size < LARGE_BYTES:
                pins.append(Pin(size, "sha256", digest_file(self.on_disk(path), shown=path), True))
            else:
                large.append((size, len(pins), path))
                pins.append(Pin(size, "sha256", None, True))
        large.sort(reverse=True)  # largest first, so that the cores finish together
        digests = digest_files([(self.on_disk(path), path) for _, _, path in large])
        for (_, index, _), digest in zip(large, digests, strict=True):
            pins[index] = pins[index]._replace(digest=digest)
        return pins

    def _survey(self, path: str) -> tuple[int | None, Key | None]:
        """The size of the content when it is present, and the file's key when it has one."""
        place = self.on_disk(path)
        key = None
        try:
            status = os.lstat(place)
            if stat.S_ISLNK(status.st_mode):
                key = key_of_link(os.readlink(place)) or key_of_link(os.path.realpath(place))
                try:
                    status = os.stat(place)
                except (FileNotFoundError, NotADirectoryError):  # a submodule's .git is a file
                    return None, key
            if not stat.S_ISREG(status.st_mode):
                raise OSError(0, "not a regular file")
            may_point = key is None and 0 < status.st_size <= MAX_POINTER_BYTES
            if may_point and (pointer := key_of_pointer(_content(place))):
                return None, pointer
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
                    (folders if _is_folder(entry) else files).append(name)
        except OSError as error:
            raise _unreadable(folder or self.name, error) from error
        return folders, files

    def _identity(self, folder: str) -> Hashable:
        place = self.on_disk(folder)
        try:
            status = os.stat(place)
        except OSError as error:
            raise _unreadable(folder or self.name, error) from error
        # Some network drives give every folder the inode 0.
        return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(place)


def _content(place: str) -> bytes:
    """A whole file in four system calls: a dataset has tens of thousands of small ones."""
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


def _listed(folder: str, names: list[str], hidden: bool, bad: list[InputError] | None) -> list[str]:
    if not hidden:
        names = [name for name in names if name[0] != "." and name.lower() not in _LITTER]
    names = sorted(names)
    for name in [name for name in names if not name.isascii()]:
        if any("\ud800" <= letter <= "\udfff" for letter in name):
            path = f"{folder}/{name}".lstrip("/").encode("utf-8", "surrogateescape")
            shown = path.decode("utf-8", "backslashreplace")
            error = InputError(f"{shown}: the name is not valid UTF-8. Rename it")
            if bad is None:
                raise error
            bad.append(error)
            names.remove(name)
    return names


def _unreadable(path: str, error: OSError, place: str = "") -> InputError:
    if isinstance(error, FileNotFoundError) and os.path.islink(place):
        return InputError(f"{path}: cannot be read: it is a link to a file that is missing")
    return InputError(f"{path}: cannot be read: {error.strerror or error}")
