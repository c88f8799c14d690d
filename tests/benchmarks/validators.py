"""Peers that validate a bundle's layers, each in its own environment. Prints annotations a second.

Only parsing and validating is on the clock: not starting, nor loading the lexicons.
"""

import json
import sys
import time
from pathlib import Path

LAYER = "pub.layers.annotation.annotationLayer"


def lexrpc_check(lexicons):
    from lexrpc.base import Base

    validator = Base([json.loads(path.read_bytes()) for path in Path(lexicons).rglob("*.json")])
    return lambda record: validator.validate(LAYER, "record", record)


def lairs_check(_lexicons):
    from lairs.records._generated.annotation import AnnotationLayer

    return lambda record: AnnotationLayer.model_validate_json(
        json.dumps({k: v for k, v in record.items() if k != "$type"})
    )


if __name__ == "__main__":
    peer, bundle, lexicons = sys.argv[1:]
    check = {"lexrpc": lexrpc_check, "lairs": lairs_check}[peer](lexicons)
    count, start = 0, time.perf_counter()
    lines = (
        line
        for path in Path(bundle).glob("records/*.events.jsonl")
        for line in path.read_bytes().splitlines()
    )
    while time.perf_counter() - start < 5 and (line := next(lines, None)):
        record = json.loads(line)["value"]
        check(record)
        count += len(record["annotations"])
    print(round(count / (time.perf_counter() - start)))
