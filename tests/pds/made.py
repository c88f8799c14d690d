"""Bundles of any size. Each subject has a session, a medium, an expression and a layer."""

from hashlib import sha256

from click.testing import CliRunner

from layers_map.api.bundle import Bundle
from layers_map.bundle import folder
from layers_map.bundle.job import Job
from layers_map.bundle.keys import Keys
from layers_map.bundle.shard import Shard
from layers_map.bundle.tally import Tally
from layers_map.cli.main import main
from layers_map.mapping.wire import EXPRESSION, LAYER, MEDIA, PARTICIPANT, SESSION
from layers_map.settings import Settings
from tests.validation.made import GRANTED, WHEN

KEYS = Keys.of("tones")
UNDECLARED = dict.fromkeys(GRANTED, "not-reported")


def dataset(path, name="tones", subjects=3, events=2, consent=GRANTED, data="", when=WHEN):
    keys, job = Keys.of(name), Job(path, Settings.load(None), created_at=when)
    path.mkdir()
    folder.start(path)
    with Shard(job, keys, "all", keys.collection) as shard:
        for number in range(1, subjects + 1):
            _subject(shard, f"sub-{number:02}", events, consent, name + data)
    tally = Tally(collections={keys.collection: {"name": name, "kind": "neuro-dataset"}})
    tally.add(shard.tally)
    folder.finish(job, tally)
    return path


def _subject(shard, label, events, consent, data):
    types = (PARTICIPANT, SESSION, MEDIA, EXPRESSION, LAYER)
    person, session, medium, expression, layer = (shard.keys.uri(nsid, label) for nsid in types)
    shard.add(person, PARTICIPANT, {"participantId": label, "ageMonths": 300, "consent": consent})
    whose = {"participantRefs": [person]}
    streams = [{"uuid": {"value": "s"}, "mediaRef": medium}]
    shard.add(session, SESSION, whose | {"sessionId": label, "streams": streams})
    digest = {"algorithm": "sha256", "value": sha256(f"{data}{label}".encode()).hexdigest()}
    signal = {"modality": "eeg", "samplingFrequencyMilliHz": 250_000, "eventLayerRef": layer}
    fields = {"kind": "signal", "title": label, "fileSizeBytes": 9, "contentDigest": digest}
    shard.add(medium, MEDIA, whose | fields | {"sessionRef": session, "signal": signal})
    shard.add(expression, EXPRESSION, {"id": label, "kind": "recording", "mediaRef": medium})
    shard.add(layer, LAYER, layer_on(expression, medium, "converted", events))


def layer_on(expression, medium, method, events=1):
    spans = ({"scope": {"mediaRef": medium}, "startNanos": n} for n in range(events))
    annotations = [
        {"uuid": {"value": f"e{n}"}, "anchor": {"signalSpan": span}} for n, span in enumerate(spans)
    ]
    fields = {"expression": expression, "mediaRefs": [medium], "annotations": annotations}
    return {"$type": LAYER, "kind": "tier", "sourceMethod": method, "createdAt": WHEN} | fields


def annotated(path, label):
    """The bundle, open, with a further layer on one subject's medium, and that layer's URI."""
    opened = Bundle.open(path)
    medium = opened.store.model(KEYS.uri(MEDIA, label))
    return opened, opened.annotate(medium, "spindles", [{"onset": 1, "duration": 0.5}]).uri


def run(*arguments, password=None, input=None):
    env = {"LAYERS_MAP_PASSWORD": password}
    return CliRunner().invoke(main, list(map(str, arguments)), input, env, catch_exceptions=False)
