"""Copies of this process that share one job with it.

The pools of the standard library take as long to load and to start as a small import takes to read
its files, and they leave the first process idle. Here it works too, so one copy fewer is needed.
"""

import fcntl
import os
import pickle
import select
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

from layers_map.cores import WORKER_KILLED, end_with_parent
from layers_map.errors import LayersMapError

BATCHES_FOR_EACH = 32  # so that all processes finish at about the same time
TICKET_BYTES = 2
MAX_BATCHES = select.PIPE_BUF // TICKET_BYTES  # Any pipe has room for so many tickets.
PIPE_BYTES = 256 * 1024  # A copy waits once so much of its results has not been read.


class _Outcome(NamedTuple):
    """The results of one batch of items, or the error that one of them raised."""

    batch: int
    results: list[Any]
    error: Exception | None = None


@contextmanager
def shared_with_copies(
    work: Callable[[Any], Any], items: Sequence[Any], copies: int
) -> Iterator[Iterator[Any]]:
    """Fork so many copies of this process, and yield an iterator of `work(item)` for each item.

    The copies start at once. This process works whenever the next result is not ready. When the
    block ends, the copies finish what they have begun, and begin nothing else.
    """
    with ExitStack() as stack:
        batches = _Batches(work, items, copies + 1)
        stack.callback(os.close, batches.tickets)
        pipes = [stack.enter_context(_forked(batches)) for _ in range(copies)]
        stack.callback(batches.cancel)
        yield _in_order(batches, pipes)


class _Batches:
    """The items in batches. A process claims one by reading its ticket from a shared pipe."""

    def __init__(self, work: Callable[[Any], Any], items: Sequence[Any], processes: int) -> None:
        self._work = work
        size = len(items) // min(processes * BATCHES_FOR_EACH, MAX_BATCHES) + 1
        self.items = [items[first : first + size] for first in range(0, len(items), size)]
        self.tickets, inlet = os.pipe()
        with open(inlet, "wb") as file:
            file.writelines(batch.to_bytes(TICKET_BYTES) for batch in range(len(self.items)))

    def work_on_next(self) -> _Outcome | None:
        """Claim a batch and work on it, or return None if all are claimed."""
        ticket = os.read(self.tickets, TICKET_BYTES)
        if not ticket:
            return None
        batch = int.from_bytes(ticket)
        try:
            return _Outcome(batch, [self._work(item) for item in self.items[batch]])
        except Exception as error:  # noqa: BLE001 - it is raised when its turn has come
            self.cancel()
            return _Outcome(batch, [], error)

    def cancel(self) -> None:
        """Take all tickets that are left."""
        os.read(self.tickets, MAX_BATCHES * TICKET_BYTES)


def _in_order(batches: _Batches, pipes: list[BinaryIO]) -> Iterator[Any]:
    """Yield each item's result. So the error that is raised is that of the first item with one."""
    done: dict[int, _Outcome] = {}
    for batch in range(len(batches.items)):
        while batch not in done:
            outcome = _received(pipes, wait=False) or batches.work_on_next()
            outcome = outcome or _received(pipes, wait=True)
            if outcome is None:
                raise LayersMapError(WORKER_KILLED)
            done[outcome.batch] = outcome
        _, results, error = done.pop(batch)
        if error:
            raise error
        yield from results


def _received(pipes: list[BinaryIO], *, wait: bool) -> _Outcome | None:
    """Return an outcome from any copy, or None. A copy that has finished leaves the list."""
    while pipes:
        poll = select.poll()
        for pipe in pipes:
            poll.register(pipe, select.POLLIN)
        ready = dict(poll.poll(None if wait else 0))
        if not ready:
            return None
        pipe = next(pipe for pipe in pipes if pipe.fileno() in ready)
        try:
            outcome: _Outcome | None = pickle.load(pipe)
        except (EOFError, pickle.UnpicklingError):
            raise LayersMapError(WORKER_KILLED) from None
        if outcome:
            return outcome
        pipes.remove(pipe)
    return None


@contextmanager
def _forked(batches: _Batches) -> Iterator[BinaryIO]:
    """Fork a copy that works on the batches, and yield the pipe by which it sends its outcomes."""
    outlet, inlet = os.pipe()
    with suppress(OSError):  # There is a limit on all of a user's pipes together.
        fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
    parent_ended, parent_lives = os.pipe()
    # A larger buffer could hide a whole outcome from `poll`.
    with open(outlet, "rb", buffering=2) as pipe, open(parent_lives, "wb"):
        try:
            process = os.fork()
            if process == 0:
                os.close(parent_lives)
                _work_as_a_copy(batches, inlet, parent_ended)
        finally:
            os.close(inlet)
            os.close(parent_ended)
        try:
            yield pipe
        finally:
            while os.read(outlet, PIPE_BYTES):  # The copy may be waiting to send more.
                pass
            with suppress(ChildProcessError):  # The program ignores SIGCHLD.
                os.waitpid(process, 0)


def _work_as_a_copy(batches: _Batches, inlet: int, parent_ended: int) -> None:
    """Send each batch's outcome, and then None. This ends the process, and runs no exit handler."""
    try:
        end_with_parent(lambda: os.read(parent_ended, 1))
        with open(inlet, "wb") as pipe:
            while outcome := batches.work_on_next():
                pipe.write(_pickled(outcome))
                pipe.flush()
            pickle.dump(None, pipe)
    finally:
        os._exit(0)


def _pickled(outcome: _Outcome) -> bytes:
    """Return an outcome as it is sent. An error loses its traceback, and so gets it as a note."""
    if outcome.error and not isinstance(outcome.error, LayersMapError):
        from traceback import format_exception

        outcome.error.add_note("".join(format_exception(outcome.error)))
    try:
        return pickle.dumps(outcome)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        return pickle.dumps(_Outcome(outcome.batch, [], error))
