"""What the reader knows while it works: of the dataset, of one top folder and of one recording."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from layers_map.bundle.derived import derived_mark
from layers_map.bundle.job import Job
from layers_map.findings import Findings
from layers_map.formats.bids import layout
from layers_map.formats.bids.derived import derived_values
from layers_map.formats.bids.files import DescriptionParser, Descriptions, ParsedFile
from layers_map.formats.bids.kinds import MediumProfile
from layers_map.formats.bids.links import linked_paths, links_in
from layers_map.formats.bids.names import (
    Index,
    Inheritance,
    Name,
    joined,
    parse_name,
    recording_of,
)
from layers_map.formats.bids.renaming import Renaming
from layers_map.formats.bids.screening import BidsScreening
from layers_map.formats.bids.stimuli import StimulusFolder
from layers_map.formats.bids.unmapped import Unmapped
from layers_map.mapping.features import add_features, to_text
from layers_map.mapping.units import to_integer
from layers_map.model.clock import Clock, volume_times
from layers_map.model.gaps import Interruptions, place_gaps
from layers_map.model.keys import Keys
from layers_map.model.study import LayerData, Recording, Unit
from layers_map.signals.headers import Header
from layers_map.sources.tree import Tree
from layers_map.structs import Collection, Media, MediaScope

MAX_MEMOISED = 512
RUN_ENTITIES = ("task", "acq", "ce", "dir", "run")
# Files with these suffixes accompany a run's main recording.
COMPANION_SUFFIXES = ("beh", "stim", "physio", "physioevents", "sbref", "events")
# These may start at another time than their run does, and say so with StartTime.
SELF_TIMED_SUFFIXES = ("stim", "physio", "physioevents")

HeaderReaders = Mapping[str, Callable[[Tree, str], Header | None]]  # by a file's ending
RunKey = tuple[str | None, ...]
Result = TypeVar("Result")


class BidsDataset(msgspec.Struct, dict=True):
    """One dataset, or one derivative in it.

    Paths start at the top of the source, and hold the labels that the settings give.
    """

    tree: Tree
    job: Job
    keys: Keys
    renaming: Renaming
    screening: BidsScreening  # each top folder derives its own from this one
    header_readers: HeaderReaders
    root: str = ""  # the folder of a derivative
    # These are filled from the root folder, before any other folder is read.
    collection: Collection = msgspec.field(default_factory=Collection)
    root_index: Index = {}
    root_files: dict[str, ParsedFile] = {}  # by path

    @cached_property
    def parser(self) -> DescriptionParser:
        """The parser that all folders of this dataset share."""
        return DescriptionParser(self.tree, self.renaming)

    @cached_property
    def stimuli(self) -> StimulusFolder:
        """The files that this dataset's events can name in `stim_file`."""
        return StimulusFolder(self.tree, self.root, self.keys, self.renaming, self.screening)

    @cached_property
    def _memo(self) -> dict[Hashable, Any]:
        return {}

    def once(self, key: Hashable, work: Callable[[], Result]) -> Result:
        """Return the result of `work`. Calls with equal keys share it, so it is never changed."""
        if key not in self._memo:
            if len(self._memo) >= MAX_MEMOISED:
                self._memo.clear()
            self._memo[key] = work()
        result: Result = self._memo[key]
        return result

    def on_disk(self, path: str) -> str:
        """Return a path as the source has it, before participants and files were renamed."""
        return self.screening.on_disk(path)

    def linked_media(self, link: Any, subject: str) -> dict[str, str]:
        """Return the public media that a value such as IntendedFor names: their URIs, by stem."""
        uris = {}
        for path in linked_paths(link, subject):
            if self._is_public_recording(path):
                name = parse_name(joined(self.root, path))
                uris[parse_name(path).stem] = self.keys.uri(Media.NSID, name.stem)
        return uris

    def _is_public_recording(self, path: str) -> bool:
        """Say whether a path from the dataset's root is a data file that gets a public record."""
        subject, *below = path.split("/")
        if not subject.startswith("sub-") or not below:
            return False
        if any(not part or part.startswith(".") for part in below):
            return False
        name = parse_name(joined(self.root, path))
        # A BTi/4D recording is a folder whose name has no extension.
        is_data = bool(name.extension or name.suffix == "meg") and not name.is_description
        if not is_data or recording_of(path) != path:
            return False
        if not self.tree.exists(self.on_disk(name.path)):
            return False
        return not self.screening.screen_of(subject).is_withdrawn

    def working_links(self, sidecar: Mapping[str, Any], subject: str) -> list[str]:
        """Return a fingerprint of each link in a sidecar that leads to a medium."""
        links = links_in(sidecar)
        return [layout.fingerprint(link) for link in links if self.linked_media(link, subject)]


class TopFolder(msgspec.Struct):
    """A subject's folder, another folder beside it, or the root itself, while it is being read."""

    dataset: BidsDataset
    name: str  # such as sub-01, and empty for the root
    unit: Unit  # takes its records
    screening: BidsScreening
    files: Descriptions
    inheritance: Inheritance
    withheld_pins: dict[str, str] = {}  # of renamed files, by path

    @property
    def path(self) -> str:
        """The folder's path from the top of the source."""
        return joined(self.dataset.root, self.name)

    @property
    def findings(self) -> Findings:
        """The findings of the folder's unit."""
        return self.unit.findings

    @property
    def is_renamed(self) -> bool:
        """Whether the settings give this subject another label than the source does."""
        return self.dataset.on_disk(self.name) != self.name


class Offset(msgspec.Struct, frozen=True):
    """When a recording began, counted from the zero of its session's clock."""

    nanos: int
    uncertainty_nanos: int | None = None


class BidsRecording(Recording, kw_only=True, dict=True):
    """A recording, with what its events, its run and its session need to know of it."""

    name: Name  # of its main file
    kind: MediumProfile
    sidecar: dict[str, Any]  # merged and public
    task: str | None
    features: dict[str, str]  # `finish` moves them into the record
    screening: BidsScreening
    rate: Fraction | None = None  # exact, in Hz; only where it and `gaps` place the samples
    gaps: Interruptions = ()
    start_in_file: int | None = None  # of its first sample, in nanoseconds on the file's own clock
    channel_uuids: dict[str, str] = msgspec.field(default_factory=dict)  # by name
    layer: LayerData | None = None  # its events, which the others of its run may share
    offset: Offset | None = None

    def __post_init__(self) -> None:
        self.unmapped = Unmapped(self, self.screening)

    def join_run(self, run_task: str | None) -> None:
        """Keep a TaskName with this medium if its run, which holds one task, has another."""
        if run_task == self.task:
            return
        self.features[layout.OWN_TASK] = "true"
        if "TaskName" in self.sidecar:
            self.features[f"{layout.RESIDUE}TaskName"] = to_text(self.sidecar["TaskName"])

    def finish(self, collection: Collection) -> None:
        """Give the record its features and its dataset's licence."""
        self.record.licensing = collection.licensing
        self.features |= derived_mark(derived_values(self.record))
        add_features(self.record, self.features | self.unmapped.features())
        del self.unmapped  # It refers back to this, and would keep all its events in memory.

    def source_clock(self) -> Clock:
        """Return the clock of this recording's events, with the source's exact rate or volumes."""
        scope = MediaScope(media_ref=self.uri)
        volume = self.record.volume
        if volume is None:
            gaps = place_gaps(self.gaps, self.rate) if self.rate else ()
            return Clock(scope, self.rate, gaps=gaps)
        volume_starts, volumes_end = volume_times(self.sidecar)
        if volume_starts:
            return Clock(scope, volume_starts=volume_starts, volumes_end=volumes_end)
        if self.name.datatype in ("func", "perf"):
            return Clock(scope, repetition_nanos=volume.repetition_time_nanos)
        return Clock(scope)

    @property
    def starts_with_its_run(self) -> bool:
        """Whether its first sample is at the zero from which its run's events count."""
        if self.name.suffix not in SELF_TIMED_SUFFIXES:
            return True
        return not to_integer(self.sidecar.get("StartTime"), 9)


def run_key(name: Name) -> RunKey:
    """Return what is equal for the files of one run.

    Without a task, files of different datatypes, or different anatomical scans, are not one run.
    """
    labels = [name.entities.get(entity) for entity in RUN_ENTITIES]
    if "task" in name.entities:
        return *labels, None
    if name.datatype == "anat":
        return *labels, name.datatype + name.suffix
    return *labels, name.datatype


def main_first(recordings: Iterable[BidsRecording]) -> list[BidsRecording]:
    """Sort the recordings of a run so that the one whose clock the others refer to comes first."""

    def rank(recording: BidsRecording) -> tuple[bool, bool, bool, str]:
        is_companion = recording.name.suffix in COMPANION_SUFFIXES
        is_neural = recording.kind.role == "neural"
        return is_companion, not recording.starts_with_its_run, not is_neural, recording.name.path

    return sorted(recordings, key=rank)
