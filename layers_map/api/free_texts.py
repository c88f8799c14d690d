"""Collecting the distinct free texts of public records, for a person to read before publishing."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from layers_map.bundle.pins import PATH, title_of
from layers_map.bundle.store import Store
from layers_map.formats.bids import standard
from layers_map.mapping.features import features_in, from_text, joined
from layers_map.mapping.wire import Wire, resolve
from layers_map.model.keys import nsid_of
from layers_map.patterns import lazy_pattern
from layers_map.privacy.masking import OUR_FEATURES, WORDED_FEATURES
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import RECORD_TYPES, Membership
from layers_map.version import TOOL

# Nobody words these fields: they hold links, digests, counts and the terms of vocabularies.
UNWORDED_FIELDS = frozenset(
    {"$type", "uuid", "localId", "objectId", "contentDigest", "mimeType", "contents"}
    | {"knowledgeRef", "knowledgeRefs"}
)
GROUNDED = "source.grounded"  # It repeats the words of typed fields.
LETTER = lazy_pattern(r"[^\W\d_]")
NO_TEXT = lazy_pattern(
    r"[-+]?[\d.]+[eE][-+]?\d+|n/a|NaN|true|false|at://\S+"
    r"|(?=.*\d)[0-9a-f-]{8,}|[\w-]+:[0-9a-f]{32,}(?:-\d+)?(?::\d*)?"  # uuids and digests
)
SOURCE_PREFIX = lazy_pattern(r"(?:bids|nwb|bxi|dandi)\.|bids:(?P<path>[^#]*)#?")
BIDS_FILES = lazy_pattern(
    r"(?:README|CHANGES|LICENSE|CITATION|(?:dataset_)?description|participants|samples|sessions"
    r"|scans|coordsystem|channels|electrodes|optodes|derivatives|phenotype|stimuli)"
)
NAMES = "names of keys and columns"
FILE_NAMES = "names of files, and labels in them"
SHORT_NUMBER = lazy_pattern(r"(?<!\d)\d{1,3}(?!\d)")  # A longer one may be a year or an identifier.
FEWEST_IN_A_SERIES = 4


def free_texts(store: Store) -> dict[str, list[str]]:
    """Return the distinct texts of a saved bundle's public records, by where they stand."""
    collector = _Collector()
    for uri, lines in store.lines.items():
        nsid = nsid_of(uri)
        if lines[0].private or nsid == Membership.NSID:
            continue
        schema = definition(nsid) if nsid in RECORD_TYPES else {}
        collector.add_object(store.json(uri), schema, nsid.rpartition(".")[2])
    return {place: sorted(texts) for place, texts in sorted(collector.texts.items())}


def without_series(texts: list[str]) -> Iterator[str]:
    """Yield the texts, with one for each series that differs only in numbers, as E1 to E256 do."""
    by_pattern = defaultdict(list)
    for text in texts:
        by_pattern[SHORT_NUMBER.sub("0", text)].append(text)
    for series in by_pattern.values():
        if len(series) < FEWEST_IN_A_SERIES:
            yield from series
        else:
            yield f"{series[0]} (and {len(series) - 1:,} with other numbers)"


def _is_from_the_path(title: Any, medium: Wire) -> bool:
    return bool(title == title_of(features_in(medium).get(PATH, "")))


class _Collector:
    """Walks through records, and keeps each text once for each kind of place."""

    def __init__(self) -> None:
        self.texts: dict[str, set[str]] = defaultdict(set)
        self._seen: set[tuple[str, ...]] = set()
        objects = standard.schema("objects")
        self._entities = set(standard.entity_order())
        self._standard_words = standard.suffixes() | {
            term["value"] for term in objects["datatypes"].values()
        }
        self._extensions = {term["value"].rstrip("/") for term in objects["extensions"].values()}

    def _is_new(self, *what: str) -> bool:
        is_new = what not in self._seen
        self._seen.add(what)
        return is_new

    def add_object(self, fields: Wire, schema: Schema, place: str) -> None:
        """Add the texts of a record or of an object in one. Fields of a newer Layers count too."""
        properties = schema.get("properties", {})
        for name, value in fields.items():
            if name in UNWORDED_FIELDS or isinstance(value, int):
                continue
            if name == "features" and name in properties:
                entries = {entry["key"]: entry["value"] for entry in value["entries"]}
                for key, text in joined(entries).items():
                    self._add_feature(key, text, place)
            elif name == "title" and place == "media" and _is_from_the_path(value, fields):
                continue  # The path's own words are listed.
            elif (name, value) != ("tool", TOOL):
                self._add_field(value, properties.get(name, {}), f"{place}.{name}")

    def _add_field(self, value: Any, schema: Schema, place: str) -> None:
        if isinstance(value, dict):
            self.add_object(value, resolve(schema) if schema else {}, place)
        elif isinstance(value, list):
            for item in value:
                self._add_field(item, schema.get("items", {}), place)
        elif isinstance(value, str) and schema.get("format", "uri") == "uri":
            known_values = (*schema.get("knownValues", ()), *schema.get("enum", ()))
            if value not in known_values:
                self._add_text(value, place)

    def _add_feature(self, key: str, text: str, place: str) -> None:
        if key == GROUNDED or not self._is_new(place, key, text):
            return
        if key.startswith(WORDED_FEATURES):
            self._add_value(from_text(text), f"{place}: {key}")
        elif key.startswith("source."):
            self._add_layout(from_text(text))
        elif not key.startswith(OUR_FEATURES):
            prefix = SOURCE_PREFIX.match(key)
            name = key[prefix.end() :] if prefix else key
            if prefix and prefix["path"]:
                self._add_path(prefix["path"])
            self._add_name(name)
            self._add_value(from_text(text), f"{place}: {name or 'a file'}")

    def _add_name(self, name: str) -> None:
        if name not in standard.metadata_keys():
            self._add_text(name, NAMES)

    def _add_value(self, value: Any, place: str) -> None:
        """Add the texts and the keys of a source's JSON value."""
        if isinstance(value, str):
            self._add_text(value, place)
        elif isinstance(value, list):
            for item in value:
                self._add_value(item, place)
        elif isinstance(value, dict):
            for key, item in value.items():
                self._add_name(key)
                self._add_value(item, place)

    def _add_layout(self, value: Any, key: str = "") -> None:
        """Add the names in one of our notes on where values stood. Most of its keys are ours."""
        if isinstance(value, str) and key == "columns":
            self._add_name(value)
        elif isinstance(value, str):
            self._add_path(value)
        elif isinstance(value, list):
            for item in value:
                self._add_layout(item, key)
        elif isinstance(value, dict):
            for inner_key, item in value.items():
                if "/" in inner_key or "." in inner_key:
                    self._add_path(inner_key)
                self._add_layout(item, inner_key)

    def _add_path(self, path: str) -> None:
        if not self._is_new(path):
            return
        for name in path.split("/"):
            labels = self._labels_in(name)
            for text in [name] if labels is None else labels:
                self._keep(text, FILE_NAMES)

    def _add_text(self, text: str, place: str) -> None:
        if not self._is_new(place, text):
            return
        first_name = text.partition("/")[0]
        if "-" in first_name and self._labels_in(first_name) is not None:
            self._add_path(text)
        else:
            self._keep(text, place)

    def _labels_in(self, name: str) -> list[str] | None:
        """Return the entities of a standard BIDS name whose labels have letters, or else None."""
        stem, dot, extension = name.partition(".")
        if dot and dot + extension not in self._extensions:
            return None
        if BIDS_FILES.fullmatch(stem):
            return []
        labels = []
        for part in stem.split("_"):
            entity, _, label = part.partition("-")
            if entity in self._entities and label.isalnum():
                if LETTER.search(label):
                    labels.append(part)
            elif part not in self._standard_words:
                return None
        return labels

    def _keep(self, text: str, place: str) -> None:
        if LETTER.search(text) and not NO_TEXT.fullmatch(text):
            self.texts[place].add(text)
