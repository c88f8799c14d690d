"""The fields of a record that a format has no place for: an import never fills them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from layers_map.mapping.engine import Rules
from layers_map.mapping.wire import Wire, camel

Tree = dict[str, Any]  # a field's name -> the tree of its own fields, or None for all of them
# Layers' own bookkeeping, which no export is expected to carry.
OF_ANY_RECORD = "$type createdAt features uuid consent access participantRefs knowledgeRefs"


class Places:
    """The fields that have a place. `signal.format` is one; `sync` stands for all that it holds."""

    def __init__(self, *paths: str) -> None:
        self._tree: Tree = {}
        for path in " ".join((OF_ANY_RECORD, *paths)).split():
            *parents, name = path.split(".")
            node: Tree | None = self._tree
            for parent in parents:
                node = None if node is None else node.setdefault(parent, {})
            if node is not None:
                node[name] = None

    def lacks(self, record: Wire) -> set[str]:
        found: set[str] = set()
        _gather([record], self._tree, "", found)
        return found

    def watch(self, objects: Iterable[Wire], found: set[str]) -> Iterator[Wire]:
        """The objects as they pass, with the fields that have no place noted in `found`."""
        stream = iter(objects)
        while batch := list(islice(stream, 1000)):
            _gather(batch, self._tree, "", found)
            yield from batch


def _gather(nodes: list[Wire], tree: Tree, at: str, found: set[str]) -> None:
    for name in set[str]().union(*nodes):
        if name not in tree:
            found.add(at + name)
        elif (inner := tree[name]) is not None:
            values = [node[name] for node in nodes if name in node]
            items = list(chain.from_iterable(values)) if type(values[0]) is list else values
            _gather(items, inner, f"{at}{name}.", found)


def within(parent: str, *paths: str) -> str:
    return " ".join(f"{parent}.{path}" for path in " ".join(paths).split())


def ruled(*tables: Rules) -> str:
    """The fields that these rules fill, as `Places` takes them."""
    fields = (rule.field for table in tables for rule in table.rules)
    paths = (path for own in fields for path in ([own] if isinstance(own, str) else own))
    return " ".join(camel(re.sub(r"\[.*", "", path)) for path in paths)
