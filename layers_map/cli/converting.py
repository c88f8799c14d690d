"""The command `convert`."""

from pathlib import Path

import click

from layers_map.cli import options
from layers_map.cli.terminal import conclude, progress_bar


@click.command()
@click.argument("source", type=options.PATH)
@click.option("--to", type=options.WRITABLE, required=True)
@options.output("DIR", "The folder to write.")
@click.option(
    "--from", "format", type=options.WRITABLE, help="The source's format. [default: detected]"
)
@options.common
def convert(
    source: Path,
    to: str,
    output: Path,
    format: str | None,
    config: Path | None,
    jobs: int | None,
    overwrite: bool,
    as_json: bool,
    strict: bool,
) -> None:
    """Write a source in another format, with its samples and without what is withheld."""
    from layers_map.api.converting import convert_dataset

    with progress_bar() as progress:
        result = convert_dataset(
            source,
            to,
            output,
            settings=config,
            format=format,
            overwrite=overwrite,
            jobs=jobs,
            progress=progress,
        )
    facts = {"output": output, "from": result.format, "to": to, "counts": result.counts}
    conclude(f"Wrote {output}.", facts, result.findings, as_json=as_json, strict=strict)
