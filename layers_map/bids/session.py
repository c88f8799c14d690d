"""One session: its recordings as streams on a shared clock, grouped into runs."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from layers_map.bids import codes, layout, rules, times
from layers_map.bids.dataset import Unit
from layers_map.bids.holdings import Holder
from layers_map.bids.medium import Recording
from layers_map.bids.names import Name
from layers_map.bundle import codes as common
from layers_map.bundle.pins import PATH
from layers_map.mapping import privacy
from layers_map.mapping.conversions import given
from layers_map.mapping.features import to_text, with_features
from layers_map.mapping.moments import Moment, parse_moment, started_at
from layers_map.mapping.rows import Column
from layers_map.mapping.units import NANOS, to_integer
from layers_map.mapping.wire import MEDIA, SESSION, Wire, clip, compact, local_ref, remote_ref
from layers_map.records.formats import MAX_INTEGER

RUN_ENTITIES = ("task", "acq", "ce", "dir", "run")
BESIDE_A_RECORDING = ("beh", "stim", "physio", "physioevents", "sbref", "events")
MAX_START_TIME = 86_400 * NANOS  # further from its recording, it is a device's own clock
MAX_RUN_STREAMS = 64


def run_key(name: Name) -> tuple[str | None, ...]:
    """Equal for the files of one run. Without a task, scans of different kinds are not one."""
    kind = name.datatype + (name.suffix if name.datatype == "anat" else "")
    return *(
        name.entities.get(key) for key in RUN_ENTITIES
    ), None if "task" in name.entities else kind


def by_importance(recordings: Iterable[Recording]) -> list[Recording]:
    """The recording whose clock the others of its run refer to comes first."""
    return sorted(
        recordings,
        key=lambda r: (r.name.suffix in BESIDE_A_RECORDING, r.kind.role != "neural", r.name.path),
    )


@dataclass
class Row:
    """A row of scans.tsv or sessions.tsv that a record holds."""

    table: Name
    position: int
    columns: dict[str, Column]  # public, of one cell each
    time: str | None
    moment: Moment | None = None


@dataclass
class SessionReader:
    unit: Unit
    folder: str  # the session's, or the subject's where there are no sessions
    recordings: list[Recording] = field(default_factory=list)
    row: Row | None = None
    scans: dict[str, Row] = field(default_factory=dict)  # by the medium's URI

    def __post_init__(self) -> None:
        unit = self.unit
        self.uri = unit.dataset.keys.uri(SESSION, self.folder)
        self.holder = Holder(unit.shard, self.uri, guarded=unit.standing.guarded)
        self._features = {PATH: self.folder}
        self._offsets: dict[str, tuple[int, int | None]] = {}  # URI -> offset, uncertainty

    def write(self) -> None:
        unit = self.unit
        groups: dict[tuple[str | None, ...], list[Recording]] = {}
        for recording in self.recordings:
            groups.setdefault(run_key(recording.name), []).append(recording)
        runs = [by_importance(group) for group in groups.values()]
        uuids = {r.uri: unit.dataset.keys.uuid("stream", r.name.stem) for r in self.recordings}
        fields = {"sessionId": clip(self.folder.rpartition("/")[2], 128), **self._start()}
        if master := self._place_by_start_times(runs, has_clock="clock" in fields):
            fields["clock"] = "master-stream-start"
            fields["masterStream"] = remote_ref(self.uri, uuids[master])
        run_fields = self._runs(runs, uuids)
        tasks = {run["task"] for run in run_fields if "task" in run}
        if len(tasks) == 1:
            self._features[layout.TASK] = layout.fingerprint(*tasks)
        sites = {given(r.sidecar.get("InstitutionName")) for r in self.recordings} - {None}
        if len(sites) == 1:  # for siteRef, which takes an identifier and no words
            self._features["source.institution"] = to_text(*sites)
        terms = (ref for r in self.recordings for ref in _task_refs(r.fields))
        fields |= compact(
            participantRefs=[unit.participant],
            task=tasks.pop() if len(tasks) == 1 else None,
            streams=[self._stream(r, uuids[r.uri]) for r in self.recordings],
            runs=run_fields,
            devices=_distinct(_device(r.fields) for r in self.recordings),
            presentation=self._presentation(),
            knowledgeRefs=_distinct(terms)[:32],
            access=unit.standing.access,
            **unit.dataset.terms,
        )
        unit.shard.add(
            self.uri, SESSION, with_features(fields, self._features | self.holder.features())
        )
        for recording in self.recordings:
            self._write_medium(recording, uuids[recording.uri])

    def _start(self) -> Wire:
        """The session's start, and the offset of every recording that has an acq_time."""
        unit = self.unit
        rows = [row for row in (self.row, *self.scans.values()) if row]
        for row in rows:
            moment = parse_moment(row.time) if row.time else None
            row.moment = moment and moment.in_zone(unit.dataset.job.settings.dataset.time_zone)
            if row.time and not moment:
                unit.shard.findings.add(codes.BAD_TIME, row.table.path)
        dated = [(row, row.moment) for row in rows if row.moment]
        first, origin = min(
            dated,
            key=lambda one: (not one[1].has_time, one[0] is not self.row, one[1].instant),
            default=(None, None),
        )
        for uri, row in self.scans.items():
            if origin and row.moment and row.moment.has_time:
                offset = row.moment.instant - origin.instant
                if abs(offset) <= MAX_INTEGER and (origin.offset is None) == (
                    row.moment.offset is None
                ):
                    self._offsets[uri] = offset, max(origin.precision, row.moment.precision)
                else:
                    unit.shard.findings.add(codes.NO_OFFSET, row.table.path, times.ACQ_TIME)
        holders = {recording.uri: recording.holder for recording in self.recordings}
        for uri, row in self.scans.items():
            self._hold(holders[uri], row, origin, self._offsets.get(uri, (None,))[0])
        if self.row:
            self._hold(self.holder, self.row, origin, 0 if first is self.row else None)
        if first is None or origin is None:
            return {}
        text, marks = started_at(origin, coarsen=unit.standing.guarded)
        self._features |= marks | {layout.START: first.table.suffix}
        if unit.standing.guarded:
            exact = origin.to_text().removesuffix("Z" if origin.offset is None else "")
            self.holder.withhold("", [(("startedAt",), privacy.FORM, exact)])
        elif origin.offset is None and origin.has_time:
            unit.shard.findings.add(common.NO_TIME_ZONE, first.table.path)
        clock = "session-start" if first is self.row else "first-stream-start"
        return {"startedAt": text} | ({"clock": clock} if origin.has_time else {})

    def _hold(self, holder: Holder, row: Row, origin: Moment | None, offset: int | None) -> None:
        columns = dict(row.columns)
        if row.time:
            rebuilt = None
            if origin and row.moment and offset is not None:
                form = times.form_of(row.time, row.moment)
                columns[times.FORM] = [form]
                rebuilt = None if self.unit.standing.guarded else times.render(origin, offset, form)
            if rebuilt != row.time:
                cells = {str(row.position): row.time}
                holder.withhold(row.table.path, [((times.ACQ_TIME,), privacy.DATE, cells)])
        holder.rows(row.table.path, columns, [row.position])
        holder.note(row.table.path, own=True)

    def _place_by_start_times(self, runs: list[list[Recording]], *, has_clock: bool) -> str | None:
        """StartTime counts from the start of a run's main recording. Gives any master stream."""
        timed = [
            run for run in runs if any(r.kind.modality or "task" in r.name.entities for r in run)
        ]
        master = None
        for run in timed:
            main = run[0]
            for recording in run:
                start = to_integer(recording.sidecar.get("StartTime"), 9)
                if start is None or recording.uri in self._offsets or not recording.kind.modality:
                    continue
                is_near, is_alone = abs(start) <= MAX_START_TIME, len(timed) == 1 and not has_clock
                is_beside = main.name.suffix not in BESIDE_A_RECORDING and main is not recording
                base = self._offsets.get(main.uri) if is_beside else None
                if is_near and is_alone and is_beside and base is None:
                    base = self._offsets[main.uri] = 0, None
                    master = main.uri
                elif is_near and is_alone and not is_beside:
                    base = 0, None  # from the start of the task, which no file recorded
                if base is None or not is_near or abs(base[0] + start) > MAX_INTEGER:
                    if start:
                        self.unit.shard.findings.add(
                            codes.NO_OFFSET, recording.name.path, "StartTime"
                        )
                    continue
                self._offsets[recording.uri] = base[0] + start, base[1]
                stream = (
                    self.unit.dataset.keys.uuid("stream", main.name.stem) if is_beside else None
                )
                recording.features[layout.SYNC] = to_text(
                    {"key": "StartTime"} | compact(after=stream)
                )
        return master

    def _runs(self, groups: list[list[Recording]], uuids: dict[str, str]) -> list[Wire]:
        runs = [g for g in groups if g[0].name.entities.keys() & {"task", "run"}]
        is_timed = all(group[0].uri in self._offsets for group in runs)

        def order(group: list[Recording]) -> tuple[Any, ...]:
            label = "_".join(part or "" for part in run_key(group[0].name))
            natural = re.sub(r"\d+", lambda digits: digits[0].zfill(12), label)
            return self._offsets[group[0].uri][0] if is_timed else 0, natural, label

        found = []
        for index, group in enumerate(sorted(runs, key=order)):
            main = group[0]
            entities = [
                f"{k}-{main.name.entities[k]}" for k in RUN_ENTITIES if k in main.name.entities
            ]
            label = "_".join(filter(None, [*entities, run_key(main.name)[-1]]))
            for other in group:
                other.adopt_task(main.task)
            for first in range(0, len(group), MAX_RUN_STREAMS):
                run = compact(
                    uuid={
                        "value": self.unit.dataset.keys.uuid("run", self.folder, label, str(first))
                    },
                    runIndex=index,
                    label=clip(label, 256),
                    task=main.task,
                    streams=[
                        local_ref(uuids[r.uri]) for r in group[first : first + MAX_RUN_STREAMS]
                    ],
                    startNanos=self._offsets.get(main.uri, (None,))[0],
                    durationNanos=main.fields.get("durationNanos"),
                    eventLayerRef=next((r.layer for r in group if r.layer), None),
                )
                found.append(run)
        for group in groups:
            if not group[0].name.entities.keys() & {"task", "run"}:
                for recording in group:
                    recording.adopt_task(None)
        return found

    def _stream(self, recording: Recording, uuid: str) -> Wire:
        offset, uncertainty = self._offsets.get(recording.uri, (None, None))
        name = recording.name
        own = [
            f"{key}-{label}" for key, label in name.entities.items() if key not in ("sub", "ses")
        ]
        return compact(
            uuid={"value": uuid},
            streamId=clip("_".join([*own, name.suffix]), 64),
            mediaRef=recording.uri,
            streamRole=recording.kind.role,
            offsetNanos=offset,
            syncUncertaintyNanos=uncertainty,
        )

    def _presentation(self) -> Wire | None:
        """The screen, from events.json: the eye tracker's, or the one that all runs agree on."""
        unit = self.unit
        screens: list[tuple[Recording, str, Wire]] = []
        for recording in self.recordings:
            if not recording.layer and "eyeTracking" not in recording.fields:
                continue
            name = recording.name
            chain = unit.inheritance.of(name, "events", ".json")
            stating = [
                n for n in chain if "StimulusPresentation" in (unit.files.get(n).public or ())
            ]
            stated = (
                (unit.files.get(stating[-1]).public or {})["StimulusPresentation"]
                if stating
                else None
            )
            if isinstance(stated, dict) and (fields := rules.SCREEN.forward(stated).fields):
                screens.append((recording, stating[-1].path, fields))
        tracked = [screen for screen in screens if "eyeTracking" in screen[0].fields]
        if not screens or not (tracked or all(s[2] == screens[0][2] for s in screens)):
            return None
        chosen = (tracked or screens)[0][2]
        paths = {r.uri: path for r, path, fields in screens if fields == chosen}
        for recording in self.recordings:
            if recording.uri in paths:
                recording.features[layout.SCREEN] = to_text({"path": paths[recording.uri]})
        self._features[layout.SCREEN] = "events.json"
        return chosen

    def _write_medium(self, recording: Recording, uuid: str) -> None:
        offset, uncertainty = self._offsets.get(recording.uri, (None, None))
        stream = remote_ref(self.uri, uuid)
        sync = compact(sessionRef=self.uri, offsetNanos=offset, syncUncertaintyNanos=uncertainty)
        if "motion" in recording.fields:
            recording.fields["motion"] = recording.fields["motion"] | {"trackingSystem": stream}
        placed = compact(
            sessionRef=self.uri, stream=stream, sync=sync if offset is not None else None
        )
        write_medium(self.unit, recording, placed | {"participantRefs": [self.unit.participant]})


def write_medium(unit: Unit, recording: Recording, placed: Wire) -> None:
    terms = compact(access=unit.standing.access, licensing=unit.dataset.terms.get("licensing"))
    features = recording.features | recording.holder.features()
    unit.shard.add(recording.uri, MEDIA, with_features(recording.fields | placed | terms, features))


def _device(medium: Wire) -> Wire | None:
    block = medium.get("signal") or medium.get("volume") or medium.get("image") or {}
    return block.get("device") or block.get("captureDevice") or None


def _task_refs(medium: Wire) -> list[Wire | None]:
    return [medium.get("signal", {}).get("cogAtlasRef"), *medium.get("knowledgeRefs", ())]


def _distinct(objects: Iterable[Wire | None]) -> list[Wire]:
    return list({repr(one): one for one in objects if one}.values())
