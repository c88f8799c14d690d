import csv

import numpy as np
import pynwb

from tests.bxi import made
from tests.docs.manual import run


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.recording(tmp_path / "recordings/rec1")
    run("converting.md")
    with pynwb.NWBHDF5IO(next(tmp_path.glob("study-nwb/**/*.nwb"))) as io:
        (series,) = io.read().acquisition.values()
        np.testing.assert_allclose(series.get_data_in_units(), made.microvolts() * 1e-6, rtol=1e-6)
    lines = next(tmp_path.glob("curated-bids/**/*_channels.tsv")).read_text().splitlines()
    assert [
        row["name"] for row in csv.DictReader(lines, delimiter="\t") if row["status"] == "bad"
    ] == ["Fp2"]
    sidecar = made.load(next(tmp_path.glob("rest-bids/**/*_task-rest*_eeg.json")))
    assert (sidecar["TaskName"], sidecar["PowerLineFrequency"]) == ("rest", 50)
