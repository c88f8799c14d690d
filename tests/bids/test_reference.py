"""The real datasets, judged by outside tools and by calculations that use none of our code."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from collections import Counter
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path

import jsonschema
import pytest

import layers_map
from tests.datasets import Saved, features, read_json, read_tsv, validator_errors

ROOT = Path(os.environ.get("LAYERS_MAP_REFERENCE", "unset"))
DATASETS = [
    path.parent.relative_to(ROOT).as_posix()
    for group in ("bids-examples", "openneuro")
    for path in sorted(ROOT.glob(f"{group}/*/dataset_description.json"))
]
DATA_ENDINGS = (
    ".nii",
    ".nii.gz",
    ".edf",
    ".bdf",
    ".vhdr",
    ".set",
    ".fif",
    ".snirf",
    ".nwb",
    ".ds",
    ".mefd",
)


def judge(checkers, tool, *arguments):
    command = [sys.executable, checkers / tool, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def number(text):
    try:
        return Fraction(Decimal(text))
    except (InvalidOperation, ValueError, OverflowError):
        return None


def check_events(source, saved):
    """Each row of each events table is one annotation, at its own time and with its own label."""
    layers = {}
    for layer in saved.of(".annotationLayer"):
        layers.setdefault(layer["expression"], []).extend(layer["annotations"])
    seen = set()
    for uri, annotations in layers.items():
        expression = saved.records[uri]
        path = source / features(expression)["source.path"]
        seen.add(path)
        medium = saved.records[expression["mediaRef"]]
        millihertz = medium.get("signal", {}).get("samplingFrequencyMilliHz", 0)
        rate = number(features(medium).get("bids.SamplingFrequency", "")) or Fraction(
            millihertz, 1000
        )
        sidecar = path.with_suffix(".json")
        in_ms = (
            sidecar.exists()
            and b'"ms"' in sidecar.read_bytes()
            and read_json(sidecar)["onset"].get("Units") == "ms"
        )
        for row, annotation in zip(read_tsv(path), annotations, strict=True):
            span, onset = annotation.get("anchor", {}).get("signalSpan"), number(row["onset"])
            assert (span is None) == (onset is None)
            if span:
                onset /= 1000 if in_ms else 1
                assert span["startNanos"] == round(onset * 10**9)
                assert span.get("startSample") == (round(onset * rate) if rate else None)
                if (length := number(row["duration"])) is not None and length >= 0:
                    assert span["endingNanos"] == round((onset + length) * 10**9)
            if row.get("trial_type", "n/a") not in ("n/a", ""):
                assert annotation["label"] == row["trial_type"]
    assert seen >= {path for path in source.glob("sub-*/**/*_events.tsv") if path.exists()}


@pytest.fixture(scope="module")
def lexicon_checker(checkers):
    """The functions of check_bundle.py, which takes longer to start than to check most datasets."""
    return runpy.run_path(str(checkers / "check_bundle.py"))


@pytest.mark.parametrize("name", DATASETS or ["none"])
def test_a_dataset_imports_validly_and_exports_the_same(
    name, reference, checkers, lexicon_checker, tmp_path
):
    source, bundle = reference / name, tmp_path / "bundle"
    assert not layers_map.import_dataset(source, bundle).findings.failed()
    assert list(lexicon_checker["problems"](lexicon_checker["load"](bundle))) == []
    assert not layers_map.validate(bundle).failed()
    saved = Saved(bundle)
    check_events(source, saved)
    paths = [features(medium)["source.path"] for medium in saved.of(".media")]
    recordings = (p for p in source.glob("sub-*/**/sub-*") if p.name.endswith(DATA_ENDINGS))
    public = Counter(re.sub(r"ses-(\d{4})[a-z]", r"ses-\1", path) for path in paths)
    in_source = (p.relative_to(source).as_posix() for p in recordings)
    assert Counter(re.sub(r"ses-(20\d\d)\d{4}", r"ses-\1", path) for path in in_source) <= public
    assert len(set(paths)) == len(paths)
    notes = read_json(bundle / "private/source.json")
    del notes["location"]  # so the export cannot know where the source is
    (bundle / "private/source.json").write_text(json.dumps(notes))
    layers_map.Bundle.open(bundle).export("bids", tmp_path / "export")
    judge(checkers, "same_bids.py", source, tmp_path / "export")
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize(
    "name", ["signals/tiny_bids", "bids-examples/synthetic", "bids-examples/eeg_matchingpennies"]
)
def test_with_data_every_file_comes_back(name, reference, checkers, tmp_path):
    layers_map.read(reference / name).export("bids", tmp_path / "export", data=reference / name)
    judge(checkers, "same_bids.py", reference / name, tmp_path / "export", "--with-data")


@pytest.mark.parametrize(
    "name", ["ds000246", "eyetracking_binocular", "ieeg_epilepsy", "pet002", "micr_SEM"]
)
def test_the_public_records_alone_export_to_valid_bids(name, reference, tmp_path):
    source = reference / "bids-examples" / name
    layers_map.import_dataset(source, tmp_path / "bundle")
    shutil.rmtree(tmp_path / "bundle/private")
    layers_map.Bundle.open(tmp_path / "bundle").export("bids", tmp_path / "export", data=source)
    errors = validator_errors(tmp_path / "export")
    assert not errors or errors <= validator_errors(source)


def test_matching_pennies(reference, tmp_path):
    layers_map.import_dataset(reference / "bids-examples/eeg_matchingpennies", tmp_path / "bundle")
    saved = Saved(tmp_path / "bundle")
    signal = saved.medium("sub-05")["signal"]
    assert (signal["samplingFrequencyMilliHz"], saved.participant("sub-05")["ageMonths"]) == (
        5_000_000,
        300,
    )
    assert {"name": "FC5", "status": "bad", "unit": "microvolt"}.items() <= signal["channels"][
        0
    ].items()
    span = saved.records[signal["eventLayerRef"]]["annotations"][0]["anchor"]["signalSpan"]
    assert (span["startNanos"], span["startSample"]) == (18_155_600_000, 90_778)
    for record in {record["$type"]: record for record in saved.records.values()}.values():
        (path,) = Path(layers_map.__file__).parent.parent.glob(
            f"**/schemas/{record['$type']}.*json"
        )
        judged = jsonschema.Draft202012Validator(read_json(path))
        assert judged.is_valid(record)
        assert not judged.is_valid(record | {"createdAt": 1})
