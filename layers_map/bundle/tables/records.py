"""The tables of participants, sessions, media, channels and sensors."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from layers_map.bundle.pins import OBJECT, PATH
from layers_map.bundle.tables import extras
from layers_map.bundle.tables.batches import FLAG, INTEGER, REAL, TEXT, Shape
from layers_map.bundle.tables.joins import OF_MEDIUM, OF_PARTICIPANT, OF_SESSION, Joins
from layers_map.bundle.tally import modality_of
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import MEDIA, PARTICIPANT, SESSION, Wire, ref_uuid

ROWS_AT_ONCE = 5000
Row = tuple[dict[str, Any], dict[str, str | None]]  # the fixed columns, and the extra ones


class Field(NamedTuple):
    """A column that holds one typed field, divided by `per`."""

    path: str
    type: Any = TEXT
    per: int = 1


def _values(fields: dict[str, Field], owner: Wire) -> dict[str, Any]:
    found = {}
    for name, (path, _, per) in fields.items():
        value: Any = owner
        for step in path.split("."):
            if (value := value.get(step)) is None:
                break
        found[name] = value if value is None or per == 1 else value / per
    return found


def _types(fields: dict[str, Field]) -> dict[str, Any]:
    return {name: field.type for name, field in fields.items()}


PARTICIPANT_FIELDS = {
    "species": Field("species"),
    "age_months": Field("ageMonths", INTEGER),
    "age_years": Field("ageMonths", REAL, 12),
    "age_is_capped": Field("ageIsCapped", FLAG),
    "sex": Field("sex"),
    "gender": Field("gender"),
    "handedness": Field("handedness"),
    "handedness_score": Field("handednessScore", REAL, 10),
    "weight_grams": Field("weightGrams", INTEGER),
    "genotype": Field("genotype"),
    "strain_rrid": Field("strainRef.identifier"),
    "consent_status": Field("consent.status"),
    "consent_scope": Field("consent.scope"),
    "identifiability": Field("consent.identifiability"),
}
SESSION_FIELDS = {
    "label": Field("label"),
    "task": Field("task"),
    "started_at": Field("startedAt"),
    "duration": Field("durationNanos", REAL, 10**9),
    "environment": Field("environment"),
}
MEDIA_FIELDS = {
    "kind": Field("kind"),
    "title": Field("title"),
    "duration": Field("durationNanos", REAL, 10**9),
    "channel_count": Field("signal.channelCount", INTEGER),
    "sample_count": Field("signal.numberOfSamples", INTEGER),
    "recording_type": Field("signal.recordingType"),
    "power_line_hz": Field("signal.powerLineFrequencyMilliHz", REAL, 1000),
    "reference_scheme": Field("signal.referenceScheme"),
    "placement_scheme": Field("signal.placementScheme"),
    "repetition_time": Field("volume.repetitionTimeNanos", REAL, 10**9),
    "echo_time": Field("volume.echoTimeNanos", REAL, 10**9),
    "volume_count": Field("volume.volumeCount", INTEGER),
    "size_bytes": Field("fileSizeBytes", INTEGER),
    "digest_algorithm": Field("contentDigest.algorithm"),
    "digest": Field("contentDigest.value"),
    "external_uri": Field("externalUri"),
}
CHANNEL_FIELDS = {
    "channel_uuid": Field("uuid.value"),
    "name": Field("name"),
    "type": Field("type"),
    "unit": Field("unit"),
    "status": Field("status"),
    "status_description": Field("statusDescription"),
    "sampling_hz": Field("samplingFrequencyMilliHz", REAL, 1000),
    "low_cutoff_hz": Field("lowCutoffMilliHz", REAL, 1000),
    "high_cutoff_hz": Field("highCutoffMilliHz", REAL, 1000),
    "notch_hz": Field("notchMilliHz", REAL, 1000),
    "wavelength_nm": Field("wavelengthPicometres", REAL, 1000),
    "description": Field("description"),
}
SENSOR_FIELDS = {
    "sensor_uuid": Field("uuid.value"),
    "name": Field("name"),
    "type": Field("type"),
    "x_mm": Field("xNanometres", REAL, 10**6),
    "y_mm": Field("yNanometres", REAL, 10**6),
    "z_mm": Field("zNanometres", REAL, 10**6),
    "impedance_ohm": Field("impedanceMilliOhm", REAL, 1000),
    "contact_area_mm2": Field("contactAreaSquareMicrometres", REAL, 10**6),
    "material": Field("material"),
    "hemisphere": Field("hemisphere"),
    "anatomy": Field("anatomyRef.identifier"),
    "description": Field("description"),
}


def _records(joins: Joins, nsid: str, fields: dict[str, Field]) -> Iterator[tuple[str, Row]]:
    for uri in joins.store.uris(nsid):
        record = joins.clocks.record(uri)
        own = dict(extras.of_record(record))
        # A shared sidecar stands with a participant or a session, but describes their media.
        hidden = joins.store.withheld.of(uri)
        own |= extras.withheld_of_record(
            item for item in hidden if nsid == MEDIA or not item.path.endswith(".json")
        )
        yield uri, (joins.of(uri) | _values(fields, record), own)


def _participants(joins: Joins) -> Iterator[Row]:
    return (row for _, row in _records(joins, PARTICIPANT, PARTICIPANT_FIELDS))


def _sessions(joins: Joins) -> Iterator[Row]:
    return (row for _, row in _records(joins, SESSION, SESSION_FIELDS))


MEDIA_MORE = dict.fromkeys(("path", "object", "modality", "format", "manufacturer"), TEXT)
MEDIA_MORE |= {"sampling_hz": REAL, "session_offset": REAL, "drift_ppb": INTEGER}


def _media(joins: Joins) -> Iterator[Row]:
    for uri, (fixed, own) in _records(joins, MEDIA, MEDIA_FIELDS):
        base = joins.clocks.of(uri)
        features = features_of(base.medium)
        block = base.medium.get("signal") or base.medium.get("volume") or {}
        offset, length = joins.alignment(uri).offset, block.get("recordingDurationNanos")
        fixed |= {
            "path": features.get(PATH),
            "object": features.get(OBJECT),
            "modality": modality_of(base.medium),
            "format": block.get("format"),
            "manufacturer": block.get("device", {}).get("manufacturerName"),
            "sampling_hz": base.rate and float(base.rate),
            "session_offset": None if offset is None else offset / 10**9,
            "drift_ppb": base.alignment.drift,
        }
        yield fixed | ({} if length is None else {"duration": length / 10**9}), own


def _parts(joins: Joins, name: str, fields: dict[str, Field]) -> Iterator[tuple[Wire, Wire, Row]]:
    store, mark = joins.store, f'"{name}"'.encode()
    for uri in store.uris(MEDIA):
        if uri not in store.models and not any(mark in text for text in store.texts(uri)):
            continue
        signal = joins.clocks.record(uri).get("signal", {})
        hidden = extras.withheld_by_row(joins.store.withheld.of(uri)) if name in signal else {}
        for position, part in enumerate(signal.get(name, ())):
            uuid = part["uuid"]["value"]
            own: dict[str, str | None] = dict(extras.of_part(part))
            own |= {key: cells[uuid] for key, cells in hidden.items() if uuid in cells}
            yield (
                signal,
                part,
                (joins.of(uri) | {"position": position} | _values(fields, part), own),
            )


def _channels(joins: Joins) -> Iterator[Row]:
    for _, channel, (fixed, own) in _parts(joins, "channels", CHANNEL_FIELDS):
        yield fixed | {"sensor_uuid": ref_uuid(channel.get("sensor"))}, own


def _sensors(joins: Joins) -> Iterator[Row]:
    for signal, _, (fixed, own) in _parts(joins, "sensors", SENSOR_FIELDS):
        if fixed["x_mm"] is not None:  # what is left of these is digits below a nanometre
            own = {key: text for key, text in own.items() if key not in ("x", "y", "z")}
        yield fixed | {"coordinate_system": signal.get("coordinateSystem", {}).get("system")}, own


@dataclass(frozen=True)
class RecordTable:
    columns: dict[str, Any]
    rows: Callable[[Joins], Iterator[Row]]

    def batches(self, joins: Joins, shape: Shape) -> Iterator[pa.Table]:
        rows = self.rows(joins)
        while some := list(islice(rows, ROWS_AT_ONCE)):
            keys = dict.fromkeys(key for _, own in some for key in own)
            yield shape.batch(
                {name: [fixed.get(name) for fixed, _ in some] for name in self.columns},
                {key: [own.get(key) for _, own in some] for key in keys},
            )


OF_PART = OF_MEDIUM | {"position": INTEGER}
TABLES = {
    "participants": RecordTable(OF_PARTICIPANT | _types(PARTICIPANT_FIELDS), _participants),
    "sessions": RecordTable(OF_SESSION | _types(SESSION_FIELDS), _sessions),
    "media": RecordTable(OF_MEDIUM | MEDIA_MORE | _types(MEDIA_FIELDS), _media),
    "channels": RecordTable(OF_PART | _types(CHANNEL_FIELDS) | {"sensor_uuid": TEXT}, _channels),
    "sensors": RecordTable(OF_PART | _types(SENSOR_FIELDS) | {"coordinate_system": TEXT}, _sensors),
}
