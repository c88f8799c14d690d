import layers_map
from tests.bxi import made
from tests.docs.manual import run


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.recording(tmp_path / "recordings/rec1")
    made.recording(tmp_path / "recordings/rec2", metadata={"tags": ["pilot"]})
    run("bxi.md")
    assert made.load(tmp_path / "restored/rec1/metadata.json") == made.metadata()
    assert len(list(tmp_path.glob("study-bids/**/*_eeg.vhdr"))) == 2
    named = layers_map.Bundle.open("named.layers")
    assert {own.participant_id for own in named.participants} == {"sub-01", "sub-02"}
    assert {own.signal.modality for own in named.media} == {"emg"}
    assert "pilot" in (tmp_path / "named.layers/records/sub-01.jsonl").read_text()
