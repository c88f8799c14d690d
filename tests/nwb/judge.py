"""What pynwb reads from a file, as plain values to compare."""

import numpy as np
import pynwb
from hdmf.common import VectorIndex
from hdmf.container import AbstractContainer
from pynwb.base import TimeSeriesReference

SESSION = """identifier session_description session_start_time timestamps_reference_time session_id
institution lab experimenter experiment_description keywords related_publications protocol surgery
notes"""
SERIES = "description comments unit conversion offset resolution rate starting_time"
DEVICE = "description manufacturer serial_number model model_name"


def plain(value):
    if isinstance(value, TimeSeriesReference):
        return [int(value.idx_start), int(value.count), value.timeseries.name]
    if isinstance(value, AbstractContainer):
        return value.name
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.generic):
        return plain(value.item())
    if not isinstance(value, str) and hasattr(value, "__len__"):
        return [plain(item) for item in value[:]]
    return "NaN" if value != value else value


def fields(thing, names):
    return {name: plain(getattr(thing, name, None)) for name in names}


def table(own):
    def cells(column):
        if not isinstance(column, VectorIndex):
            return plain(column.data)
        return [plain(column[row]) for row in range(len(own))]

    return {"id": plain(own.id.data)} | {name: cells(own[name]) for name in own.colnames}


def path_of(thing):
    return f"{path_of(thing.parent)}/{thing.name}" if thing.parent else ""


def reading(path, samples=False):
    with pynwb.NWBHDF5IO(path) as io:
        nwb = io.read()
        found = {"session": fields(nwb, SESSION.split())}
        found["subject"] = nwb.subject and fields(nwb.subject, nwb.subject.fields)
        if nwb.subject:  # the schema's default, which pynwb applies to newer files only
            found["subject"].setdefault("age__reference", "birth")
        found["devices"] = {name: fields(d, DEVICE.split()) for name, d in nwb.devices.items()}
        found["electrodes"] = None if nwb.electrodes is None else table(nwb.electrodes)
        found["intervals"] = {name: table(own) for name, own in nwb.intervals.items()}
        found["events"] = {name: table(own) for name, own in nwb.events.items()}
        found["series"] = {}
        for thing in nwb.objects.values():
            if isinstance(thing, pynwb.TimeSeries):
                own = fields(thing, SERIES.split()) | {"type": thing.neurodata_type}
                if getattr(thing, "electrodes", None) is not None:
                    own["electrodes"] = plain(thing.electrodes.data)
                if samples:
                    arrays = (thing.data, thing.timestamps)
                    own["samples"] = [None if a is None else _bytes(a[:]) for a in arrays]
                    own["shape"] = thing.data.shape
                found["series"][path_of(thing)] = own
        if samples and nwb.units is not None:
            columns = (c for c in nwb.units.columns if not isinstance(c, VectorIndex))
            found["units"] = {column.name: _bytes(column.data[:]) for column in columns}
        return found


def _bytes(array):
    array = np.asarray(array)
    return plain(array) if array.dtype.kind == "O" else (str(array.dtype), array.tobytes())
