"""The round trip as one call: import, export, compare, and count where the values landed."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from layers_map.api.exporting import export_store
from layers_map.api.formats import function, named, open_source
from layers_map.api.importing import import_dataset
from layers_map.bundle import codes
from layers_map.bundle.census import Values, count_values
from layers_map.bundle.job import Progress, Workers
from layers_map.bundle.store import Store
from layers_map.errors import InputError
from layers_map.findings import Findings
from layers_map.settings import Config

DIFFERENCES_SHOWN = 30


class Checked(NamedTuple):
    differences: list[str]
    values: Values
    findings: Findings


def check(
    source: str | Path,
    *,
    settings: Config = None,
    derivatives: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Checked:
    """Round-trip a source in a scratch folder. The export is made from the bundle alone."""
    opened = open_source(source)
    if opened.tree.local is None:
        raise InputError(f"{source}: check compares files, so it needs a source on this machine")
    with tempfile.TemporaryDirectory(prefix="layers-map-") as scratch:
        bundle, exported = Path(scratch, "bundle"), Path(scratch, "export")
        done = import_dataset(
            opened, bundle, settings=settings, derivatives=derivatives, jobs=jobs, progress=progress
        )
        if (compare := named(done.format).compare) is None:
            raise InputError(
                f"{source}: a {done.format} source is not written back, so it has no round trip"
            )
        store = Store(bundle)
        done.findings.update(
            export_store(
                store, done.format, exported, settings=settings, jobs=jobs, progress=progress
            )
        )
        differences = list(function(compare)(opened.tree.local / opened.entry, exported))
        values = count_values(store, Workers(jobs, progress))
    for difference in differences[:DIFFERENCES_SHOWN]:
        done.findings.add(codes.ROUND_TRIP, "", difference)
    return Checked(differences, values, done.findings)
