"""EDF, EDF+ and BDF (https://www.edfplus.info/specs). The patient fields are never decoded."""

from fractions import Fraction

from layers_map.signals.headers.fields import number, take, text, whole
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_BLOCK = 256  # bytes of the general header, and of each signal's
_ANNOTATIONS = ("EDF Annotations", "BDF Annotations")
_CONTINUITY = {b"DF+C": "continuous", b"DF+D": "discontinuous"}
# EDF+ labels start with the signal's type, as in "EEG Fpz-Cz".
_TYPES = frozenset({"EEG", "ECG", "EOG", "EMG", "RESP", "TEMP", "SEEG", "ECOG"})


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        if file.read(11) == b"SR_RESEARCH":  # EyeLink's closed format has the same extension
            return Header("edf-eyelink")
        file.seek(0)
        general = take(file, _BLOCK)
        is_bdf = general[:8] == b"\xffBIOSEMI"
        if not is_bdf and text(general[:8]) != "0":
            raise ValueError("it is not an EDF or BDF file")
        count = whole(text(general[252:256]), "the number of signals", 1)
        signals = take(file, _BLOCK * count)
        data_bytes = file.seek(0, 2) - _BLOCK * (count + 1)

    def column(offset: int, width: int) -> list[str]:
        starts = range(offset * count, (offset + width) * count, width)
        return [text(signals[start : start + width]) for start in starts]

    lengths = [whole(cell, "a signal's number of samples") for cell in column(216, 8)]
    if not any(lengths):
        raise ValueError("its data records hold no samples")
    sample_bytes = 3 if is_bdf else 2
    records, assumed = _records(general, data_bytes, sum(lengths) * sample_bytes)
    seconds = number(text(general[244:252]), "the duration of a data record")
    rates: dict[int, Fraction] = {n: n / seconds for n in set(lengths) if n and seconds > 0}
    rows = zip(column(0, 16), column(96, 8), lengths, strict=True)
    ordinary = [row for row in rows if row[0] not in _ANNOTATIONS]
    longest = max((length for _, _, length in ordinary), default=0)
    continuity = _CONTINUITY.get(general[193:197])
    return Header(
        "bdf" if is_bdf else "edf-plus" if continuity else "edf",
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
