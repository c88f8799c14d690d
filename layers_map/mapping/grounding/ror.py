"""The organisations of a ROR data dump in schema 2: its zip file, or the CSV or JSON in it."""

import csv
import io
import re
import zipfile
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO

import msgspec

from layers_map.errors import InputError
from layers_map.mapping.grounding.tables import Table, Term

MAX_BYTES = 2**30  # of the unpacked table, which is in memory whole if it is JSON
DISPLAY = "names.types.ror_display"
# In the CSV, a name follows its language, and "; " parts the names.
LANGUAGE = re.compile(r"(?:^|; ?)(?:[a-z]{2}|no_lang_code): ")
# zipfile raises RuntimeError for a password or a method of compression that it lacks.
DAMAGE = (
    *(ValueError, KeyError, csv.Error, msgspec.MsgspecError),
    *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
)


class _Name(msgspec.Struct):
    value: str
    types: list[str]


class _Organisation(msgspec.Struct):
    id: str
    status: str
    names: list[_Name]


def _term(address: str, status: str, name: str, others: list[str]) -> Iterator[Term]:
    """Every name is a synonym, so that one shared with another organisation matches neither."""
    if status != "withdrawn":
        yield Term(address.rpartition("/")[2], name, [name, *others])


def _from_json(file: IO[bytes]) -> Iterator[Term]:
    text = file.read().removeprefix(BOM_UTF8)
    for one in msgspec.json.decode(text, type=list[_Organisation]):
        names = sorted(one.names, key=lambda name: "ror_display" not in name.types)
        full = [name.value for name in names if name.types != ["acronym"]]
        yield from _term(one.id, one.status, full[0], full[1:]) if full else ()


def _from_csv(file: IO[bytes]) -> Iterator[Term]:
    for row in csv.DictReader(io.TextIOWrapper(file, "utf-8-sig", newline=""), restval=""):
        cells = (row["names.types.label"], row["names.types.alias"])
        others = [name for cell in cells for name in LANGUAGE.split(cell) if name]
        yield from _term(row["id"], row["status"], row[DISPLAY], others)


def _from_table(file: IO[bytes], name: str, size: int) -> Iterator[Term]:
    if size > MAX_BYTES:
        raise InputError(f"settings: groundings.ror_dump: {name} is larger than 1 GiB")
    return (_from_csv if name.lower().endswith(".csv") else _from_json)(file)


def _terms(path: Path) -> Iterator[Term]:
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            yield from _from_table(file, path.name, path.stat().st_size)
        return
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith((".csv", ".json")) and "/._" not in n]
        # Releases of 2024 and 2025 hold both schemas. The CSV is a tenth of the JSON's size.
        best = max(names, key=lambda name: ("schema_v2" in name, name.endswith(".csv")))
        with archive.open(best) as member:
            yield from _from_table(member, best, archive.getinfo(best).file_size)


@lru_cache(maxsize=1)
def _table(path: Path, _size: int, _changed: int) -> Table:
    return Table(_terms(path), names_win=False)


def ror_table(location: str) -> Table:
    path = Path(location).expanduser().absolute()
    try:
        status = path.stat()
        return _table(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise InputError(f"settings: groundings.ror_dump: {path}: {error.strerror}") from None
    except DAMAGE:
        raise InputError(
            f"settings: groundings.ror_dump: {path} is damaged, or is not a ROR data dump "
            "in schema 2 (release 1.45 or later)"
        ) from None
