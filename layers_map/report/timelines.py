"""Events as one chart for each task, with a row for each recording and a lane for each label."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from layers_map.bundle.clocks import Clocks, span_of
from layers_map.bundle.query import layer_name
from layers_map.bundle.store import Store
from layers_map.mapping.features import features_of
from layers_map.mapping.spans import span_nanos
from layers_map.mapping.wire import LAYER
from layers_map.report.scales import Axis, natural
from layers_map.report.survey import Recording

WIDTH = 700  # pixels
COLOURS = 8  # labels beyond these share a lane
MOST_BYTES = 1_500_000  # of all charts together
ROW_BYTES = 200  # a row's markup, without its marks
MOST_CHARTS = 100
MOST_HELD = 500_000  # events in memory for drawing; the others are only counted
NO_LABEL = "(no label)"
Span = tuple[float, float]  # seconds


@dataclass
class _Track:
    name: str
    seconds: float | None
    spans: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))


class Row(NamedTuple):
    name: str
    events: int
    extent: tuple[int, int] | None  # of the recording, in pixels
    lanes: list[tuple[int, str]]  # each one's number, and its SVG path


@dataclass
class Chart:
    title: str
    layers: list[str] = field(default_factory=list)
    labels: Counter[str] = field(default_factory=Counter)
    untimed: int = 0
    axis: Axis = field(default_factory=lambda: Axis(0, 1, WIDTH))
    rows: list[Row] = field(default_factory=list)
    drawn: int = 0  # layers

    @property
    def legend(self) -> list[tuple[str, int]]:
        named = sorted(self.labels.most_common(COLOURS), key=lambda one: natural(one[0]))
        if others := len(self.labels) - len(named):
            rest = self.labels.total() - sum(count for _, count in named)
            named.append((f"{others:,} other label{'s' * (others > 1)}", rest))
        return named


def _path(spans: Iterable[Span], axis: Axis, lane: int) -> str:
    """A stroke for each run of covered pixels, so that its size does not grow with the events."""
    runs: list[list[int]] = []
    for start, end in sorted({(axis.x(start), axis.x(end)) for start, end in spans}):
        # A pixel's gap after a long event shows where the next one begins.
        end = end - 1 if end - start > 3 else max(end, start + 1)
        if runs and start <= runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], end)
        else:
            runs.append([start, end])
    ends = [0, *(end for _, end in runs)]
    moves = (f"m{a - last} 0h{b - a}" for (a, b), last in zip(runs, ends, strict=False))
    return f"M0 {lane}.5{''.join(moves)}"


class Timelines:
    def __init__(
        self, store: Store, clocks: Clocks, media: list[Recording], sessions: Mapping[str, str]
    ) -> None:
        self._store, self._clocks, self._sessions = store, clocks, sessions
        self._media = {recording.uri: recording for recording in media}
        self._owners: dict[str, str | None] = {}
        charts: dict[str, Chart] = {}
        for uri in store.uris(LAYER):
            title = self._title(uri)
            charts.setdefault(title, Chart(title)).layers.append(uri)
        self.charts = sorted(charts.values(), key=lambda chart: -len(chart.layers))
        room = MOST_BYTES // max(1, min(MOST_CHARTS, len(charts)))
        for number, chart in enumerate(self.charts):
            self._fill(chart, room if number < MOST_CHARTS else 0)
        self.events = sum(chart.labels.total() for chart in self.charts)
        self.left_out = len(self.charts[MOST_CHARTS:])
        self.charts = [chart for chart in self.charts[:MOST_CHARTS] if chart.labels]

    def _title(self, uri: str) -> str:
        head = self._store.head(uri)
        expression = self._clocks.record(head["expression"])
        owner = expression.get("mediaRef") or next(iter(head.get("mediaRefs", ())), None)
        self._owners[uri] = owner or head.get("sessionRef")
        name = layer_name(head, features_of(expression))
        task = self._media[owner].task if owner in self._media else ""
        return task if task and name == "events" else ": ".join(filter(None, (task, name)))

    def _track(self, owner: str | None) -> _Track:
        if recording := self._media.get(owner or ""):
            return _Track(recording.name, recording.seconds)
        return _Track(self._sessions.get(owner or "", "no recording"), None)

    def _read(self, uri: str, chart: Chart) -> list[_Track]:
        """A layer's events, apart for each clock that they are on."""
        tracks: dict[str | None, _Track] = {}
        for annotation in self._store.annotations(uri):
            label, anchor = annotation.get("label") or NO_LABEL, annotation.get("anchor")
            chart.labels[label] += 1
            scope = span_of(anchor).get("scope", {})
            owner = scope.get("sessionRef") or scope.get("mediaRef") or self._owners[uri]
            start, end = span_nanos(anchor)
            if start is None and (medium := scope.get("mediaRef") or owner):
                start, end = span_nanos(anchor, self._clocks.of(medium).clock)
                owner = medium
            if start is None:
                chart.untimed += 1
                continue
            if owner not in tracks:
                tracks[owner] = self._track(owner)
            tracks[owner].spans[label].append((start / 1e9, (start if end is None else end) / 1e9))
        return list(tracks.values())

    def _fill(self, chart: Chart, room: int) -> None:
        kept: list[list[_Track]] = []
        for uri in sorted(chart.layers, key=lambda u: natural(self._track(self._owners[u]).name)):
            has_room = chart.labels.total() < MOST_HELD and len(kept) * ROW_BYTES < room
            tracks = self._read(uri, chart)
            kept += [tracks] if has_room else []
        chart.axis = _axis([track for tracks in kept for track in tracks])
        lanes = {label: lane for lane, (label, _) in enumerate(chart.legend[:COLOURS])}
        for tracks in kept:
            if room <= 0:
                break
            rows = [_row(track, chart.axis, lanes) for track in tracks]
            room -= sum(ROW_BYTES + sum(len(path) + 25 for _, path in row.lanes) for row in rows)
            chart.rows += rows
            chart.drawn += 1


def _axis(tracks: list[_Track]) -> Axis:
    """It covers every start and every recording. An event's end does not stretch it past these."""
    first = last = 0.0
    for track in tracks:
        for spans in track.spans.values():
            first = min(first, min(spans)[0])
            last = max(last, max(spans)[0], track.seconds or max(end for _, end in spans))
    return Axis.over(first, last, WIDTH)


def _row(track: _Track, axis: Axis, lanes: Mapping[str, int]) -> Row:
    by_lane: dict[int, list[Span]] = defaultdict(list)
    for label, spans in track.spans.items():
        by_lane[lanes.get(label, COLOURS)] += spans
    extent = (axis.x(0), axis.x(track.seconds)) if track.seconds else None
    paths = [(lane, _path(spans, axis, lane)) for lane, spans in sorted(by_lane.items())]
    return Row(track.name, sum(map(len, by_lane.values())), extent, paths)
