"""The channels and sensors that many recordings share, encoded and checked only once."""

from copy import copy
from functools import cached_property
from typing import Any

import msgspec

from layers_map.bundle.record_json import line_of_struct
from layers_map.schema.line_check import is_surely_valid
from layers_map.structs import Media, SensorSpec, SignalChannel, SignalInfo

MAX_MONTAGES = 32


class ValidMontage(msgspec.Struct, eq=False, dict=True):
    """The channels and sensors of a record that was valid, and that needed no continuation."""

    channels: list[SignalChannel]
    sensors: list[SensorSpec]

    @cached_property
    def channels_json(self) -> Any:
        """The list of channels, as text that the encoder copies into a record's line."""
        return msgspec.Raw(msgspec.json.encode(self.channels))

    @cached_property
    def sensors_json(self) -> Any:
        """The same for the list of sensors."""
        return msgspec.Raw(msgspec.json.encode(self.sensors))


class MontageMemo:
    """Recognises a montage by its list of channels, which is never changed once it is written."""

    def __init__(self) -> None:
        self._montages: dict[int, ValidMontage] = {}  # by the id of the list of channels

    def remember(self, medium: Media) -> None:
        """Note that a medium's channels and sensors are valid, and fit into one record."""
        signal = medium.signal
        if not signal or not signal.channels:
            return
        if len(self._montages) >= MAX_MONTAGES:
            self._montages.clear()
        self._montages[id(signal.channels)] = ValidMontage(signal.channels, signal.sensors)

    def valid_line(self, uri: str, medium: Media, created_at: str) -> bytes | None:
        """Return a medium's line, made with the JSON of an earlier one's montage.

        Return None if the montage is new, or if the record is not surely valid.
        """
        signal = medium.signal
        montage = self._find(signal) if signal else None
        if signal is None or montage is None:
            return None
        # The first channel and the first sensor hold the lists' places while the rest is checked.
        abridged = copy(medium)
        abridged.signal = copy(signal)
        abridged.signal.channels = signal.channels[:1]
        abridged.signal.sensors = signal.sensors[:1]
        if not is_surely_valid(line_of_struct(uri, abridged, created_at)):
            return None
        abridged.signal.channels = montage.channels_json
        if signal.sensors:
            abridged.signal.sensors = montage.sensors_json
        return line_of_struct(uri, abridged, created_at)

    def knows(self, signal: SignalInfo) -> bool:
        """Say whether an earlier record had the same channels and sensors."""
        return self._find(signal) is not None

    def _find(self, signal: SignalInfo) -> ValidMontage | None:
        """Return the montage of a signal block, if an earlier record had the same."""
        montage = self._montages.get(id(signal.channels))
        # Grounding copies the list of sensors, so only its items are the same objects.
        if montage and montage.channels is signal.channels and montage.sensors == signal.sensors:
            return montage
        return None
