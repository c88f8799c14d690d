"""Saved events with only the usual fields are read faster, and give what any others give."""

import random

import pytest

import layers_map
from layers_map.records import Anchor, FrequencyBand, KnowledgeRef, MediaScope, TemporalSpan
from tests.datasets import EEG, contents, make, tsv

ROWS = [f"{row + 0.25}|0.5|kind{row % 3}|{row}|0.{row}" for row in range(6)]
FILES = {f"{EEG}_events.tsv": tsv("onset|duration|trial_type|value|response_time", *ROWS)}
# An edit sets fields of an event, or of its signal span. The first ones leave it lean.
EVENT_EDITS = [
    {"label": None},
    {"value": None, "features": None},
    {"label": "größer"},
    {"anchor": None},
    {"text": "word"},
    {"confidence": 500},
    {"knowledge_refs": [KnowledgeRef(source="hed", identifier="Sensory-event")]},
    {"anchor": Anchor(temporal_span=TemporalSpan(start=1000, ending=2000))},
]
SPAN_EDITS = [
    {"start_nanos": None, "ending_nanos": None},
    {"start_sample": None, "end_sample": None},
    {"ending_nanos": None, "end_sample": None},
    {"scope": MediaScope()},
    {"epoch_index": 0},
    {"channel_names": ["Cz"]},
    {"frequency_band": FrequencyBand(band="alpha")},
]
EDITS = [(False, edit) for edit in EVENT_EDITS] + [(True, edit) for edit in SPAN_EDITS]


def results(bundle, folder):
    findings = bundle.export("bids", folder)
    targets = (bundle.media[0], bundle.sessions[0])
    tables = [bundle.events(target).to_pylist() for target in targets]
    return tables, contents(folder), [(one.code, one.message) for one in findings]


@pytest.mark.parametrize("number", range(len(EDITS)))
def test_a_saved_layer_gives_the_tables_and_the_export_of_its_model(tmp_path, number):
    rng = random.Random(number)
    bundle = layers_map.read(make(tmp_path / "source", FILES))
    is_of_span, edit = EDITS[number]
    for event in rng.sample(bundle.layers[0].annotations, rng.choice([1, 3, 6])):
        for field, value in edit.items():
            setattr(event.anchor.signal_span if is_of_span else event, field, value)
    bundle.save(tmp_path / "saved")
    as_lines, as_model = (layers_map.Bundle.open(tmp_path / "saved") for _ in range(2))
    assert len(as_model.layers[0].annotations) == len(ROWS)
    assert results(as_lines, tmp_path / "lines") == results(as_model, tmp_path / "model")
