"""One recording as a medium, from its files, its sidecars and its header."""

from copy import copy
from fractions import Fraction
from typing import Any

import msgspec
from msgspec.structs import replace

from layers_map.bundle import codes as common
from layers_map.bundle.pins import PATH, set_pins, withhold_pins
from layers_map.bundle.remarks import Remark, remarks
from layers_map.errors import InputError
from layers_map.formats.bids import codes, kinds, layout, rules
from layers_map.formats.bids.blocks import (
    complete_audio,
    complete_image,
    complete_signal,
    complete_volume,
)
from layers_map.formats.bids.dataset import BidsRecording, TopFolder
from layers_map.formats.bids.kinds import MediumProfile
from layers_map.formats.bids.montage import MontageReader
from layers_map.formats.bids.names import Name, overlaps, parse_name
from layers_map.formats.bids.rules import SidecarFields
from layers_map.mapping.conversions import Context, given
from layers_map.mapping.features import prefixed, to_text
from layers_map.mapping.units import fraction, to_integer, to_number
from layers_map.records.formats import MAX_INTEGER
from layers_map.signals.headers import EmptyFileError, Header, has_reader, read_header
from layers_map.sources.tree import FileDigest
from layers_map.structs import Media

# The keys of a motion recording that a reference frame in channels.json may give.
FRAME_KEYS = ("RotationRule", "RotationOrder", "SpatialAxes")


class _MappedSidecar(msgspec.Struct, eq=False):
    """A chain of sidecars, merged and typed. Recordings with equal chains share one."""

    merged: dict[str, Any]
    medium: Media
    task: str | None
    residue: dict[str, str]  # as features
    # For each file, and last for the implied values: the keys that it gave, with fingerprints.
    supplied: list[dict[str, str]]
    remarks: list[Remark]


class RecordingReader:
    """Reads the recording whose main file is `name`, and whose files are at `paths`.

    An events table without a recording is read as one that has no files.
    """

    def __init__(self, folder: TopFolder, name: Name, paths: list[str]) -> None:
        self._folder = folder
        self._name = name
        self._paths = paths
        self._features: dict[str, str] = {}

    def read(self) -> BidsRecording:
        """Return the recording. It has no events and no session yet."""
        folder, name = self._folder, self._name
        pins = self._pin_files()
        header = self._read_header(pins) if pins else None
        chain = self._sidecar_chain()
        stated = folder.files.merged(chain)
        tracks_eyes = stated.get("PhysioType") == "eyetrack" or "RecordedEye" in stated
        kind = kinds.kind_of(name, tracks_eyes=tracks_eyes)
        montage = MontageReader(folder, name, kind, header)
        implied = self._implied_keys(stated, kind, header, montage)

        rate = None
        if kind.modality:
            rate = _valid_rate((stated | implied).get("SamplingFrequency"))
        if kind.modality and not rate:
            folder.findings.add(codes.NO_RATE, name.path)
            kind = replace(kind, rules=rules.PLAIN)
        if rate and header and header.rate and "SamplingFrequency" in implied:
            rate = header.rate  # The implied key is a float, and the header's rate is exact.

        sidecar = self._mapped_sidecar(kind, chain, implied, montage)
        recording = self._new_recording(kind, sidecar, pins)
        if header and (header.patient_name or header.patient_id):
            patient = folder.screening.patient_in_header(header.patient_name, header.patient_id)
            recording.withhold(name.path, patient)
        if rate:
            montage.add_to(recording)
            complete_signal(recording, header, rate, folder.findings)
        elif kind.carrier == "volume":
            complete_volume(recording, header, folder.findings)
        elif kind.carrier == "image":
            complete_image(recording, header)
        elif kind.carrier == "audio" and header:
            complete_audio(recording, header)
        recording.features[layout.SIDECARS] = self._use_sidecars(chain, sidecar)
        recording.features |= sidecar.residue
        links = folder.dataset.working_links(stated, folder.name) + montage.working_links
        if links:
            recording.features[layout.LINKS] = to_text(links)
        return recording

    def _new_recording(
        self, kind: MediumProfile, sidecar: _MappedSidecar, pins: dict[str, FileDigest]
    ) -> BidsRecording:
        """Return a recording with the fields of its sidecar, and with its files pinned."""
        dataset, name = self._folder.dataset, self._name
        # The sidecar's medium is shared, and so are the blocks in it.
        medium = copy(sidecar.medium)
        medium.signal = copy(medium.signal)
        medium.eye_tracking = copy(medium.eye_tracking)
        medium.motion = copy(medium.motion)
        medium.volume = copy(medium.volume)
        medium.image = copy(medium.image)
        medium.kind = kind.carrier
        medium.mime_type = kinds.mime_type(name)
        if any(dataset.on_disk(path) != path for path in pins):
            self._folder.withheld_pins |= withhold_pins(medium, name.path, pins)
        elif pins:
            set_pins(medium, dataset.tree, name.path, pins)
        else:
            self._features[PATH] = name.path
        return BidsRecording(
            dataset.keys.uri(Media.NSID, name.stem),
            medium,
            name=name,
            kind=kind,
            sidecar=sidecar.merged,
            task=sidecar.task,
            features=self._features,
            screening=self._folder.screening,
        )

    # The data files.

    def _pin_files(self) -> dict[str, FileDigest]:
        """Return the size and digest of each file, by its path."""
        if not self._paths:
            return {}
        dataset = self._folder.dataset
        try:
            pins = dataset.tree.pins([dataset.on_disk(path) for path in self._paths])
        except InputError as error:
            self._folder.findings.add(common.UNREADABLE_FILE, self._name.path, str(error))
            pins = [FileDigest(None, None, None, False)] * len(self._paths)
        return dict(zip(self._paths, pins, strict=True))

    def _parts(self) -> list[str]:
        """Return the files whose samples follow one another: one, unless the recording is split."""
        name = self._name
        if "split" not in name.entities:
            return [name.path]
        return [path for path in self._paths if path.endswith(name.extension)] or [name.path]

    def _read_header(self, pins: dict[str, FileDigest]) -> Header | None:
        """Return the main file's header. If it should have one and has none, report why."""
        dataset, findings, name = self._folder.dataset, self._folder.findings, self._name
        # A recording that is a folder has no main file, so all of its files count.
        main_pins = [pins[name.path]] if name.path in pins else list(pins.values())
        is_present = all(pin.present for pin in main_pins)
        if is_present and not any(pin.size for pin in main_pins):
            findings.add(codes.EMPTY_DATA, name.path)
            return None
        read = dataset.header_readers.get(kinds.ending_of(name))
        if read is None and not has_reader(name.path):
            return None
        if not is_present:
            findings.add(codes.DATA_ABSENT, name.path)
            return None
        read = read or read_header
        try:
            headers = [read(dataset.tree, dataset.on_disk(path)) for path in self._parts()]
        except EmptyFileError:
            findings.add(codes.EMPTY_DATA, name.path)
            return None
        except InputError as error:
            findings.add(codes.BAD_HEADER, name.path, str(error).partition(": ")[2])
            return None
        return self._joined_header(headers)

    def _joined_header(self, headers: list[Header | None]) -> Header | None:
        """Return the header of the first part, with the samples of all parts."""
        header = headers[0]
        if header is None:
            return None
        for assumption in header.assumed:
            self._folder.findings.add(codes.ASSUMED, self._name.path, assumption)
        if header.rate and header.samples is None:
            self._folder.findings.add(codes.EMPTY_DATA, self._name.path)
        if len(headers) == 1:
            return header
        counts = [part.samples for part in headers if part and part.samples is not None]
        return replace(header, samples=sum(counts) if len(counts) == len(headers) else None)

    # What no sidecar states.

    def _implied_keys(
        self,
        stated: dict[str, Any],
        kind: MediumProfile,
        header: Header | None,
        montage: MontageReader,
    ) -> dict[str, Any]:
        """Return the sidecar keys that only the file's name, its channels or its header give."""
        name = self._name
        implied: dict[str, Any] = {}
        if "task" in name.entities and not given(stated.get("TaskName")):
            implied["TaskName"] = name.entities["task"]
        if kind.modality and "split" in name.entities:
            length = self._length_of_parts(header)
            if length:
                implied["RecordingDuration"] = to_number(length, 9)
        if kind.modality and not _valid_rate(stated.get("SamplingFrequency")):
            rate = _rate_from_elsewhere(montage, header)
            if rate:
                implied["SamplingFrequency"] = float(rate)
        for key, value in self._fallback_keys(stated, kind, header).items():
            if value is not None and stated.get(key) in (None, "n/a", ""):
                implied[key] = value
        return implied

    def _fallback_keys(
        self, stated: dict[str, Any], kind: MediumProfile, header: Header | None
    ) -> dict[str, Any]:
        """Return keys that count only where the sidecars leave them unknown."""
        keys: dict[str, Any] = {}
        if header and kind.modality:
            length = header.duration_nanos
            if length:
                keys["RecordingDuration"] = to_number(length, 9)
            keys["RecordingType"] = header.recording_type
        is_evenly_timed = self._name.datatype == "func" and "VolumeTiming" not in stated
        if header and header.repetition_nanos and is_evenly_timed:
            keys["RepetitionTime"] = to_number(header.repetition_nanos, 9)
        if kind.rules is rules.EYE:
            gaze_unit = Context(stated).about("x_coordinate", "Units")
            if rules.GAZE_UNIT.forward(gaze_unit):
                keys["SampleCoordinateUnits"] = gaze_unit
        if kind.rules is rules.MOTION:
            keys |= self._motion_frame()
        return keys

    def _motion_frame(self) -> dict[str, Any]:
        """Return the axes of the reference frames in channels.json, if all frames agree on them."""
        chain = self._folder.inheritance.of(self._name, "channels", ".json")
        if not chain:
            return {}
        levels = Context(self._folder.files.document(chain[-1])).about("reference_frame", "Levels")
        if type(levels) is not dict:
            return {}
        frames = []
        for level in levels.values():
            if type(level) is dict:
                frames.append({key: level.get(key) for key in FRAME_KEYS})
        if len({to_text(frame) for frame in frames}) != 1:
            return {}
        self._features[layout.MOTION_FRAME] = to_text({"path": chain[-1].path})
        return frames[0]

    def _length_of_parts(self, header: Header | None) -> int | None:
        """Return a split recording's nanoseconds, if each part's sidecar gives its own."""
        lengths = [self._stated_length(parse_name(path)) for path in self._parts()]
        if len(lengths) < 2 or min(lengths) <= 0:
            return None
        # Equal lengths are the whole recording's, unless its headers show that it is longer.
        is_longer = header is not None and (header.duration_nanos or 0) > 1.5 * lengths[0]
        if len(set(lengths)) == 1 and not is_longer:
            return None
        return sum(lengths)

    def _stated_length(self, part: Name) -> int:
        """Return the nanoseconds that the sidecar of one part states, or 0."""
        for sidecar in self._folder.inheritance.of(part, part.suffix, ".json"):
            if "split" in sidecar.entities:
                seconds = self._folder.files.document(sidecar).get("RecordingDuration")
                return to_integer(seconds, 9) or 0
        return 0

    # The sidecars.

    def _sidecar_chain(self) -> list[Name]:
        """Return the usable sidecars of this recording, from the least specific to the most."""
        folder, name = self._folder, self._name
        chain = folder.inheritance.of(name, name.suffix, ".json")
        if overlaps(chain):
            folder.findings.add(codes.SIDECARS_OVERLAP, name.path, f"{name.suffix}.json")
        return folder.files.readable(chain, name.path)

    def _mapped_sidecar(
        self,
        kind: MediumProfile,
        chain: list[Name],
        implied: dict[str, Any],
        montage: MontageReader,
    ) -> _MappedSidecar:
        """Return the typed sidecar, which is worked out once for all recordings that share it."""
        folder = self._folder
        key = (
            kind.rules,
            *map(folder.files.get, chain),
            bool(chain) and chain[-1].is_companion_of(self._name),
            to_text(implied) if implied else "",
            montage.sensors,
        )
        sidecar = folder.dataset.once(key, lambda: self._map(kind, chain, implied, montage))
        for code, detail in sidecar.remarks:
            folder.findings.add(code, self._name.path, detail)
        return sidecar

    def _map(
        self,
        kind: MediumProfile,
        chain: list[Name],
        implied: dict[str, Any],
        montage: MontageReader,
    ) -> _MappedSidecar:
        documents = [*map(self._folder.files.document, chain), implied]
        suppliers: dict[str, int] = {}  # the position of the last document that has each key
        for position, document in enumerate(documents):
            suppliers |= dict.fromkeys(document, position)
        # Only values that other recordings may share need a fingerprint.
        is_shared = [not name.is_companion_of(self._name) for name in chain] + [True]
        merged = {}
        supplied: list[dict[str, str]] = [{} for _ in documents]
        for key, position in sorted(suppliers.items()):
            merged[key] = documents[position][key]
            supplied[position][key] = layout.fingerprint(merged[key]) if is_shared[position] else ""
        context = self._context(merged, montage)
        medium, residue = kind.rules.read(SidecarFields, merged, context)
        task = medium.run.task if medium.run else None
        medium.run = None
        return _MappedSidecar(
            merged=merged,
            medium=medium,
            task=task,
            residue=prefixed(layout.RESIDUE, residue),
            supplied=supplied,
            remarks=remarks(kind.rules, [residue], context),
        )

    def _context(self, sidecar: dict[str, Any], montage: MontageReader) -> Context:
        """Return the sensors, the physio columns and the media that a sidecar's values may name."""
        dataset = self._folder.dataset
        columns = sidecar.get("Columns")
        if type(columns) is not list or not all(type(column) is str for column in columns):
            columns = []
        names = {
            "sensors": montage.sensors.uuids,
            "columns": dict(zip(dataset.keys.uuids("channel", columns), columns, strict=True)),
            "media": dataset.linked_media(sidecar.get("AssociatedEmptyRoom"), self._folder.name),
        }
        return Context(sidecar, names)

    def _use_sidecars(self, chain: list[Name], sidecar: _MappedSidecar) -> str:
        """Note the sidecars as used, and return the feature that says which gave which key.

        The keys of a recording's own sidecar go without saying.
        """
        *from_files, implied = sidecar.supplied
        suppliers: dict[str, dict[str, str]] = {}
        for name, keys in zip(chain, from_files, strict=True):
            self._folder.files.use(name.path, keys)
            suppliers[name.path] = {} if name.is_companion_of(self._name) else keys
        if implied:
            suppliers[layout.IMPLIED] = implied
        return to_text(suppliers)


def _valid_rate(value: Any) -> Fraction | None:
    """Return a sampling rate in Hz, if it is a number that a record can hold in millihertz."""
    rate = fraction(value)
    if rate and 1 <= round(rate * 1000) <= MAX_INTEGER:
        return rate
    return None


def _rate_from_elsewhere(montage: MontageReader, header: Header | None) -> Fraction | None:
    """Return the rate that all rows of channels.tsv agree on, or else the header's."""
    listed = {_valid_rate(text) for text in montage.channels.rates}
    if len(listed) == 1 and None not in listed:
        return listed.pop()
    return header.rate if header else None
