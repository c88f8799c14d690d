"""The command `report`."""

from pathlib import Path

import click

from layers_map.cli import options
from layers_map.cli.terminal import conclude


@click.command()
@click.argument("bundle", type=options.PATH)
@options.output("FILE.html", "The report to write.")
@options.overwrite
@options.as_json
def report(bundle: Path, output: Path, overwrite: bool, as_json: bool) -> None:
    """Describe a bundle's public part in one HTML file."""
    from layers_map.api.bundle import Bundle
    from layers_map.findings import Findings

    Bundle.open(bundle).report(output, overwrite=overwrite)
    result = {"report": output, "bytes": output.stat().st_size}
    conclude(f"Wrote {output}.", result, Findings(), as_json=as_json, strict=False)
