"""Marking where the settings say that a stimulus starts, in a unit of any format."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from layers_map.bundle import codes
from layers_map.bundle.pins import PATH
from layers_map.bundle.task_labels import edited_tasks
from layers_map.mapping.features import feature_map, features_of
from layers_map.model.events import Encoder, EventTable
from layers_map.model.keys import Keys, key_of
from layers_map.model.stimuli import FROM_SETTINGS, SETTINGS_ROLE, presenting
from layers_map.model.study import (
    FROM_THE_SOURCE,
    MAX_LAYER_MEDIA,
    LayerData,
    Recording,
    SessionData,
    Unit,
)
from layers_map.patterns import lazy_pattern
from layers_map.structs import Anchor, Annotation, AnnotationLayer, Expression, Media, Uuid

if TYPE_CHECKING:
    from layers_map.bundle.store import Store
    from layers_map.settings import StimulusSettings

PRESENTATIONS = "presentations"  # the name of the layer for starts that are given in seconds
TASK_IN_PATH = lazy_pattern(r"task-([A-Za-z0-9+]+)")


def mark_starts(unit: Unit, keys: Keys, stimuli: tuple[StimulusSettings, ...]) -> None:
    """Give the runs of a unit a presentation of each stimulus that the settings start in them."""
    started = [stimulus for stimulus in stimuli if stimulus.starts_at is not None]
    if not started:
        return
    for session in unit.sessions:
        for task, recordings in _runs(session):
            of_task = [stimulus for stimulus in started if _is_of(stimulus, task, recordings[0])]
            _mark_in_run(unit, session, recordings, keys, of_task)


def _runs(session: SessionData) -> Iterator[tuple[str | None, list[Recording]]]:
    """Yield the task of each run, and its recordings. Without runs, each signal is one."""
    runs = [run for run in session.runs if run.recordings]
    for run in runs:
        timed = [one for one in run.recordings if one.record.signal or one.clock.has_volumes]
        yield run.record.task or session.record.task, timed or run.recordings[:1]
    if runs:
        return
    for recording in session.recordings:
        if recording.record.signal:
            yield session.record.task, [recording]


def _is_of(stimulus: StimulusSettings, task: str | None, recording: Recording) -> bool:
    """Say whether a run has a stimulus's task, by its name or by its label in the file's name."""
    if stimulus.task is None:
        return True
    labels = TASK_IN_PATH.findall(features_of(recording.record).get(PATH, ""))
    wanted = stimulus.task.casefold().removeprefix("task-")
    return wanted in [name.casefold() for name in (task, *labels) if name]


def _mark_in_run(
    unit: Unit,
    session: SessionData,
    recordings: list[Recording],
    keys: Keys,
    stimuli: list[StimulusSettings],
) -> None:
    main = recordings[0]
    layers = [layer for layer in session.layers if _is_on(layer, main)]
    in_seconds = []
    for stimulus in stimuli:
        uri = keys.of_stimulus(Media.NSID, stimulus.identity)
        if any(uri in layer.stimuli for layer in layers):  # The source's own events present it.
            continue
        label = stimulus.starts_at
        if not isinstance(label, str):
            in_seconds.append(_start_event(keys, main, stimulus, uri))
            continue
        marked = [layer for layer in layers if _mark_events(layer, label, uri)]
        if not marked:
            place = features_of(main.record).get(PATH, main.uri)
            unit.findings.add(codes.NO_STIMULUS_START, place, repr(label))
    if in_seconds:
        session.layers.append(_layer_of_starts(keys, recordings, in_seconds))


def _is_on(layer: LayerData, recording: Recording) -> bool:
    """Say whether a layer is on a recording, or on its whole session."""
    return not layer.record.media_refs or recording.uri in layer.record.media_refs


def _mark_events(layer: LayerData, label: str, stimulus: str) -> bool:
    """Make each event with this label start a stimulus, and say whether there is any."""
    argument = presenting(stimulus, SETTINGS_ROLE)
    if layer.events is None:
        events = [event for event in layer.record.annotations if event.label == label]
        for event in events:
            if argument not in event.arguments:
                event.arguments = [*event.arguments, argument]
        return bool(events)
    form = layer.events.encoder.form
    earlier = form.arguments.get(label, [])
    if argument not in earlier:
        arguments = {**form.arguments, label: [*earlier, argument]}
        layer.events.encoder = Encoder(replace(form, arguments=arguments))
    return _has_label(layer.events, label)


def _has_label(events: EventTable, label: str) -> bool:
    form = events.encoder.form
    labels = events.columns.get(form.label or "", ())
    spares = events.columns.get(form.spare_label or "", ())
    return label in labels or (None, label) in zip(labels, spares, strict=False)


def _start_event(keys: Keys, main: Recording, stimulus: StimulusSettings, uri: str) -> Annotation:
    from layers_map.bundle.anchors import SpanMaker  # It loads all that reads a bundle.

    span = SpanMaker(main.clock, main.record).span({"onset": repr(stimulus.starts_at)})
    return Annotation(
        uuid=Uuid(value=keys.uuid(PRESENTATIONS, key_of(main.uri), stimulus.identity)),
        anchor=Anchor(signal_span=span),
        label=stimulus.name or stimulus.identity.rpartition("/")[2],
        arguments=[presenting(uri, SETTINGS_ROLE)],
    )


def _layer_of_starts(
    keys: Keys, recordings: list[Recording], events: list[Annotation]
) -> LayerData:
    """Return the layer that presents stimuli to a run, on the clock of its first recording."""
    main = recordings[0]
    names = (key_of(main.uri), PRESENTATIONS, FROM_SETTINGS)
    layer = AnnotationLayer(
        expression=keys.uri(Expression.NSID, *names),
        kind="tier",
        label_set=PRESENTATIONS,
        source_method=FROM_THE_SOURCE,
        media_refs=[recording.uri for recording in recordings[:MAX_LAYER_MEDIA]],
        annotations=events,
    )
    expression = Expression(
        id="/".join(names[:2]),
        kind="recording",
        media_ref=main.uri,
        features=feature_map({FROM_SETTINGS: "stimuli"}),
    )
    return LayerData(keys.uri(AnnotationLayer.NSID, *names), layer, expression)


def with_edited_starts(
    store: Store, stimuli: tuple[StimulusSettings, ...]
) -> tuple[StimulusSettings, ...]:
    """Return these settings with the names that their tasks and labels have in a bundle now."""
    if all(stimulus.starts_at is None for stimulus in stimuli):
        return stimuli
    tasks = {old.casefold(): new for old, new in edited_tasks(store).items()}
    labels: dict[str | None, set[str | None]] = defaultdict(set)  # by the stimulus that they start
    for uri in store.uris(AnnotationLayer.NSID):
        for event in store.events(uri) if store.may_mention(uri, [SETTINGS_ROLE.encode()]) else ():
            for argument in event.arguments:
                if argument.role == SETTINGS_ROLE:
                    labels[argument.target.record_ref].add(event.label)
    followed = []
    for stimulus in stimuli:
        changes = {}
        if new_task := tasks.get((stimulus.task or "").casefold().removeprefix("task-")):
            changes["task"] = new_task
        used = list(filter(None, labels[store.keys.of_stimulus(Media.NSID, stimulus.identity)]))
        if isinstance(stimulus.starts_at, str) and len(used) == 1:
            changes["starts_at"] = used[0]
        followed.append(stimulus.model_copy(update=changes))
    return tuple(followed)
