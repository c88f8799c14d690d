"""Regions and places."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.references import FeatureMap, KnowledgeRef, ObjectRef
from layers_map.records.fields import (
    AtUri,
    Cid,
    Integer,
    Items,
    Natural,
    Positive,
    Range,
    Text,
    Text64,
)


class MediaScope(Model):
    """The medium, stream or session whose clock and axes an anchor uses."""

    media_ref: AtUri | None = None
    media_cid: Cid | None = None
    session_ref: AtUri | None = None
    stream: ObjectRef | None = None
    track_index: Natural | None = None


class BoundingBox(Model):
    """An upright rectangle in an image, frame or page."""

    x: Integer
    y: Integer
    width: Positive
    height: Positive
    unit_uri: AtUri | None = None
    unit: Annotated[str, Text(32, "pixel per-mille-normalized")] | None = None
    scope: MediaScope | None = None
    page: Natural | None = None
    frame_index: Natural | None = None
    time_nanos: Integer | None = None


_SPATIAL_ENTITY_TYPE = """
    point box polygon multi-polygon line-string multi-line-string circle ellipse multi-point
    geometry-collection custom
"""
_GEOMETRY_FORMAT = """
    wkt geojson svg-path coco-polygon coco-rle page-xml-coords alto-polygon custom
"""
_SPATIAL_ENTITY_CRS = """
    pixel percentage wgs84 web-mercator per-mille-normalized mni152-nlin-2009c mni305 talairach
    acpc scanner-ras fsaverage individual-t1 voxel-index world-metric custom
"""
_SPATIAL_ENTITY_ROLE = """
    text-region text-line baseline word glyph column margin-note figure table instance-mask
    interest-area articulator-contour region-of-interest custom
"""
_SPATIAL_ENTITY_ARTICULATOR = """
    dominant-hand non-dominant-hand both-hands head torso face eyebrows mouth eye-gaze tongue lips
    jaw velum custom
"""


class SpatialEntity(Model):
    """A geometry or region in some coordinate system."""

    bbox: BoundingBox | None = None
    geometry: Annotated[str, Text(65_536)] | None = None
    type_uri: AtUri | None = None
    type: Annotated[str, Text(64, _SPATIAL_ENTITY_TYPE)] | None = None
    geometry_format_uri: AtUri | None = None
    geometry_format: Annotated[str, Text(64, _GEOMETRY_FORMAT)] | None = None
    crs_uri: AtUri | None = None
    crs: Annotated[str, Text(64, _SPATIAL_ENTITY_CRS)] | None = None
    dimensions: Annotated[int, Range(2, 4)] | None = None
    uncertainty: Text64 | None = None
    scope: MediaScope | None = None
    page: Natural | None = None
    frame_index: Natural | None = None
    time_nanos: Integer | None = None
    reading_order: Natural | None = None
    role_uri: AtUri | None = None
    role: Annotated[str, Text(128, _SPATIAL_ENTITY_ROLE)] | None = None
    articulator_uri: AtUri | None = None
    articulator: Annotated[str, Text(128, _SPATIAL_ENTITY_ARTICULATOR)] | None = None
    mask_media_ref: AtUri | None = None
    parcel_ref: KnowledgeRef | None = None
    sensors: Annotated[list[ObjectRef], Items(512)] | None = None
    features: FeatureMap | None = None


_SPATIAL_MODIFIER_MOD = """
    approximate projected interpolated estimated buffered simplified generalized custom
"""


class SpatialModifier(Model):
    """A qualifier on a place."""

    mod_uri: AtUri | None = None
    mod: Annotated[str, Text(64, _SPATIAL_MODIFIER_MOD)] | None = None
    features: FeatureMap | None = None


_SPATIAL_EXPRESSION_TYPE = "location region path direction distance relative custom"
_SPATIAL_EXPRESSION_FUNCTION = """
    document-location publication-location situation-location origin destination waypoint none
    custom
"""


class SpatialExpression(Model):
    """A place that an annotation speaks of."""

    type_uri: AtUri | None = None
    type: Annotated[str, Text(64, _SPATIAL_EXPRESSION_TYPE)] | None = None
    value: SpatialEntity | None = None
    modifier: SpatialModifier | None = None
    anchor_ref: ObjectRef | None = None
    function_uri: AtUri | None = None
    function: Annotated[str, Text(64, _SPATIAL_EXPRESSION_FUNCTION)] | None = None
    features: FeatureMap | None = None
