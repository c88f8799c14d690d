"""Findings about archives and remote sources."""

from layers_map.findings import Code

NOT_THE_SNAPSHOT = Code(
    "not-the-snapshot",
    "note",
    "The dataset has OpenNeuro's DOI and is not a true copy, so its media have no address",
    "Import a clone or a whole download, or set base_uri under [dataset].",
)
SNAPSHOT_UNSURE = Code(
    "snapshot-unsure",
    "warning",
    "CHANGES names a later version than DatasetDOI, whose snapshot the addresses are in",
    "Check out the snapshot's tag, or mend DatasetDOI.",
)
NO_DIGEST = Code(
    "no-digest",
    "note",
    "The server states no digest for a file, and files are not downloaded to be hashed",
    "Import a clone or a local copy, or store SHA-256 checksums with the files.",
)
NO_ASSET_LIST = Code(
    "no-asset-list",
    "note",
    "The dandiset has no .dandi/assets.json, so only the files here are mapped, without addresses",
    "Import a DataLad clone, or dandi:ID.",
)
FROM_METADATA = Code(
    "from-metadata",
    "note",
    "An NWB file was not read: its participant and session come from DANDI's summary of it",
    "For its series and events, use --fetch, or `datalad get` it.",
)
NOT_THE_ASSET = Code(
    "not-the-asset",
    "warning",
    "A file differs from the archive's asset of that name, so it has no address",
    "Download it again, or upload it and update the clone.",
)
