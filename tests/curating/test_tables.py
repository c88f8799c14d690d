import re
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import layers_map
from layers_map import Bundle, InputError, NotFoundError
from layers_map.api.tabling import table, write_tables
from layers_map.bundle.tables import NAMES
from layers_map.cli.main import main
from tests.datasets import EEG, make, read_tsv, tsv


def bundle_of(folder, name, files, settings=None):
    files = {"dataset_description.json": {"Name": name}, **files}
    path = folder / f"{name}.layers"
    layers_map.import_dataset(make(folder / name, files), path, settings=settings)
    return path


def events(*rows):
    return {f"{EEG}_events.tsv": tsv(*rows)}


def test_extra_columns_are_typed(tmp_path):
    rows = events(
        "onset|duration|count|rt|hit|code|long|mixed|Label",
        "1|0.5|3|0.25|true|007|12345678901234567890|1|x",
        "n/a|n/a|-4|1e-3|False|12|1|a|y",
        "2|0|n/a|2|n/a|n/a|2|n/a|z",
    )
    bundle = Bundle.open(bundle_of(tmp_path, "a", rows))
    found = bundle.events(bundle.media[0])
    expected = {
        "onset": [1.0, None, 2.0],
        "duration": [0.5, None, 0.0],
        "start_sample": [500, None, 1000],
        "count": [3, -4, None],
        "rt": [0.25, 0.001, 2.0],
        "hit": [True, False, None],
        "code": ["007", "12", None],
        "long": ["12345678901234567890", "1", "2"],
        "mixed": ["1", "a", None],
        "source_Label": ["x", "y", "z"],
    }
    assert found.select(list(expected)).equals(pa.table(expected))


def test_one_schema_holds_for_all_bundles(tmp_path):
    paths = [
        bundle_of(tmp_path, "a", events("onset|duration|x|y|only", "1|0|1|1|true")),
        bundle_of(tmp_path, "b", events("onset|duration|x|y", "1|0|1.5|07")),
        bundle_of(tmp_path, "c", {}),
    ]
    expected = {"dataset": ["a", "b"], "x": [1, 1.5], "y": ["1", "07"], "only": [True, None]}
    assert table(paths, "events").select(list(expected)).equals(pa.table(expected))
    rows = write_tables(paths, tmp_path / "out")
    assert (rows["participants"], rows["events"], rows["sensors"]) == (3, 2, 0)
    for name in NAMES:
        assert pq.read_table(tmp_path / f"out/{name}.parquet").equals(table(paths, name))
    with pytest.raises(InputError, match="same dataset"):
        table([paths[0], paths[0]], "media")
    with pytest.raises(NotFoundError, match="Did you mean 'channels'"):
        table(paths, "channel")


def test_only_public_values_unless_asked(tmp_path):
    files = events("onset|duration|comment", "1|0|Quux moved")
    files["participants.tsv"] = tsv("participant_id|age|iq", "sub-01|30|111", "sub-02|41|99")
    files[f"{EEG}_channels.tsv"] = tsv("name|type|units|notes", "Cz|EEG|uV|Quux scratched")
    settings = {"participants": {"sub-02": {"consent": {"status": "withdrawn"}}}}
    path = bundle_of(tmp_path, "a", files, settings)
    public = {name: table(path, name).to_pylist() for name in NAMES}
    assert not re.search("Quux|sub-02|'iq'|'comment'", str(public))
    people = table(path, "participants", private=True)
    assert people.select(["age_years", "iq"]).to_pydict() == {
        "age_years": [30, 41],
        "iq": [111, 99],
    }
    assert table(path, "events", private=True)["comment"].to_pylist() == ["Quux moved"]
    assert table(path, "channels", private=True)["notes"].to_pylist() == ["Quux scratched"]


def test_a_long_layer_with_long_cells_is_whole(tmp_path):
    long = "é" * 5000
    rows = events(
        "onset|duration|n|story", *(f"{n}|0|{n}|{long if n == 7 else 'a'}" for n in range(300))
    )
    bundle = Bundle.open(bundle_of(tmp_path, "a", rows, {"records": {"max_bytes": 20_000}}))
    found = bundle.events(bundle.media[0])
    assert found["n"].to_pylist() == list(range(300))
    assert found["story"][7].as_py() == long
    bundle.layers[0].annotations[0].label = "edited"
    assert bundle.events(bundle.media[0])["label"][0].as_py() == "edited"


def test_events_need_neither_other_records_nor_pandas(example, tmp_path):
    layers_map.import_dataset(example, path := tmp_path / "b")
    for file in path.glob("records/sub-02*.jsonl"):
        file.write_bytes(file.read_bytes().replace(b'"kind":', b'"kind"::'))
    script = (
        f"import sys, layers_map; b = layers_map.Bundle.open({str(path)!r});"
        "eeg = b.media.where(subject='01', suffix='eeg')[0];"
        "print(len(b.events(eeg)), 'pandas' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    count = len(read_tsv(sorted(example.rglob("sub-01*_events.tsv"))[0]))
    assert run.stdout.split() == [str(count), "False"], run.stderr
    with pytest.raises(InputError, match=r"sub-02.*line"):
        table(path, "events")


def test_the_command_keeps_other_folders(example, tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    call = ["tables", str(example.with_name("example.layers")), "-o", str(tmp_path), "--overwrite"]
    assert CliRunner().invoke(main, call).exit_code == 1
    assert (tmp_path / "mine.txt").exists()


def test_the_query_in_the_docs(tmp_path, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    header = "onset|duration|trial_type|response_time"
    for name, person, rows in (
        ("north", "sub-01|30", ("1|0|target|0.25", "2|0|target|0.75", "3|0|standard|9")),
        ("south", "sub-01|62", ("1|0|target|1", "2|0|target|n/a")),
    ):
        files = events(header, *rows) | {"participants.tsv": tsv("participant_id|age", person)}
        bundle_of(tmp_path, name, files)
    page = (Path(__file__).parents[2] / "docs/tables.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    command = re.search(r"^layers-map (tables .*)", page, re.M)[1]
    assert CliRunner().invoke(main, command.split()).exit_code == 0
    found = duckdb.sql(re.search(r"```sql\n(.*?)```", page, re.S)[1]).fetchall()
    assert found == [("north", "sub-01", 30, 2, 0.5), ("south", "sub-01", 62, 2, 1)]
