import json
import subprocess
import sys
from random import Random

import pytest

from layers_map.records import RECORD_TYPES
from layers_map.schema import line_check
from layers_map.schema.checked_structs import SELDOM_FIELDS
from layers_map.schema.line_check import check_line, check_value, decode_line
from tests.schema import made_up

MEDIA = {"$type": "pub.layers.media.media", "kind": "signal", "createdAt": "2024-05-17T09:30:00Z"}


def line(value, *, escaped=False):
    return json.dumps({"uri": made_up.URI, "value": value}, ensure_ascii=escaped).encode()


def models_accept(nsid, value):
    try:
        return RECORD_TYPES[nsid].from_wire(value).to_wire() == value
    except ValueError:
        return False


@pytest.mark.parametrize("nsid", RECORD_TYPES)
def test_the_quick_check_agrees_with_the_models(nsid):
    random, verdicts = Random(nsid), []
    for _ in range(400):
        value = made_up.record(nsid, random)
        assert models_accept(nsid, value)
        made_up.damage(value, random, made_up.PLAIN_DAMAGE + made_up.SUBTLE_DAMAGE)
        verdicts.append(expected := models_accept(nsid, value))
        text = line(value, escaped=random.random() < 0.5)
        assert (not check_value(value)) == expected, value
        assert (not check_line(text)) == expected, text
        assert (decode_line(text) is not None) == expected, text
        usual = {name: field for name, field in value.items() if name not in SELDOM_FIELDS}
        assert (not check_value(usual)) == models_accept(nsid, usual), usual
    assert 40 < sum(verdicts) < 360


@pytest.mark.parametrize("nsid", RECORD_TYPES)
def test_ordinary_records_need_no_model(nsid, monkeypatch):
    monkeypatch.delattr(line_check, "_judge_value")
    random = Random(nsid)
    for escaped in [False, True] * 25:
        assert check_line(line(made_up.record(nsid, random, rare=False), escaped=escaped)) == []


def test_a_valid_line_leaves_pydantic_unloaded():
    code = (
        "import sys; from layers_map.schema.line_check import check_line;"
        f"print(check_line({line(MEDIA | {'title': 'µV'})!r}), 'pydantic' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[] False\n"


@pytest.mark.parametrize("more", [{}, {"newer": 1}])
@pytest.mark.parametrize("escaped", [False, True])
def test_decoded_text_is_the_real_text(more, escaped):
    decoded = decode_line(line(MEDIA | {"title": "脑 µV"} | more, escaped=escaped))
    assert (decoded.uri, decoded.record.NSID) == (made_up.URI, MEDIA["$type"])
    assert (decoded.record.title, decoded.record.duration_nanos) == ("脑 µV", None)


def test_problems_name_their_place():
    channels = [{"uuid": {"value": "u"}, "name": name, "type": "EEG"} for name in ("a", "µ" * 65)]
    signal = {"samplingFrequencyMilliHz": 0, "channels": channels}
    assert check_value(MEDIA | {"signal": signal}) == [
        ("signal.modality", "is required"),
        ("signal.samplingFrequencyMilliHz", "must be at least 1"),
        ("signal.channels[1].name", "is 130 bytes of UTF-8; the limit is 128"),
    ]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (line(MEDIA)[:-1], "", "not valid JSON"),
        (line(MEDIA).replace(b"signal", b"\xb5V"), "", "not valid JSON"),
        (line(MEDIA).replace(b"signal", rb"\ud800"), "", "not valid JSON"),
        (b"[]", "", '"uri" and "value"'),
        (line(MEDIA).replace(b"at://", b"http://"), "uri", "at-uri"),
        (line([]), "", "must be an object"),
        (line({"kind": "signal"}), "$type", "is required"),
        (line({"$type": "pub.layers.media.medi"}), "$type", "mean 'pub.layers.media.media'"),
        (line(MEDIA | {"sessionRef": None}), "sessionRef", "is null"),
        (line(MEDIA | {"knowledgeRefs": [{}] * 5000}), "knowledgeRefs", "5000 entries"),
    ],
    ids=lambda argument: argument if isinstance(argument, str) else "",
)
def test_bad_lines(text, place, words):
    [(found_place, message)] = check_line(text)
    assert found_place == place
    assert words in message
    assert decode_line(text) is None
