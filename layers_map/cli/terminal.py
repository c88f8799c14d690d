"""This module prints a command's progress, findings and result, for a person or as JSON."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

from layers_map import jsontext
from layers_map.errors import first_few
from layers_map.patterns import lazy_pattern

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from layers_map.findings import Finding, Findings

QUIET_SECONDS = 0.5
REDRAWS = 200  # of one bar, at most
SHOWN_OF_A_CODE = 8
COLOURS = {"error": "red", "warning": "yellow", "note": "blue"}
SINGULARS = {
    "participants": "participant",
    "sessions": "session",
    "media": "medium",
    "recordings": "recording",
    "NWB files": "NWB file",
    "stimuli": "stimulus",
    "channels": "channel",
    "sensors": "sensor",
    "events": "event",
    "records": "record",
    "annotations": "annotation",
    "errors": "error",
    "warnings": "warning",
    "layers": "layer",
    "creates": "create",
    "updates": "update",
    "deletes": "delete",
}
# Control characters, and those that change the direction in which a line is shown.
CONTROL = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: object) -> str:
    """Return text from a dataset without the characters that would steer a terminal."""
    shown = str(text)
    return shown if shown.isprintable() else CONTROL.sub(lambda match: ascii(match[0])[1:-1], shown)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """Yield a progress callback whose bar appears once work proves long, or None off a terminal."""
    started = time.monotonic()
    bar: Progress | None = None
    tasks: dict[str, TaskID] = {}

    def show(what: str, done: int, total: int) -> None:
        nonlocal bar
        if time.monotonic() - started < QUIET_SECONDS:
            return
        if bar is None:
            bar = cleanup.enter_context(_new_bar())
        if what not in tasks:
            tasks[what] = bar.add_task(what)
        steps_between_redraws = total // REDRAWS + 1
        is_due = done % steps_between_redraws == 0
        bar.update(tasks[what], completed=done, total=total, refresh=is_due)

    with ExitStack() as cleanup:
        yield show if sys.stderr.isatty() else None


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    # It has no refresh thread, because a process with threads cannot fork its workers.
    return Progress(console=Console(stderr=True), transient=True, auto_refresh=False)


def headline(counts: Mapping[str, int]) -> dict[str, int]:
    """Return those of an import's counts that its summary shows, in the words of the report."""
    nwb_files = counts.get("nwb_files", 0)
    shown = {
        "participants": counts["participants"],
        "sessions": counts["sessions"],
        "recordings": counts["media"] - nwb_files,
    }
    if nwb_files:
        shown["NWB files"] = nwb_files
    return shown | {name: counts[name] for name in ("stimuli", "events") if name in counts}


def counted(counts: Mapping[str, int]) -> str:
    """Return a text such as "1 participant, 1,200 events"."""
    parts = []
    for name, count in counts.items():
        noun = SINGULARS.get(name, name) if count == 1 else name
        parts.append(f"{count:,} {noun}")
    return ", ".join(parts)


def print_findings(findings: Iterable["Finding"], *, most: int = SHOWN_OF_A_CODE) -> None:
    """Print up to `most` findings of each code, and its fix once.

    Errors go to standard error, and all are shown. The findings must be sorted by their code.
    """
    for code, same_code in groupby(findings, lambda finding: finding.code):
        group = list(same_code)
        severity = group[0].severity
        is_error = severity == "error"
        label = click.style(severity, fg=COLOURS[severity])
        if code == "withheld":
            meaning = group[0].message.partition(": ")[0]
            lines = [f"{label} {code}: {meaning}", *withheld_lines(withheld_names(group))]
        else:
            shown = group if is_error else group[:most]
            lines = [label + printable(finding).removeprefix(severity) for finding in shown]
            if len(group) > len(shown):
                lines.append(f"  and {len(group) - most:,} more of this kind: --json lists all")
        fix, *settings_to_paste = group[0].fix.split("\n")
        lines.append(f"  fix: {printable(fix)}")
        lines += [f"    {printable(line)}" for line in settings_to_paste]
        click.echo("\n".join(lines), err=is_error)


def withheld_names(findings: Iterable["Finding"]) -> dict[str, list[str]]:
    """Return the names of the keys and columns that these findings say were withheld, by reason."""
    names_by_reason = defaultdict(list)
    for finding in findings:
        if finding.code == "withheld":
            name, _, reason = finding.message.partition(": ")[2].rpartition(" (")
            names_by_reason[reason.removesuffix(")")].append(name)
    return dict(names_by_reason)


def withheld_lines(names_by_reason: Mapping[str, list[str]]) -> list[str]:
    """Return one indented line for each reason, however many keys a scanner wrote."""
    return [
        printable(f"  {reason}: {first_few(names)}")
        for reason, names in sorted(names_by_reason.items())
    ]


def print_json(result: Mapping[str, Any], findings: "Findings", *, strict: bool) -> None:
    """Print a command's result and its findings as one JSON object."""
    whole = {"ok": not findings.failed(strict=strict), **result, "findings": findings.to_json()}
    click.echo(jsontext.indented(whole, default=str))


def conclude(
    summary: str, result: Mapping[str, Any], findings: "Findings", *, as_json: bool, strict: bool
) -> None:
    """Print the outcome, and exit with 1 if it is a failure."""
    if as_json:
        print_json(result, findings, strict=strict)
    else:
        print_findings(findings)
        click.echo(printable(summary))
    if findings.failed(strict=strict):
        raise click.exceptions.Exit(1)
