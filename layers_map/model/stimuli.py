"""How an event refers to the stimulus that it presents."""

import msgspec

from layers_map.patterns import lazy_pattern
from layers_map.structs import Annotation, ArgumentRef, ObjectRef

FOLDER = "stimuli"  # where a dataset keeps them
# The roles of an event's arguments. The source states the first, and the settings the second.
STATED_ROLE = "stimulus"
SETTINGS_ROLE = "stimulus-onset"
# This feature of a layer's expression names the source's column that filled each event's `text`.
TEXT_COLUMN = "source.textColumn"
# This one marks the expression of a layer that the settings gave, and the source does not have.
FROM_SETTINGS = "source.settings"
# MNE drops the data under a label that starts so. `BAD_` is what a person writes to ask that.
REJECTING_WORD = lazy_pattern(r"(?i)(?:bad|edge)(?!_)")


class StimulusFile(msgspec.Struct, frozen=True, array_like=True):
    """A file that a source's events name as their stimulus."""

    source_path: str  # It differs from the public path if it holds a participant's old label.
    # A file that is named after a participant, such as their own voice, is theirs. See `Unit`.
    source_id: str | None = None
    participant_uri: str | None = None


def presenting(stimulus: str, role: str) -> ArgumentRef:
    """Return the argument by which an event starts the stimulus that has this URI."""
    return ArgumentRef(role=role, target=ObjectRef(record_ref=stimulus))


def stimuli_of(event: Annotation) -> list[str]:
    """Return the URIs of the stimuli that an event starts."""
    uris = []
    for argument in event.arguments:
        if argument.role in (STATED_ROLE, SETTINGS_ROLE) and argument.target.record_ref:
            uris.append(argument.target.record_ref)
    return list(dict.fromkeys(uris))


def label_for_mne(word: str, tier: str) -> str:
    """Return a tier's word as a label. "bad" becomes `words/bad`, so that MNE keeps its data."""
    return f"{tier}/{word}" if REJECTING_WORD.match(word) else word
