"""The command `report`."""

from pathlib import Path

import click

from layers_map.cli import options
from layers_map.cli.terminal import conclude


@click.command()
@click.argument("bundle", type=options.PATH)
@options.output("FILE.html", "The report to write.")
@options.jobs
@options.overwrite
@options.as_json
def report(bundle: Path, output: Path, jobs: int | None, overwrite: bool, as_json: bool) -> None:
    """Describe a bundle's public part in one HTML file."""
    from layers_map.api.reporting import write_report
    from layers_map.bundle.store import Store
    from layers_map.findings import Findings

    write_report(Store(bundle), output, overwrite=overwrite, jobs=jobs)
    result = {"report": output, "bytes": output.stat().st_size}
    conclude(f"Wrote {output}.", result, Findings(), as_json=as_json, strict=False)
