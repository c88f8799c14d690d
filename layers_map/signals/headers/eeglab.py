"""EEGLAB .set files: MATLAB files whose fields are variables, or sit in one struct named EEG."""

from numbers import Real
from typing import Any, BinaryIO

from layers_map.signals.headers import matfile
from layers_map.signals.headers.fields import check_channel_count, hertz, library, whole
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

_NUMBERS = ("srate", "pnts", "trials")
_TYPES = frozenset({"EEG", "ECG", "EOG", "HEOG", "VEOG", "EMG", "ECOG", "SEEG", "MISC", "TRIG"})

_Fields = tuple[dict[str, Any], list[tuple[str, str]]]  # numbers; each channel's label and type


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        start = file.read(128)
        if start[126:] not in (b"IM", b"MI"):
            raise ValueError("it is not a MATLAB file")
        file.seek(0)
        found = _from_hdf5(file) if start.startswith(b"MATLAB 7.3") else _from_version_5(file)
    numbers, rows = found
    if missing := [name for name in _NUMBERS if not isinstance(numbers.get(name), Real)]:
        raise ValueError(f"it is not an EEGLAB dataset: it has no {missing[0]}")
    rate = hertz(numbers["srate"])
    points, trials = (whole(repr(float(numbers[name])), name) for name in ("pnts", "trials"))
    return Header(
        "eeglab-set",
        rate=rate,
        samples=points * max(trials, 1) or None,
        channels=tuple(
            HeaderChannel(label, type=kind.upper() if kind.upper() in _TYPES else None, rate=rate)
            for label, kind in rows
        )
        if all(label for label, _ in rows)
        else (),
        # One trial may still have pieces cut out of it, which only its events show.
        recording_type="epoched" if trials > 1 else None,
        epochs=trials if trials > 1 else None,
    )


def _from_version_5(file: BinaryIO) -> _Fields:
    wanted: matfile.Wanted = {name: {} for name in _NUMBERS}
    wanted = {**wanted, "chanlocs": {"labels": {}, "type": {}}}
    variables = matfile.load(file, {**wanted, "EEG": wanted})
    fields = variables["EEG"][0] if isinstance(variables.get("EEG"), list) else variables
    locations = fields["chanlocs"] if isinstance(fields.get("chanlocs"), list) else []
    return fields, [(_string(row.get("labels")), _string(row.get("type"))) for row in locations]


def _string(value: object) -> str:
    return value.strip() if isinstance(value, str) else ""


def _from_hdf5(file: BinaryIO) -> _Fields:
    import h5py

    with library(), h5py.File(file, "r") as root:
        fields = root.get("EEG", root)
        numbers = {name: fields[name][0, 0] for name in _NUMBERS if name in fields}
        locations = fields.get("chanlocs")
        if not isinstance(locations, h5py.Group):
            return numbers, []
        labels = _strings(root, locations.get("labels"))
        kinds = _strings(root, locations.get("type")) or [""] * len(labels)
        return numbers, list(zip(labels, kinds, strict=True))


def _strings(root: Any, field: Any) -> list[str]:
    """A field of a struct array: a reference for each element, or a lone element's own text."""
    if field is None:
        return []
    check_channel_count(field.size)
    cells = [root[link] for link in field[()].flat] if field.dtype.kind == "O" else [field]
    return [
        cell[:256].astype("<u2").tobytes().decode("utf-16-le", "replace").strip()
        if cell.dtype.itemsize == 2 and not cell.attrs.get("MATLAB_empty")
        else ""
        for cell in cells
    ]
