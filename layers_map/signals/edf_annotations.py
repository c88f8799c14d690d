"""The annotation signals of EDF+ and BDF+: markers, and when each data record starts.

MNE drops the records' starts, and the markers outside its samples. To keep the latter, it
searches the samples too for what looks like a marker.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from layers_map.errors import InputError
from layers_map.signals.headers import Header
from layers_map.signals.headers.edf import annotation_bytes
from layers_map.signals.headers.fields import decode
from layers_map.signals.samples import block_rows
from layers_map.signals.timeline import Times
from layers_map.sources.tree import Tree

# An onset, perhaps a duration, and texts that each end in byte 20.
TAL = re.compile(rb"([-+]\d{1,12}(?:\.\d*)?)(?:\x15(\d{1,12}(?:\.\d*)?)?)?\x14([^\0]*)")


class EdfAnnotations(NamedTuple):
    """Times are seconds after the first sample."""

    lead: Decimal  # from the header's whole second to the first sample
    markers: list[tuple[float, float, str]]  # onset, duration and text
    timestamps: Times | None  # of the fastest channel's samples, if the file has gaps


def read_annotations(tree: Tree, path: str, header: Header) -> EdfAnnotations:
    starts: list[Decimal | None] = []
    found: list[tuple[Decimal, float, str]] = []
    with tree.open(path) as file:
        for record in annotation_bytes(file):
            starts.append(None)
            for match in TAL.finditer(record):
                onset, texts = Decimal(match[1].decode()), match[3].split(b"\x14")
                if not match.start() and not texts[0]:  # the empty text that keeps the time
                    starts[-1] = onset
                found += [(onset, float(match[2] or 0), decode(text)) for text in texts if text]
    lead = next(iter(starts), None) or Decimal(0)
    markers = [(float(onset - lead), length, text) for onset, length, text in found]
    if header.recording_type != "discontinuous" or not (header.samples and header.rate):
        return EdfAnnotations(lead, markers, None)
    if not starts or None in starts:
        raise InputError(f"{path}: it is EDF+D, and a data record does not say when it starts")
    times = np.array([float(start - lead) for start in starts if start is not None])
    length, rate = header.samples // len(starts), float(header.rate)
    if (np.diff(times) * rate < length - 0.5).any():
        raise InputError(f"{path}: it is EDF+D, and a data record starts before the last one ends")
    # Some recorders mark every file as discontinuous.
    has_gaps = (np.abs(times * rate - np.arange(len(times)) * length) >= 0.5).any()
    return EdfAnnotations(lead, markers, _timestamps(times, length, rate) if has_gaps else None)


def _timestamps(starts: Any, length: int, rate: float) -> Times:
    def blocks() -> Iterator[Any]:
        within, step = np.arange(length) / rate, block_rows(length)
        for at in range(0, len(starts), step):
            yield (starts[at : at + step, None] + within).ravel()

    return blocks
