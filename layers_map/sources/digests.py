"""Digests of local files, remembered for as long as a file stays unchanged."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from layers_map.cores import core_count
from layers_map.errors import InputError

ALGORITHMS = ("sha256", "sha512", "sha1", "md5")
LARGE_BYTES = 1024 * 1024  # below this, hashing costs less than a thread or a cache entry

_BLOCK_BYTES = 256 * 1024
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
_MAX_REMEMBERED = 100_000
_FINE_TICK_NANOS = 50_000_000
_COARSE_TICK_NANOS = 2_000_000_000  # FAT counts in steps of two seconds

_Stamp = tuple[int, int, int, int, int]
_remembered: dict[tuple[str, _Stamp], str] = {}


def open_regular(path: str | os.PathLike[str]) -> tuple[int, os.stat_result]:
    """A descriptor to read, and its status. A pipe raises OSError, where `open` would hang."""
    descriptor = os.open(path, _READ_FLAGS)
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        os.close(descriptor)
        raise OSError(0, "not a regular file")
    return descriptor, status


def digest_file(
    path: str | os.PathLike[str],
    algorithm: str = "sha256",
    *,
    shown: str | None = None,
    stop: threading.Event | None = None,
) -> str:
    """The digest in lowercase hex. An InputError calls the file `shown`, or else by its path."""
    shown = shown or os.fspath(path)
    if algorithm not in ALGORITHMS:
        raise InputError(f"{shown}: cannot compute a digest of the kind {algorithm!r}")
    try:
        descriptor, status = open_regular(path)
        try:
            return _digest(descriptor, status, algorithm, stop)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise InputError(f"{shown}: cannot be read: {error.strerror or error}") from error


def digest_files(files: Sequence[tuple[str, str]]) -> list[str]:
    """The SHA-256 of each (path, name for messages), on all cores: hashlib frees the GIL."""
    if len(files) < 2:
        return [digest_file(path, shown=shown) for path, shown in files]
    from concurrent.futures import ThreadPoolExecutor

    stop = threading.Event()
    with ThreadPoolExecutor(core_count()) as pool:
        try:
            return list(pool.map(lambda f: digest_file(f[0], shown=f[1], stop=stop), files))
        finally:
            stop.set()  # so that Ctrl-C does not wait for the end of a huge file


def _digest(
    descriptor: int, status: os.stat_result, algorithm: str, stop: threading.Event | None
) -> str:
    now = time.time_ns()
    stamp = _stamp(status)
    if known := _remembered.get((algorithm, stamp)):
        return known
    entry = _entry(algorithm, status) if status.st_size >= LARGE_BYTES else None
    if entry and (known := _load(entry, algorithm, stamp)):
        return known
    digest = _hash(descriptor, algorithm, stop)
    after = os.fstat(descriptor)
    if (after.st_size, after.st_mtime_ns) != (status.st_size, status.st_mtime_ns):
        raise OSError(0, "it changed while it was being read")
    if _stamp(after) == stamp and _is_settled(status, now):
        if len(_remembered) >= _MAX_REMEMBERED:
            _remembered.clear()
        _remembered[algorithm, stamp] = digest
        if entry:
            _store(entry, stamp, digest)
    return digest


def _hash(descriptor: int, algorithm: str, stop: threading.Event | None) -> str:
    state = hashlib.new(algorithm, usedforsecurity=False)
    while block := os.read(descriptor, _BLOCK_BYTES):
        if stop is not None and stop.is_set():
            raise InterruptedError
        state.update(block)
    return state.hexdigest()


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_settled(status: os.stat_result, now: int) -> bool:
    """Whether any further write must change the stamp: one in the same clock tick would not."""
    changed = status.st_mtime_ns if os.name == "nt" else status.st_ctime_ns
    tick = _FINE_TICK_NANOS if changed % 1_000_000_000 else _COARSE_TICK_NANOS
    return status.st_ino != 0 and now - changed > tick


def _entry(algorithm: str, status: os.stat_result) -> str | None:
    """Where a file's digest is kept, or None when no private cache can be had.

    One small file for each inode needs no lock, survives a fork, and is replaced when the file is.
    """
    cache = os.environ.get("LAYERS_MAP_CACHE")
    try:
        if not cache:
            from platformdirs import user_cache_dir

            cache = user_cache_dir("layers-map", appauthor=False)
        folder = os.path.join(cache, "digests")
        for made in (cache, folder):
            os.makedirs(made, 0o700, exist_ok=True)
        owner = os.stat(folder)
    except (OSError, RuntimeError):  # RuntimeError: the user has no home folder
        return None
    if os.name == "posix" and (owner.st_uid != os.geteuid() or owner.st_mode & 0o022):
        return None
    return os.path.join(folder, f"{status.st_dev:x}-{status.st_ino:x}.{algorithm}")


def _load(entry: str, algorithm: str, stamp: _Stamp) -> str | None:
    with suppress(OSError, ValueError), open(entry, encoding="ascii") as file:
        kept, _, digest = file.read(512).rpartition(" ")
        size = hashlib.new(algorithm, usedforsecurity=False).digest_size
        if kept == str(stamp) and len(bytes.fromhex(digest)) == size:
            return digest
    return None


def _store(entry: str, stamp: _Stamp, digest: str) -> None:
    draft = f"{entry}.{os.urandom(6).hex()}"
    with suppress(OSError):
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(f"{stamp} {digest}".encode())
        os.replace(draft, entry)
    with suppress(OSError):
        os.unlink(draft)
