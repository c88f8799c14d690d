"""The command `tables`."""

from pathlib import Path

import click

from layers_map.cli import options
from layers_map.cli.terminal import conclude, progress_bar


@click.command()
@click.argument("bundles", metavar="BUNDLE...", nargs=-1, required=True, type=options.PATH)
@options.output("DIR", "The folder to write.")
@click.option("--private", is_flag=True, help="Include withheld values and withdrawn participants.")
@options.common
def tables(
    bundles: tuple[Path, ...],
    output: Path,
    private: bool,
    config: Path | None,
    jobs: int | None,
    overwrite: bool,
    as_json: bool,
    strict: bool,
) -> None:
    """Write the participants, sessions, media, channels, sensors and events as Parquet."""
    from layers_map.api.tabling import write_tables
    from layers_map.findings import Findings

    with progress_bar() as progress:
        rows = write_tables(
            bundles, output, private=private, overwrite=overwrite, progress=progress
        )
    listed = ", ".join(f"{count:,} {name}" for name, count in rows.items())
    result = {"output": output, "rows": rows}
    conclude(f"Wrote {output}: {listed}.", result, Findings(), as_json=as_json, strict=strict)
