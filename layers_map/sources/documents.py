"""JSON files, read as people save them and written as they were meant."""

import json
import re
from collections import Counter
from itertools import accumulate
from typing import Any, NamedTuple

from layers_map.errors import InputError
from layers_map.text import decode

MAX_NESTING = 100
STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}


class Document(NamedTuple):
    value: Any
    repeated: list[str]  # keys that stand twice in one object; the last one counts


def parse_json(raw: bytes) -> Document:
    """A JSON file's value. The message of an InputError gives the cause, not the file's name."""
    text = decode(raw)
    if text.count("{") + text.count("[") > MAX_NESTING:
        steps = (DEPTH.get(token[0], 0) for token in STRING_OR_BRACKET.finditer(text))
        if any(depth > MAX_NESTING for depth in accumulate(steps)):
            raise InputError(f"it is nested more than {MAX_NESTING} levels deep")
    repeated: list[str] = []

    def to_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        if len(found) < len(pairs):
            repeated.extend(key for key, n in Counter(key for key, _ in pairs).items() if n > 1)
        return found

    try:
        return Document(json.loads(text, object_pairs_hook=to_object), repeated)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"invalid JSON at {place}: {error.msg}") from None
    except ValueError:
        raise InputError("it holds an integer of thousands of digits") from None


def json_bytes(value: Any) -> bytes:
    # A lone surrogate has no UTF-8; its backslash form is also its JSON escape.
    return json.dumps(value, indent=2, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"
