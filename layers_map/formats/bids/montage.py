"""A recording's channels, its sensors and the frame that they are placed in."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Generic, TypeVar

import msgspec

from layers_map.bundle.remarks import Remark, remarks
from layers_map.errors import first_few
from layers_map.formats.bids import codes, cutoffs, layout, rules, standard
from layers_map.formats.bids.dataset import BidsRecording, TopFolder
from layers_map.formats.bids.kinds import MediumProfile
from layers_map.formats.bids.layout import FileLayout
from layers_map.formats.bids.names import Name, overlaps
from layers_map.mapping.conversions import Context, given
from layers_map.mapping.engine import Rules
from layers_map.mapping.features import feature_map, features_of, prefixed, to_text
from layers_map.mapping.references import local_ref
from layers_map.mapping.rows import Columns, read_rows
from layers_map.mapping.units import unit_named
from layers_map.privacy.withheld import WithheldValue
from layers_map.signals.headers import Header
from layers_map.sources.tables import TextTable
from layers_map.structs import CoordinateSystem, SensorSpec, SignalChannel, Uuid

# The values of `space` that are a subject's own frame, and no template's.
NATIVE_SPACES = (None, "ACPC", "ScanRAS", "CapTrak", "CTF", "ElektaNeuromag", "Other")
# The axes of each frame, from the coordinate systems appendix of BIDS.
AXES = {
    **dict.fromkeys(("ctf-head", "bti-4d-head", "eeglab"), "ALS"),
    **dict.fromkeys(("captrak", "elekta-neuromag-head", "acpc", "scanner-ras"), "RAS"),
    **dict.fromkeys(("mni152-nlin-2009c", "mni305", "talairach", "fsaverage"), "RAS"),
}
# The frame of microelectrodes whose table names no space. No file states it.
NO_SPACE = CoordinateSystem(
    system="custom",
    unit="nanometre",
    description="No space is named. BEP032 then counts each position from its own probe's origin.",
)
LANDMARK_SETS = ("AnatomicalLandmark", "Fiducials")  # The first that can be typed is.
CENTIMETRE = 10**7  # in nanometres
HEAD_SIZES = range(3 * CENTIMETRE, 60 * CENTIMETRE)  # the widest extent of sensors on a scalp
MIN_SENSORS_OF_A_CAP = 8

Part = TypeVar("Part", SignalChannel, SensorSpec)


class MappedTable(msgspec.Struct, Generic[Part], eq=False, dict=True):
    """A table of channels or sensors, typed. Recordings with equal tables share one."""

    parts: list[Part] = []
    uuids: dict[str, str] = {}  # by name
    layout: FileLayout = {}
    columns: Columns = {}  # the public ones
    withheld: list[WithheldValue] = []
    remarks: list[Remark] = []

    @cached_property
    def fingerprint(self) -> str:
        return layout.table_fingerprint(self.columns)

    @cached_property
    def rates(self) -> frozenset[str | None]:
        """The distinct cells of the column sampling_frequency."""
        return frozenset(self.columns.get("sampling_frequency", ()))


class _MappedFrame(msgspec.Struct, frozen=True):
    """A coordsystem.json, typed. Recordings with equal files share one."""

    system: CoordinateSystem
    layout: FileLayout  # without the file's path
    residue: dict[str, str]  # as features


NO_CHANNELS: MappedTable[SignalChannel] = MappedTable()
NO_SENSORS: MappedTable[SensorSpec] = MappedTable()


def uuids_by_name(parts: Iterable[SignalChannel | SensorSpec]) -> dict[str, str]:
    """Return the uuid of each channel or sensor by its name. A repeated name gives the first."""
    uuids: dict[str, str] = {}
    for part in parts:
        uuids.setdefault(part.name, part.uuid.value)
    return uuids


def repeated_names(names: Iterable[str | None]) -> list[Remark]:
    """Return a remark if several channels, or several sensors, share a name."""
    repeated = [name for name, count in Counter(names).items() if name and count > 1]
    return [(codes.REPEATED_NAME, first_few(repeated))] if repeated else []


def table_context(
    units: Mapping[str, str], sensors: Mapping[str, str], channels: Mapping[str, str]
) -> Context:
    """Return what the rules need for a table: each column's unit, and the uuids by name."""
    dictionary = {key: {"Units": unit} for key, unit in units.items()}
    return Context(dictionary, {"sensors": sensors, "channels": channels})


class MontageReader:
    """Reads the channels and sensors of the recording `name`, if its kind has such tables.

    They count as used only once `add_to` is called. Without a signal block to hold them, they
    stay unmapped files.
    """

    def __init__(
        self, folder: TopFolder, name: Name, kind: MediumProfile, header: Header | None
    ) -> None:
        self._folder = folder
        self._name = name
        self._kind = kind
        self._prefix = kind.prefix or ""
        self.channels = NO_CHANNELS
        self.sensors = NO_SENSORS
        self.working_links: list[str] = []  # fingerprints of the links in coordsystem.json
        self._channels_file: Name | None = None  # None if the channels are the header's
        self._sensors_file: Name | None = None
        self._frame_file: Name | None = None
        if kind.prefix:
            self._read_sensors()
        # A physio recording lists its channels in its sidecar.
        if kind.modality and kind.rules not in (rules.PHYSIO, rules.EYE):
            self._read_channels(header)

    def add_to(self, recording: BidsRecording) -> None:
        """Give a recording's signal block the sensors, channels and frame, with their features."""
        signal = recording.record.signal
        assert signal, "a sidecar with a rate gives a signal block"
        if self.sensors is not NO_SENSORS:
            signal.sensors = self.sensors.parts
            self._use_table(recording, layout.SENSORS, self.sensors, self._sensors_file)
        if self.channels is not NO_CHANNELS:
            signal.channels = self.channels.parts
            recording.channel_uuids = self.channels.uuids
            self._use_table(recording, layout.CHANNELS, self.channels, self._channels_file)
        else:  # Those of a physio recording are its sidecar's Columns.
            for code, detail in repeated_names(channel.name for channel in signal.channels):
                self._folder.findings.add(code, self._name.path, detail)
        if self._frame_file:
            frame = self._use_frame(self._frame_file)
            signal.coordinate_system = frame.system
            frame_layout = {"path": self._frame_file.path, **frame.layout}
            recording.features |= {layout.FRAME: to_text(frame_layout), **frame.residue}
        elif self._kind.has_microelectrodes and any(map(_has_position, signal.sensors)):
            signal.coordinate_system = NO_SPACE

    def _use_table(
        self, recording: BidsRecording, feature: str, table: MappedTable[Part], file: Name | None
    ) -> None:
        """Note where a table came from and how it was laid out, and report what is odd in it."""
        source = {}
        if file:
            source["path"] = file.path
            self._folder.files.use(file.path)
            recording.withhold(file.path, table.withheld)
        if file is None or not file.is_companion_of(self._name):
            source["fingerprint"] = table.fingerprint
        recording.features[feature] = to_text(source | table.layout)
        for code, detail in table.remarks:
            self._folder.findings.add(code, (file or self._name).path, detail)

    # Channels.

    def _read_channels(self, header: Header | None) -> None:
        """Read the nearest channels.tsv. If there is none or it is empty, take the header's."""
        folder = self._folder
        chain = folder.inheritance.of(self._name, "channels", ".tsv")
        if overlaps(chain[-2:]):
            folder.findings.add(codes.SIDECARS_OVERLAP, self._name.path, "channels.tsv")
        if chain:
            parsed = folder.files.get(chain[-1])
            table = parsed.table
            if table and any(table.columns.values()):
                self._channels_file = chain[-1]
                units = self._declared_units(chain[-1], rules.CHANNELS, {})
                key = (parsed, folder.screening, self.sensors, tuple(units.items()), self._kind)
                self.channels = folder.dataset.once(key, lambda: self._map_channels(table, units))
                return
            if parsed.problem:
                return
            if table:
                folder.findings.add(codes.NO_CHANNELS, chain[-1].path)
        if header and header.channels:
            names = tuple(channel.name for channel in header.channels)
            types = tuple(channel.type for channel in header.channels)
            unit_words = tuple(channel.unit for channel in header.channels)
            self._take_header_channels({"name": names, "type": types, "units": unit_words})

    def _take_header_channels(self, columns: dict[str, tuple[str | None, ...]]) -> None:
        table = TextTable({key: list(cells) for key, cells in columns.items()}, list(columns))
        key = (*columns.values(), self.sensors, self._folder.screening)
        self.channels = self._folder.dataset.once(key, lambda: self._map_channels(table, {}))

    def _map_channels(self, table: TextTable, units: dict[str, str]) -> MappedTable[SignalChannel]:
        """Type a table of channels. Unless a rule did, join each to the sensor of its name."""
        channels = self._map_table(SignalChannel, table, "channels", units)
        is_joined = self._kind.rules_for_table("channels", table.columns) is not rules.CHANNELS
        if is_joined or not self.sensors.uuids:
            return channels
        for channel, name in zip(channels.parts, table.columns["name"], strict=True):
            electrode = features_of(channel).get("signal_electrode", name or "n/a")
            if electrode in self.sensors.uuids:
                channel.sensor = local_ref(self.sensors.uuids[electrode])
        return channels

    # Either kind of table.

    def _declared_units(
        self, file: Name, table_rules: Rules, known: dict[str, str]
    ) -> dict[str, str]:
        """Return the `known` units, and those that a table's dictionary gives its other numbers."""
        chain = self._folder.inheritance.of(file, file.suffix, ".json")
        if not chain:
            return known
        dictionary = self._folder.files.dictionary(chain, file.path)
        units = dict(known)
        for key in sorted(dictionary.keys() & standard.NUMERIC & table_rules.keys):
            declared = given(Context(dictionary).about(key, "Units"))
            if declared:
                units.setdefault(key, declared)
        return units

    def _map_table(
        self, kind: type[Part], table: TextTable, suffix: str, units: dict[str, str]
    ) -> MappedTable[Part]:
        """Screen and type each row of a table. The cells that a row loses become its features."""
        screening = self._folder.screening
        is_channels = suffix == "channels"
        table_rules = self._kind.rules_for_table(suffix, table.columns)
        names = [name or "n/a" for name in table.columns["name"]]
        uuids = self._folder.dataset.keys.uuids("channel" if is_channels else "sensor", names)
        by_name = dict(zip(reversed(names), reversed(uuids), strict=True))  # The first one wins.
        public, withheld = screening.montage(table.columns, uuids)
        context = table_context(units, self.sensors.uuids, by_name)
        swapped = is_channels and cutoffs.find_swapped(public, uuids, units)
        in_order = cutoffs.exchanged(public, uuids, swapped)
        parts, residues, spelling = read_rows(table_rules, kind, in_order, context)
        for part, uuid, residue in zip(parts, uuids, residues, strict=True):
            part.uuid = Uuid(value=uuid)
            part.features = feature_map(residue)
        table_layout = layout.header_layout(table, standard.shape(suffix), public)
        if units:
            table_layout["units"] = units
        if spelling:
            table_layout["spelling"] = spelling
        table_remarks = remarks(table_rules, residues, context)
        if swapped:
            table_layout["swapped"] = swapped
            table_remarks.append((codes.CUTOFFS_SWAPPED, ""))
        table_remarks += repeated_names(table.columns["name"])
        if None in table.columns["name"]:
            table_remarks.append((codes.UNNAMED_ROW, ""))
        if not is_channels and "x" not in units and any(public.get("x", ())):
            table_remarks.append((codes.NO_LENGTH_UNIT, ""))
        return MappedTable(
            parts=parts,
            uuids=by_name,
            layout=table_layout,
            columns=public,
            withheld=withheld + screening.around_rows(table, table_layout["columns"]),
            remarks=table_remarks,
        )

    # Sensors.

    def _read_sensors(self) -> None:
        """Read the best table of electrodes or optodes, and find its coordsystem.json."""
        folder = self._folder
        tables = self._sensor_tables()
        if not tables:
            self._frame_file = self._frame_for(None, {})
            return
        file, table = tables[0]
        if len(tables) > 1:
            file, table = min(tables, key=lambda candidate: self._rank(*candidate))
            folder.findings.add(codes.SEVERAL_FRAMES, file.path)
        self._sensors_file = file
        self._frame_file = self._frame_of(file, table)
        frame = self._frame_document(self._frame_file)
        length_unit = self._length_unit(frame)
        is_meg = self._prefix == "MEG"
        if is_meg and frame.get("EEGCoordinateSystem") != frame.get("MEGCoordinateSystem"):
            length_unit = None  # The record's one frame is the MEG's, so positions stay untyped.
        position_units = dict.fromkeys("xyz", length_unit) if length_unit else {}
        units = self._declared_units(file, rules.SENSORS, position_units)
        if self._kind.has_microelectrodes:
            units = self._units_on_probes(file) | units
        key = (folder.files.get(file), folder.screening, tuple(units.items()), self._prefix)
        self.sensors = folder.dataset.once(key, lambda: self._map_sensors(file, table, units))

    def _units_on_probes(self, file: Name) -> dict[str, str]:
        """Return the units that BEP032 gives to a table of electrodes that declares none."""
        units = {"size": "um^2"}
        if self._frame_file or "space" in file.entities:
            return units
        chain = self._folder.inheritance.of(self._name, "probes", ".tsv")
        probes = self._folder.files.get(chain[-1]).table if chain else None
        stated = probes.columns.get("dimension_unit", ()) if probes else ()
        lengths = {unit_named(text or "um", "nm") for text in stated} or {"um"}
        length = lengths.pop()
        if length and not lengths:  # All probes agree on it.
            units |= dict.fromkeys("xyz", length)
        return units

    def _sensor_tables(self) -> list[tuple[Name, TextTable]]:
        """Return the tables of sensors that apply and have rows, in whichever space."""
        name = self._name
        suffix = "optodes" if name.suffix == "nirs" else "electrodes"
        files = self._folder.inheritance.applying(
            name.folder, name.entities, suffix, ".tsv", any_space=True
        )
        tables = []
        for file in files:
            table = self._folder.files.get(file).table
            if table and any(table.columns.values()):
                tables.append((file, table))
        return tables

    def _rank(self, file: Name, table: TextTable) -> tuple[int, int, bool, bool, str]:
        """Return a key that sorts the table of sensors that is best to type first.

        That is the nearest and most specific, then one with a unit of length, then one in the
        subject's own space, then the first by name.
        """
        specificity = len(file.entities.keys() - {"space"})
        lacks_unit = self._length_unit(self._frame_document(self._frame_of(file, table))) is None
        is_template = file.entities.get("space") not in NATIVE_SPACES
        return -len(file.folder), -specificity, lacks_unit, is_template, file.path

    def _map_sensors(
        self, file: Name, table: TextTable, units: dict[str, str]
    ) -> MappedTable[SensorSpec]:
        sensors = self._map_table(SensorSpec, table, file.suffix, units)
        is_on_a_head = "x" in units and not self._kind.has_microelectrodes
        if is_on_a_head and _is_implausible_head(sensors.parts, self._prefix):
            sensors.remarks.append((codes.IMPLAUSIBLE_HEAD, ""))
        return sensors

    # The frame.

    def _frame_of(self, file: Name, table: TextTable) -> Name | None:
        """Return the coordsystem.json of a table of sensors, unless its rows name several."""
        spaces = {space for space in table.columns.get("coordinate_system", ()) if space}
        if len(spaces) > 1:
            return None
        space = file.entities.get("space") or next(iter(spaces), None)
        return self._frame_for(space, file.entities)

    def _frame_for(self, space: str | None, entities: Mapping[str, str]) -> Name | None:
        """Return the nearest coordsystem.json for a space and a table's entities, if readable.

        With neither of those, a file of any space applies.
        """
        wanted = {**self._name.entities, **entities}
        if space:
            wanted["space"] = space
        any_space = space is None and not entities
        chain = self._folder.inheritance.applying(
            self._name.folder, wanted, "coordsystem", ".json", any_space=any_space
        )
        chain = [file for file in chain if file.entities.get("space") == space] or chain
        if not chain or self._folder.files.get(chain[-1]).public is None:
            return None
        return chain[-1]

    def _frame_document(self, file: Name | None) -> dict[str, Any]:
        """Return the keys of a coordsystem.json, with those of its space in the folders above."""
        return self._folder.files.merged(self._frame_chain(file)) if file else {}

    def _frame_chain(self, file: Name) -> list[Name]:
        space = file.entities.get("space")
        above = []
        for other in self._folder.inheritance.of(file, file.suffix, file.extension):
            if other.folder != file.folder and other.entities.get("space") == space:
                above.append(other)
        return [*above, file]

    def _length_unit(self, frame: Mapping[str, Any]) -> str | None:
        """Return the unit of the sensors' positions. Those beside an MEG are EEG electrodes."""
        prefix = "EEG" if self._prefix == "MEG" else self._prefix
        return unit_named(frame.get(f"{prefix}CoordinateUnits"), "nm")

    def _use_frame(self, file: Name) -> _MappedFrame:
        folder = self._folder
        chain = self._frame_chain(file)
        document = folder.files.merged(chain)
        self.working_links = folder.dataset.working_links(document, folder.name)
        images = folder.dataset.linked_media(document.get("IntendedFor"), folder.name)
        folder.files.use(file.path, folder.files.document(file))
        key = (*map(folder.files.get, chain), folder.name, self._prefix, *images.items())
        return folder.dataset.once(key, lambda: self._map_frame(file, document, images))

    def _map_frame(
        self, file: Name, document: dict[str, Any], images: dict[str, str]
    ) -> _MappedFrame:
        """Type a merged coordsystem.json. `images` are the media that its IntendedFor names."""
        points = _landmark_set(document, self._prefix)
        unit = _landmark_unit(document, self._prefix, points)
        dictionary = {f"{points}Coordinates": {"Units": unit}, "subject": self._folder.name}
        context = Context(dictionary, {"media": images})
        frame_rules = rules.frame_rules(self._prefix, points)
        system, residue = frame_rules.read(CoordinateSystem, document, context)
        system.spatial_axes = AXES.get(system.system)

        frame_layout: FileLayout = {"points": points, "fingerprint": layout.fingerprint(document)}
        if unit not in (None, [], {}):
            frame_layout["unit"] = unit
        stated = self._folder.files.document(file)
        inherited = [key for key in document if key not in stated]
        if inherited:
            frame_layout["inherited"] = {k: layout.fingerprint(document[k]) for k in inherited}
        return _MappedFrame(system, frame_layout, prefixed(layout.FRAME_RESIDUE, residue))


def _has_position(sensor: SensorSpec) -> bool:
    return (sensor.x_nanometres, sensor.y_nanometres, sensor.z_nanometres) != (None, None, None)


def _landmark_set(document: Mapping[str, Any], prefix: str) -> str:
    """Return which set of points in a coordsystem.json gives the fiducials."""
    for points in LANDMARK_SETS:
        if f"{points}Coordinates" in document and _landmark_unit(document, prefix, points):
            return points
    return LANDMARK_SETS[0]


def _landmark_unit(document: Mapping[str, Any], prefix: str, points: str) -> Any:
    """Return the stated unit of a set of points, or None if they are not in the sensors' frame."""
    system = document.get(f"{prefix}CoordinateSystem")
    if system is not None and document.get(f"{points}CoordinateSystem", system) != system:
        return None
    return document.get(f"{points}CoordinateUnits", document.get(f"{prefix}CoordinateUnits"))


def _is_implausible_head(sensors: list[SensorSpec], prefix: str) -> bool:
    """Say whether sensors span too much or too little for a head, as with a wrong unit."""
    if prefix == "EMG":
        return False
    xs = [sensor.x_nanometres for sensor in sensors if sensor.x_nanometres is not None]
    ys = [sensor.y_nanometres for sensor in sensors if sensor.y_nanometres is not None]
    zs = [sensor.z_nanometres for sensor in sensors if sensor.z_nanometres is not None]
    extent = max((max(axis) - min(axis) for axis in (xs, ys, zs) if axis), default=0)
    if len(xs) < 2 or not extent:
        return False
    if prefix == "iEEG":  # Implanted contacts may lie close together.
        return extent > HEAD_SIZES.stop
    if CENTIMETRE < extent < 10 * CENTIMETRE and len(xs) < MIN_SENSORS_OF_A_CAP:
        return False  # A few sensors may cover only a patch of the scalp.
    return extent not in HEAD_SIZES
