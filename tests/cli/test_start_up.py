"""An import without settings leaves the heavy libraries alone, and has the model's defaults."""

import pickle
import subprocess
import sys

import layers_map
from layers_map.default_settings import DEFAULTS, Unset

IMPORT = """
import sys
from layers_map.cli.main import main
main(["import", sys.argv[1], "-o", sys.argv[2], "--jobs", "1"], standalone_mode=False)
print(*sys.modules)
"""


def test_an_import_without_settings_loads_nothing_heavy(tmp_path):
    layers_map.write_example(tmp_path / "demo")
    (tmp_path / "demo/stimuli").mkdir(exist_ok=True)
    command = [sys.executable, "-c", IMPORT, tmp_path / "demo", tmp_path / "bundle"]
    loaded = set(subprocess.check_output(command, text=True).split())
    assert "layers_map.formats.bids.reader" in loaded
    assert not loaded & {"pydantic", "charset_normalizer", "numpy", "pyarrow", "rich", "httpx"}
    assert not loaded & {"multiprocessing", "layers_map.bundle.store"}


def test_the_stand_in_has_the_defaults_of_the_model():
    stand_in = pickle.loads(pickle.dumps(DEFAULTS))
    for name, default in layers_map.Settings():
        table = getattr(stand_in, name)
        if isinstance(table, Unset):
            assert list(table) == list(default), name
        else:
            assert table == default, name


def test_a_changed_copy_of_the_stand_in_is_a_model():
    privacy = DEFAULTS.privacy.model_copy(update={"dates": "exact"})
    settings = DEFAULTS.model_copy(update={"privacy": privacy})
    assert settings.model_dump() == layers_map.Settings(privacy={"dates": "exact"}).model_dump()
