"""Reading one top folder, most often a subject's, into a unit of records."""

from collections import defaultdict
from typing import NamedTuple

import msgspec

from layers_map.bundle import codes as common
from layers_map.bundle.source_files import NOT_READ
from layers_map.errors import InputError
from layers_map.formats.bids import codes, kinds, standard
from layers_map.formats.bids.dataset import (
    BidsDataset,
    BidsRecording,
    RunKey,
    TopFolder,
    main_first,
    run_key,
)
from layers_map.formats.bids.event_tables import read_events
from layers_map.formats.bids.files import Descriptions
from layers_map.formats.bids.names import (
    Inheritance,
    Name,
    index_of,
    joined,
    overlaps,
    parse_name,
    recording_of,
)
from layers_map.formats.bids.participants import ParticipantReader, ParticipantTables
from layers_map.formats.bids.public_names import USUAL_FOLDERS
from layers_map.formats.bids.recording import RecordingReader
from layers_map.formats.bids.session import SessionReader
from layers_map.formats.bids.unmapped import Unmapped, rows_at
from layers_map.model.study import Unit
from layers_map.patterns import lazy_pattern
from layers_map.sources.tables import TextTable

MACOS_LITTER = lazy_pattern(r"/(\._[^/]*|\.DS_Store)\Z")
# An events table says nothing of files with these suffixes, even if it applies by their names.
UNTIMED_SUFFIXES = ("sbref", "boldref", "mask", "dseg", "physioevents", "m0scan")
# Files of these datatypes have only the events of a table in their own folder.
UNTIMED_DATATYPES = ("anat", "fmap", "dwi", "micr")


class FolderOutcome(NamedTuple):
    """What the root needs to know of a top folder, to keep whatever no record holds."""

    used: dict[str, set[str]]  # as `Descriptions.used`, for files that the collection may keep
    leftovers: list[Name]  # the descriptions of a folder that is no participant's
    withheld_pins: dict[str, str]


class _DataFile(msgspec.Struct, frozen=True):
    path: str
    name: Name  # its own, or that of the folder around it if the whole folder is a recording


def read_folder(shared: tuple[BidsDataset, ParticipantTables], folder_name: str) -> Unit:
    """Return the records of one top folder, or of a participant who has only a row."""
    dataset, tables = shared
    path = joined(dataset.root, folder_name)
    unit = Unit(path)
    is_subject = folder_name.startswith("sub-") or folder_name in tables.rows
    if is_subject:
        screening = dataset.screening.for_subject(folder_name)
        unit.source_id = screening.consent_name(folder_name)
    else:
        screening = dataset.screening.for_nobody()
    descriptions: list[Name] = []
    data_files: list[_DataFile] = []
    if folder_name in tables.folders:
        descriptions, data_files = _list_folder(dataset, path, unit)
    files = Descriptions(dataset.parser, screening, unit, dataset.root_files)
    inheritance = Inheritance(dataset.root, dataset.root_index, index_of(descriptions))
    folder = TopFolder(dataset, folder_name, unit, screening, files, inheritance)

    reader = FolderReader(folder, descriptions)
    if is_subject or folder_name.startswith("tpl-"):
        reader.read_recordings(data_files)
        reader.read_events()
        reader.read_lone_events()
    elif data_files:
        unit.findings.add(codes.NOT_MAPPED, f"{path}/", "a folder that BIDS does not define")
    if is_subject:
        _SubjectReader(folder, reader.recordings).read(descriptions, tables)
        unit.outcome = FolderOutcome(_used_of_the_root(folder), [], folder.withheld_pins)
    else:
        reader.finish_without_participant()
        unit.outcome = FolderOutcome(files.used, descriptions, folder.withheld_pins)
    return unit


def _used_of_the_root(folder: TopFolder) -> dict[str, set[str]]:
    """Return the keys of the root's files that a subject's public records hold."""
    if folder.screening.screen.is_withdrawn:
        return {}
    inside = f"{folder.path}/"
    return {path: keys for path, keys in folder.files.used.items() if not path.startswith(inside)}


def _list_folder(
    dataset: BidsDataset, folder: str, unit: Unit
) -> tuple[list[Name], list[_DataFile]]:
    """Return the descriptions and the data files below a folder."""
    descriptions = []
    data_files = []
    listed_recordings = set()
    problems: list[InputError] = []
    try:
        for source_path in dataset.tree.walk(dataset.on_disk(folder), bad=problems):
            unit.source_files[source_path] = NOT_READ
            path = dataset.renaming.path(source_path)
            recording = folder + recording_of(path[len(folder) :])
            if recording in listed_recordings:
                continue
            name = parse_name(recording)
            if name.path == path and name.is_description:
                descriptions.append(name)
            elif name.path == path:
                data_files.append(_DataFile(path, name))
            else:
                listed_recordings.add(name.path)
                data_files += _list_recording_folder(dataset, name)
    except InputError as error:
        problems.append(error)
    for problem in problems:
        unit.findings.add(common.UNREADABLE_FILE, folder, str(problem))
    return descriptions, data_files


def _list_recording_folder(dataset: BidsDataset, name: Name) -> list[_DataFile]:
    """Return the files of a folder that is one recording. A Zarr store has hidden ones."""
    data_files = []
    for source_path in dataset.tree.walk(dataset.on_disk(name.path), hidden=True):
        if not MACOS_LITTER.search(source_path):
            data_files.append(_DataFile(dataset.renaming.path(source_path), name))
    return data_files


def _has_events(recording: BidsRecording, table: Name) -> bool:
    """Say whether the events of a table that applies to a recording happened during it."""
    name, kind = recording.name, recording.kind
    if name.suffix in UNTIMED_SUFFIXES:
        return False
    if name.datatype in UNTIMED_DATATYPES and table.folder != name.folder:
        return False
    return bool(kind.role) or name.suffix == "beh" or kind.carrier in ("audio", "video")


class FolderReader:
    """Reads the recordings of a folder and their events, whether or not it is a participant's."""

    def __init__(self, folder: TopFolder, descriptions: list[Name]) -> None:
        self._folder = folder
        self._descriptions = descriptions
        self.recordings: list[BidsRecording] = []

    def read_recordings(self, data_files: list[_DataFile]) -> None:
        """Make one recording of all the files that share a stem."""
        by_stem: dict[str, list[_DataFile]] = defaultdict(list)
        for file in data_files:
            by_stem[file.name.stem].append(file)
        for files in by_stem.values():
            main = kinds.main_file(list({file.name.path: file.name for file in files}.values()))
            paths = [file.path for file in files]
            self.recordings.append(RecordingReader(self._folder, main, paths).read())

    def read_events(self) -> None:
        """Make a layer of each events table, for each run that it applies to."""
        runs: dict[tuple[str, str, RunKey], tuple[Name, list[BidsRecording]]] = {}
        for recording in self.recordings:
            name = recording.name
            tables = self._folder.inheritance.of(name, "events", ".tsv")
            if not tables or not _has_events(recording, tables[-1]):
                continue
            if overlaps(tables[-2:]):
                self._folder.findings.add(codes.SIDECARS_OVERLAP, name.path, "events.tsv")
            table = tables[-1]
            _, run = runs.setdefault((table.path, name.folder, run_key(name)), (table, []))
            run.append(recording)
        for table, run in runs.values():
            if not any(recording.starts_with_its_run for recording in run):
                run.append(self._events_as_medium(run[0].name))
            read_events(self._folder, table, main_first(run))

    def _events_as_medium(self, beside: Name) -> BidsRecording:
        """Add a medium for the clock of a run's events, when no file starts at their zero."""
        from layers_map.formats.bids.paths import NOT_IN_EVENTS_NAMES  # It loads the writer.

        name = parse_name(beside.beside("events", ".tsv", NOT_IN_EVENTS_NAMES))
        self._folder.findings.add(codes.NO_RECORDING, name.path)
        recording = RecordingReader(self._folder, name, []).read()
        self.recordings.append(recording)
        return recording

    def read_lone_events(self) -> None:
        """Make each events table that applies to no recording a medium, with its layer."""
        folder = self._folder
        for name in self._descriptions:
            is_events = name.suffix == "events" and name.is_table
            if not is_events or name.path in folder.files.used or not folder.files.table(name):
                continue
            folder.findings.add(codes.NO_RECORDING, name.path)
            recording = RecordingReader(folder, name, []).read()
            self.recordings.append(recording)
            read_events(folder, name, [recording])

    def finish_without_participant(self) -> None:
        """Put the recordings and their layers into the unit, in no session and no run."""
        unit = self._folder.unit
        for recording in self.recordings:
            recording.join_run(None)
            recording.finish(self._folder.dataset.collection)
        unit.recordings += self.recordings
        layers = [recording.layer for recording in self.recordings if recording.layer]
        unit.layers += dict.fromkeys(layers)


class _SubjectReader:
    """Puts a participant and their sessions into the unit, around recordings that are read."""

    def __init__(self, folder: TopFolder, recordings: list[BidsRecording]) -> None:
        self._folder = folder
        self._recordings = recordings
        self._sessions: dict[str, SessionReader] = {}  # by the path of their folder
        for recording in recordings:
            path = self._session_path(recording.name)
            if path not in self._sessions:
                self._sessions[path] = SessionReader(folder, path)
            self._sessions[path].recordings.append(recording)
        self._by_stem = {}
        self._by_sidecar = {}
        for recording in recordings:
            name = recording.name
            self._by_sidecar[f"{name.path.removesuffix(name.extension)}.json"] = recording
            if not name.is_table:
                self._by_stem[name.stem] = recording
        self._by_entities: dict[tuple[str, str], BidsRecording] = {}
        for recording in main_first(recordings):
            self._by_entities.setdefault((recording.name.folder, recording.name.prefix), recording)

    def read(self, descriptions: list[Name], tables: ParticipantTables) -> None:
        """Share out what is left of the folder's descriptions, and finish its records."""
        folder = self._folder
        participant = ParticipantReader(folder, tables)
        for name in descriptions:
            unmapped = self._nearest_unmapped(name) or participant.unmapped
            parsed = folder.files.get(name)
            session = self._sessions.get(self._session_path(name))
            if name.suffix == "probes" and parsed.table and parsed.table.header and session:
                session.probe_tables.append((name, parsed.table))
            elif name.suffix == "scans" and parsed.table and parsed.table.header:
                self._read_scans(name, parsed.table, unmapped)
            elif name.suffix == "sessions" and parsed.table and parsed.table.header:
                self._read_sessions(name, parsed.table, unmapped)
            else:
                unmapped.keep_rest(name, parsed, folder.files.used.get(name.path))
        self._report_names(descriptions)
        self._report_unknown_datatypes(descriptions)
        folder.unit.participant = participant.finish()
        folder.unit.participant_uri = folder.unit.participant.uri
        folder.unit.sessions = [session.finish() for session in self._sessions.values()]

    def _session_path(self, name: Name) -> str:
        """Return the folder of a file's session, which is the subject's if there are no ses-*."""
        subject_path = self._folder.path
        below = name.folder[len(subject_path) + 1 :].partition("/")[0]
        if below.startswith("ses-"):
            return f"{subject_path}/{below}"
        return subject_path

    def _nearest_unmapped(self, name: Name) -> Unmapped | None:
        """Return what keeps the rest of a description: its recording, or else its session."""
        recording = self._by_sidecar.get(name.path)
        if recording is None and "task" in name.entities:
            recording = self._by_entities.get((name.folder, name.prefix))
        if recording:
            return recording.unmapped
        session = self._sessions.get(self._session_path(name))
        if session and session.path != self._folder.path:
            return session.unmapped
        return None

    def _read_scans(self, name: Name, table: TextTable, unmapped: Unmapped) -> None:
        """Give each row of scans.tsv to its recording, and its acq_time to the session's clock."""
        unmapped.keep_header(name, table)
        for position, text in enumerate(table.columns["filename"]):
            row = rows_at(table, [position])
            label = _plain_path(text)
            recording = self._recording_at(name, label)
            if recording is None:
                self._folder.findings.add(codes.NO_DATA_FILE, name.path, "a row of scans.tsv")
                self._give_to_session(name, table, position, "filename", unmapped)
                continue
            clock = self._sessions[self._session_path(recording.name)].clock
            clock.add_scan_row(recording, name, row, position)

    def _read_sessions(self, name: Name, table: TextTable, unmapped: Unmapped) -> None:
        """Give each row of sessions.tsv, with its acq_time, to the clock of its session."""
        unmapped.keep_header(name, table)
        for position in range(len(table.columns["session_id"])):
            self._give_to_session(name, table, position, "session_id", unmapped)

    def _give_to_session(
        self, name: Name, table: TextTable, position: int, key: str, unmapped: Unmapped
    ) -> None:
        """Give a row to the session that its column `key` names, or else to `unmapped`."""
        row = rows_at(table, [position])
        label = _plain_path(table.columns[key][position]).removeprefix("ses-")
        session = self._sessions.get(f"{name.folder}/ses-{label}")
        if session:
            session.clock.add_session_row(name, row, position, key)
        else:
            unmapped.add_row(name, row, position)

    def _recording_at(self, table: Name, path: str) -> BidsRecording | None:
        """Return a scan's recording. Its path may start at the root, or have another extension."""
        for start in (table.folder, self._folder.dataset.root):
            stem = parse_name(joined(start, path)).stem
            if stem in self._by_stem:
                return self._by_stem[stem]
        return None

    def _report_names(self, descriptions: list[Name]) -> None:
        """Report a label that gives something away, and sidecars that describe no data file."""
        folder = self._folder
        for match in folder.screening.screen.matches(folder.name):
            folder.findings.add(codes.TELLING_NAME, folder.path, match.reason)
        for name in descriptions:
            is_sidecar = name.extension == ".json" and name.suffix in (name.datatype, "bold", "T1w")
            if is_sidecar and name.path not in folder.files.used:
                folder.findings.add(codes.NO_DATA_FILE, name.path, "a sidecar")

    def _report_unknown_datatypes(self, descriptions: list[Name]) -> None:
        """Report each folder that stands where a datatype's does, and holds the subject's files."""
        known = standard.datatypes()
        unknown = set()
        for name in (*descriptions, *(recording.name for recording in self._recordings)):
            datatype = name.datatype
            if datatype in known or datatype in USUAL_FOLDERS:
                continue
            is_in_place = name.folder == f"{self._session_path(name)}/{datatype}"
            if is_in_place and "sub" in name.entities:
                unknown.add(name.folder)
        for path in sorted(unknown):
            self._folder.findings.add(codes.UNKNOWN_DATATYPE, f"{path}/")


def _plain_path(cell: str | None) -> str:
    """Return a path from a table without backslashes, a leading `./` or a trailing slash."""
    return (cell or "").replace("\\", "/").removeprefix("./").rstrip("/")
