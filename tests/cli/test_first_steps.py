"""A new user's slips get a message that says what to do, and results are in the manual's words."""

import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pynwb
import pytest

import layers_map
from layers_map.formats.bids.standard import schema
from tests.pds.made import run


@pytest.fixture(autouse=True)
def _beside_the_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layers_map.write_example("demo")


@pytest.fixture
def bundle():
    layers_map.import_dataset("demo", "demo.layers", jobs=1)
    return layers_map.Bundle.open("demo.layers")


def write_nwb(path):
    """Write an NWB file with one series."""
    nwb = pynwb.NWBFile("A session", "one", datetime(2020, 1, 1, tzinfo=UTC))
    nwb.add_acquisition(pynwb.TimeSeries(name="speed", data=[1.0, 2.0], unit="m/s", rate=1.0))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with pynwb.NWBHDF5IO(path, "w") as file:
        file.write(nwb)


def test_a_folder_of_datasets_is_not_taken_for_its_nwb_files():
    shutil.copytree("demo", "all/eeg")
    write_nwb("all/mice/a.nwb")
    refused = run("import", "all", "-o", "b")
    assert refused.exit_code == 1
    assert "layers-map ingest" in refused.stderr
    assert run("import", "all", "-o", "b", "--from", "nwb").exit_code == 0


def test_nwb_files_beside_a_dataset_are_imported_and_are_not_counted_as_recordings():
    write_nwb("a.nwb")
    Path("study").mkdir()
    shutil.move("a.nwb", "study")
    shutil.move("demo", "study")
    assert (
        "1 session, 1 recording, 1 NWB file, 0 events" in run("import", "study", "-o", "b").stdout
    )


def test_a_folder_inside_a_dataset_leads_to_the_dataset(tmp_path):
    assert f"in the dataset {tmp_path / 'demo'}:" in run("import", "demo/sub-01", "-o", "b").stderr


def test_a_dataset_or_a_folder_of_bundles_in_place_of_a_bundle_is_explained(bundle):
    assert "layers-map import" in run("diff", "demo").stderr
    assert "*.layers" in run("diff", ".").stderr


@pytest.mark.parametrize("target", ["nwb", "bxi"])
def test_a_conversion_names_recordings_by_their_files(target):
    said = run("convert", "demo", "--to", target, "-o", "out", "--jobs", "1").output
    assert "(sub-01/eeg/sub-01_task-oddball_eeg.vhdr" in said
    assert "at://" not in said


def test_a_handle_in_place_of_an_address_leads_to_list():
    assert "layers-map list" in run("pull", "lab.example.org", "-o", "b").stderr


@pytest.mark.parametrize(("name", "meant"), [("sufix", "suffix"), ("taks", "task")])
def test_a_misspelt_name_in_a_query_is_an_error(bundle, name, meant):
    with pytest.raises(layers_map.NotFoundError, match=f"Did you mean '{meant}'"):
        bundle.media.where(**{name: "eeg"})


def test_no_bids_entity_is_taken_for_a_misspelling(bundle):
    for entity in schema("objects", "entities").values():
        assert bundle.media.where(**{entity["name"]: "absent"}) == []


def test_apply_to_another_dataset_names_the_bundles_own(bundle, tmp_path):
    shutil.copytree("demo", "other")
    Path("other/task-oddball_eeg.json").write_text("{}")
    bundle.media.find(subject="01", suffix="eeg").signal.channels[0].status = "bad"
    bundle.save()
    assert f"imported from {tmp_path / 'demo'}." in run("apply", "demo.layers", "other").stderr


def test_apply_without_an_edit_mentions_saving(bundle):
    assert "save()" in run("apply", "demo.layers", "demo").stdout


@pytest.mark.parametrize(("method", "is_lost"), [({}, False), ({"method": "automatic"}, True)])
def test_an_export_warns_only_of_a_method_that_was_stated(bundle, method, is_lost):
    eeg = bundle.media.find(subject="01", suffix="eeg")
    bundle.annotate(eeg, "blinks", [{"onset": 3}], **method)
    bundle.save()
    exported = run("export", "demo.layers", "--to", "BIDS", "-o", "out", "--data", "demo")
    assert exported.exit_code == 0
    assert ("sourceMethod" in exported.output) == is_lost


def test_an_update_calls_stimuli_stimuli(bundle):
    sound = '[[stimuli]]\nfile = "stimuli/instruction.wav"\n'
    Path("one.toml").write_text(sound)
    Path("two.toml").write_text(f'{sound}[[stimuli]]\nname = "film"\n')
    one = run("update", "demo.layers", "--config", "one.toml", "--dry-run").stdout
    two = run("update", "demo.layers", "--config", "two.toml", "--dry-run").stdout
    assert "Added stimulus stimuli/instruction.wav" in one
    assert "Added 2 stimuli" in two


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[consent]\nstatus = granted", "line 2.*quotation marks"),
        ('status = "granted"', "belongs in the table 'consent'"),
        ('[participants.sub-03]\nstatus = "withdrawn"', "sub-03: .*belongs in the table 'consent'"),
        ('[participants.sub-03]\nconsent = "withdrawn"', "is a table.*Its keys are status"),
    ],
)
def test_loosely_typed_settings_are_explained(text, message):
    Path("s.toml").write_text(text)
    with pytest.raises(layers_map.InputError, match=message):
        layers_map.Settings.load("s.toml")


def test_one_name_needs_no_brackets_in_the_settings():
    assert layers_map.Settings.load({"privacy": {"withhold": "age"}}).privacy.withhold == ("age",)


def test_the_zarr_extra_loads_without_a_warning():
    pytest.importorskip("numcodecs")
    loaded = subprocess.run([sys.executable, "-c", "import numcodecs"], capture_output=True)
    assert (loaded.returncode, loaded.stderr) == (0, b"")
