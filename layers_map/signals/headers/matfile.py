"""Chosen numbers, strings and structs from a level 5 MAT-file.

scipy's loadmat crashes the process on some damaged files, and cannot reach one field of a struct
without loading the samples beside it.
"""

import math
import struct
import zlib
from collections.abc import Mapping
from typing import Any, BinaryIO

from layers_map.signals.headers.fields import MAX_CHANNELS, decode, take, text, unpack

Wanted = Mapping[str, "Wanted"]  # names, each with the fields wanted if it is a struct

_HEADER_BYTES = 128
_BLOCK_BYTES = 1024 * 1024  # also the most that one wanted value may hold
_COMPRESSED = 15
_STRUCT_CLASS, _CHAR_CLASS, _NUMBER_CLASSES = 2, 4, range(6, 16)
_NUMBER_CODES = {1: "b", 2: "B", 3: "h", 4: "H", 5: "i", 6: "I", 7: "f", 9: "d", 12: "q", 13: "Q"}
_WIDE_TEXT = {4: "utf-16", 17: "utf-16", 18: "utf-32"}


class _Variable:
    """A variable's bytes, read forwards. What `position` is moved past is never kept."""

    def __init__(self, file: BinaryIO, order: str, compressed: bool) -> None:
        self.order = order
        self.position = 0
        self._file = file
        self._start = file.tell()
        self._inflater = zlib.decompressobj() if compressed else None
        self._inflated = 0

    def read(self, count: int) -> bytes:
        first, self.position = self.position, self.position + count
        if count > _BLOCK_BYTES or first < self._inflated:
            raise ValueError("a variable is damaged")
        if self._inflater is None:
            self._file.seek(self._start + first)
            return take(self._file, count)
        content = b""
        while self._inflated < self.position:
            packed = self._inflater.unconsumed_tail or self._file.read(16 * 1024)
            most = min(self.position - self._inflated, _BLOCK_BYTES)
            block = self._inflater.decompress(packed, most)
            if not block and (self._inflater.eof or not packed):
                raise ValueError("the file is truncated")
            content += block[max(first - self._inflated, 0) :]
            self._inflated += len(block)
        return content

    def integer(self) -> int:
        return int(struct.unpack(self.order + "I", self.read(4))[0])

    def element(self) -> tuple[int, bytes]:
        """The type and the data of the next element."""
        kind = self.integer()
        if kind >> 16:  # up to four bytes of data share the tag
            return kind & 0xFFFF, self.read(4)[: kind >> 16]
        content = self.read(self.integer())
        self.position += -len(content) % 8
        return kind, content

    def numbers(self, *, whole: bool = True) -> list[Any]:
        """The next element's, of which there is at least one."""
        kind, content = self.element()
        code = self.order + _NUMBER_CODES.get(kind, "x")
        is_wrong = code[1] in ("xfd" if whole else "x")
        if is_wrong or not content or len(content) % struct.calcsize(code):
            raise ValueError("a variable is damaged")
        return [value for (value,) in struct.iter_unpack(code, content)]


def load(file: BinaryIO, wanted: Wanted) -> dict[str, Any]:
    """The wanted variables: an array's first number, a string, or a dict per struct element."""
    end = file.seek(0, 2)
    file.seek(_HEADER_BYTES - 2)
    order = "<" if file.read(2) == b"IM" else ">"
    found: dict[str, Any] = {}
    position = _HEADER_BYTES
    while position + 8 <= end:
        file.seek(position)
        kind, size = unpack(file, order + "II")
        if kind != _COMPRESSED:
            file.seek(position)
        position += 8 + size
        if not size or position > end:
            raise ValueError("the file is truncated")
        _matrix(_Variable(file, order, kind == _COMPRESSED), wanted, found)
    return found


def _matrix(source: _Variable, wanted: Wanted, found: dict[str, Any], field: str = "") -> None:
    """Add the next array to `found` if it is wanted, and move past it."""
    source.integer()
    size = source.integer()
    end = source.position + size
    if size and (not field or field in wanted):
        kind = source.numbers()[0] & 0xFF
        if kind in (_STRUCT_CLASS, _CHAR_CLASS) or kind in _NUMBER_CLASSES:
            count = math.prod(source.numbers()[:32])
            own_name = text(source.element()[1])
            name = field or own_name
            if name in wanted and count > 0:
                found[name] = _value(source, kind, count, wanted[name])
    source.position = end


def _value(source: _Variable, kind: int, count: int, wanted: Wanted) -> Any:
    if kind in _NUMBER_CLASSES:
        return source.numbers(whole=False)[0]
    if kind == _CHAR_CLASS:
        code, content = source.element()
        if code not in _WIDE_TEXT:
            return decode(content)
        return content.decode(_WIDE_TEXT[code] + ("le" if source.order == "<" else "be"), "replace")
    if count > MAX_CHANNELS:
        raise ValueError(f"a struct has more than {MAX_CHANNELS:,} elements")
    width = source.numbers()[0]
    packed = source.element()[1]
    names = [text(packed[start : start + width]) for start in range(0, len(packed), max(width, 1))]
    rows: list[dict[str, Any]] = [{} for _ in range(count)]
    for row in rows:
        for name in names:
            _matrix(source, wanted, row, name)
    return rows
