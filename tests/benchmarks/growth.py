"""Every command and call at one size and at ten times that, and scripts' loops beside 0.1.0.

`python -m tests.benchmarks.growth [RECORDINGS]` times only the growth, from so many recordings.
"""

import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import nullcontext
from pathlib import Path

import edfio
import numpy as np

import layers_map
from tests.benchmarks.events import release_path
from tests.benchmarks.timing import Cost, median_cost, row, table
from tests.pds.made import GRANTED
from tests.pds.servers import Account, reference_pds, why_not
from tests.release.running import CHECKOUT

ROW = [{"onset": 1.0, "duration": 1.0, "label": "x"}]
EVENTS, RATE = 100, 10
ROUNDS = 3


def make(root, recordings, channels=32, with_samples=True):
    """Write one recording for each subject, with a hundred events."""
    names = [f"E{number}" for number in range(channels)]
    root.mkdir()
    (root / "dataset_description.json").write_text('{"Name": "Growth", "BIDSVersion": "1.10.0"}')
    people = "".join(f"sub-{number:04}\t30\n" for number in range(recordings))
    (root / "participants.tsv").write_text(f"participant_id\tage\n{people}")
    content = b""
    if with_samples:
        wave = np.sin(np.arange(RATE * (EVENTS + 5)))
        signals = [edfio.EdfSignal(wave, RATE, label=n, physical_dimension="uV") for n in names]
        content = edfio.Edf(signals).to_bytes()
    sidecar = {"TaskName": "a", "SamplingFrequency": RATE, "PowerLineFrequency": 50}
    files = {
        "eeg.json": json.dumps(sidecar),
        "channels.tsv": "name\ttype\tunits\tstatus\n"
        + "".join(f"{name}\tEEG\tuV\tgood\n" for name in names),
        "events.tsv": "onset\tduration\ttrial_type\n"
        + "".join(f"{second}.5\t0.1\tt{second % 3}\n" for second in range(EVENTS)),
    }
    for number in range(recordings):
        folder = root / f"sub-{number:04}/eeg"
        folder.mkdir(parents=True)
        (folder / f"sub-{number:04}_task-a_eeg.edf").write_bytes(content)
        for ending, text in files.items():
            (folder / f"sub-{number:04}_task-a_{ending}").write_text(text)
    return root


def edit_and_save(bundle, path=None):
    for medium in bundle.media:
        medium.signal.channels[0].status = "bad"
    bundle.save(path)


def for_each(call):
    return lambda bundle: [call(bundle, medium) for medium in bundle.media]


def subject_of(medium):
    return medium.features["source.path"].partition("/")[0]


LOOPS = {
    "events": for_each(lambda b, m: b.events(m)),
    "annotate": for_each(lambda b, m: b.annotate(m, "x", ROW)),
    "find": for_each(lambda b, m: b.media.find(subject=subject_of(m), task="a")),
    "remove": lambda b: [b.participants.remove(one) for one in list(b.participants)[::2]],
    "realign": for_each(lambda b, m: b.realign(m)),
    "mne_info": for_each(lambda b, m: b.mne_info(m)),
    "mne_annotations": for_each(lambda b, m: b.mne_annotations(m)),
    "mne_raw": for_each(lambda b, m: b.mne_raw(m)),
    "samples": for_each(lambda b, m: b.samples(b.annotate(m, "x", ROW).annotations[0], m)),
    "bids_path": for_each(lambda b, m: b.media.find(b.bids_path(m))),
    "rename_channels": for_each(lambda b, m: b.rename_channels({"E1": "T7"}, m)),
    "relabel_events": for_each(lambda b, m: b.relabel_events({"t1": "go"}, m)),
}


def steps(source, path, out, pds):
    """Yield what to time, in an order in which each step has what it needs."""

    def opened():
        return layers_map.Bundle.open(path)

    def update():
        sidecar = source / "sub-0001/eeg/sub-0001_task-a_eeg.json"
        sidecar.write_text(sidecar.read_text().replace("50", "60"))
        layers_map.update(path, jobs=1)

    def set_column():
        bundle = opened()
        values = {person.participant_id: "nl" for person in bundle.participants}
        bundle.set_column("native_language", values, description="The first language")

    yield "`import`", lambda: layers_map.import_dataset(source, path, jobs=1)
    for name, loop in LOOPS.items():
        yield f"`{name}`, for each recording", lambda loop=loop: loop(opened())
    yield "`rename_task`", lambda: opened().rename_task("a", "b")
    yield "`set_column`", set_column
    yield "`withheld`", lambda: list(opened().withheld())
    yield "`validate`", lambda: layers_map.validate(path, jobs=1)
    yield "`review`", lambda: layers_map.review(path)
    yield "`report`", lambda: opened().report(out / "report.html")
    yield "`tables`", lambda: layers_map.write_tables([path], out / "tables", jobs=1)
    yield "`ungrounded`", lambda: layers_map.ungrounded(path)
    yield "`hed`", lambda: list(layers_map.hed_strings(path))
    yield "`check`", lambda: layers_map.check(source, jobs=1)
    yield "`export --data`", lambda: opened().export("bids", out / "bids", data=source, jobs=1)
    yield "`convert` to NWB", lambda: layers_map.convert_dataset(source, "nwb", out / "nwb", jobs=1)
    yield "`ground`", lambda: layers_map.ground(opened())
    yield "`confirm`", lambda: layers_map.confirm(path)
    yield "`ingest`", lambda: layers_map.ingest([source], out / "ingested", jobs=1)
    if pds:
        yield from steps_on_a_server(source, out, Account(pds))
    yield "Edit each recording, and `save`", lambda: edit_and_save(opened())
    yield "`diff`", lambda: layers_map.diff(path)
    yield "`update`", update
    yield "`apply`", lambda: layers_map.apply(path, source)


def steps_on_a_server(source, out, account):
    path, datasets = out / "to publish", []
    layers_map.import_dataset(source, path, settings={"consent": GRANTED}, jobs=1)
    yield "`publish`", lambda: account.publish(path, jobs=1)
    yield "`list`", lambda: datasets.extend(layers_map.list_datasets(account.did, pds=account.url))
    yield "`pull`", lambda: layers_map.pull(datasets[0].uri, out / "pulled", pds=account.url)
    yield "`unpublish`", lambda: layers_map.unpublish(path, **account.login)


def cpu_seconds():
    """Return the CPU time of this process, finely, and that of its ended workers."""
    return time.process_time() + sum(os.times()[2:4])


def times(scratch, recordings, pds):
    folder = scratch / str(recordings)
    (folder / "out").mkdir(parents=True)
    seconds = {}
    source = make(folder / "source", recordings)
    for name, step in steps(source, folder / "bundle", folder / "out", pds):
        gc.collect()  # or a step would pay for the garbage of those before it
        start = cpu_seconds()
        step()
        seconds[name] = cpu_seconds() - start
    shutil.rmtree(folder)
    return seconds


def growth(scratch, recordings=40):
    """Print the least CPU time of each step, in one process that has loaded its libraries."""
    warnings.simplefilter("ignore")
    sizes = (recordings, 10 * recordings)
    with nullcontext() if why_not() else reference_pds() as pds:
        names = list(times(scratch, 2, pds))
        rounds = [{size: times(scratch, size, pds) for size in sizes} for _ in range(ROUNDS)]
    table("Command or call", f"{recordings} recordings", f"{10 * recordings}", "Growth")
    for name in names:
        small, large = (min(one[size][name] for one in rounds) for size in sizes)
        row(name, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}×")


# The release has no module of ours, so this script stands alone.
SCRIPT = """
import os, resource, sys
import layers_map, layers_map.records, pyarrow
source, folder, task = sys.argv[1:]
if not os.path.exists(folder + "/bundle"):
    layers_map.import_dataset(source, folder + "/bundle")
bundle = layers_map.Bundle.open(folder + "/bundle")
start = sum(os.times()[:4])
if task == "report":
    bundle.report(folder + "/report.html")
else:
    for medium in bundle.media:
        if task == "events":
            bundle.events(medium)
        elif task == "annotate":
            bundle.annotate(medium, "x", [{"onset": 1.0}])
        else:
            medium.signal.channels[0].status = "bad"
    if task == "edit":
        bundle.save(folder + "/edited")
print(sum(os.times()[:4]) - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000)
"""
BESIDE_THE_RELEASE = {(1000, 32): ["events", "annotate"], (500, 1024): ["edit", "report"]}


def cost_of_script(source, folder, task, python_path):
    """Run one task with the layers-map at `python_path`. Its bundle stays in `folder`."""
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-c", SCRIPT, source, folder, task]
    env = os.environ | {"PYTHONPATH": python_path}
    printed = subprocess.check_output(command, env=env, cwd=folder)
    shutil.rmtree(folder / "edited", ignore_errors=True)
    (folder / "report.html").unlink(missing_ok=True)
    return Cost(*map(float, printed.split()))


def loops(scratch):
    """Print seconds of CPU time and peak memory for the working tree and for the release."""
    table("Recordings", "Channels", "Task", "Now", "Release 0.1.0", "Ratio")
    paths = {"now": str(CHECKOUT), "release": release_path()}
    for (recordings, channels), tasks in BESIDE_THE_RELEASE.items():
        source = make(scratch / f"source{channels}", recordings, channels, with_samples=False)
        for task in tasks:
            costs = {name: [] for name in paths}
            for name in [*paths] * ROUNDS:
                folder = scratch / f"{name}{channels}"
                costs[name].append(cost_of_script(source, folder, task, paths[name]))
            ours, theirs = map(median_cost, costs.values())
            ratio = theirs.seconds / ours.seconds
            row(recordings, channels, task, ours, theirs, f"**{ratio:.1f}×**")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        growth(Path(folder), *map(int, sys.argv[1:]))
