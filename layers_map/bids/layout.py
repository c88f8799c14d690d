"""How records say where each value stood, so that an export can put it back.

A fingerprint is kept for what several recordings share. It tells an edited copy from the rest.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any
from zlib import crc32

from layers_map.errors import InputError
from layers_map.mapping.features import from_text
from layers_map.mapping.privacy import FORM, IDENTIFYING, Hidden, Withheld
from layers_map.mapping.rows import Column, Columns
from layers_map.mapping.units import EXACT, decimal
from layers_map.sources.tables import Shape, Table, column_keys, tsv_bytes

RESIDUE = "bids."
SIDECARS = "source.sidecars"  # file -> key -> fingerprint; the file "" holds implied values
CHANNELS = "source.channels"
SENSORS = "source.sensors"
FRAME = "source.coordsystem"
FRAME_RESIDUE = "bids:coordsystem#"
EVENTS = "source.table"
FILES = "source.files"
ABSENT = "source.absent"
SCREEN = "source.screen"
MOTION_FRAME = "source.motionFrame"
OWN_TASK = "source.ownTask"
TASK = "source.task"  # the fingerprint of a session's task, which its runs hold too
START = "source.start"  # the table that gave a session's start
SYNC = "source.sync"
Layout = dict[str, Any]
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def _whole_floats(text: str) -> int | float:
    number = float(text)
    return int(number) if number.is_integer() else number


def fingerprint(value: Any) -> str:
    """Equal for values that differ only in key order or in how a number is spelt."""
    is_plain = type(value) in (str, int)
    plain = value if is_plain else json.loads(json.dumps(value), parse_float=_whole_floats)
    return f"{crc32(_sorted_json(plain).encode()):08x}"


def table_fingerprint(columns: Columns) -> str:
    def plain(text: str | None) -> str | None:
        return text if (number := decimal(text)) is None else str(number.normalize(EXACT) + 0)

    filled = {key: cells for key, cells in columns.items() if any(cells)}
    spelt = {text: plain(text) for cells in filled.values() for text in set(cells)}
    return fingerprint({key: [spelt[text] for text in cells] for key, cells in filled.items()})


def layout_in(features: Mapping[str, str], key: str) -> Layout:
    found = from_text(features[key]) if key in features else {}
    if not isinstance(found, dict):
        raise InputError(f"the feature {key} is damaged: it must be a JSON object")
    return found


def header_layout(table: Table, shape: Shape, public: Iterable[str]) -> tuple[Layout, list[Hidden]]:
    """The public header, and what else it takes to write the table as it was."""
    shown = set(public)
    is_bids = shape.key in table.header  # otherwise its spelling is a slip, not a choice
    names = zip(table.columns, table.header, strict=True)
    header = [name if is_bids or "#" in key else key for key, name in names if key in shown]
    hidden: list[Hidden] = [] if header == table.header else [(("header",), FORM, table.header)]
    if table.title:
        hidden.append((("title", "above the header"), IDENTIFYING, table.title))
    return {"columns": header} | ({"literal": True} if table.literal else {}), hidden


def render_table(
    columns: Columns, count: int, layout: Layout, shape: Shape, withheld: Iterable[Withheld] = ()
) -> bytes:
    """The file: its own columns in their order and spelling, then any that an edit added."""
    whole = next((w.value for w in withheld if w.reason == FORM and w.at == ("header",)), None)
    header = [str(name) for name in whole or layout.get("columns", ())]
    keys = column_keys(header, shape)
    added = [key for key, cells in columns.items() if key not in keys and any(cells)]
    unknown: Column = [None] * count
    cells = (columns.get(key, unknown) for key in (*keys, *added))
    return tsv_bytes([*header, *added], cells, literal=bool(layout.get("literal")))
