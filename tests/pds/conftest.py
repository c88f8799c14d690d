import pytest

from tests.pds import servers
from tests.pds.made import dataset


@pytest.fixture(scope="session")
def pds():
    if reason := servers.why_not():
        pytest.skip(reason)
    with servers.reference_pds() as url:
        yield url


@pytest.fixture
def account(pds):
    return servers.Account(pds)


@pytest.fixture
def bundle(tmp_path):
    return dataset(tmp_path / "bundle")


@pytest.fixture(autouse=True)
def _no_password(monkeypatch):
    monkeypatch.delenv("LAYERS_MAP_PASSWORD", raising=False)
