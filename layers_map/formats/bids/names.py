"""BIDS file names: what they say, which files are descriptions, and which apply to which.

A description is a JSON file or a table whose content the records hold. Any other file is data,
which a record only pins.
"""

from collections.abc import Iterable, Iterator, Mapping

import msgspec

from layers_map.patterns import lazy_pattern
from layers_map.sources.tree import Tree

DESCRIPTION = "dataset_description.json"
CITATION = "CITATION.cff"
# The top folders whose files get no records.
UNDESCRIBED = frozenset({"code", "derivatives", "phenotype", "sourcedata", "stimuli"})
# A folder with one of these endings is one recording.
RECORDING_FOLDER_ENDING = lazy_pattern(r"(?:\.ds|\.mefd|\.mff|\.zarr|_meg)(?=/)")
# BEP032, a proposed extension of BIDS, has these datatypes. Each is its recordings' suffix too.
MICROELECTRODES = ("ecephys", "icephys")
# Any column of these is public.
OPEN_TABLES = frozenset({"channels", "electrodes", "optodes", "probes", "events"})
TABLES = OPEN_TABLES | {"participants", "sessions", "scans", "samples"}
SPLIT = lazy_pattern(r"_split-[^_]*")
ENTITY = lazy_pattern(
    r"(?:ses|task|acq|run|rec|recording|proc|split|echo|space|desc)-[A-Za-z0-9+]+"
)
LABEL = lazy_pattern(r"[A-Za-z0-9+]+")


class Name(msgspec.Struct, frozen=True, array_like=True):
    """A path such as sub-01/eeg/sub-01_task-rest_eeg.edf, taken apart."""

    path: str
    folder: str  # sub-01/eeg
    prefix: str  # sub-01_task-rest
    entities: dict[str, str]  # {"sub": "01", "task": "rest"}
    suffix: str  # eeg
    extension: str  # .edf

    @property
    def file_name(self) -> str:
        """The last part of the path."""
        return self.path.rpartition("/")[2]

    @property
    def datatype(self) -> str:
        """The name of the file's folder, such as eeg or anat."""
        return self.folder.rpartition("/")[2]

    @property
    def stem(self) -> str:
        """The path that all files of one recording share."""
        stem = self.path.removesuffix(self.extension)
        return SPLIT.sub("", stem) if "split" in self.entities else stem

    @property
    def is_of_microelectrodes(self) -> bool:
        """Whether this is an extracellular or an intracellular recording, or its sidecar."""
        return self.suffix in MICROELECTRODES

    @property
    def is_table(self) -> bool:
        """Whether this is a table whose rows the records hold."""
        if self.suffix == "probes" and self.datatype not in MICROELECTRODES:
            return False  # Elsewhere the word may as well mean a task's questions.
        return self.extension == ".tsv" and self.suffix in TABLES

    @property
    def is_description(self) -> bool:
        """Whether this is such a table, or a JSON file."""
        return self.is_table or self.extension.endswith(".json")

    def is_companion_of(self, recording: "Name") -> bool:
        """Say whether this file is beside a recording and named like it, and so not inherited."""
        return self.prefix == recording.prefix and self.folder == recording.folder

    def beside(self, suffix: str, extension: str, without: tuple[str, ...] = ()) -> str:
        """Return the path of a companion of this file, perhaps `without` some entities."""
        parts = []
        for part in self.prefix.split("_"):
            if part and part.partition("-")[0] not in without:
                parts.append(part)
        return joined(self.folder, "_".join([*parts, suffix]) + extension)


def joined(folder: str, name: str) -> str:
    """Return the path of `name` in a folder, which is empty for the top."""
    return f"{folder}/{name}" if folder else name


def parse_name(path: str) -> Name:
    """Take any path apart. Labels are text, and a part that is no entity is ignored."""
    folder, _, file_name = path.rpartition("/")
    prefix, _, last = file_name.rpartition("_")
    suffix, dot, extension = last.partition(".")
    if prefix and ENTITY.fullmatch(suffix):  # The name lacks its suffix, as in sub-01_run-01.ds.
        prefix, suffix = f"{prefix}_{suffix}", ""
    entities = {}
    for part in prefix.split("_"):
        key, dash, label = part.partition("-")
        if dash:
            entities[key] = label
    return Name(path, folder, prefix, entities, suffix, dot + extension)


def recording_of(path: str) -> str:
    """Return the path itself, or the folder around it where a whole folder is one recording."""
    folder_ending = RECORDING_FOLDER_ENDING.search(path)
    return path[: folder_ending.end()] if folder_ending else path


def is_readme(name: str) -> bool:
    """Say whether a file's name is README, with one extension at most."""
    return name == "README" or (name.startswith("README.") and name.count(".") == 1)


def is_described(path: str) -> bool:
    """Say whether the records hold a file's content. The path is from its dataset's root."""
    top, slash, _ = path.partition("/")
    is_in_undescribed_folder = bool(slash) and top in UNDESCRIBED
    is_hidden = "/." in f"/{path}"
    if is_in_undescribed_folder or is_hidden or recording_of(path) != path:
        return False
    return is_readme(path) or parse_name(path).is_description


def source_files(tree: Tree, entry: str, imported: Iterable[str]) -> Iterator[str]:
    """Yield the files that an import maps, also in the derivatives that `imported` has files of."""
    nested = (path for path in imported if path.startswith("derivatives/"))
    roots = [path.rpartition("/")[0] for path in nested if path.endswith(f"/{DESCRIPTION}")]
    for root in ("", *roots):
        folders, files = tree.listdir(root, bad=[])
        yield from (joined(root, name) for name in files if name == CITATION or is_described(name))
        for folder in set(folders) - UNDESCRIBED:
            has_media = folder.startswith(("sub-", "tpl-"))
            for path in tree.walk(joined(root, folder), bad=[]):
                if has_media or is_described(path.removeprefix(f"{root}/")):
                    yield path


def is_dataset(tree: Tree, entry: str) -> bool:
    """Say whether a source is a BIDS dataset. `entry` is the file, if one was named."""
    if entry:
        return False
    folders, files = tree.listdir()
    if DESCRIPTION in files or "participants.tsv" in files:
        return True
    # Without either, it must not be a folder of NWB files, which also has sub-* folders.
    subjects = [name for name in folders if name.startswith("sub-")]
    if not subjects:
        return False
    return any(path.count("/") > 1 and ".nwb" not in path for path in tree.walk(subjects[0]))


Index = dict[tuple[str, str, str], list[Name]]  # descriptions by folder, suffix and extension


def index_of(names: Iterable[Name]) -> Index:
    """Return an index of descriptions, in which the least specific of each kind comes first."""
    index: Index = {}
    for name in sorted(names, key=lambda name: (len(name.entities), name.path)):
        index.setdefault((name.folder, name.suffix, name.extension), []).append(name)
    return index


# The positions of names in a list: by the keys of their entities, and then by the labels.
_ByEntities = dict[tuple[str, ...], dict[tuple[str | None, ...], list[int]]]


def _by_entities(names: list[Name], ignored_key: str | None) -> _ByEntities:
    """Group names, so that a folder of many runs is not searched from end to end for each."""
    groups: _ByEntities = {}
    for position, name in enumerate(names):
        keys = tuple([key for key in name.entities if key != ignored_key])
        labels = tuple(map(name.entities.get, keys))
        groups.setdefault(keys, {}).setdefault(labels, []).append(position)
    return groups


class Inheritance:
    """The inheritance principle of BIDS: which descriptions below `root` apply to a file."""

    def __init__(self, root: str, *indexes: Index) -> None:
        self._root = root
        self._index: Index = {}
        for index in indexes:
            self._index |= index
        self._in_and_above: Index = {}
        self._by_entities: dict[tuple[str, str, str, bool], _ByEntities] = {}

    def _candidates(self, folder: str, suffix: str, extension: str) -> list[Name]:
        """Return the files of one kind in a folder and in those above it, from the root down."""
        key = (folder, suffix, extension)
        if key not in self._in_and_above:
            candidates = []
            if folder != self._root:
                candidates += self._candidates(folder.rpartition("/")[0], suffix, extension)
            for name in self._index.get(key, ()):
                if name.entities or not name.prefix:  # `old_eeg.json` is no sidecar.
                    candidates.append(name)
            self._in_and_above[key] = candidates
        return self._in_and_above[key]

    def applying(
        self,
        folder: str,
        entities: Mapping[str, str],
        suffix: str,
        extension: str,
        *,
        any_space: bool = False,
    ) -> list[Name]:
        """Return the files that have no entities but these, from the root down: the last wins.

        With `any_space`, a file may also have a `space` that is not among them.
        """
        candidates = self._candidates(folder, suffix, extension)
        if not candidates:
            return []
        key = (folder, suffix, extension, any_space)
        if key not in self._by_entities:
            self._by_entities[key] = _by_entities(candidates, "space" if any_space else None)
        positions: list[int] = []
        for keys, by_labels in self._by_entities[key].items():
            positions += by_labels.get(tuple(map(entities.get, keys)), ())
        return [candidates[position] for position in sorted(positions)]

    def of(self, name: Name, suffix: str, extension: str) -> list[Name]:
        """Return the files of one kind that apply to the file `name`, from the root down."""
        return self.applying(name.folder, name.entities, suffix, extension)


def overlaps(chain: list[Name]) -> bool:
    """Say whether two files of a chain are in one folder, which BIDS forbids."""
    return len({name.folder for name in chain}) < len(chain)
