import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["LAYERS_MAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))
