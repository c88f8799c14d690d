"""Sensor layouts. Recordings with the same channels at the same places share one."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from layers_map.mapping.features import features_of
from layers_map.mapping.units import decimal
from layers_map.mapping.wire import SENSOR_LINKS, Wire, ref_uuid
from layers_map.report.projection import Point, View, template_positions, template_view, views
from layers_map.report.survey import Recording

ON_SCALP = ("eeg", "meg", "fnirs")
# Of x, y and z: as they are, NWB's place on a probe, and an optode's place on a template.
AXIS_PREFIXES = ("", "rel_", "template_")
NO_PLACE = ("head-point", "fiducial", "anatomical-landmark")
MOST_MARKS = 10_000  # dots and names, in all layouts together
MOST_NAMES = 400
MOST_LISTED = 1000
Placed = tuple[tuple[str, Point], ...]


def _positions(sensors: list[Wire]) -> Placed:
    """The typed positions or, where the source gave no unit of length, its own numbers.

    NWB files often give all the contacts of a probe one position in the brain.
    """
    typed = [
        (s["name"], (s["xNanometres"], s["yNanometres"], s.get("zNanometres", 0)))
        for s in sensors
        if "xNanometres" in s and "yNanometres" in s
    ]
    if len({point for _, point in typed}) > 1:
        return tuple(typed)
    found = []
    for sensor in sensors:
        features = features_of(sensor)
        for prefix in AXIS_PREFIXES if features else ():
            x, y, z = (decimal(features.get(prefix + axis)) for axis in "xyz")
            if x is not None and y is not None and max(abs(x), abs(y), abs(z or x)) < 10**15:
                found.append((sensor["name"], (float(x), float(y), float(z or 0))))
                break
    return tuple(found)


@dataclass
class Layout:
    modality: str
    channels: tuple[tuple[str, str], ...]  # name and type
    placed: Placed
    frame: str | None
    recordings: list[str] = field(default_factory=list)
    bad_channels: Counter[str] = field(default_factory=Counter)  # in how many recordings
    bad_sensors: Counter[str] = field(default_factory=Counter)
    has_status: bool = False


class Figure(NamedTuple):
    layout: Layout
    names: list[str]  # of each view's points
    views: list[View]
    is_template: bool
    unplaced: list[str]  # the channels, where nothing is drawn
    more: int


def _from_template(layout: Layout) -> Placed:
    names = [name for name, kind in layout.channels if kind == "EEG"]
    if layout.modality != "eeg" or not names:
        return ()
    known = template_positions()
    found = tuple((name, known[name.lower()]) for name in names if name.lower() in known)
    # Other systems share a few names, such as C3 and F4, and mean other places by them.
    return found if len(found) >= 0.8 * len(names) else ()


def _figure(layout: Layout) -> Figure:
    template = () if layout.placed else _from_template(layout)
    placed = layout.placed or template
    points, drawn = [point for _, point in placed], []
    if template:
        drawn = template_view(points)
    elif points:
        drawn = views(points, layout.frame, on_scalp=layout.modality in ON_SCALP)
    names = [name for name, _ in placed] if drawn else []
    bad = layout.bad_channels
    rest = [] if drawn else [name for name, _ in layout.channels]
    if len(rest) > MOST_NAMES:
        rest.sort(key=lambda name: name not in bad)
    more = max(0, len(rest) - MOST_NAMES)
    return Figure(layout, names, drawn, bool(template), rest[:MOST_NAMES], more)


class Layouts:
    def __init__(self) -> None:
        self.all: dict[tuple[object, ...], Layout] = {}
        self.bad: list[tuple[str, list[str]]] = []  # a recording, and its bad channels
        self.recordings_with_bad = 0

    def add(self, recording: Recording, medium: Wire) -> None:
        signal = medium.get("signal", {})
        channels = signal.get("channels", ())
        sensors = [s for s in signal.get("sensors", ()) if s["type"] not in NO_PLACE]
        bad = [channel for channel in channels if channel.get("status") == "bad"]
        if not (sensors or bad or (channels and recording.modality in (*ON_SCALP, "ieeg", "emg"))):
            return
        names = tuple((channel["name"], channel["type"]) for channel in channels)
        frame = signal.get("coordinateSystem", {}).get("system")
        key = recording.modality, names, _positions(sensors), frame
        layout = self.all.get(key) or self.all.setdefault(key, Layout(*key))
        layout.recordings.append(recording.name)
        layout.has_status = layout.has_status or any("status" in channel for channel in channels)
        if bad:
            own = list(dict.fromkeys(channel["name"] for channel in bad))
            linked = {ref_uuid(channel.get(link)) for channel in bad for link in SENSOR_LINKS}
            layout.bad_channels.update(own)
            layout.bad_sensors.update(
                {*own, *(s["name"] for s in sensors if s["uuid"]["value"] in linked)}
            )
            self.recordings_with_bad += 1
            self.bad.append((recording.name, own))

    def merge(self, other: "Layouts") -> None:
        for key, layout in other.all.items():
            if (known := self.all.setdefault(key, layout)) is not layout:
                known.recordings += layout.recordings
                known.bad_channels += layout.bad_channels
                known.bad_sensors += layout.bad_sensors
                known.has_status |= layout.has_status
        self.bad = (self.bad + other.bad)[:MOST_LISTED]
        self.recordings_with_bad += other.recordings_with_bad

    def figures(self) -> list[Figure]:
        """As many as there is room for: each modality in turn, those with bad channels first."""
        turns: Counter[str] = Counter()

        def turn(layout: Layout) -> int:
            turns[layout.modality] += 1
            return turns[layout.modality]

        ranked = sorted(self.all.values(), key=lambda one: (not one.bad_channels, not one.placed))
        found, room = [], MOST_MARKS
        for layout in sorted(ranked, key=turn):
            if room <= 0:
                break
            found.append(figure := _figure(layout))
            room -= len(figure.names) * len(figure.views) + len(figure.unplaced) + 10
        return found
