"""What the BIDS schema says: its keys, columns and entities. Those of BEP032 are added to it."""

from collections.abc import Container
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from layers_map.formats.bids.names import MICROELECTRODES
from layers_map.sources.tables import TableSpec, by_key

# The column that says what each row is about, in tables where it is not `name`.
KEY_COLUMNS = {
    "participants": "participant_id",
    "sessions": "session_id",
    "scans": "filename",
    "samples": "sample_id",
    "events": "onset",
    "phenotype": "participant_id",
    "probes": "probe_name",
}
# The columns that hold numbers.
NUMERIC = frozenset(
    {"onset", "duration", "sample", "response_time", "x", "y", "z", "size", "impedance"}
    | {"low_cutoff", "high_cutoff", "sampling_frequency", "wavelength_nominal"}
    | {"AP", "ML", "DV"}
)
# BEP032 proposes these for microelectrodes, and the schema does not have them yet.
PROPOSED_EXTENSIONS = (".nwb", ".nix")
PROPOSED_KEYS = frozenset(
    {"ManufacturersModelVersion", "RecordingSetupName", "SupplementarySignals"}
    | {"MicroephysCoordinateSystem", "MicroephysCoordinateSystemDescription"}
    | {"MicroephysCoordinateUnits", "MicroephysCoordinateSystemPhoto"}
    | {"MicroephysCoordinateProcessingDescription", "MicroephysCoordinateProcessingReference"}
)
# These are the columns that are required, typed or numeric. They are found in any letter case.
PROPOSED_COLUMNS = {
    "channels": ["name", "electrode_name", "type", "units", "sampling_frequency"],
    "electrodes": ["name", "probe_name", "x", "y", "z"],
    "probes": [
        "probe_name",
        "type",
        "manufacturer",
        "model",
        "device_serial_number",
        "AP",
        "ML",
        "DV",
    ],
}


class _Named(msgspec.Struct, gc=False):
    """An entry of the schema, without its long description."""

    name: str


@cache
def _texts_in(*path: str) -> dict[str, msgspec.Raw]:
    """Return the JSON of each member of a part of the schema that bidsschematools ships."""
    if path:
        return msgspec.json.decode(_text_of(*path), type=dict[str, msgspec.Raw])
    # Importing that package would cost more than the whole import of a small dataset.
    package = find_spec("bidsschematools")
    assert package and package.origin
    file = Path(package.origin).parent / "data" / "schema.json"
    return msgspec.json.decode(file.read_bytes(), type=dict[str, msgspec.Raw])


def _text_of(*path: str) -> msgspec.Raw:
    return _texts_in(*path[:-1])[path[-1]]


@cache
def schema(*path: str) -> Any:
    """Return a part of the BIDS schema, such as `"objects", "entities"`. Only that is parsed."""
    return msgspec.json.decode(_text_of(*path))


@cache
def metadata_keys() -> frozenset[str]:
    """Return every key that BIDS defines for a JSON file."""
    fields = msgspec.json.decode(_text_of("objects", "metadata"), type=dict[str, _Named])
    return PROPOSED_KEYS | {field.name for field in fields.values()}


@cache
def entity_order() -> tuple[str, ...]:
    """Return the entities in the order that they have in a file's name: sub, ses and so on."""
    entities = schema("objects", "entities")
    return tuple(entities[name]["name"] for name in schema("rules", "entities"))


@cache
def index_entities() -> frozenset[str]:
    """Return the entities whose labels must be numbers, such as `run`."""
    entities = schema("objects", "entities").values()
    return frozenset(entity["name"] for entity in entities if entity["format"] == "index")


@cache
def suffixes() -> frozenset[str]:
    """Return every suffix that BIDS defines, such as `eeg`."""
    released = (suffix["value"] for suffix in schema("objects", "suffixes").values())
    return frozenset({*released, *MICROELECTRODES, "probes"})


@cache
def extensions() -> frozenset[str]:
    """Return every extension that BIDS defines for a file or a folder, such as `.nii.gz`."""
    values = (item["value"].rstrip("/") for item in schema("objects", "extensions").values())
    return frozenset(value for value in values if value[1:2].isalnum())


@cache
def datatypes() -> Container[str | None]:
    """Return the names of the folders that hold recordings, such as eeg and anat."""
    return {*schema("objects", "datatypes"), *MICROELECTRODES}


@cache
def extensions_by_suffix() -> dict[str, set[str]]:
    """Return the extensions that BIDS allows for each suffix, in raw data or in derivatives."""
    extensions = {suffix: set(PROPOSED_EXTENSIONS) for suffix in MICROELECTRODES}
    files = schema("rules", "files")
    for rules in (*files["raw"].values(), *files["deriv"].values()):
        for rule in rules.values():
            for suffix in rule.get("suffixes", ()):
                extensions.setdefault(suffix, set()).update(rule.get("extensions", ()))
    return extensions


def _is_required(need: str | dict[str, Any]) -> bool:
    """Say whether the schema requires a key or a column. It gives a level alone, or with notes."""
    level = need if isinstance(need, str) else need["level"]
    return level == "required"


def _column_name(key: str) -> str:
    name: str = schema("objects", "columns", key)["name"]
    return name


def _table_rules(suffix: str, datatype: str | None) -> list[dict[str, Any]]:
    """Return the schema's rules for the tables with a suffix, in one datatype or in all."""
    matching = []
    for group, rules in schema("rules", "tabular_data").items():
        if datatype not in (None, group):
            continue
        for title, rule in rules.items():
            if title.lower().endswith(suffix) and "Physio" not in title:
                matching.append(rule)
    return matching


def required_columns(suffix: str, datatype: str) -> list[str]:
    """Return the columns that a table must have. A datatype without such tables follows EEG."""
    if datatype in MICROELECTRODES:
        return list(PROPOSED_COLUMNS[suffix])
    rules = _table_rules(suffix, datatype) or _table_rules(suffix, "eeg")
    columns = rules[0].get("columns", {})
    return [_column_name(key) for key, need in columns.items() if _is_required(need)]


@cache
def defined_columns(suffix: str, datatype: str | None = None) -> frozenset[str]:
    """Return the columns that BIDS defines for a table, in one datatype or in any."""
    names: set[str] = set()
    if datatype in MICROELECTRODES:
        return defined_columns(suffix)
    if datatype is None:
        names.update(PROPOSED_COLUMNS.get(suffix, ()))
    for rule in _table_rules(suffix, datatype):
        names.update(map(_column_name, rule.get("columns", ())))
    return frozenset(names)


def required_keys(datatype: str, suffix: str) -> list[str]:
    """Return the sidecar keys that every recording of this kind must have."""
    certain = {f'datatype == "{datatype}"', f'suffix == "{suffix}"', '"task" in entities'}
    names = []
    for rule in schema("rules", "sidecars").get(datatype, {}).values():
        if "selectors" not in rule or not certain.issuperset(rule["selectors"]):
            continue
        for key, need in rule["fields"].items():
            if _is_required(need):
                names.append(schema("objects", "metadata", key)["name"])
    return names


def allowed_values(key: str) -> list[str]:
    """Return the values that BIDS lists for a sidecar key, if it lists any."""
    if key not in _texts_in("objects", "metadata"):
        return []
    return list(schema("objects", "metadata", key).get("enum", ()))


@cache
def shape(suffix: str) -> TableSpec:
    """Return what the parser needs to know of a table: its key, known and numeric columns."""
    known = defined_columns(suffix)
    if suffix == "events":
        return TableSpec(
            KEY_COLUMNS[suffix], known | {"value", "sample"}, frozenset({"onset", "duration"})
        )
    return TableSpec(KEY_COLUMNS.get(suffix, "name"), known, NUMERIC & known)


def by_column(dictionary: dict[str, Any], suffix: str) -> dict[str, Any]:
    """Return a data dictionary under the keys that the parser gives its table's columns."""
    return by_key(dictionary, shape(suffix))
