"""How a medium pins its files: by their names, sizes and digests. No record holds their bytes."""

from collections.abc import Collection, Iterable, Mapping
from hashlib import sha256
from posixpath import splitext

from msgspec.structs import replace

from layers_map.mapping.features import add_features, feature_map, features_of
from layers_map.mapping.wire import clip
from layers_map.sources.tree import FileDigest, Tree
from layers_map.structs import ContentDigest, Media

PATH = "source.path"
OBJECT = "source.object"
BIDS_TABLE = "source.table"  # on the expression of an events.tsv: the layout of that file
ROW = "source.row"  # of a sensor or a probe: its row in the source's table, from 0
FIRST_FILE = "source.sessionFile"  # on a further file: the one whose values its session has
MEMBER = "source.member:"
IN_THE_FIELDS = "samples"  # stands for the pin of the member that the typed fields describe
FOLDER_DIGEST = "custom"  # the algorithm of a recording that is a folder
MAX_URI_BYTES = 2048
MAX_TITLE_BYTES = 1024
UNKNOWN = FileDigest(None, None, None, False)
# The endings of a file with samples, by the ending of the header that stands for the recording.
SAMPLE_ENDINGS = {".vhdr": (".eeg", ".dat", ".seg"), ".set": (".fdt", ".dat"), ".hdr": (".img",)}
MAY_HOLD_SAMPLES = ".set"  # EEGLAB writes a second file only when it is asked to.


def file_with_samples(path: str, files: Collection[str]) -> str | None:
    """Return which of a recording's files holds its samples, or None if that one is missing.

    `path` is the recording's main file. Of several candidates, the one named like it wins.
    """
    stem, ending = splitext(path.lower())
    if ending not in SAMPLE_ENDINGS:
        return path
    candidates = [name for name in files if name.lower().endswith(SAMPLE_ENDINGS[ending])]
    for name in candidates:
        if splitext(name.lower())[0] == stem:
            return name
    if candidates:
        return candidates[0]
    return path if ending == MAY_HOLD_SAMPLES else None


def set_pins(medium: Media, tree: Tree, path: str, pins: Mapping[str, FileDigest]) -> None:
    """Give the medium at `path` its address, size and digest, from those of its files.

    The fields describe the file with the samples, and each other file's pin becomes a feature.
    """
    members = {MEMBER + name: _member_text(pin) for name, pin in pins.items()}
    samples = file_with_samples(path, pins)
    if samples == path:
        members.pop(MEMBER + path, None)
    elif samples:
        members[MEMBER + samples] = IN_THE_FIELDS
    add_features(medium, {PATH: path, **members})
    if samples is None:
        return
    _set_fields(medium, pins.get(samples) or _pin_of_folder(path, pins), tree.address(samples))


def pin_samples_elsewhere(medium: Media, tree: Tree, samples: str | None) -> None:
    """Make a medium's address, size and digest those of its member `samples`, or else absent.

    This is for a series that only names its video. The pin of the series' own file becomes a
    feature, unless that is a folder.
    """
    features, pins = features_of(medium), pins_of(medium)
    path = features[PATH]
    if path in pins:
        features[MEMBER + path] = _member_text(pins[path])
    if path in pins and samples:
        features[MEMBER + samples] = IN_THE_FIELDS
        _set_fields(medium, pins[samples], tree.address(samples))
    else:
        _set_fields(medium, UNKNOWN, None)
    medium.mime_type = None
    medium.features = feature_map(features)


def _set_fields(medium: Media, pin: FileDigest, address: str | None) -> None:
    medium.external_uri = address if address and len(address) <= MAX_URI_BYTES else None
    medium.file_size_bytes = pin.size
    medium.content_digest = None
    if pin.digest and pin.algorithm:
        medium.content_digest = ContentDigest(algorithm=pin.algorithm, value=pin.digest)


def withhold_pins(medium: Media, path: str, pins: Mapping[str, FileDigest]) -> dict[str, str]:
    """Give a medium only the names of its files, and return their pins for `private/`.

    A file may hold its own name. So after a renaming, its size or digest could confirm a guess.
    """
    members = {MEMBER + name: _member_text(UNKNOWN) for name in pins if name != path}
    add_features(medium, {PATH: path, **members})
    return {name: _member_text(pin) for name, pin in pins.items()}


def _pin_of_folder(path: str, pins: Mapping[str, FileDigest]) -> FileDigest:
    """Return the sum of a folder's sizes, and the SHA-256 of its files' names and pins."""
    sizes = [pin.size for pin in pins.values() if pin.size is not None]
    size = sum(sizes) if len(sizes) == len(pins) else None
    lines = [f"{_member_text(pin)} {name.removeprefix(path)}\n" for name, pin in pins.items()]
    digest = sha256("".join(lines).encode()).hexdigest()
    return FileDigest(size, FOLDER_DIGEST, digest, True)


def _member_text(pin: FileDigest) -> str:
    """Return `algorithm:digest:size`, with an empty part for what is unknown."""
    size = "" if pin.size is None else pin.size
    return f"{pin.algorithm or ''}:{pin.digest or ''}:{size}"


def pins_of(medium: Media, withheld: Mapping[str, str] | None = None) -> dict[str, FileDigest]:
    """Return every file that a medium pins, by its path. `withheld` are the pins in `private/`."""
    features = features_of(medium)
    in_the_fields = _pin_in_the_fields(medium)
    files = {}
    for key, text in features.items():
        if key.startswith(MEMBER):
            pin = in_the_fields if text == IN_THE_FIELDS else _parse_member(text)
            files[key.removeprefix(MEMBER)] = pin
    path = features.get(PATH)
    if path and in_the_fields != UNKNOWN and in_the_fields.algorithm != FOLDER_DIGEST:
        files.setdefault(path, in_the_fields)
    for name in (*files, path or ""):
        if withheld and name in withheld:
            files[name] = _parse_member(withheld[name])
    return files


def _pin_in_the_fields(medium: Media) -> FileDigest:
    digest = medium.content_digest
    if digest is None:
        return replace(UNKNOWN, size=medium.file_size_bytes)
    return FileDigest(medium.file_size_bytes, digest.algorithm, digest.value, False)


def digest_of(medium: Media, withheld: Mapping[str, str]) -> str | None:
    """Return the digest of a medium's samples, or None if their file is empty or unknown.

    It is the same whether the typed fields have it, or a feature as in 0.1.0, or only `private/`.
    """
    path, pins = features_of(medium).get(PATH, ""), pins_of(medium, withheld)
    samples = file_with_samples(path, pins)
    if samples in pins:
        pin = pins[samples]
    elif medium.content_digest:
        pin = _pin_in_the_fields(medium)
    else:
        pin = _pin_of_folder(path, pins)
    return pin.digest if samples is not None and pin.size else None


def withheld_digests(withheld: Mapping[str, str]) -> set[str]:
    """Return the digests among the pins in `private/`, but for those of empty files."""
    pins = map(_parse_member, withheld.values())
    return {pin.digest for pin in pins if pin.digest and pin.size}


def title_of(path: str, inner: str = "") -> str:
    """Return the title that an import gives the medium at `path`, or its object `inner`.

    A name that starts with its subject says enough. Any other file is named with its folder.
    """
    *folders, name = (inner or path).split("/")
    if folders and not inner and not name.startswith("sub-"):
        name = f"{folders[-1]}/{name}"
    return clip(name, MAX_TITLE_BYTES)


def imported_title(medium: Media) -> str | None:
    """Return the title that follows from where a medium stood in its source."""
    features = features_of(medium)
    return title_of(features.get(PATH, ""), features.get(OBJECT, "")) or None


def paths_of(medium: Media) -> list[str]:
    """Return a medium's own path, if it has one, and then those of its further files."""
    features = features_of(medium)
    paths = [features[PATH]] if PATH in features else []
    paths += [key.removeprefix(MEMBER) for key in features if key.startswith(MEMBER)]
    return list(dict.fromkeys(paths))


def file_with_pin(tree: Tree, paths: Iterable[str], pin: FileDigest) -> str | None:
    """Return the first of these files that has a pin's size and digest, under whatever name."""
    for path in paths:
        if tree.has_content(path) and tree.size(path) == pin.size:
            [present] = tree.pins([path])
            if pin.digest in (None, present.digest):
                return path
    return None


def _parse_member(text: str) -> FileDigest:
    """Read `algorithm:digest:size`, of which any part may be empty."""
    algorithm, digest, size = [*text.split(":"), "", ""][:3]
    is_size = size.isdecimal() and len(size) < 20
    return FileDigest(int(size) if is_size else None, algorithm or None, digest or None, False)
