"""Lone MEG and fNIRS recordings in their own formats, as BIDS asks, without patient fields."""

from pathlib import Path

from layers_map.errors import InputError
from layers_map.mapping.wire import Wire
from layers_map.signals.headers import read_header
from layers_map.signals.lone_file import is_lone, locate
from layers_map.sources.tree import LocalTree

ENDINGS = {"meg": ".fif", "fnirs": ".snirf"}
KEPT = (("meg", "fif"), ("fnirs", "snirf"))
SNIRF_UNITS = ("LengthUnit", "TimeUnit", "FrequencyUnit")
SNIRF_BLANKED = ("SubjectID", "MeasurementDate", "MeasurementTime")


def keeps_its_format(medium: Wire) -> bool:
    signal = medium.get("signal", {})
    own = (signal.get("modality"), signal.get("format", "fif"))
    return is_lone(medium) and own in KEPT and signal.get("recordingType") != "epoched"


def _write_fif(medium: Wire, tree: LocalTree, path: str, target: str) -> None:
    from layers_map.signals.mne_raw import conform, open_raw

    raw = conform(open_raw(tree, path)[0], medium)
    raw.set_annotations(None)  # the layers hold them, screened
    raw.set_meas_date(None)
    raw.anonymize(verbose="error")
    raw.info["subject_info"] = None
    precision = "double" if raw.orig_format == "double" else "single"
    raw.save(target, fmt=precision, split_naming="bids", verbose="error")


def _write_snirf(source: str, target: str) -> None:
    import h5py

    with h5py.File(source, "r") as old, h5py.File(target, "x") as new:
        new["formatVersion"] = old["formatVersion"][()] if "formatVersion" in old else "1.0"
        for name in (name for name in old if name.startswith("nirs")):
            group, tags = new.create_group(name), old[name].get("metaDataTags", {})
            for key in (key for key in old[name] if key.startswith(("data", "probe", "aux"))):
                old[name].copy(key, group, without_attrs=True)
            kept = {key: tags[key][()] for key in SNIRF_UNITS if key in tags}
            for key, value in (kept | dict.fromkeys(SNIRF_BLANKED, "unknown")).items():
                group[f"metaDataTags/{key}"] = value


def write_own_format(medium: Wire, data: Path, stem: str) -> None:
    """`stem` is the new file's place on disk, less its extension."""
    tree, path = locate(medium, data)
    signal = medium["signal"]
    target = stem + ENDINGS[signal["modality"]]
    if signal["modality"] == "meg":
        _write_fif(medium, tree, path, target)
        return
    header = read_header(tree, path)
    if not header or len(header.channels) != len(signal.get("channels", header.channels)):
        raise InputError(f"{path}: a channel cannot be taken out of a SNIRF file: mark it bad")
    _write_snirf(tree.on_disk(path), target)
