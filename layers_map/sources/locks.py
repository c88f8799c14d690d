"""A lock file that keeps two runs off one output, and that a killed run does not keep."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from layers_map.errors import OutputError

# The system's locks do not keep a process's own threads apart.
_claims: dict[tuple[int, Path], object] = {}


@contextmanager
def locked(target: Path, lock: Path) -> Iterator[None]:
    busy = OutputError(f"{target}: another run is writing this output. Wait for it to end")
    claim, token = (os.getpid(), lock), object()
    if _claims.setdefault(claim, token) is not token:
        raise busy
    try:
        descriptor = _acquire(lock)
        if descriptor is None:
            raise busy
        try:
            yield
        finally:
            _release(lock, descriptor)
    finally:
        del _claims[claim]


def _acquire(lock: Path) -> int | None:
    while True:
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        if not _try_lock(descriptor):
            os.close(descriptor)
            return None
        # The last holder may have deleted the file between our opening and locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), lock.stat()):
                return descriptor
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            # Unlike flock, this is not inherited by forked workers that outlive a killed run.
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error means a file system without locks, as on some clusters.
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def _release(lock: Path, descriptor: int) -> None:
    if os.name == "nt":  # Windows cannot delete an open file
        os.close(descriptor)
    with suppress(OSError):
        lock.unlink()
    if os.name != "nt":
        os.close(descriptor)
