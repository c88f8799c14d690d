import pynwb

from tests.docs.manual import run
from tests.nwb import made


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made.rich(tmp_path / "session.nwb")
    run("nwb.md")
    for folder, samples in (("bare", []), ("full", made.VOLTAGES.tolist())):
        with pynwb.NWBHDF5IO(tmp_path / folder / "session.nwb") as io:
            assert io.read().acquisition["raw"].data[:].tolist() == samples
