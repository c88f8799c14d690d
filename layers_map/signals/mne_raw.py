"""Recordings as MNE's `Raw`: opened from their files, and made to agree with their records."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import mne
import numpy as np

from layers_map.errors import InputError
from layers_map.mapping.wire import Wire
from layers_map.signals import mne_info
from layers_map.signals.headers import read_header
from layers_map.signals.headers.fields import cause_of
from layers_map.signals.mne_channels import MNE_TYPES
from layers_map.signals.samples import SampleChannel, Samples, columns_named
from layers_map.sources.tree import LocalTree

OPTIONS = {
    # MNE's own markers of these go unused, and no byte is wrong in Latin-1.
    ".edf": {"encoding": "latin1"},
    ".bdf": {"encoding": "latin1"},
    ".fif": {"allow_maxshield": "yes"},
}
EPOCHED = "the file is epoched, not one run of samples"
# The file knows these channels better: their type goes with a coil, or with a frequency.
KEPT_TYPES = ("mag", "grad", "ref_meg", "chpi")


@contextmanager
def reading(path: str) -> Iterator[list[Any]]:
    """Around a call of MNE. It collects the warnings, which MNE would also print."""
    logger = mne.utils.logger
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield caught
    except MemoryError:
        raise
    except Exception as error:  # MNE meets a damaged file with errors of every type
        raise InputError(f"{path}: MNE cannot read it: {cause_of(error)}") from error
    finally:
        logger.disabled = was_disabled


def open_raw(tree: LocalTree, path: str, **options: Any) -> tuple[Any, list[str]]:
    """A file's Raw, with its samples still on disk, and what MNE remarked of it."""
    place, usual = tree.on_disk(path), OPTIONS.get(PurePath(path).suffix.lower(), {})
    try:
        with reading(path) as caught:
            raw = mne.io.read_raw(place, preload=False, verbose="warning", **usual, **options)
    except InputError:
        if (header := read_header(tree, path)) and header.recording_type == "epoched":
            raise InputError(f"{path}: {EPOCHED}") from None
        raise
    return raw, [str(remark.message) for remark in caught]


def _columns(raw: Any, names: list[str]) -> list[int]:
    stored = Samples(tuple(map(SampleChannel, raw.ch_names)), Fraction(1), 0, "", lambda: iter(()))
    columns = columns_named(stored, names)
    if None in columns:
        raise InputError(f"the data file has no channel {names[columns.index(None)]!r}")
    return [column for column in columns if column is not None]


def conform(raw: Any, medium: Wire) -> Any:
    """A file's Raw with the records' channels only, under their names, types and positions."""
    signal = medium.get("signal", {})
    if not signal.get("channels"):
        return raw
    names = mne_info.channel_names(signal["channels"])
    raw.pick(_columns(raw, names), verbose="error")
    if renamed := {old: new for old, new in zip(raw.ch_names, names, strict=True) if old != new}:
        raw.rename_channels(renamed, verbose="error")
    rows = zip(names, raw.get_channel_types(), signal["channels"], strict=True)
    wanted = {
        name: kind
        for name, stored, own in rows
        if (kind := MNE_TYPES.get(own["type"], "misc")) != stored
        and own["type"] != "CUSTOM"
        and kind not in KEPT_TYPES
    }
    raw.set_channel_types(wanted, on_unit_change="ignore", verbose="error")
    mne_info.describe(raw.info, signal)
    return raw


def values(samples: Samples, start: int, stop: int) -> Any:
    """Channels by samples, in volts or each channel's own unit."""
    found, done = np.empty((len(samples.channels), stop - start)), 0
    for block in samples.blocks():
        low, high = max(start, done), min(stop, done + len(block))
        if low < high:
            found[:, low - start : high - start] = block[low - done : high - done].T
        if (done := done + len(block)) >= stop:
            break
    found *= np.array([[channel.scale] for channel in samples.channels])
    found += np.array([[channel.offset] for channel in samples.channels])
    return found


def from_samples(samples: Samples, medium: Wire) -> Any:
    """A Raw in memory, of a format that MNE does not read. `medium` has the samples' channels."""
    return mne.io.RawArray(
        values(samples, 0, samples.count), mne_info.to_info(medium), verbose="error"
    )
