"""The part of pub.layers.judgment that sessions use."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.references import FeatureMap
from layers_map.records.fields import AtUri, Flag, Natural, Text

_PRESENTATION_METHOD = """
    rsvp self-paced whole-sentence auditory visual-world masked-priming cross-modal naturalistic
    gating maze boundary moving-window custom
"""
_CHUNKING_UNIT = """
    word character morpheme phrase clause sentence region sign gesture-phrase custom
"""


class PresentationSpec(Model):
    """How stimuli were shown, and on what screen."""

    method_uri: AtUri | None = None
    method: Annotated[str, Text(128, _PRESENTATION_METHOD)] | None = None
    chunking_unit_uri: AtUri | None = None
    chunking_unit: Annotated[str, Text(128, _CHUNKING_UNIT)] | None = None
    timing_ms: Natural | None = None
    isi_ms: Natural | None = None
    cumulative: Flag | None = None
    mask_char: Annotated[str, Text(8)] | None = None
    screen_width_px: Natural | None = None
    screen_height_px: Natural | None = None
    screen_width_mm: Natural | None = None
    screen_height_mm: Natural | None = None
    viewing_distance_mm: Natural | None = None
    refresh_rate_milli_hz: Natural | None = None
    pixels_per_degree: Natural | None = None
    session_ref: AtUri | None = None
    participant_refs: list[AtUri] | None = None
    media_refs: list[AtUri] | None = None
    features: FeatureMap | None = None
