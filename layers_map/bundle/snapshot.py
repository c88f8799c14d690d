"""A copy of a bundle's files as they were when it was opened.

Records are parsed only when they are asked for. With a snapshot they can still be read after
somebody else has saved, edited or deleted the bundle, and a save can tell that this happened.
"""

import io
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from layers_map.errors import InputError
from layers_map.gc_pause import keep_freed_memory

MAX_BYTES_IN_MEMORY = 16 * 2**20  # a larger bundle is copied to a temporary file without a name
BLOCK_BYTES = 2**20
ATTEMPTS = 3


class Snapshot:
    """The content of some files, one after another in a single store of bytes."""

    def __init__(self, folder: Path, files: list[Path]) -> None:
        self._folder = folder
        self._spans: dict[Path, tuple[int, int]] = {}  # each file's start and size
        is_large = sum(file.stat().st_size for file in files) > MAX_BYTES_IN_MEMORY
        if is_large:
            keep_freed_memory()
        self._use(_temporary_file() if is_large else io.BytesIO())
        for file in files:
            start = self._bytes.tell()
            self._bytes.writelines(blocks_on_disk(file))
            self._spans[file] = start, self._bytes.tell() - start
        self._bytes.flush()

    def _use(self, store: IO[bytes]) -> None:
        self._bytes = store
        self._lock = threading.Lock()
        self.valid_lines: set[tuple[Path, int]] = set()  # checked already, by file and offset
        self.mentions: dict[tuple[Path, int], list[str]] = {}  # see `bundle.mentions`
        # Forked workers share a file's position, so they must read without moving it.
        self._reads_in_place = hasattr(os, "pread") and not isinstance(store, io.BytesIO)
        weakref.finalize(self, store.close)

    @classmethod
    def of_folder(cls, folder: Path, list_files: Callable[[Path], list[Path]]) -> "Snapshot":
        """Copy the files that `list_files` gives, starting again if a save replaces the folder."""
        for _ in range(ATTEMPTS):
            before = _identity(folder)
            try:
                snapshot = cls(folder, list_files(folder))
            except OSError as error:
                if _identity(folder) == before:
                    place = error.filename or f"{folder}: cannot copy it to the temporary folder"
                    raise InputError(f"{place}: {error.strerror}") from None
                continue
            if _identity(folder) == before:
                return snapshot
        raise InputError(f"{folder}: another program keeps saving this bundle. Try again later")

    @classmethod
    def of_contents(cls, folder: Path, contents: Iterable[tuple[str, bytes]]) -> "Snapshot":
        """Hold files that are not on disk, each given as its path in the folder and its content."""
        from tempfile import SpooledTemporaryFile

        snapshot = cls(folder, [])
        snapshot._use(SpooledTemporaryFile(MAX_BYTES_IN_MEMORY))  # noqa: SIM115
        for name, content in contents:
            snapshot._spans[folder / name] = snapshot._bytes.tell(), len(content)
            snapshot._bytes.write(content)
        snapshot._bytes.flush()
        snapshot._reads_in_place &= snapshot._bytes.tell() > MAX_BYTES_IN_MEMORY
        return snapshot

    def __getstate__(self) -> Any:
        size = sum(size for _, size in self._spans.values())
        return (
            self._folder,
            self._spans,
            b"".join(self._at(at, BLOCK_BYTES) for at in range(0, size, BLOCK_BYTES)),
        )

    def __setstate__(self, state: Any) -> None:
        self._folder, self._spans, content = state
        self._use(io.BytesIO(content))

    def move_to(self, folder: Path) -> None:
        """Know the files by their new paths, after their folder was moved."""
        spans = self._spans.items()
        self._spans = {folder / file.relative_to(self._folder): span for file, span in spans}
        self._folder = folder

    @property
    def files(self) -> list[Path]:
        return list(self._spans)

    def _at(self, position: int, length: int) -> bytes:
        if self._reads_in_place:
            return os.pread(self._bytes.fileno(), length, position)
        with self._lock:
            self._bytes.seek(position)
            return self._bytes.read(length)

    def read(self, file: Path, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of one file, from `offset` on."""
        start, size = self._spans[file]
        return self._at(start + offset, max(0, min(length, size - offset)))

    def content(self, file: Path) -> bytes | None:
        """Return a whole file, or None if the bundle did not have it."""
        if file not in self._spans:
            return None
        return self._at(*self._spans[file])

    def blocks(self, file: Path) -> Iterator[bytes]:
        """Yield a whole file, a block at a time."""
        for offset in range(0, self._spans[file][1], BLOCK_BYTES):
            yield self.read(file, offset, BLOCK_BYTES)

    def differing(self, files: list[Path]) -> list[Path]:
        """Given the bundle's files of now, return those that were added, removed or changed."""
        changed = [file for file in files if file in self._spans and not self._equals(file)]
        return sorted([*changed, *set(files).symmetric_difference(self._spans)])

    def _equals(self, file: Path) -> bool:
        offset = 0
        for block in blocks_on_disk(file):
            if block != self.read(file, offset, len(block)):
                return False
            offset += len(block)
        return offset == self._spans[file][1]


class MemorySnapshot(Snapshot):
    """Files that are in memory already, by their paths in the folder. They are not copied."""

    def __init__(self, folder: Path, contents: Mapping[str, bytes]) -> None:
        super().__init__(folder, [])
        self._contents = {folder / name: content for name, content in contents.items()}

    @property
    def files(self) -> list[Path]:
        return list(self._contents)

    def read(self, file: Path, offset: int, length: int) -> bytes:
        return self._contents[file][offset : offset + length]

    def content(self, file: Path) -> bytes | None:
        return self._contents.get(file)

    def blocks(self, file: Path) -> Iterator[bytes]:
        content = self._contents[file]
        for offset in range(0, len(content), BLOCK_BYTES):
            yield content[offset : offset + BLOCK_BYTES]


def blocks_on_disk(file: str | Path) -> Iterator[bytes]:
    """Yield a whole file, a block at a time."""
    with open(file, "rb", buffering=io.DEFAULT_BUFFER_SIZE) as content:
        while block := content.read(BLOCK_BYTES):
            yield block
            if len(block) < BLOCK_BYTES:
                return


def _temporary_file() -> IO[bytes]:
    from tempfile import TemporaryFile  # An import does without this module.

    return TemporaryFile()


def _identity(folder: Path) -> tuple[int, int] | None:
    """A save puts a new folder in the old one's place, which changes what this returns."""
    try:
        status = folder.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
