"""The edits of an imported file's records that NWB has no place for."""

from collections.abc import Iterable, Iterator
from typing import Any

from layers_map.mapping.features import features_of
from layers_map.mapping.wire import Wire
from layers_map.nwb.copies import text_mark

MARK = "source.derived"
FIRST_STAMP = "source.firstTimestampNanos"
DIGITS = 4  # of a field's mark

# The fields that an import fills, by what holds them. Any other was added by an edit.
OF_RECORDS = "$type createdAt features uuid consent access participantRefs knowledgeRefs"
FILLED = {
    holder: frozenset(f"{OF_RECORDS} {names}".split())
    for holder, names in {
        "participant": "participantId species sex ageMonths ageIsCapped ageReference strainRef "
        "genotype weightGrams",
        "session": "sessionId label startedAt clock streams devices",
        "device": "kind manufacturerName model serialNumber",
        "medium": "kind title description durationNanos signal video motion eyeTracking sync "
        "externalUri fileSizeBytes contentDigest mimeType parentMediaRef sessionRef stream",
        "signal": "modality format samplingFrequencyMilliHz channelCount numberOfSamples device "
        "recordingDurationNanos recordingType channels sensors coordinateSystem eventLayerRef",
        "channel": "name type unit status statusDescription sensor group",
        "sensor": "name type xNanometres yNanometres zNanometres impedanceMilliOhm group "
        "material hemisphere description anatomyRef",
        "annotation": "anchor label arguments",
        "span": "scope startNanos endingNanos startSample endSample start ending",
    }.items()
}


def added(holder: str, things: Iterable[Wire]) -> list[str]:
    names = {name for thing in things for name in thing.keys() - FILLED[holder]}
    return [f"the {holder}'s {name}" for name in sorted(names)]


def watched(annotations: Iterable[Wire], found: set[str]) -> Iterator[Wire]:
    """The annotations as they pass, with what was added to them noted in `found`."""
    for annotation in annotations:
        span = annotation.get("anchor", {}).get("signalSpan", {})
        if not (FILLED["annotation"].issuperset(annotation) and FILLED["span"].issuperset(span)):
            found.update(added("annotation", [annotation]), added("span", [span]))
        yield annotation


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
    yield from added("medium", [medium]) + added("signal", [signal]) + added("channel", channels)
    yield from added("sensor", signal.get("sensors", ()))
    yield from added("device", [signal.get("device", {})])
    if features.get(FIRST_STAMP, str(offset)) != str(offset):
        yield "a new offset of a series that keeps its own times"
    if len({channel.get("unit") for channel in channels}) > 1:
        yield "a unit other than that of the series' first channel"
    if any("status" in channel and "sensor" not in channel for channel in channels):
        yield "the status of a channel that has no electrode"
