"""Reading a BIDS dataset: where an import starts.

The root folder gives the collection (`description`) and the tables of participants
(`participants`). Each top folder is then read as a unit of its own (`subject`), perhaps in another
process. Last, the collection keeps what no unit used of the root's files.
"""

import msgspec
from msgspec.structs import replace

from layers_map.bundle import codes as common
from layers_map.bundle.assemble import Assembler
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job
from layers_map.errors import InputError
from layers_map.formats.bids import codes
from layers_map.formats.bids.dataset import BidsDataset, HeaderReaders, TopFolder
from layers_map.formats.bids.description import CollectionReader, identity
from layers_map.formats.bids.files import DescriptionParser, Descriptions
from layers_map.formats.bids.kinds import DATASET_KINDS
from layers_map.formats.bids.names import (
    DESCRIPTION,
    UNDESCRIBED,
    Inheritance,
    Name,
    index_of,
    is_readme,
    joined,
    parse_name,
)
from layers_map.formats.bids.participants import (
    ParticipantTables,
    read_participant_tables,
    stated_animals,
)
from layers_map.formats.bids.public_names import NameChooser
from layers_map.formats.bids.renaming import EVERYBODY, PublicNames, Renaming, subject_in
from layers_map.formats.bids.screening import BidsScreening
from layers_map.formats.bids.subject import FolderReader
from layers_map.formats.bids.unchanged import ChangedFolders, Stamps
from layers_map.model.keys import Keys
from layers_map.model.study import CollectionData, Unit
from layers_map.privacy.identifiers import value_reason
from layers_map.privacy.pseudonyms import label_of
from layers_map.privacy.withheld import IDENTIFYING
from layers_map.sources.tree import Listings, LocalTree, Tree
from layers_map.structs import Collection

MAX_DEPTH = 8  # of nested collections, as the lexicon has it
DERIVATIVE_LEVELS = 3  # of folders, counting `derivatives`, that are searched for a dataset
FILES_WORTH_WORKERS = 100
SUBJECTS_WORTH_A_SURVEY = 100  # in processes of its own


def read(
    tree: Tree, entry: str, job: Job, header_readers: HeaderReaders | None = None
) -> ImportResult:
    """Write the records of the dataset in `tree` into the job's folder.

    `header_readers` read the headers of data files that belong to another format, such as NWB.
    """
    if entry:
        raise InputError(f"{entry}: a BIDS dataset is a folder. Give the one with {DESCRIPTION}.")
    renaming = _renaming(tree, job)
    screening = BidsScreening.of_root(job.settings, renaming.inverse().path)
    screening = _knowing_animals(screening, tree, "", renaming)
    roots = _dataset_roots(tree, "") if job.derivatives else [""]
    stamps = Stamps(tree, job, renaming, screening)
    chooser = NameChooser(tree, roots, renaming, screening)
    if isinstance(tree, LocalTree):
        stamps.early = job.units.early_stamps()
    names = _survey(tree, chooser, stamps, job)
    renaming = replace(renaming, names_after=names)
    screening = screening.finding_files_by(renaming.inverse().path)
    dataset = BidsDataset(tree, job, _keys(tree, job), renaming, screening, header_readers or {})
    result = _DatasetReader(dataset, dataset.keys.collection, stamps).read()
    result.renamed = dict(renaming.subjects)
    result.public_names = {subject: dict(new) for subject, new in names.by_subject.items()}
    for subject, replaced in result.public_names.items():
        for name in replaced.values():
            detail = f"the name of a file or folder ({IDENTIFYING})"
            result.findings.add(common.WITHHELD, joined(subject, name), detail)
    return result


class _Surveyed(msgspec.Struct, frozen=True):
    """What is known of a subject's folders before they are read."""

    stamps: dict[str, str | None]  # by folder
    names: dict[str, str]  # the new one for each that is telling
    listings: Listings  # A worker hands them back, so that no folder is listed again.


def _survey(tree: Tree, chooser: NameChooser, stamps: Stamps, job: Job) -> PublicNames:
    """Stamp each subject's folders before they are read, and return the names that they get."""
    subjects = list(chooser.folders)
    if stamps.early:
        subjects = [one for one in subjects if not _needs_no_names(chooser, stamps, one)]
    workers = replace(job.workers, progress=None)
    shared = (tree, chooser, stamps)
    surveys = workers.map(_survey_one, shared, subjects, "", worth_from=SUBJECTS_WORTH_A_SURVEY)
    chosen = {EVERYBODY: chooser.for_everybody}
    for subject, surveyed in zip(subjects, list(surveys), strict=True):
        stamps.taken |= surveyed.stamps
        chosen[subject] = surveyed.names
        if tree.listings:
            tree.listings.update(surveyed.listings)
    return PublicNames({subject: names for subject, names in chosen.items() if names})


def _survey_one(shared: tuple[Tree, NameChooser, Stamps], subject: str) -> _Surveyed:
    tree, chooser, stamps = shared
    stamped = {folder: stamps.of(folder) for folder in chooser.folders[subject]}
    names = {} if _needs_no_names(chooser, stamps, subject) else chooser.for_subject(subject)
    return _Surveyed(stamped, names, tree.listings.take() if tree.listings else Listings())


def _needs_no_names(chooser: NameChooser, stamps: Stamps, subject: str) -> bool:
    """Say whether an earlier import found no telling name in a subject's unchanged folders."""
    # A subject's names are chosen together with those of their derivatives.
    is_plain = all(map(stamps.has_no_telling_name, chooser.folders[subject]))
    return is_plain and not chooser.has_derivatives


def _knowing_animals(
    screening: BidsScreening, tree: Tree, root: str, renaming: Renaming
) -> BidsScreening:
    """Return the screening of the dataset at `root`, told whom its participants.tsv calls animals.

    That decides what is public of every other file and name, so it is read before them.
    """
    folders, _ = tree.listdir(root)
    are_animals = {name: False for name in folders if name.startswith("sub-")}
    if not screening.screen.is_withheld("species"):
        are_animals |= stated_animals(tree, root)
    return screening.about({renaming.path(name): are_animals[name] for name in are_animals})


def _dataset_roots(tree: Tree, root: str, depth: int = 0) -> list[str]:
    """Return the folder of a dataset, and those of all its derivatives."""
    roots = [root]
    folders, _ = tree.listdir(root)
    if "derivatives" in folders and depth < MAX_DEPTH:
        for nested in _nested_roots(tree, joined(root, "derivatives"), DERIVATIVE_LEVELS):
            roots += _dataset_roots(tree, nested, depth + 1)
    return roots


def _keys(tree: Tree, job: Job) -> Keys:
    """Return the dataset's record keys. They do not depend on anybody's consent or new label."""
    if job.settings.dataset.id:
        return Keys.of(job.settings.dataset.id)
    unchanged = Renaming()
    parser = DescriptionParser(tree, unchanged)
    screening = BidsScreening.of_root(job.settings, unchanged.path)
    description = parser.load(parse_name(DESCRIPTION), screening)
    return Keys.of(identity(description.public or {}, tree.name))


def _renaming(tree: Tree, job: Job) -> Renaming:
    """Return the new labels that the settings give, and refuse two folders of one name."""
    new_names = {}
    for participant, settings in job.settings.participants.items():
        if settings.rename:
            new_names[f"sub-{label_of(participant)}"] = f"sub-{label_of(settings.rename)}"
    if not new_names:
        return Renaming()
    folders, _ = tree.listdir()
    names = [folder for folder in folders if folder not in new_names]
    names += new_names.values()
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise InputError(f"settings: after renaming, two participants would be {repeated}")
    return Renaming(new_names)


class _DatasetReader:
    """Reads one dataset into the collection `uri`. A derivative has a `parent`."""

    def __init__(
        self, dataset: BidsDataset, uri: str, stamps: Stamps, parent: CollectionData | None = None
    ) -> None:
        self._dataset = dataset
        self._stamps = stamps
        self._parent = parent
        self._assembler = Assembler(dataset.job, dataset.keys, uri)
        self._folders, file_names = dataset.tree.listdir(dataset.root)
        paths = [joined(dataset.root, dataset.renaming.path(name)) for name in file_names]
        self._names = [parse_name(path) for path in paths]
        self._descriptions = [name for name in self._names if name.is_description]
        self._root = self._open_root()

    def _open_root(self) -> TopFolder:
        """Parse the root's descriptions, which every other folder inherits."""
        dataset = self._dataset
        unit = Unit(joined(dataset.root, "dataset"))
        files = Descriptions(dataset.parser, dataset.screening, unit, inherited={})
        dataset.root_index = index_of(self._descriptions)
        dataset.root_files = {name.path: files.get(name) for name in self._descriptions}
        inheritance = Inheritance(dataset.root, dataset.root_index)
        return TopFolder(dataset, "", unit, dataset.screening, files, inheritance)

    def read(self) -> ImportResult:
        """Write all records of the dataset and of its derivatives, and return what was written."""
        dataset, root, assembler = self._dataset, self._root, self._assembler
        described = CollectionReader(root, assembler.collection, self._names)
        dataset.collection = described.collection.record
        tables = read_participant_tables(
            root, self._folders, self._descriptions, described.unmapped
        )
        leftovers = [*self._descriptions, *self._read_top_folders(tables)]
        self._read_lone_events(leftovers)
        for name in leftovers:
            described.unmapped.keep_rest(name, root.files.get(name), root.files.used.get(name.path))
        self._report_what_is_not_mapped()
        assembler.add(root.unit)
        collection = described.finish()
        self._place_in_catalogue(collection.record)
        assembler.add_collection(collection, root.unit.name)
        if dataset.job.derivatives and "derivatives" in self._folders:
            self._read_derivatives(collection)
        return assembler.result

    def _read_top_folders(self, tables: ParticipantTables) -> list[Name]:
        """Read and write each top folder, and return the descriptions that no participant keeps."""
        # A participant may have a row and no folder.
        folders = sorted({*tables.folders, *tables.rows})
        reader = ChangedFolders(self._dataset, tables, self._stamps)
        worth_from = self._subjects_worth_workers(tables.folders)
        outcomes = reader.read(self._assembler, folders, worth_from)
        leftovers = []
        for outcome in outcomes:
            leftovers += outcome.leftovers
            self._assembler.result.pins |= outcome.withheld_pins
            for path, keys in outcome.used.items():
                self._root.files.use(path, keys)
        return leftovers

    def _subjects_worth_workers(self, folders: list[str]) -> int:
        """Return how many subjects like the first it takes to make up for starting processes."""
        dataset = self._dataset
        subjects = [folder for folder in folders if folder.startswith("sub-")]
        if not subjects:
            return FILES_WORTH_WORKERS + 1
        try:
            paths = list(dataset.tree.walk(dataset.on_disk(joined(dataset.root, subjects[0]))))
        except InputError:  # The subject's own unit reports it.
            return 2
        return FILES_WORTH_WORKERS // (len(paths) + 1) + 1

    def _read_lone_events(self, descriptions: list[Name]) -> None:
        """Make a medium and a layer of each events table that no folder has used."""
        dataset = self._dataset
        folder = replace(
            self._root,
            screening=dataset.screening.for_nobody(),
            inheritance=Inheritance(dataset.root, index_of(descriptions)),
        )
        reader = FolderReader(folder, descriptions)
        reader.read_lone_events()
        reader.finish_without_participant()

    def _report_what_is_not_mapped(self) -> None:
        skipped = set(self._folders) & UNDESCRIBED
        if self._dataset.job.derivatives and "derivatives" in skipped:
            skipped.remove("derivatives")
            self._report_skipped_derivatives()
        for folder in sorted(skipped):
            self._root.findings.add(codes.NOT_MAPPED, joined(self._dataset.root, f"{folder}/"))
        for name in self._names:
            if not name.is_description and not is_readme(name.file_name):
                self._root.findings.add(codes.NOT_MAPPED, name.path)

    def _report_skipped_derivatives(self) -> None:
        """Give each folder under `derivatives` that will not be read a finding with its name."""
        dataset = self._dataset
        folder = joined(dataset.root, "derivatives")
        roots = _nested_roots(dataset.tree, folder, DERIVATIVE_LEVELS)
        for skipped in _folders_apart_from(dataset.tree, folder, roots):
            name = dataset.renaming.path(f"{skipped}/")
            # A public report shows a finding's detail, and not its place.
            may_tell = subject_in(name) or value_reason(name)
            self._root.findings.add(codes.DERIVATIVE_SKIPPED, name, "" if may_tell else name)

    def _place_in_catalogue(self, record: Collection) -> None:
        """Set a collection's kind from the media that were written, and tie it to its parent."""
        modalities = set(self._assembler.result.modalities()) - {"other"}
        record.kind = "neuro-dataset"
        if len(modalities) == 1:
            record.kind = DATASET_KINDS.get(modalities.pop(), record.kind)
        record.pin_policy = "floating"
        if self._parent:
            record.parent_ref = self._parent.uri
            record.root_ref = self._dataset.keys.collection
            record.depth = (self._parent.record.depth or 0) + 1

    def _read_derivatives(self, collection: CollectionData) -> None:
        if collection.record.depth == MAX_DEPTH:
            return
        dataset = self._dataset
        folder = joined(dataset.root, "derivatives")
        for root in _nested_roots(dataset.tree, folder, DERIVATIVE_LEVELS):
            uri = dataset.keys.uri(Collection.NSID, root)
            # Each derivative has a result of its own, because its kind follows from that.
            screening = _knowing_animals(dataset.screening, dataset.tree, root, dataset.renaming)
            derivative = replace(dataset, root=root, screening=screening)
            result = _DatasetReader(derivative, uri, self._stamps, collection).read()
            self._assembler.result.add(result)


def _nested_roots(tree: Tree, folder: str, levels: int) -> list[str]:
    """Return the folders with a dataset_description.json, among so many levels from `folder`."""
    folders, files = tree.listdir(folder)
    if DESCRIPTION in files:
        return [folder]
    roots = []
    for name in folders:
        if levels > 1 and not name.startswith("sub-"):
            roots += _nested_roots(tree, f"{folder}/{name}", levels - 1)
    return roots


def _folders_apart_from(tree: Tree, folder: str, roots: list[str]) -> list[str]:
    """Return the topmost folders below `folder` that neither are nor hold one of the `roots`."""
    if folder in roots:
        return []
    folders, files = tree.listdir(folder)
    if files and not folders:
        return [folder]
    apart = []
    for name in folders:
        path = f"{folder}/{name}"
        if any(f"{root}/".startswith(f"{path}/") for root in roots):
            apart += _folders_apart_from(tree, path, roots)
        else:
            apart.append(path)
    return apart
