"""Sensor positions as flat pictures."""

from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from math import atan2, hypot, pi
from pathlib import Path
from typing import NamedTuple

Point = tuple[float, float, float]

RAS_FRAMES = frozenset(
    {"captrak", "elekta-neuromag-head", "acpc", "scanner-ras", "mni152-nlin-2009c", "mni305"}
    | {"talairach", "fsaverage"}
)
ALS_FRAMES = frozenset({"eeglab", "ctf-head", "bti-4d-head"})
AROUND_THE_HEAD = ("fpz", "oz", "t7", "t8", "cz", "pz")
SIDE = 300  # pixels, of every view
MARGIN = 24
ANATOMICAL_VIEWS = (
    ("From above", (0, 1), "L R P A"),
    ("From behind", (0, 2), "L R I S"),
    ("From the right", (1, 2), "P A I S"),
)
PLAIN_VIEWS = (
    ("x and y", (0, 1), "−x +x −y +y"),
    ("x and z", (0, 2), "−x +x −z +z"),
    ("y and z", (1, 2), "−y +y −z +z"),
)


class View(NamedTuple):
    title: str
    edges: list[str]  # what lies left, right, below and above
    points: list[tuple[int, int]]
    head: int = 0  # the radius of a head's outline
    has_nose: bool = False


@cache
def template_positions() -> dict[str, Point]:
    """MNE's 10-05 system by lower-case name, read as text: importing MNE takes a second."""
    spec = find_spec("mne")
    folder = Path((spec and spec.origin) or "").parent / "channels/data/montages"
    if (path := min(folder.glob("*_1005.elc"), default=None)) is None:
        return {}
    positions, _, names = path.read_text("ascii").partition("\nPositions\n")[2].partition("Labels")
    numbers = list(map(float, positions.split()))
    points = zip(numbers[0::3], numbers[1::3], numbers[2::3], strict=True)
    return dict(zip(names.lower().split(), points, strict=True))


def _extents(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    """The middle and the length along each axis."""
    axes = [(min(axis), max(axis)) for axis in zip(*points, strict=True)]
    return [(low + high) / 2 for low, high in axes], [high - low for low, high in axes]


def _pixel(x: float, y: float, scale: float) -> tuple[int, int]:
    return round(SIDE / 2 + x * scale), round(SIDE / 2 - y * scale)


def _scalp(points: Sequence[Point], head: Sequence[Point], *, is_oriented: bool) -> View | None:
    """An azimuthal equidistant map. None unless the points of `head` lie around a whole one."""
    (mid_x, mid_y, mid_z), (width, depth, height) = _extents(head)
    radius = (width + depth) / 4
    if len(head) < 6 or min(width, depth) < radius or not 0.5 * radius < height < 2.2 * radius:
        return None
    if hypot(mid_x, mid_y, mid_z) > 1.2 * radius:  # a patch: a head's frame starts inside it
        return None
    centre_z = mid_z + height / 2 - radius
    flat = []
    for x, y, z in points:
        reach = hypot(x - mid_x, y - mid_y)
        stretch = atan2(reach, z - centre_z) / reach if reach else 0
        flat.append(((x - mid_x) * stretch, (y - mid_y) * stretch))
    scale = (SIDE / 2 - MARGIN) / max(pi / 2, *(hypot(x, y) for x, y in flat))
    edges = ["L", "R", "", ""] if is_oriented else PLAIN_VIEWS[0][2].split()
    pixels = [_pixel(x, y, scale) for x, y in flat]
    return View("Scalp, from above", edges, pixels, round(scale * pi / 2), is_oriented)


def template_view(points: Sequence[Point]) -> list[View]:
    known = template_positions()
    view = _scalp(points, [known[name] for name in AROUND_THE_HEAD], is_oriented=True)
    return [view] if view else []


def views(points: Sequence[Point], frame: str | None, *, on_scalp: bool) -> list[View]:
    """Sides of the head are named only where the frame says which way its axes point."""
    if frame in ALS_FRAMES:
        points = [(-y, x, z) for x, y, z in points]
    is_oriented = frame in RAS_FRAMES | ALS_FRAMES
    middle, lengths = _extents(points)
    if not max(lengths):
        return []
    if on_scalp and (scalp := _scalp(points, points, is_oriented=is_oriented)):
        return [scalp]
    scale = (SIDE - 2 * MARGIN) / max(lengths)
    planes = ANATOMICAL_VIEWS if is_oriented else PLAIN_VIEWS
    spread = [plane for plane in planes if all(lengths[axis] for axis in plane[1])]
    along = [plane for plane in planes if any(lengths[axis] for axis in plane[1])]
    return [
        View(
            title,
            edges.split(),
            [_pixel(p[a] - middle[a], p[b] - middle[b], scale) for p in points],
        )
        for title, (a, b), edges in spread or along[:1]
    ]
