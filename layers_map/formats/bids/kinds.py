"""What kind of medium a data file is, from its name."""

from collections.abc import Container
from typing import Any

import msgspec
from msgspec.structs import replace

from layers_map.formats.bids import rules
from layers_map.formats.bids.names import Name
from layers_map.mapping.engine import Rules
from layers_map.mapping.vocabularies import (
    EXTRACELLULAR,
    INTRACELLULAR,
    INTRACRANIAL_TYPES,
    intracranial_modality,
)
from layers_map.structs import Media, ObjectRef, SignalInfo


class MediumProfile(msgspec.Struct, frozen=True):
    """What follows for a medium from the name of its file."""

    carrier: str  # the medium's `kind`
    rules: Rules  # for its sidecar
    modality: str | None = None  # set for sampled signals only
    device: str = "custom"  # the `kind` of the device that its sidecar names
    role: str | None = None  # of its stream
    prefix: str | None = None  # of its keys in coordsystem.json

    @property
    def has_microelectrodes(self) -> bool:
        """Whether this is an extracellular or an intracellular recording."""
        return self.modality in (EXTRACELLULAR, INTRACELLULAR)

    def rules_for_table(self, suffix: str, columns: Container[str]) -> Rules:
        """Return the rules for its table of channels or of sensors, which has these columns."""
        if suffix != "channels":
            return rules.MICROELECTRODES if self.has_microelectrodes else rules.SENSORS
        if self.has_microelectrodes and "electrode_name" in columns:
            return rules.CHANNELS_OF_MICROELECTRODES
        return rules.CHANNELS


# Sampled signals, by their suffix.
SIGNALS = {
    "eeg": MediumProfile("signal", rules.EEG, "eeg", "eeg-amplifier", "neural", "EEG"),
    "ieeg": MediumProfile("signal", rules.IEEG, "ieeg", "custom", "neural", "iEEG"),
    "meg": MediumProfile("signal", rules.MEG, "meg", "meg-scanner", "neural", "MEG"),
    "nirs": MediumProfile("signal", rules.NIRS, "fnirs", "fnirs-system", "neural", "NIRS"),
    "emg": MediumProfile("signal", rules.EMG, "emg", "custom", "physiological", "EMG"),
    "ecephys": MediumProfile(
        "signal", rules.SIGNAL, EXTRACELLULAR, "custom", "neural", "Microephys"
    ),
    "icephys": MediumProfile(
        "signal", rules.SIGNAL, INTRACELLULAR, "custom", "neural", "Microephys"
    ),
    "motion": MediumProfile(
        "motion", rules.MOTION, "motion-capture", "motion-capture-system", "motion"
    ),
    "physio": MediumProfile("signal", rules.PHYSIO, "custom", "custom", "physiological"),
    "stim": MediumProfile("signal", rules.PHYSIO, "custom", "custom", "stimulus"),
}
EYE = MediumProfile("signal", rules.EYE, "eye-tracking", "eye-tracker", "gaze")
MRI = MediumProfile("volume", rules.VOLUME, None, "mri-scanner", "neural")
PET = replace(MRI, device="scanner")
IMAGE = MediumProfile("image", rules.IMAGE)
PHOTO = replace(IMAGE, device="camera")
# The kind of a collection whose media all have one of these modalities.
DATASET_KINDS = {"eye-tracking": "eye-tracking-dataset", "motion-capture": "motion-dataset"}
# The modality of a physio recording whose channels all have one of these types.
PHYSIO_MODALITIES = {"ECG": "ecg", "RESP": "respiration", "GSR": "skin-conductance", "EMG": "emg"}

# Of a recording's several files, the one that comes first here is its main file.
SIGNAL_FORMATS = {
    ".vhdr": "brainvision",
    ".edf": "edf",
    ".bdf": "bdf",
    ".set": "eeglab-set",
    ".fif": "fif",
    ".snirf": "snirf",
    ".nwb": "nwb",
    ".nix": "nix",
    ".tsv": "tsv",
    ".tsv.gz": "tsv",
    ".ds": "custom",
    ".mefd": "custom",
}
VOLUME_ENDINGS = (".nii.gz", ".nii", ".mgz", ".mgh", ".gii")
IMAGE_CODECS = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".tif": "tiff", ".tiff": "tiff"}
MIME_TYPES = {
    **{ending: f"image/{codec}" for ending, codec in IMAGE_CODECS.items()},
    ".svg": "image/svg+xml",
    ".wav": "audio/wav",
    ".mp3": "audio/mpeg",
    ".flac": "audio/flac",
    ".mp4": "video/mp4",
    ".avi": "video/x-msvideo",
    ".mkv": "video/x-matroska",
    ".tsv": "text/tab-separated-values",
    ".csv": "text/csv",
    ".txt": "text/plain",
    ".html": "text/html",
    ".pdf": "application/pdf",
    ".gz": "application/gzip",
    **dict.fromkeys((".nwb", ".nix", ".snirf", ".h5"), "application/x-hdf5"),
}
VOLUME_KINDS = {
    "bold": "bold",
    "T1w": "anatomical-t1",
    "T2w": "anatomical-t2",
    "dwi": "dwi",
    "inplaneT1": "anatomical-t1",
    "inplaneT2": "anatomical-t2",
    "cbv": "perfusion",
    "mask": "mask",
    "defacemask": "mask",
    "dseg": "parcellation",
    "probseg": "parcellation",
    "asl": "perfusion",
    "m0scan": "perfusion",
}
MAIN_ENDINGS = (*VOLUME_ENDINGS, *(ending for ending in SIGNAL_FORMATS if "tsv" not in ending))


def ending_of(name: Name) -> str:
    """Return the last part of a file's extension in lower case, such as `.gz` for `.nii.gz`."""
    return name.extension[name.extension.rfind(".") :].lower()


def main_file(names: list[Name]) -> Name:
    """Return the file that stands for a recording, such as the .vhdr of BrainVision's three."""
    if len(names) == 1:
        return names[0]
    for ending in MAIN_ENDINGS:
        matching = [name for name in names if name.extension.lower().endswith(ending)]
        if matching:
            return min(matching, key=lambda name: name.path)
    return min(names, key=lambda name: name.path)


def mime_type(name: Name) -> str:
    """Return the media type that a file's extension stands for."""
    return MIME_TYPES.get(ending_of(name), "application/octet-stream")


def kind_of(name: Name, *, tracks_eyes: bool = False) -> MediumProfile:
    """Return the kind of a data file. Only its sidecar says whether a physio file `tracks_eyes`."""
    if name.suffix in SIGNALS and not _is_system_file(name):
        return EYE if tracks_eyes and name.suffix == "physio" else SIGNALS[name.suffix]
    if name.extension.lower().endswith(VOLUME_ENDINGS):
        return PET if name.datatype == "pet" else MRI
    family, _, subtype = mime_type(name).partition("/")
    if family == "image" or (name.datatype == "micr" and family != "text"):
        return PHOTO if name.suffix == "photo" else IMAGE
    if family in ("audio", "video"):
        return MediumProfile(family, rules.PLAIN)
    if family == "text" or subtype == "pdf" or name.extension == ".tsv.gz":
        return MediumProfile("document", rules.PLAIN)
    return MediumProfile("custom", rules.PLAIN)


def _is_system_file(name: Name) -> bool:
    """Say whether a file calibrates an MEG system. Such files are named like recordings."""
    return name.entities.get("acq") in ("calibration", "crosstalk") and "task" not in name.entities


def kind_of_medium(name: Name, medium: Media) -> MediumProfile:
    """Return the kind whose rules made this record. A signal without a rate had the plain ones."""
    kind = kind_of(name, tracks_eyes=medium.eye_tracking is not None)
    if kind.has_microelectrodes and medium.kind == "custom":  # as release 0.1.0 imported it
        return MediumProfile("custom", rules.PLAIN)
    if kind.modality and medium.signal is None:
        return replace(kind, rules=rules.PLAIN)
    return kind


def volume_kind(name: Name) -> str:
    """Return the `volumeKind` of the scan with this file name."""
    if name.datatype == "fmap":
        return "fieldmap"
    return VOLUME_KINDS.get(name.suffix, "custom")


def derived_signal_fields(
    name: Name, kind: MediumProfile, signal: SignalInfo, sidecar: dict[str, Any]
) -> SignalInfo:
    """Return a signal block with only the fields that follow from a name, channels and sidecar."""
    derived = SignalInfo()
    if kind.modality:
        derived.modality = kind.modality
    count = len(signal.channels) or _stated_channel_count(sidecar)
    if 0 < count < 2**31:
        derived.channel_count = count
    if signal.filters:
        derived.filter_status = "as-listed"
    elif sidecar.get("SoftwareFilters") == {}:
        derived.filter_status = "none-applied"
    elif "SoftwareFilters" in sidecar:
        derived.filter_status = "not-reported"
    triggers = [channel for channel in signal.channels if channel.type == "TRIG"]
    if len(triggers) == 1:
        derived.event_channel = ObjectRef(local_id=triggers[0].uuid)
    if name.suffix == "ieeg":
        types = {channel.type for channel in signal.channels} or _counted_types(sidecar)
        derived.modality = intracranial_modality(types)
    if name.suffix == "physio":
        measured = {channel.type for channel in signal.channels} - {"TRIG", "SYSCLOCK"}
        if len(measured) == 1:
            derived.modality = PHYSIO_MODALITIES.get(measured.pop(), derived.modality)
    return derived


def _counted_types(sidecar: dict[str, Any]) -> set[str]:
    """Return the intracranial types of channel of which a sidecar counts any."""
    return {one for one in INTRACRANIAL_TYPES if sidecar.get(f"{one}ChannelCount") not in (0, None)}


def _stated_channel_count(sidecar: dict[str, Any]) -> int:
    """Return the sum of a sidecar's counts, such as EEGChannelCount, or 0 if it has none."""
    counts = {}
    for key, value in sidecar.items():
        if key.endswith("ChannelCount") and type(value) is int:
            counts[key.lower()] = value
    counts.pop("shortchannelcount", None)  # They are among the NIRS channels.
    return counts.get("motionchannelcount") or sum(counts.values())
