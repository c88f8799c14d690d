import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import layers_map

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The libraries that the tests load stay to the end, so the collector need not search them."""
    gc.freeze()
    gc.set_threshold(20_000, 10, 10)


def _folder(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def reference():
    return _folder("LAYERS_MAP_REFERENCE", "the unpacked reference data")


@pytest.fixture(scope="session")
def checkers():
    return _folder("LAYERS_MAP_CHECKERS", "the folder with check_bundle.py and same_bids.py")


@pytest.fixture(params=["as kept", "saved again"])
def kept(request, tmp_path):
    """The format 1 bundle beside the test. It is never regenerated: every release must read it."""
    bundle = layers_map.Bundle.open(request.path.with_name("format1"))
    if request.param == "as kept":
        return bundle
    bundle.save(tmp_path / "saved")
    return layers_map.Bundle.open(tmp_path / "saved")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["LAYERS_MAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
