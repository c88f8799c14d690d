"""A CTF .ds folder: the .res4 file describes the samples in the .meg4 files."""

from typing import BinaryIO

from layers_map.signals.headers.fields import hertz, take, text, unpack
from layers_map.signals.headers.model import EmptyFileError, Header, HeaderChannel
from layers_map.sources.tree import Tree

_SETUP_OFFSET, _DESCRIPTION_OFFSET = 1288, 1836
_SENSOR_BYTES = 1328
_MAGIC_BYTES, _SAMPLE_BYTES = 8, 4
_TYPES = {0: "MEGREFMAG", 1: "MEGREFGRADAXIAL", 5: "MEGGRADAXIAL", 9: "EEG", 11: "TRIG"}


def read(tree: Tree, path: str) -> Header:
    members = [f"{path}/{name}" for name in tree.listdir(path)[1]]
    resource = next((member for member in members if member.endswith(".res4")), None)
    if resource is None:
        raise ValueError("the folder has no .res4 file")
    if tree.size(resource) == 0:
        raise EmptyFileError.at(resource)
    with tree.open(resource) as file:
        if not file.read(_MAGIC_BYTES).startswith(b"MEG4"):
            raise ValueError("its .res4 file is not a CTF resource file")
        file.seek(_SETUP_OFFSET)
        per_trial, count, stored_rate = unpack(file, ">iH2xd")
        if per_trial < 1 or count < 1:
            raise ValueError("it states no samples or no channels")
        rate = hertz(stored_rate)
        _skip_to_names(file)
        names = [text(take(file, 32)) for _ in range(count)]
        kinds = [unpack(file, f">h{_SENSOR_BYTES - 2}x")[0] for _ in range(count)]
    # An aborted recording holds fewer trials than were planned, so the sizes decide.
    sizes = [tree.size(member) or 0 for member in members if member.endswith("meg4")]
    trial_bytes = per_trial * count * _SAMPLE_BYTES
    trials = sum(max(size - _MAGIC_BYTES, 0) for size in sizes) // trial_bytes
    return Header(
        "custom",
        rate=rate,
        samples=trials * per_trial or None,
        channels=tuple(
            HeaderChannel(name, type=_TYPES.get(kind), rate=rate)
            for name, kind in zip(names, kinds, strict=True)
        ),
        # Several trials may be epochs, or the consecutive blocks of one continuous run.
        recording_type="continuous" if trials == 1 else None,
        bit_depth=8 * _SAMPLE_BYTES,
    )


def _skip_to_names(file: BinaryIO) -> None:
    file.seek(_DESCRIPTION_OFFSET)
    (description_bytes,) = unpack(file, ">I4x")
    file.seek(description_bytes, 1)
    (filters,) = unpack(file, ">H")
    for _ in range(filters):
        (parameters,) = unpack(file, ">16xH")
        file.seek(8 * parameters, 1)
