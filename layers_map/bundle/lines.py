"""The lines of a bundle's record files: found without being parsed, and parsed one at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from layers_map import jsontext
from layers_map.bundle.snapshot import Snapshot, blocks_on_disk
from layers_map.errors import InputError
from layers_map.mapping.wire import Wire
from layers_map.model.keys import nsid_of
from layers_map.patterns import lazy_pattern
from layers_map.schema.line_check import check_line, decode_line
from layers_map.structs import AnnotationLayer, Media, Record

MAX_LINE_BYTES = 64 * 2**20
BOM = b"\xef\xbb\xbf"
LEADING_URI = lazy_pattern(rb'\{\s*"uri"\s*:\s*"(at://[!#-\[\]-~]+)"')
# A reference to a channel or a stream in the continuation of a record that was split.
INTO_PART = lazy_pattern(rb'"recordRef":\s*"[^"]+~part\d+",\s*"objectId"')
Typed = TypeVar("Typed", bound=Record)


class Line(NamedTuple):
    """Where one line of a bundle stands. `offset` and `length` count bytes."""

    file: Path
    number: int
    offset: int
    length: int
    private: bool
    snapshot: Snapshot | None = None  # where it is read from, if not from the file on disk

    def __str__(self) -> str:
        return f"{self.file}, line {self.number}"

    def read(self) -> bytes:
        """Return the line's text."""
        if self.snapshot:
            return self.snapshot.read(self.file, self.offset, self.length)
        try:
            with open(self.file, "rb", buffering=0) as file:
                file.seek(self.offset)
                return file.read(self.length)
        except OSError as error:
            raise InputError(f"{self.file}: {error.strerror}") from None


def scan(
    file: Path, *, private: bool = False, snapshot: Snapshot | None = None
) -> Iterator[tuple[Line, bytes]]:
    """Yield the place and the text of each line of a file that is not blank."""
    offset = 0
    try:
        blocks = snapshot.blocks(file) if snapshot else blocks_on_disk(file)
        for number, text in enumerate(_lines_in(blocks), 1):
            if len(text) >= MAX_LINE_BYTES:
                raise InputError(f"{file}, line {number}: longer than 64 MiB")
            skip = len(BOM) if number == 1 and text.startswith(BOM) else 0
            if not text.isspace():
                line = Line(file, number, offset + skip, len(text) - skip, private, snapshot)
                yield line, text[skip:]
            offset += len(text)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}") from None


def _lines_in(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield each line, and stop within one that is too long. `readline` takes thrice the time."""
    unfinished = b""
    for block in blocks:
        start = 0
        while end := block.find(b"\n", start) + 1:
            yield unfinished + block[start:end]
            unfinished, start = b"", end
        unfinished += block[start:]
        if len(unfinished) >= MAX_LINE_BYTES:
            break
    if unfinished:
        yield unfinished


def uri_in(line: Line, text: bytes) -> str:
    """Return a line's URI. The line is parsed only if the URI does not stand at its start."""
    match = LEADING_URI.match(text)
    return match[1].decode() if match else str(_checked(line, text)["uri"])


def _check(line: Line, text: bytes) -> None:
    valid_lines = line.snapshot.valid_lines if line.snapshot else set()
    if (line.file, line.offset) in valid_lines:
        return
    if problems := check_line(text):
        place, problem = problems[0]
        more = f" (and {len(problems) - 1} more: run validate)" if problems[1:] else ""
        where = f"{line}: {place}" if place else str(line)
        raise InputError(f"{where}: {problem}{more}")
    valid_lines.add((line.file, line.offset))


def _checked(line: Line, text: bytes) -> Wire:
    _check(line, text)
    whole: Wire = jsontext.parse(text)
    return whole


def parse(line: Line, text: bytes, uri: str) -> Wire:
    """Return a line's record as JSON. Refuse one that does not pass its lexicon."""
    whole = _checked(line, text)
    if whole["uri"] != uri:
        raise InputError(f"{line}: the line has more than one uri")
    if whole["value"]["$type"] != nsid_of(uri):
        raise InputError(f"{line}: the URI is not that of a {whole['value']['$type']}")
    record: Wire = whole["value"]
    return record


class _Entry(msgspec.Struct, Generic[Typed]):
    uri: str
    value: Typed


class _LayerHead(AnnotationLayer, kw_only=True, tag_field="$type", tag=AnnotationLayer.NSID):
    """A layer whose annotations are skipped, and not parsed."""

    annotations: msgspec.Raw = msgspec.Raw()  # type: ignore[assignment]


class _MediumHead(Media, kw_only=True, tag_field="$type", tag=Media.NSID):
    """A medium whose signal, with all its channels, is skipped."""

    signal: msgspec.Raw = msgspec.Raw()  # type: ignore[assignment]


@cache
def _decoder(kind: type[Typed]) -> msgspec.json.Decoder[_Entry[Typed]]:
    return msgspec.json.Decoder(_Entry[kind])  # type: ignore[valid-type]


def decode(kind: type[Typed], line: Line, text: bytes, uri: str) -> Typed:
    """Return a line's record as a Struct. It passes its lexicon."""
    _check(line, text)
    with suppress(msgspec.ValidationError):
        entry = _decoder(kind).decode(text)
        if entry.uri == uri:
            record: Typed = entry.value
            return record
    # `parse` allows a repeated key, and names a line that is not what its URI says.
    return msgspec.convert(parse(line, text, uri), kind)


def decode_to_read(kind: type[Typed], line: Line, text: bytes, uri: str) -> Typed:
    """Do what `decode` does in one pass, for a record that is neither kept, changed nor compared.

    Its Structs may be of other classes with the same fields. An absent list is an empty tuple.
    """
    decoded = decode_line(text, lean=True)
    if decoded and decoded.uri == uri and isinstance(decoded.record, kind):
        return decoded.record
    return decode(kind, line, text, uri)  # This names what is wrong.


def refers_into_a_part(text: bytes, uri: str) -> bool:
    """Say whether the line of this URI may refer to an object in a continuation of a record."""
    # One character is found much faster than a pattern. The line's own URI may have the first.
    has_tilde = text.rfind(b"~") > (text.find(b"~") if "~" in uri else -1)
    return has_tilde and INTO_PART.search(text) is not None


def decode_layer_head(text: bytes) -> AnnotationLayer | None:
    """Return a layer without its annotations, or None if the line needs a closer look.

    The line is checked against its lexicon only when its annotations are read.
    """
    try:
        head = _decoder(_LayerHead).decode(text).value
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    if not head.expression:
        return None
    fields: dict[str, Any] = msgspec.structs.asdict(head)
    fields["annotations"] = []
    return AnnotationLayer(**fields)


def decode_medium_head(text: bytes) -> Media | None:
    """Return a medium without its signal, unchecked, or None if the line needs a closer look."""
    try:
        head = _decoder(_MediumHead).decode(text).value
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    fields: dict[str, Any] = msgspec.structs.asdict(head)
    fields["signal"] = None
    return Media(**fields)
