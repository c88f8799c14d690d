"""An events.tsv as a layer on its recording, with the event codes that it uses."""

import re
from collections.abc import Container, Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import groupby, islice
from typing import Any

import msgspec
from msgspec.structs import replace

from layers_map.bundle.pins import PATH
from layers_map.bundle.remarks import Remark
from layers_map.formats.bids import codes, layout, rules, standard
from layers_map.formats.bids.conversions import hed_ref
from layers_map.formats.bids.dataset import BidsRecording, TopFolder
from layers_map.formats.bids.layout import NOT_A_TIME, FileLayout
from layers_map.formats.bids.names import Name
from layers_map.formats.bids.stimuli import STIM_FILE, text_column, with_stimuli
from layers_map.mapping.conversions import Context, given
from layers_map.mapping.features import to_text
from layers_map.mapping.rows import Column, Columns, row_count
from layers_map.mapping.units import NANOS, NUMBER, to_digits, unit_named
from layers_map.mapping.wire import clip_struct
from layers_map.model.events import Encoder, EventFormat, EventTable
from layers_map.model.stimuli import TEXT_COLUMN
from layers_map.model.study import MAX_LAYER_MEDIA, LayerData
from layers_map.model.time_columns import SAMPLES, Timing, later_by, nanos_in
from layers_map.patterns import lazy_pattern
from layers_map.records.formats import MAX_INTEGER
from layers_map.sources.tables import TextTable, column_keys
from layers_map.structs import EventCode, KnowledgeRef

WHOLE_NUMBER = lazy_pattern(r"-?\d{1,15}(?:\.0*)?", re.ASCII)
# A time column that declares one of these units gives no anchor.
OTHER_UNITS = lazy_pattern(r"(?i)(tr|volume|scan|frame|min|minute|hour)s?")
IN_SAMPLES = lazy_pattern(r"(?i)samples?")
LONGEST_NAME = 64  # letters; a longer entry in Levels describes a code, and does not name it
MAX_MEMOISED_ROWS = 100  # Longer tables are seldom repeated.
# nwb2bids adds this column, and leaves the onsets on the clock of the NWB file.
NWB_TABLE = "nwb_table"
# These limits are the lexicons'.
MAX_CODES = 512
MAX_LABEL_LENGTH = 200


def event_format(
    table_layout: FileLayout, medium: str | None, channels: Mapping[str, str]
) -> EventFormat:
    """Return how the table with this layout is read and written.

    `medium` is the URI of its recording, and `channels` has that recording's uuids by name.
    """
    keys = column_keys(table_layout.get("columns", ()), standard.shape("events"))
    timing = _timing(table_layout.get("units", {}), has_samples="sample" in keys)
    if "rate" in table_layout:
        timing = replace(timing, rate=Fraction(*table_layout["rate"]))
    dictionary = {"medium": medium, "channel": {"Delimiter": table_layout.get("delimiter")}}
    context = Context(dictionary, {"channels": channels})
    if "value" in keys and "trial_type" not in keys:
        return EventFormat(timing, rules.EVENTS_BY_VALUE, context)
    return EventFormat(timing, rules.EVENTS, context, spare_label="value")


def onsets_moved(columns: Columns, nanos: int) -> dict[str, Column]:
    """Return a table whose onsets, which are in seconds, are so many nanoseconds later."""
    if not nanos or "onset" not in columns:
        return dict(columns)
    return {**columns, "onset": later_by(columns["onset"], Decimal(to_digits(nanos, 9)))}


def _timing(units: Mapping[str, str], *, has_samples: bool) -> Timing:
    """Return the columns that place an event, given the units of those that are not in seconds."""
    onset, duration = units.get("onset", "s"), units.get("duration", "s")
    timing = Timing("onset", "duration", sample="sample" if has_samples else None)
    if onset == NOT_A_TIME:
        timing = replace(timing, onset="", duration=None)
    else:
        timing = replace(timing, onset_unit=onset)
    if duration == NOT_A_TIME:
        return replace(timing, duration=None)
    return replace(timing, duration_unit=duration)


class _Dictionary(msgspec.Struct, eq=False):
    """What a chain of events.json files says. Tables with equal chains share one."""

    context: Context  # describes each column
    units: dict[str, str]  # of the time columns that are not in seconds
    tags: dict[str, dict[str, KnowledgeRef]]  # the HED tags of each level, by column
    remarks: list[Remark]


class _Survey(msgspec.Struct, frozen=True):
    """What the rows of a table say together."""

    event_codes: list[EventCode]  # one more than a record holds, if there are too many
    last_onset: float  # in the table's unit
    rows_without_onset: int


def read_events(folder: TopFolder, name: Name, recordings: list[BidsRecording]) -> None:
    """Give the recordings of one run the layer of the table `name`, on the first one's clock."""
    parsed = folder.files.get(name)
    if parsed.is_absent:
        for recording in recordings:
            recording.features[layout.ABSENT] = name.path
    table = folder.files.table(name)
    if table is None:
        return
    folder.files.use(name.path)
    dictionary = _dictionary_of(folder, name)
    layer, events = _make_layer(folder, name, table, dictionary, recordings[0])
    layer.record.media_refs = [recording.uri for recording in recordings[:MAX_LAYER_MEDIA]]
    if row_count(table.columns) < MAX_MEMOISED_ROWS:
        key = (parsed, dictionary, recordings[0].start_in_file)
        survey = folder.dataset.once(key, lambda: _survey(events, dictionary))
    else:
        survey = _survey(events, dictionary)
    for recording in recordings:
        recording.layer = layer
        if recording.record.signal:
            recording.record.signal.event_layer_ref = layer.uri
            recording.record.signal.event_codes = survey.event_codes[:MAX_CODES]

    main = recordings[0].record
    for code, detail in dictionary.remarks:
        folder.findings.add(code, name.path, detail)
    if main.signal and len(survey.event_codes) > MAX_CODES:
        folder.findings.add(codes.MANY_CODES, name.path)
    if survey.rows_without_onset:
        folder.findings.add(codes.NO_ONSET, name.path, count=survey.rows_without_onset)
    if _is_past_the_end(survey.last_onset, events.encoder.form.timing, main.duration_nanos):
        folder.findings.add(codes.EVENTS_PAST_END, name.path)


def _make_layer(
    folder: TopFolder, name: Name, table: TextTable, dictionary: _Dictionary, main: BidsRecording
) -> tuple[LayerData, EventTable]:
    """Return a table's layer on the clock of the recording `main`, and its public events."""
    keys = folder.dataset.keys
    table_uuid = keys.uuid("events", main.name.stem)
    columns, withheld = folder.screening.events(table.columns, table_uuid)
    table_layout = layout.header_layout(table, standard.shape("events"), columns)
    if dictionary.units:
        table_layout["units"] = dictionary.units
    clock = main.source_clock()
    if SAMPLES in dictionary.units.values():
        _count_in_samples(table_layout, clock.steady_rate)
        if not clock.steady_rate:
            detail = "they are samples, but the recording has no steady rate, so only features"
            folder.findings.add(codes.EVENT_UNITS, name.path, detail)
    delimiter = dictionary.context.about("channel", "Delimiter")
    if "channel" in columns and delimiter not in (None, [], {}):
        table_layout["delimiter"] = delimiter
    words = text_column(columns, folder.dataset.job.settings.events.text_column)
    stim_file = folder.dataset.stimuli.conversion if STIM_FILE in columns else None

    def new_encoder() -> Encoder:
        form = event_format(table_layout, main.uri, main.channel_uuids)
        form = with_stimuli(form, stim_file, words)
        return Encoder(replace(form, groundings=dictionary.tags))

    if "channel" in columns:  # Its events refer to this recording's channels.
        encoder = new_encoder()
    else:
        encoder = folder.dataset.once((dictionary, to_text(table_layout), words), new_encoder)
    if not name.is_companion_of(main.name):
        table_layout["fingerprint"] = layout.table_fingerprint(columns)
        main.features[layout.SHARED_EVENTS] = name.path
    if main.start_in_file and NWB_TABLE in table.columns and "onset" not in dictionary.units:
        table_layout["zero"] = main.start_in_file
        columns = onsets_moved(columns, -main.start_in_file)
        folder.findings.add(codes.ASSUMED, name.path, "Onsets are on the NWB file's own clock.")
    events = EventTable(columns, clock, encoder, table_uuid)
    features = {PATH: name.path, layout.EVENTS: to_text(table_layout)}
    if words:
        features[TEXT_COLUMN] = words
    layer = LayerData.of_table(keys, main.name.stem, events, features)
    folder.dataset.stimuli.note(columns.get(STIM_FILE, ()), layer, folder.unit)
    layer.withhold(name.path, withheld)
    layer.withhold(name.path, folder.screening.around_rows(table, table_layout["columns"]))
    return layer, events


def _count_in_samples(table_layout: FileLayout, rate: Fraction | None) -> None:
    """Note the rate by which a table's samples become times. Without one, they are no times."""
    if rate:
        table_layout["rate"] = list(rate.as_integer_ratio())
        return
    units = table_layout["units"].items()
    table_layout["units"] = {key: NOT_A_TIME if unit == SAMPLES else unit for key, unit in units}


def _is_past_the_end(onset: float, timing: Timing, duration_nanos: int | None) -> bool:
    """Say whether an onset is so late that its unit is probably not the one that was assumed."""
    if not timing.onset:
        return False
    nanos = onset * nanos_in(timing.onset_scale)
    if nanos > MAX_INTEGER:
        return True
    if not duration_nanos:
        return False
    return nanos > 1.1 * duration_nanos + 10 * NANOS


# The dictionary.


def _dictionary_of(folder: TopFolder, table: Name) -> _Dictionary:
    files = folder.files
    chain = files.readable(folder.inheritance.of(table, "events", ".json"), table.path)

    def read() -> _Dictionary:
        context = Context(files.dictionary(chain, table.path))
        chosen = folder.dataset.job.settings.events
        units, details = _time_units(context, chosen.onset_unit, chosen.duration_unit)
        unit_remarks = [(codes.EVENT_UNITS, detail) for detail in details]
        return _Dictionary(context, units, _hed_tags(context), unit_remarks)

    return folder.dataset.once(("events.json", *map(files.get, chain)), read)


def _time_units(
    context: Context, onset_setting: str | None, duration_setting: str | None
) -> tuple[dict[str, str], list[str]]:
    """Return the units of onset and duration that are not seconds, and a phrase on each surprise.

    A unit from the settings overrides the declared one, and is no surprise.
    """
    units: dict[str, str] = {}
    phrases = []
    for key, setting in (("onset", onset_setting), ("duration", duration_setting)):
        declared = given(context.about(key, "Units"))
        unit = setting or unit_named(declared, "s")
        if setting:
            pass
        elif declared and IN_SAMPLES.fullmatch(declared):
            unit = SAMPLES
            phrases.append(f"{key} declares samples, and is read so")
        elif declared and OTHER_UNITS.fullmatch(declared):
            unit = NOT_A_TIME
            phrases.append(f"{key} declares {declared!r}, so it is only a feature")
        elif declared and not unit:
            phrases.append(f"{key} declares {declared!r}, and is read as seconds")
        elif declared and unit != "s":
            phrases.append(f"{key} declares {unit}, and is read so")
        elif not declared and units.get("onset") not in (None, NOT_A_TIME):
            phrases.append("duration declares no unit, and is read as seconds")
        if unit and unit != "s":
            units[key] = unit
    return units, phrases


def _hed_tags(context: Context) -> dict[str, dict[str, KnowledgeRef]]:
    """Return the HED tags of each level of each column, labelled with the column."""
    tags: dict[str, dict[str, KnowledgeRef]] = {}
    for key in context.dictionary:
        levels = context.about(key, "HED")
        if not isinstance(levels, dict):
            continue
        tags[key] = {}
        for level, text in levels.items():
            # A template, with {column} or #, is no tag until it is assembled.
            is_tag = isinstance(text, str) and "{" not in text and "#" not in text
            reference = hed_ref(text) if is_tag else None
            if reference:
                reference.label = key[:MAX_LABEL_LENGTH]
                tags[key][level] = reference
    return tags


# The survey.


def _survey(events: EventTable, dictionary: _Dictionary) -> _Survey:
    event_codes = _event_codes(events.columns, dictionary)
    if events.onset_range:
        return _Survey(event_codes, events.onset_range[1], 0)
    cells = events.columns.get("onset", ())
    onsets = [float(text) for text in cells if text and NUMBER.fullmatch(text)]
    return _Survey(event_codes, max(onsets, default=0), len(cells) - len(onsets))


def _event_codes(columns: Columns, dictionary: _Dictionary) -> list[EventCode]:
    """Return each whole number in `value`, with the label and tags that all its events share.

    A table without `value` may have its codes in `trial_type`.
    """
    key = "value" if "value" in columns else "trial_type"
    if key not in columns:
        return []
    levels = dictionary.context.about(key, "Levels")
    if not isinstance(levels, dict):
        levels = {}
    texts = list(filter(WHOLE_NUMBER.fullmatch, filter(None, {*levels, *columns[key]})))
    texts.sort(key=float)
    by_code = islice(groupby(texts, float), MAX_CODES + 1)
    spellings = {max(alike): int(code) for code, alike in by_code}  # how each code is written
    if not spellings:
        return []
    telling_keys = ({"trial_type", *dictionary.tags} & columns.keys()) - {key}
    constants = {
        other: _constant_cells(columns[key], columns[other], spellings) for other in telling_keys
    }
    event_codes = []
    for text, code in spellings.items():
        row = {other: cells.get(text) for other, cells in constants.items()}
        row[key] = text
        event_code = _event_code(code, row, levels.get(text), dictionary)
        if event_code:
            event_codes.append(event_code)
    return event_codes


def _constant_cells(
    code_cells: Column, cells: Column, wanted: Container[str]
) -> dict[str | None, str | None]:
    """Return the cell that all rows of each wanted code have, or None where they differ."""
    constants: dict[str | None, str | None] = {}
    for code, text in set(zip(code_cells, cells, strict=True)):
        if code in wanted:
            constants[code] = None if code in constants else text
    return constants


def _event_code(
    code: int, row: dict[str, str | None], level: Any, dictionary: _Dictionary
) -> EventCode | None:
    """Return one code, from the cells that all its events share and from its entry in Levels."""
    tags = []
    for key, tags_by_level in dictionary.tags.items():
        reference = tags_by_level.get(row.get(key) or "")
        if reference:
            tags.append(reference.identifier)
    description = level.get("Description") if isinstance(level, dict) else level
    if not isinstance(description, str):
        description = None
    label = row.get("trial_type")
    is_unnamed = label is None or WHOLE_NUMBER.fullmatch(label)
    if is_unnamed and description and given(description) and len(description) <= LONGEST_NAME:
        label = description
    meaning = _meaning(label, description, ", ".join(tags))
    return meaning and msgspec.structs.replace(meaning, code=code)


@lru_cache(maxsize=4096)
def _meaning(label: str | None, description: str | None, tags: str) -> EventCode | None:
    """Return as much of this as an event code can hold. Many codes and tables share a meaning."""
    event_code = EventCode(
        code=0, label=label, description=description, knowledge_ref=hed_ref(tags)
    )
    return clip_struct(event_code, "pub.layers.media.defs#eventCode")
