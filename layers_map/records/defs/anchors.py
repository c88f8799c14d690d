"""Where in a text, medium or signal an annotation applies."""

from typing import Annotated, ClassVar

from pydantic import Field

from layers_map.records.base import Model
from layers_map.records.compound import OpenUnion, UnknownVariant
from layers_map.records.defs.references import FeatureMap, ObjectRef, Uuid
from layers_map.records.defs.space import BoundingBox, MediaScope, SpatialEntity
from layers_map.records.fields import AtUri, Integer, Items, Natural, Text, Text128, Uri


class Span(Model):
    """A stretch of text, in UTF-8 bytes."""

    byte_start: Natural
    byte_end: Natural = Field(description="One past the last byte.")
    char_start: Natural | None = None
    char_end: Natural | None = None


class TokenRef(Model):
    """One token of a tokenization."""

    tokenization_id: Uuid
    token_index: Natural


class TokenRefSequence(Model):
    """Several tokens of a tokenization, which need not be adjacent."""

    tokenization_id: Uuid
    token_indexes: list[Natural]
    anchor_token_index: Natural | None = None


class TemporalSpan(Model):
    """A stretch of media time."""

    start: Integer = Field(description="In milliseconds.")
    ending: Integer = Field(description="In milliseconds.")
    start_nanos: Integer | None = None
    ending_nanos: Integer | None = None
    scope: MediaScope | None = None


class Keyframe(Model):
    """Where a tracked box is at one moment."""

    time_ms: Natural
    bbox: BoundingBox
    features: FeatureMap | None = None


class SpatioTemporalAnchor(Model):
    """A box that moves over a stretch of time."""

    temporal_span: TemporalSpan
    keyframes: list[Keyframe] | None = None
    interpolation_uri: AtUri | None = None
    interpolation: Annotated[str, Text(known="linear step cubic")] | None = None


class PageAnchor(Model):
    """A place on one page of a document."""

    page: Natural
    bounding_box: BoundingBox | None = None
    text_span: Span | None = None


class TextQuoteSelector(Model):
    """Finds a passage by its words and those around it."""

    WIRE_TYPE: ClassVar[str] = "pub.layers.defs#textQuoteSelector"

    exact: Annotated[str, Text(5000)]
    prefix: Annotated[str, Text(500)] | None = None
    suffix: Annotated[str, Text(500)] | None = None


class TextPositionSelector(Model):
    """Finds a passage by its offsets."""

    WIRE_TYPE: ClassVar[str] = "pub.layers.defs#textPositionSelector"

    byte_start: Natural
    byte_end: Natural
    char_start: Natural | None = None
    char_end: Natural | None = None


class FragmentSelector(Model):
    """Finds a part of a resource by a URI fragment."""

    WIRE_TYPE: ClassVar[str] = "pub.layers.defs#fragmentSelector"

    value: Annotated[str, Text(1000)]
    conforms_to: Uri | None = None


Selector = Annotated[
    TextQuoteSelector | TextPositionSelector | FragmentSelector | UnknownVariant, OpenUnion()
]


class ExternalTarget(Model):
    """A resource outside Layers, or a part of one."""

    source: Uri
    source_hash: Text128 | None = None
    title: Annotated[str, Text(500)] | None = None
    selector: Selector | None = None


_FREQUENCY_BAND_BAND = """
    delta theta alpha mu beta low-gamma high-gamma ripple broadband f0 f1 f2 f3 f4 custom
"""


class FrequencyBand(Model):
    """A range of frequencies, by name or by its edges."""

    band_uri: AtUri | None = None
    band: Annotated[str, Text(64, _FREQUENCY_BAND_BAND)] | None = None
    low_milli_hz: Natural | None = None
    high_milli_hz: Natural | None = None


class SignalSpan(Model):
    """A stretch of a recording, perhaps narrowed to channels, a band or a region."""

    scope: MediaScope
    start_sample: Integer | None = Field(default=None, description="From 0; outranks startNanos.")
    end_sample: Integer | None = Field(default=None, description="One past the last sample.")
    start_nanos: Integer | None = None
    ending_nanos: Integer | None = None
    channels: Annotated[list[ObjectRef], Items(4096)] | None = None
    channel_names: Annotated[list[Text128], Items(512)] | None = None
    sensors: Annotated[list[ObjectRef], Items(1024)] | None = None
    frequency_band: FrequencyBand | None = None
    volume_index_start: Natural | None = None
    volume_index_end: Natural | None = Field(default=None, description="One past the last volume.")
    epoch_index: Natural | None = None
    region: SpatialEntity | None = None


class Anchor(Model):
    """What an annotation is attached to."""

    text_span: Span | None = None
    token_ref: TokenRef | None = None
    token_ref_sequence: TokenRefSequence | None = None
    temporal_span: TemporalSpan | None = None
    spatio_temporal_anchor: SpatioTemporalAnchor | None = None
    page_anchor: PageAnchor | None = None
    external_target: ExternalTarget | None = None
    bounding_box: BoundingBox | None = None
    spatial_region: SpatialEntity | None = None
    signal_span: SignalSpan | None = None
