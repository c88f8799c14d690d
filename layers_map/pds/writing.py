"""Carrying a plan out. Nothing is noted locally: the account itself tells what is left to do."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from operator import attrgetter

import orjson

from layers_map.bundle.job import Progress
from layers_map.errors import InputError, OutputError
from layers_map.pds import order
from layers_map.pds.client import ServerError
from layers_map.pds.local import Local
from layers_map.pds.plan import POINTS, Plan, Write
from layers_map.pds.repository import Repository
from layers_map.pds.values import cid_of

MAX_CONFLICTS = 12  # in a row, with nothing written in between
MAX_FAULTS = 2


class Writer:
    """Each batch names the commit that it follows, so a repeated one is refused, not applied.

    After a refusal or a fault, `replan` compares the account with the bundle again.
    """

    def __init__(
        self,
        repository: Repository,
        local: Local | None,
        max_bytes: int,
        progress: Progress | None,
    ) -> None:
        self._repository, self._local = repository, local
        self._max_bytes, self._progress = max_bytes, progress
        self._left: set[Write] = set()

    def carry_out(self, plan: Plan, commit: str, replan: Callable[[], Plan]) -> None:
        """`commit` is the account's latest from before the plan was made."""
        self._left, total = set(plan.writes), len(plan.writes)
        groups, setbacks, fewest = plan.groups, 0, total
        while self._left:
            try:
                batches = order.batches(groups, attrgetter("size"), self._max_bytes)
                for batch, writes in self._encoded_ahead(batches):
                    commit = self._send(batch, writes, commit)
                    if self._progress:
                        self._progress("writes", total - len(self._left), total)
            except ServerError as error:
                is_conflict = error.name == "InvalidSwap"
                if not is_conflict and error.status != 500:
                    raise self._stopped(error, total) from None
                time.sleep(random.uniform(0, 0.2) * setbacks)  # so that two writers take turns
                groups = self._agreed(replan()).groups
                commit = self._repository.head()  # after the survey, which a busy account outruns
                setbacks, fewest = setbacks + 1 if len(self._left) == fewest else 0, len(self._left)
                if setbacks >= (MAX_CONFLICTS if is_conflict else MAX_FAULTS):
                    raise self._stopped(error, total) from None
        plan.applied = True

    def _stopped(self, error: ServerError, total: int) -> ServerError:
        advice = "Run the same command again to go on."
        if error.status == 413:
            advice = "This server takes less: lower max_bytes under [records], and import again."
        done = f"{total - len(self._left):,} of {total:,} writes are confirmed"
        return ServerError(f"{error}. {done}. {advice}", error.status, error.name)

    def _agreed(self, plan: Plan) -> Plan:
        """Only writes that the user agreed to are made, and only over what the plan saw."""
        if not self._left.issuperset(plan.writes):
            raise OutputError(
                f"someone else changed {plan.collection} meanwhile. "
                "Run the same command again to see the new plan."
            )
        self._left = set(plan.writes)
        return plan

    def _encoded(self, write: Write) -> orjson.Fragment:
        value = write.value(self._local) if self._local and write.cid else None
        if value and cid_of(value) != write.cid:
            raise InputError("the bundle changed while it was being published. Publish it again.")
        return orjson.Fragment(write.to_json(value))

    def _encoded_ahead(
        self, batches: list[list[Write]]
    ) -> Iterator[tuple[list[Write], list[orjson.Fragment]]]:
        """Each batch is encoded while the server works on the one before."""
        with ThreadPoolExecutor(1) as worker:
            coming = (worker.submit(list, map(self._encoded, batch)) for batch in batches)
            pairs = pairwise(chain(coming, [None]))
            for batch, (encoded, _) in zip(batches, pairs, strict=True):
                assert encoded
                yield batch, encoded.result()

    def _send(self, batch: list[Write], writes: list[orjson.Fragment], commit: str) -> str:
        repository = self._repository
        body = orjson.dumps({"repo": repository.did, "swapCommit": commit, "writes": writes})
        points = sum(POINTS[write.action] for write in batch)
        reply = repository.client.write("repo.applyWrites", body, points)
        self._left.difference_update(batch)
        match reply:
            case {"commit": {"cid": str(cid)}}:
                return cid
        return repository.head()  # the field is optional
