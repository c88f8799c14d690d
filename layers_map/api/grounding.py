"""What is still ungrounded in bundles, and grounding a bundle with new settings."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from layers_map.api.bundle import Bundle
from layers_map.bundle.grounding import GROUNDED_TYPES, ground_records
from layers_map.bundle.store import Store
from layers_map.mapping.grounding import Grounder
from layers_map.mapping.grounding.marks import marks_of
from layers_map.mapping.grounding.sites import held, sites
from layers_map.mapping.grounding.tables import spelling
from layers_map.mapping.grounding.vocabulary import KINDS, form_of
from layers_map.mapping.wire import Wire, ref_uuid
from layers_map.settings import Config, Settings


class Ungrounded(NamedTuple):
    kind: str  # its table under [groundings]
    word: str
    uses: int


def opened(bundle: Bundle | str | Path) -> Bundle:
    return bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)


def _tasks_with_terms(store: Store, session: Wire) -> Iterator[str]:
    """The tasks whose own sidecars name a Cognitive Atlas term."""
    media = {stream["uuid"]["value"]: stream.get("mediaRef") for stream in session["streams"]}
    for run in session.get("runs", ()):
        for uri in (media.get(ref_uuid(ref)) for ref in run.get("streams", ())):
            medium = store.find(uri)
            refs = [medium.get("signal", {}).get("cogAtlasRef"), *medium.get("knowledgeRefs", ())]
            if any(ref and ref["source"] == "cognitive-atlas" for ref in refs):
                yield run.get("task", "").strip()


def _open_words(store: Store, record: Wire) -> Iterator[tuple[str, str]]:
    marks = marks_of(record)
    for site in sites(record):
        done = set(marks.get((site.kind, site.tag), ()))
        sources = {source.name for source in KINDS[site.kind]}
        refs = [ref for ref in held(record, site) if not site.room or ref["source"] in sources]
        if refs and len(site.words) == 1:
            continue
        if refs and site.kind == "task":
            done.update(_tasks_with_terms(store, record))
        yield from ((site.kind, word) for word in site.words if word not in done)


def ungrounded(*bundles: Bundle | str | Path, settings: Config = None) -> list[Ungrounded]:
    """The public words without an identifier, the most frequent first.

    Those that `settings` would ground are left out.
    """
    counts: Counter[tuple[str, str]] = Counter()
    spelt: dict[tuple[str, str], str] = {}
    for bundle in map(opened, bundles):
        grounder = Grounder(bundle.settings if settings is None else Settings.load(settings))
        store = bundle.store.public()
        for _, record in (one for nsid in GROUNDED_TYPES for one in store.all(nsid)):
            for kind, word in _open_words(store, grounder.ground(record)):
                counts[kind, spelt.setdefault((kind, spelling(word)), word)] += 1
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return [Ungrounded(kind, word, uses) for (kind, word), uses in ranked]


def _toml_string(text: str) -> str:
    """JSON's escapes are TOML's too, but for surrogate pairs."""
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def as_settings(words: list[Ungrounded]) -> str:
    """TOML with an empty value for each word."""
    tables: dict[str, list[str]] = {}
    for kind, word, uses in words:
        lines = tables.setdefault(kind, [f"[groundings.{kind}]  # {form_of(kind)}"])
        lines.append(f'{_toml_string(word)} = ""  # {uses:,} {"use" if uses == 1 else "uses"}')
    return "\n\n".join("\n".join(lines) for lines in tables.values())


def ground(bundle: Bundle, settings: Config = None) -> int:
    """Ground an open bundle's records anew, and give the number that changed. It is not saved."""
    if settings is not None:  # saving grounds again, and must not undo this
        groundings = Settings.load(settings).groundings
        bundle.settings = bundle.settings.model_copy(update={"groundings": groundings})
    uris = (uri for nsid in GROUNDED_TYPES for uri in bundle.store.uris(nsid))
    return ground_records(bundle.store, bundle.settings, uris)
