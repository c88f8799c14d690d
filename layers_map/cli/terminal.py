"""What commands print: progress, findings and a result, for a person or as JSON."""

import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from layers_map.findings import Findings

QUIET_SECONDS = 0.5
SHOWN_OF_A_CODE = 8
COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}
CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Text from a dataset, without the characters that would steer a terminal."""
    return CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A progress callback. Its bar appears on a terminal, once the work proves long."""
    started = time.monotonic()
    bars: list[Any] = []
    tasks: dict[str, Any] = {}

    def show(what: str, done: int, total: int) -> None:
        if time.monotonic() - started < QUIET_SECONDS:
            return
        if not bars:
            from rich.console import Console
            from rich.progress import Progress

            # No refresh thread: a process with threads cannot fork its workers.
            bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
            bars.append(stack.enter_context(bar))
        if what not in tasks:
            tasks[what] = bars[0].add_task(what)
        bars[0].update(
            tasks[what], completed=done, total=total, refresh=done % (total // 200 + 1) == 0
        )

    with ExitStack() as stack:
        yield show if sys.stderr.isatty() else None


def headline(counts: Mapping[str, int]) -> dict[str, int]:
    """Those of an import's counts that its summary shows."""
    return {name: counts[name] for name in ("participants", "sessions", "media", "events")}


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def print_findings(findings: "Findings") -> None:
    """Errors go to standard error. Each code's fix is printed once."""
    from itertools import groupby

    for _, same_code in groupby(findings, lambda finding: finding.code):
        group = list(same_code)
        severity = group[0].severity
        shown = group if severity == "error" else group[:SHOWN_OF_A_CODE]
        lines = [printable(finding).removeprefix(severity) for finding in shown]
        lines = [click.style(severity, fg=COLOURS[severity]) + line for line in lines]
        if len(group) > len(shown):
            lines.append(f"  and {len(group) - len(shown):,} more of this kind: --json lists all")
        click.echo(
            "\n".join([*lines, f"  fix: {printable(group[0].fix)}"]), err=severity == "error"
        )


def conclude(
    summary: str, result: Mapping[str, Any], findings: "Findings", *, as_json: bool, strict: bool
) -> None:
    """Print the outcome, and exit with 1 if it is a failure."""
    failed = findings.failed(strict=strict)
    if as_json:
        import json

        whole = {"ok": not failed, **result, "findings": findings.to_json()}
        click.echo(json.dumps(whole, indent=2, default=str))
    else:
        print_findings(findings)
        click.echo(printable(summary))
    if failed:
        raise click.exceptions.Exit(1)
