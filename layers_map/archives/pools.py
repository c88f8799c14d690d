"""Running a batch so that a task that fails, or kills its process, stops no other."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from multiprocessing import get_context
from typing import TypeVar

from layers_map.bundle.job import can_fork, start_worker
from layers_map.errors import LayersMapError, one_line, require

Task = TypeVar("Task")
Result = TypeVar("Result")

CONNECT_SECONDS = 15


def on_executor(
    executor: Executor, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[Task, Result | BaseException]]:
    """Each task with its result or its error, as they finish."""
    futures = {}
    try:
        for task in tasks:
            try:
                futures[executor.submit(work, task)] = task
            except BrokenExecutor as error:
                yield task, error
        for future in as_completed(futures):
            cancelled = LayersMapError("the task was cancelled") if future.cancelled() else None
            yield futures[future], cancelled or future.exception() or future.result()
    finally:
        for future in futures:
            future.cancel()


def in_processes(
    count: int, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[tuple[Task, Result | BaseException]]:
    """One death breaks a whole pool. The tasks that were running are then tried one by one."""
    pending = list(tasks)
    while pending:
        context = get_context("fork" if can_fork() else "spawn")
        lost = []
        with ProcessPoolExecutor(min(count, len(pending)), context, _start_interruptible) as pool:
            for task, result in on_executor(pool, work, pending):
                if isinstance(result, BrokenExecutor) and len(tasks) > 1:
                    lost.append(task)
                else:
                    yield task, result
        lost.sort(key=pending.index)
        for task in lost[:count]:
            yield from in_processes(1, work, [task])
        pending = lost[count:]


def _start_interruptible() -> None:
    """Ctrl-C ends a worker at once and without a traceback. A bundle is never half written."""
    start_worker(None, None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextmanager
def dask_executor(scheduler: str) -> Iterator[Executor]:
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        cause = one_line(error)
        raise LayersMapError(f"{scheduler}: no Dask scheduler answers here: {cause}") from None
    with client:
        yield client.get_executor(pure=False)
