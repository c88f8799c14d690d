import edfio
import mne
import numpy as np

import layers_map
from tests.datasets import read_tsv
from tests.docs.manual import run


def test_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers_map.write_example(tmp_path / "demo")
    signal = edfio.EdfSignal(np.arange(300.0), 100, label="Cz", physical_dimension="uV")
    edfio.Edf([signal], annotations=[edfio.EdfAnnotation(1.5, 1, "arousal")]).write("night.edf")
    names = run("mne.md")
    reviewed = names["bundle"].events(names["eeg"], "reviewed").to_pylist()
    assert [(r["onset"], r["duration"]) for r in reviewed if r["label"] == "blink"] == [(2, 0.5)]
    assert layers_map.table("night.layers", "events")["start_sample"].to_pylist() == [150]
    (events,), (header,) = (tmp_path.glob(f"night-bids/**/*{e}") for e in ("events.tsv", ".vhdr"))
    assert [row["trial_type"] for row in read_tsv(events)] == ["arousal"]
    written = mne.io.read_raw(header, verbose="error").get_data(units="uV")
    np.testing.assert_allclose(written[0], np.arange(300), atol=0.01)
