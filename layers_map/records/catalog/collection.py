"""Datasets and other collections."""

from typing import Annotated, ClassVar

from layers_map.records.base import Model, Record
from layers_map.records.defs.provenance import AnnotationMetadata, ReproducibilityInfo
from layers_map.records.defs.references import AgentRef, FeatureMap, KnowledgeRef, LanguageRef
from layers_map.records.defs.rights import Licensing
from layers_map.records.fields import (
    AtUri,
    Datetime,
    Flag,
    Items,
    Natural,
    Range,
    Text,
    Text32,
    Text64,
    Text128,
    Text4096,
    Uri2048,
)

_CREDIT_POLICY = "cite-self cite-children cite-parent cite-both do-not-cite"


class Citation(Model):
    """Whom to credit for a collection, and how."""

    credit_policy_uri: AtUri | None = None
    credit_policy: Annotated[str, Text(64, _CREDIT_POLICY)] | None = None
    cite_as: Text4096 | None = None
    authors: Annotated[list[AgentRef], Items(1024)] | None = None
    publisher: KnowledgeRef | None = None
    identifiers: Annotated[list[KnowledgeRef], Items(16)] | None = None
    published_at: Datetime | None = None
    acknowledgement: Text4096 | None = None


_PRODUCE_COLLECTION = """
    pub.layers.corpus.corpus pub.layers.expression.expression
    pub.layers.annotation.annotationLayer pub.layers.annotation.clusterSet
    pub.layers.segmentation.segmentation pub.layers.alignment.alignment
    pub.layers.graph.graphEdgeSet pub.layers.ontology.ontology pub.layers.ontology.typeDef
    pub.layers.resource.collection pub.layers.resource.entry pub.layers.judgment.experimentDef
    pub.layers.judgment.judgmentSet pub.layers.media.media pub.layers.acquisition.session
    pub.layers.acquisition.participant
"""
_SUBKIND = """
    pos xpos lemma morph ner supersense sense chunk dependency enhanced-dependency constituency
    ccg frame predicate coreference bridging discourse-relation temporal-relation causal-relation
    sentiment emotion stance information-structure speaker gloss phonetic prosody tobi language-id
    code-switch error correction custom
"""
_MODALITY = """
    text speech-audio non-speech-audio video sign-language-video image document-scan eeg meg ieeg
    ecog fnirs fmri structural-mri dwi pet emg ecg eda respiration eye-tracking pupillometry
    motion-capture articulography ultrasound-tongue electroglottography electropalatography
    keystroke mouse-tracking button-box touch behavioral-response custom
"""
_CONTENT_UNIT = """
    expression sentence token word type lemma entry paradigm-cell annotation span relation tree
    node edge cluster document media-item session participant trial judgment run class type-def
    second sample byte custom
"""
_SOURCE_METHOD = """
    manual double-annotated-adjudicated semi-automatic automatic projected converted crowdsourced
    native synthetic custom
"""
_FORMALISM = """
    universal-dependencies stanford-dependencies surface-syntactic-ud penn-treebank tiger
    prague-tectogrammatical ccgbank abstract-meaning-representation
    universal-decompositional-semantics propbank framenet verbnet ontonotes unimorph sigmorphon
    conll-u conll-2003 elan-tier praat-textgrid bids nwb custom
"""


class ContentSummary(Model):
    """A count of one kind of thing in a collection."""

    produce_collection: Annotated[str, Text(317, _PRODUCE_COLLECTION)]
    kind_uri: AtUri | None = None
    kind: Text128 | None = None
    subkind_uri: AtUri | None = None
    subkind: Annotated[str, Text(128, _SUBKIND)] | None = None
    modality_uri: AtUri | None = None
    modality: Annotated[str, Text(128, _MODALITY)] | None = None
    count: Natural | None = None
    unit_uri: AtUri | None = None
    unit: Annotated[str, Text(64, _CONTENT_UNIT)] | None = None
    count_source_uri: AtUri | None = None
    count_source: Annotated[str, Text(64, "declared computed estimated unavailable")]
    count_is_exact: Flag | None = None
    source_method_uri: AtUri | None = None
    source_method: Annotated[str, Text(128, _SOURCE_METHOD)] | None = None
    formalism_uri: AtUri | None = None
    formalism: Annotated[str, Text(128, _FORMALISM)] | None = None
    languages: list[Text32] | None = None
    example_refs: Annotated[list[AtUri], Items(8)] | None = None
    as_of: Datetime | None = None
    features: FeatureMap | None = None


_COLLECTION_KIND = """
    project language-group sub-project release treebank corpus annotated-corpus parallel-corpus
    comparable-corpus speech-corpus audio-corpus video-corpus sign-language-corpus
    multimodal-corpus neuro-dataset eye-tracking-dataset motion-dataset experiment-series
    judgment-study stimulus-set lexicon frame-inventory wordnet ontology ontology-alignment
    morphological-paradigm-set gazetteer treebank-family benchmark shared-task subcorpus archive
    custom
"""
_COLLECTION_STABILITY = "draft active maintained frozen deprecated withdrawn"
_COLLECTION_ACCESS = """
    open registration-required agreement-required restricted embargoed closed
"""


class Collection(Record):
    """A named, citable group of records, such as a dataset."""

    NSID: ClassVar[str] = "pub.layers.catalog.collection"

    name: Annotated[str, Text(2048, max_graphemes=512)]
    local_id: Text128 | None = None
    description: Annotated[str, Text(50_000)] | None = None
    kind_uri: AtUri | None = None
    kind: Annotated[str, Text(128, _COLLECTION_KIND)]
    parent_ref: AtUri | None = None
    root_ref: AtUri | None = None
    depth: Annotated[int, Range(0, 8)] | None = None
    version: Text64 | None = None
    version_of_ref: AtUri | None = None
    previous_version_ref: AtUri | None = None
    current_version_ref: AtUri | None = None
    superseded_by_ref: AtUri | None = None
    first_released_at: Datetime | None = None
    released_at: Datetime | None = None
    pin_policy_uri: AtUri | None = None
    pin_policy: Annotated[str, Text(64, "pinned floating undeclared")] | None = None
    stability_uri: AtUri | None = None
    stability: Annotated[str, Text(64, _COLLECTION_STABILITY)] | None = None
    stability_notice: Text4096 | None = None
    access_uri: AtUri | None = None
    access: Annotated[str, Text(64, _COLLECTION_ACCESS)] | None = None
    embargoed_until: Datetime | None = None
    contents: Annotated[list[ContentSummary], Items(128)] | None = None
    citation: Citation | None = None
    homepage: Uri2048 | None = None
    languages: list[Text32] | None = None
    language_refs: list[LanguageRef] | None = None
    ontology_refs: Annotated[list[AtUri], Items(64)] | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(64)] | None = None
    eprint_refs: Annotated[list[AtUri], Items(64)] | None = None
    licensing: Licensing | None = None
    reproducibility: ReproducibilityInfo | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    created_at: Datetime
