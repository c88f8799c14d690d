"""Recording sessions, with their streams and runs."""

from typing import Annotated, ClassVar

from pydantic import Field

from layers_map.records.acquisition.participant import Consent
from layers_map.records.base import Model, Record
from layers_map.records.defs.provenance import (
    AnnotationMetadata,
    DeviceInfo,
    EthicsApproval,
    ReproducibilityInfo,
)
from layers_map.records.defs.references import (
    FeatureMap,
    KnowledgeRef,
    LanguageRef,
    ObjectRef,
    Uuid,
)
from layers_map.records.defs.rights import AccessCondition, Licensing
from layers_map.records.fields import (
    AtUri,
    Cid,
    Datetime,
    Integer,
    Items,
    Natural,
    Text,
    Text32,
    Text64,
    Text128,
    Text256,
)
from layers_map.records.judgment import PresentationSpec

_STREAM_ROLE = """
    primary reference close-talk far-field room camera overhead face hands screen-capture neural
    physiological gaze motion articulatory stimulus trigger annotation-aid custom
"""
_SYNC_METHOD = """
    hardware-trigger shared-clock ltc-timecode clapperboard audio-cross-correlation ptp ntp manual
    unsynchronized custom
"""


class Stream(Model):
    """One recording's place on the session clock."""

    uuid: Uuid
    stream_id: Text64 | None = None
    media_ref: AtUri | None = None
    media_cid: Cid | None = None
    participant_ref: AtUri | None = None
    stream_role_uri: AtUri | None = None
    stream_role: Annotated[str, Text(128, _STREAM_ROLE)] | None = None
    offset_nanos: Integer | None = Field(
        default=None, description="First sample, on the session clock."
    )
    drift_parts_per_billion: Integer | None = None
    sync_method_uri: AtUri | None = None
    sync_method: Annotated[str, Text(128, _SYNC_METHOD)] | None = None
    sync_uncertainty_nanos: Natural | None = None
    features: FeatureMap | None = None


class Run(Model):
    """One continuous block of acquisition within a session."""

    uuid: Uuid
    run_index: Natural | None = Field(default=None, description="Position in the session, from 0.")
    label: Text256 | None = None
    task_uri: AtUri | None = None
    task: Text128 | None = None
    streams: Annotated[list[ObjectRef], Items(64)] | None = None
    start_nanos: Integer | None = None
    duration_nanos: Natural | None = None
    event_layer_ref: AtUri | None = None
    judgment_set_refs: Annotated[list[AtUri], Items(64)] | None = None
    features: FeatureMap | None = None


_SESSION_TASK = """
    rest naturalistic-listening naturalistic-viewing reading self-paced-reading
    acceptability-judgment picture-naming lexical-decision priming visual-world oddball
    elicitation free-conversation interview narrative map-task wordlist repetition production
    custom
"""
_SESSION_CLOCK = """
    session-start first-stream-start master-stream-start first-trigger wall-clock custom
"""
_SESSION_ENVIRONMENT = """
    sound-booth laboratory field home classroom clinic mri-scanner meg-shielded-room
    operating-room online custom
"""


class Session(Record):
    """One sitting, whose recordings share a clock."""

    NSID: ClassVar[str] = "pub.layers.acquisition.session"

    session_id: Text128
    label: Annotated[str, Text(512, max_graphemes=128)] | None = None
    participant_refs: Annotated[list[AtUri], Items(128)] | None = None
    experiment_ref: AtUri | None = None
    task_uri: AtUri | None = None
    task: Annotated[str, Text(128, _SESSION_TASK)] | None = None
    started_at: Datetime | None = None
    duration_nanos: Natural | None = None
    clock_uri: AtUri | None = None
    clock: Annotated[str, Text(64, _SESSION_CLOCK)] | None = None
    master_stream: ObjectRef | None = None
    streams: Annotated[list[Stream], Items(256, at_least=1)]
    runs: Annotated[list[Run], Items(512)] | None = None
    devices: Annotated[list[DeviceInfo], Items(64)] | None = None
    presentation: PresentationSpec | None = None
    environment_uri: AtUri | None = None
    environment: Annotated[str, Text(128, _SESSION_ENVIRONMENT)] | None = None
    site_ref: KnowledgeRef | None = None
    consent: Consent | None = None
    access: AccessCondition | None = None
    ethics_approvals: Annotated[list[EthicsApproval], Items(16)] | None = None
    licensing: Licensing | None = None
    reproducibility: ReproducibilityInfo | None = None
    eprint_refs: Annotated[list[AtUri], Items(64)] | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(32)] | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    languages: list[Text32] | None = None
    language_refs: list[LanguageRef] | None = None
    created_at: Datetime
