import copy
import pickle

import pytest
from pydantic import ValidationError

from layers_map import records
from layers_map.records import (
    Collection,
    ExternalTarget,
    FeatureMap,
    Media,
    SignalChannel,
    SignalInfo,
    TextQuoteSelector,
    Uuid,
)
from layers_map.records.formats import is_valid

NOW = "2024-05-17T09:30:00Z"
MEDIA = {"$type": "pub.layers.media.media", "kind": "signal", "createdAt": NOW}
LINK = {"$link": "bafkreiccldh766hwcnuxnf2wh6jgzepf2nlu2lvcllt63eww5p6chi4ity"}
BLOB = {"$type": "blob", "ref": LINK, "mimeType": "image/png", "size": 10}


def channel(**fields):
    return SignalChannel(**{"uuid": Uuid(value="u"), "name": "Cz", "type": "EEG"} | fields)


def test_either_name_builds_the_same_record():
    media = Media(kind="signal", created_at=NOW, title=None)
    assert media == Media(kind="signal", createdAt=NOW) == Media.from_wire(MEDIA)
    assert list(media.to_wire().items()) == list(MEDIA.items())
    with pytest.raises(ValidationError, match="also given"):
        Media(kind="signal", created_at=NOW, createdAt=NOW)


def test_limits_count_utf8_bytes():
    assert channel(name="µ" * 64).name == "µ" * 64
    with pytest.raises(ValidationError, match="129 bytes of UTF-8; the limit is 128"):
        channel(name="µ" * 64 + "V")


def test_grapheme_limits_count_what_a_reader_sees():
    accented = "e\u0301"
    assert Collection(name=accented * 512, kind="dataset", created_at=NOW).name == accented * 512
    with pytest.raises(ValidationError, match="longer than 512"):
        Collection(name="e" * 513, kind="dataset", created_at=NOW)


@pytest.mark.parametrize("bad", [True, 5.0, "5", -1, 2**53])
def test_integers_are_strict_and_safe(bad):
    item = channel(notch_milli_hz=2**53 - 1)
    with pytest.raises(ValidationError):
        item.notch_milli_hz = bad
    assert item.notch_milli_hz == 2**53 - 1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("datetime", "2024-02-29T00:00:00Z", True),
        ("datetime", "2023-02-29T00:00:00Z", False),
        ("datetime", NOW + "\n", False),
        ("datetime", "2024-05-17T09:30:00", False),
        ("at-uri", "at://did:web:a.example/pub.layers.media.media/" + "k" * 512, True),
        ("at-uri", "at://did:web:a.example/pub.layers.media.media/" + "k" * 513, False),
        ("uri", "s3://bucket/key", True),
    ],
)
def test_formats(name, text, expected):
    assert is_valid(name, text) is expected


def test_known_values_stay_open():
    assert channel(unit="furlong").unit == "furlong"


def test_misspelt_names_get_a_suggestion():
    with pytest.raises(AttributeError, match="Did you mean 'status'"):
        channel().staus = "bad"
    with pytest.raises(ValidationError, match="Did you mean 'status'"):
        channel(staus="bad")
    with pytest.raises(ValidationError, match="Did you mean 'modality'"):
        Media.from_wire(MEDIA).signal = {"modalty": "eeg"}
    with pytest.raises(AttributeError, match="Medium"):
        _ = records.Medium


def test_newer_fields_survive_an_edit():
    wire = MEDIA | {"newer": None, "image": {"width": 2, "depth": [{"a": 1}], "$type": "x.y.z"}}
    media = Media.from_wire(wire)
    media.title = "edited"
    with pytest.raises(ValidationError):
        media.title = 1
    assert media.to_wire() == wire | {"title": "edited"}


@pytest.mark.parametrize(
    "change",
    [
        {"title": None},
        {"title": "\ud800"},
        {"newer": [1.5]},
        {"newer": 2**53},
        {"mime_type": "text/csv"},
        {"$type": "pub.layers.catalog.collection"},
        {"blob": BLOB | {"mimeType": "text/html"}},
        {"blob": BLOB | {"size": 100 * 2**20 + 1}},
        {"blob": BLOB | {"ref": LINK | {"more": 1}}},
        {"blob": {key: BLOB[key] for key in ("ref", "mimeType", "size")}},
    ],
)
def test_refused_on_the_wire(change):
    with pytest.raises(ValidationError) as caught:
        Media.from_wire(MEDIA | change)
    assert caught.value.errors()[0]["loc"][0] in change


def test_deep_nesting_is_refused():
    nested = []
    for _ in range(5000):
        nested = [nested]
    with pytest.raises(ValidationError, match="64 levels"):
        Media.from_wire(MEDIA | {"newer": nested})


def test_blobs_and_unions_come_back():
    assert Media.from_wire(MEDIA | {"blob": BLOB}).to_wire() == MEDIA | {"blob": BLOB}
    target = ExternalTarget(source="https://a.example", selector=TextQuoteSelector(exact="x"))
    wire = target.to_wire()
    assert wire["selector"] == {"$type": "pub.layers.defs#textQuoteSelector", "exact": "x"}
    assert ExternalTarget.from_wire(wire) == target
    newer = wire | {"selector": {"$type": "pub.layers.defs#newSelector", "at": 3}}
    assert ExternalTarget.from_wire(newer).to_wire() == newer
    with pytest.raises(ValidationError, match=r"\$type"):
        ExternalTarget.from_wire(wire | {"selector": {"exact": "x"}})


def test_uri_is_kept_but_is_no_part_of_the_value():
    media = Media.from_wire(MEDIA)
    assert media.uri is None
    media.uri = "at://did:web:a.example/pub.layers.media.media/a"
    media.kind = "signal"
    assert media == Media.from_wire(MEDIA) != Media.from_wire(MEDIA | {"newer": 1})
    assert media.to_wire() == MEDIA
    assert copy.deepcopy(media).uri == pickle.loads(pickle.dumps(media)).uri == media.uri


def test_feature_map_works_like_a_dict():
    features = FeatureMap(entries=[])
    features["a"], features["b"] = "1", "2"
    features["a"] = "3"
    assert [(entry.key, entry.value) for entry in features.entries] == [("a", "3"), ("b", "2")]
    del features["a"]
    assert ("a" in features, features.get("a", "-"), features["b"]) == (False, "-", "2")
    with pytest.raises(KeyError):
        features["a"]
    with pytest.raises(ValidationError):
        features["b"] = 2


def test_repr_is_short():
    signal = SignalInfo(modality="eeg", sampling_frequency_milli_hz=1, channels=[channel()] * 64)
    assert repr(signal) == (
        "SignalInfo(modality='eeg', sampling_frequency_milli_hz=1, channels=["
        "SignalChannel(uuid=Uuid(value='u'), name='Cz', type='EEG'), ... 63 more])"
    )
