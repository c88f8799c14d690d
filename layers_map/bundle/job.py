"""One import or save: its settings, its folder, its workers and its progress."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from layers_map.bundle.montage_memo import MontageMemo
from layers_map.bundle.unit_memory import UnitMemory
from layers_map.cores import WORKER_KILLED, core_count, end_with_parent
from layers_map.errors import InputError, LayersMapError
from layers_map.mapping.grounding import Grounder

if TYPE_CHECKING:
    from layers_map.settings import Settings

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]  # what is counted, how many are done, of how many

# Work of so many seconds makes up for forking workers, and for what each of them loads again.
SECONDS_WORTH_FORKING = 0.015
MIN_SHARES_TO_FORK = 4
SECONDS_OF_LOADING = 0.012  # The first item also loads modules and compiles patterns.
SECONDS_OF_SENDING = 0.00002  # an item to a worker, and its result back

_worker_state: list[Any] = []


def now() -> str:
    """Return the time for `createdAt`: the present, or SOURCE_DATE_EPOCH if that is set."""
    fixed = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        moment = datetime.fromtimestamp(int(fixed), UTC) if fixed else datetime.now(UTC)
    except (ValueError, OverflowError, OSError):
        raise InputError(f"SOURCE_DATE_EPOCH is {fixed!r}, not seconds since 1970") from None
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


class Workers(msgspec.Struct, frozen=True):
    """Runs independent units of work, in processes where that pays and is safe."""

    count: int | None = None  # None: every core, where a process can be forked
    progress: Progress | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Give a worker process one worker, so that it starts no processes of its own."""
        return Workers, (1,)

    def map(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        what: str,
        *,
        worth_from: int = 12,
    ) -> Iterator[Result]:
        """Yield `work(shared, item)` for each item, in order. `work` is a module's own function.

        Fewer than `worth_from` items are not worth starting processes for, unless they prove slow.
        """
        count = min(self.count or (core_count() if can_fork() else 1), len(items))
        if count < 2 or _worker_state:
            results = _in_turn(work, shared, items)
        elif len(items) < worth_from:
            results = _in_turn_until_slow(work, shared, items, count)
        elif can_fork():
            results = _with_copies(work, shared, items, count)
        else:
            results = _in_new_processes(work, shared, items, count)
        for done, result in enumerate(results, 1):
            if self.progress:
                self.progress(what, done, len(items))
            yield result

    def can_share(self) -> bool:
        """Say whether `share` would use more than this process."""
        return (self.count or core_count()) > 1 and not _worker_state and can_fork()

    def share(
        self, work: Callable[[Item], Result], shares: Sequence[Item]
    ) -> Generator[Result, None, None]:
        """Yield the result of each share of one large job, in order, without showing progress.

        `work` may be any function, as only a forked process is given it.
        """
        if len(shares) >= MIN_SHARES_TO_FORK and self.can_share():
            count = min(self.count or core_count(), len(shares))
            yield from _with_copies(call, work, shares, count)
        else:
            yield from map(work, shares)

    @contextmanager
    def meanwhile(
        self, work: Callable[[Item], Result], item: Item
    ) -> Iterator[Callable[[], Result]]:
        """Start `work(item)` in a forked process, and yield the function that waits for its result.

        Where no process can be forked, that function does the work.
        """
        if not self.can_share():
            yield partial(work, item)
            return
        from layers_map.forking import shared_with_copies

        with shared_with_copies(work, [item], 1) as results:
            yield partial(next, results)


def can_fork() -> bool:
    """Say whether this process can be forked safely: on Linux, and with no other thread."""
    return sys.platform == "linux" and threading.active_count() == 1


def start_worker(work: Any, shared: Any) -> None:
    """Prepare a process of a pool, which ignores Ctrl-C and ends when its parent does."""
    from multiprocessing import parent_process

    if parent := parent_process():
        end_with_parent(parent.join)
    _worker_state[:] = work, shared


def _work_on(item: Any) -> Any:
    work, shared = _worker_state
    return work(shared, item)


def _in_turn(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Result]:
    return (work(shared, item) for item in items)


def _in_turn_until_slow(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], count: int
) -> Iterator[Result]:
    """Work in this process, and fork for the rest if at the pace so far that would take long."""
    seconds = -SECONDS_OF_LOADING
    for done, item in enumerate(items, 1):
        start = time.process_time()
        result = work(shared, item)
        seconds += time.process_time() - start - SECONDS_OF_SENDING
        yield result
        left = len(items) - done
        if left > 1 and seconds / done * left > SECONDS_WORTH_FORKING and can_fork():
            yield from _with_copies(work, shared, items[done:], min(count, left))
            return


def _with_copies(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], count: int
) -> Iterator[Result]:
    """Work in `count` processes: this one, and forked copies of it."""
    from layers_map.forking import shared_with_copies

    def work_as_a_worker(item: Item) -> Result:
        _worker_state[:] = work, shared
        try:
            return work(shared, item)
        finally:
            _worker_state.clear()

    with shared_with_copies(work_as_a_worker, items, count - 1) as results:
        yield from results


def _in_new_processes(
    work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], count: int
) -> Iterator[Result]:
    """Work in `count` processes that start Python anew, where this one cannot be forked."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import current_process, get_context

    if current_process().daemon:  # It may have no children.
        yield from _in_turn(work, shared, items)
        return
    pool = ProcessPoolExecutor(count, get_context("spawn"), start_worker, (work, shared))
    try:
        yield from pool.map(_work_on, items, chunksize=min(16, len(items) // (16 * count) + 1))
    except BrokenExecutor:
        raise LayersMapError(WORKER_KILLED) from None
    finally:
        pool.shutdown(cancel_futures=True)


class Job(msgspec.Struct, frozen=True, dict=True):
    """What a reader is given: where to write, and with which settings."""

    folder: Path  # the new bundle, not yet in its place
    settings: Settings
    workers: Workers = Workers()
    derivatives: bool = False  # nested datasets are imported too
    created_at: str = msgspec.field(default_factory=now)
    units: UnitMemory = msgspec.field(default_factory=UnitMemory)

    @cached_property
    def grounder(self) -> Grounder:
        return Grounder(self.settings)

    @cached_property
    def montages(self) -> MontageMemo:
        return MontageMemo()
