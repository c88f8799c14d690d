"""The samples of a series, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from layers_map.errors import InputError
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import Wire, ref_uuid
from layers_map.nwb.assembly import inner_path
from layers_map.nwb.carrying import locate, rows_of, verify_source
from layers_map.nwb.container import opened
from layers_map.nwb.document import Document, follow, is_a, leaf, resolve
from layers_map.nwb.electrodes import GAIN, ROW
from layers_map.nwb.header import channel_names, main_series
from layers_map.nwb.series import Series, find_series
from layers_map.nwb.walker import read_document
from layers_map.signals.samples import SampleChannel, Samples, block_rows, channel_in
from layers_map.sources.tree import Tree


def _columns(document: Document, series: Series, medium: Wire) -> list[tuple[int, str]]:
    """The column and name of each of the medium's channels, which may have been edited."""
    signal = medium.get("signal", {})
    channels, width = signal.get("channels", []), series.sampling.width or 0
    if series.rows and len(series.rows) != width:
        raise InputError(f"/{series.path} has {len(series.rows)} electrodes for {width} columns")
    rows = {s["uuid"]["value"]: features_of(s).get(ROW) for s in signal.get("sensors", ())}
    columns = {str(row): at for at, row in enumerate(series.rows or ())}
    found = [columns.get(rows.get(ref_uuid(own.get("sensor"))) or "") for own in channels]
    if channels and None not in found and len(columns) == width:
        return [(at or 0, own["name"]) for at, own in zip(found, channels, strict=True)]
    names = [own["name"] for own in channels]
    return list(enumerate(names if len(names) == width else channel_names(document, series)))


def _scaling(document: Document, series: Series, column: int, name: str) -> SampleChannel:
    """value = data × conversion × channel_conversion + offset"""
    data = f"{series.path}/data"
    unit, gains = follow(document, data, "@unit"), follow(document, f"{series.path}/{GAIN}")
    conversion, offset = follow(document, data, "@conversion"), follow(document, data, "@offset")
    scale = (1.0 if conversion is None else conversion) * (gains[column] if gains else 1.0)
    own = channel_in(name, unit if isinstance(unit, str) else None)
    return SampleChannel(name, own.unit, scale * own.scale, (offset or 0.0) * own.scale)


def open_samples(source: Path, medium: Wire) -> Samples:
    """`source` is the file, or the folder that was imported. Timestamps count from the first."""
    tree, path = locate(source, medium)
    verify_source(tree, path, medium)
    return series_samples(tree, path, inner_path(medium), medium)


def series_samples(tree: Tree, path: str, inner: str | None, medium: Wire) -> Samples:
    """Without `inner`, those of the file's main series, as for a recording in BIDS."""
    with opened(tree, path) as container:
        document = read_document(container)
        if inner is None:
            series = main_series(container, document)
        else:
            series = next((s for s in find_series(container, document) if s.path == inner), None)
        if series is None:
            raise InputError(f"it has no {f'series /{inner}' if inner else 'ElectricalSeries'}")
        inner, data = series.path, resolve(document, f"{series.path}/data")
        if not (data and is_a(document[data], "shape") and series.sampling.rate):
            raise InputError(f"/{inner} is not a series with samples and a rate in this file")
        if not str(document[data]["dtype"]).startswith(("int", "uint", "float", "bool")):
            raise InputError(f"the data of {leaf(inner)} is not numbers")
        if series.sampling.width is None or series.sampling.is_transposed:
            raise InputError(f"the data of {leaf(inner)} is not laid out as time by channels")
        columns = _columns(document, series, medium)
        channels = tuple(_scaling(document, series, at, name) for at, name in columns)
    sampling, shape, picked = series.sampling, document[data]["shape"], [at for at, _ in columns]
    stamps = resolve(document, f"{inner}/timestamps") or ""

    def blocks() -> Iterator[NDArray[Any]]:
        with opened(tree, path) as own:
            for block in rows_of(own, data, shape):
                yield block.reshape(len(block), -1)[:, picked]

    def timestamps() -> Iterator[NDArray[Any]]:
        with opened(tree, path) as own:
            for row in range(0, shape[0], step := block_rows(1)):
                yield own.array(stamps, row, row + step).astype(float) - float(sampling.start or 0)

    timed = timestamps if sampling.is_estimated else None
    return Samples(channels, series.sampling.rate, shape[0], document[data]["dtype"], blocks, timed)
