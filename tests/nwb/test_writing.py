from fractions import Fraction

import h5py
import numpy as np
import pynwb
import pytest

from layers_map.bundle.output import Output
from layers_map.errors import InputError
from layers_map.mapping.wire import EXPRESSION, LAYER, PARTICIPANT, SESSION, remote_ref
from layers_map.nwb import writer
from layers_map.nwb.compare import differences
from layers_map.records import RECORD_TYPES
from layers_map.settings import Settings
from layers_map.signals.samples import SampleChannel, Samples
from tests.nwb import judge
from tests.nwb.made import VOLTAGES, Imported, changed


@pytest.mark.parametrize("with_data", [False, True])
def test_pynwb_reads_the_same_from_a_valid_export(load, with_data):
    own = load()
    path = own.export(data=own.source if with_data else None)
    assert judge.reading(path, with_data) == judge.reading(own.source, with_data)
    assert pynwb.validate(path=str(path)) == []
    assert list(differences(own.source, path.parent)) == []
    assert (path.parent / "film.avi").exists() == with_data


def test_nwbinspector_finds_nothing_new_and_critical(load):
    inspector = pytest.importorskip("nwbinspector")
    own = load()

    def critical(path):
        found = inspector.inspect_nwbfile(path, importance_threshold="CRITICAL", skip_validate=True)
        return {(message.check_function_name, message.location) for message in found}

    assert critical(own.export(data=own.source)) <= critical(own.source)


@pytest.mark.parametrize("with_data", [False, True])
def test_edits_appear_and_nothing_else_changes(load, with_data):
    own = load()
    model = own.store.model
    model(own.store.uris(PARTICIPANT)[0]).age_months = 420
    session = model(own.store.uris(SESSION)[0])
    session.label = "Edited"
    session.devices[0].serial_number = "SN-1"
    raw = model(own.uris["raw"])
    raw.signal.sampling_frequency_milli_hz = 500_000
    raw.sync.offset_nanos = 2_000_000_000
    raw.signal.channels[1].status = "bad"
    raw.signal.channels[2].name = "B1"
    raw.signal.sensors[1].x_nanometres = 5_000  # A0, of which another series has a copy
    model(own.layer("/intervals/trials")).annotations[1].anchor.signal_span.ending_nanos = 3 * 10**9
    model(own.layer("/events/rewards")).annotations[0].label = "water"
    expected = judge.reading(own.source, with_data)
    expected["subject"]["age"] = "P35Y"
    expected["session"]["session_description"] = "Edited"
    expected["devices"]["probe"]["serial_number"] = "SN-1"
    expected["series"]["/raw"] |= {"rate": 500.0, "starting_time": 2.0}
    expected["electrodes"]["status"] = ["bad", "", "", ""]
    expected["electrodes"]["label"][1], expected["electrodes"]["x"][0] = "B1", 5.0
    expected["intervals"]["trials"]["stop_time"][1] = 3.0
    expected["events"]["rewards"]["annotation"] = ["water"]
    path = own.export(data=own.source if with_data else None)
    assert judge.reading(path, with_data) == expected
    again = Imported(path, own.folder / "again").medium("raw")["signal"]["channels"]
    assert [channel.get("status") for channel in again] == [None, "bad", None]


def test_a_dropped_channel_takes_its_samples_along(load):
    own = load()
    signal = own.store.model(own.uris["raw"]).signal
    signal.channels = [signal.channels[0], signal.channels[2]]
    with h5py.File(own.export(data=own.source)) as file:
        raw = file["acquisition/raw"]
        assert np.array_equal(raw["data"], VOLTAGES[:, [0, 2]])
        assert (list(raw["electrodes"]), list(raw["channel_conversion"])) == ([2, 1], [1, 4])


def test_another_file_is_refused_as_the_source(load, rich, tmp_path):
    with pytest.raises(InputError, match="not the file that the bundle describes"):
        load().export(data=changed(rich, tmp_path / "other.nwb", {"identifier": "two"}))


def test_the_comparison_sees_changes(rich, tmp_path):
    changes = {"general/lab": None, "intervals/trials/start_time": [0.3, 2.0]}
    other = changed(rich, tmp_path / rich.name, changes)
    assert [line.partition(": ")[2] for line in differences(rich, other.parent)] == [
        "/general/lab is missing",
        "/intervals/trials/start_time differs",
    ]


@pytest.mark.parametrize("with_data", [False, True])
def test_an_added_layer_moves_to_the_sessions_clock(load, with_data):
    own = load()
    raw, store = own.uris["raw"], own.store
    span = {"scope": {"mediaRef": raw}, "startSample": 10, "endSample": 30}
    span["channels"] = [
        remote_ref(raw, own.medium("raw")["signal"]["channels"][1]["uuid"]["value"])
    ]
    stamp = {"createdAt": "2024-01-01T00:00:00Z"}
    expression = {"$type": EXPRESSION, "id": "spindles", "kind": "recording"} | stamp
    layer = {"$type": LAYER, "kind": "tier", "mediaRefs": [raw]} | stamp
    layer["expression"] = store.keys.uri(EXPRESSION, "spindles")
    layer["annotations"] = [{"uuid": {"value": "a"}, "anchor": {"signalSpan": span}}]
    for nsid, record in ((EXPRESSION, expression), (LAYER, layer)):
        store.put(store.keys.uri(nsid, "spindles"), RECORD_TYPES[nsid].from_wire(record))
    table = judge.reading(own.export(data=own.source if with_data else None))["intervals"][
        "spindles"
    ]
    assert (table["start_time"], table["stop_time"]) == ([1.51], [1.53])
    assert table["channels"] == [["A0"]]


@pytest.fixture
def bids(tmp_path):
    (folder := tmp_path / "bids/sub-01/eeg").mkdir(parents=True)
    files = {
        "../../dataset_description.json": '{"Name": "x", "BIDSVersion": "1.9.0"}',
        "../../participants.tsv": "participant_id\tage\tsex\nsub-01\t30\tF\n",
        "sub-01_task-a_eeg.edf": "",
        "sub-01_task-a_eeg.json": '{"SamplingFrequency": 7.8125, "Manufacturer": "Acme"}',
        "sub-01_task-a_channels.tsv": "name\ttype\tunits\tstatus\n"
        "Cz\tEEG\tuV\tgood\nPz\tEEG\tuV\tbad\nSkin\tGSR\tuS\tgood\n",
        "sub-01_task-a_events.tsv": "onset\tduration\ttrial_type\trt\n1.5\tn/a\tgo\t0.25\n",
        "sub-01_electrodes.tsv": "name\tx\ty\tz\nCz\t1\t2\t90\nPz\t0\t-60\t70\n",
        "sub-01_coordsystem.json": '{"EEGCoordinateSystem": "Other", "EEGCoordinateUnits": "mm"}',
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    return Imported(tmp_path / "bids", tmp_path)


def test_records_from_bids_make_a_valid_file(bids):
    path = bids.export()
    assert pynwb.validate(path=str(path)) == []
    read = judge.reading(path)
    assert [read["subject"][key] for key in ("subject_id", "age", "sex")] == ["01", "P30Y", "F"]
    electrodes = read["electrodes"]
    assert (electrodes["channel_name"], electrodes["status"]) == (["Cz", "Pz"], ["good", "bad"])
    assert (electrodes["z"], read["devices"]["Acme"]["manufacturer"]) == ([9e4, 7e4], "Acme")
    assert {series["rate"] for series in read["series"].values()} == {7.8125}
    (events,) = read["intervals"].values()
    assert [events[key] for key in ("start_time", "stop_time", "label", "rt")] == [
        [1.5],
        ["NaN"],
        ["go"],
        [0.25],
    ]
    assert {"nwb-filled-in", "nwb-own-frame"} <= {finding.code for finding in bids.exported}


def test_samples_are_streamed_and_positions_turned_to_nwbs_axes(bids, tmp_path):
    medium = next(
        bids.store.model(uri) for uri in bids.uris.values() if "signal" in bids.store.get(uri)
    )
    medium.signal.coordinate_system.spatial_axes = "RAS"
    channels = (
        SampleChannel("Pz", "V", 2e-6),
        SampleChannel("Skin", "uS"),
        SampleChannel("Cz", "V", 1e-6),
    )
    samples = Samples(
        channels, Fraction("7.8125"), 100, "int16", lambda: iter(np.split(VOLTAGES, 4))
    )
    (folder := tmp_path / "out").mkdir()
    writer.write(bids.store, Output(folder, Settings.load(None)), lambda *_: samples)
    with pynwb.NWBHDF5IO(next(folder.rglob("*.nwb"))) as io:
        nwb = io.read()
        eeg, skin = sorted(nwb.acquisition.values(), key=lambda series: series.name)
        assert np.allclose(eeg.get_data_in_units(), VOLTAGES[:, [2, 0]] * [1e-6, 2e-6], atol=0)
        assert (skin.unit, list(skin.data[:, 0])) == ("uS", list(VOLTAGES[:, 1]))
        assert [nwb.electrodes[axis][0] for axis in "xyz"] == [-2000, -90_000, 1000]
