"""Validating bundles and files of records."""

from collections import Counter
from pathlib import Path

from layers_map.bundle.job import Progress, Workers
from layers_map.bundle.validation import validate_paths
from layers_map.collector import no_collection_pauses
from layers_map.findings import Findings
from layers_map.settings import Config, Settings


def validate(
    *paths: str | Path,
    settings: Config = None,
    jobs: int | None = None,
    progress: Progress | None = None,
    counts: Counter[str] | None = None,
) -> Findings:
    """Check each bundle by itself, and all other files together as one set of records.

    `counts`, if given, is raised by the records and annotations that were checked.
    """
    max_bytes = Settings.load(settings).records.max_bytes
    with no_collection_pauses():
        return validate_paths(list(map(Path, paths)), max_bytes, Workers(jobs, progress), counts)
