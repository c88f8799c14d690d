"""Decimal commas and digit groups in a table's cells."""

import re
from collections.abc import Collection, Mapping

from layers_map.errors import InputError

GROUP = "[. \u00a0\u202f]"  # beside a decimal comma
DECIMAL_COMMA = re.compile(rf"[-+]?(?:\d+|\d{{1,3}}(?:{GROUP}\d{{3}})+),\d+(?:[eE][-+]?\d+)?")
COMMA_GROUPS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
POINT_GROUPS = re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:{GROUP}\d{{3}})+(?:,\d+)?")


def mend_numbers(
    columns: Mapping[str, list[str | None]], numeric: Collection[str], delimiter: str
) -> list[str]:
    """Rewrite them in place, where the table leaves no doubt which they are. Gives notes."""
    notes = []

    def with_commas(key: str) -> set[str]:
        return {text for text in columns[key] if text and "," in text}

    found = {key: with_commas(key) for key in columns if key in numeric}
    texts = [text for column in found.values() for text in column]
    decimal = [text for text in texts if DECIMAL_COMMA.fullmatch(text)]
    if delimiter == ";" or not all(map(COMMA_GROUPS.fullmatch, decimal)):
        for key, cells in columns.items():
            commas = with_commas(key)
            pointed = (t for t in set(cells) if t and "." in t)
            if commas and all(map(DECIMAL_COMMA.fullmatch, commas)):
                if all(map(POINT_GROUPS.fullmatch, pointed)):
                    cells[:] = [_from_comma(text) for text in cells]
                    notes.append(f"{key} has decimal commas")
                elif key in numeric:
                    raise InputError(f"{key} has both decimal points and decimal commas")
        return notes
    for key, commas in found.items():
        if not commas or not all(map(COMMA_GROUPS.fullmatch, commas)):
            continue
        cells = columns[key]
        if not any(text and "." in text for other in found for text in columns[other]):
            row, text = next((n, t) for n, t in enumerate(cells, 1) if t in commas)
            raise InputError(
                f"{key} is {text} in row {row}, where the comma may mark decimals or thousands. "
                "Save the numbers with decimal points and without grouping."
            )
        cells[:] = [text.replace(",", "") if text and text in commas else text for text in cells]
        notes.append(f"{key} has grouped digits")
    return notes


def _from_comma(text: str | None) -> str | None:
    is_number = text and (DECIMAL_COMMA.fullmatch(text) or POINT_GROUPS.fullmatch(text))
    return re.sub(GROUP, "", text).replace(",", ".") if text and is_number else text
