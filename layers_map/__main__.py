"""The process of the `layers-map` command."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from layers_map.gc_pause import THRESHOLDS


def run() -> None:
    """Run the command as a process of its own, which ends without taking its objects apart.

    That would take a twentieth of a small import's time. Every other exit handler runs first.
    """
    gc.set_threshold(*THRESHOLDS)  # Loading modules leaves the collector nothing to find either.
    from layers_map.cli.main import main

    statuses: list[int] = []

    def leave() -> None:
        with suppress(OSError):  # Python's own exit then says why the output was not written.
            for status in statuses:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    atexit.register(leave)
    try:
        main()
    except SystemExit as ending:
        if isinstance(ending.code, int) and sys.stdout and sys.stderr:
            statuses.append(ending.code)
        raise


if __name__ == "__main__":
    run()
