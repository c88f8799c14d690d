"""A bundle's folder: made before the first shard, and completed after the last."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from layers_map.bundle.job import Job
from layers_map.bundle.keys import PLACEHOLDER_DID, Keys, did_of
from layers_map.bundle.parts import relocate
from layers_map.bundle.shard import Shard, record_line
from layers_map.bundle.tally import Tally
from layers_map.errors import InputError
from layers_map.mapping.wire import COLLECTION, compact
from layers_map.version import BUNDLE_FORMAT, LAYERS_RELEASE, VERSION

MANIFEST = "manifest.json"
FINDINGS = "private/findings.json"
SOURCE = "private/source.json"
INGEST = "private/ingest.json"
PRIVATE_FOLDERS = ("private", "private/withheld", "private/records")


def is_bundle(path: Path) -> bool:
    """Whether a folder holds a bundle and nothing but, so that replacing it loses nothing else."""
    names = {entry.name for entry in path.glob("[!.]*")}
    return "records" in names and names <= {"records", "private", MANIFEST}


def start(folder: Path) -> None:
    (folder / "records").mkdir()
    for name in PRIVATE_FOLDERS:
        (folder / name).mkdir(mode=0o700)


def read_json(folder: Path, name: str) -> Any:
    """One of a bundle's JSON files, or None where it has been left out."""
    try:
        return json.loads((folder / name).read_bytes())
    except FileNotFoundError:
        return None
    except OSError as error:
        raise InputError(f"{folder / name}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{folder / name}: damaged: {error}") from None


def check_format(folder: Path) -> None:
    manifest = read_json(folder, MANIFEST)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > BUNDLE_FORMAT:
        raise InputError(
            f"{folder}: the bundle has the newer format {version}, and this layers-map reads "
            f"up to format {BUNDLE_FORMAT}. Upgrade layers-map."
        )


def record_files(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each file of records, and whether it is private."""
    for name in ("records", "private/records"):
        for file in sorted((folder / name).rglob("[!.]*.jsonl")):
            yield file, name != "records"


def _write_json(folder: Path, name: str, value: Any) -> None:
    path = folder / name
    path.touch(mode=0o600 if name.startswith("private") else 0o666)
    path.write_text(json.dumps(value, indent=2) + "\n", encoding="ascii")


def finish(job: Job, tally: Tally, *, did: str | None = None) -> None:
    """Write the collections with their contents, then the manifest and the findings."""
    for uri, collection in tally.collections.items():
        with Shard(job, Keys.of_collection(uri), "collection", None) as shard:
            declared = [s for s in collection.get("contents", ()) if s["countSource"] != "computed"]
            contents = [*tally.summaries(uri), *declared][:128]
            shard.add(uri, COLLECTION, compact(**collection | {"contents": contents}))
        tally.records.update(shard.tally.records)
        tally.findings.update(shard.findings)
    if tally.homes:
        for path in job.folder.glob("**/records/*.jsonl"):
            _relocate_in(path, tally.homes)
    did = did or did_of(next(iter(tally.collections), f"at://{PLACEHOLDER_DID}"))
    manifest = {"format": BUNDLE_FORMAT, "layers": LAYERS_RELEASE, "did": did}
    _write_json(job.folder, MANIFEST, manifest | {"tool": VERSION, "counts": tally.counts()})
    _write_json(job.folder, FINDINGS, tally.findings.to_json())
    _write_json(job.folder, SOURCE, tally.notes)
    for name in PRIVATE_FOLDERS[1:]:
        if not any((job.folder / name).iterdir()):
            (job.folder / name).rmdir()


def _relocate_in(path: Path, homes: dict[str, dict[str, str]]) -> None:
    marks = [b'"recordRef":"%s","objectId"' % uri.encode() for uri in homes]
    rewritten = path.with_suffix(".new")
    rewritten.touch(mode=path.stat().st_mode)
    with path.open("rb") as lines, rewritten.open("wb") as out:
        for line in lines:
            if any(mark in line for mark in marks):
                record = orjson.loads(line)
                relocate(record["value"], homes)
                line = record_line(record["uri"], record["value"])
            out.write(line)
    rewritten.replace(path)
