"""Small BIDS datasets for tests, and plain readers of bundles that use none of our code."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import layers_map

EEG = "sub-01/eeg/sub-01_task-a"
SIDECAR = {
    "TaskName": "a",
    "SamplingFrequency": 500,
    "PowerLineFrequency": 50,
    "EEGReference": "Cz",
    "SoftwareFilters": "n/a",
}
BASE = {
    "dataset_description.json": {"Name": "Tiny", "BIDSVersion": "1.10.0"},
    f"{EEG}_eeg.edf": b"",
    f"{EEG}_eeg.json": SIDECAR,
}


def tsv(*rows):
    """Rows whose cells are separated by `|`."""
    return "".join(row.replace("|", "\t") + "\n" for row in rows)


def make(root, files=(), base=BASE):
    """A dataset from {path: JSON value, text or bytes}. None leaves a file of `base` out."""
    for name, content in (base | dict(files)).items():
        if content is None:
            continue
        path = Path(root, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            os.symlink(content, path)
            continue
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(root)


def read_tsv(path):
    with open(path, encoding="utf-8-sig", errors="replace", newline="") as lines:
        rows = [row for row in csv.reader(lines, delimiter="\t") if "".join(row).strip()]
    return [
        dict(zip(map(str.strip, rows[0]), map(str.strip, row), strict=False)) for row in rows[1:]
    ]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def contents(root):
    """Every JSON and TSV file of a dataset, parsed."""
    readers = {".json": read_json, ".tsv": read_tsv}
    paths = (path for path in Path(root).rglob("*") if path.suffix in readers)
    return {path.relative_to(root).as_posix(): readers[path.suffix](path) for path in paths}


def features(owner):
    return {entry["key"]: entry["value"] for entry in owner.get("features", {}).get("entries", ())}


class Saved:
    """A bundle's public records, as they are on disk."""

    def __init__(self, path):
        self.path = Path(path)
        files = sorted(self.path.glob("records/**/*.jsonl"))
        self.text = "".join(file.read_text(encoding="utf-8") for file in files)
        lines = map(json.loads, filter(None, self.text.split("\n")))
        self.records = {line["uri"]: line["value"] for line in lines}

    def of(self, kind):
        return [record for record in self.records.values() if record["$type"].endswith(kind)]

    def medium(self, part="_eeg."):
        (found,) = (m for m in self.of(".media") if part in features(m).get("source.path", ""))
        return found

    @property
    def signal(self):
        return self.medium()["signal"]

    def participant(self, name="sub-01"):
        (found,) = (p for p in self.of(".participant") if p["participantId"] == name)
        return found

    @property
    def events(self):
        return [one for layer in self.of(".annotationLayer") for one in layer["annotations"]]

    @property
    def spans(self):
        return [event.get("anchor", {}).get("signalSpan") for event in self.events]

    @property
    def findings(self):
        found = {}
        for finding in read_json(self.path / "private/findings.json"):
            found[finding["code"]] = f"{found.get(finding['code'], '')} {finding['message']}"
        return found


def imported(folder, files=(), settings=None, *, base=BASE, returns=True):
    """Import a new dataset, and check that it is valid and, if it `returns`, exports the same."""
    source, bundle = make(folder / "source", files, base), folder / "bundle"
    layers_map.import_dataset(source, bundle, settings=settings)
    saved = Saved(bundle)
    assert "invalid-record" not in saved.findings
    assert not layers_map.validate(bundle).failed()
    if returns:
        layers_map.Bundle.open(bundle).export("bids", folder / "export")
        assert contents(folder / "export") == contents(source)
    return saved


def changes(before, after):
    """{(file, key) or (file, row, column): new value}; a whole file where its shape differs."""
    old, new = contents(before), contents(after)
    found = {}
    for path in old | new:
        a, b = old.get(path), new.get(path)
        if isinstance(a, dict) and isinstance(b, dict):
            found |= {(path, key): b.get(key) for key in a | b if a.get(key) != b.get(key)}
        elif a is not None and b is not None and len(a) == len(b):
            for number, (x, y) in enumerate(zip(a, b, strict=True)):
                found |= {
                    (path, number, key): y.get(key) for key in x | y if x.get(key) != y.get(key)
                }
        elif a != b:
            found[path] = b
    return found


def validator_errors(dataset):
    """The kinds of error that the official BIDS validator reports, but for empty data files."""
    program = shutil.which("bids-validator-deno", path=os.path.dirname(sys.executable))
    if program is None:
        pytest.skip("install bids-validator-deno, from the dev extra")
    command = [program, str(dataset), "--format", "json", "--ignoreNiftiHeaders"]
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    with tempfile.TemporaryFile() as output:
        subprocess.run(command, stdout=output, check=False, env=environment)
        output.seek(0)
        issues = json.load(output)["issues"]["issues"]
    errors = {(one["code"], one.get("subCode")) for one in issues if one["severity"] == "error"}
    return {error for error in errors if error[0] != "EMPTY_FILE"}
