"""The base: a copy of a bundle as an import or a pull wrote it, which edits are measured against.

It is one file in `private/`, so it is never published, and no search for records comes upon it.
After a checksum of the rest, it has a MessagePack map from each file's path to its blocks. Each
block has a checksum too, and is compressed on its own. So a file is compared without being
unpacked, and an update takes over the blocks of unchanged files as they are.
"""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec
from xxhash import xxh3_128_digest as checksum_of

from layers_map.bundle import folder
from layers_map.bundle.snapshot import BLOCK_BYTES, blocks_on_disk
from layers_map.bundle.unit_memory import RECORD_FOLDERS, UnitMemory, line_files
from layers_map.cores import core_count
from layers_map.errors import InputError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

FASTEST = -3  # The level of compression. Lower ones gain little time, and double the size.
CHECKSUM_BYTES = 16
BYTES_WORTH_THREADS = 8 * 2**20
MAX_THREADS = 4  # More would wait for the files.

Place = tuple[str, int]  # of a block: its file's path in the bundle, and its offset in that


class Block(msgspec.Struct, array_like=True, gc=False):
    """A part of a file, of `BLOCK_BYTES` unless it is the last."""

    checksum: bytes
    compressed: bytes

    @classmethod
    def of(cls, content: bytes, compressor: zstd.ZstdCompressor) -> "Block":
        return cls(checksum_of(content), compressor.compress(content, compressor.FLUSH_FRAME))


class BaseFiles(Mapping[str, bytes]):
    """The files of a base, by their paths in the bundle. Each is unpacked when it is asked for.

    A base that is missing or damaged proves nothing, so it has no files.
    """

    def __init__(self, base: bytes | None = None) -> None:
        self.blocks: dict[str, list[Block]] = {}
        rest = memoryview(base or b"")[CHECKSUM_BYTES:]
        if base and base.startswith(checksum_of(rest)):
            with suppress(msgspec.DecodeError):
                self.blocks = msgspec.msgpack.decode(rest, type=dict[str, list[Block]])

    @classmethod
    def in_folder(cls, bundle: Path) -> "BaseFiles":
        """Read the base of a saved bundle."""
        try:
            return cls((bundle / folder.BASE).read_bytes())
        except OSError:
            return cls()

    def __getitem__(self, name: str) -> bytes:
        try:
            return b"".join([zstd.decompress(block.compressed) for block in self.blocks[name]])
        except zstd.ZstdError:
            raise InputError(f"{folder.BASE}: its copy of {name} is damaged") from None

    def __contains__(self, name: object) -> bool:
        return name in self.blocks

    def __iter__(self) -> Iterator[str]:
        return iter(self.blocks)

    def __len__(self) -> int:
        return len(self.blocks)

    def has(self, name: str, contents: Iterable[bytes]) -> bool:
        """Say whether the base has this file, given in blocks of `BLOCK_BYTES`."""
        if name not in self.blocks:
            return False
        return [block.checksum for block in self.blocks[name]] == list(map(checksum_of, contents))


def write_base(bundle: Path, units: UnitMemory | None = None) -> None:
    """Take a new bundle, as it now lies in its folder, as one that no user has worked on.

    `units` has the notes for the next update, and the files taken over from an earlier base.
    """
    notes = [name for name in (folder.SOURCE, folder.SOURCE_FILES) if (bundle / name).exists()]
    blocks: dict[str, list[Block]] = {name: [] for name in (*line_files(bundle), *notes)}
    places: list[Place] = []
    total = 0
    for name in blocks:
        if units and name in units.reused and isinstance(units.earlier_files, BaseFiles):
            blocks[name] = units.earlier_files.blocks[name]
            continue
        size = os.path.getsize(f"{bundle}/{name}")
        places += [(name, offset) for offset in range(0, size, BLOCK_BYTES)]
        total += size
    read = _read_blocks if total < BYTES_WORTH_THREADS else _read_blocks_in_threads
    for (name, _), block in zip(places, read(bundle, places), strict=True):
        blocks[name].append(block)
    for name, content in (units.for_the_base() if units else {}).items():
        blocks[name] = [Block.of(content, zstd.ZstdCompressor(FASTEST))]
    packed = msgspec.msgpack.encode(blocks)
    folder.write_private(bundle, folder.BASE, checksum_of(packed), packed)


def _read_blocks(bundle: Path, places: list[Place]) -> list[Block]:
    compressor = zstd.ZstdCompressor(FASTEST)
    blocks = []
    for name, offset in places:
        with open(f"{bundle}/{name}", "rb") as file:
            file.seek(offset)
            blocks.append(Block.of(file.read(BLOCK_BYTES), compressor))
    return blocks


def _read_blocks_in_threads(bundle: Path, places: list[Place]) -> list[Block]:
    from concurrent.futures import ThreadPoolExecutor

    count = min(core_count(), MAX_THREADS)
    each = len(places) // (4 * count) + 1
    shares = [places[first : first + each] for first in range(0, len(places), each)]
    with ThreadPoolExecutor(count) as pool:
        return list(chain.from_iterable(pool.map(partial(_read_blocks, bundle), shares)))


def is_as_imported(bundle: Path) -> bool:
    """Say quickly whether the records in a folder are surely those that an import wrote."""
    files = BaseFiles.in_folder(bundle)
    names = line_files(bundle, RECORD_FOLDERS)
    if not files or set(names) != {name for name in files if "records/" in name}:
        return False
    try:
        return all(files.has(name, blocks_on_disk(f"{bundle}/{name}")) for name in names)
    except OSError:
        return False


def compared_with_base(bundle: Path, files: BaseFiles) -> tuple[set[str], set[str]]:
    """Return a folder's files of lines that are its base's, and all others that either has."""
    names = line_files(bundle)
    same = {name for name in names if files.has(name, blocks_on_disk(f"{bundle}/{name}"))}
    in_base = (name for name in files if name.endswith(".jsonl"))
    return same, {*names, *in_base} - same
