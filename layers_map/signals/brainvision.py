"""Samples as a BrainVision triplet of float32, a block at a time. It names no person or date."""

from collections.abc import Callable, Iterable
from posixpath import basename

import numpy as np

from layers_map.signals.samples import Samples, in_microvolts


def _field(text: str) -> str:
    """On one line, and with the format's own escape for a comma."""
    return " ".join(text.splitlines()).replace(",", r"\1")


def write_brainvision(
    place: Callable[[str], str], stem: str, samples: Samples, breaks: Iterable[int] = ()
) -> None:
    """`place` says where a path is on disk. `breaks` are the first samples after gaps."""
    name = basename(stem)
    common = ["", "[Common Infos]", "Codepage=UTF-8", f"DataFile={name}.eeg"]
    units = ("µV" if own.unit == "V" else own.unit or "n/a" for own in samples.channels)
    header = [
        "Brain Vision Data Exchange Header File Version 1.0",
        *common,
        f"MarkerFile={name}.vmrk",
        "DataFormat=BINARY",
        "DataOrientation=MULTIPLEXED",
        f"NumberOfChannels={len(samples.channels)}",
        f"SamplingInterval={float(10**6 / samples.rate)!r}",
        *("", "[Binary Infos]", "BinaryFormat=IEEE_FLOAT_32", "", "[Channel Infos]"),
        *(
            f"Ch{number}={_field(channel.name)},,1,{_field(unit)}"
            for number, (channel, unit) in enumerate(zip(samples.channels, units, strict=True), 1)
        ),
    ]
    starts = enumerate(sorted({0, *breaks}), 1)
    markers = [
        "Brain Vision Data Exchange Marker File, Version 1.0",
        *common,
        *("", "[Marker Infos]"),
        *(f"Mk{number}=New Segment,,{sample + 1},1,0" for number, sample in starts),
    ]
    for extension, lines in ((".vhdr", header), (".vmrk", markers)):
        with open(place(stem + extension), "x", encoding="utf-8", newline="\n") as file:
            file.write("\n".join([*lines, ""]))
    with open(place(f"{stem}.eeg"), "xb") as data:
        for block in in_microvolts(samples):
            data.write(np.ascontiguousarray(block, dtype="<f4").data)
