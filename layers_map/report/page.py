"""Gathers the report's parts and fills its template, which escapes all text."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import jinja2

from layers_map.bundle import codes
from layers_map.bundle.job import Workers
from layers_map.bundle.pins import PATH
from layers_map.bundle.store import Store
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import MEDIA, PARTICIPANT, SESSION, Wire
from layers_map.report import disclosure, overview, projection, streams, timelines
from layers_map.report.layouts import Layouts
from layers_map.report.survey import Recording, survey
from layers_map.version import VERSION

MEDIA_AT_ONCE = 64


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"n": "{:,}".format}
    environment.globals |= {"SIDE": projection.SIDE, "WIDTH": timelines.WIDTH, "VERSION": VERSION}
    return environment.get_template("report.html")


def _session_name(session: Wire, people: Mapping[str, Wire]) -> str:
    names = [people[u]["participantId"] for u in session.get("participantRefs", ()) if u in people]
    own = session.get("sessionId") or features_of(session).get(PATH, "")
    return " ".join(dict.fromkeys(filter(None, [*names[:3], own]))) or "session"


def _facts(collection: Wire) -> dict[str, str]:
    citation = collection.get("citation", {})
    licences = collection.get("licensing", {}).get("licenses", ())
    facts = {
        "Authors": [author.get("name") for author in citation.get("authors", ())],
        "Licence": [
            own["spdx"] if own["spdx"] != "custom" else own.get("name") for own in licences
        ],
        "Version": [collection.get("version")],
        "Identifiers": [
            f"{r['source']}:{r['identifier']}" for r in citation.get("identifiers", ())
        ],
        "Access": [collection.get("access")],
    }
    return {name: "; ".join(filter(None, texts)) for name, texts in facts.items() if any(texts)}


def _some_media(store: Store, uris: list[str]) -> tuple[list[Recording], Layouts]:
    recordings, layouts = [], Layouts()
    for recording, medium in survey(store, uris):
        recordings.append(recording)
        layouts.add(recording, medium)
    return recordings, layouts


def _media(store: Store, workers: Workers) -> tuple[list[Recording], Layouts]:
    uris, recordings, layouts = store.uris(MEDIA), [], Layouts()
    batches = [uris[at : at + MEDIA_AT_ONCE] for at in range(0, len(uris), MEDIA_AT_ONCE)]
    for some, own in workers.map(_some_media, store, batches, "media", worth_from=4):
        recordings += some
        layouts.merge(own)
    return recordings, layouts


def render(whole: Store, workers: Workers) -> Iterator[str]:
    """The HTML, in pieces. Only `disclosure` is shown more than the public records."""
    store = whole.public()
    people = dict(store.all(PARTICIPANT))
    sessions = {uri: _session_name(session, people) for uri, session in store.all(SESSION)}
    recordings, layouts = _media(store, workers)
    labels = (person["participantId"] for person in people.values())
    screen = disclosure.Screen(whole, store, [*labels, *(one.path for one in recordings)])
    collection = store.get(store.root) if store.root else {}
    return _template().generate(
        name=collection.get("name", "Unnamed dataset"),
        facts=_facts(collection),
        people=len(people),
        withdrawn=len(whole.uris(PARTICIPANT)) - len(people),
        sessions=len(sessions),
        media=len(recordings),
        contents=overview.contents(recordings),
        ages=overview.ages(list(people.values())),
        traits=overview.traits(list(people.values())),
        coverage=overview.coverage(people, recordings),
        layouts=layouts,
        figures=layouts.figures(),
        timelines=timelines.timelines(store, recordings, sessions, workers),
        alignments=streams.alignments(recordings, sessions),
        has_private=any(whole.path.glob("private/*.json")),
        withheld=disclosure.withheld_names(whole, store, screen),
        withheld_fix=codes.WITHHELD.fix,
        kinds=list(disclosure.findings_by_kind(whole, screen)),
    )
