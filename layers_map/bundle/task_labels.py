"""The labels of tasks, as in `task-rest`, and which of them a curator has changed.

A medium keeps the path that it has in the source. Its run's `label` says what the task is called
now, and an export names the files by that.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from layers_map.bundle.pins import PATH
from layers_map.mapping.features import features_of
from layers_map.mapping.references import ref_uuid
from layers_map.patterns import lazy_pattern
from layers_map.structs import Media, Run, Session

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

# The entity stands beside another part of a name, so prose such as "task-related" has none.
TASK_IN_TEXT = lazy_pattern(r"(?<=_)task-([A-Za-z0-9+]+)|(?<![A-Za-z0-9])task-([A-Za-z0-9+]+)(?=_)")
TASK_IN_NAME = lazy_pattern(r"(?:\A|_)task-([A-Za-z0-9+]+)(?:_|\Z)")
PATH_IN_LINE = lazy_pattern(rb'"source\.path",\s*"value":\s*"([^"]*)"')


def task_in(name: str | None) -> str | None:
    """Return the task's label in a run's label or in a file's path, or None."""
    match = TASK_IN_NAME.search((name or "").rpartition("/")[2])
    return match[1] if match else None


def with_task(run_label: str, task: str) -> str:
    """Return a run's label with another task in it."""
    match = TASK_IN_NAME.search(run_label)
    return run_label[: match.start(1)] + task + run_label[match.end(1) :] if match else run_label


def with_new_tasks(text: str, new_labels: Mapping[str, str]) -> str:
    """Return a text with the tasks' new labels in the names of files."""
    if not new_labels:
        return text

    def renamed(match: re.Match[str]) -> str:
        label = match[1] or match[2]
        return f"task-{new_labels.get(label, label)}"

    return TASK_IN_TEXT.sub(renamed, text)


def edited_tasks(store: Store) -> dict[str, str]:
    """Return the new label of each task that was renamed, by its label in the media's paths.

    Runs share sidecars by their task's label. So a task counts as renamed only if all its runs
    have the same new label, and no other task has that one.
    """
    labels_now: dict[str, set[str]] = defaultdict(set)
    for _, session in store.each(Session):
        for run, medium in runs_with_a_medium(store, session):
            label = task_in(run.label)
            if in_path := _task_of_file(store, medium, label):
                labels_now[in_path].add(label or in_path)
    claimants: dict[str, set[str]] = defaultdict(set)  # Some file systems ignore letter case.
    for old, labels in labels_now.items():
        for label in labels if len(labels) == 1 else (*labels, old):
            claimants[label.casefold()].add(old)
    edited = {}
    for old, (new, *others) in labels_now.items():
        if new != old and not others and claimants[new.casefold()] == {old}:
            edited[old] = new
    return edited


def runs_with_a_medium(store: Store, session: Session) -> Iterator[tuple[Run, str]]:
    """Yield each run of a session with the URI of its first medium, if it has one."""
    media = {stream.uuid.value: stream.media_ref for stream in session.streams}
    for run in session.runs:
        uris = (media.get(ref_uuid(reference) or "") for reference in run.streams)
        if first := next((uri for uri in uris if uri in store), None):
            yield run, first


def _task_of_file(store: Store, uri: str, expected: str | None) -> str | None:
    """Return the task's label in a medium's path. The record is parsed only for a surprise."""
    if expected and uri in store.lines:
        stated = PATH_IN_LINE.search(store.lines[uri][0].read())
        if stated and task_in(stated[1].decode(errors="replace")) == expected:
            return expected
    medium = store.lookup(Media, uri)
    return task_in(features_of(medium).get(PATH)) if medium else None
