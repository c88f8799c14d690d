"""Exporting a bundle to a source format."""

import os
import re
from pathlib import Path

from layers_map.api.formats import DESCRIPTION, function, named
from layers_map.bundle import codes
from layers_map.bundle.job import Progress, Workers
from layers_map.bundle.output import Output
from layers_map.bundle.ownership import orphans, withdrawn_records
from layers_map.bundle.pins import pins_of
from layers_map.bundle.store import Store
from layers_map.collector import no_collection_pauses
from layers_map.errors import InputError, OutputError
from layers_map.findings import Findings
from layers_map.mapping.wire import MEDIA
from layers_map.settings import Config, Settings
from layers_map.sources.staging import staged
from layers_map.sources.tree import LocalTree

# Other hidden files came with the data, so a public export must not inherit them.
VERSION_CONTROL = (".git", ".datalad", ".dvc", ".hg", ".jj", ".svn")
# The files of NWB and BXI exports: those by which one is known, and those that stand beside them.
OWN_FILE = re.compile(r"(?i).*\.nwb(\.h5|\.hdf5)?|meta(data)?\.json")
COMPANION = re.compile(
    r"(?i).*\.(json|parquet|csv|edf|h5|hdf5|avi|mp4|mkv|mov|wmv|tiff?|png|jpe?g)"
)


def is_export(path: Path) -> bool:
    """Whether a folder is one dataset, and not somebody's folder that has a dataset in it."""
    if (path / DESCRIPTION).exists():
        return True
    is_known = False
    for name in map(os.path.basename, LocalTree(path).walk()):
        if OWN_FILE.fullmatch(name):
            is_known = True
        elif not COMPANION.fullmatch(name):
            return False
    return is_known


def _keep_recordings(store: Store, target: Path) -> None:
    """Descriptions alone never replace a dataset with its data, which may be the only copy."""
    paths = (path for _, medium in store.all(MEDIA) for path in pins_of(medium))
    if target.is_dir() and (held := next((p for p in paths if os.path.lexists(target / p)), None)):
        raise OutputError(
            f"{target} holds data files such as {held}, and this export would not. "
            "Give --data, or another folder."
        )


def export_store(
    store: Store,
    to: str,
    output: str | Path,
    *,
    data: str | Path | None = None,
    public: bool = False,
    settings: Config = None,
    overwrite: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Findings:
    """Write a bundle as `to`. With `public`, nothing from `private/` is written."""
    if (writer := named(to).write) is None:
        raise InputError(f"{to} can be imported, but not written")
    loaded = Settings.load(settings)
    source = None if data is None else Path(data).absolute()
    if source and not source.exists():
        raise InputError(f"{data}: no such file or folder")
    origin = Path(str(store.source.get("location", "")))
    protect = [
        store.path,
        *([source] if source else []),
        *([origin] if origin.is_absolute() else []),
    ]
    if overwrite and to == "bids" and not source:
        _keep_recordings(store, Path(output))
    with (
        staged(
            Path(output),
            overwrite=overwrite,
            protect=protect,
            replaceable=is_export,
            keep=VERSION_CONTROL,
        ) as draft,
        no_collection_pauses(),
    ):
        out = Output(draft, loaded, source, Workers(jobs, progress))
        view = store.public() if public else store.without(orphans(store))
        view.grounded = False
        if not public and withdrawn_records(view):
            out.findings.add(codes.WITHDRAWN_EXPORTED, str(output))
        if source:  # its samples may have to be converted
            function("convert.route:write")(view, out, to, function(writer))
        else:
            function(writer)(view, out)
    return out.findings
