"""Whatever is done to a bundle's lines, only our own errors come out."""

import os
import random
import shutil

import layers_map
from tests.bids.test_edits import FILES
from tests.datasets import make

SCRAPS = [
    b"",
    b"null",
    b"{}",
    b"[]",
    b'""',
    b"-1",
    b"1e999",
    b'\\"',
    b"\xff",
    b"\n",
    b"../",
    b"~part2",
    b"true",
]


def damaged(text, chance):
    start = chance.randrange(len(text))
    if chance.random() < 0.5:  # a whole value, so that the line still parses more often
        start = text.find(b":", start) + 1
        ends = (text.find(mark, start) for mark in (b",", b"}"))
        end = min((end for end in ends if end > 0), default=start)
    else:
        end = start + chance.randrange(12)
    return text[:start] + chance.choice(SCRAPS) + text[end:]


def test_damaged_lines(tmp_path):
    layers_map.import_dataset(make(tmp_path / "source", FILES), tmp_path / "bundle")
    files = sorted(path for path in (tmp_path / "bundle").rglob("*.json*"))
    chance = random.Random(7)
    refused = 0
    rounds = int(os.environ.get("LAYERS_MAP_EXAMPLES", 150))
    for _ in range(rounds):
        (file,) = chance.choices(files, [path.stat().st_size for path in files])
        whole = file.read_bytes()
        file.write_bytes(damaged(whole, chance))
        try:
            layers_map.validate(tmp_path / "bundle")
            bundle = layers_map.Bundle.open(tmp_path / "bundle")
            bundle.export("bids", tmp_path / "out/export")
            bundle.media.where(subject="01")
            bundle.save(tmp_path / "out/saved")
        except layers_map.LayersMapError:
            refused += 1
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        file.write_bytes(whole)
    assert 0 < refused < rounds
