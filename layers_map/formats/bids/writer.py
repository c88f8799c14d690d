"""Records to a BIDS dataset: the reader's rules, run backwards.

`write` drafts the dataset's own files, and hands each subject to `subject_writer`. A subject's
files are written at once. Those that several subjects have a say in are settled last.
"""

from collections import defaultdict
from collections.abc import Container
from typing import Any

from layers_map.bundle.implied import shared_terms
from layers_map.bundle.load import Study
from layers_map.bundle.output import Output, checked
from layers_map.bundle.pins import PATH
from layers_map.bundle.store import Store
from layers_map.bundle.supported_fields import LeftOut
from layers_map.bundle.task_labels import edited_tasks
from layers_map.errors import InputError
from layers_map.formats.bids import codes, layout, paths, rules, standard, supported
from layers_map.formats.bids.data_files import DataCopier
from layers_map.formats.bids.export import BidsExport, Draft, ParticipantsLayout
from layers_map.formats.bids.names import DESCRIPTION, LABEL, is_readme, joined
from layers_map.formats.bids.participants import participants_context
from layers_map.formats.bids.placement import IMPLIED, JsonKeys, JsonObject
from layers_map.formats.bids.renaming import Renaming
from layers_map.formats.bids.subject_writer import write_subject
from layers_map.formats.bids.unmapped import DESCRIBED, UnmappedFile, unmapped_files
from layers_map.mapping.features import features_of, unprefixed
from layers_map.model.study import CollectionData
from layers_map.privacy.pseudonyms import label_of
from layers_map.privacy.withheld import Withheld
from layers_map.sources.tree import FileDigest
from layers_map.structs import Collection, Participant, Session

SUBJECTS_WORTH_WORKERS = 8

SEAM_LETTERS = 100  # at the end of a description, by which the rest of its README is joined on


def write(store: Store, output: Output) -> None:
    """Write a bundle as a BIDS dataset, whichever format its records came from."""
    copier = DataCopier
    if output.data and output.is_public:
        from layers_map.formats.bids.public_files import PublicCopier, without_strays

        store = without_strays(store, output)
        copier = PublicCopier
    export = prepare(store, output)
    data_files, bids_roots = write_descriptions(export)
    if output.data and (data_files or bids_roots):
        copier(export, output.data, data_files, bids_roots).bring_all()


def write_descriptions(
    export: BidsExport, units: Container[str] | None = None
) -> tuple[dict[str, FileDigest], list[str]]:
    """Write the sidecars and tables, of all subjects or of the `units` with these names.

    The result is the data files to bring, and the folders of the datasets that were BIDS.
    """
    output = export.output
    draft = Draft(LeftOut(export.terms))
    bids_roots = _write_datasets(export, draft)
    subject_drafts = output.workers.map(
        write_subject,
        export,
        [name for name in export.study.unit_names if units is None or name in units],
        "Subjects",
        worth_from=SUBJECTS_WORTH_WORKERS,
    )
    for subject_draft in subject_drafts:
        draft.add(subject_draft)
    export.write_files(draft.placement)
    _write_withheld_files(export, draft)
    output.digests |= draft.digests
    output.findings.update(draft.findings)
    for uri in export.study.stray_layers:
        output.findings.add(codes.NOT_EXPORTED, uri, "a layer that is on no session and no medium")
    draft.left_out.report(output.findings, codes.NOT_EXPORTED)
    return draft.data_files, bids_roots


def prepare(store: Store, output: Output) -> BidsExport:
    """Return what the writer of every subject must be told."""
    study = Study(store)
    folders = paths.subject_folders(study)
    withheld: dict[str, list[Withheld]] = defaultdict(list)
    for item in store.present_withheld():
        withheld[item.path].append(item)
    renaming = _edited_labels(study, folders)
    if store.with_private:
        renaming = renaming.restoring(store.source)
    return BidsExport(study, output, folders, renaming, dict(withheld), shared_terms(store))


def _edited_labels(study: Study, subject_folders: dict[str, str]) -> Renaming:
    """Return the labels of participants, sessions and tasks that no longer match their paths."""
    subjects, sessions = {}, {}
    new_folders = set()
    for uri, participant in study.store.each(Participant):
        root, _, old = subject_folders[uri].rpartition("/")
        new = old
        is_edited = label_of(participant.participant_id) != label_of(old)
        if is_edited and paths.source_folder(participant):
            new = subjects[old] = _folder_name("sub-", participant.participant_id)
        if joined(root, new) in new_folders:
            raise InputError(f"two participants have the id {new}")
        new_folders.add(joined(root, new))
        for old_session, new_session in _edited_sessions(study, uri, new).items():
            sessions[old, old_session] = new_session
    return Renaming(subjects, sessions, tasks=edited_tasks(study.store))


def _edited_sessions(study: Study, participant_uri: str, subject: str) -> dict[str, str]:
    """Return the new folder name for each of a participant's sessions whose id was edited."""
    edited = {}
    names = set()
    for uri in study.session_uris(participant_uri):
        session = study.store.read(Session, uri)
        folder = paths.source_folder(session)
        if folder is None:
            continue
        old = folder.rpartition("/")[2]
        if old.startswith("ses-") and old != session.session_id:
            edited[old] = _folder_name("ses-", session.session_id)
        name = edited.get(old, old)
        if name in names:
            raise InputError(f"two sessions of {subject} have the id {name}")
        names.add(name)
    return edited


def _folder_name(prefix: str, identifier: str) -> str:
    label = identifier.removeprefix(prefix)
    if not LABEL.fullmatch(label):
        raise InputError(f"{identifier!r} cannot name a BIDS folder: use only letters and digits")
    return prefix + label


def _write_datasets(export: BidsExport, draft: Draft) -> list[str]:
    """Draft the top-level files of each dataset. Return the folders of those that were BIDS."""
    collections = export.study.collections()
    if not collections:
        draft.findings.add(codes.MUST_SUPPLY, DESCRIPTION, "Name (add a collection)")
        draft.placement.json_keys.append(JsonKeys(DESCRIPTION, _required_description()))
    bids_roots = []
    for collection in collections:
        features = features_of(collection.record)
        if layout.FILES in features:
            root = checked(features[PATH]) if PATH in features else ""
            bids_roots.append(root)
            _write_dataset(export, draft, collection, root)
        elif collection.uri == export.store.root:
            _write_dataset(export, draft, collection, "")
    return bids_roots


def _write_dataset(export: BidsExport, draft: Draft, collection: CollectionData, root: str) -> None:
    """Draft the files at the top of one dataset, and note how its participants.tsv was written."""
    features = features_of(collection.record)
    draft.place_unmapped(export.store, collection.uri, features)
    _write_description(export, draft, collection, joined(root, DESCRIPTION))
    place = export.store.place(collection.uri)
    files = {file.name.path: file for file in unmapped_files(features, place)}
    _write_readmes(export, collection.record, root, files)

    table = files.get(joined(root, "participants.tsv"))
    sidecar = files.get(joined(root, "participants.json"))
    if sidecar is None and (added := unprefixed(DESCRIBED, features)):
        draft.placement.describe_table(joined(root, "participants.tsv"), added)
    if table:
        dictionary = standard.by_column(sidecar.document() if sidecar else {}, "participants")
        context = participants_context(dictionary, table.layout)
        export.participant_tables[table.name.path] = ParticipantsLayout(table.layout, context)


def _write_description(
    export: BidsExport, draft: Draft, collection: CollectionData, path: str
) -> None:
    """Draft a dataset_description.json."""
    record = collection.record
    features = features_of(record)
    description = rules.DATASET.write(record, unprefixed(layout.RESIDUE, features))
    supported.check_collection(draft.left_out, path, record, description)

    origins = layout.layout_in(features, layout.SIDECARS, export.store.place(collection.uri))
    for key, fingerprint in origins.get(IMPLIED, {}).items():
        if key in description and layout.fingerprint(description[key]) == fingerprint:
            del description[key]  # It came from CITATION.cff, and was not edited.
    if layout.FILES not in features:  # The collection is not from BIDS.
        description = _required_description() | description
    is_withheld_whole = any(not item.at for item in export.withheld.get(path, ()))
    if description and not is_withheld_whole:
        draft.placement.json_keys.append(JsonKeys(path, description))


def _required_description() -> JsonObject:
    return {"Name": "n/a", "BIDSVersion": standard.schema("bids_version"), "DatasetType": "raw"}


def _write_readmes(
    export: BidsExport, collection: Collection, root: str, files: dict[str, UnmappedFile]
) -> None:
    """Write a dataset's README files. One of them holds the collection's description."""
    readmes = {path: files[path] for path in files if is_readme(path.removeprefix(f"{root}/"))}
    is_description_written = False
    for path, readme in readmes.items():
        document = readme.document()
        if readme.layout.get("own"):
            document = _readme_with_edits(collection, document)
            is_description_written = True
        if document.get("text") is not None:
            export.write_file(path, str(document["text"]).encode(errors="replace"))
    if collection.description is not None and not is_description_written:
        path = joined(root, "README")
        if path in readmes:
            path += ".md"
        export.write_file(path, collection.description.encode())


def _readme_with_edits(collection: Collection, stated: dict[str, Any]) -> dict[str, Any]:
    """Return a README as its description is now.

    A description holds only the start of a long README. The rest follows it for as long as an edit
    leaves the description's end as it was.
    """
    edited = rules.README.write(collection, stated)
    whole, text = stated.get("text"), edited.get("text")
    if not isinstance(whole, str) or not isinstance(text, str) or text == whole:
        return edited
    imported, _ = rules.README.read(Collection, stated)
    start = imported.description or ""
    if whole.startswith(start) and text.endswith(start[-SEAM_LETTERS:]):
        return {"text": text + whole[len(start) :]}
    return edited


def _write_withheld_files(export: BidsExport, draft: Draft) -> None:
    """Write the files that were withheld whole. One that was too large needs the source."""
    for path, items in export.withheld.items():
        for item in items:
            if item.at:
                continue
            if item.value is not None:
                export.write_file(path, item.shaped(str).encode("latin-1", "replace"))
            elif not export.output.data:
                draft.findings.add(codes.MUST_SUPPLY, path, "a large file that was not mapped")
