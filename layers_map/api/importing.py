"""Importing a source into a bundle."""

from __future__ import annotations

import re
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from layers_map.api.formats import Source, detect, is_archived, named, open_source
from layers_map.bundle import folder
from layers_map.bundle.base import write_base
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job, Progress, Workers
from layers_map.bundle.private import SourceNotes
from layers_map.bundle.replacing import BundleDraft, staged_bundle
from layers_map.bundle.withdrawals import with_withdrawals
from layers_map.default_settings import settings_for_an_import, with_dataset_id
from layers_map.errors import InputError, did_you_mean
from layers_map.findings import Findings
from layers_map.formats.stimuli.importing import Reader, read_with_stimuli
from layers_map.gc_pause import no_collection_pauses
from layers_map.model.keys import KEY_AS_IDENTITY
from layers_map.privacy.pseudonyms import label_of
from layers_map.sources.tree import LocalTree

if TYPE_CHECKING:
    from mne_bids import BIDSPath

    from layers_map.bundle.store import Store
    from layers_map.settings import Config, Settings


class Imported(NamedTuple):
    """The outcome of an import."""

    format: str
    counts: dict[str, int]
    modalities: dict[str, int]  # media of each
    findings: Findings
    coarsened_starts: int = 0  # the sessions whose start is public only to the year


def import_dataset(
    source: str | Path | Source | BIDSPath,
    output: str | Path,
    *,
    settings: Config = None,
    format: str | None = None,
    derivatives: bool = False,
    fetch: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Imported:
    """Write the bundle of a source. A bad file is a finding; a bad source is an InputError.

    `fetch` reads what a clone lacks from its archive: tables whole, and headers by byte range.
    """
    loaded = settings_for_an_import(settings)
    opened, select = _opened(source, loaded)
    name = format or detect(opened)
    with staged_bundle(Path(output), overwrite=overwrite, protect=source_paths(opened)) as draft:
        job = Job(draft.folder, loaded, Workers(jobs, progress), derivatives=derivatives)
        _, result = write_bundle(opened, job, draft, format=name, fetch=fetch, select=select)
    return Imported(
        name, result.counts(), result.modalities(), result.findings, result.coarsened_starts
    )


def _opened(
    source: str | Path | Source | BIDSPath, settings: Settings
) -> tuple[Source, Callable[[Store], None] | None]:
    """Open a source. A BIDSPath also gives the function that removes what it does not name."""
    if not isinstance(source, str | Path | Source):
        from layers_map.api import bids_paths

        if bids_paths.is_bids_path(source):
            return bids_paths.open_dataset(source, settings), bids_paths.selector(source)
    return open_source(source), None


def source_paths(opened: Source) -> list[Path]:
    """Return the place of a source on this machine, which no output may overlap."""
    return [opened.tree.local / opened.entry] if opened.tree.local else []


def write_bundle(
    opened: Source,
    job: Job,
    draft: BundleDraft,
    *,
    format: str | None = None,
    fetch: bool = False,
    select: Callable[[Store], None] | None = None,
    shares_settings: bool = False,
    dataset_key: str | None = None,
) -> tuple[str, ImportResult]:
    """Fill the draft with a source's records, and return the source's format and the counts.

    `select` removes the records that are not wanted, when only a part of the source is.
    `shares_settings` says that the job's settings serve other datasets too. `dataset_key` is
    the key that the dataset is to have, whatever the source calls it.
    """
    name = format or detect(opened)
    read: Reader = partial(read_with_stimuli, named(name).read, shares_settings=shares_settings)
    if is_archived(opened):
        from layers_map.archives.origin import read_archived

        read = partial(read_archived, read, name, fetch=fetch)
    tree = opened.tree.listing_once() if isinstance(opened.tree, LocalTree) else copy(opened.tree)
    tree.base_uri = _base_uri(job.settings) or tree.base_uri
    given = job.settings
    settings = with_withdrawals(given, draft.withdrawals)
    if dataset_key:
        settings = with_dataset_id(settings, KEY_AS_IDENTITY + dataset_key)
    job = replace(job, settings=settings)
    with no_collection_pauses():
        _ = job.grounder  # checks [groundings], and reads a ROR dump before workers fork
        folder.start(job.folder)
        result: ImportResult = read(tree, opened.entry, job)
        # Whoever withdrew may have been erased from the source.
        withdrawn = {one.participant for one in draft.withdrawals if one.participant}
        _check_named_participants(given, result.subjects | withdrawn)
        notes = _source_notes(opened, name, given, result)
        notes.derivatives, notes.fetch = job.derivatives, fetch
        folder.finish(job, result, notes)
        if given.privacy.withhold:
            from layers_map.api.withholding import check_withheld_names

            store = draft.open(job)
            is_part = select is not None
            if check_withheld_names(store, is_shared=shares_settings or is_part):
                result = draft.rewrite(store, job)
        if result.names or result.withdrawn_keys or given.participants:
            from layers_map.bundle.screening import screened_for_names

            store = draft.open(job)
            masked = screened_for_names(store, given, job.units)
            if masked is not store:
                result = draft.rewrite(masked, job)
        if select:
            store = draft.open(job)
            select(store)
            result = draft.rewrite(store, job)
        result = draft.apply_withdrawals(job) or result
        job.units.keep_creation_times(job.folder)
        write_base(job.folder, job.units)
    return name, result


def _source_notes(
    opened: Source, format: str, settings: Settings, result: ImportResult
) -> SourceNotes:
    """Return what later commands need to know of a source, and of how it was imported."""
    renamed = {}
    for name, participant in settings.participants.items():
        if participant.rename:
            renamed[name] = participant.rename
    return SourceNotes(
        entry=opened.entry,
        renamed=result.renamed or renamed,
        public_names=result.public_names,
        pins=result.pins,
        format=format,
        location=opened.location,
        withhold=list(settings.privacy.withhold),
        public_columns=list(settings.privacy.public_columns),
        public_keys=list(settings.privacy.public_keys),
        dates=settings.privacy.dates,
        settings=_as_given(settings),
        former_dataset=result.former_dataset,
        former_keys=result.former_keys,
    )


def _as_given(settings: Settings) -> dict[str, Any]:
    """Return the settings as a dictionary that gives them again, from any folder."""
    if not settings.model_fields_set:
        return {}
    given = settings.model_dump(mode="json", exclude_unset=True)
    if settings.groundings.ror_dump:
        given["groundings"]["ror_dump"] = str(Path(settings.groundings.ror_dump).absolute())
    return given


def _base_uri(settings: Settings) -> str | None:
    """Return the address under which the settings say that the data files are published."""
    address = settings.dataset.base_uri
    if address and re.search(r"://[^/]*@|[?#]", address):
        raise InputError("settings: base_uri is published, so it cannot hold a user or a query")
    return address


def _check_named_participants(settings: Settings, subjects: set[str]) -> None:
    """Refuse a name that the source lacks: a misspelt one would leave a withdrawal unheeded."""
    labels = set(map(label_of, subjects))
    for name in settings.participants:
        if label_of(name) not in labels:
            hint = did_you_mean(name, subjects)
            raise InputError(f"settings: the source has no participant {name!r}.{hint}")
