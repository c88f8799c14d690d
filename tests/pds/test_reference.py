"""Real datasets, through the reference PDS and back, and as the official client sees them."""

import json
import os
import shutil
import subprocess
from collections import Counter

import h5py
import numpy
import pytest

from layers_map.api.bundle import Bundle
from layers_map.api.importing import import_dataset
from layers_map.api.publishing import pull
from layers_map.sources.receipts import RECEIPT
from tests.nsids import LAYER, MEDIA, MEMBERSHIP, PARTICIPANT, SESSION
from tests.pds.made import GRANTED
from tests.pds.servers import HOW, Account

COUNT_WITH_LAIRS = """
import json, sys
from lairs.atproto.pds import PdsClient
from lairs.data import load_acquisition, load_collection, load_corpus

url, uri = sys.argv[1:]
where = {"source": "pds", "pds_client": PdsClient(url), "follow_refs": False}
recorded = load_acquisition(uri, **where)
found = [recorded.participants(), recorded.sessions(), recorded.media()]
found.append(load_corpus(uri, **where).annotation_layers())
found.append(load_collection(uri, **where).memberships())
print(json.dumps([len(list(records)) for records in found]))
"""
SOURCES = {
    "eeg_matchingpennies": "bids-examples/eeg_matchingpennies",
    "ds004460": "openneuro/ds004460",
    "nwb": "nwb/neuroconv/ecephys_tutorial_v2.5.0.nwb",
}


@pytest.fixture(scope="module", params=SOURCES)
def published(request, reference, pds, tmp_path_factory):
    account, local = Account(pds), tmp_path_factory.mktemp("published") / "local"
    form = import_dataset(
        reference / SOURCES[request.param], local, settings={"consent": GRANTED}
    ).format
    return account, local, account.publish(local).collection, form


def content(path):
    """What a file holds, but for the time at which an NWB file was written."""
    if path.suffix != ".nwb":
        return path.read_bytes()
    with h5py.File(path) as file:
        nodes = {"/": file}
        file.visititems(nodes.__setitem__)
        del nodes["file_create_date"]
        values = {
            n: d[()] for n, d in nodes.items() if isinstance(d, h5py.Dataset) and d.size < 1e6
        }
        with numpy.printoptions(threshold=10**6, floatmode="unique"):
            return {n: repr((dict(node.attrs), values.get(n))) for n, node in nodes.items()}


def exported(bundle, form, output):
    Bundle.open(bundle).export(form, output)
    (output / RECEIPT).unlink()  # An NWB file's checksum changes with the time of writing.
    return {path.relative_to(output): content(path) for path in output.rglob("*") if path.is_file()}


def test_publish_pull_and_export_equals_exporting_the_local_records(published, tmp_path):
    account, local, uri, form = published
    assert not pull(uri, pulled := tmp_path / "pulled", pds=account.url).findings.failed()
    assert account.expected(pulled) == account.expected(local)
    assert account.publish(pulled).is_empty
    shutil.copytree(local / "records", tmp_path / "bare/records")
    expected = exported(tmp_path / "bare", form, tmp_path / "a")
    assert exported(pulled, form, tmp_path / "b") == expected != {}


def test_lairs_loads_every_record(published):
    if not (python := os.environ.get("LAYERS_MAP_LAIRS_PYTHON")):
        pytest.skip(f"lairs is not installed; {HOW}")
    account, local, uri, _ = published
    loaded = subprocess.check_output([python, "-c", COUNT_WITH_LAIRS, account.url, uri])
    ours = Counter(value["$type"] for value in account.expected(local).values())
    assert json.loads(loaded) == [ours[n] for n in (PARTICIPANT, SESSION, MEDIA, LAYER, MEMBERSHIP)]
