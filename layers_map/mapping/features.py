"""Feature maps: text keys and values of any length, held within the lexicon's limits."""

from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any, Protocol

import msgspec

from layers_map import jsontext
from layers_map.errors import InputError
from layers_map.mapping.wire import Wire, clip
from layers_map.patterns import lazy_pattern
from layers_map.structs import Feature, FeatureMap

MAX_VALUE_BYTES = 4096
MAX_PLAIN_KEY_BYTES = 230  # of 256: the rest is room for the two marks below
MORE = "#more-"
LONG = "#long-"
MARKED = lazy_pattern(rf"({MORE}\d+|{LONG}[0-9a-f]{{8}})\Z")
STARTS_LIKE_JSON = lazy_pattern(r'\s*(?:[-\d"\[{]|true|false|null|NaN|Infinity)')
SURROGATE = lazy_pattern("[\ud800-\udfff]")


class HasFeatures(Protocol):
    """A record, or an object in one, that can have features."""

    features: FeatureMap | None


def to_text(value: Any) -> str:
    """Write a JSON value as a feature's text. A string stays bare unless it would read as JSON."""
    if type(value) is str and _is_unicode(value) and from_text(value) is value:
        return value
    return jsontext.exact(value).decode()


def _is_unicode(text: str) -> bool:
    """Say whether a text can be written as UTF-8."""
    return text.isascii() or not SURROGATE.search(text)


def from_text(text: str) -> Any:
    """Read back the value that `to_text` wrote."""
    if STARTS_LIKE_JSON.match(text):
        try:
            return jsontext.parse_loosely(text)
        except (ValueError, RecursionError):
            pass
    return text


def shaped(value: Any, shape: Any, what: str) -> Any:
    """Check a value that an import wrote as `shape`, and that anybody may have edited since."""
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise InputError(f"{what} is damaged: {error}") from None


@lru_cache(maxsize=4096)
def _is_plain_key(key: str) -> bool:
    """Say whether a feature's key can stand in an entry as it is."""
    if not _is_unicode(key) or MARKED.search(key):
        return False
    return len(key.encode()) <= MAX_PLAIN_KEY_BYTES


def _pieces(key: str, value: str) -> list[tuple[str, str]]:
    """Return the keys and values of the entries that hold one feature.

    A long value is continued in further entries. A key that is too long, or that looks like one of
    ours, is shortened and marked, and stands in full in the value.
    """
    if not _is_plain_key(key):
        value = to_text([key, value])
        mark = blake2b(key.encode(errors="backslashreplace"), digest_size=4).hexdigest()
        key = f"{clip(key, 200)}{LONG}{mark}"
    # A character takes at most four bytes, so most texts need not be encoded to be measured.
    if len(value) * 4 <= MAX_VALUE_BYTES:
        return [(key, value)]
    pieces: list[tuple[str, str]] = []
    start = 0
    while start < len(value):
        piece = clip(value[start : start + MAX_VALUE_BYTES], MAX_VALUE_BYTES)
        piece_key = f"{key}{MORE}{len(pieces)}" if pieces else key
        pieces.append((piece_key, piece))
        start += len(piece)
    return pieces


def entries(key: str, value: str) -> list[Wire]:
    """Return the JSON of the entries that hold one feature."""
    return [{"key": name, "value": text} for name, text in _pieces(key, value)]


def feature_map(features: Mapping[str, str]) -> FeatureMap | None:
    """Return these features as a record holds them, or None if there are none."""
    if not features:
        return None
    held = []
    for name, text in features.items():
        if len(text) * 4 <= MAX_VALUE_BYTES and _is_plain_key(name):
            held.append(Feature(key=name, value=text))
            continue
        for key, value in _pieces(name, text):
            held.append(Feature(key=key, value=value))
    return FeatureMap(entries=held)


def add_features(owner: HasFeatures, features: Mapping[str, str]) -> None:
    """Add features after those that `owner` has. Its list, which may be shared, is not changed."""
    added = feature_map(features)
    if added and owner.features:
        added.entries = owner.features.entries + added.entries
    owner.features = added or owner.features


def features_of(owner: HasFeatures) -> dict[str, str]:
    """Return the features of a record or of an object in one, with continuations joined."""
    if not owner.features:
        return {}
    return joined({entry.key: entry.value for entry in owner.features.entries})


def features_in(holder: Wire) -> dict[str, str]:
    """Return what `features_of` does, for the JSON of a record or of an object in one."""
    listed = holder.get("features", {}).get("entries", ())
    return joined({entry["key"]: entry["value"] for entry in listed})


def set_features(holder: Wire, features: Mapping[str, str]) -> None:
    """Make these all the features in the JSON of a record or of an object in one."""
    listed = [entry for key, text in features.items() for entry in entries(key, text)]
    if listed:
        holder["features"] = {"entries": listed}
    else:
        holder.pop("features", None)


def joined(features: dict[str, str]) -> dict[str, str]:
    """Return the features that these entries hold. The argument may be changed."""
    all_keys = " ".join(features)
    if MORE not in all_keys and LONG not in all_keys:
        return features
    marked = list(filter(MARKED.search, features))
    for key in marked:
        if key.endswith(f"{MORE}1"):
            _join_pieces(features, key.removesuffix(f"{MORE}1"))
    return dict(_with_whole_key(key, value) for key, value in features.items())


def _join_pieces(features: dict[str, str], key: str) -> None:
    """Move the continuations of a feature into its first entry."""
    pieces = [features.get(key, "")]
    while f"{key}{MORE}{len(pieces)}" in features:
        pieces.append(features.pop(f"{key}{MORE}{len(pieces)}"))
    features[key] = "".join(pieces)


def _with_whole_key(key: str, value: str) -> tuple[str, str]:
    """Return a feature as it was before its key was shortened."""
    if LONG in key and MARKED.search(key):
        match from_text(value):
            case [str(whole_key), str(bare_value)]:
                return whole_key, bare_value
    return key, value


def prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, str]:
    """Return JSON values as features, whose keys start with `prefix`."""
    return {prefix + key: to_text(value) for key, value in values.items()}


def unprefixed(prefix: str, features: Mapping[str, str]) -> dict[str, Any]:
    """Return the JSON values that `prefixed` made these features of. Others are left out."""
    return {
        key.removeprefix(prefix): from_text(text)
        for key, text in features.items()
        if key.startswith(prefix)
    }
