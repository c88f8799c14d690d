"""Datasets that are mostly events, and one very large table beside release 0.1.0.

`python -m tests.benchmarks.events [ROWS]` times only the large table, with so many rows.
"""

import json
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from platformdirs import user_cache_path

from tests.benchmarks.timing import LAYERS_MAP, median_cost, row, run, table
from tests.release.running import CHECKOUT, COMMIT, cached, unpack_release

LARGE_ROWS = 2_000_000
ROUNDS = 5
EVENTS = "import layers_map as m, sys; b = m.Bundle.open(sys.argv[1]); b.events(b.media[0])"
KINDS = ("stimulus", "response", "fixation", "feedback", "cue", "blink", "rest")
PICTURES = 400


def markers(rng, number, onset):
    """What MNE-BIDS writes: onsets on a grid of 512 Hz, a few codes, and the sample."""
    sample, code = round(onset * 512), rng.randrange(7)
    return {
        "onset": sample / 512,
        "duration": 0.0,
        "trial_type": KINDS[code],
        "value": code,
        "sample": sample,
    }


def floats(rng, number, onset):
    """Times with all the digits of a float, which are finer than a nanosecond."""
    return {
        "onset": onset,
        "duration": rng.random() / 2,
        "trial_type": rng.choice(KINDS),
        "response_time": rng.choice(["n/a", rng.random()]),
    }


def distinct_values(rng, number, onset):
    """A code of its own in every row."""
    return {
        "onset": f"{onset:.4f}",
        "duration": "n/a",
        "trial_type": rng.choice(KINDS),
        "value": rng.randrange(10**6),
    }


def many_columns(rng, number, onset):
    """An experiment's whole log: 24 columns, with a picture and a word."""
    cells = {
        "onset": f"{onset:.6f}",
        "duration": f"{rng.random() / 2:.3f}",
        "trial_type": rng.choice(KINDS),
        "stim_file": f"picture_{rng.randrange(PICTURES):03}.png",
        "word": f"word{rng.randrange(3000)}",
        "trial": number,
        "response_time": rng.choice(["n/a", f"{rng.random():.4f}"]),
        "correct": rng.choice(["true", "false"]),
    }
    cells |= {f"measure_{n}": f"{rng.gauss(0, 50):.3f}" for n in range(8)}
    return cells | {f"factor_{n}": rng.choice(["left", "right", "n/a"]) for n in range(8)}


def plain(rng, number, onset):
    return {
        "onset": f"{onset:.3f}",
        "duration": 0.5,
        "trial_type": KINDS[number % 7],
        "value": number % 7,
        "response_time": f"0.{number * 37 % 1000}",
    }


# What makes a row, the number of files, and the number of rows in each.
DATASETS = {
    "markers": (markers, 200, 1000),
    "floats": (floats, 100, 1000),
    "distinct-values": (distinct_values, 40, 2500),
    "many-columns": (many_columns, 100, 500),
    "few-files": (plain, 4, 50_000),
}


def make(root, make_row, files, rows):
    """Write a dataset of EEG recordings, four for each subject, with these events."""
    rng = random.Random(0)
    (root / "stimuli").mkdir(parents=True)
    (root / "dataset_description.json").write_text('{"Name": "Events", "BIDSVersion": "1.10.0"}')
    for number in range(PICTURES if "stim_file" in make_row(rng, 0, 0.0) else 0):
        (root / f"stimuli/picture_{number:03}.png").touch()
    channels = "name\ttype\tunits\n" + "".join(f"E{n}\tEEG\tuV\n" for n in range(32))
    for number in range(files):
        subject, run = divmod(number, 4)
        (root / f"sub-{subject}/eeg").mkdir(parents=True, exist_ok=True)
        stem = f"{root}/sub-{subject}/eeg/sub-{subject}_task-a_run-{run}"
        sidecar = {"TaskName": "a", "SamplingFrequency": 512, "RecordingDuration": rows + number}
        Path(f"{stem}_eeg.edf").touch()
        Path(f"{stem}_eeg.json").write_text(json.dumps(sidecar))
        Path(f"{stem}_channels.tsv").write_text(channels)
        with open(f"{stem}_events.tsv", "w") as file:
            print(*make_row(rng, 0, 0.0), sep="\t", file=file)
            for index in range(rows):
                cells = make_row(rng, index, index + rng.random() / 2)
                file.write("\t".join(map(str, cells.values())) + "\n")
    return root


def made_datasets(scratch):
    return [make(scratch / name, *recipe) for name, recipe in DATASETS.items()]


def release_path():
    """Return the PYTHONPATH of the release, with any packages that its comparison installed."""
    cache = user_cache_path("layers-map-release")
    tree = cached(cache / COMMIT, unpack_release)
    return os.pathsep.join(map(str, [tree, *cache.glob("packages/*")]))


def one_table(scratch, rows=LARGE_ROWS):
    """Print what the release and the working tree take for one table, in turn."""
    source = make(scratch / "source", plain, 1, rows)
    bundle, export = scratch / "bundle", scratch / "export"
    commands = {
        "`import`": [*LAYERS_MAP, "import", source, "-o", bundle],
        "`export`": [*LAYERS_MAP, "export", bundle, "--to", "bids", "-o", export],
        "`bundle.events`": [sys.executable, "-c", EVENTS, bundle],
    }
    paths = (str(CHECKOUT), release_path())
    rounds = {path: [] for path in paths}
    for path in paths * ROUNDS:  # Whoever runs first also pays for memory that was never used.
        env = os.environ | {"PYTHONPATH": path}
        rounds[path].append([run(command, env=env, cwd=scratch) for command in commands.values()])
        shutil.rmtree(bundle)
        shutil.rmtree(export)
    costs = [map(median_cost, zip(*rounds[path], strict=True)) for path in paths]
    table(f"{rows:,} events in one file", "Now", "Release 0.1.0", "Share")
    for name, ours, theirs in zip(commands, *costs, strict=True):
        row(name, ours, theirs, f"**{ours.seconds / theirs.seconds:.0%}**")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        one_table(Path(folder), *map(int, sys.argv[1:]))
