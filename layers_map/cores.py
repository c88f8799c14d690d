"""How many cores this process may use, and how a worker process on another one ends."""

import os
import threading
from collections.abc import Callable

WORKER_KILLED = "a worker was killed, perhaps for memory. Try --jobs 1."


def core_count() -> int:
    """Return how many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):  # only Linux has it
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def end_with_parent(wait_for_parent: Callable[[], object]) -> None:
    """Have a worker process end when its parent does. It leaves Ctrl-C to the parent."""
    import signal

    def leave() -> None:
        wait_for_parent()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave, daemon=True).start()
