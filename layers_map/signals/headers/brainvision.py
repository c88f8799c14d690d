"""BrainVision: a text header (.vhdr) that names a file of bare samples."""

import posixpath
import re
from decimal import Decimal
from fractions import Fraction

from layers_map.signals.headers.fields import check_channel_count, decode, number, whole
from layers_map.signals.headers.model import Header, HeaderChannel
from layers_map.sources.tree import Tree

MAX_HEADER_BYTES = 16 * 1024 * 1024

_FIRST_LINE = re.compile(r"\s*Brain ?Vision.*Header File", re.IGNORECASE)
_SAMPLE_BYTES = {"INT_16": 2, "UINT_16": 2, "INT_32": 4, "IEEE_FLOAT_32": 4}
_DEFAULT_UNIT = "µV"  # what the format means by an omitted unit


def read(tree: Tree, path: str) -> Header:
    with tree.open(path) as file:
        raw = file.read(MAX_HEADER_BYTES)
    content = raw.decode("utf-16") if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else decode(raw)
    sections = _sections(content)
    common = sections.get("common infos", {})
    if not common and not _FIRST_LINE.match(content):
        raise ValueError("it is not a BrainVision header")
    count = whole(common.get("numberofchannels", ""), "NumberOfChannels", 1)
    check_channel_count(count)
    in_time = common.get("datatype", "TIMEDOMAIN").upper().startswith("TIMEDOMAIN")
    rate = _rate(common.get("samplinginterval", "")) if in_time else None
    width = None
    if common.get("dataformat", "BINARY").upper() == "BINARY":
        width = _SAMPLE_BYTES.get(sections.get("binary infos", {}).get("binaryformat", "").upper())
    samples = _samples(tree, path, common, count * width if width else None)
    segmented = common.get("segmentationtype", "").upper() in ("MARKERBASED", "FIXTIME")
    per_epoch = whole(common.get("segmentdatapoints") or "0", "SegmentDataPoints")
    entries = sections.get("channel infos", {})
    return Header(
        "brainvision",
        rate=rate,
        samples=samples,
        channels=tuple(_channel(entries, n, rate) for n in range(1, count + 1)),
        recording_type="epoched" if segmented else None,
        epochs=samples // per_epoch if segmented and samples and per_epoch else None,
        bit_depth=8 * width if width else None,
    )


def _sections(content: str) -> dict[str, dict[str, str]]:
    sections: dict[str, dict[str, str]] = {}
    current: dict[str, str] = {}
    for line in map(str.strip, content.splitlines()):
        if line.startswith("["):
            name = line.strip("[]").lower()
            if name == "comment":  # free text to the end of the file
                break
            current = sections.setdefault(name, {})
        elif not line.startswith(";"):
            key, _, value = line.partition("=")
            current[key.strip().lower()] = value.strip()
    return sections


def _rate(microseconds: str) -> Fraction:
    interval = number(microseconds, "SamplingInterval")
    if interval <= 0:
        raise ValueError("SamplingInterval is not positive")
    rate = 1_000_000 / interval
    # No decimal interval spells 300 Hz: 3333.3333 is as near as the writer could get.
    written = Decimal(microseconds.replace(",", ".")).normalize()
    digits = min(len(written.as_tuple().digits), 15)
    if digits >= 6 and round(rate):
        last_place = Fraction(10) ** (written.adjusted() - digits + 1)
        if abs(Fraction(1_000_000, round(rate)) - interval) < last_place:
            return Fraction(round(rate))
    return rate


def _channel(entries: dict[str, str], index: int, rate: Fraction | None) -> HeaderChannel:
    if f"ch{index}" not in entries:
        raise ValueError(f"[Channel Infos] lacks Ch{index}")
    name, _, _, unit, *_ = [*entries[f"ch{index}"].split(","), "", "", ""]
    name = name.strip().replace("\\1", ",") or str(index)
    return HeaderChannel(name, unit.strip() or _DEFAULT_UNIT, rate=rate)


def _samples(tree: Tree, path: str, common: dict[str, str], frame_bytes: int | None) -> int | None:
    stated = whole(common.get("datapoints") or "0", "DataPoints")
    data = _data_file(tree, path, common.get("datafile", ""))
    size = tree.size(data) if data else None
    if not size:
        return None
    if frame_bytes is None:
        return stated or None
    held = size // frame_bytes
    if held < stated:
        raise ValueError(f"its data file is truncated: it holds {held} of {stated} samples")
    return held or None


def _data_file(tree: Tree, path: str, named: str) -> str | None:
    """Files are often renamed while the header keeps the old name, so the namesake comes first."""
    folder, stem = posixpath.dirname(path), posixpath.splitext(path)[0]
    named = posixpath.basename(named.replace("\\", "/"))
    candidates = [stem + ".eeg"]
    if named:
        candidates.insert(0, stem + posixpath.splitext(named)[1])
        candidates.append(posixpath.join(folder, named))
    return next((file for file in candidates if file != path and tree.exists(file)), None)
