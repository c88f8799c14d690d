"""The benchmark: `python -m tests.benchmarks [PART...]`. See docs/performance.md."""

import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

from tests.benchmarks.events import made_datasets, one_table
from tests.benchmarks.timing import LAYERS_MAP, in_turn, row, run, table

HERE = Path(__file__).parent
REFERENCE = Path(os.environ["LAYERS_MAP_REFERENCE"])
PEER = [os.environ["LAYERS_MAP_PEERS"], Path(os.environ["LAYERS_MAP_CHECKERS"], "peer_read.py")]
LARGE = [REFERENCE / "openneuro" / name for name in ("ds005385", "ds002345", "ds004952")]
SMALL = [REFERENCE / "bids-examples" / name for name in ("ds000117", "eeg_matchingpennies")]
OTHERS = [
    *SMALL,
    *(REFERENCE / "bids-examples" / name for name in ("7t_trt", "motion_dualtask", "ieeg_visual")),
]


def against(peers, sources, scratch, rounds=11):
    """Print how many times as fast as each peer the import is, and give those ratios."""
    table("Input", "`import`", *peers)
    ratios = []
    for source in sources:
        commands = {"ours": [*LAYERS_MAP, "import", source, "-o", scratch / "out"]}
        commands |= {peer: [*PEER, peer, source] for peer in peers}
        for peer in peers:
            printed = subprocess.check_output(commands[peer], text=True, stderr=subprocess.DEVNULL)
            assert re.search("[1-9]", printed), f"{peer} reads nothing of {source.name}"
        ours, *theirs = in_turn(commands, rounds, [scratch / "out"]).values()
        ratios.append([cost.seconds / ours.seconds for cost in theirs])
        row(
            source.name,
            ours,
            *(f"{c.seconds:.2f} s, **{r:.2f}×**" for c, r in zip(theirs, ratios[-1], strict=True)),
        )
    return ratios


def openneuro_datasets(scratch):
    """bids2table passes over a folder with a dot in its name, so a version gets a plain one."""
    version = REFERENCE / "versions/ds002680-1.2.0"
    copy = shutil.copytree(version, scratch / "ds002680", symlinks=True)
    return sorted([*(REFERENCE / "openneuro").iterdir(), copy], key=lambda path: path.name)


def bids(scratch, peers=("bids2table", "pybids")):
    """All the OpenNeuro clones, and then other datasets, each group with its mean and lowest."""
    for sources in (openneuro_datasets(scratch), OTHERS):
        ratios_by_peer = list(zip(*against(peers, sources, scratch), strict=True))
        for title, summary in (("Geometric mean", geometric_mean), ("Lowest", min)):
            row(title, "", *(f"**{summary(ratios):.2f}×**" for ratios in ratios_by_peer))


def bids2table(scratch):
    bids(scratch, ["bids2table"])


def events(scratch):
    against(["bids2table"], made_datasets(scratch), scratch)
    one_table(scratch)


def nwb(scratch):
    """The first 40 reference files that pynwb reads, tables included."""
    folder = scratch / "40 NWB files"
    folder.mkdir()
    script = f"""
import runpy, shutil, sys, tempfile, pathlib
read, found = runpy.run_path({str(PEER[1])!r})["read_pynwb"], 0
for path in sorted(pathlib.Path({str(REFERENCE)!r}).glob("nwb/*/*.nwb")):
    with tempfile.TemporaryDirectory() as alone:
        try:
            read(pathlib.Path(shutil.copy(path, alone)).parent)
        except Exception:
            continue
    if (found := found + 1) <= 40:
        shutil.copy(path, {str(folder)!r})
"""
    run([PEER[0], "-c", script])
    assert len(os.listdir(folder)) == 40
    against(["lazynwb", "pynwb"], [folder], scratch)


def validate(scratch):
    bundle, lexicons = scratch / "bundle", HERE.parents[1] / "lexicons"
    generate(scratch / "source", 10, 100_000)
    run([*LAYERS_MAP, "import", scratch / "source", "-o", bundle])
    table("Validator", "Annotations a second")
    for name, jobs in (
        ("`validate`, the whole process", []),
        ("The same, `--jobs 1`", ["--jobs", "1"]),
    ):
        (cost,) = in_turn({name: [*LAYERS_MAP, "validate", bundle, *jobs]}, 3).values()
        row(name, f"{round(10**6 / cost.seconds, -3):,.0f}")
    peers = {
        "@atproto/lexicon": [os.environ["LAYERS_MAP_NODE"], HERE / "validator.cjs"],
        "lexrpc": [sys.executable, HERE / "validators.py", "lexrpc"],
        "lairs": [os.environ["LAYERS_MAP_LAIRS_PYTHON"], HERE / "validators.py", "lairs"],
    }
    env = os.environ | {"NODE_PATH": f"{os.environ['LAYERS_MAP_PDS_INSTALL']}/node_modules"}
    for name, command in peers.items():
        row(
            name,
            f"{round(int(subprocess.check_output([*command, bundle, lexicons], env=env)), -2):,}",
        )


def generate(root, subjects, events):
    """EEG recordings with 64 channels. No two sidecars or events tables are the same."""
    channels = "name\ttype\tunits\n" + "".join(f"E{n}\tEEG\tuV\n" for n in range(64))
    root.mkdir()
    (root / "dataset_description.json").write_text('{"Name": "Generated", "BIDSVersion": "1.10.0"}')
    (root / "participants.tsv").write_text(
        "participant_id\tage\n" + "".join(f"sub-{n}\t{20 + n % 50}\n" for n in range(subjects))
    )
    for n in range(subjects):
        (root / f"sub-{n}/eeg").mkdir(parents=True)
        stem = f"{root}/sub-{n}/eeg/sub-{n}_task-a"
        Path(f"{stem}_eeg.edf").touch()
        Path(f"{stem}_channels.tsv").write_text(channels)
        Path(f"{stem}_eeg.json").write_text(
            json.dumps(
                {"TaskName": "a", "SamplingFrequency": 500, "RecordingDuration": events + n + 1}
            )
        )
        with open(f"{stem}_events.tsv", "w") as file:
            file.write("onset\tduration\ttrial_type\tvalue\tresponse_time\n")
            file.writelines(
                f"{k + n % 997 / 1000:.3f}\t0.5\tkind{k % 7}\t{k % 7}\t0.{(k * 37 + n) % 1000}\n"
                for k in range(events)
            )


def scale(scratch):
    table("Input", "Command", "A tenth of it", "All of it", "Growth")
    shapes = {
        "6,000 subjects, 2 million events": [(600, 333), (6000, 333)],
        "2 million events in one file": [(1, 200_000), (1, 2_000_000)],
    }
    for title, sizes in shapes.items():
        costs = []
        for size in sizes:
            source, bundle, export = (scratch / name for name in ("source", "bundle", "export"))
            generate(source, *size)
            commands = {
                "import": ["import", source, "-o", bundle],
                "validate": ["validate", bundle],
                "export": ["export", bundle, "--to", "bids", "-o", export],
            }
            costs.append({name: run([*LAYERS_MAP, *command]) for name, command in commands.items()})
            for folder in (source, bundle, export):
                shutil.rmtree(folder)
        for name, small in costs[0].items():
            row(
                title,
                f"`{name}`",
                small,
                costs[1][name],
                f"{costs[1][name].seconds / small.seconds:.1f}×",
            )


def digests(scratch):
    from layers_map.sources.digests import digest_files

    os.environ["LAYERS_MAP_CACHE"] = str(scratch / "cache")
    cores = os.cpu_count()
    files = [(str(scratch / f"{n}.bin"), "sha256") for n in range(4 * cores)]
    for path, _ in files:
        Path(path).write_bytes(os.urandom(2**20) * 256)
    os.sync()
    for path, _ in files:  # the first read of fresh pages measures the machine, not the hashing
        Path(path).read_bytes()
    speed = ["openssl", "speed", "-multi", str(cores), "-seconds", "2", "-bytes", "16384", "sha256"]
    printed = subprocess.check_output(speed, text=True, stderr=subprocess.DEVNULL)
    theirs = float(re.findall(r"([\d.]+)k", printed)[-1]) * 1000
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        digest_files(files)
        seconds.append(time.perf_counter() - start)
    ours = len(files) * 2**28 / seconds[0]
    table("SHA-256", "`openssl speed`", "Share", "The same files again")
    row(
        f"{ours / 1e6:,.0f} MB/s",
        f"{theirs / 1e6:,.0f} MB/s",
        f"**{ours / theirs:.0%}**",
        f"{seconds[1] * 1000:.0f} ms",
    )


OPEN = "import layers_map as m, sys; b = m.Bundle.open(sys.argv[1]); e = b.media[0]; "
CALLS = {
    "Open, and read one recording's events": OPEN + "b.events(e)",
    "Open, edit and `save`": OPEN + "e.title = 'x'; b.save(sys.argv[2])",
    "Open, `annotate` and `save`": OPEN + "b.annotate(e, 'x', [{'onset': 1}]); b.save(sys.argv[2])",
    "`read` and `save`": "import layers_map as m, sys; m.read(sys.argv[3]).save(sys.argv[2])",
}


def commands(scratch):
    sources = [SMALL[1], LARGE[0], LARGE[2]]
    table("Command", *(source.name for source in sources))
    out, columns = scratch / "out", []
    for source in sources:
        bundle = scratch / source.name
        run([*LAYERS_MAP, "import", source, "-o", bundle])
        own = {
            "--help": [],
            "import": [source, "-o", out],
            "export": [bundle, "--to", "bids", "-o", out],
            "validate": [bundle],
            "check": [source],
            "tables": [bundle, "-o", out],
            "report": [bundle, "-o", out / "report.html"],
            "ungrounded": [bundle],
            "withheld": [bundle],
        }
        timed = {f"`{name}`": [*LAYERS_MAP, name, *arguments] for name, arguments in own.items()}
        timed |= {
            name: [sys.executable, "-c", code, bundle, out, source] for name, code in CALLS.items()
        }
        columns.append(in_turn(timed, 3, [out]))
    for name in columns[0]:
        row(name, *(column[name] for column in columns))


WORK = """
b.media[40].signal.channels[3].status = "bad"
b.annotate(b.media[900], "mine", [{"onset": 1}])
b.save()
"""


def update(scratch):
    """Update the largest clone after one sidecar has changed, as it is and with work in it."""
    source = shutil.copytree(LARGE[0], scratch / "source", symlinks=True)
    sidecar = min(source.glob("sub-100/*/eeg/*_eeg.json"))
    plain, edited, fresh = (scratch / name for name in ("plain", "edited", "fresh"))
    for bundle in (plain, edited):
        run([*LAYERS_MAP, "import", source, "-o", bundle])
    run([sys.executable, "-c", OPEN + "pass" + WORK, edited])
    commands = {
        "`import`": [*LAYERS_MAP, "import", source, "-o", fresh],
        "`update` of a bundle without edits": [*LAYERS_MAP, "update", plain],
        "`update` of a bundle with an edit and a layer": [*LAYERS_MAP, "update", edited],
    }
    seconds = {name: [] for name in commands}
    for frequency in range(51, 58):
        keys = json.loads(sidecar.read_text()) | {"PowerLineFrequency": frequency}
        sidecar.write_text(json.dumps(keys))
        shutil.rmtree(fresh, ignore_errors=True)
        for name, command in commands.items():
            seconds[name].append(run(command).seconds)
    table("Command", "Seconds", "Of the import")
    for name, own in seconds.items():
        row(name, f"{median(own):.2f}", f"**{median(own) / median(seconds['`import`']):.0%}**")


def bxi(_scratch):
    subprocess.run([sys.executable, "-m", "tests.benchmarks.bxi"], check=True)


def publish(_scratch):
    subprocess.run([sys.executable, "-m", "tests.benchmarks.publish", LARGE[0]], check=True)


def tables(_scratch):
    subprocess.run([sys.executable, "-m", "tests.benchmarks.tables"], check=True)


def ingest(scratch):
    command = [
        *LAYERS_MAP,
        "ingest",
        REFERENCE / "openneuro",
        REFERENCE / "dandi",
        "-o",
        scratch / "out",
    ]
    first, again = (in_turn({"": command}, 3, outputs)[""] for outputs in ([scratch / "out"], []))
    table("First run", "Rerun", "Share")
    row(first, again, f"**{again.seconds / first.seconds:.0%}**")


# A command's peak of memory is at least that of the process which starts it. So these two parts,
# which load the library, have processes of their own.


def growth(scratch):
    in_its_own_process("growth", scratch)


def loops(scratch):
    in_its_own_process("loops", scratch)


def in_its_own_process(part, scratch):
    script = f"from tests.benchmarks.growth import *; {part}(Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, scratch], check=True)


PARTS = [bids, events, nwb, validate, scale, growth, loops, commands]
PARTS += [update, tables, ingest, bxi, publish, digests]

if __name__ == "__main__":
    compileall.compile_dir(HERE.parents[1] / "layers_map", quiet=1)
    by_name = {part.__name__: part for part in (*PARTS, bids2table)}
    for part in [by_name[name] for name in sys.argv[1:]] or PARTS:
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder))
