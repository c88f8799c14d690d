import hashlib
import shutil

import pytest

import layers_map
from layers_map import InputError, import_dataset
from tests.archives.stand_ins import (
    clone_of,
    codes,
    media,
    of_type,
    public_text,
    records,
    sha256,
    with_doi,
)

VHDR = "sub-01/eeg/sub-01_task-oddball_eeg.vhdr"
ADDRESS = (
    "https://openneuro.org/crn/datasets/ds000999/snapshots/1.2.0/files/"
    "sub-01:eeg:sub-01_task-oddball_eeg.vhdr"
)


@pytest.fixture
def snapshot(site, study):
    return with_doi(study, Authors=["A. One", "B. Two"]).rename(site.root / "ds000999-1.2.0")


def test_a_clone_is_pinned_and_grounded_offline(site, snapshot, tmp_path, out):
    done = import_dataset(clone_of(snapshot, tmp_path / "clone"), out)
    assert not site.requests
    assert "content-absent" in codes(done)
    assert media(out)[VHDR]["externalUri"] == ADDRESS
    assert media(out)[VHDR]["contentDigest"]["value"] == sha256(snapshot / VHDR)
    (collection,) = of_type(out, "collection")
    assert [(ref["source"], ref["identifier"]) for ref in collection["knowledgeRefs"]] == [
        ("openneuro", "ds000999"),
        ("doi", "10.18112/openneuro.ds000999.v1.2.0"),
    ]
    assert collection["version"] == "1.2.0"
    assert collection["citation"]["citeAs"].startswith("A. One, B. Two. layers-map example")


def test_fetching_gives_the_records_of_a_download(site, snapshot, tmp_path, out):
    import_dataset(snapshot, out / "download")
    done = import_dataset(clone_of(snapshot, tmp_path / "clone"), out / "clone", fetch=True)
    assert done.counts["events"] == 60
    assert records(out / "clone") == records(out / "download")
    assert not [path for _, path, _ in site.requests if path.endswith(".eeg")]


def test_a_fetched_table_must_have_its_key_s_digest(snapshot, tmp_path, out):
    clone = clone_of(snapshot, tmp_path / "clone")
    table = snapshot / "sub-01/eeg/sub-01_task-oddball_events.tsv"
    table.write_bytes(table.read_bytes().replace(b"1", b"2"))
    done = import_dataset(clone, out, fetch=True)
    assert "stated digest" in repr(done.findings)
    assert done.counts["events"] == 40


@pytest.mark.parametrize("placeholder", [b"", b"the same for all"])
def test_a_copy_with_placeholders_has_no_addresses(study, out, placeholder):
    for path in with_doi(study).rglob("*.eeg"):
        path.write_bytes(placeholder)
    assert "not-the-snapshot" in codes(import_dataset(study, out))
    assert "externalUri" not in public_text(out)
    assert of_type(out, "collection")[0]["localId"] == "ds000999"


def test_a_derivative_is_not_the_dataset_that_it_cites(study, out):
    import_dataset(with_doi(study, DatasetType="derivative"), out)
    assert "openneuro.org" not in public_text(out)


def test_a_doi_that_is_behind_the_changes_is_a_warning(snapshot, out):
    (snapshot / "CHANGES").write_text("1.10.0 2024-01-01\n - More\n")
    assert "snapshot-unsure" in codes(import_dataset(snapshot, out))


def test_the_short_form_reads_the_bucket(snapshot, upload, out):
    upload(snapshot, "openneuro.org", "ds000999")
    layers_map.read("openneuro:ds000999").save(out / "bucket")
    import_dataset(snapshot, out / "local")
    own = media(out / "bucket")[VHDR]
    assert own["externalUri"] == ADDRESS
    md5 = hashlib.md5((snapshot / VHDR).read_bytes()).hexdigest()
    assert own["contentDigest"] == {"algorithm": "md5", "value": md5}
    assert records(out / "bucket").keys() == records(out / "local").keys()
    with pytest.raises(InputError, match=r"only the latest version, 1\.2\.0"):
        layers_map.read("openneuro:ds000999/1.0.0")
    rows = layers_map.ingest("openneuro:all", out / "all").rows
    assert [(row.dataset, row.status) for row in rows] == [("ds000999", "ok")]


def test_the_examples_that_carry_a_doi_get_no_addresses(reference, out):
    for name in ("ds003", "pet002"):
        assert "not-the-snapshot" in codes(import_dataset(reference / "bids-examples" / name, out))
        assert "externalUri" not in public_text(out)
        shutil.rmtree(out)
