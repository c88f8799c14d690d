"""Importing a source into a bundle."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from layers_map.api.formats import Source, detect, function, named, open_source
from layers_map.bundle import folder
from layers_map.bundle.job import Job, Progress, Workers
from layers_map.bundle.tally import Tally
from layers_map.errors import InputError, did_you_mean
from layers_map.findings import Findings
from layers_map.mapping.consent import label_of
from layers_map.settings import Settings
from layers_map.sources.staging import staged

Config = Settings | str | Path | dict[str, Any] | None


class Imported(NamedTuple):
    format: str
    counts: dict[str, int]
    modalities: dict[str, int]  # media of each
    findings: Findings


@contextmanager
def no_collection_pauses() -> Iterator[None]:
    """Records are trees of millions of small objects: the cycle collector finds nothing in them."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000, 50, 100)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def import_dataset(
    source: str | Path | Source,
    output: str | Path,
    *,
    settings: Config = None,
    format: str | None = None,
    derivatives: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Imported:
    """Write the bundle of a source. A bad file is a finding; a bad source is an InputError."""
    loaded = Settings.load(settings)
    opened = open_source(source)
    name = format or detect(opened)
    read = function(named(name).read)
    protect = [opened.tree.local / opened.entry] if opened.tree.local else []
    with (
        staged(
            Path(output), overwrite=overwrite, protect=protect, replaceable=folder.is_bundle
        ) as draft,
        no_collection_pauses(),
    ):
        job = Job(draft, loaded, Workers(jobs, progress), derivatives=derivatives)
        folder.start(draft)
        tally: Tally = read(opened.tree, opened.entry, job)
        _check_named_participants(loaded, tally.subjects)
        tally.notes |= {"format": name, "location": opened.location}
        folder.finish(job, tally)
    return Imported(name, tally.counts(), tally.modalities(), tally.findings)


def _check_named_participants(settings: Settings, subjects: set[str]) -> None:
    """A misspelt name would leave a withdrawn participant public, so it is an error."""
    labels = set(map(label_of, subjects))
    for name in settings.participants:
        if label_of(name) not in labels:
            hint = did_you_mean(name, subjects)
            raise InputError(f"settings: the source has no participant {name!r}.{hint}")
