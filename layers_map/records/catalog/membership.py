"""What belongs to a collection."""

from typing import Annotated, ClassVar

from layers_map.records.base import Model, Record
from layers_map.records.defs.provenance import AnnotationMetadata
from layers_map.records.defs.references import FeatureMap, KnowledgeRef, ObjectRef
from layers_map.records.fields import (
    AtUri,
    Cid,
    Datetime,
    Flag,
    Items,
    Natural,
    Text,
    Text64,
    Text4096,
)

_MEMBER_TYPE = """
    pub.layers.catalog.collection pub.layers.corpus.corpus pub.layers.expression.expression
    pub.layers.resource.collection pub.layers.resource.entry pub.layers.annotation.annotationLayer
    pub.layers.annotation.clusterSet pub.layers.segmentation.segmentation
    pub.layers.alignment.alignment pub.layers.graph.graphEdgeSet pub.layers.ontology.ontology
    pub.layers.ontology.typeDef pub.layers.judgment.experimentDef pub.layers.judgment.judgmentSet
    pub.layers.media.media pub.layers.acquisition.session pub.layers.acquisition.participant
    pub.layers.eprint.eprint pub.layers.persona.persona
"""


class MemberRef(Model):
    """The record that a membership is about, perhaps pinned to a revision."""

    ref: ObjectRef
    member_type: Annotated[str, Text(317, _MEMBER_TYPE)]
    member_cid: Cid | None = None
    member_version: Text64 | None = None
    member_name: Annotated[str, Text(2048, max_graphemes=512)] | None = None


_MEMBERSHIP_ROLE = """
    member produce annotates derived-from subset-of translation-of parallel-with aligned-with
    registry-for typed-by replicates extends mirror-of same-as stimulus-for documented-by custom
"""


class Membership(Record):
    """One record's place and role in a collection."""

    NSID: ClassVar[str] = "pub.layers.catalog.membership"

    catalog_ref: AtUri
    member: MemberRef
    role_uri: AtUri | None = None
    role: Annotated[str, Text(128, _MEMBERSHIP_ROLE)]
    ordinal: Natural | None = None
    pin_policy_uri: AtUri | None = None
    pin_policy: Annotated[str, Text(64, "pinned floating undeclared")] | None = None
    valid_from: Datetime | None = None
    valid_until: Datetime | None = None
    self_asserted: Flag | None = None
    notes: Text4096 | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(16)] | None = None
    eprint_refs: Annotated[list[AtUri], Items(16)] | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    created_at: Datetime
