import h5py
import pytest

from layers_map.mapping.features import features_of
from tests.nwb import judge

SECRETS = ("Okafor", "Quill", "harpist", "1986-07", "Tamsin", "T09:59:30")
PLANTED = {
    "general/subject/nickname": "Bunny",
    "general/ward": "Ward Seven",
    "acquisition/raw@comments": "Mrs Tolliver dozed",
    "acquisition/camera/external_file": ["/home/ngozi/film.avi"],
    "general/protocol": "Ask ngozi@example.org",
    "analysis/memo": "Seen by Dr Vane",
}
PLANTED_SECRETS = ("Bunny", "Ward Seven", "Tolliver", "ngozi", "Dr Vane")


def test_withheld_values_are_in_no_record_and_come_back(load):
    own = load(PLANTED)
    text = own.public_text() + repr(own.findings)
    assert [word for word in (*SECRETS, *PLANTED_SECRETS) if word in text] == []
    assert "operator" not in own.public_text()
    content = own.export().read_bytes()
    assert [word for word in (*SECRETS, *PLANTED_SECRETS) if word.encode() not in content] == []


@pytest.mark.parametrize("with_data", [False, True])
def test_a_public_export_holds_no_withheld_byte(load, with_data):
    own = load(PLANTED)
    path = own.export(public=True, data=own.source if with_data else None)
    content = path.read_bytes()
    assert [w for w in (*SECRETS[:-1], *PLANTED_SECRETS) if w.encode() in content] == []
    read = judge.reading(path)
    assert list(read["intervals"]["trials"]) == [
        "id",
        "start_time",
        "stop_time",
        "licks",
        "correct",
    ]
    assert read["session"]["timestamps_reference_time"].isoformat() == "2021-03-04T09:59:30+00:00"


def test_an_animals_description_is_public_but_not_its_birth(load):
    text = load({"general/subject/species": "Mus musculus"}).public_text()
    assert ("harpist" in text, "Quill" in text, "1986-07" in text) == (True, True, False)


def test_settings_publish_a_key_and_a_column(load):
    named = {"public_keys": ["experimenter"], "public_columns": ["operator"], "withhold": ["lab"]}
    text = load(settings={"privacy": named}).public_text()
    assert ("Okafor" in text, "Tamsin" in text, "Sleep lab" in text) == (True, True, False)


def test_anonymous_data_has_no_serial_and_only_the_year(load):
    own = load({"identifier": "rec_20210304"}, {"consent": {"identifiability": "anonymous"}})
    assert own.session["startedAt"] == "2021-01-01T00:00:00Z"
    assert features_of(own.session)["startedAt.coarsened"] == "year"
    secrets = ("SN-55012", "2021-03", "20210304")
    assert [word for word in secrets if word in own.public_text()] == []
    content = own.export("public", public=True, data=own.source).read_bytes()
    assert [word for word in secrets if word.encode() in content] == []
    assert judge.reading(own.export()) == judge.reading(own.source)


def test_a_withdrawn_participant_has_no_public_record(load):
    own = load(settings={"participants": {"P0417": {"consent": {"status": "withdrawn"}}}})
    assert own.public_text().count("\n") == 1  # the collection
    assert "P0417" not in own.public_text()


def test_a_rename_reaches_paths_and_identifiers(load):
    own = load({"identifier": "P0417_day1"}, {"participants": {"P0417": {"rename": "A1"}}})
    assert "P0417" not in own.public_text()
    path = own.export(public=True, data=own.source.parent)
    assert (path.name, b"P0417" in path.read_bytes()) == ("sub-A1_day1.nwb", False)
    with h5py.File(path) as file:
        assert file["general/subject/subject_id"][()] == b"A1"
