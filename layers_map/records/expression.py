"""The expression record."""

from typing import Annotated, ClassVar

from layers_map.records.base import Record
from layers_map.records.compound import Accept, Blob
from layers_map.records.defs.anchors import Anchor
from layers_map.records.defs.provenance import AnnotationMetadata
from layers_map.records.defs.references import FeatureMap, KnowledgeRef, LanguageRef
from layers_map.records.fields import AtUri, Datetime, Items, Text, Text32, Text1024

_EXPRESSION_KIND = """
    document transcript dialogue social-media email article recording video multimodal code
    section paragraph chapter turn utterance heading list sentence clause phrase word morpheme
    character other
"""


class Expression(Record):
    """The thing that layers annotate: a text, an utterance or a recording."""

    NSID: ClassVar[str] = "pub.layers.expression.expression"

    id: Text1024
    kind_uri: AtUri | None = None
    kind: Annotated[str, Text(128, _EXPRESSION_KIND)]
    text: Annotated[str, Text(10_000_000)] | None = None
    parent_ref: AtUri | None = None
    anchor: Anchor | None = None
    media_ref: AtUri | None = None
    media_blob: Annotated[Blob, Accept(50 * 2**20, "audio/* video/* image/*")] | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    source_url: Annotated[str, Text(4096, format="uri")] | None = None
    source_ref: AtUri | None = None
    eprint_refs: Annotated[list[AtUri], Items(64)] | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(128)] | None = None
    created_at: Datetime
    languages: list[Text32] | None = None
    language_refs: list[LanguageRef] | None = None
