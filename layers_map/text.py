"""Bytes to text, for every file that a person may have saved."""

from charset_normalizer import from_bytes

from layers_map.errors import InputError

ENCODINGS = ["utf_8", "cp1252", "utf_16"]


def decode(raw: bytes) -> str:
    """The text of a UTF-8, Windows-1252 or UTF-16 file, with `\\n` for every line end."""
    match = from_bytes(raw, cp_isolation=ENCODINGS, threshold=1.0).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("it is not text in UTF-8, Windows-1252 or UTF-16")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
