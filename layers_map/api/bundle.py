"""The `Bundle`: a dataset's records, to look at, edit, save and export."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self, cast

from layers_map.api import tabling
from layers_map.api.exporting import export_store
from layers_map.api.formats import Source
from layers_map.api.importing import Config, import_dataset, no_collection_pauses
from layers_map.bundle import folder
from layers_map.bundle.job import Job, Progress
from layers_map.bundle.query import Records, layers_named, layers_on
from layers_map.bundle.save import save
from layers_map.bundle.store import Store
from layers_map.errors import NotFoundError
from layers_map.findings import Findings
from layers_map.mapping import wire
from layers_map.mapping.privacy import FORM, Withheld
from layers_map.settings import Settings
from layers_map.sources.staging import staged

if TYPE_CHECKING:
    import pyarrow as pa

    from layers_map.records import (
        AnnotationLayer,
        Collection,
        Expression,
        Media,
        Participant,
        Session,
    )
    from layers_map.records.base import Record


class Bundle:
    """Records are parsed when they are asked for. Edits stay in memory until `save`."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.store = store
        self.settings = settings
        self._is_scratch = False

    @classmethod
    def open(cls, path: str | Path, settings: Config = None) -> Self:
        return cls(Store(path), Settings.load(settings))

    @property
    def collection(self) -> "Collection":
        if self.store.root is None:
            raise NotFoundError("the bundle has no collection")
        return cast("Collection", self.store.model(self.store.root))

    @property
    def collections(self) -> "Records[Collection]":
        return Records(self.store, wire.COLLECTION)

    @property
    def participants(self) -> "Records[Participant]":
        return Records(self.store, wire.PARTICIPANT)

    @property
    def sessions(self) -> "Records[Session]":
        return Records(self.store, wire.SESSION)

    @property
    def media(self) -> "Records[Media]":
        return Records(self.store, wire.MEDIA)

    @property
    def expressions(self) -> "Records[Expression]":
        return Records(self.store, wire.EXPRESSION)

    @property
    def layers(self) -> "Records[AnnotationLayer]":
        return Records(self.store, wire.LAYER)

    @property
    def findings(self) -> Findings:
        """What the import withheld, rounded, assumed or skipped."""
        return self.store.findings

    def withheld(self) -> Iterator[Withheld]:
        """Every value that stays in `private/`, with its file and the reason."""
        return (item for item in self.store.withheld if item.reason != FORM)

    def _uri(self, record: "Record") -> str:
        if getattr(record, "uri", None) not in self.store:
            raise NotFoundError("this takes a record of this bundle, as `find` gives it")
        return str(record.uri)

    def events(
        self, of: "Media | Session", layer: str | None = None, *, private: bool = False
    ) -> "pa.Table":
        """The events of a recording or a session, on its own clock: all, or one layer's."""
        from layers_map.bundle.tables.building import events_on

        uri = self._uri(of)
        layers = layers_on(self.store, uri)
        layers = layers if layer is None else layers_named(self.store, layers, layer)
        return events_on(self.store, layers, uri, private=private)

    def table(self, name: str, *, private: bool = False) -> "pa.Table":
        """All participants, sessions, media, channels, sensors or events."""
        return tabling.table(self, name, private=private)

    def report(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write an overview of the dataset as one HTML file."""
        write = resolve_name("layers_map.api.reporting:write_report")
        write(self.store, path, overwrite=overwrite)

    def validate(self) -> Findings:
        """What is wrong with the records as they are now, edits included."""
        from layers_map.bundle.validation import validate_store

        return validate_store(self.store, self.settings)

    def save(self, path: str | Path | None = None, *, overwrite: bool = False) -> None:
        """Write the bundle with its edits: to `path`, or back to where it was opened."""
        store = self.store
        if path is None and self._is_scratch:
            raise NotFoundError("this bundle has no folder yet: give save() a path")
        target = store.path if path is None else Path(path)
        is_own = target.resolve() == store.path.resolve()
        replaceable = folder.is_bundle
        with (
            staged(target, overwrite=overwrite or is_own, replaceable=replaceable) as draft,
            no_collection_pauses(),
        ):
            if self._is_scratch and not store.models and not store.changed:
                shutil.copytree(store.path, draft, dirs_exist_ok=True)
            else:
                save(store, Job(draft, self.settings))
        self.store.reopen(target)
        self._is_scratch = False

    def export(
        self,
        to: str,
        output: str | Path,
        *,
        data: str | Path | None = None,
        public: bool = False,
        overwrite: bool = False,
        jobs: int | None = None,
    ) -> Findings:
        """Write the dataset as "bids", "nwb" or "bxi". `data` is the source, for its data files."""
        return export_store(
            self.store,
            to,
            output,
            data=data,
            public=public,
            settings=self.settings,
            overwrite=overwrite,
            jobs=jobs,
        )


def read(
    source: str | Path | Source,
    settings: Config = None,
    *,
    format: str | None = None,
    derivatives: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Bundle:
    """Import a source. The bundle lives in a temporary folder until it is saved."""
    loaded = Settings.load(settings)
    scratch = tempfile.TemporaryDirectory(prefix="layers-map-")
    path = Path(scratch.name, "bundle")
    try:
        import_dataset(
            source,
            path,
            settings=loaded,
            format=format,
            derivatives=derivatives,
            jobs=jobs,
            progress=progress,
        )
        bundle = Bundle(Store(path), loaded)
    except BaseException:
        scratch.cleanup()
        raise
    bundle._is_scratch = True
    weakref.finalize(bundle.store, scratch.cleanup)
    return bundle
