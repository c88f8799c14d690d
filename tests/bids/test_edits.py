"""An edit changes that value in the export, and nothing else."""

import json
import os
import shutil
from pathlib import Path

import pytest

import layers_map
from layers_map.bundle.base import BaseFiles
from layers_map.records import Annotation, Participant, SignalChannel
from tests.datasets import EEG, SIDECAR, Saved, changes, contents, make, read_tsv, tsv

TWO = "sub-02/eeg/sub-02_task-a"
CHANNELS, EVENTS = f"{EEG}_channels.tsv", f"{EEG}_events.tsv"
ELECTRODES, SCANS = "sub-01/eeg/sub-01_electrodes.tsv", "sub-01/sub-01_scans.tsv"
FILES = {
    "participants.tsv": tsv(
        "participant_id|sex|age|name", "sub-01|M|95|Zebulon", "sub-02|M|30|Quirinus"
    ),
    "task-a_eeg.json": SIDECAR | {"SamplingFrequency": 7.8125},
    f"{EEG}_eeg.json": {
        "Manufacturer": "Acme",
        "HardwareFilters": {"Lowpass": {"Hz": 350, "Slope": "6dB"}},
    },
    f"{TWO}_eeg.edf": b"two",
    CHANNELS: tsv("name|type|units|status|operator", "Cz|EEG|uV|Good|Xy", "Pz|EEG|uV|Good|Yz"),
    ELECTRODES: tsv("name|x|y|z", "Cz|0.12345678|0|90", "Pz|0|-60|60"),
    "sub-01/eeg/sub-01_coordsystem.json": {
        "EEGCoordinateSystem": "CapTrak",
        "EEGCoordinateUnits": "mm",
    },
    EVENTS: tsv(
        "onset|duration|trial_type|value|comment", "1.0000000001|0.5|go|1|Ab", "2|n/a|n/a|2|Cd"
    ),
    SCANS: tsv("filename|acq_time", "eeg/sub-01_task-a_eeg.edf|2020-01-01T10:00:00"),
    "sub-01/fmap/sub-01_epi.nii": b"",
    "sub-01/fmap/sub-01_epi.json": {"IntendedFor": f"bids::{EEG}_eeg.edf"},
    "phenotype/mood.tsv": tsv("participant_id|mood", "sub-01|3", "sub-02|4"),
    "stimuli/a.txt": "a",
}


@pytest.fixture
def source(tmp_path):
    return make(tmp_path / "source", FILES)


@pytest.fixture
def bundle(source):
    return layers_map.read(source)


@pytest.fixture
def eeg(bundle):
    return bundle.media.find(subject="01", task="a")


@pytest.fixture
def events(bundle, eeg):
    return bundle.layers[eeg.signal.event_layer_ref].annotations


@pytest.fixture
def changed(bundle, source, tmp_path):
    """What an export changes. It is the same before and after the bundle is saved."""

    def run():
        bundle.export("bids", tmp_path / "direct", data=source)
        bundle.save(tmp_path / "saved")
        assert not layers_map.validate(tmp_path / "saved").failed()
        layers_map.Bundle.open(tmp_path / "saved").export("bids", tmp_path / "export", data=source)
        assert contents(tmp_path / "direct") == contents(tmp_path / "export")
        return changes(source, tmp_path / "export")

    return run


def test_no_edit(changed):
    assert changed() == {}


def test_a_shared_rate_is_overridden_for_one_recording(eeg, changed):
    eeg.signal.sampling_frequency_milli_hz = 8000
    assert changed() == {(f"{EEG}_eeg.json", "SamplingFrequency"): 8}


def test_an_override_gets_a_sidecar_of_its_own(bundle, changed):
    bundle.media.find(subject="02").signal.power_line_frequency_milli_hz = 60_000
    assert changed() == {f"{TWO}_eeg.json": {"PowerLineFrequency": 60}}


def test_a_value_edited_everywhere_stays_shared(bundle, changed):
    for medium in bundle.media.where(task="a"):
        medium.signal.power_line_frequency_milli_hz = 60_000
    assert changed() == {("task-a_eeg.json", "PowerLineFrequency"): 60}


def test_a_shared_value_removed_from_one_moves_down_to_the_other(eeg, changed):
    eeg.signal.power_line_frequency_milli_hz = None
    assert changed() == {
        ("task-a_eeg.json", "PowerLineFrequency"): None,
        f"{TWO}_eeg.json": {"PowerLineFrequency": 50},
    }


def test_a_filter_that_was_a_bare_number_takes_an_edit(tmp_path):
    files = {f"{EEG}_eeg.json": SIDECAR | {"HardwareFilters": {"Highpass": 0.1}}}
    bundle = layers_map.read(make(tmp_path / "source", files))
    bundle.media[0].signal.filters[0].low_cutoff_milli_hz = 500
    bundle.export("bids", tmp_path / "export")
    assert changes(tmp_path / "source", tmp_path / "export") == {
        (f"{EEG}_eeg.json", "HardwareFilters"): {"Highpass": {"CutoffFrequency": 0.5}}
    }


@pytest.mark.parametrize(
    ("name", "parameters", "field", "left"),
    [
        ("highpass", {"cutoff (Hz)": 0.1}, "low_cutoff_milli_hz", {}),
        ("lowpass", {"Hz": 40, "order": "4th"}, "high_cutoff_milli_hz", {"order": "4th"}),
        ("notch", {"Hz": 50, "order": 4}, "centre_milli_hz", {"order": 4}),
        ("bandpass", {"Hz": "1-40", "order": 4}, "order", {"Hz": "1-40"}),
    ],
)
def test_a_cleared_parameter_leaves_its_filter(name, parameters, field, left, tmp_path):
    files = {f"{EEG}_eeg.json": SIDECAR | {"SoftwareFilters": {name: parameters}}}
    bundle = layers_map.read(make(tmp_path / "source", files))
    setattr(bundle.media[0].signal.filters[0], field, None)
    bundle.export("bids", tmp_path / "export")
    assert changes(tmp_path / "source", tmp_path / "export") == {
        (f"{EEG}_eeg.json", "SoftwareFilters"): {name: left}
    }


def test_a_filter_keeps_its_other_parameters(eeg, changed):
    eeg.signal.filters[0].high_cutoff_milli_hz = 100_000
    assert changed() == {
        (f"{EEG}_eeg.json", "HardwareFilters"): {"Lowpass": {"Hz": 100, "Slope": "6dB"}}
    }


def test_channels_keep_the_tables_spelling(eeg, changed):
    eeg.signal.channels[1].status = "bad"
    eeg.signal.channels[1].unit = "microampere"
    assert changed() == {(CHANNELS, 1, "status"): "Bad", (CHANNELS, 1, "units"): "uA"}


def test_channels_added_and_removed(eeg, changed):
    del eeg.signal.channels[0]
    eeg.signal.channels.append(
        SignalChannel(uuid={"value": "new"}, name="Oz", type="EEG", unit="microvolt")
    )
    assert changed() == {
        (CHANNELS, 0, "name"): "Pz",
        (CHANNELS, 0, "operator"): "Yz",
        (CHANNELS, 1, "name"): "Oz",
        (CHANNELS, 1, "operator"): "n/a",
        (CHANNELS, 1, "status"): "n/a",
    }


def test_a_position_that_residue_held(eeg, changed):
    eeg.signal.sensors[0].x_nanometres = 1_500_000
    assert changed() == {(ELECTRODES, 0, "x"): "1.5"}


def test_event_labels(events, changed):
    events[0].label, events[1].label = "stop", "3"
    assert changed() == {(EVENTS, 0, "trial_type"): "stop", (EVENTS, 1, "value"): "3"}


def test_an_event_time_that_residue_held(events, changed):
    span = events[0].anchor.signal_span
    span.start_nanos, span.ending_nanos = 1_024_000_000, 1_524_000_000
    assert changed() == {(EVENTS, 0, "onset"): "1.024"}


def test_events_added_and_removed(events, changed, tmp_path):
    span = {"scope": events[0].anchor.signal_span.scope, "start_nanos": 5 * 10**9}
    del events[0]
    events.append(Annotation(uuid={"value": "new"}, label="late", anchor={"signal_span": span}))
    changed()
    assert [list(row.values()) for row in read_tsv(tmp_path / "export" / EVENTS)] == [
        ["2", "n/a", "n/a", "2", "Cd"],
        ["5", "n/a", "late", "n/a", "n/a"],
    ]


def test_a_participants_sex_and_withheld_age(bundle, changed):
    first = bundle.participants.find(subject="01")
    first.sex, first.age_months, first.age_is_capped = "female", 306, None
    assert changed() == {
        ("participants.tsv", 0, "sex"): "F",
        ("participants.tsv", 0, "age"): "25.5",
    }


def test_a_field_without_a_column_adds_one(bundle, changed):
    bundle.participants.find(subject="02").handedness = "left"
    assert changed() == {
        ("participants.tsv", 0, "handedness"): "n/a",
        ("participants.tsv", 1, "handedness"): "left",
    }


def test_a_sessions_start_and_task(bundle, changed):
    session = bundle.sessions.find(subject="01")
    session.started_at, session.task = "2021-02-03T04:05:06Z", "rest"
    assert changed() == {
        (SCANS, 0, "acq_time"): "2021-02-03T04:05:06",
        (f"{EEG}_eeg.json", "TaskName"): "rest",
    }


def test_a_participant_added(bundle, changed):
    consent = {"status": "granted", "scope": "public", "identifiability": "anonymous"}
    new = Participant(
        participant_id="sub-03", sex="female", consent=consent, created_at="2020-01-01T00:00:00Z"
    )
    bundle.participants.add(new)
    assert changed()["participants.tsv"][2] == {
        "participant_id": "sub-03",
        "sex": "F",
        "age": "n/a",
        "name": "n/a",
    }


def test_a_participant_removed(bundle, changed, tmp_path):
    bundle.participants.remove(bundle.participants.find(subject="01"))
    changed()
    files = [*(tmp_path / "export").rglob("*"), *(tmp_path / "saved").rglob("*")]
    # The base keeps the bundle as it was imported. The next test erases a participant from it.
    left = [path for path in files if path.is_file() and path.name != "base.bin"]
    assert not any(b"Zebulon" in path.read_bytes() for path in left)
    assert "sub-01" not in json.dumps(contents(tmp_path / "export"))
    assert (tmp_path / f"export/{TWO}_eeg.edf").read_bytes() == b"two"


def test_a_participant_who_has_left_the_source_leaves_the_base(source, tmp_path):
    saved = tmp_path / "saved"
    layers_map.import_dataset(source, saved)
    assert b"Zebulon" in b"".join(BaseFiles.in_folder(saved).values())
    shutil.rmtree(source / "sub-01")
    (source / "participants.tsv").write_text(tsv("participant_id|name", "sub-02|Quirinus"))
    (source / "phenotype/mood.tsv").write_text(tsv("participant_id|mood", "sub-02|4"))
    layers_map.update(saved)
    files = [path.read_bytes() for path in saved.rglob("*") if path.is_file()]
    everything = b"".join([*files, *BaseFiles.in_folder(saved).values()])
    assert (b"Zebulon" in everything, b"Quirinus" in everything) == (False, True)


def test_a_participant_renamed(bundle, changed, source, tmp_path):
    bundle.participants.find(subject="01").participant_id = "sub-anon"
    changed()
    assert contents(tmp_path / "export") == json.loads(
        json.dumps(contents(source)).replace("sub-01", "sub-anon")
    )
    assert (tmp_path / "export/sub-anon/eeg/sub-anon_task-a_eeg.edf").exists()


@pytest.mark.parametrize("name", ["sub-02", "sub-../x"])
def test_a_bad_new_name_is_refused(bundle, tmp_path, name):
    bundle.participants.find(subject="01").participant_id = name
    with pytest.raises(layers_map.InputError, match="sub-"):
        bundle.export("bids", tmp_path / "export")


def edit_lines(bundle_path, edit):
    for file in Path(bundle_path).glob("records/*.jsonl"):
        lines = (edit(json.loads(line)) for line in file.read_bytes().splitlines())
        file.write_text("".join(json.dumps(line, sort_keys=True) + "\n" for line in lines if line))


def test_edits_in_the_jsonl(bundle, source, tmp_path):
    def edit(line):
        if line["value"].get("participantId") == "sub-01":
            line["value"]["sex"] = "other"
        return None if line["value"].get("participantId") == "sub-02" else line

    bundle.save(tmp_path / "saved")
    edit_lines(tmp_path / "saved", edit)
    layers_map.Bundle.open(tmp_path / "saved").export("bids", tmp_path / "export", data=source)
    assert [row["sex"] for row in read_tsv(tmp_path / "export/participants.tsv")] == ["O"]
    assert not (tmp_path / "export/sub-02").exists()


def test_an_inherited_table_is_overridden_for_one_recording(tmp_path):
    files = {
        "task-a_eeg.json": SIDECAR,
        f"{TWO}_eeg.edf": b"",
        "task-a_events.tsv": tsv("onset|duration|trial_type", "1|0|a"),
    }
    source = make(
        tmp_path / "source", files | {"task-a_channels.tsv": tsv("name|type|units", "Cz|EEG|uV")}
    )
    bundle = layers_map.read(source)
    signal = bundle.media.find(subject="01").signal
    signal.channels[0].type = "EOG"
    bundle.layers[signal.event_layer_ref].annotations[0].label = "b"
    bundle.export("bids", tmp_path / "export")
    assert changes(source, tmp_path / "export") == {
        CHANNELS: [{"name": "Cz", "type": "EOG", "units": "uV"}],
        EVENTS: [{"onset": "1", "duration": "0", "trial_type": "b"}],
    }


@pytest.mark.parametrize(
    "path", ["../outside", "sub-01/../../outside", "{tmp}/outside", "C:outside", ".git/hooks"]
)
def test_paths_that_lead_outside_are_refused(bundle, tmp_path, path):
    bundle.save(tmp_path / "saved")
    for file in (tmp_path / "saved").glob("records/*.jsonl"):
        file.write_text(file.read_text().replace("sub-01/eeg/", path.format(tmp=tmp_path) + "/"))
    with pytest.raises(layers_map.InputError, match="outside the output"):
        layers_map.Bundle.open(tmp_path / "saved").export("bids", tmp_path / "export")
    assert sorted(os.listdir(tmp_path)) == ["saved", "source"]


def test_a_link_in_the_old_output_is_not_followed(bundle, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    bundle.export("bids", tmp_path / "export")
    shutil.rmtree(tmp_path / "export/sub-01")
    make(tmp_path / "export", {"sub-01": tmp_path / "elsewhere"}, {})
    with pytest.raises(layers_map.OutputError, match="sub-01"):
        bundle.export("bids", tmp_path / "export", overwrite=True)
    assert not os.listdir(tmp_path / "elsewhere")


def test_data_is_linked_and_checked_and_annex_links_stay_links(tmp_path):
    link = Path(f"../../.git/annex/objects/a/b/MD5E-s9--{'0' * 32}.edf")
    source = make(
        tmp_path / "source", FILES | {f"{EEG}_eeg.edf": link, ".bidsignore": "x", ".git/HEAD": "x"}
    )
    bundle = layers_map.read(source)
    bundle.export("bids", tmp_path / "export", data=source, link=True)
    assert Path(os.readlink(tmp_path / f"export/{EEG}_eeg.edf")) == link
    assert (tmp_path / f"export/{TWO}_eeg.edf").samefile(source / f"{TWO}_eeg.edf")
    assert {".bidsignore", "stimuli"} <= set(os.listdir(tmp_path / "export")) - {".git"}
    (source / f"{TWO}_eeg.edf").write_bytes(b"owt")
    with pytest.raises(layers_map.InputError, match="digest differs"):
        bundle.export("bids", tmp_path / "again", data=source)
    with pytest.raises(layers_map.OutputError):
        bundle.export("bids", source / "inside", data=source)


def test_derivatives_are_child_collections(tmp_path):
    child = {
        "dataset_description.json": {"Name": "Clean", "DatasetType": "derivative"},
        f"{EEG}_desc-x_eeg.edf": b"x",
    }
    child |= {
        f"{EEG}_desc-x_eeg.json": SIDECAR,
        "participants.tsv": tsv("participant_id|age", "sub-01|3"),
    }
    source = make(
        tmp_path / "source", FILES | {f"derivatives/clean/{k}": v for k, v in child.items()}
    )
    layers_map.import_dataset(source, tmp_path / "bundle", derivatives=True)
    saved = Saved(tmp_path / "bundle")
    (nested,) = (c for c in saved.of(".collection") if "parentRef" in c)
    assert (nested["name"], nested["depth"], saved.records[nested["parentRef"]]["name"]) == (
        "Clean",
        1,
        "Tiny",
    )
    assert [m["role"] for m in saved.of(".membership")].count("member") == 1
    layers_map.Bundle.open(tmp_path / "bundle").export("bids", tmp_path / "export", data=source)
    assert changes(source, tmp_path / "export") == {}


def test_named_phenotype_columns_join_their_participants(source, tmp_path):
    bundle = layers_map.read(source, {"privacy": {"public_columns": ["mood"]}})
    own = bundle.participants.find(subject="02").features
    assert own["bids:phenotype/mood.tsv#mood"] == "4"
    own["bids:phenotype/mood.tsv#mood"] = "5"
    bundle.export("bids", tmp_path / "export", data=source)
    assert changes(source, tmp_path / "export") == {("phenotype/mood.tsv", 1, "mood"): "5"}


def test_removing_what_others_refer_to_removes_only_its_row(tmp_path):
    files = {CHANNELS: tsv("name|type|units|reference", "Cz|EEG|uV|Pz", "Pz|EEG|uV|n/a")}
    source = make(
        tmp_path / "source", FILES | files | {EVENTS: tsv("onset|duration|channel", "1|0|Pz")}
    )
    bundle = layers_map.read(source)
    signal = bundle.media.find(subject="01", task="a").signal
    del signal.channels[1], signal.sensors[0]
    bundle.export("bids", tmp_path / "direct")
    bundle.save(tmp_path / "saved")
    assert not layers_map.validate(tmp_path / "saved").failed()
    assert Saved(tmp_path / "saved").spans[0]["channelNames"] == ["Pz"]
    signal.channels[0].status = "bad"  # the models are still the bundle's
    bundle.export("bids", tmp_path / "export")
    assert changes(tmp_path / "direct", tmp_path / "export") == {(CHANNELS, 0, "status"): "bad"}
    assert read_tsv(tmp_path / "direct" / CHANNELS)[0]["reference"] == "Pz"
    assert read_tsv(tmp_path / "direct" / EVENTS)[0]["channel"] == "Pz"


def test_samples_follow_an_edited_rate_on_request(bundle, eeg, events):
    eeg.signal.sampling_frequency_milli_hz = 100_000
    assert bundle.validate().failed()
    bundle.realign(eeg)
    span = events[0].anchor.signal_span
    assert (span.start_sample, span.end_sample, bundle.validate().failed()) == (100, 150, False)


def test_a_new_species_column_keeps_the_others_human(bundle, changed):
    bundle.participants.find(subject="02").species = "macaca-mulatta"
    assert list(changed().values()) == ["Homo sapiens", "Macaca mulatta"]


def test_two_sessions_cannot_get_one_id(tmp_path):
    files = {f"sub-03/ses-{n}/anat/sub-03_ses-{n}_T1w.nii": b"" for n in "12"}
    bundle = layers_map.read(make(tmp_path / "source", files))
    bundle.sessions.find(subject="03", session="1").session_id = "ses-2"
    with pytest.raises(layers_map.InputError, match="two sessions of sub-03"):
        bundle.export("bids", tmp_path / "export")


def test_an_export_never_replaces_the_source_or_a_copy_of_its_data(bundle, source, tmp_path):
    bundle.export("bids", tmp_path / "copy", data=source)
    for target, data in ((source, None), (source, tmp_path / "copy"), (tmp_path / "copy", None)):
        with pytest.raises(layers_map.OutputError):
            bundle.export("bids", target, data=data, overwrite=True)
        assert (target / f"{TWO}_eeg.edf").read_bytes() == b"two"
