"""The fields that an import of BIDS fills. An export says so when an edit has added another."""

from functools import cache

from layers_map.bids import rules
from layers_map.bids.participant_rules import PARTICIPANTS
from layers_map.bundle.unplaced import Places, ruled, within
from layers_map.mapping.engine import Rules

TERMS = "licensing ethicsApprovals reproducibility"
COLLECTION = Places(
    ruled(rules.DATASET, rules.README),
    "kind version pinPolicy contents embargoedUntil parentRef rootRef depth",
    "localId homepage releasedAt citation.citeAs",  # from an archive
)
PARTICIPANT = Places(ruled(PARTICIPANTS), "participantId ageReference")
SESSION = Places(
    f"sessionId startedAt clock masterStream task devices {TERMS}",
    within("streams", "uuid streamId mediaRef streamRole offsetNanos syncUncertaintyNanos"),
    within("runs", "uuid runIndex label task streams startNanos durationNanos eventLayerRef"),
    within("presentation", ruled(rules.SCREEN)),
)
EVENT = Places(
    ruled(rules.EVENTS),
    within(
        "anchor.signalSpan",
        "scope startNanos endingNanos startSample endSample volumeIndexStart volumeIndexEnd",
        "start ending channelNames",
    ),
    "anchor.temporalSpan",
)


@cache
def medium(sidecar: Rules) -> Places:
    return Places(
        ruled(sidecar),
        "kind mimeType externalUri fileSizeBytes contentDigest durationNanos licensing",
        "sessionRef stream sync.sessionRef sync.offsetNanos sync.syncUncertaintyNanos",
        within(
            "signal",
            "modality format channelCount numberOfSamples epochCount filterStatus device.kind",
            "eventChannel eventLayerRef eventCodes",
            within("channels", ruled(rules.CHANNELS), "uuid features sensor"),
            within("sensors", ruled(rules.SENSORS), "uuid features"),
            within("coordinateSystem", ruled(rules.COORDINATES), "spatialAxes"),
        ),
        within(
            "volume",
            "volumeKind format volumeCount coordinateSystem device.kind dimX dimY dimZ",
            "voxelSizeXNanometres voxelSizeYNanometres voxelSizeZNanometres",
        ),
        within("image", "codec width height bitDepth captureDevice.kind"),
        within("audio", "sampleRate numberOfSamples channels"),
        within("motion", "format device trackingSystem coordinateSystem.system"),
        "eyeTracking.device",
    )
