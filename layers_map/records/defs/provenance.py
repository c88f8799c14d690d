"""Who and what made the data."""

from typing import Annotated, ClassVar

from layers_map.records.base import Model
from layers_map.records.defs.references import AgentRef, FeatureMap, KnowledgeRef, ObjectRef
from layers_map.records.fields import (
    AtUri,
    Datetime,
    Integer,
    Items,
    Range,
    Text,
    Text64,
    Text256,
    Text512,
    Text1024,
    Text2048,
    Text4096,
    Uri2048,
)


class ContentDigest(Model):
    """A hash of some bytes, with the name of its algorithm."""

    algorithm_uri: AtUri | None = None
    algorithm: Annotated[str, Text(32, "sha256 sha512 blake3 md5 custom")]
    value: Annotated[str, Text(160)]


class AnnotationMetadata(Model):
    """Which tool and agent made a record, when, and from what."""

    agent: AgentRef | None = None
    tool: Text512
    tool_ref: KnowledgeRef | None = None
    timestamp: Datetime | None = None
    confidence: Annotated[int, Range(0, 1000)] | None = None
    persona_ref: AtUri | None = None
    dependencies: Annotated[list[ObjectRef], Items(32)] | None = None
    content_digest: ContentDigest | None = None


class EthicsApproval(Model):
    """A protocol that a review board approved."""

    protocol_id: Text256
    body_ref: KnowledgeRef | None = None
    body_name: Text512 | None = None
    approved_at: Datetime | None = None
    expires_at: Datetime | None = None
    uri: Uri2048 | None = None


class FundingRef(Model):
    """A grant."""

    award_id: Text256
    title: Text1024 | None = None
    funder_ref: KnowledgeRef | None = None
    uri: Uri2048 | None = None


_CONTAINER_TYPE = "docker singularity apptainer podman conda nix custom"


class Container(Model):
    """The software image in which a tool ran."""

    INLINE: ClassVar[bool] = True  # upstream gives it no definition of its own

    type_uri: AtUri | None = None
    type: Annotated[str, Text(64, _CONTAINER_TYPE)] | None = None
    tag: Text256 | None = None
    uri: Uri2048 | None = None
    digest: ContentDigest | None = None


class ReproducibilityInfo(Model):
    """The software, command and setting needed to make the data again."""

    code_uri: Uri2048 | None = None
    commit_hash: Text64 | None = None
    command: Text4096 | None = None
    environment: Text2048 | None = None
    random_seed: Integer | None = None
    name: Text256 | None = None
    version: Text64 | None = None
    software_refs: Annotated[list[KnowledgeRef], Items(32)] | None = None
    operating_system: Text256 | None = None
    container: Container | None = None
    funding: Annotated[list[FundingRef], Items(16)] | None = None
    ethics_approvals: Annotated[list[EthicsApproval], Items(16)] | None = None


_DEVICE_KIND = """
    microphone camera scanner eeg-amplifier electrode-cap meg-scanner mri-scanner fnirs-system
    electrode-array eye-tracker motion-capture-system articulograph ultrasound-system button-box
    keyboard mouse touchscreen response-glove custom
"""


class DeviceInfo(Model):
    """A piece of recording or presentation hardware."""

    kind_uri: AtUri | None = None
    kind: Annotated[str, Text(128, _DEVICE_KIND)]
    manufacturer_ref: KnowledgeRef | None = None
    manufacturer_name: Text256 | None = None
    product_ref: KnowledgeRef | None = None
    model: Text256 | None = None
    serial_number: Text256 | None = None
    software: ReproducibilityInfo | None = None
    features: FeatureMap | None = None
