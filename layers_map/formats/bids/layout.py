"""The features in which records say where each value stood, so that an export can put it back.

A layout is the JSON in such a feature. Where several recordings share a value, each has its
fingerprint, by which an export tells an edited copy from the rest.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, repeat
from typing import Annotated, Any, Literal, TypedDict
from zlib import crc32

import msgspec

from layers_map import jsontext
from layers_map.bundle.pins import BIDS_TABLE, PATH
from layers_map.errors import InputError
from layers_map.mapping.features import from_text, shaped
from layers_map.mapping.rows import Column, Columns
from layers_map.mapping.units import EXACT, decimal
from layers_map.privacy.withheld import FORM, Withheld
from layers_map.sources.tables import TableSpec, TextTable, column_keys, tsv_bytes

# The starts of the keys of features that hold a source's value.
RESIDUE = "bids."  # a key of a sidecar or of dataset_description.json
FRAME_RESIDUE = "bids:coordsystem#"  # a key of coordsystem.json

# The features that hold a layout.
SIDECARS = "source.sidecars"  # each sidecar's path, with the fingerprints of the keys that it gave
CHANNELS = "source.channels"
SENSORS = "source.sensors"
FRAME = "source.coordsystem"
EVENTS = BIDS_TABLE
FILES = "source.files"  # see `unmapped`
SCREEN = "source.screen"  # the events.json that gave the session's screen
MOTION_FRAME = "source.motionFrame"  # the channels.json that gave a motion recording's axes
SYNC = "source.sync"  # the key that gave an offset, and the stream that it counts from

# The features that hold one fact.
ABSENT = "source.absent"  # an events table whose annexed content was not there
OWN_TASK = "source.ownTask"  # this medium's task is not its run's
TASK = "source.task"  # the fingerprint of a session's task, which its runs hold too
START = "source.start"  # the table that gave a session's start
LINKS = "source.links"  # a fingerprint of each link, as in IntendedFor, that led to a medium
SHARED_EVENTS = "source.sharedEvents"  # the events table that a recording inherits

IMPLIED = ""  # in SIDECARS, the path of the values that no sidecar states
NOT_A_TIME = "other"  # as a unit: the column gives no anchor
# The places in a table of withheld values that are in no row.
HEADER = ("header",)
FOOTER = ("footer", "below the table")

FileLayout = dict[str, Any]
Positive = Annotated[int, msgspec.Meta(gt=0)]


# The shapes that layouts are checked against on export, since anybody may have edited them.


class _Stated(TypedDict, total=False):
    path: str
    fingerprint: str


class _Header(_Stated, total=False):
    columns: list[str]
    literal: bool


class _Table(_Header, total=False):
    units: dict[str, str]
    spelling: dict[str, dict[str, str]]
    swapped: bool | list[str]


class _Events(_Header, total=False):
    units: dict[Literal["onset", "duration"], Literal["s", "ms", "us", "ns", "samples", "other"]]
    rate: tuple[Positive, Positive]  # of samples, in Hz, as a fraction
    delimiter: Any
    zero: int  # the onset of the recording's first sample, in nanoseconds


class _Held(_Table, total=False):
    rows: list[int]
    typed: dict[str, str]  # the column, such as `hand`, that stands for a rule's key
    own: bool  # the record's typed fields complete it


class _Frame(_Stated, total=False):
    points: Literal["AnatomicalLandmark", "Fiducials"]
    unit: Any
    inherited: dict[str, str]  # key -> fingerprint


SHAPES: dict[str, Any] = {
    SIDECARS: dict[str, dict[str, str]],
    FILES: dict[str, _Held],
    EVENTS: _Events,
    CHANNELS: _Table,
    SENSORS: _Table,
    FRAME: _Frame,
    SCREEN: _Stated,
    MOTION_FRAME: _Stated,
    SYNC: dict[str, str],
}


def _whole_floats(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def fingerprint(value: Any) -> str:
    """Return a checksum that ignores the order of a JSON value's keys and how numbers are spelt."""
    return _fingerprint_of_json(jsontext.exact(value))


@lru_cache(maxsize=1024)
def _fingerprint_of_json(text: bytes) -> str:
    return _checksum(jsontext.parse_loosely(text, parse_float=_whole_floats))


def _checksum(value: Any) -> str:
    return f"{crc32(jsontext.sorted_keys(value).encode()):08x}"


@lru_cache(maxsize=8192)
def _plain_cell(text: str | None) -> str | None:
    """Return a cell, with a number in its shortest spelling."""
    number = decimal(text)
    if number is None:
        return text
    return str(number.normalize(EXACT) + 0)  # Adding 0 turns -0 into 0.


def table_fingerprint(columns: Columns) -> str:
    """Return a checksum of a table that ignores empty columns and how numbers are spelt."""
    plain_columns = {}
    for key, cells in columns.items():
        if any(cells):
            plain_cells = {text: _plain_cell(text) for text in set(cells)}
            plain_columns[key] = list(map(plain_cells.__getitem__, cells))
    return _checksum(plain_columns)


def is_unedited(table: FileLayout, columns: Columns) -> bool:
    """Say whether a table that recordings share still has the public cells of its source."""
    return "fingerprint" in table and table["fingerprint"] == table_fingerprint(columns)


def layout_in(features: Mapping[str, str], key: str, place: str) -> FileLayout:
    """Return the layout in the feature `key`, or an empty one. `place` names the record."""
    if key not in features:
        return {}
    what = f"{place}: the feature {key}"
    checked: FileLayout = shaped(from_text(features[key]), SHAPES[key], what)
    return checked


def path_in(stated: Mapping[str, Any], place: str, key: str = PATH) -> str:
    """Return the path in a record's features or in a layout. `place` names the record."""
    if key not in stated:
        raise InputError(f"{place}: the record came from BIDS, but has lost its {key}")
    return str(stated[key])


def header_layout(table: TextTable, shape: TableSpec, public_keys: Iterable[str]) -> FileLayout:
    """Return the layout of a table: the names of its public columns, and how it is quoted."""
    public = set(public_keys)
    # A header that misspells even the key column is a slip, and is written as BIDS spells it.
    keeps_spelling = shape.key in table.header
    header = []
    for key, spelling in zip(table.columns, table.header, strict=True):
        if key in public:
            is_numbered = "#" in key  # as the key of a repeated column is
            header.append(spelling if keeps_spelling or is_numbered else key)
    if table.literal:
        return {"columns": header, "literal": True}
    return {"columns": header}


def render_table(
    columns: Columns,
    count: int,
    layout: FileLayout,
    shape: TableSpec,
    withheld: Iterable[Withheld] = (),
) -> bytes:
    """Return a TSV file of `count` rows: the source's columns as it had them, then any new ones."""
    header = layout.get("columns", [])
    footer = []
    for item in withheld:
        if item.reason == FORM and item.at == HEADER:
            header = item.shaped(list[str])
        elif item.at == FOOTER:
            footer = item.shaped(list[str | None])
    keys = column_keys(header, shape)
    added = [key for key, cells in columns.items() if key not in keys and any(cells)]
    unknown: Column = [None] * count
    ordered = [columns.get(key, unknown) for key in (*keys, *added)]
    if footer:
        last_cells = chain(footer, repeat(None))
        ordered = [[*cells, last] for cells, last in zip(ordered, last_cells, strict=False)]
    return tsv_bytes([*header, *added], ordered, literal=bool(layout.get("literal")))
