import json
import shutil
import warnings

import mne
import mne_bids
import numpy as np
import pytest

import layers_map
from layers_map import InputError
from tests.datasets import EEG, make, read_json, tsv


def read_raw_bids(path):
    with warnings.catch_warnings(action="ignore"):
        return mne_bids.read_raw_bids(mne_bids.get_bids_path_from_fname(path), verbose="error")


def positions(info):
    return np.array([channel["loc"][:3] for channel in info["chs"]])


def assert_agree(root):
    bundle = layers_map.read(root)
    path = sorted(root.rglob("*eeg.vhdr"))[0]
    medium, theirs = bundle.media.find(path=path.relative_to(root).as_posix()), read_raw_bids(path)
    raw = bundle.mne_raw(medium)
    for info in (bundle.mne_info(medium), raw.info):
        for key in ("ch_names", "sfreq", "bads", "line_freq"):
            assert info[key] == theirs.info[key]
        assert info.get_channel_types() == theirs.get_channel_types()
        placed = mne.pick_types(info, eeg=True, seeg=True, ecog=True, exclude=())
        np.testing.assert_allclose(
            positions(info)[placed], positions(theirs.info)[placed], atol=1e-7
        )
    for ours in (bundle.mne_annotations(medium), raw.annotations):
        assert list(ours.description) == list(theirs.annotations.description) != []
        np.testing.assert_allclose(ours.onset, theirs.annotations.onset, atol=1e-6)
        np.testing.assert_allclose(ours.duration, theirs.annotations.duration, atol=1e-6)
    np.testing.assert_array_equal(raw.get_data(), theirs.get_data())


def test_tiny_bids_agrees_with_mne_bids(reference, tmp_path):
    # Of two electrodes files, MNE-BIDS reads neither.
    second = shutil.ignore_patterns("*ses-eeg_electrodes.tsv", "*ses-eeg_coordsystem.json")
    assert_agree(shutil.copytree(reference / "signals/tiny_bids", tmp_path / "a", ignore=second))


def test_the_example_agrees_with_mne_bids(example, tmp_path):
    root = shutil.copytree(example, tmp_path / "a")
    shared = read_json(root / "task-oddball_eeg.json")
    for path in root.glob("sub-*/eeg/*_eeg.json"):  # MNE-BIDS does not merge inherited sidecars
        path.write_text(json.dumps(shared | read_json(path)))
    assert_agree(root)


@pytest.mark.parametrize(("kind", "frame"), [("seeg", "mni_tal"), ("ecog", "ras")])
def test_intracranial_positions_agree_with_mne_bids(tmp_path, kind, frame):
    info = mne.create_info(["A1", "A2", "EKG"], 512, [kind, kind, "ecg"])
    raw = mne.io.RawArray(np.zeros((3, 1024)), info, verbose="error")
    raw.set_annotations(mne.Annotations([0.5], [0.25], ["spike"]))
    places = {"A1": [0.01, -0.02, 0.03], "A2": [0.015, -0.02, 0.03]}
    montage = mne.channels.make_dig_montage(places, coord_frame=frame)
    path = mne_bids.BIDSPath("01", task="a", datatype="ieeg", root=tmp_path)
    with warnings.catch_warnings(action="ignore"):
        options = {"format": "BrainVision", "allow_preload": True, "acpc_aligned": True}
        mne_bids.write_raw_bids(raw, path, montage=montage, verbose="error", **options)
    assert_agree(tmp_path)


def test_labels_agree_with_mne_bids(tmp_path):
    rows = ("onset|duration|trial_type|value", "1|n/a|go|1", "2|0|go|2", "n/a|0|go|1", "3|1|stop|3")
    root = make(tmp_path, {f"{EEG}_events.tsv": tsv(*rows)})
    bundle = layers_map.read(root)
    theirs = mne_bids.events_file_to_annotation_kwargs(root / f"{EEG}_events.tsv", verbose="error")
    ours = bundle.mne_annotations(bundle.media[0])
    for key in ("onset", "duration", "description"):
        assert list(getattr(ours, key)) == list(theirs[key])


def test_a_raw_follows_the_edits(bundle, eeg, example):
    whole = bundle.mne_raw(eeg)
    channels = eeg.signal.channels
    channels[0].name, channels[1].status, channels[2].type = "renamed", "bad", "EOG"
    raw = bundle.mne_raw(eeg, data=example)
    assert raw.ch_names[0] == "renamed"
    assert raw.info["bads"] == [channels[1].name, "T8"]
    assert raw.get_channel_types()[2] == "eog"
    np.testing.assert_array_equal(raw.get_data(), whole.get_data())


def test_other_data_is_refused(bundle, eeg, tmp_path):
    with pytest.raises(InputError, match="is gone"):
        bundle.mne_raw(eeg, data=tmp_path)
    with pytest.raises(InputError, match="data="):
        bundle.mne_raw(eeg, data=tmp_path / "moved")


@pytest.mark.parametrize("date", [None, 1_600_000_000])
def test_annotations_of_a_file_that_starts_late(tmp_path, date):
    raw = mne.io.RawArray(np.ones((1, 1000)), mne.create_info(1, 100, "eeg"), 500, verbose="error")
    raw.set_meas_date(date).set_annotations(mne.Annotations([2], [1], ["blink"]))
    raw.save(tmp_path / "late_raw.fif", verbose="error")
    bundle = layers_map.read(tmp_path / "late_raw.fif")
    eeg = bundle.media[0]
    opened = bundle.mne_raw(eeg)
    assert list(opened.annotations.onset) == list(raw.annotations.onset) == [7]
    bundle.annotate(eeg, "of a raw", opened.copy().crop(1))
    if date:
        bundle.annotate(eeg, "dated", opened.annotations)
    assert set(bundle.events(eeg)["start_sample"].to_pylist()) == {200}


def test_a_placeholder_gives_no_raw(example, tmp_path):
    root = shutil.copytree(example, tmp_path / "a")
    for path in root.rglob("*.eeg"):
        path.write_bytes(b"")
    bundle = layers_map.read(root)
    with pytest.raises(InputError, match="holds no samples"):
        bundle.mne_raw(bundle.media.where(suffix="eeg")[0])
