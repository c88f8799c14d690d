"""Withheld values of an object that stands inside a file, such as a channel or a definition."""

from collections.abc import Iterable

from layers_map.mapping.privacy import Hidden, Withheld


def placed(hidden: Iterable[Hidden], *above: str | int) -> list[Hidden]:
    return [((*above, *at), reason, value) for at, reason, value in hidden]


def under(withheld: Iterable[Withheld], *above: str | int) -> list[Withheld]:
    """Those that were placed there, as the object itself knows them."""
    depth = len(above)
    return [own._replace(at=own.at[depth:]) for own in withheld if own.at[:depth] == above]
