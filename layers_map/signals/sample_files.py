"""The samples of EDF, BDF, BrainVision, EEGLAB and FIF files, read through MNE."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from pathlib import PurePath
from typing import Any

from layers_map.errors import InputError
from layers_map.signals.headers import Header, read_header
from layers_map.signals.samples import SampleChannel, Samples, block_rows, channel_in
from layers_map.sources.tree import LocalTree

EDF = (".edf", ".bdf")
READABLE = (*EDF, ".vhdr", ".set", ".fif")
# The units that MNE turns into base units as it reads. It leaves any other as it is stored.
EDF_SCALED = dict.fromkeys(("uV", "µV", "μV", "\x83\xcaV", "mV"), "V")
BRAINVISION_SCALED = dict.fromkeys(("uV", "µV", "mV", "nV"), "V") | {"uS": "S", "µS": "S"}
FIF_UNITS = {107: "V", 112: "T", 201: "T/m", 110: "S", 114: "oC", 6: "mol", 1: "m", 3: "s"}


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # MNE meets a damaged file with errors of every type
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: its samples cannot be read: {cause}") from error


def _open(place: str, suffix: str, header: Header) -> Any:
    import mne

    options: dict[str, Any] = {}
    if suffix in EDF:
        # MNE would resample slower channels, and mask the bits of a trigger channel.
        slower = [channel.name for channel in header.channels if channel.rate != header.rate]
        options = {"exclude": slower, "stim_channel": False, "encoding": "latin1"}
    elif suffix == ".fif":
        options = {"allow_maxshield": "yes"}
    return mne.io.read_raw(place, preload=False, verbose="error", **options)


def _channels(
    raw: Any, suffix: str, header: Header, units: Mapping[str, str | None]
) -> Iterator[SampleChannel]:
    stated = [own for own in header.channels if own.rate in (None, header.rate)]
    for column, described in enumerate(raw.info["chs"]):
        own = stated[column] if len(stated) == len(raw.ch_names) else None
        name, unit = (own.name, own.unit) if own else (described["ch_name"], None)
        if suffix in EDF:
            yield channel_in(name, EDF_SCALED.get(unit or "", unit or units.get(name)))
        elif suffix == ".vhdr":
            yield channel_in(name, BRAINVISION_SCALED.get(unit or "µV", unit))
        elif suffix == ".set" and channel_in(name, units.get(name) or "V").unit != "V":
            yield SampleChannel(name, units[name], 1e6)  # MNE takes all of them for microvolts
        else:
            yield SampleChannel(name, FIF_UNITS.get(int(described["unit"])))


def open_file(tree: LocalTree, path: str, units: Mapping[str, str | None]) -> Samples:
    """A continuous recording. `units`, by channel, stand in where the file states none."""
    suffix = PurePath(path).suffix.lower()
    header = read_header(tree, path) if suffix in READABLE else None
    if header is None:
        raise InputError(f"{path}: samples are read from {', '.join(READABLE)} files only")
    if header.recording_type in ("epoched", "discontinuous") and suffix != ".vhdr":
        raise InputError(f"{path}: the file is {header.recording_type}, not one run of samples")
    with _reading(path):
        raw = _open(tree.on_disk(path), suffix, header)
    count, rows = int(raw.n_times), block_rows(len(raw.ch_names))

    def blocks() -> Iterator[Any]:
        with _reading(path):  # opened anew, since an EEGLAB file may hold its samples in memory
            raw = _open(tree.on_disk(path), suffix, header)
        for start in range(0, count, rows):
            with _reading(path):
                block = raw.get_data(start=start, stop=min(start + rows, count), verbose="error")
            yield block.T

    rate = header.rate or Fraction(str(raw.info["sfreq"]))
    return Samples(tuple(_channels(raw, suffix, header, units)), rate, count, "float64", blocks)
