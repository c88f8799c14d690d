"""SNIRF, the HDF5 format of fNIRS. Of several data blocks, the first is described."""

from fractions import Fraction
from typing import Any

import h5py
import numpy as np

from layers_map.signals.headers.fields import (
    MAX_CHANNELS,
    check_channel_count,
    library,
    number,
    text,
)
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_PER_SECOND = {"s": 1, "ms": 1000, "us": 1_000_000}
_CHECKED_STAMPS = 1_000_000
_AMPLITUDE, _PROCESSED = 1, 99999
_PROCESSED_TYPES = {"dod": "NIRSCWOPTICALDENSITY", "hbo": "NIRSCWHBO", "hbr": "NIRSCWHBR"}
_COLUMNS = (
    "sourceIndex",
    "detectorIndex",
    "wavelengthIndex",
    "dataType",
    "dataTypeLabel",
    "dataUnit",
)


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file, library(), h5py.File(file, "r") as root:
        nirs = root.get("nirs") or root.get("nirs1")
        data = nirs and (nirs.get("data1") or nirs.get("data"))
        if not data:
            raise ValueError("it is not a SNIRF file: it has no /nirs/data1")
        series = data.get("dataTimeSeries")
        if series is None or series.ndim != 2 or not series.size:
            return Header("snirf")
        samples, count = series.shape
        check_channel_count(count)
        unit = _first(nirs.get("metaDataTags/TimeUnit"))
        rate, assumed = _rate(data["time"], samples, unit)
        wavelengths = _values(nirs.get("probe/wavelengths"))
        channels = tuple(_channel(row, wavelengths, rate) for row in _measurements(data, count))
    return Header("snirf", rate=rate, samples=samples, channels=channels, assumed=assumed)


def _rate(time: Any, samples: int, unit: str | None) -> tuple[Fraction | None, tuple[str, ...]]:
    stamps = _values(time, _CHECKED_STAMPS)
    if len(stamps) < 2:
        return None, ()
    assumed = []
    if len(stamps) == 2 and samples != 2:  # the short form: a start and a spacing
        step = stamps[1]
    else:
        step = (stamps[-1] - stamps[0]) / (len(stamps) - 1)
        steps = np.diff(stamps)
        if not 0.5 * step < steps.min() <= steps.max() < 1.5 * step:
            return None, ()
        if steps.max() - steps.min() > 1e-6 * step:
            assumed.append("The time stamps are slightly uneven; the rate is their mean.")
    if unit not in _PER_SECOND:
        assumed.append("The header gives no known unit of time; seconds are assumed.")
    if not step > 0:
        return None, ()
    # Digits past these are the rounding noise of the stamps.
    digits = 7 if time.dtype.itemsize == 4 else 12
    rate = _PER_SECOND.get(unit or "s", 1) / step
    return number(f"{rate:.{digits}g}", "the sampling rate"), tuple(assumed)


def _measurements(data: Any, count: int) -> list[dict[str, Any]]:
    if "measurementLists" in data:  # SNIRF 1.2 can hold arrays in place of a group a channel
        columns = {name: _values(data["measurementLists"].get(name)) for name in _COLUMNS}
        return [{name: v[i] for name, v in columns.items() if v} for i in range(count)]
    groups = (data[f"measurementList{n}"] for n in range(1, count + 1))
    return [{name: _first(group.get(name)) for name in _COLUMNS} for group in groups]


def _channel(row: dict[str, Any], wavelengths: list[Any], rate: Fraction | None) -> HeaderChannel:
    """SNIRF has no channel names. These are the ones that MNE, and so most datasets, use."""
    label = (row.get("dataTypeLabel") or "").lower() if row.get("dataType") == _PROCESSED else ""
    index = int(row.get("wavelengthIndex") or 0)
    measured = label
    if label in ("", "dod") and 1 <= index <= len(wavelengths):
        measured = str(int(wavelengths[index - 1]))
    name = f"S{int(row['sourceIndex'])}_D{int(row['detectorIndex'])} {measured}".strip()
    kind = "NIRSCWAMPLITUDE" if row.get("dataType") == _AMPLITUDE else _PROCESSED_TYPES.get(label)
    return HeaderChannel(name, row.get("dataUnit") or None, kind, rate)


def _values(dataset: Any, most: int = MAX_CHANNELS) -> list[Any]:
    """Writers store a scalar, a vector or a one-column matrix as they please."""
    if dataset is None or not dataset.size:
        return []
    values = np.ravel(dataset[:most] if dataset.ndim else dataset[()]).tolist()
    return [text(value) if isinstance(value, bytes) else value for value in values]


def _first(dataset: Any) -> Any:
    return next(iter(_values(dataset, 1)), None)
