"""One medium back to its sidecar, its tables and its coordsystem.json."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson

from layers_map.bids import codes, foreign, kinds, layout, rules, standard
from layers_map.bids.conversions import linked_stems
from layers_map.bids.layout import Layout, layout_in
from layers_map.bids.montage import table_context, uuids_by_name
from layers_map.bids.names import Name, parse_name
from layers_map.bids.placement import Patch, Placement, Sidecar, Whole
from layers_map.bids.recording import FRAME_KEYS
from layers_map.bundle.pins import PATH
from layers_map.bundle.store import Store
from layers_map.findings import Findings
from layers_map.mapping.conversions import Context
from layers_map.mapping.engine import Rules
from layers_map.mapping.features import features_of, unprefixed
from layers_map.mapping.privacy import Withheld, restore, restore_columns
from layers_map.mapping.rows import Column, backward_rows
from layers_map.mapping.units import to_integer, to_number
from layers_map.mapping.vocabularies import UNIT
from layers_map.mapping.wire import Wire, compact
from layers_map.settings import Settings
from layers_map.sources.documents import json_bytes

NOT_OF_A_TABLE = ("split", "part", "echo", "chunk")
NOT_OF_A_FRAME = (*NOT_OF_A_TABLE, "run", "proc")
# Equal tables are rendered once: the file, whether it is unedited, and its undefined columns.
Rendered = dict[bytes, tuple[bytes, bool, list[str]]]


@dataclass
class Export:
    """What the writers of one unit of work share."""

    store: Store
    settings: Settings
    withheld: Mapping[str, list[Withheld]]  # by the source file
    placement: Placement = field(default_factory=Placement)
    findings: Findings = field(default_factory=Findings)
    rendered: Rendered = field(default_factory=dict)

    def describe_columns(self, path: str, keys: list[str]) -> None:
        """BIDS wants a description of each column that it does not define."""
        if keys:
            described = {key: {"Description": f"The feature {key} of the records."} for key in keys}
            self.placement.documents.append((path.removesuffix(".tsv") + ".json", described))


@dataclass
class MediumWriter:
    export: Export
    uri: str
    medium: Wire
    name: Name
    session_uri: str
    session: Wire

    def __post_init__(self) -> None:
        self.features = features_of(self.medium)
        self._is_foreign = layout.SIDECARS not in self.features
        self._kind = kinds.kind_of_medium(self.name, self.medium)
        self._signal: Wire = self.medium.get("signal", {})
        self._sensors = uuids_by_name(self._signal.get("sensors", ()))
        self.run = foreign.run_of(self.session, self.medium, self.uri)

    def write(self) -> None:
        self._write_sidecar()
        if self._kind.rules not in (rules.PHYSIO, rules.EYE, rules.PLAIN) and self._signal:
            self._write_channels()
        if self._kind.prefix and self._signal:
            self._write_sensors()
            self._write_frame()
        self._write_screen()

    @property
    def offset(self) -> int | None:
        """The stream's start on the session's clock. The session wins a disagreement."""
        own: Iterator[Wire] = (
            s for s in self.session.get("streams", ()) if s.get("mediaRef") == self.uri
        )
        offset: int | None = next(own, {}).get(
            "offsetNanos", self.medium.get("sync", {}).get("offsetNanos")
        )
        return offset

    def _links(self, uri: str | None, written: Any) -> dict[str, dict[str, str]]:
        """The names by which a reference to another medium is written."""
        store = self.export.store
        target = features_of(store.get(uri)) if uri and uri in store else {}
        if not uri or layout.SIDECARS not in target:
            return {}
        own, subject = target[PATH], self._subject
        root = self.name.path.rpartition(f"{subject}/")[0]
        stems = [parse_name(path).stem for path in linked_stems(written, subject)]
        media = {stem: uri for stem in stems if root + stem == parse_name(own).stem}
        return {"media": media, "paths": {uri: own.removeprefix(root)}}

    @property
    def _subject(self) -> str:
        return next((part for part in self.name.folder.split("/") if part.startswith("sub-")), "")

    def _task(self, residue: Mapping[str, Any]) -> Wire:
        if self._is_foreign:
            task = foreign.task_of(self.session, self.run, self.export.settings)
            return compact(task=task if "task" in self.name.entities else None)
        if layout.OWN_TASK in self.features:
            found: Wire = rules.PLAIN.forward(residue).fields.get("run", {})
            return found
        mark = features_of(self.session).get(layout.TASK) if "task" in self.session else None
        is_edited = mark and self.run and mark != layout.fingerprint(self.session["task"])
        return self.session if is_edited else self.run

    def _write_sidecar(self) -> None:
        residue = unprefixed(layout.RESIDUE, self.features)
        fields = self.medium | {"run": self._task(residue)}
        if self._signal and (
            self._is_foreign or any("stage" not in f for f in self._signal.get("filters", ()))
        ):
            fields["signal"] = self._gathered_signal()
        names = {"sensors": self._sensors} | self._links(
            self._signal.get("associatedEmptyRoomRef"), residue.get("AssociatedEmptyRoom")
        )
        values = self._kind.rules.backward(
            fields, residue, Context({"subject": self._subject}, names)
        )
        if self._kind.rules in (rules.PHYSIO, rules.EYE):
            self._update_physio(values)
        places = layout_in(self.features, layout.SIDECARS)
        if self._is_foreign:
            for key in foreign.completed(self.name, self.medium, values, self.export.settings):
                own = (rule.field for rule in self._kind.rules.rules if rule.key == key)
                hint = (
                    "task under [convert]" if key == "TaskName" else next(own, "sync.offset_nanos")
                )
                self.export.findings.add(codes.MUST_SUPPLY, self.name.path, f"{key} (set {hint})")
        if frame := layout_in(self.features, layout.MOTION_FRAME):
            places = self._move_to_motion_frame(frame["path"], values, places)
        own_path = self.name.path.removesuffix(self.name.extension) + ".json"
        self.export.placement.sidecars.append(Sidecar(own_path, places, values))

    def _gathered_signal(self) -> Wire:
        """The signal block, with what BIDS keeps in it and others may keep elsewhere."""
        own = self.medium.get("eyeTracking") or self.medium.get("motion") or {}
        filters = [
            f if f.get("stage") == "hardware" else f | {"stage": "software"}
            for f in self._signal.get("filters", ())
        ]
        return compact(device=own.get("device")) | self._signal | compact(filters=filters)

    def _update_physio(self, values: dict[str, Any]) -> None:
        for channel in self._signal.get("channels", ()):
            described = values.get(channel["name"], {})
            written = Context(values).about(channel["name"], "Units")
            unit = channel.get("unit")
            if unit and unit != UNIT.forward(written) and (word := UNIT.backward(unit, written)):
                values[channel["name"]] = (described if isinstance(described, dict) else {}) | {
                    "Units": word
                }
        sync = layout_in(self.features, layout.SYNC)
        if (sync or self._is_foreign) and (offset := self.offset) is not None:
            streams: Iterator[Wire] = (
                s
                for s in self.session.get("streams", ())
                if s["uuid"]["value"] == sync.get("after")
            )
            start = offset - next(streams, {}).get("offsetNanos", 0)
            if to_integer(values.get("StartTime"), 9) != start:
                values["StartTime"] = to_number(start, 9)

    def _move_to_motion_frame(self, path: str, values: dict[str, Any], places: Layout) -> Layout:
        """The keys that came from channels.json go back there."""
        implied = places.get("", {})
        moved = {key: values.pop(key, None) for key in FRAME_KEYS if key in implied}
        edited = {k: v for k, v in moved.items() if layout.fingerprint(v) != implied[k]}
        override = self.name.beside("channels", ".json", NOT_OF_A_TABLE)
        update = partial(_with_frame, edited)
        self.export.placement.patches.append(Patch(path, override, "reference_frame", update))
        return places

    def _write_screen(self) -> None:
        own, screen = layout_in(self.features, layout.SCREEN), self.session.get("presentation")
        is_stated = layout.SCREEN in features_of(self.session) if screen and not own else False
        if own or (
            screen
            and not is_stated
            and ("eyeTracking" in self.medium or "eventLayerRef" in self.run)
        ):
            override = self.name.beside("events", ".json", (*NOT_OF_A_TABLE, "recording"))
            update = partial(_with_screen, screen or {})
            self.export.placement.patches.append(
                Patch(own.get("path", override), override, "StimulusPresentation", update)
            )

    def _write_channels(self) -> None:
        channels = self._signal.get("channels", [])
        own = layout_in(self.features, layout.CHANNELS)
        if channels or "path" in own:
            override = self.name.beside("channels", ".tsv", NOT_OF_A_TABLE)
            if "path" not in own:
                required = standard.required_columns("channels", self.name.datatype)
                own |= {"columns": required}
                channels = [
                    c if c["type"] != "CUSTOM" or "fingerprint" in own else _as_misc(c)
                    for c in channels
                ]
            self._write_table(rules.CHANNELS, channels, own, override, override)

    def _write_sensors(self) -> None:
        sensors, own = self._signal.get("sensors", []), layout_in(self.features, layout.SENSORS)
        suffix = "optodes" if self.name.suffix == "nirs" else "electrodes"
        if not sensors and self._is_foreign and self.name.suffix == "ieeg":  # it is required
            sensors = [
                {"uuid": c["uuid"], "name": c["name"]} for c in self._signal.get("channels", ())
            ]
        if not sensors and not own:
            return
        space = parse_name(own.get("path", "")).entities.get("space")
        override = self.name.beside(
            f"space-{space}_{suffix}" if space else suffix, ".tsv", (*NOT_OF_A_TABLE, "space")
        )
        if not own:
            columns = standard.required_columns(suffix, self.name.datatype)
            own = {"columns": columns, "units": dict.fromkeys("xyz", "mm")}
        shared = self.name.beside(suffix, ".tsv", (*NOT_OF_A_FRAME, "task", "acq"))
        self._write_table(rules.SENSORS, sensors, own, shared, override)

    def _write_table(
        self, table: Rules, rows: list[Wire], own: Layout, default: str, override: str
    ) -> None:
        path = own.get("path", default)
        withheld = self.export.store.withheld.of(self.uri, path)
        key = orjson.dumps(
            [rows, {**own, "path": self.name.datatype}, self._sensors, withheld and self.uri]
        )
        if key not in self.export.rendered:
            if len(self.export.rendered) >= 64:
                self.export.rendered.clear()
            self.export.rendered[key] = self._render(table, rows, own, parse_name(path), withheld)
        content, is_unedited, undefined = self.export.rendered[key]
        if "path" in own or not is_unedited:  # channels from a header stay there until edited
            self.export.placement.wholes.append(Whole(path, content, is_unedited, override))
            self.export.describe_columns(path, [] if "path" in own else undefined)

    def _render(
        self, table: Rules, rows: list[Wire], own: Layout, name: Name, withheld: list[Withheld]
    ) -> tuple[bytes, bool, list[str]]:
        context = table_context(own.get("units", {}), self._sensors, uuids_by_name(rows))
        sources = ((row, features_of(row)) for row in rows)
        columns: dict[str, Column] = dict(
            backward_rows(table, sources, own.get("spelling"), context)
        )
        is_unedited = "fingerprint" in own and own["fingerprint"] == layout.table_fingerprint(
            columns
        )
        columns = restore_columns(columns, [row["uuid"]["value"] for row in rows], withheld)
        defined = standard.defined_columns(name.suffix, self.name.datatype)
        content = layout.render_table(
            columns, len(rows), own, standard.shape(name.suffix), withheld
        )
        return content, is_unedited, [key for key in columns if key not in defined]

    def _write_frame(self) -> None:
        frame, own = self._signal.get("coordinateSystem"), layout_in(self.features, layout.FRAME)
        has_new_sensors = layout.SENSORS not in self.features and (
            "sensors" in self._signal
            or (self._is_foreign and self.name.suffix == "ieeg" and "channels" in self._signal)
        )
        if not (frame or own or has_new_sensors):
            return
        prefix, points = self._kind.prefix or "", own.get("points", "AnatomicalLandmark")
        residue = unprefixed(layout.FRAME_RESIDUE, self.features)
        unit = own.get("unit") if own else "mm"
        context = Context(
            {f"{points}Coordinates": {"Units": unit}, "subject": self._subject},
            self._links((frame or {}).get("referenceImageRef"), residue.get("IntendedFor")),
        )
        fields = frame or {}
        if not own:
            fields = _in_nanometres(fields) | {"unit": "nanometre"}
        document = rules.frame_rules(prefix, points).backward(fields, residue, context)
        if not own:
            _complete_frame(document, prefix, fields)
        path = own.get("path") or self.name.beside(
            "coordsystem", ".json", (*NOT_OF_A_FRAME, "task", "acq")
        )
        space = parse_name(path).entities.get("space")
        suffix = f"space-{space}_coordsystem" if space else "coordsystem"
        content = json_bytes(restore(document, self.export.withheld.get(path, ())))
        is_unedited = own.get("fingerprint") == layout.fingerprint(document)
        override = self.name.beside(suffix, ".json", (*NOT_OF_A_TABLE, "space"))
        self.export.placement.wholes.append(Whole(path, content, is_unedited, override))


def _as_misc(channel: Wire) -> Wire:
    return channel | {"type": "MISC"}


def _in_nanometres(frame: Wire) -> Wire:
    scale = {"micrometre": 1000, "nanometre": 1}.get(frame.get("unit", "nanometre"))
    points = frame.get("fiducials", ()) if scale else ()
    scaled = [{k: v * scale if k in ("x", "y", "z") else v for k, v in p.items()} for p in points]
    return frame | {"fiducials": scaled}


def _complete_frame(document: dict[str, Any], prefix: str, frame: Wire) -> None:
    """A system that this modality's list lacks is `Other`, which wants a description."""
    key = f"{prefix}CoordinateSystem"
    if document.get(key) not in standard.allowed_values(key):
        document[key] = "Other"
    if document[key] == "Other":
        axes = f"The axes are {frame['spatialAxes']}." if "spatialAxes" in frame else None
        known = frame.get("system") if frame.get("system") != "custom" else None
        document.setdefault(f"{key}Description", " ".join(filter(None, (known, axes))) or "n/a")
    if "AnatomicalLandmarkCoordinates" in document:
        for ending in ("System", "SystemDescription", "Units"):
            if f"{prefix}Coordinate{ending}" in document:
                document[f"AnatomicalLandmarkCoordinate{ending}"] = document[
                    f"{prefix}Coordinate{ending}"
                ]


def _with_frame(edited: dict[str, Any], old: Any) -> Any:
    if not edited or not isinstance(old, dict):
        return old
    levels = {
        key: compact(**level | edited) if isinstance(level, dict) else level
        for key, level in old.get("Levels", {}).items()
    }
    return old | {"Levels": levels}


def _with_screen(screen: Wire, old: Any) -> Any:
    return rules.SCREEN.backward(screen, old if isinstance(old, dict) else {}) or old
