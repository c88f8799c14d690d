"""Names for new files, objects and channels."""

from collections.abc import Callable
from itertools import count


def unused(wanted: str, is_taken: Callable[[str], bool], mark: str = "_") -> str:
    """`wanted`, or else the first of `wanted_2`, `wanted_3`… that is not taken."""
    names = (wanted if turn == 1 else f"{wanted}{mark}{turn}" for turn in count(1))
    return next(name for name in names if not is_taken(name))


def claim(wanted: str, taken: set[str], mark: str = "_") -> str:
    """An unused file name, which joins `taken`. Some file systems ignore the case of letters."""
    name = unused(wanted, lambda own: own.casefold() in taken, mark)
    taken.add(name.casefold())
    return name
