"""One FIF file, a chain of tags in nested blocks.

MNE would follow the later parts of a split recording, and load every sample of a stream.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import BinaryIO

from layers_map.signals.headers.fields import take, text, unpack
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_FILE_ID, _BLOCK_START, _BLOCK_END = 100, 104, 105
_RATE, _CHANNEL, _LONG_NAME, _BUFFER, _SKIP = 201, 203, 258, 300, 301
_EPOCHS, _MATRIX = 302, 1 << 30
_EPOCH_BLOCKS = (373, 122)  # the second is that of MNE before 0.11
_INFO_BLOCK, _CHANNEL_BLOCK = 101, 113
_RAW_BLOCKS = (102, 112, 119)  # raw, continuous, and recorded with active shielding
_SAMPLE_BYTES = {2: 2, 3: 4, 4: 4, 5: 8, 16: 2, 20: 8, 21: 16}  # by a tag's type
_UNITS = {107: "V", 112: "T", 201: "T/m"}
_PREFIXES = {0: "", -3: "m", -6: "µ", -9: "n", -12: "p", -15: "f"}
_MEG = 1
_TYPES = {
    2: "EEG",
    3: "TRIG",
    202: "EOG",
    302: "EMG",
    402: "ECG",
    502: "MISC",
    602: "RESP",
    802: "SEEG",
    803: "DBS",
    902: "ECOG",
}
_COILS = {
    **dict.fromkeys((3011, 3012, 3013, 3014, 3015), "MEGGRADPLANAR"),
    **dict.fromkeys((3021, 3022, 3023, 3024, 3025, 4001), "MEGMAG"),
    **dict.fromkeys((4002, 5001, 6001), "MEGGRADAXIAL"),
}


def read(tree: Tree, path: str) -> Header:
    rate = None
    rows: list[tuple[str, str | None, str | None]] = []
    long_names: list[str] = []
    values = skipped = epochs = 0
    with tree.open(path) as file:
        for block, kind, code, size in _tags(file):
            if block == _INFO_BLOCK and kind == _RATE:
                (stored,) = unpack(file, ">f")
                rate = Fraction(stored) if 0 < stored < math.inf else None
            elif block == _INFO_BLOCK and kind == _CHANNEL:
                rows.append(_channel(file))
            elif block == _CHANNEL_BLOCK and kind == _LONG_NAME:
                long_names.append(text(take(file, size)))
            elif block in _RAW_BLOCKS and kind == _SKIP and values:  # a first skip moves the start
                skipped += max(unpack(file, ">i")[0], 0)
            elif block in _RAW_BLOCKS and kind == _BUFFER:
                if code not in _SAMPLE_BYTES:
                    raise ValueError(f"its samples are of the unknown type {code}")
                values += (1 + skipped) * (size // _SAMPLE_BYTES[code])
                skipped = 0
            elif block in _EPOCH_BLOCKS and kind == _EPOCHS:
                epochs, values = _epochs(file, code, size)
    if len(long_names) == len(rows):
        rows = [(name, *row[1:]) for name, row in zip(long_names, rows, strict=True)]
    return Header(
        "fif",
        rate=rate,
        samples=(values // len(rows) or None) if rows else None,
        channels=tuple(HeaderChannel(*row, rate) for row in rows),
        recording_type="epoched" if epochs else "continuous" if values else None,
        epochs=epochs or None,
    )


def _epochs(file: BinaryIO, code: int, size: int) -> tuple[int, int]:
    """How many epochs and values a matrix holds. Its dimensions follow its values."""
    file.seek(max(size - 16, 0), 1)
    *shape, rank = unpack(file, ">4i")
    values = math.prod(shape)
    if rank != 3 or min(shape) < 0 or values * _SAMPLE_BYTES.get(code ^ _MATRIX, 0) != size - 16:
        raise ValueError("its epochs are damaged")
    return shape[2], values


def _tags(file: BinaryIO) -> Iterator[tuple[int, int, int, int]]:
    """Each tag's block, kind, type and size, with the file at the start of its data."""
    end = file.seek(0, 2)
    file.seek(0)
    if file.read(4) != _FILE_ID.to_bytes(4, "big"):
        raise ValueError("it is not a FIF file")
    blocks = [0]
    position = 0
    jumps: set[int] = set()
    while 0 <= position < end:
        file.seek(position)
        kind, code, size, following = unpack(file, ">4i")
        if size < 0 or following in jumps:
            raise ValueError("its chain of tags is damaged")
        if position + 16 + size > end:
            raise ValueError("the file is truncated")
        if kind == _BLOCK_START:
            blocks.extend(unpack(file, ">i"))
        elif kind == _BLOCK_END and len(blocks) > 1:
            blocks.pop()
        else:
            yield blocks[-1], kind, code, size
        if following:
            jumps.add(following)
        position = following or position + 16 + size
    if position >= end and len(blocks) > 1:
        raise ValueError("the file is truncated")


def _channel(file: BinaryIO) -> tuple[str, str | None, str | None]:
    kind, coil, unit, power, name = unpack(file, ">8xi8xi48xii16s")
    spelt = _PREFIXES[power] + _UNITS[unit] if unit in _UNITS and power in _PREFIXES else None
    # The upper half of a coil type is CTF's compensation grade.
    return text(name), spelt, _COILS.get(coil & 0xFFFF) if kind == _MEG else _TYPES.get(kind)
