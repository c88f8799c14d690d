"""The edits of an imported file's records that NWB has no place for."""

from collections.abc import Iterable, Iterator
from typing import Any

from layers_map.bundle.unplaced import Places, ruled, within
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import Wire
from layers_map.nwb.copies import text_mark
from layers_map.nwb.rules import DEVICE_RULES, ELECTRODE_RULES, SESSION_RULES
from layers_map.nwb.subject_rules import SUBJECT_RULES

MARK = "source.derived"
FIRST_STAMP = "source.firstTimestampNanos"
DIGITS = 4  # of a field's mark

# The fields that an import fills. Any other was added by an edit.
DEVICE = f"kind uuid features knowledgeRefs {ruled(DEVICE_RULES)}"
PARTICIPANT = Places(ruled(SUBJECT_RULES))
SESSION = Places(ruled(SESSION_RULES), "startedAt clock streams", within("devices", DEVICE))
MEDIUM = Places(
    "kind title description durationNanos video motion eyeTracking sync externalUri fileSizeBytes",
    "contentDigest mimeType parentMediaRef sessionRef stream",
    within(
        "signal",
        "modality format samplingFrequencyMilliHz channelCount numberOfSamples recordingType",
        "recordingDurationNanos coordinateSystem eventLayerRef",
        within("device", DEVICE),
        within("channels", "uuid features name type unit status statusDescription sensor group"),
        within("sensors", "uuid features knowledgeRefs type", ruled(ELECTRODE_RULES)),
    ),
)
EVENT = Places(
    "label arguments anchor.temporalSpan",
    within("anchor.signalSpan", "scope startNanos endingNanos startSample endSample start ending"),
)


def named(holder: str, fields: Iterable[str]) -> list[str]:
    return [f"the {holder}'s {field}" for field in sorted(fields)]


def _derived(medium: Wire) -> dict[str, Any]:
    """What an import works out from a series' name, type and shape."""
    signal, video = medium.get("signal", {}), medium.get("video", {})
    plain = [(c["name"], c["type"]) for c in signal.get("channels", ()) if "sensor" not in c]
    own = {name: medium.get(name) for name in ("kind", "title", "durationNanos")}
    own |= {name: sorted(medium.get(name, {}).items()) for name in ("motion", "eyeTracking")}
    own |= {name: signal.get(name) for name in ("modality", "numberOfSamples", "recordingType")}
    return own | {
        "coordinateSystem": sorted(signal.get("coordinateSystem", {}).items()),
        "video": sorted(item for item in video.items() if item[0] != "frameRate"),
        "channels, which have no electrodes": plain,
    }


def _marks(medium: Wire) -> dict[str, str]:
    return {name: text_mark(repr(value))[:DIGITS] for name, value in _derived(medium).items()}


def mark_of(medium: Wire) -> dict[str, str]:
    """The feature that tells, later, which derived fields were edited."""
    return {MARK: "".join(_marks(medium).values())}


def of_medium(medium: Wire, offset: int | None) -> Iterator[str]:
    features, signal = features_of(medium), medium.get("signal", {})
    channels = signal.get("channels", [])
    for at, (name, mark) in enumerate(_marks(medium).items() if MARK in features else ()):
        if not features[MARK].startswith(mark, at * DIGITS):
            yield f"an edit of the medium's {name}"
    yield from named("medium", MEDIUM.lacks(medium))
    if features.get(FIRST_STAMP, str(offset)) != str(offset):
        yield "a new offset of a series that keeps its own times"
    if len({channel.get("unit") for channel in channels}) > 1:
        yield "a unit other than that of the series' first channel"
    if any("status" in channel and "sensor" not in channel for channel in channels):
        yield "the status of a channel that has no electrode"
