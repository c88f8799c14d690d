"""WAV, including the float, extensible and RF64 kinds that the `wave` module refuses."""

from fractions import Fraction

from layers_map.signals.headers.fields import take, unpack
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_MAX_CHUNKS = 1000
_UNKNOWN_LENGTH = 0xFFFFFFFF  # in a stream, and in RF64, whose ds64 chunk has the true one


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        start = take(file, 12)
        if start[:4] not in (b"RIFF", b"RIFX", b"RF64") or start[8:] != b"WAVE":
            raise ValueError("it is not a WAV file")
        order = ">" if start[:4] == b"RIFX" else "<"
        layout = long_length = None
        for _ in range(_MAX_CHUNKS):
            name, length = unpack(file, order + "4sI")
            body = file.tell()
            if name == b"data":
                break
            if name == b"fmt ":
                layout = unpack(file, order + "2xHI4xHH")
            elif name == b"ds64":
                (long_length,) = unpack(file, "<8xQ")
            file.seek(body + length + length % 2)
        held = file.seek(0, 2) - body
    if name != b"data" or layout is None or not all(layout[:3]):
        raise ValueError("it lacks a valid format chunk or a data chunk")
    if length == _UNKNOWN_LENGTH:
        length = long_length or held
    if 0 < held < length:
        raise ValueError("the file is truncated")
    count, per_second, frame_bytes, bits = layout
    is_plain = frame_bytes == count * -(-bits // 8)  # a compressed block holds many frames
    rate = Fraction(per_second)
    return Header(
        "wav",
        rate=rate,
        samples=(min(length, held) // frame_bytes or None) if is_plain else None,
        channels=tuple(HeaderChannel(str(n), None, "AUDIO", rate) for n in range(1, count + 1)),
        bit_depth=bits or None,
    )
