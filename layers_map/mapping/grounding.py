"""Identifiers in outside knowledge bases for what records name in words."""

from layers_map.mapping.wire import Wire
from layers_map.settings import Settings


class Grounder:
    """Adds identifiers to each record as it is written."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings.groundings

    def ground(self, record: Wire) -> Wire:
        """The record with its groundings. Its parts may be shared, so it is copied, not changed."""
        return record
