"""The AT Protocol's own interoperability cases."""

import json

import pytest

from layers_map.records import Uuid, data_model
from layers_map.records.formats import PATTERNS, is_valid


@pytest.mark.parametrize("name", PATTERNS)
def test_syntax_cases(reference, name):
    paths = list((reference / "atproto-interop/syntax").glob(f"{name.replace('-', '')}_*.txt"))
    assert len(paths) >= 2
    for path in paths:
        lines = path.read_text(encoding="utf-8").split("\n")
        cases = [line for line in lines if line and not line.startswith(("# ", "#de-"))]
        expected = path.stem.endswith("_valid")
        assert [case for case in cases if is_valid(name, case) != expected] == [], path.name


@pytest.mark.parametrize("name", ["valid", "fixtures", "invalid"])
def test_data_model_cases(reference, name):
    cases = json.loads(
        (reference / f"atproto-interop/data-model/data-model-{name}.json").read_bytes()
    )
    assert cases
    for case in cases:
        assert bool(data_model.problems(case["json"])) == (name == "invalid"), case
        wire = {"value": "a", "newer": case["json"]}
        if name != "invalid":
            assert Uuid.from_wire(wire).to_wire() == wire
        elif isinstance(case["json"], dict):
            with pytest.raises(ValueError, match="newer"):
                Uuid.from_wire(wire)
