"""A process and its forked copies share a job. Each test has a process without threads."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")

START = """
import os, signal, sys, time
from layers_map import LayersMapError
from layers_map.forking import shared_with_copies

first = os.getpid()

def has_children():
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
"""


def printed(script, *arguments):
    """Return the lines of a script. This waits until every copy has closed the output too."""
    command = [sys.executable, "-c", START + script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()


@pytest.mark.parametrize("count", [0, 1, 7, 100_000])
def test_results_come_in_order_and_nothing_stays_open(count):
    script = """
count, open_files = int(sys.argv[1]), os.listdir("/proc/self/fd")
with shared_with_copies(hex, range(count), 3) as results:
    print(list(results) == list(map(hex, range(count))))
print(has_children(), os.listdir("/proc/self/fd") == open_files)
"""
    assert printed(script, count) == ["True", "False True"]


def test_results_may_be_larger_than_a_pipe():
    script = """
def work(item):
    time.sleep(0.01)
    return bytes([item]) * 2**20

with shared_with_copies(work, range(20), 2) as results:
    print([(result[0], len(result)) for result in results])
"""
    assert printed(script) == [str([(item, 2**20) for item in range(20)])]


def test_the_error_is_that_of_the_first_item_and_not_the_earliest():
    script = """
def work(item):
    time.sleep(0.3 if item == 1 else 0)
    if item:
        raise LayersMapError(f"item {item}")

try:
    with shared_with_copies(work, range(6), 2) as results:
        list(results)
except LayersMapError as error:
    print(error, has_children())
"""
    assert printed(script) == ["item 1 False"]


def test_a_killed_copy_is_an_error_and_no_gap_in_the_results():
    script = """
def work(item):
    if os.getpid() != first:
        os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.2)

try:
    with shared_with_copies(work, range(40), 1) as results:
        list(results)
except LayersMapError as error:
    print(error)
"""
    assert printed(script) == ["a worker was killed, perhaps for memory. Try --jobs 1."]


def test_leaving_early_cancels_the_rest(tmp_path):
    script = """
def work(item):
    open(f"{sys.argv[1]}/{item}", "w").close()
    time.sleep(0.1)
    return bytes(2**20)

with shared_with_copies(work, range(60), 1) as results:
    next(results)
print(has_children())
"""
    assert printed(script, tmp_path) == ["False"]
    assert 0 < len(list(tmp_path.iterdir())) < 60


def test_copies_end_when_the_first_process_is_killed():
    script = """
def work(item):
    if os.getpid() == first:
        print("killed", flush=True)
        os.kill(first, signal.SIGKILL)
    time.sleep(120)
    print("a copy lived on", flush=True)

with shared_with_copies(work, range(9), 3) as results:
    list(results)
"""
    assert printed(script) == ["killed"]
