import pytest
from hypothesis import given
from hypothesis import strategies as st

from layers_map.sources.annex import Key, key_of_link, key_of_pointer, parse_key

HEX = "0123456789abcdef" * 8
KEY = f"SHA256E-s31390--{HEX[:64]}.nii.gz"


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (KEY, (31390, "sha256", HEX[:64])),
        (f"SHA256--{HEX[:64].upper()}", (None, "sha256", HEX[:64])),
        (f"SHA512E-s0--{HEX}.edf", (0, "sha512", HEX)),
        (f"MD5E-s7--{HEX[:32]}.tsv", (7, "md5", HEX[:32])),
        (f"SHA1-s7--{HEX[:40]}", (7, "sha1", HEX[:40])),
        (f"SHA3_256E-s7--{HEX[:64]}.edf", (7, None, None)),
        (f"SHA256E-s7--{HEX[:63]}.edf", (7, None, None)),
        ("WORM-s12-m1700000000--a--b.edf", (12, None, None)),
        (f"MD5E-m17-s7-S4-C2--{HEX[:32]}.tsv", (7, "md5", HEX[:32])),
        (f"MD5--{HEX[:32]}x", (None, None, None)),
        ("URL--http&c%%example.org%a", (None, None, None)),
        (f"SHA1-s{2**53 - 1}--{HEX[:40]}", (2**53 - 1, "sha1", HEX[:40])),
        (f"SHA1-s{2**53}--{HEX[:40]}", (None, "sha1", HEX[:40])),
        ("sub-01_T1w.nii", None),
    ],
)
def test_keys(key, expected):
    assert parse_key(key) == (expected and Key(*expected))


def test_only_links_into_an_annex_have_keys():
    assert key_of_link(f"../../.git/annex/objects/7V/gq/{KEY}/{KEY}").size == 31390
    assert key_of_link(f"../elsewhere/{KEY}") is None


@pytest.mark.parametrize(
    "content",
    [
        f"/annex/objects/{KEY}",
        f"/annex/objects/{KEY}\r\n",
        f"../../.git/annex/objects/7V/gq/{KEY}/{KEY}",
        f"version https://git-lfs.github.com/spec/v1\noid sha256:{HEX[:64]}\nsize 31390\n",
    ],
)
def test_pointer_files(content):
    assert key_of_pointer(content.encode()) == Key(31390, "sha256", HEX[:64])


@pytest.mark.parametrize("content", ["", "onset\n", f"/annex/objects/{KEY}\nappended\n"])
def test_real_content_is_no_pointer(content):
    assert key_of_pointer(content.encode()) is None


def test_a_pointer_to_more_than_a_record_can_count_has_no_size():
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{HEX[:64]}\nsize {2**53}\n"
    assert key_of_pointer(pointer.encode()) == Key(None, "sha256", HEX[:64])


@given(st.integers(0, len(KEY)), st.binary(max_size=8))
def test_a_damaged_key_never_gives_a_malformed_digest(at, noise):
    key = key_of_pointer(b"/annex/objects/" + KEY[:at].encode() + noise + KEY[at:].encode())
    assert key is None or key.digest is None or len(bytes.fromhex(key.digest)) == 32
