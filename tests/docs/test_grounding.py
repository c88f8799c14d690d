import zipfile

import pytest

import layers_map
from tests.datasets import EEG, SIDECAR, make, tsv
from tests.docs.manual import run
from tests.grounding.test_hed import FILES
from tests.grounding.test_tables import dump


def test_the_examples(tmp_path, monkeypatch):
    pytest.importorskip("hed")
    monkeypatch.chdir(tmp_path)
    contacts = tsv("name|x|y|z|location", "A|1|2|3|hpc", "B|1|2|4|hpc", "C|1|2|5|probe tip")
    files = {
        f"{EEG}_eeg.json": SIDECAR | {"InstitutionName": "Hill College"},
        "sub-01/eeg/sub-01_electrodes.tsv": contacts,
    }
    layers_map.import_dataset(make(tmp_path / "study", FILES | files), "study.layers")
    with zipfile.ZipFile("ror-data.zip", "w") as archive:
        archive.writestr("ror-data.csv", dump("csv"))
    # The page's own block stands for the file, as the user has filled it in.
    names = run("grounding.md", {" > groundings.toml": ""})
    words, *_, checked, listed, expanded = names["printed"]
    assert '[groundings.anatomy]  # UBERON:<7 digits>\n"hpc" = ""  # 2 uses\n' in words
    bundle = layers_map.Bundle.open("study.layers")
    assert bundle.table("sensors")["anatomy"].to_pylist() == [*["UBERON:0002421"] * 2, None]
    assert bundle.sessions[0].site_ref.identifier == "000000a01"
    assert "of 4 events" in checked
    assert listed.splitlines()[3].endswith("\tSensory-event, (Def/Shape/3)")
    assert "Def-expand/Shape/3" in expanded
