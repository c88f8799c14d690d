"""Layers as events tables.

A layer that was an events.tsv goes back to that file. Any other layer gets a table for each
recording that its events fall on: the recording's events.tsv if the layer is the source's own and
that name is free, and otherwise a table in the derivative dataset `derivatives/annotations`.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any, NamedTuple

from layers_map.bundle.clocks import Clocks
from layers_map.bundle.layers import INVALID_TIMES, layer_name
from layers_map.bundle.load import Study
from layers_map.bundle.supported_fields import EXPRESSION, NO_FIELDS, LeftOut, SupportedFields
from layers_map.formats.bids import added_layers, codes, layout, paths, standard, supported
from layers_map.formats.bids.event_tables import event_format, onsets_moved
from layers_map.formats.bids.export import BidsExport, Draft
from layers_map.formats.bids.montage import uuids_by_name
from layers_map.formats.bids.names import DESCRIPTION
from layers_map.formats.bids.paths import NOT_IN_EVENTS_NAMES, FiledRecording
from layers_map.formats.bids.placement import JsonKeys, WholeFile
from layers_map.formats.bids.stimuli import ARGUMENTS, with_stimuli
from layers_map.mapping.features import features_of
from layers_map.mapping.naming import unused
from layers_map.mapping.rows import Columns
from layers_map.model.clock import UNKNOWN_CLOCK
from layers_map.model.events import TimedEvents, stacked
from layers_map.model.stimuli import TEXT_COLUMN
from layers_map.model.study import FROM_THE_SOURCE, LayerData, Unit
from layers_map.privacy.withheld import restore_columns
from layers_map.structs import Annotation, AnnotationLayer
from layers_map.version import VERSION

DERIVATIVE = "derivatives/annotations"
UNNAMED = "annotations"  # the label of a layer without a name
NEW_TABLE = {"columns": ["onset", "duration"]}
NO_EVENTS = b"onset\tduration\n"


class _Share(NamedTuple):
    """Some rows of a source's table, and the fields of their events that the table cannot hold."""

    columns: Columns
    uuids: list[str]
    left_out: LeftOut


@dataclass
class _NewTable:
    """An events table that the source did not have. Several layers may add to it."""

    recording: FiledRecording
    annotations: list[Annotation] = field(default_factory=list)
    dictionary: dict[str, Any] = field(default_factory=dict)  # what their sources say of columns

    def describe(self, dictionary: Mapping[str, dict[str, str]]) -> None:
        """Add one layer's dictionary. Where two describe a column, it gets a line from each."""
        for column, entry in dictionary.items():
            merged = self.dictionary.setdefault(column, {})
            for key, text in entry.items():
                if text not in merged.setdefault(key, text):
                    merged[key] += f"\n{text}"


class EventsFiler:
    """Drafts the events tables of one subject. `recordings` are theirs, by the medium's URI."""

    def __init__(
        self, export: BidsExport, draft: Draft, recordings: Mapping[str, FiledRecording]
    ) -> None:
        self._export, self._draft, self._recordings = export, draft, recordings
        self._clocks = Clocks(export.store)
        self._media_with_a_source_table: set[str | None] = set()
        self._source_paths: set[str] = set()
        self._new_tables: dict[str, _NewTable] = {}  # by path
        self._filed_tables: dict[tuple[str, str], str] = {}  # the medium, by expression and path

    def write(self, unit: Unit) -> None:
        """Draft a table for each layer of the subject's unit."""
        layers = {layer.uri: layer for session in unit.sessions for layer in session.layers}
        layers |= {layer.uri: layer for layer in unit.layers}
        media = {recording.uri for session in unit.sessions for recording in session.recordings}
        media |= {recording.uri for recording in unit.recordings}
        added = []
        for layer in layers.values():
            # A layer may be on several subjects' media. What is done once falls to the first.
            present = [uri for uri in layer.record.media_refs if uri in self._export.store]
            is_first_subject = not present or present[0] in media
            features = features_of(layer.expression_record)
            if layout.EVENTS not in features:
                added.append((layer, is_first_subject))
            elif is_first_subject:
                self._write_source_table(layer, features)
        for layer, is_first_subject in added:
            has_events = self._add_to_new_tables(layer)
            if is_first_subject and not has_events:
                detail = "a layer with no events on a recording's clock"
                self._draft.findings.add(codes.NOT_EXPORTED, layer.uri, detail)
        for path, table in self._new_tables.items():
            _write_new(self._draft, self._clocks, path, table)
        self._override_removed_tables()

    def _write_source_table(self, layer: LayerData, features: Mapping[str, str]) -> None:
        """Draft the events.tsv that a layer came from. `features` are those of its expression."""
        store, expression_uri = self._export.store, layer.record.expression
        place = store.place(expression_uri)
        table = layout.layout_in(features, layout.EVENTS, place)
        path = layout.path_in(features, place)
        recording = self._recordings.get(layer.expression_record.media_ref or "")
        self._media_with_a_source_table.add(layer.expression_record.media_ref)
        self._source_paths.add(path)

        event_fields, clock = supported.EVENT, None
        own_clock = recording.clock if recording else UNKNOWN_CLOCK
        if recording and recording.medium.volume:
            event_fields = supported.EVENT_IN_VOLUMES
        elif recording:
            clock = own_clock
        words, stim_file = features.get(TEXT_COLUMN), self._export.stimuli.conversion(path)
        if stim_file:
            event_fields = event_fields.plus(ARGUMENTS)
        if words:
            event_fields = event_fields.plus("text")
        self._check_layer(layer, path, NO_FIELDS)
        form = event_format(table, recording.uri if recording else None, _channels(recording))
        form = with_stimuli(form, stim_file, words)
        withheld = store.withheld.of(expression_uri, path)

        def read(share: slice) -> _Share:
            left_out, uuids = LeftOut(), []

            def columns_of(batch: list[Annotation]) -> Columns:
                left_out.check_events(path, batch, event_fields)
                left_out.check_samples(path, batch, clock)
                events = TimedEvents.as_stored(batch, own_clock)
                if withheld:  # Only then are the rows' uuids needed.
                    uuids.extend(events.uuids)
                return events.source_columns(form)

            _, columns = stacked(map(columns_of, store.events_to_read(layer.uri, share)))
            return _Share(columns, uuids, left_out)

        shares = list(self._export.output.workers.share(read, store.shares(layer.uri)))
        for share in shares:
            self._draft.left_out.update(share.left_out)
        uuids = [uuid for share in shares for uuid in share.uuids]
        count, on_its_clock = stacked(share.columns for share in shares)
        public = onsets_moved(on_its_clock, table.get("zero", 0))

        columns = restore_columns(public, uuids, withheld)
        shape = standard.shape("events")
        content = layout.render_table(columns, count, table, shape, withheld)
        override = path
        if recording and "fingerprint" in table:  # Only a table that recordings share has one.
            override = recording.events_path
        version = WholeFile(path, content, layout.is_unedited(table, public), override)
        self._draft.placement.whole_files.append(version)

    def _check_layer(self, layer: LayerData, path: str, fields: SupportedFields) -> None:
        """Note the fields of a layer and of its expression that the table at `path` lacks."""
        implied = AnnotationLayer(expression=layer.record.expression, annotations=[])
        table_name = layer_name(implied, layer.expression_record, default="")
        if table_name:  # The events of an NWB table are labelled after it, and invalid ones as bad.
            implied.label_set = table_name
            implied.subkind = INVALID_TIMES if table_name == "invalid_times" else None
        if layer.record.source_method == "custom":  # the default of `annotate`, which says nothing
            implied.source_method = "custom"
        self._draft.left_out.check(path, layer.record, fields, implied)
        self._draft.left_out.check(path, layer.expression_record, EXPRESSION)

    def _add_to_new_tables(self, layer: LayerData) -> bool:
        """Give a layer's events to a table for each recording. Say whether it has any there."""
        name = _name_of(layer)
        sessions = {}
        for uri, filed in self._recordings.items():
            has_events = "task" in filed.name.entities
            sessions[uri] = filed.session.uri if filed.session and has_events else None
        left_out = self._draft.left_out
        placed = added_layers.on_each_recording(self._clocks, layer.uri, sessions, left_out)
        runs_done = set()
        for uri, annotations in placed.items():
            recording = self._recordings[uri]
            path = recording.events_path
            if path in runs_done:  # The recordings of one run share their events table.
                continue
            runs_done.add(path)
            is_imported = layer.record.source_method == FROM_THE_SOURCE
            source_table = (layer.record.expression, path)
            if is_imported and self._filed_tables.setdefault(source_table, uri) != uri:
                continue  # A conversion gave each of those recordings a copy of the layer.
            if self._may_be_the_events_table(layer, recording):
                self._check_layer(layer, path, NO_FIELDS)
            else:
                path = self._place_in_derivative(recording, name)
                self._check_layer(layer, path, supported.ADDED_LAYER)
            table = self._new_tables.setdefault(path, _NewTable(recording))
            table.annotations += annotations
            table.describe(self._export.output.carried_for(layer.record.expression).columns)
        return bool(placed)

    def _may_be_the_events_table(self, layer: LayerData, recording: FiledRecording) -> bool:
        """Say whether a layer holds a recording's own events, and its events.tsv is free."""
        if recording.uri in self._media_with_a_source_table:
            return False
        table = self._new_tables.get(recording.events_path)
        if table and table.recording is not recording:
            return False
        if layer.record.source_method in (None, FROM_THE_SOURCE):
            return True
        holders = (recording.medium.signal, recording.run)
        return any(holder and holder.event_layer_ref == layer.uri for holder in holders)

    def _place_in_derivative(self, recording: FiledRecording, name: str) -> str:
        """Return a free path for the table of the layer with this name, and describe it."""

        def path_with(label: str) -> str:
            suffix = f"desc-{label}_events"
            path = recording.name.beside(suffix, ".tsv", (*NOT_IN_EVENTS_NAMES, "desc"))
            return f"{DERIVATIVE}/{path}"

        def is_taken(label: str) -> bool:  # Two layers may have one name.
            path = path_with(label)
            is_drafted = path in self._new_tables or path in self._source_paths
            return is_drafted or self._export.source_has(path)

        if not self._export.layer_labels:
            self._export.layer_labels = _labels_of_added_layers(self._export.study)
        label = self._export.layer_labels[name]
        path = path_with(unused(label, is_taken, "x"))
        if name and label != paths.label(name):
            self._draft.placement.describe_table(path, {"Description": f"The layer {name}."})
        description = {
            "Name": "Annotations",
            "BIDSVersion": standard.schema("bids_version"),
            "DatasetType": "derivative",
            "GeneratedBy": [{"Name": "layers-map", "Version": VERSION}],
        }
        self._draft.placement.json_keys.append(JsonKeys(f"{DERIVATIVE}/{DESCRIPTION}", description))
        return path

    def _override_removed_tables(self) -> None:
        """Give a recording whose layer was removed an empty table, or it would inherit events."""
        for recording in self._recordings.values():
            shared_path = recording.features.get(layout.SHARED_EVENTS)
            if not shared_path or recording.uri in self._media_with_a_source_table:
                continue
            if recording.events_path not in self._new_tables:
                empty = WholeFile(
                    shared_path, NO_EVENTS, False, recording.events_path, is_removed=True
                )
                self._draft.placement.whole_files.append(empty)


def _name_of(layer: LayerData) -> str:
    return layer_name(layer.record, layer.expression_record, default="")


def _labels_of_added_layers(study: Study) -> dict[str, str]:
    """Return the `desc-` label for the name of each layer that was no events.tsv.

    A label has only letters and digits. Where names such as `N2+` and `N2-` would share one, each
    gets a mark that derives from its name alone. Letter case does not tell labels apart, because
    some file systems ignore it.
    """
    plain_labels = {}
    for uri in study.store.uris(AnnotationLayer.NSID):
        layer = study.layer(uri)
        if layout.EVENTS not in features_of(layer.expression_record):
            name = _name_of(layer)
            plain_labels[name] = paths.label(name) or UNNAMED
    names_by_label = defaultdict(list)
    for name, label in plain_labels.items():
        names_by_label[label.casefold()].append(name)
    labels = {}
    for alike in names_by_label.values():
        unchanged = [name for name in alike if plain_labels[name] == name]
        for name in alike:
            labels[name] = plain_labels[name]
            if len(alike) > 1 and unchanged != [name]:
                labels[name] += blake2b(name.encode(errors="replace"), digest_size=4).hexdigest()
    return labels


def _channels(recording: FiledRecording | None) -> dict[str, str]:
    """Return the uuid of each of a recording's channels, by its name."""
    if recording is None or recording.medium.signal is None:
        return {}
    return uuids_by_name(recording.medium.signal.channels)


def _write_new(draft: Draft, clocks: Clocks, path: str, table: _NewTable) -> None:
    form = event_format({}, table.recording.uri, _channels(table.recording))
    filled = added_layers.new_columns(clocks, table.recording.uri, table.annotations, form)
    content = layout.render_table(
        filled, len(table.annotations), NEW_TABLE, standard.shape("events")
    )
    draft.placement.whole_files.append(WholeFile(path, content, False, path))
    defined = standard.defined_columns("events")
    to_describe = [key for key in filled if key not in defined or key in table.dictionary]
    draft.placement.describe_columns(path, to_describe, table.dictionary)
    if "channel" in filled:
        described = {"channel": {"Description": "The channels of the event.", "Delimiter": ","}}
        draft.placement.describe_table(path, described)
