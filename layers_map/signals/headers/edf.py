"""EDF, EDF+ and BDF (https://www.edfplus.info/specs). The patient fields are never decoded."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from layers_map.signals.headers.fields import number, take, text, whole
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_BLOCK = 256  # bytes of the general header, and of each signal's
_ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
_CONTINUITY = {b"DF+C": "continuous", b"DF+D": "discontinuous"}
# EDF+ labels start with the signal's type, as in "EEG Fpz-Cz".
_TYPES = frozenset({"EEG", "ECG", "EOG", "EMG", "RESP", "TEMP", "SEEG", "ECOG"})


class _Layout(NamedTuple):
    general: bytes
    signals: list[tuple[str, str, int]]  # label, unit, and samples in a data record
    sample_bytes: int
    record_bytes: int
    start: int  # of the first data record
    data_bytes: int


def _layout(file: BinaryIO) -> _Layout:
    file.seek(0)
    general = take(file, _BLOCK)
    is_bdf = general[:8] == b"\xffBIOSEMI"
    if not is_bdf and text(general[:8]) != "0":
        raise ValueError("it is not an EDF or BDF file")
    count = whole(text(general[252:256]), "the number of signals", 1)
    fields = take(file, _BLOCK * count)

    def column(offset: int, width: int) -> list[str]:
        starts = range(offset * count, (offset + width) * count, width)
        return [text(fields[start : start + width]) for start in starts]

    lengths = [whole(cell, "a signal's number of samples") for cell in column(216, 8)]
    if not any(lengths):
        raise ValueError("its data records hold no samples")
    signals = list(zip(column(0, 16), column(96, 8), lengths, strict=True))
    width, start = 3 if is_bdf else 2, file.tell()
    return _Layout(general, signals, width, sum(lengths) * width, start, file.seek(0, 2) - start)


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        if file.read(11) == b"SR_RESEARCH":  # EyeLink's closed format has the same extension
            return Header("edf-eyelink")
        general, signals, sample_bytes, record_bytes, _, data_bytes = _layout(file)
    records, assumed = _records(general, data_bytes, record_bytes)
    seconds = number(text(general[244:252]), "the duration of a data record")
    lengths = {length for _, _, length in signals}
    rates: dict[int, Fraction] = {n: n / seconds for n in lengths if n and seconds > 0}
    ordinary = [row for row in signals if row[0] not in _ANNOTATIONS]
    longest = max((length for _, _, length in ordinary), default=0)
    continuity = _CONTINUITY.get(general[193:197])
    return Header(
        "bdf" if sample_bytes == 3 else "edf-plus" if continuity else "edf",
        rate=rates.get(longest),
        samples=records * longest or None,
        channels=tuple(
            HeaderChannel(label, unit or None, _type(label), rates.get(length))
            for label, unit, length in ordinary
        ),
        recording_type=continuity,
        bit_depth=8 * sample_bytes,
        assumed=assumed,
    )


def annotation_bytes(file: BinaryIO) -> Iterator[bytes]:
    """What each data record holds in its annotation signals, if the file has any."""
    _, signals, sample_bytes, record_bytes, start, data_bytes = _layout(file)
    sizes = [length * sample_bytes for _, _, length in signals]
    places = zip(signals, accumulate(sizes, initial=start), sizes, strict=False)
    wanted = [(at, size) for (label, _, _), at, size in places if label in _ANNOTATIONS]
    for record in range(data_bytes // record_bytes if wanted else 0):
        pieces = []
        for at, size in wanted:
            file.seek(at + record * record_bytes)
            pieces.append(file.read(size).rstrip(b"\0"))
        yield b"\0".join(pieces)


def _records(general: bytes, data_bytes: int, record_bytes: int) -> tuple[int, tuple[str, ...]]:
    stated = whole(text(general[236:244]), "the number of data records", -1)
    held = data_bytes // record_bytes
    if data_bytes and held < stated:
        raise ValueError(f"the file is truncated: it holds {held} of {stated} data records")
    if held and held != stated:  # -1, or a stale count, from a recorder that did not finish
        return held, (f"The header states {stated} data records; the file's size gives {held}.",)
    return held, ()


def _type(label: str) -> str | None:
    first, space, _ = label.upper().partition(" ")
    return first if space and first in _TYPES else None
