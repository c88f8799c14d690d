"""Each event's HED string, assembled from a table's columns and its sidecar."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from layers_map.mapping.rows import Columns, row_count

HED = "HED"
REFERENCE = re.compile(r"\{([^{}]+)\}")
PLACEHOLDER = re.compile(rf"#|{REFERENCE.pattern}")
EMPTY_GROUP = re.compile(r"\([\s,]*\)")
SPARE_COMMA = re.compile(r"^[\s,]+|(?<=\()[\s,]+|,\s*(?=[,)]|$)")
# A tag may be written with its ancestors, as in Property/Organizational-property/Def/Name.
DEFINITION = re.compile(r"(?:^|(?<=[,(]))\s*(?:[\w-]+/)*?Definition/([^,()/]+)[^,()]*", re.I)
USE = re.compile(r"(?:^|(?<=[,(]))(\s*)(?:[\w-]+/)*?Def/([^,()/]+)(?:/([^,()]+))?", re.I)


def _tidy(text: str) -> str:
    """Without the commas and brackets that a column with no value leaves behind."""
    removed = 1
    while removed:
        text, removed = EMPTY_GROUP.subn("", text)
    return SPARE_COMMA.sub("", text)


def _group_around(text: str, match: re.Match[str]) -> str:
    """What else stands in the brackets that hold a tag."""

    def edge(places: range, inwards: str, outwards: str) -> int:
        depth = 0
        for at in places:
            depth += (text[at] == inwards) - (text[at] == outwards)
            if depth < 0:
                return at
        return places.stop

    start = edge(range(match.start() - 1, -1, -1), ")", "(")
    end = edge(range(match.end(), len(text)), "(", ")")
    return _tidy(text[start + 1 : match.start()] + text[match.end() : end]).strip()


class Assembler:
    """The HED of one events.json, or of several that are merged."""

    def __init__(self, sidecar: Mapping[str, Any]) -> None:
        self.entries: dict[str, str | dict[str, Any]] = {
            key: entry[HED]
            for key, entry in sidecar.items()
            if isinstance(entry, dict) and isinstance(entry.get(HED), str | dict)
        }
        texts = list(self._texts())
        self._referenced = {name for text in texts for name in REFERENCE.findall(text)}
        self.definitions = {
            match[1].strip().casefold(): _group_around(text, match)
            for text in texts
            for match in DEFINITION.finditer(text)
        }

    def _texts(self) -> Iterator[str]:
        for entry in self.entries.values():
            texts = entry.values() if isinstance(entry, dict) else [entry]
            yield from (text for text in texts if isinstance(text, str))

    def _of_column(self, key: str, row: Mapping[str, str | None], *, inner: bool = False) -> str:
        entry, cell = self.entries.get(key), row.get(key)
        if not cell or cell == "n/a":
            return ""
        if key == HED:
            return cell.strip()
        template = entry.get(cell) if isinstance(entry, dict) else entry
        if not isinstance(template, str) or template == "n/a":
            return ""

        def fill(match: re.Match[str]) -> str:
            if match[1] is None:
                return cell if isinstance(entry, str) else "#"
            # A column that is referred to may not refer to another.
            return match[0] if inner else self._of_column(match[1], row, inner=True)

        text = PLACEHOLDER.sub(fill, template)
        return (_tidy(text) if "{" in template else text).strip()

    def _expanded(self, use: re.Match[str]) -> str:
        name, value = use[2].strip(), (use[3] or "").strip()
        if (content := self.definitions.get(name.casefold())) is None:
            return use[0]
        tag = "/".join(filter(None, ("Def-expand", name, value)))
        return f"{use[1]}({', '.join(filter(None, (tag, content.replace('#', value))))})"

    def assemble(self, columns: Columns, *, expand: bool = False) -> list[str]:
        """A string for each row, perhaps empty. `expand` writes out its definitions."""
        keys = [key for key in columns if key in self.entries or key == HED]
        if not keys:
            return [""] * row_count(columns)
        rows = list(zip(*(columns[key] for key in keys), strict=True))
        direct = [key for key in keys if key not in self._referenced]
        known = {}
        for cells in set(rows):
            row = dict(zip(keys, cells, strict=True))
            text = ", ".join(filter(None, (self._of_column(key, row) for key in direct)))
            known[cells] = USE.sub(self._expanded, text) if expand else text
        return [known[cells] for cells in rows]
