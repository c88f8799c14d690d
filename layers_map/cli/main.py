"""The `layers-map` command. A command's module imports its work only when it runs."""

import gc
import io
import sys
from pkgutil import resolve_name
from typing import Any

import click

from layers_map.cli.terminal import printable
from layers_map.errors import LayersMapError
from layers_map.gc_pause import THRESHOLDS, keep_freed_memory
from layers_map.version import VERSION

COMMANDS_BY_TASK = {
    "Start": {
        "example": "importing:example",
        "import": "importing:import_",
        "ingest": "importing:ingest",
    },
    "Look and check": {
        "report": "exporting:report",
        "withheld": "importing:withheld",
        "validate": "validating:validate",
        "check": "validating:check",
    },
    "Edit, and follow new versions": {
        "diff": "curating:diff",
        "apply": "applying:apply",
        "update": "curating:update",
        "confirm": "curating:confirm",
    },
    "Write other formats": {
        "export": "exporting:export",
        "convert": "exporting:convert",
        "tables": "exporting:tables",
    },
    "Publish and share": {
        "review": "reviewing:review",
        "publish": "publishing:publish",
        "unpublish": "publishing:unpublish",
        "reinstate": "publishing:reinstate",
        "list": "publishing:list_",
        "pull": "publishing:pull",
    },
    "Vocabularies and schemas": {
        "ungrounded": "grounding:ungrounded",
        "ground": "grounding:ground",
        "hed": "grounding:hed",
        "schema": "validating:schema",
    },
}
COMMANDS = {name: place for group in COMMANDS_BY_TASK.values() for name, place in group.items()}


def _load(name: str) -> click.Command:
    command: click.Command = resolve_name(f"layers_map.cli.{COMMANDS[name]}")
    return command


def _keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Send a Ctrl-C again that Python dropped because it landed in one of h5py's finalizers."""
    if unraisable.exc_type is KeyboardInterrupt:
        from _thread import interrupt_main
        from threading import Timer

        Timer(0.01, interrupt_main).start()
    else:
        sys.__unraisablehook__(unraisable)


class Commands(click.Group):
    """This group loads a command when it is named, and turns each error into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return _load(name) if name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands under their tasks, each with the first sentence of its help."""
        width = max(map(len, COMMANDS))
        for task, names in COMMANDS_BY_TASK.items():
            rows = [(name.ljust(width), _load(name).get_short_help_str(200)) for name in names]
            with formatter.section(task):
                formatter.write_dl(rows)

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        gc.set_threshold(*THRESHOLDS)
        keep_freed_memory()
        if sys.unraisablehook is sys.__unraisablehook__:
            sys.unraisablehook = _keep_interrupt
        try:
            return super().invoke(ctx)
        except LayersMapError as error:
            raise click.ClickException(printable(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{place}{error.strerror or error}")) from None
        except MemoryError:
            raise click.ClickException("out of memory") from None


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`layers-map COMMAND --help` lists a command's options. The exit status is 0 when done, "
    "perhaps with warnings; 1 for invalid input, or when some files failed; 2 for a wrong call.",
)
@click.version_option(VERSION, prog_name="layers-map")
def main() -> None:
    """Map BIDS, NWB and BXI Studio data to and from Layers records.

    `import` turns a dataset into a bundle: a folder of records that describe its participants,
    recordings and events. Most other commands work on a bundle.
    """
