"""Checking records: against their lexicons, and for what a lexicon cannot say."""

from collections import Counter
from collections.abc import Container, Iterable
from pathlib import Path

from layers_map.bundle.job import Workers
from layers_map.bundle.store import Store
from layers_map.bundle.validation import codes, entries
from layers_map.bundle.validation.entries import Entry
from layers_map.bundle.validation.facts import Facts, Yardstick, examine
from layers_map.bundle.validation.relations import Relations, timelines_of
from layers_map.errors import InputError
from layers_map.findings import Findings
from layers_map.settings import Settings

BATCH_BYTES = 2**20
SUFFIXES = (".json", *entries.LINE_SUFFIXES)


def validate_store(
    store: Store, settings: Settings | None = None, workers: Workers | None = None
) -> Findings:
    """The problems of an open bundle, with its unsaved edits."""
    max_bytes = Settings.load(settings).records.max_bytes
    findings = Findings()
    found = entries.of_store(store, max_bytes)
    _check(found, findings, max_bytes, workers or Workers(), unsaved=store.models)
    return findings


def validate_paths(
    paths: list[Path], max_bytes: int, workers: Workers, counts: Counter[str] | None = None
) -> Findings:
    """The problems of each bundle by itself, and of all other files as one set of records."""
    findings = Findings()
    counts = Counter() if counts is None else counts
    loose: list[Entry] = []
    for path in {path.resolve(): path for path in paths}.values():
        if not path.exists():
            findings.add(codes.UNREADABLE, str(path), "no such file or folder")
            continue
        if is_bundle := (path / "records").is_dir():
            found = list(entries.of_bundle(path, findings))
        else:
            found = [entry for file in _files(path) for entry in entries.of_file(file, findings)]
        if not found and not any(str(path) in finding.places for finding in findings):
            findings.add(codes.UNREADABLE, str(path), "it holds no records")
        if is_bundle:
            counts.update(_check(found, findings, max_bytes, workers))
        else:
            loose += found
    counts.update(_check(loose, findings, max_bytes, workers, is_bundle=False))
    return findings


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "dataset_description.json").exists():
        raise InputError(f"{path}: this is a BIDS dataset. Import it, then validate the bundle.")
    return sorted(file for file in path.rglob("[!.]*") if file.suffix.lower() in SUFFIXES)


def _batches(found: Iterable[Entry]) -> list[list[Entry]]:
    batches: list[list[Entry]] = []
    size = BATCH_BYTES
    for entry in found:
        if size >= BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(entry)
        size += entry.size
    return batches


def _check(
    found: Iterable[Entry],
    findings: Findings,
    max_bytes: int,
    workers: Workers,
    *,
    is_bundle: bool = True,
    unsaved: Container[str] = (),
) -> dict[str, int]:
    found = list(found)
    records: list[Facts] = []
    # Layers come last: their anchors are checked against the other records' clocks.
    for is_layer, what in ((False, "records"), (True, "layers")):
        batches = _batches(entry for entry in found if entry.is_layer == is_layer)
        yardstick = Yardstick(max_bytes, timelines_of(records))
        for facts, own in workers.map(examine, yardstick, batches, what, worth_from=8):
            records += facts
            findings.update(own)
    Relations(records, findings, is_bundle=is_bundle, unsaved=unsaved).check()
    return {"records": len(records), "annotations": sum(facts.annotations for facts in records)}
