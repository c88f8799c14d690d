"""Times that annotations speak of."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.references import FeatureMap, ObjectRef
from layers_map.records.fields import AtUri, Text, Text64, Text128

_TEMPORAL_ENTITY_GRANULARITY = """
    millennium century decade year quarter month week day hour minute second millisecond custom
"""
_TEMPORAL_ENTITY_CALENDAR = """
    gregorian julian hijri hebrew iso-week unix japanese-imperial buddhist coptic custom
"""


class TemporalEntity(Model):
    """A calendar instant, interval, duration or recurrence."""

    instant: Text64 | None = None
    interval_start: Text64 | None = None
    interval_end: Text64 | None = None
    duration: Text64 | None = None
    earliest: Text64 | None = None
    latest: Text64 | None = None
    granularity_uri: AtUri | None = None
    granularity: Annotated[str, Text(64, _TEMPORAL_ENTITY_GRANULARITY)] | None = None
    calendar_uri: AtUri | None = None
    calendar: Annotated[str, Text(64, _TEMPORAL_ENTITY_CALENDAR)] | None = None
    recurrence: Text128 | None = None
    features: FeatureMap | None = None


_TEMPORAL_MODIFIER_MOD = """
    approximate early mid late start end before after on-or-before on-or-after less-than more-than
    custom
"""


class TemporalModifier(Model):
    """A qualifier on a time."""

    mod_uri: AtUri | None = None
    mod: Annotated[str, Text(64, _TEMPORAL_MODIFIER_MOD)] | None = None
    features: FeatureMap | None = None


_TEMPORAL_EXPRESSION_FUNCTION = """
    creation-time publication-time expiration-time modification-time release-time reception-time
    none custom
"""


class TemporalExpression(Model):
    """A time that an annotation speaks of."""

    type_uri: AtUri | None = None
    type: Annotated[str, Text(64, "date time duration set interval relative custom")] | None = None
    value: TemporalEntity | None = None
    modifier: TemporalModifier | None = None
    anchor_ref: ObjectRef | None = None
    function_uri: AtUri | None = None
    function: Annotated[str, Text(64, _TEMPORAL_EXPRESSION_FUNCTION)] | None = None
    features: FeatureMap | None = None
