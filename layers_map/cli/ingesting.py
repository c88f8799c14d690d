"""The command `ingest`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from layers_map.cli import options
from layers_map.cli.importing import derivatives_option, fetch_option
from layers_map.cli.terminal import counted, headline, printable, progress_bar

if TYPE_CHECKING:
    from layers_map.archives.catalogue import Row


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.output("DIR", "The folder for the bundles and the catalogue.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@derivatives_option
@fetch_option
@options.common
def ingest(
    sources: tuple[str, ...],
    output: Path,
    scheduler: str | None,
    derivatives: bool,
    fetch: bool,
    config: Path | None,
    jobs: int | None,
    overwrite: bool,
    as_json: bool,
    strict: bool,
) -> None:
    """Import many datasets, a bundle each. A rerun redoes only what has changed.

    A SOURCE is whatever `import` takes, a folder of datasets, openneuro:all or dandi:all.
    """
    import json
    from dataclasses import asdict

    from layers_map.api import ingesting

    with progress_bar() as progress:
        rows, catalogue = ingesting.ingest(
            sources,
            output,
            settings=config,
            derivatives=derivatives,
            fetch=fetch,
            overwrite=overwrite,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    failed = any(row.status != "ok" or (strict and row.count("warning")) for row in rows)
    totals = {
        "imported": sum(row.status != "failed" and not row.unchanged for row in rows),
        "unchanged": sum(row.unchanged for row in rows),
        "failed": sum(row.status == "failed" for row in rows),
    }
    if as_json:
        datasets = [asdict(row) | {"bundle": row.bundle} for row in rows]
        whole = {"ok": not failed, "catalogue": str(catalogue), **totals, "datasets": datasets}
        click.echo(json.dumps(whole, indent=2))
    else:
        for row in rows:
            click.echo(printable(f"{row.dataset}: {_outcome(row)}"), err=row.status != "ok")
        click.echo(printable(f"Datasets: {counted(totals)}. Catalogue: {output / catalogue.name}"))
    if failed:
        raise click.exceptions.Exit(1)


def _outcome(row: "Row") -> str:
    if row.status == "failed":
        return f"failed: {row.problem}"
    shown = headline(row.counts)
    shown |= {f"{kind}s": count for kind in ("error", "warning") if (count := row.count(kind))}
    errors = [found for found in row.findings if found["severity"] == "error"]
    first = "".join(f"\n  {one['message']} ({', '.join(one['places'][:1])})" for one in errors[:3])
    return f"{'unchanged, ' * row.unchanged}{counted(shown)}{first}"
