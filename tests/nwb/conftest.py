import pytest

from tests.nwb import made


@pytest.fixture(scope="session")
def rich(tmp_path_factory):
    return made.rich(tmp_path_factory.mktemp("rich") / "sub-P0417_day1.nwb")


@pytest.fixture
def load(rich, tmp_path):
    """Imports the rich file, with changes made to it first."""

    def imported(changes=None, settings=None):
        source = made.changed(rich, tmp_path / "in" / rich.name, changes) if changes else rich
        return made.Imported(source, tmp_path, settings)

    return imported
