import hashlib
import os
import time

import pytest

from layers_map.errors import InputError
from layers_map.sources import digests
from layers_map.sources.digests import digest_file

CONTENT = b"x" * digests.LARGE_BYTES
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def large(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERS_MAP_CACHE", str(tmp_path / "cache"))
    (tmp_path / "large").write_bytes(CONTENT)
    return tmp_path / "large"


@pytest.fixture
def later(monkeypatch):
    now = time.time_ns() + 60 * 10**9
    monkeypatch.setattr(digests.time, "time_ns", lambda: now)


@pytest.fixture
def hashed(monkeypatch):
    calls, real = [], digests._hash
    monkeypatch.setattr(digests, "_hash", lambda *args: calls.append(1) or real(*args))
    return calls


@pytest.mark.parametrize(
    ("algorithm", "start"),  # the digests of "abc" in FIPS 180 and RFC 1321
    [("sha256", "ba7816bf"), ("sha512", "ddaf35a1"), ("sha1", "a9993e36"), ("md5", "90015098")],
)
def test_known_digests(tmp_path, algorithm, start):
    (tmp_path / "f").write_bytes(b"abc")
    assert digest_file(tmp_path / "f", algorithm).startswith(start)


def test_an_unchanged_file_is_hashed_once_within_and_across_runs(large, later, hashed):
    assert digest_file(large) == digest_file(large) == SHA256
    digests._remembered.clear()
    assert digest_file(large) == SHA256
    assert len(hashed) == 1
    cache = large.parent / "cache"
    assert [path.stat().st_mode & 0o077 for path in (cache, *cache.rglob("*"))] == [0, 0, 0]


def test_a_change_that_keeps_size_and_mtime_is_seen(large, later):
    before = large.stat()
    digest_file(large)
    while large.stat().st_ctime_ns == before.st_ctime_ns:
        large.write_bytes(CONTENT.upper())
        os.utime(large, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest_file(large) == hashlib.sha256(CONTENT.upper()).hexdigest()


def test_a_file_written_in_this_clock_tick_is_not_remembered(large, hashed, monkeypatch):
    monkeypatch.setattr(digests.time, "time_ns", lambda: large.stat().st_ctime_ns + 1000)
    assert digest_file(large) == digest_file(large) == SHA256
    assert len(hashed) == 2


def test_a_damaged_entry_is_ignored(large, later):
    digest_file(large)
    (entry,) = (large.parent / "cache/digests").iterdir()
    entry.write_bytes(entry.read_bytes()[:-2])
    digests._remembered.clear()
    assert digest_file(large) == SHA256


def test_an_unwritable_cache_fails_nothing(large, later, monkeypatch):
    monkeypatch.setenv("LAYERS_MAP_CACHE", str(large / "below-a-file"))
    assert digest_file(large) == SHA256


def test_errors(large):
    with pytest.raises(InputError, match="gone: cannot be read"):
        digest_file(large.parent / "gone")
    with pytest.raises(InputError, match="blake3"):
        digest_file(large, "blake3")
