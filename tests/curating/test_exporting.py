"""Added layers in each format, read by that format's own tools and imported again."""

import mne
import numpy as np
import pynwb
import pytest

import layers_map
from tests.bxi import made
from tests.datasets import read_tsv, validator_errors

ROWS = [
    {"onset": 1.2, "duration": 0.5, "channels": ["Cz"], "low_hz": 11, "high_hz": 16, "size": 41.5},
    {"onset": 0.4, "duration": 1, "label": "slow", "notes": "Jo Quux moved"},
]


@pytest.fixture
def annotated(bundle, eeg):
    bundle.annotate(eeg, "spindles", ROWS, method="automatic")
    return bundle


def test_as_a_bids_derivative(annotated, eeg, example, tmp_path):
    offset = annotated.table("media").to_pylist()[list(annotated.media).index(eeg)][
        "session_offset"
    ]
    annotated.annotate(annotated.sessions[eeg.session_ref], "lights", [{"onset": offset + 3}])
    annotated.export("bids", tmp_path / "out", data=example, public=True)
    derivative = tmp_path / "out/derivatives/annotations"
    assert validator_errors(tmp_path / "out") == validator_errors(derivative) == set()
    slow, spindle = read_tsv(next(derivative.rglob("*desc-spindles_events.tsv")))
    expected = {"onset": "1.2", "channel": "Cz", "low_frequency": "11", "trial_type": "spindles"}
    assert spindle.items() >= expected.items()
    assert "notes" not in slow
    assert [r["onset"] for r in read_tsv(next(derivative.rglob("*desc-lights_events.tsv")))] == [
        "3"
    ]

    again = layers_map.read(tmp_path / "out", derivatives=True)
    (row,) = (r for r in again.table("events").to_pylist() if r["label"] == "spindles")
    assert (row["onset"], row["duration"], row["size"]) == (1.2, 0.5, 41.5)
    annotated.annotate(eeg, "again", [spindle])
    (row,) = annotated.events(eeg, "again").to_pylist()
    assert (row["channels"], row["low_hz"], row["high_hz"]) == (["Cz"], 11, 16)


def test_a_private_export_has_the_withheld_cells_and_a_dropped_channel(annotated, eeg, tmp_path):
    eeg.signal.channels = [own for own in eeg.signal.channels if own.name != "Cz"]
    annotated.export("bids", tmp_path / "out")
    slow, spindle = read_tsv(next(tmp_path.rglob("*desc-spindles_events.tsv")))
    assert (slow["notes"], spindle["channel"]) == ("Jo Quux moved", "Cz")


def test_as_nwb_intervals(annotated, eeg, example, tmp_path):
    for other in annotated.participants.where()[1:]:
        annotated.participants.remove(other)
    session = annotated.sessions[eeg.session_ref]
    stream = next(own for own in session.streams if own.media_ref == eeg.uri)
    stream.offset_nanos, stream.drift_parts_per_billion = 5 * 10**9, 200_000_000
    annotated.export("nwb", tmp_path / "out", data=example, public=True)
    tables = []
    for path in (tmp_path / "out").rglob("*.nwb"):
        with pynwb.NWBHDF5IO(path) as file:
            intervals = file.read().intervals
            if "spindles" in intervals:
                tables.append((path, intervals["spindles"].to_dataframe()))
    ((path, table),) = tables
    assert pynwb.validate(path=path) == []
    assert table["start_time"][0] == pytest.approx(5 + 1.2 / 1.2)
    assert list(table["channels"][0]) == ["Cz"]

    again = layers_map.read(path)
    series = next(
        m for m in again.media if m.signal and m.signal.sampling_frequency_milli_hz == 250_000
    )
    row = again.events(series, "spindles").to_pylist()[0]
    assert (row["onset"], row["start_sample"], row["size"]) == (1, 250, 41.5)


def test_as_bxi_markers(tmp_path):
    made.recording(tmp_path / "source")
    bundle = layers_map.read(tmp_path / "source")
    eeg = bundle.media[0]
    name = eeg.signal.channels[1].name
    (own,) = bundle.annotate(eeg, "spindles", [ROWS[0] | {"channels": name}]).annotations
    bundle.annotate(bundle.sessions[0], "lights", [{"onset": 2}])
    bundle.export("bxi", tmp_path / "out", data=tmp_path / "source")
    again = layers_map.read(tmp_path / "out")
    rows = {row["label"]: row for row in again.events(again.media[0]).to_pylist()}
    assert (rows["spindles"]["onset"], rows["spindles"]["duration"]) == (1.2, 0.5)
    assert rows["lights"]["onset"] == 2

    raw = bundle.mne_raw(eeg)
    first, after = (round(time * raw.info["sfreq"]) for time in (1.2, 1.7))
    expected = made.microvolts(raw.n_times)[first:after, 1] * 1e-6
    np.testing.assert_allclose(bundle.samples(own)[0], expected, rtol=1e-6)
    np.testing.assert_allclose(raw.get_data(name, first, after)[0], expected, rtol=1e-6)
    assert isinstance(raw, mne.io.BaseRaw)
    assert "spindles" in raw.annotations.description
