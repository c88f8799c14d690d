"""Converting a source to another format, with its samples."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from layers_map.api.exporting import export_store
from layers_map.api.formats import named
from layers_map.api.importing import Imported, import_dataset
from layers_map.bundle.codes import WITHHELD
from layers_map.bundle.job import Progress
from layers_map.bundle.store import Store
from layers_map.errors import InputError
from layers_map.findings import Finding, Findings
from layers_map.settings import Config, Settings


def convert_dataset(
    source: str | Path,
    to: str,
    output: str | Path,
    *,
    settings: Config = None,
    format: str | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Imported:
    """Import a source, and export its public records with the samples. No bundle is kept."""
    named(to)
    loaded = Settings.load(settings)
    with TemporaryDirectory(prefix="layers-map-") as scratch:
        bundle = Path(scratch, "bundle")
        imported = import_dataset(
            source, bundle, settings=loaded, format=format, jobs=jobs, progress=progress
        )
        if imported.format == to == "bids":
            raise InputError(
                f"{source} is BIDS already, and its data files' headers would go unscreened. "
                "To copy them as they are: import it, then export with --data."
            )
        exported = export_store(
            Store(bundle),
            to,
            output,
            data=source,
            public=True,
            settings=loaded,
            overwrite=overwrite,
            jobs=jobs,
            progress=progress,
        )
    return imported._replace(findings=Findings([*map(_unbundled, imported.findings), *exported]))


def _unbundled(finding: Finding) -> Finding:
    """Without a bundle, what is withheld is not kept anywhere but in the source."""
    return replace(finding, message=finding.message.replace(WITHHELD.meaning, "Left out", 1))
