"""Whole processes, timed in turn."""

import os
import shutil
import subprocess
import sys
import time
from statistics import median
from typing import NamedTuple

LAYERS_MAP = [sys.executable, "-m", "layers_map"]


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def run(command, **options):
    start = time.perf_counter()
    child = subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = status
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024e-6)


def in_turn(commands, rounds, outputs=()):
    """Each command's median. `outputs` are deleted between runs, off the clock."""
    costs = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            if sum(cost.seconds for cost in costs[name]) > 30:  # a slow peer is not repeated
                continue
            for output in outputs:
                shutil.rmtree(output, ignore_errors=True)
            costs[name].append(run(command))
    return {name: median_cost(own) for name, own in costs.items()}


def median_cost(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def table(*header):
    print()
    row(*header)
    row(*["---"] * len(header))
