"""What a lone file or a Raw says: of its signal, its markers and, apart from those, its patient."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from fractions import Fraction
from hashlib import sha256
from pathlib import Path
from typing import Any

import mne

from layers_map.errors import InputError
from layers_map.findings import Findings
from layers_map.mapping.moments import Moment, parse_moment
from layers_map.signals import codes
from layers_map.signals.headers import Header, HeaderChannel, read_header
from layers_map.signals.mne_annotations import to_rows
from layers_map.signals.mne_raw import open_raw, remarks
from layers_map.signals.sample_files import FIF_UNITS
from layers_map.sources.tree import LocalTree, Pin
from layers_map.text import decode

Rows = list[dict[str, Any]]
EDF = ("edf", "edf-plus", "bdf")
NO_DATE = date(1985, 1, 1)  # what EDF+ writes for a date that was taken out
PERSONAL = ("subject_info", "experimenter", "description", "proj_name", "proj_id", "device_info")
LINKED = re.compile(r"^(?:Data|Marker)File *= *(.+?)\s*$", re.MULTILINE | re.IGNORECASE)
CROPPED = re.compile(r"(?:Omitted|Limited) \d+ annotation")
BIOSEMI_TRIGGERS = 0xFFFF  # the higher bits are the amplifier's status


@dataclass
class Recording:
    header: Header
    raw: Any  # None where MNE cannot read the file
    identity: str
    tree: LocalTree | None = None
    pins: dict[str, Pin] = field(default_factory=dict)  # the main file first
    personal: dict[str, str] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    annotations: Any = None  # all of the file's, where the Raw has only those within its samples

    @property
    def start(self) -> Moment | None:
        """Of the first sample. MNE labels every time UTC, also where the file has no zone."""
        when = self.raw and self.raw.info["meas_date"]
        if not when or when.date() == NO_DATE:
            return None
        has_zone = self.header.format == "fif" or self._snirf_has_zone()
        moment = parse_moment((when if has_zone else when.replace(tzinfo=None)).isoformat())
        if moment is None or not self.raw.first_samp:
            return moment
        return moment._replace(wall=moment.wall + round(self.raw.first_time * 1e9), precision=1000)

    def _snirf_has_zone(self) -> bool:
        if self.header.format != "snirf" or self.tree is None:
            return False
        import h5py

        with self.tree.open(next(iter(self.pins))) as file, h5py.File(file, "r") as root:
            time = root.get("nirs/metaDataTags/MeasurementTime")
            return time is not None and bool(re.search(r"\d(Z|[-+]\d\d)", str(time[()])))

    def markers(self) -> Rows:
        if not self.raw:
            return []
        rows = to_rows(self.annotations or self.raw.annotations, self.raw.first_time)
        if self.header.format not in EDF:  # the others count in samples, which MNE rounds to 1 µs
            for row in rows:
                row["onset"], row["duration"] = map(self._on_grid, (row["onset"], row["duration"]))
        return rows

    def _on_grid(self, seconds: float) -> float:
        rate = self.header.rate or Fraction(1)
        nearest = float(round(seconds * rate) / rate)
        return nearest if abs(nearest - seconds) < 1.01e-6 else seconds

    def triggers(self) -> Rows:
        """Each step of a trigger channel to a value other than 0."""
        if not self.raw or "stim" not in self.raw.get_channel_types():
            return []
        mask = {"mask": BIOSEMI_TRIGGERS} if self.header.format == "bdf" else {}
        try:
            with remarks():
                found = mne.find_events(self.raw, consecutive=True, shortest_event=1, **mask)
        except (ValueError, RuntimeError):
            self.findings.add(codes.PARTLY_READ, "", "its trigger channel")
            return []
        rate = self.raw.info["sfreq"]
        return [
            {
                "onset": (at - self.raw.first_samp) / rate,
                "duration": 0,
                "label": code,
                "value": code,
            }
            for at, _, code in found.tolist()
        ]


def _personal(info: Any) -> dict[str, str]:
    found: dict[str, str] = {}
    for key in PERSONAL:
        value = info.get(key)
        named = value if isinstance(value, dict) else {key: value}
        found |= {name: str(own) for name, own in named.items() if own is not None}
    return {name: text for name, text in found.items() if text.strip()}


def members(tree: LocalTree, entry: str, raw: Any = None) -> list[str]:
    """A recording's files, the main one first."""
    names = [entry]
    if entry.lower().endswith(".vhdr"):
        names += LINKED.findall(decode(tree.read(entry) or b""))
    if raw is None and entry.lower().endswith((".vhdr", ".set", ".fif")):
        try:
            raw = open_raw(tree.on_disk(entry), entry)[0]
        except InputError:
            raw = None
    names += [Path(name).name for name in (raw.filenames if raw else ()) if name]
    return [name for name in dict.fromkeys(names) if "/" not in name and tree.exists(name)]


def _header(tree: LocalTree, entry: str) -> Header:
    header = read_header(tree, entry)
    if header is None or header.format == "edf-eyelink":
        raise InputError(f"{entry}: it is EyeLink's own format, not the European Data Format")
    if not header.channels:
        what = "annotations only" if header.format in EDF else "no channels"
        raise InputError(f"{entry}: it holds {what}, and no signal to import")
    if not header.rate or round(header.rate * 1000) < 1:
        raise InputError(f"{entry}: it has no steady sampling rate")
    return header


def _all_annotations(tree: LocalTree, names: list[str], header: Header) -> Any:
    holder = next((name for name in names if name.lower().endswith(".vmrk")), names[0])
    for encoding in ("utf8", "latin1") if header.format != "snirf" else ():
        with suppress(Exception), remarks():  # MNE refuses a file with errors of every type
            rate = float(header.rate or 0)
            return mne.read_annotations(tree.on_disk(holder), rate, encoding=encoding)
    return None


def from_file(tree: LocalTree, entry: str) -> Recording:
    header, findings, raw, remarked = _header(tree, entry), Findings(), None, list[str]()
    try:
        raw, remarked = open_raw(tree.on_disk(entry), entry)
    except InputError:  # its message may quote the header's patient fields
        findings.add(codes.PARTLY_READ, "", "its markers and positions, since MNE cannot open it")
    names, annotations = members(tree, entry, raw), None
    if CROPPED.search(" ".join(remarked)):
        annotations = _all_annotations(tree, names, header)
        if annotations is None:
            findings.add(codes.PARTLY_READ, "", "the parts of markers that lie outside its samples")
    pins = dict(zip(names, tree.pins(names), strict=True))
    personal = _personal(raw.info) if raw else {}
    if header.format in EDF:
        with tree.open(entry) as file:
            text = file.read(168).decode("latin-1")
        personal |= {"patient": text[8:88].strip(), "recording": text[88:].strip()}
    identity = ":".join(str(pin.digest) for pin in pins.values())
    return Recording(header, raw, identity, tree, pins, personal, findings, annotations)


def from_raw(raw: Any) -> Recording:
    """It may have been cropped or filtered, so it pins no file."""
    rate = Fraction(str(raw.info["sfreq"]))
    channels = tuple(
        HeaderChannel(own["ch_name"], FIF_UNITS.get(int(own["unit"]))) for own in raw.info["chs"]
    )
    header = Header("", rate, int(raw.n_times), channels, "continuous")
    digest = sha256(repr((raw.ch_names, rate, int(raw.n_times))).encode())
    for start in (0, raw.n_times // 2):
        digest.update(raw.get_data(start=start, stop=start + 1000, verbose="error").tobytes())
    return Recording(header, raw, digest.hexdigest(), personal=_personal(raw.info))
