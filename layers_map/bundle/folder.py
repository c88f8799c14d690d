"""A bundle's folder: made before its first record, and completed after the last."""

import os
from collections.abc import Container, Iterator, Mapping
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from layers_map import jsontext
from layers_map.bundle.import_result import COMPUTED, ImportResult
from layers_map.bundle.job import Job
from layers_map.bundle.parts import relocate
from layers_map.bundle.private import SourceNotes
from layers_map.bundle.record_writer import RecordWriter
from layers_map.bundle.unit_memory import line_files
from layers_map.errors import InputError
from layers_map.mapping.wire import Wire
from layers_map.model.keys import PLACEHOLDER_DID, Keys, did_of
from layers_map.privacy.consent import remember_withdrawn_keys
from layers_map.structs import Collection
from layers_map.version import BUNDLE_FORMAT, LAYERS_RELEASE, VERSION

MANIFEST = "manifest.json"
FINDINGS = "private/findings.json"
SOURCE = "private/source.json"
INGEST = "private/ingest.json"
BASE = "private/base.bin"
SOURCE_FILES = "private/source-files.json"
WITHDRAWALS = "private/withdrawals.json"
GIT_IGNORE = "private/.gitignore"
NAMED_FILES = (MANIFEST, FINDINGS, SOURCE, INGEST, BASE, SOURCE_FILES, WITHDRAWALS, GIT_IGNORE)
PRIVATE_FOLDERS = ("private", "private/withheld", "private/records")
FORMALISMS = {"bids": "bids", "nwb": "nwb", "dandi": "nwb"}  # by the format of a source
MAX_CONTENTS = 128  # the lexicon's limit for the summaries in a collection


def start(folder: Path) -> None:
    """Make the folders of a new bundle."""
    (folder / "records").mkdir(exist_ok=True)
    for name in PRIVATE_FOLDERS:
        (folder / name).mkdir(mode=0o700, exist_ok=True)
    write_private(folder, GIT_IGNORE, b"# Nothing in this folder may be shared.\n*\n")


def parse_json(file: Path, content: bytes) -> Any:
    """Parse one of a bundle's JSON files, or raise an InputError that names it."""
    try:
        return jsontext.parse_loosely(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: damaged: {error}") from None


def read_json(folder: Path, name: str) -> Any:
    """Return one of a bundle's JSON files, or None where it has been left out."""
    try:
        return parse_json(folder / name, (folder / name).read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{folder / name}: {error.strerror}") from None


def check_format(folder: Path) -> None:
    """Refuse a bundle whose format is newer than this version reads."""
    manifest = read_json(folder, MANIFEST)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > BUNDLE_FORMAT:
        raise InputError(
            f"{folder}: the bundle has the newer format {version}, and this layers-map reads "
            f"up to format {BUNDLE_FORMAT}. Upgrade layers-map."
        )


def record_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file of records, and whether it is private."""
    for name in ("records", "private/records"):
        for file in sorted((folder / name).rglob("[!.]*.jsonl")):
            yield file, name != "records"


def own_names(folder: Path) -> list[str]:
    """Return the paths in a bundle of its own files. Any other file in its folder is the user's."""
    named = [name for name in NAMED_FILES if os.path.isfile(folder / name)]
    return [*line_files(folder), *named]


def own_files(folder: Path, but: Container[str] = ()) -> list[Path]:
    """Return the files that make up a bundle, but for those with some of its `own_names`."""
    return [folder / name for name in own_names(folder) if name not in but]


def write_private(folder: Path, name: str, *pieces: bytes) -> None:
    """Write a file that only its owner can read."""
    with open(folder / name, "wb", opener=partial(os.open, mode=0o600)) as file:
        file.writelines(pieces)


def json_bytes(value: Any) -> bytes:
    """Return the content of one of a bundle's JSON files."""
    return f"{jsontext.indented(msgspec.to_builtins(value))}\n".encode()


def finish(
    job: Job,
    result: ImportResult,
    source: SourceNotes,
    *,
    did: str | None = None,
    originals: Mapping[str, Wire] | None = None,
) -> None:
    """Write the collections with their contents, and then the manifest and the private notes.

    `originals` has the JSON that the collections were read from, for its unknown fields.
    """
    for uri, collection in result.collections.items():
        with RecordWriter(job, Keys.of_collection(uri), "collection", None) as writer:
            completed = _completed(uri, collection, result, source.format)
            writer.write(uri, completed, (originals or {}).get(uri))
        result.records.update(writer.result.records)
        result.findings.update(writer.findings)
    if result.homes:
        for path in job.folder.glob("**/records/*.jsonl"):
            _relocate_in(path, result.homes)

    if did is None:
        first = next(iter(result.collections), None)
        did = did_of(first) if first else PLACEHOLDER_DID
    manifest = {
        "format": BUNDLE_FORMAT,
        "layers": LAYERS_RELEASE,
        "did": did,
        "tool": VERSION,
        "counts": result.counts(),
    }
    (job.folder / MANIFEST).write_bytes(json_bytes(manifest))
    write_private(job.folder, FINDINGS, json_bytes(result.findings.to_json(further_places=True)))
    write_private(job.folder, SOURCE, json_bytes(source))
    if result.source_files:
        listing = {path: result.source_files[path] for path in sorted(result.source_files)}
        write_private(job.folder, SOURCE_FILES, jsontext.exact(listing) + b"\n")
    for name in PRIVATE_FOLDERS[1:]:
        if not any((job.folder / name).iterdir()):
            (job.folder / name).rmdir()


def _completed(
    uri: str, collection: Collection, result: ImportResult, format: str | None
) -> Collection:
    """Return a collection with its contents counted and, if it is the root, its withdrawals."""
    completed = copy(collection)
    declared = [summary for summary in collection.contents if summary.count_source != COMPUTED]
    # A bundle that was pulled, or has no `private/`, knows its source's standard only from these.
    earlier = (one.formalism for one in collection.contents if one.count_source == COMPUTED)
    formalism = next(earlier, FORMALISMS.get(format or ""))
    completed.contents = [*result.summaries(uri, formalism), *declared][:MAX_CONTENTS]
    if result.withdrawn_keys and collection.parent_ref is None:
        remember_withdrawn_keys(completed, result.withdrawn_keys)
    return completed


def _relocate_in(path: Path, homes: dict[str, dict[str, str]]) -> None:
    """Rewrite a file of records so that its references into split records name the right parts."""
    marks = [b'"recordRef":"%s","objectId"' % uri.encode() for uri in homes]
    rewritten = path.with_suffix(".new")
    rewritten.touch(mode=path.stat().st_mode)
    with path.open("rb") as lines, rewritten.open("wb") as out:
        for line in lines:
            if any(mark in line for mark in marks):
                entry = jsontext.parse(line)
                relocate(entry["value"], homes)
                line = jsontext.line(entry)
            out.write(line)
    rewritten.replace(path)
