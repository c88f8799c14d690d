"""Work that proves slow goes to other processes, and a bundle is the same whoever wrote it."""

import subprocess
import sys

import pytest

import layers_map
from tests.contract.formats import write_json

# The test runner has threads, and a process with threads does not fork.
SPENDING = """
import os, sys, time
from layers_map.bundle.job import Workers

def spend(seconds, item):
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass
    return item, os.getpid()

for item, process in Workers(2).map(spend, float(sys.argv[1]), "abcd", "letters"):
    print(item, "here" if process == os.getpid() else "forked")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
@pytest.mark.parametrize(("seconds", "places"), [("0", {"here"}), ("0.1", {"here", "forked"})])
def test_few_items_are_forked_only_if_they_are_slow(seconds, places):
    printed = subprocess.check_output([sys.executable, "-c", SPENDING, seconds], text=True)
    items, processes = zip(*map(str.split, printed.splitlines()), strict=True)
    assert (items, processes[0], set(processes)) == (tuple("abcd"), "here", places)


def test_workers_choose_the_same_public_names(tmp_path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1700000000")
    source = tmp_path / "source"
    write_json(source / "dataset_description.json", {"Name": "Many", "BIDSVersion": "1.10.0"})
    for number in range(100):
        folder = source / f"sub-{number}/ses-20240326/anat"
        folder.mkdir(parents=True)
        (folder / f"sub-{number}_ses-20240326_T1w.nii").touch()
    contents = []
    for jobs in (1, 2):
        bundle = tmp_path / f"with {jobs}"
        layers_map.import_dataset(source, bundle, jobs=jobs)
        files = [file for file in bundle.rglob("*") if file.is_file()]
        contents.append({file.relative_to(bundle): file.read_bytes() for file in files})
    assert contents[0] == contents[1]
    public = b"".join(text for path, text in contents[1].items() if path.parts[0] == "records")
    assert (b"sub-99_ses-2024a_T1w" in public, b"20240326" in public) == (True, False)
