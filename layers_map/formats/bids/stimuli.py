"""The columns of an events table that name a stimulus's file, and that hold words."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from layers_map.bundle.pins import PATH
from layers_map.errors import InputError
from layers_map.formats.bids.names import joined
from layers_map.formats.bids.renaming import Renaming, subject_in
from layers_map.formats.bids.screening import BidsScreening
from layers_map.mapping.conversions import NAME, Conversion, given
from layers_map.mapping.engine import Rule
from layers_map.mapping.features import features_of
from layers_map.mapping.rows import Column, Columns
from layers_map.model.events import EventFormat
from layers_map.model.keys import Keys
from layers_map.model.stimuli import FOLDER, STATED_ROLE, StimulusFile, presenting
from layers_map.model.study import LayerData, Unit
from layers_map.patterns import lazy_pattern
from layers_map.sources.tree import Tree
from layers_map.structs import ArgumentRef, Media, Participant

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

STIM_FILE = "stim_file"
WORD_COLUMNS = ("word", "words", "stim_word", "stimulus_word", "word_text")
DERIVATIVE_ROOT = lazy_pattern(r"(derivatives/.*?)/(?:sub-[^/]*/|[^/]*\Z)")
ARGUMENTS = f"arguments[role={STATED_ROLE}]"


def text_column(columns: Columns, chosen: str | None) -> str | None:
    """Return the column that holds each event's word: the settings' own, or else a usual one."""
    keys = {key.casefold(): key for key in reversed(list(columns))}
    if chosen and chosen.casefold() in keys:
        return keys[chosen.casefold()]
    for name in WORD_COLUMNS:
        # A column that counts words, or marks them with a code, has no letters.
        cells = set(columns[keys[name]]) if name in keys else ()
        if any(letter.isalpha() for cell in cells if cell for letter in cell):
            return keys[name]
    return None


def with_stimuli(form: EventFormat, stim_file: Conversion | None, text: str | None) -> EventFormat:
    """Return a table's format with a rule for `stim_file`, and one for the column of words."""
    rules = []
    if stim_file:
        rules.append(Rule(STIM_FILE, ARGUMENTS, stim_file, keep=True, optional=True))
    if text:
        rules.append(Rule(text, "text", NAME))
    if not rules:
        return form
    return replace(form, rules=form.rules.plus(form.rules.title, *rules))


class _Names:
    """Says which stimulus a cell of `stim_file` means. `names` are paths, or titles."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        # Presentation software on Windows finds a file in any letter case.
        self._by_folded = {name.casefold(): name for name in sorted(self._names)}

    def find(self, cell: str, root: str) -> str | None:
        """Return a cell's path or title, or None. A derivative may use its parent's stimuli."""
        inner = _below_stimuli(cell)
        for name in (joined(root, f"{FOLDER}/{inner}"), f"{FOLDER}/{inner}", inner):
            known = name if name in self._names else self._by_folded.get(name.casefold())
            if known:
                return known
        return None


def _below_stimuli(cell: str) -> str:
    """Return a cell as a path from `stimuli/`. Some are written from the dataset's top."""
    path = cell.strip().replace("\\", "/").removeprefix("bids::").removeprefix("./").lstrip("/")
    return path.removeprefix(f"{FOLDER}/")


def _conversion(uri_of: Callable[[str], str | None], cells: Mapping[str, str]) -> Conversion:
    """Return the conversion of `stim_file`. `cells` has the cell for each stimulus, by its URI."""

    def forward(cell: Any) -> list[ArgumentRef] | None:
        uri = uri_of(cell)
        return [presenting(uri, STATED_ROLE)] if uri else None

    def backward(arguments: list[ArgumentRef], _earlier: Any) -> str | None:
        return cells.get(arguments[0].target.record_ref or "")

    return Conversion("a stimulus", forward, backward, holds=list[ArgumentRef])


class StimulusFolder:
    """The stimuli that an import's events can name."""

    def __init__(
        self, tree: Tree, root: str, keys: Keys, renaming: Renaming, screening: BidsScreening
    ) -> None:
        self._tree, self._root, self._keys = tree, root, keys
        self._renaming, self._screening = renaming, screening
        self._uris: dict[str, str | None] = {}  # by cell
        self._files: dict[str, dict[str, StimulusFile | None]] = {}  # the same
        # The runs of a unit mostly show the same stimuli, so these cells are not noted again.
        self._unit_name = ""
        self._named_in_unit: set[str] = set()

    @cached_property
    def source_paths(self) -> dict[str, str]:
        """The path in the source of each file under `stimuli/`, by its public one."""
        paths: list[str] = []
        for folder in {FOLDER, joined(self._root, FOLDER)}:
            try:
                paths += self._tree.walk(folder, bad=[])
            except InputError:  # There is no such folder, so each file is reported as missing.
                continue
        return {self._renaming.path(path): path for path in paths}

    @cached_property
    def _names(self) -> _Names:
        declared = [stimulus.identity for stimulus in self._screening.settings.stimuli]
        return _Names([*self.source_paths, *declared])

    @property
    def conversion(self) -> Conversion:
        """The conversion of `stim_file` on import."""
        return _conversion(self.uri_of, {})

    def uri_of(self, cell: str) -> str | None:
        """Return the URI of the stimulus that a cell names, or None if it gets no record."""
        if cell not in self._uris:
            self._uris[cell], self._files[cell] = self._look_up(cell)
        return self._uris[cell]

    def note(self, cells: Column, layer: LayerData, unit: Unit) -> None:
        """Tell a table's layer and its unit which stimuli its column `stim_file` names."""
        named = set(filter(None, cells))
        if unit.name != self._unit_name:
            self._unit_name, self._named_in_unit = unit.name, set()
        for cell in named - self._named_in_unit:
            self.uri_of(cell)
            unit.stimuli.update(self._files[cell])
        self._named_in_unit |= named
        layer.stimuli.update(filter(None, map(self._uris.get, named)))

    def _look_up(self, cell: str) -> tuple[str | None, dict[str, StimulusFile | None]]:
        name = self._names.find(cell, self._root)
        if name is None and not given(cell):  # such as "none" or "NaN"
            return None, {}
        if name is None:
            return None, {f"{FOLDER}/{_below_stimuli(cell)}": None}
        uri = self._keys.of_stimulus(Media.NSID, name)
        if name not in self.source_paths:  # The settings give it.
            return uri, {}
        file = StimulusFile(self.source_paths[name])
        subject = subject_in(name)
        if subject and self._screening.screen_of(subject).is_withdrawn:
            return None, {}
        if subject and self._tree.exists(self._screening.on_disk(subject)):
            file = replace(
                file,
                source_id=self._screening.consent_name(subject),
                participant_uri=self._keys.uri(Participant.NSID, subject),
            )
        return uri, {name: file}


class StimulusCells:
    """A bundle's stimuli, as the `stim_file` of an export names them."""

    def __init__(self, store: Store) -> None:
        from layers_map.bundle.stimuli import stimulus_name, stimulus_uris  # only for an export

        self._uris = {}  # by path, or by title where there is no file
        for uri in stimulus_uris(store):
            stimulus = store.read(Media, uri)
            self._uris[features_of(stimulus).get(PATH) or stimulus_name(stimulus)] = uri
        self._names = _Names(self._uris)
        self._cells = {uri: name.split(f"{FOLDER}/", 1)[-1] for name, uri in self._uris.items()}

    def conversion(self, table_path: str) -> Conversion | None:
        """Return the conversion of `stim_file` in one table, or None if there are no stimuli."""
        if not self._uris:
            return None
        in_derivative = DERIVATIVE_ROOT.match(table_path)
        root = in_derivative[1] if in_derivative else ""
        return _conversion(
            lambda cell: self._uris.get(self._names.find(cell, root) or ""), self._cells
        )
