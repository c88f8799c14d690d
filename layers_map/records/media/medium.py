"""The media record."""

from typing import Annotated, ClassVar

from pydantic import Field

from layers_map.records.base import Model, Record
from layers_map.records.compound import Accept, Blob
from layers_map.records.defs.provenance import AnnotationMetadata, ContentDigest
from layers_map.records.defs.references import FeatureMap, KnowledgeRef, LanguageRef, ObjectRef
from layers_map.records.defs.rights import AccessCondition, Licensing
from layers_map.records.fields import (
    AtUri,
    Datetime,
    Integer,
    Items,
    Natural,
    Text,
    Text32,
    Text128,
    Text1024,
    Uri2048,
)
from layers_map.records.media.audiovisual import AudioInfo, DocumentInfo, VideoInfo
from layers_map.records.media.imaging import ImageInfo, VolumeInfo
from layers_map.records.media.signal import SignalInfo
from layers_map.records.media.tracking import EyeTrackingInfo, MotionInfo

_CLOCK_SOURCE = """
    session-master shared-trigger ltc-timecode clapperboard audio-cross-correlation ptp ntp manual
    unsynchronized unknown
"""


class SyncInfo(Model):
    """How a medium's clock relates to its session's."""

    session_ref: AtUri
    offset_nanos: Integer | None = Field(
        default=None, description="First sample, on the session clock."
    )
    clock_source_uri: AtUri | None = None
    clock_source: Annotated[str, Text(64, _CLOCK_SOURCE)] | None = None
    sync_channel: ObjectRef | None = None
    drift_parts_per_billion: Integer | None = None
    sync_uncertainty_nanos: Natural | None = None


_MEDIA_KIND = "audio video image document signal motion volume custom"
_MIME_TYPES = """
    audio/* video/* image/* application/pdf application/octet-stream application/x-hdf5
    text/tab-separated-values text/csv
"""


class Media(Record):
    """One recording, image or other file, described but usually not carried."""

    NSID: ClassVar[str] = "pub.layers.media.media"

    kind_uri: AtUri | None = None
    kind: Annotated[str, Text(128, _MEDIA_KIND)]
    title: Text1024 | None = None
    description: Annotated[str, Text(10_000)] | None = None
    blob: Annotated[Blob, Accept(100 * 2**20, _MIME_TYPES)] | None = None
    external_uri: Uri2048 | None = None
    mime_type: Text128 | None = None
    duration_ms: Natural | None = None
    duration_nanos: Natural | None = None
    file_size_bytes: Natural | None = None
    parent_media_ref: AtUri | None = None
    start_offset_ms: Natural | None = None
    audio: AudioInfo | None = None
    video: VideoInfo | None = None
    document: DocumentInfo | None = None
    image: ImageInfo | None = None
    signal: SignalInfo | None = None
    eye_tracking: EyeTrackingInfo | None = None
    motion: MotionInfo | None = None
    volume: VolumeInfo | None = None
    content_digest: ContentDigest | None = None
    session_ref: AtUri | None = None
    stream: ObjectRef | None = None
    sync: SyncInfo | None = None
    participant_refs: list[AtUri] | None = None
    access: AccessCondition | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(32)] | None = None
    licensing: Licensing | None = None
    eprint_refs: Annotated[list[AtUri], Items(64)] | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    created_at: Datetime
    languages: list[Text32] | None = None
    language_refs: list[LanguageRef] | None = None
