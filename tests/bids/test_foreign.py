"""Records written by another tool, with none of our features."""

import json

import pytest

import layers_map
from tests.datasets import contents, validator_errors

DID = "at://did:plc:abcdefghijklmnopqrstuvwx/pub.layers."
PERSON, SESSION, EEG = (
    DID + end for end in ("acquisition.participant/p", "acquisition.session/s", "media.media/m")
)
EXPRESSION, LAYER = DID + "expression.expression/e", DID + "annotation.annotationLayer/l"


def records(modality="eeg", task="picture naming"):
    channel = {
        "uuid": {"value": "c"},
        "name": "Cz",
        "type": modality.upper(),
        "unit": "microvolt",
        "status": "bad",
    }
    sensor = {"uuid": {"value": "s"}, "name": "Cz", "type": "electrode", "xNanometres": 1_500_000}
    signal = {
        "modality": modality,
        "format": "edf",
        "samplingFrequencyMilliHz": 250_000,
        "channels": [channel],
    }
    signal |= {
        "sensors": [sensor],
        "coordinateSystem": {"system": "acpc"},
        "filters": [{"type": "highpass", "lowCutoffMilliHz": 100}],
    }
    span = {"scope": {"mediaRef": EEG}, "startSample": 500, "endSample": 750}
    run = {
        "uuid": {"value": "r"},
        "runIndex": 0,
        "streams": [{"localId": {"value": "t"}}],
        "eventLayerRef": LAYER,
    }
    consent = {"status": "granted", "scope": "public", "identifiability": "anonymous"}
    return {
        PERSON: {
            "participantId": "P 17",
            "sex": "female",
            "ageMonths": 306,
            "weightGrams": 60_000,
            "consent": consent,
        },
        SESSION: {
            "sessionId": "visit-1",
            "participantRefs": [PERSON],
            "startedAt": "2020-01-02T03:04:05Z",
            "runs": [run],
        }
        | {"streams": [{"uuid": {"value": "t"}, "mediaRef": EEG}]}
        | ({"task": task} if task else {}),
        EEG: {"kind": "signal", "signal": signal},
        EXPRESSION: {"id": "e", "kind": "recording", "mediaRef": EEG},
        LAYER: {"expression": EXPRESSION, "kind": "tier"}
        | {
            "annotations": [{"uuid": {"value": "a"}, "label": "go", "anchor": {"signalSpan": span}}]
        },
    }


def export(folder, by_uri):
    (folder / "bundle/records").mkdir(parents=True)
    lines = (
        json.dumps(
            {
                "uri": uri,
                "value": {"$type": uri.split("/")[3], "createdAt": "2020-01-01T00:00:00Z", **value},
            }
        )
        for uri, value in by_uri.items()
    )
    (folder / "bundle/records/all.jsonl").write_text("\n".join(lines))
    return layers_map.Bundle.open(folder / "bundle").export("bids", folder / "export")


@pytest.mark.parametrize(("modality", "datatype"), [("eeg", "eeg"), ("ecog", "ieeg")])
def test_they_export_to_valid_bids_under_derived_names(tmp_path, modality, datatype):
    findings = export(tmp_path, records(modality))
    stem = f"sub-P17/ses-visit1/{datatype}/sub-P17_ses-visit1_task-picturenaming_run-1"
    files = contents(tmp_path / "export")
    assert files[f"{stem}_events.tsv"] == [{"onset": "2", "duration": "1", "trial_type": "go"}]
    assert files[f"{stem}_channels.tsv"][0]["status"] == "bad"
    assert files[f"{stem}_{datatype}.json"]["SoftwareFilters"] == {
        "highpass": {"CutoffFrequency": 0.1}
    }
    assert files[f"{stem}_{datatype}.json"]["PowerLineFrequency"] == "n/a"
    assert (
        files[f"sub-P17/ses-visit1/{datatype}/sub-P17_ses-visit1_electrodes.tsv"][0]["x"] == "1.5"
    )
    assert files["participants.tsv"] == [
        {"participant_id": "sub-P17", "age": "25.5", "sex": "female", "weight": "60"}
    ]
    assert files["sub-P17/sub-P17_sessions.tsv"][0]["acq_time"] == "2020-01-02T03:04:05Z"
    (wanted,) = (finding for finding in findings if "the data file" in finding.message)
    assert wanted.places == [f"{stem}_{datatype}.edf"]
    (tmp_path / "export" / wanted.places[0]).touch()
    assert validator_errors(tmp_path / "export") == set()


def test_what_bids_requires_and_the_records_lack_is_named(tmp_path):
    messages = " ".join(finding.message for finding in export(tmp_path, records("meg", task=None)))
    assert "TaskName (set task under [convert])" in messages
    assert "DigitizedLandmarks (set signal.digitized_landmarks)" in messages
