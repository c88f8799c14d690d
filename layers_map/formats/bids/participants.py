"""participants.tsv and the other top-level tables, shared out among the participants.

The root reads the tables once, into `ParticipantTables`. Each subject's unit then makes its
participant from its own rows, with a `ParticipantReader`.
"""

import re
from copy import copy
from typing import Any

import msgspec
from msgspec.structs import replace

from layers_map.bundle.pins import PATH
from layers_map.bundle.remarks import remarks
from layers_map.errors import InputError, did_you_mean
from layers_map.formats.bids import codes, standard
from layers_map.formats.bids.dataset import TopFolder
from layers_map.formats.bids.files import ParsedFile
from layers_map.formats.bids.layout import FileLayout
from layers_map.formats.bids.names import UNDESCRIBED, Name, joined, parse_name
from layers_map.formats.bids.participant_rules import (
    CODES,
    age_unit,
    participant_rules,
    typed_columns,
)
from layers_map.formats.bids.renaming import subject_in
from layers_map.formats.bids.unmapped import Unmapped, rows_at
from layers_map.mapping.conversions import Context, fold
from layers_map.mapping.features import add_features
from layers_map.mapping.rows import Column, read_rows
from layers_map.mapping.subjects import HUMAN, NOT_A_BEING, names_an_animal
from layers_map.mapping.units import decimal
from layers_map.mapping.wire import clip
from layers_map.model.study import ParticipantData
from layers_map.patterns import lazy_pattern
from layers_map.sources.tables import TextTable, parse_table
from layers_map.sources.tree import Tree
from layers_map.structs import Participant
from layers_map.text import decode

ID = "participant_id"
PHENOTYPE = "bids:phenotype/"  # starts the key of a feature that holds a cell of a phenotype table
PLAUSIBLE_ID = lazy_pattern(r"(?i:sub[-_])([\w+.-]{1,100})|(?=[A-Za-z]*\d)([A-Za-z0-9]{1,100})")
EDINBURGH_SCALE = lazy_pattern(r"(?i)edinburgh|\bEHI\b|laterality")
OTHER_HANDEDNESS_SCALE = lazy_pattern(r"(?i)chapman|annett|waterloo|flanders")
MAX_ID_BYTES = 128
MAX_ROWS_TO_SUGGEST = 20


def implied_species(subject: str) -> str | None:
    """Return the species of a subject in a dataset without that column: BIDS says it is human."""
    return None if NOT_A_BEING.fullmatch(subject) else HUMAN


def participants_context(dictionary: dict[str, Any], table_layout: FileLayout) -> Context:
    """Return what the rules need to know of the columns of participants.tsv.

    That is participants.json, with the `units` that the import worked out in place of its own.
    """
    dictionary = dict(dictionary)
    for key, unit in table_layout.get("units", {}).items():
        described = dictionary.get(key)
        if not isinstance(described, dict):
            described = {}
        dictionary[key] = described | {"Units": unit}
    return Context(dictionary)


def subject_named(text: str | None) -> str | None:
    """Return the folder that a participant_id stands for. A bare word may be a person's name."""
    match = PLAUSIBLE_ID.fullmatch(text or "")
    if match is None:
        return None
    return f"sub-{match[1] or match[2]}"


def stated_animals(tree: Tree, root: str) -> dict[str, bool]:
    """Say of each subject in a dataset's participants.tsv whether their species is an animal."""
    try:
        raw = tree.read(joined(root, "participants.tsv")) or b""
        if "species" not in decode(raw).lower():
            return {}
        columns = parse_table(raw, standard.shape("participants")).columns
    except InputError:  # There is no such table, or it is reported when it is mapped.
        return {}
    are_animals: dict[str, bool] = {}
    for text, species in zip(columns.get(ID, ()), columns.get("species", ()), strict=False):
        if text:
            are_animals.setdefault(subject_named(text) or f"sub-{text}", names_an_animal(species))
    return are_animals


class _SharedRows(msgspec.Struct, frozen=True):
    """One participant's rows of a top-level table of samples, sessions or scans."""

    name: Name
    table: TextTable
    positions: list[int]


class ParticipantTables(msgspec.Struct):
    """Who is in the dataset, and which rows of the top-level tables are theirs."""

    folders: list[str]  # the top folders that are mapped
    # These are of participants.tsv.
    name: Name | None = None
    table: TextTable = msgspec.field(default_factory=TextTable)
    context: Context = msgspec.field(default_factory=Context)
    columns_by_key: dict[str, str] = {}  # such as `hand` for `handedness`
    typed: list[Participant] = []  # for each row
    residues: list[dict[str, str]] = []  # for each row
    # These are by subject.
    rows: dict[str, list[int]] = {}  # positions in participants.tsv
    shared_rows: dict[str, list[_SharedRows]] = {}
    phenotypes: dict[str, dict[str, str]] = {}  # as features


def read_participant_tables(
    root: TopFolder, folders: list[str], descriptions: list[Name], unmapped: Unmapped
) -> ParticipantTables:
    """Read the root's tables about participants. `unmapped` takes headers, and rows of nobody's."""
    mapped = [root.dataset.renaming.path(name) for name in folders if name not in UNDESCRIBED]
    tables = ParticipantTables(mapped)
    reader = _TableReader(root, tables, unmapped)
    by_suffix = {name.suffix: name for name in descriptions if name.is_table and not name.prefix}
    if "participants" in by_suffix:
        reader.read_participants(by_suffix["participants"])
    for suffix in ("samples", "scans", "sessions"):
        if suffix in by_suffix:
            reader.share_rows(by_suffix[suffix])
    if "phenotype" in folders and root.screening.screen.has_public_columns:
        reader.read_phenotypes()
    return tables


class _TableReader:
    """Fills `tables` from the files of the root folder."""

    def __init__(self, root: TopFolder, tables: ParticipantTables, unmapped: Unmapped) -> None:
        self._root = root
        self._tables = tables
        self._unmapped = unmapped

    def _subject(self, text: str | None) -> str | None:
        """Return the folder that a cell names, under the label that the settings give."""
        renaming = self._root.dataset.renaming
        if renaming.text(f"sub-{text}") in self._tables.folders:
            return renaming.text(f"sub-{text}")
        subject = subject_named(text)
        if subject is None or subject == text:  # A whole label was renamed when it was parsed.
            return subject
        return renaming.text(subject)

    def _positions_by_subject(self, table: TextTable) -> dict[str | None, list[int]]:
        """Return whose each row is, by its participant_id or else by a label in its first cell."""
        if ID in table.columns:
            owners = table.columns[ID]
        else:
            first_column = next(iter(table.columns.values()), [])
            owners = [subject_in(text or "") for text in first_column]
        positions: dict[str | None, list[int]] = {}
        for position, text in enumerate(owners):
            positions.setdefault(self._subject(text), []).append(position)
        return positions

    def read_participants(self, name: Name) -> None:
        """Type every row of participants.tsv, and note whose it is."""
        root, tables = self._root, self._tables
        table = root.files.table(name)
        if table is None:
            return
        root.files.use(name.path)
        tables.name, tables.table = name, table
        self._unmapped.keep_header(name, table)
        for subject, positions in self._positions_by_subject(table).items():
            if subject:
                tables.rows[subject] = positions
            else:
                self._unmapped.withhold_stray_rows(name, table, positions)

        sidecar = root.dataset.root_files.get(joined(root.dataset.root, "participants.json"))
        dictionary = {}
        if sidecar and sidecar.public:
            dictionary = standard.by_column(sidecar.public, "participants")
        table_layout: FileLayout = {}
        public = root.screening.participants(table.columns)
        typed = {key: column for key, column in typed_columns(public).items() if column != key}
        if typed:
            table_layout["typed"] = typed
        tables.columns_by_key = typed
        units = _undeclared_units(table, typed, dictionary, sidecar)
        if units:
            table_layout["units"] = units
        tables.context = participants_context(dictionary, table_layout)
        tables.typed, tables.residues, spelling = read_rows(
            participant_rules(tables.columns_by_key), Participant, public, tables.context
        )
        if spelling:
            table_layout["spelling"] = spelling
        self._unmapped.note_layout(name.path, table_layout)
        self._report_mismatches()

    def _report_mismatches(self) -> None:
        """Report the subjects who have a folder and no row, or a row and no folder."""
        root, tables = self._root, self._tables
        on_disk = root.dataset.on_disk
        subjects = [folder for folder in tables.folders if folder.startswith("sub-")]
        without_folder = sorted(tables.rows.keys() - set(subjects))
        by_number = {unpadded(on_disk(subject)): subject for subject in without_folder}
        for subject in subjects:
            if subject in tables.rows:
                continue
            twin = by_number.get(unpadded(on_disk(subject)))
            if twin and root.screening.has_settings(twin) != root.screening.has_settings(subject):
                raise InputError(
                    f"settings: the folder {on_disk(subject)} is probably the row {on_disk(twin)} "
                    "of participants.tsv, and only one is named. Name both, or mend the row."
                )
            root.findings.add(codes.NO_ROW, subject, _row_hint(subject, twin, without_folder))
        for subject in without_folder:
            root.findings.add(codes.NO_FOLDER, subject)

    def share_rows(self, name: Name) -> None:
        """Set each row of a top-level table of samples, sessions or scans aside for its subject."""
        tables = self._tables
        table = self._root.files.table(name)
        if table is None:
            return
        self._root.files.use(name.path)
        self._unmapped.keep_header(name, table)
        for subject, positions in self._positions_by_subject(table).items():
            if subject and (subject in tables.rows or subject in tables.folders):
                shared = _SharedRows(name, table, positions)
                tables.shared_rows.setdefault(subject, []).append(shared)
            elif subject is None and any(rows_at(table, positions).get(ID, ())):
                self._unmapped.withhold_stray_rows(name, table, positions)
            else:
                for position in positions:
                    self._unmapped.add_row(name, rows_at(table, [position]), position)

    def read_phenotypes(self) -> None:
        """Take the columns of phenotype tables that the settings make public, and no others."""
        folder = joined(self._root.dataset.root, "phenotype")
        _, file_names = self._root.dataset.tree.listdir(folder)
        for file_name in file_names:
            if not file_name.endswith(".tsv"):
                continue
            name = replace(parse_name(f"{folder}/{file_name}"), suffix="phenotype")
            table = self._root.files.get(name).table
            if table is None:
                continue
            for subject, positions in self._positions_by_subject(table).items():
                if subject:
                    self._add_phenotypes(subject, file_name, rows_at(table, positions))

    def _add_phenotypes(self, subject: str, file_name: str, columns: dict[str, Column]) -> None:
        features = self._tables.phenotypes.setdefault(subject, {})
        for key, cells in columns.items():
            if key == ID or not self._root.screening.screen.is_public_column(key):
                continue
            for turn, text in enumerate(cells, 1):
                ending = f"#{turn}" if turn > 1 else ""
                if text is not None:
                    features[f"{PHENOTYPE}{file_name}#{key}{ending}"] = text


def _undeclared_units(
    table: TextTable, typed: dict[str, str], dictionary: dict[str, Any], sidecar: ParsedFile | None
) -> dict[str, str]:
    """Return the units of the columns whose numbers are not what they would be taken for."""
    units = {}
    hand = typed.get("handedness", "handedness")
    if not _has_scores(table.columns.get(hand, ()), dictionary.get(hand)):
        units[hand] = CODES
    weight = typed.get("weight", "weight")
    unit_in_name = fold(weight).partition("weight")[2]
    if unit_in_name and not Context(dictionary).about(weight, "Units"):
        units[weight] = unit_in_name
    if sidecar is None:
        return units
    if sidecar.public is None:
        units["age"] = CODES
    for at, _, value in sidecar.withheld:
        if at == ("age",):  # Its description was withheld, and may still name the unit.
            units["age"] = age_unit(Context({"age": value})) or CODES
    return units


def _has_scores(cells: Column, description: Any) -> bool:
    """Say whether the numbers under handedness are laterality quotients, from -100 to 100."""
    sizes = {abs(number) for number in map(decimal, cells) if number is not None}
    if EDINBURGH_SCALE.search(str(description)):
        return any(size > 1 for size in sizes)
    if OTHER_HANDEDNESS_SCALE.search(str(description)):
        return False
    large = [size for size in sizes if size > 10]
    return 2 * len(large) >= len(sizes)


def unpadded(subject: str) -> str:
    """Return a label in lower case and without leading zeros, so that sub-01 equals sub-1."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", subject).lower()


def _row_hint(subject: str, twin: str | None, without_folder: list[str]) -> str:
    """Return a sentence on which row may be meant for a folder without one, or an empty one."""
    if twin:
        return f"{subject} is probably the row {twin}"
    if len(without_folder) >= MAX_ROWS_TO_SUGGEST:
        return ""
    suggestion = did_you_mean(subject, without_folder)
    return f"{subject}.{suggestion}" if suggestion else ""


class ParticipantReader:
    """Makes the participant of a subject's folder, from their rows of the top-level tables.

    Until `finish`, `unmapped` takes the subject's files that no session or recording keeps.
    """

    def __init__(self, folder: TopFolder, tables: ParticipantTables) -> None:
        self._folder = folder
        self._tables = tables
        positions = tables.rows.get(folder.name)
        record = copy(tables.typed[positions[0]]) if positions else Participant()
        record.participant_id = clip(folder.name, MAX_ID_BYTES)
        if "species" not in tables.table.columns:
            record.species = implied_species(folder.name)
        if record.age_months is not None:
            record.age_reference = "birth"
        uri = folder.dataset.keys.uri(Participant.NSID, folder.path)
        self._participant = ParticipantData(uri, record)
        self.unmapped = Unmapped(self._participant, folder.screening)
        if tables.name and positions:
            self._keep_typed_row(tables.name, positions[0])
            self._keep_repeated_rows(tables.name, positions[1:])
        for shared in tables.shared_rows.get(folder.name, ()):
            for position in shared.positions:
                self.unmapped.add_row(shared.name, self._row(shared.table, position), position)

    def finish(self) -> ParticipantData:
        """Return the participant, with their features."""
        phenotypes = self._tables.phenotypes.get(self._folder.name, {})
        features = {PATH: self._folder.path} | phenotypes | self.unmapped.features()
        add_features(self._participant.record, features)
        return self._participant

    def _row(self, table: TextTable, position: int) -> dict[str, Column]:
        row = rows_at(table, [position])
        if self._folder.is_renamed and ID in row:
            # An id that was written without `sub-` still has its old label.
            row[ID] = [self._folder.name]
        return row

    def _keep_typed_row(self, name: Name, position: int) -> None:
        """Keep the cells of the participant's first row that the typed fields do not give back."""
        folder, tables = self._folder, self._tables
        residue = tables.residues[position]
        # The residue is of public cells only. This call withholds the others.
        self.unmapped.screen(name, rows_at(tables.table, [position]), [position])
        row: dict[str, Column] = {key: [text] for key, text in residue.items()}
        if residue.get(ID) == folder.name or folder.is_renamed:
            row.pop(ID, None)
        self._screen_age(name, row, position)
        self.unmapped.keep_rows(name.path, row, [position])
        self.unmapped.note_typed(name.path)
        if re.fullmatch(r"\d+,\d+", residue.get("age", "")):
            folder.findings.add(codes.AMBIGUOUS_AGE, folder.name)
            return
        for code, detail in remarks(
            participant_rules(tables.columns_by_key), [residue], tables.context
        ):
            folder.findings.add(code, folder.name, detail)

    def _keep_repeated_rows(self, name: Name, positions: list[int]) -> None:
        for position in positions:
            self._folder.findings.add(codes.REPEATED_ROW, self._folder.name)
            row = self._row(self._tables.table, position)
            self._screen_age(name, row, position)
            self.unmapped.add_row(name, row, position)

    def _screen_age(self, name: Name, row: dict[str, Column], position: int) -> None:
        """Take the text of an age out of a row if it says more than the typed months may."""
        tables = self._tables
        [age] = row.get("age", [None])
        if age is None:
            return
        species = implied_species(self._folder.name)
        if "species" in tables.table.columns:
            species = tables.table.columns["species"][position]
        withheld = self._folder.screening.withheld_age(
            age,
            position,
            unit=age_unit(tables.context),
            months=tables.typed[position].age_months or 0,
            species=species,
        )
        if withheld:
            self._participant.withhold(name.path, [withheld])
            row["age"] = [None]
