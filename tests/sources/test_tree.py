import hashlib
import os
import pickle
import subprocess
import sys

import pytest

from layers_map.errors import InputError
from layers_map.sources.tree import MAX_DEPTH, MAX_TEXT_BYTES, FileDigest, LocalTree

ABC_SHA256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"  # FIPS 180
KEY = f"MD5E-s3--{'a' * 32}.edf"


@pytest.fixture
def tree(tmp_path):
    for path in ("b/z.txt", "b/a/x.txt", "a.txt", ".hidden/x", "b/._z.txt", "b/Thumbs.db"):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(b"abc")
    (tmp_path / "link.edf").symlink_to(f".git/annex/objects/aa/bb/{KEY}/{KEY}")
    (tmp_path / "pointer.edf").write_text(f"/annex/objects/{KEY}\n")
    return pickle.loads(pickle.dumps(LocalTree(tmp_path)))


def test_listing_is_sorted_and_leaves_out_litter(tree):
    assert tree.listdir("") == (["b"], ["a.txt", "link.edf", "pointer.edf"])
    assert list(tree.walk("b")) == ["b/z.txt", "b/a/x.txt"]
    assert {*tree.walk(hidden=True)} - {*tree.walk()} == {".hidden/x", "b/._z.txt", "b/Thumbs.db"}


@pytest.mark.parametrize("path", ["link.edf", "pointer.edf"])
def test_absent_content_is_pinned_by_its_key(tree, path):
    assert tree.exists(path)
    assert tree.read(path) is None
    assert tree.size(path) == 3
    assert tree.pin(path) == FileDigest(3, "md5", "a" * 32, False)
    with pytest.raises(InputError, match="not in this clone"):
        tree.open(path)


def test_present_content_keeps_its_key_unless_the_size_disagrees(tree):
    content = tree.local / os.readlink(tree.local / "link.edf")
    content.parent.mkdir(parents=True)
    content.write_bytes(b"abc")
    assert tree.read("link.edf") == b"abc"
    assert tree.pin("link.edf") == FileDigest(3, "md5", "a" * 32, True)
    content.write_bytes(b"ab")
    assert tree.pin("link.edf") == FileDigest(2, "sha256", hashlib.sha256(b"ab").hexdigest(), True)


def test_pins_keep_their_order(tree):
    contents = {"one": b"1" * 1_100_000, "two": b"2" * 2_000_000}
    for name, content in contents.items():
        (tree.local / name).write_bytes(content)
    one, two = (hashlib.sha256(content).hexdigest() for content in contents.values())
    pins = tree.pins(["one", "a.txt", "link.edf", "two"])
    assert [pin.digest for pin in pins] == [one, ABC_SHA256, "a" * 32, two]


def test_what_cannot_be_read_is_named_by_its_relative_path(tree):
    os.mkfifo(tree.local / "pipe")
    (tree.local / "broken").symlink_to("nowhere")
    (tree.local / "loop").symlink_to("loop")
    with open(tree.local / "huge", "wb") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    causes = {"pipe": "regular", "b": "regular", "broken": "link", "loop": "", "huge": "512 MiB"}
    for path, cause in causes.items():
        with pytest.raises(InputError, match=f"^{path}: .*{cause}"):
            tree.read(path)
    with pytest.raises(InputError, match="regular"):
        tree.pin("pipe")
    assert tree.pin("broken") == FileDigest(None, None, None, False)


def test_paths_stay_inside(tree):
    inner = LocalTree(tree.local / "b")
    for path in ("../a.txt", "a/../../a.txt", str(tree.local / "a.txt")):
        assert not inner.exists(path)
        with pytest.raises(InputError, match="inside the source"):
            inner.read(path)


@pytest.mark.parametrize(("name", "cause"), [("no", "no such folder"), ("a.txt", "cannot be read")])
def test_a_source_must_be_a_folder(tree, name, cause):
    with pytest.raises(InputError, match=cause):
        LocalTree(tree.local / name)


def test_folder_links_are_followed_but_cycles_refused(tree):
    (tree.local / "c").symlink_to("b/a")
    assert "c/x.txt" in tree.walk()
    (tree.local / "b/a/up").symlink_to("..")
    with pytest.raises(InputError, match="b/a/up: a link cycle"):
        list(tree.walk())


def test_depth_is_limited(tree):
    tree.local.joinpath(*"d" * (MAX_DEPTH + 1)).mkdir(parents=True)
    with pytest.raises(InputError, match="nested"):
        list(tree.walk())


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_utf8(tree):
    (tree.local / os.fsdecode(b"caf\xe9.tsv")).touch()
    with pytest.raises(InputError, match=r"caf\\xe9.tsv: the name is not valid UTF-8"):
        tree.listdir("")


def test_names_do_not_depend_on_the_locale(tmp_path):
    (tmp_path / "µ.txt").write_text("abc")
    code = (
        "import sys; from layers_map.sources.tree import LocalTree; t = LocalTree(sys.argv[1]);"
        "print(ascii([(p, t.read(p)) for p in t.walk()]))"
    )
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path], env=env, text=True)
    assert printed.strip() == r"[('\xb5.txt', b'abc')]"


def test_address(tree):
    assert tree.address("a.txt") is None
    tree.base_uri = "https://example.org/ds/"
    assert tree.address("a b/µ#.txt") == "https://example.org/ds/a%20b/%C2%B5%23.txt"


@pytest.mark.parametrize("hidden", [True, False])
def test_a_tree_that_lists_once_walks_as_any_other_after_a_stamp(tmp_path, hidden):
    for name in ("sub-1/eeg/a.edf", "sub-1/.git/config", "sub-1/.note", "shared/b.edf"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"absent.nii": "nowhere", "linked": "../shared", "again": "../shared", "circle": "."}
    for name, target in links.items():
        (tmp_path / "sub-1" / name).symlink_to(target)
    plain = LocalTree(tmp_path)
    once = plain.listing_once()
    assert once.stamp("sub-1") == plain.stamp("sub-1")
    expected = list(plain.walk("sub-1", hidden, bad=[]))
    assert {"sub-1/absent.nii", "sub-1/again/b.edf", "sub-1/linked/b.edf"} < set(expected)
    (tmp_path / "sub-1/eeg/later.edf").touch()
    assert list(once.walk("sub-1", hidden, bad=[])) == expected


@pytest.mark.parametrize("is_stamped", [True, False])
def test_a_tree_that_lists_once_pins_links_as_any_other(tree, is_stamped):
    present = f"MD5E-s3--{'b' * 32}.edf"
    content = tree.local / f".git/annex/objects/aa/bb/{present}/{present}"
    content.parent.mkdir(parents=True)
    content.write_bytes(b"abc")
    links = {"present.edf": content, "second.edf": "link.edf", "below.edf": f"a.txt/{KEY}"}
    for name, target in links.items():
        (tree.local / name).symlink_to(target)
    once = tree.listing_once()
    if is_stamped:
        once.stamp("")
    assert list(once.walk("")) == list(tree.walk(""))
    paths = ["link.edf", "pointer.edf", *links]
    assert once.pins(paths) == tree.pins(paths)
    assert [pin.present for pin in once.pins(paths)] == [False, False, True, False, False]
