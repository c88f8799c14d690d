"""Outside tools that read what was converted."""

import json
import shutil
import subprocess
import warnings
from contextlib import contextmanager

import mne_bids
import pynwb
import pytest


def bids_errors(root):
    validator = shutil.which("bids-validator-deno") or pytest.skip("needs bids-validator-deno")
    run = subprocess.run([validator, "--json", root], capture_output=True, check=False)
    return [own for own in json.loads(run.stdout)["issues"]["issues"] if own["severity"] == "error"]


def read_bids(root, pattern="*"):
    [header] = root.rglob(f"{pattern}.vhdr")
    with warnings.catch_warnings(action="ignore"):
        return mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(header), verbose="error")


def events(raw):
    """Each annotation's label, its first sample and its length in samples."""
    notes, rate = raw.annotations, raw.info["sfreq"]
    rows = zip(notes.description, notes.onset, notes.duration, strict=True)
    return [
        (str(label), round(onset * rate), round(length * rate)) for label, onset, length in rows
    ]


@contextmanager
def read_nwb(root, pattern="*"):
    [path] = root.rglob(f"{pattern}.nwb")
    assert pynwb.validate(path=str(path)) == []
    with pynwb.NWBHDF5IO(path) as io:
        yield io.read()
