"""Copies and links of single files."""

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

_FICLONE = 0x40049409  # the request of ioctl_ficlone(2)


def copy_file(origin: str | Path, place: str | Path) -> None:
    """Make a new file with the origin's content, which no later change to either one reaches.

    Where the file system can clone, as Btrfs, XFS and APFS can, the copy takes no space or time.
    The copy keeps the origin's permissions, but its owner may always write it.
    """
    import shutil  # It loads three compressors, and most imports copy nothing.

    if os.path.lexists(place):
        raise FileExistsError(place)
    if not _clone(origin, place):
        shutil.copyfile(origin, place)
    with suppress(OSError):  # some network drives have no permissions to set
        os.chmod(place, stat.S_IMODE(os.stat(origin).st_mode) & 0o777 | stat.S_IWUSR)


def link_or_copy(origin: str | Path, place: str | Path) -> None:
    """Make a hard link, or a copy on a file system that cannot have one."""
    try:
        os.link(origin, place)
    except OSError:
        copy_file(origin, place)


def _clone(origin: str | Path, place: str | Path) -> bool:
    """Ask the file system for a clone, and say whether it made one."""
    if sys.platform == "darwin":
        import ctypes

        return not ctypes.CDLL(None).clonefile(os.fsencode(origin), os.fsencode(place), 0)
    if sys.platform == "linux" and os.path.isfile(origin):
        import fcntl

        with open(origin, "rb") as old, open(place, "xb") as new, suppress(OSError):
            fcntl.ioctl(new, _FICLONE, old.fileno())
            return True
    return False
