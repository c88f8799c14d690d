import io
import json

import pytest
from click.testing import CliRunner

import layers_map
from layers_map.api.hed import hed_strings, validate_hed
from layers_map.cli.grounding import hed as command
from tests.datasets import EEG, imported, read_json, tsv

FILES = {
    "dataset_description.json": {"Name": "Tiny", "BIDSVersion": "1.10.0", "HEDVersion": "8.3.0"},
    "task-a_events.json": {
        "trial_type": {
            "HED": {
                "show": "Sensory-event, (Def/Shape/3, ({colour}, {lag}))",
                "press": "Agent-action",
            }
        },
        "colour": {"HED": {"r": "Green"}},
        "lag": {"HED": "Item-interval/#"},
        "defs": {"HED": {"shape": "(Definition/Shape/#, (Circle, Item-count/#))"}},
    },
    f"{EEG}_events.json": {"colour": {"HED": {"r": "Red"}}},
    f"{EEG}_events.tsv": tsv(
        "onset|duration|trial_type|colour|lag|HED",
        "1|0|show|r|2|n/a",
        "2|0|show|n/a|5|Blue",
        "3|0|show|n/a|n/a|n/a",
        "4|0|n/a|r|n/a|n/a",
        "5|0|press|r|1|n/a",
    ),
}


def test_assembly_from_inherited_sidecars_templates_and_the_hed_column(tmp_path):
    bundle = imported(tmp_path, FILES).path
    assert {one.row: one.hed for one in hed_strings(bundle)} == {
        1: "Sensory-event, (Def/Shape/3, (Red, Item-interval/2))",
        2: "Sensory-event, (Def/Shape/3, (Item-interval/5)), Blue",
        3: "Sensory-event, (Def/Shape/3)",
        5: "Agent-action",
    }
    listed = CliRunner().invoke(command, [str(bundle), "--list", "--expand"]).output.splitlines()
    assert listed[3].endswith("\tSensory-event, ((Def-expand/Shape/3, (Circle, Item-count/3)))")


def test_nothing_is_listed_of_a_participant_whose_line_was_deleted(tmp_path):
    bundle = imported(tmp_path, FILES).path
    assert layers_map.ungrounded(bundle)
    for file in bundle.glob("records/*.jsonl"):
        lines = file.read_text("utf-8").splitlines(keepends=True)
        file.write_text("".join(one for one in lines if '"participantId"' not in one), "utf-8")
    assert list(hed_strings(bundle)) == layers_map.ungrounded(bundle) == []


def test_an_edit_changes_the_string(tmp_path):
    bundle = layers_map.Bundle.open(imported(tmp_path, FILES).path)
    bundle.layers[0].annotations[0].label = "press"
    assert next(hed_strings(bundle)).hed == "Agent-action"


def test_validation_names_the_row(tmp_path):
    pytest.importorskip("hed")
    assert not validate_hed(imported(tmp_path / "good", FILES).path).failed()
    wrong = FILES | {f"{EEG}_events.tsv": FILES[f"{EEG}_events.tsv"].replace("Blue", "Bleu")}
    bundle = imported(tmp_path / "wrong", wrong).path
    (error,) = (finding for finding in validate_hed(bundle) if finding.severity == "error")
    assert "TAG_INVALID" in error.message
    assert error.places == [f"{EEG}_events.tsv, line 3"]
    assert CliRunner().invoke(command, [str(bundle)]).exit_code == 1
    for version in ("99.0.0", "no version"):
        assert [one.code for one in validate_hed(bundle, version=version)] == ["hed-no-schema"]


@pytest.mark.parametrize("name", ["eeg_ds003645s_hed_demo", "xeeg_hed_score"])
def test_strings_equal_those_of_hedtools(reference, name):
    hed = pytest.importorskip("hed")
    root = reference / "bids-examples" / name
    version = read_json(root / "dataset_description.json")["HEDVersion"]
    schema = hed.load_schema_version(version, hed.schema.hed_cache.INSTALLED_CACHE_LOCATION)
    bundle = layers_map.read(root)
    plain, expanded = (
        {(one.path, one.row): one.hed for one in hed_strings(bundle, expand=expand)}
        for expand in (False, True)
    )
    pairs = set()
    for table in root.rglob("*_events.tsv"):
        task = next(part for part in table.name.split("_") if part.startswith("task-"))
        files = [
            p for p in (root / f"{task}_events.json", table.with_suffix(".json")) if p.exists()
        ]
        merged = {key: entry for path in files for key, entry in read_json(path).items()}
        sidecar = hed.Sidecar(io.StringIO(json.dumps(merged)))
        definitions = sidecar.get_def_dict(schema)
        for row, text in enumerate(hed.TabularInput(str(table), sidecar).series_a, 1):
            place = table.relative_to(root).as_posix(), row
            pairs.add((text, plain.pop(place, ""), expanded.pop(place, ""), definitions))
    assert len(pairs) > 10
    assert not plain
    for text, ours, ours_expanded, definitions in pairs:
        theirs = hed.HedString(text, schema, definitions)
        assert hed.HedString(ours, schema).sorted() == theirs.sorted()
        assert hed.HedString(ours_expanded, schema).sorted() == theirs.expand_defs().sorted()
