"""Public names for the files and folders whose own names may tell who somebody is.

They are chosen before anything is mapped, so no key or uuid derives from a name that is withheld.

    ses-20240326              ses-2024a       counted for each subject, in the order of the dates
    acq-MRN00990044           acq-unnamed1
    Zed_consent_signed.pdf    unnamed2.pdf
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import count, product
from string import ascii_lowercase

from layers_map.errors import InputError
from layers_map.formats.bids import standard
from layers_map.formats.bids.names import UNDESCRIBED, is_readme, joined, recording_of
from layers_map.formats.bids.renaming import Renaming, subject_in
from layers_map.formats.bids.screening import BidsScreening
from layers_map.patterns import lazy_pattern
from layers_map.privacy.pseudonyms import label_of
from layers_map.privacy.screen import Screen
from layers_map.privacy.search import ZEROS, has_a_hint
from layers_map.sources.tree import Tree

NEUTRAL_WORD = "unnamed"
ENTITY = lazy_pattern(r"([a-z]+)-([A-Za-z0-9+-]+)")  # Some labels have dashes, which BIDS forbids.
SESSION_LABEL = lazy_pattern(r"\bses-[A-Za-z0-9+]+")
SUBJECT_LABEL = lazy_pattern(r"(?<![A-Za-z0-9])sub-[A-Za-z0-9+]+")
SHORT_EXTENSION = lazy_pattern(r"\.(?:[a-z][a-z0-9]{0,3}|[A-Z][A-Z0-9]{0,3})(?:\.gz)?\Z")
# Pipelines make these folders for a subject, beside those that BIDS defines.
USUAL_FOLDERS = frozenset({"figures", "log", "logs", "xfm", "scripts", "stats", "surf", "label"})
DATES_OUT_OF_ORDER = ("%d%b%Y", "%Y%b%d", "%d-%m-%Y")  # As text, these do not sort by time.
# A shorter label would be in many names by chance.
SHORTEST_OLD_WORD, SHORTEST_OLD_NUMBER = 3, 5


class NameChooser:
    """Chooses the names that replace telling ones, in the datasets whose folders are `roots`.

    `renaming` has the participants' new labels, which the subjects and the new names have too.
    """

    def __init__(
        self, tree: Tree, roots: list[str], renaming: Renaming, screening: BidsScreening
    ) -> None:
        self._tree, self._renaming, self._screening = tree, renaming, screening
        self.has_derivatives = len(roots) > 1
        self.folders: dict[str, list[str]] = defaultdict(list)  # of the source, by subject
        top_files: list[str] = []
        top_folders: list[str] = []
        for root in roots:
            folders, files = tree.listdir(root, bad=[])
            top_files += [name for name in files if name.endswith((".json", ".tsv"))]
            for name in folders:
                subject = subject_in(renaming.path(name))
                if subject is None:
                    top_folders.append(name)
                else:
                    self.folders[subject].append(joined(root, name))
        # A sidecar at the top must keep its labels in common with the files that inherit from it.
        shared = _Namer(screening.screen, [*top_files, *top_folders], {})
        shared.relabel(top_files)
        shared.rename_telling(name for name in top_folders if name not in UNDESCRIBED)
        self.for_everybody = shared.names

    def for_subject(self, subject: str) -> dict[str, str]:
        """Return the new name for each telling one in a subject's folders."""
        below: list[str] = []
        session_tables: list[str] = []
        for folder in self.folders[subject]:
            with suppress(InputError):  # The subject's own unit reports it.
                for path in self._tree.walk(folder, bad=[]):
                    below.append(self._renaming.path(path[len(folder) + 1 :]))
                    if path.endswith("_sessions.tsv"):
                        session_tables.append(path)
        if not below:
            return {}
        old_subject = self._screening.on_disk(subject)
        old_label = label_of(old_subject) if old_subject != subject else ""
        names = set(_names_in(below))
        namer = _Namer(self._screening.screen_of(subject), names, self.for_everybody, old_label)
        if not old_label and not _may_tell(names):
            namer.rename_unusual(below)
            return namer.names
        if any(name.startswith("ses-") and namer.is_telling(name) for name in names):
            names.update(_listed_sessions(self._tree, session_tables))
        namer.relabel(names)
        namer.rename_unusual(below)
        namer.rename_telling(_names_in(below))
        return namer.names


def _may_tell(names: Iterable[str]) -> bool:
    """Say quickly whether any of these names, or an entity in one, needs a search."""
    shapes = set(SUBJECT_LABEL.sub("", "/".join(names)).translate(ZEROS).split("/"))
    return any(map(_shape_may_tell, shapes))


@lru_cache(maxsize=4096)  # The names of all subjects have the same few shapes.
def _shape_may_tell(shape: str) -> bool:
    return any(map(has_a_hint, [shape, *shape.partition(".")[0].split("_")]))


def _listed_sessions(tree: Tree, tables: list[str]) -> Iterator[str]:
    """Yield the sessions that tables list, as some of them may have no folder."""
    for path in tables:
        with suppress(InputError):  # It is reported when it is parsed.
            yield from SESSION_LABEL.findall((tree.read(path) or b"").decode("latin-1"))


class _Namer:
    """Chooses the public names of one subject's files, and gathers them in `names`.

    No new name is part of one in `present`. `shared` has the names that are chosen for everybody.
    """

    def __init__(
        self, screen: Screen, present: Iterable[str], shared: dict[str, str], old_label: str = ""
    ) -> None:
        self.names: dict[str, str] = {}
        self._screen = screen
        self._shared = shared
        self._taken = "/".join([*present, *shared.values()])
        self._neutral_words: dict[str, str] = {}
        shortest = SHORTEST_OLD_NUMBER if old_label.isdecimal() else SHORTEST_OLD_WORD
        self._old_label = old_label.lower() if len(old_label) >= shortest else ""

    def is_telling(self, name: str) -> bool:
        """Say whether a name gives something away, the subject's public label aside."""
        rest = SUBJECT_LABEL.sub("", name)
        has_old_label = bool(self._old_label) and self._old_label in rest.lower()
        return has_old_label or bool(self._screen.matches(rest))

    def _neutral_word(self, telling: str) -> str:
        """Return the word that stands for a text, such as `unnamed1`."""
        if telling not in self._neutral_words:
            for number in count(len(self._neutral_words) + 1):
                word = f"{NEUTRAL_WORD}{number}"
                if word not in self._taken and word not in self._neutral_words.values():
                    self._neutral_words[telling] = word
                    break
        return self._neutral_words[telling]

    # Labels of entities.

    def relabel(self, names: Iterable[str]) -> None:
        """Choose a label for each telling entity in these names."""
        parts = {part for name in names for part in name.partition(".")[0].split("_")}
        dated: dict[tuple[str, str], list[tuple[str, str, str]]] = defaultdict(list)
        for entity in sorted(parts - self._shared.keys()):
            key, _, label = entity.partition("-")
            if not _is_entity(entity) or not self.is_telling(entity):
                continue
            dates = [match for match in self._screen.matches(label) if match.year]
            if dates:
                date = dates[0]
                words = (label[: date.start] + label[date.end :]).replace("-", "")
                if not self.is_telling(words):
                    order = _sortable(label[date.start : date.end])
                    dated[key, date.year].append((order, entity, words))
                    continue
            self.names[entity] = f"{key}-{self._neutral_word(entity)}"
        for (key, year), entities in dated.items():
            in_use = set(re.findall(rf"{key}-{year}[A-Za-z0-9+]*", self._taken))
            in_use -= self.names.keys() | {entity for _, entity, _ in entities}
            counters = _counters(key, len(entities) + len(in_use))
            for _, entity, words in sorted(entities):
                candidates = (f"{key}-{year}{counter}{words}" for counter in counters)
                self.names[entity] = next(new for new in candidates if new not in in_use)

    def _relabelled(self, name: str) -> str:
        stem, dot, extension = name.partition(".")
        parts = [self.names.get(part) or self._shared.get(part, part) for part in stem.split("_")]
        return "_".join(parts) + dot + extension

    # Whole names.

    def rename_telling(self, names: Iterable[str]) -> None:
        """Choose a neutral name for each of these that is telling even with its new labels."""
        for name in names:
            if self.is_telling(name) and self.is_telling(self._relabelled(name)):
                self._rename(name)

    def rename_unusual(self, paths: list[str]) -> None:
        """Choose a neutral name for each file and folder that has no BIDS name."""
        # Inside a recording that is a folder, the names are those of its own format.
        for name in _names_in(map(recording_of, paths)):
            if not _is_usual(name):
                self._rename(name)

    def _rename(self, name: str) -> None:
        """Keep only a name's entities, suffix and extension, by which files belong together."""
        extension = _extension_of(name)
        parts = name.removesuffix(extension).split("_")
        suffix = [parts.pop()] if len(parts) > 1 and parts[-1] in standard.suffixes() else []
        entities = []
        for part in parts:
            if _is_entity(part) or SUBJECT_LABEL.fullmatch(part):
                entities.append(self._relabelled(part))
        word = self._neutral_word("_".join(parts))
        self.names[name] = "_".join([*entities, word, *suffix]) + extension


def _names_in(paths: Iterable[str]) -> list[str]:
    """Return each distinct name of a file or a folder in these paths, in their order."""
    return list(dict.fromkeys("/".join(paths).split("/")))


def _is_entity(part: str) -> bool:
    """Say whether a part of a name is an entity that BIDS defines, other than the subject."""
    match = ENTITY.fullmatch(part)
    return match is not None and match[1] != "sub" and match[1] in standard.entity_order()


def _is_usual(name: str) -> bool:
    """Say whether a file or folder is named as BIDS does it, or nearly so."""
    if name.startswith(("sub-", "ses-")) or is_readme(name):
        return True
    if name in standard.datatypes() or name in USUAL_FOLDERS:
        return True
    *entities, suffix = name.removesuffix(_extension_of(name)).split("_")
    return all(map(_is_entity, entities)) and (suffix in standard.suffixes() or _is_entity(suffix))


def _extension_of(name: str) -> str:
    """Return a name's extension. What follows the dot in `Ann.Smith` is none."""
    known = [extension for extension in standard.extensions() if name.endswith(extension)]
    if known:
        return max(known, key=len)
    match = SHORT_EXTENSION.search(name)
    return match[0] if match else ""


def _sortable(date: str) -> str:
    """Return a text by which a date sorts in the order of time."""
    for form in DATES_OUT_OF_ORDER:
        with suppress(ValueError):
            return datetime.strptime(date, form).strftime("%Y%m%d")
    return re.sub(r"\D", "", date)


def _counters(key: str, needed: int) -> Iterator[str]:
    """Yield at least so many counters of one length: letters, or digits for an index like `run`."""
    alphabet = "123456789" if key in standard.index_entities() else ascii_lowercase
    length = 1
    while len(alphabet) ** length < needed:
        length += 1
    return map("".join, product(alphabet, repeat=length))
