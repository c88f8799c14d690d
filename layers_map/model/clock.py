"""The clock of a recording or a session: where a time becomes a sample, a volume or another time.

Times are whole nanoseconds since the clock's zero, and all arithmetic on them is exact. What is not
known is None.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import islice, repeat
from math import gcd
from operator import mul, truediv
from types import NoneType
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from layers_map.mapping.features import features_of, from_text
from layers_map.mapping.references import ref_uuid
from layers_map.mapping.units import EXACT, NANOS, fraction, to_integer
from layers_map.model.gaps import ClockGap, Interruptions, listed_gaps, place_gaps
from layers_map.records.formats import MAX_INTEGER
from layers_map.structs import (
    Anchor,
    Media,
    MediaScope,
    Session,
    SignalSpan,
    Stream,
    SyncInfo,
    TemporalSpan,
)

if TYPE_CHECKING:
    from layers_map.model.timestamps import Times

Nanos = int | Decimal  # a Decimal only where the source is finer than a nanosecond
NANOS_PER_MILLISECOND = 10**6
BILLION = 10**9

# The features that hold a source's own rate, where millihertz would round it.
EXACT_RATE = "source.rate"
RATE_RESIDUE = ("SamplingFrequency", "sampleRate", "starting_time@rate", EXACT_RATE)
VOLUME_TIMES = ("VolumeTiming", "FrameTimesStart")
VOLUME_LENGTHS = ("FrameDuration", "FrameAcquisitionDuration", "AcquisitionDuration")
ESTIMATED = "samplingFrequency.estimated"  # the feature that marks a rate taken from timestamps
UNEVEN = "uneven timestamps"  # its value, where they stray so far that the rate gives no sample
MAX_START_TIME = 86_400 * NANOS  # A larger StartTime is a reading of a device's own clock.


class Timestamps(msgspec.Struct, frozen=True):
    """When each sample was taken, for a recording whose rate does not say so."""

    blocks: "Times"  # counted from the clock's zero
    per_second: int = 1  # their unit: 10**6 for microseconds


class Clock(msgspec.Struct, frozen=True, dict=True):
    """What the times of events are measured against.

    A reader builds one from what its source says. A writer takes `Recording.clock` or
    `SessionData.clock`, and code that has only a URI asks `bundle.clocks.Clocks`.
    """

    scope: MediaScope  # names the medium or the session, as an anchor on this clock does
    rate: Fraction | None = None  # Hz
    is_continuous: bool = True  # if not, only `timestamps` or `gaps` give the sample at a time
    gaps: tuple[ClockGap, ...] = ()  # all of them in order, if they are known
    timestamps: Timestamps | None = None
    stated_samples: Mapping[int, int] | None = None  # by time, where a source gives each one
    repetition_nanos: int | None = None
    volume_starts: Sequence[int] = ()  # ascending; only where volumes are not evenly spaced
    volumes_end: int | None = None  # when the last of those is over
    session: str | None = None  # the URI of the session that the next three fields refer to
    offset: int | None = None  # nanoseconds from the session's zero to this clock's
    drift: int | None = None  # parts per billion; above 0, this clock runs fast
    uncertainty: int | None = None  # nanoseconds by which the offset may be wrong
    run: str | None = None  # the uuid of a run that has a zero of its own
    start_in_run: int = 0  # nanoseconds from that zero to this clock's

    @classmethod
    def of_session(cls, uri: str) -> "Clock":
        return cls(MediaScope(session_ref=uri), session=uri, offset=0, uncertainty=0)

    @classmethod
    def of_medium(cls, uri: str, medium: Media, stream: Stream | None = None) -> "Clock":
        """Return the clock that a medium's record and its stream describe.

        The stream wins. The medium's `sync` gives only what the stream does not state.
        """
        stream = stream or Stream()
        sync = medium.sync or SyncInfo()
        volume_starts, volumes_end = _listed_volumes(medium)
        rate = exact_rate(medium)
        return cls(
            MediaScope(media_ref=uri),
            rate=rate,
            gaps=_gaps(medium, rate),
            is_continuous=not volume_starts and _is_continuous(medium),
            repetition_nanos=None if volume_starts else _repetition_nanos(medium),
            volume_starts=volume_starts,
            volumes_end=volumes_end,
            session=medium.session_ref or sync.session_ref or None,
            offset=_stated(stream.offset_nanos, sync.offset_nanos),
            drift=_stated(stream.drift_parts_per_billion, sync.drift_parts_per_billion),
            uncertainty=_stated(stream.sync_uncertainty_nanos, sync.sync_uncertainty_nanos),
        )

    @classmethod
    def of_data_file(
        cls, uri: str, rate: Fraction, seconds: "Times | None", interruptions: Interruptions = ()
    ) -> "Clock":
        """Return the clock of a medium's samples, from their rate and any timestamps in seconds.

        Timestamps that are unusable, or that the rate gives to half a sample, are left out.
        `interruptions` are the gaps of a file without timestamps.
        """
        steady = cls(MediaScope(media_ref=uri), rate, gaps=place_gaps(interruptions, rate))
        if seconds is None:
            return steady
        from layers_map.model.timestamps import summarise_times  # it loads numpy

        summary = summarise_times(seconds)
        error_at_end = summary.last - float((summary.samples - 1) / rate)
        follows_rate = max(abs(summary.first), abs(error_at_end)) * rate < 0.5
        if not summary.step or (follows_rate and not summary.gaps):
            return steady
        gaps = tuple(gap.on_clock(NANOS) for gap in summary.gaps)
        return cls(steady.scope, rate, gaps=gaps, timestamps=Timestamps(seconds))

    @property
    def uri(self) -> str:
        """The URI of the medium or the session whose clock this is."""
        return self.scope.media_ref or self.scope.session_ref or ""

    @cached_property
    def skips_time(self) -> bool:
        """Whether timestamps or a gap put samples elsewhere than the rate alone would."""
        return bool(self.timestamps) or any(gap.end > gap.start for gap in self.gaps)

    @property
    def steady_rate(self) -> Fraction | None:
        """The rate, if it alone gives the sample at each time."""
        if (self.is_continuous or self.gaps) and not self.skips_time:
            return self.rate
        return None

    @property
    def has_samples(self) -> bool:
        """Whether the clock can say which sample was taken at a time."""
        return bool(self.stated_samples or self.steady_rate or (self.rate and self.skips_time))

    @property
    def has_volumes(self) -> bool:
        return bool(self.repetition_nanos or self.volume_starts)

    @property
    def breaks(self) -> tuple[int, ...]:
        """The first sample after each gap."""
        return tuple(gap.sample for gap in self.gaps if gap.sample)

    def gap_at(self, time: Nanos | None) -> ClockGap | None:
        """Return the gap in which a time lies, so that no sample was taken then.

        The half step before the next sample belongs to that sample.
        """
        if time is None or not self.rate:
            return None
        index = bisect_right(self.gaps, time, key=lambda gap: gap.start) - 1
        if index >= 0 and time < self.gaps[index].end - self.half_step:
            return self.gaps[index]
        return None

    def next_pause(self, time: int) -> int | None:
        """Return when the recording next pauses for a time that this clock does not count."""
        passed = bisect_right(self.gaps, time + self.half_step, key=lambda gap: gap.start)
        later = islice(self.gaps, passed, None)
        return next((gap.start for gap in later if gap.end == gap.start), None)

    @cached_property
    def half_step(self) -> int:
        """Half the nanoseconds from one sample to the next."""
        return round(NANOS / self.rate / 2) if self.rate else 0

    def samples(self, times: Sequence[Nanos | None]) -> list[int | None]:
        """Return the sample nearest to each time. A tie goes to the even sample.

        A time in a gap has none. Before and after the recording, samples are counted on.
        """
        return self.sample_ranges(times, times)[0]

    def sample_ranges(
        self, starts: Sequence[Nanos | None], ends: Sequence[Nanos | None]
    ) -> tuple[list[int | None], list[int | None]]:
        """Return the samples of events' starts and of their ends. Timestamps are read only once.

        An event that lies wholly in a gap has no samples. One that reaches into a gap has those
        that were taken during it.
        """
        if starts == ends:
            firsts = self._nearest_samples(starts)
            afters = list(firsts)
        elif not self.timestamps:
            firsts, afters = self._nearest_samples(starts), self._nearest_samples(ends)
        else:
            samples = self._nearest_samples([*starts, *ends])
            firsts, afters = samples[: len(starts)], samples[len(starts) :]
        if self.skips_time and self.gaps:
            for row, times in enumerate(zip(starts, ends, strict=True)):
                firsts[row], afters[row] = self._around_gaps(*times, firsts[row], afters[row])
        return firsts, afters

    def sample_range(self, start: int | None, end: int | None) -> tuple[int | None, int | None]:
        """Return the `sample_ranges` of one event."""
        [first], [after] = self.sample_ranges([start], [end])
        return first, after

    def _around_gaps(
        self, start: Nanos | None, end: Nanos | None, first: int | None, after: int | None
    ) -> tuple[int | None, int | None]:
        """Correct the nearest samples of an event that starts or ends in a gap."""
        start_gap = self.gap_at(start)
        end_gap = self.gap_at(end)
        if end is not None and end != start:  # An end just before a gap includes the last sample.
            end_gap = end_gap or self.gap_at(end + self.half_step)
        if start_gap and (end is None or end <= start_gap.end):
            return None, None
        if start_gap:
            first = start_gap.sample
        if end_gap:
            after = end_gap.sample
        return first, after

    def _nearest_samples(self, times: Sequence[Nanos | None]) -> list[int | None]:
        if self.stated_samples:
            return [None if time is None else self.stated_samples[round(time)] for time in times]
        if self.rate and self.timestamps:
            return _samples_by_timestamps(times, self.timestamps, self.rate)
        if self.rate and self.skips_time:
            return [self._sample_between_gaps(time, self.rate) for time in times]
        if self.rate and self.steady_rate:
            return _samples_by_rate(times, self.rate)
        return [None] * len(times)

    def _sample_between_gaps(self, time: Nanos | None, rate: Fraction) -> int | None:
        """Count samples from the end of the last gap before a time, and stop at the next gap."""
        if time is None:
            return None
        passed = bisect_right(self.gaps, time + self.half_step, key=lambda gap: gap.end)
        first, _, since = self.gaps[passed - 1] if passed else (0, 0, 0)
        sample = first + round(Fraction(time - since) * rate / NANOS)
        if passed < len(self.gaps):
            return min(sample, self.gaps[passed].sample - 1)
        return sample

    def time_of_sample(self, sample: int | None) -> int | None:
        """Return the time of a sample by the rate alone, as if the recording had no gaps."""
        if sample is None or not self.rate:
            return None
        return round(sample * NANOS / self.rate)

    def time_with_gaps(self, sample: int | None) -> int | None:
        """Return the time of a sample by the rate, counted from the last gap before it."""
        if sample is None or not self.rate:
            return None
        passed = bisect_right(self.gaps, sample, key=lambda gap: gap.sample)
        if not passed or not self.skips_time:
            return self.time_of_sample(sample)
        gap = self.gaps[passed - 1]
        return gap.end + round((sample - gap.sample) * NANOS / self.rate)

    def close_gaps(
        self, start: int | None, end: int | None, first: int | None, after: int | None
    ) -> tuple[int | None, int | None]:
        """Return an event's start and end in a file that has the same samples and no gaps.

        `first` and `after` are its samples. It keeps its exact length unless it spans a gap.
        An event that lies in a gap has no time in such a file.
        """
        if first is None and self.gap_at(start):
            return None, None
        if start is None or first is None:
            return start, end
        moved_start = self.time_of_sample(first) or 0
        if end is None or after is None:
            return moved_start, end
        length_in_file = self.time_of_sample(after - first) or 0
        if abs(length_in_file - (end - start)) <= (self.time_of_sample(1) or 0):
            return moved_start, moved_start + end - start
        return moved_start, max(moved_start, self.time_of_sample(after) or 0)

    def open_gaps(self, events: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        """Undo `close_gaps`, for events given as an onset and a duration in seconds."""
        from layers_map.model.timestamps import times_at  # it loads numpy

        if not (self.timestamps and self.rate):
            return list(events)
        step, per_second = float(1 / self.rate), self.timestamps.per_second
        firsts = [round(onset / step) for onset, _ in events]
        # An end goes with the last sample before it, which may be the last before a gap.
        lasts = [round((onset + duration) / step) - 1 for onset, duration in events]
        lasts = list(map(max, firsts, lasts))
        wanted = sorted({*firsts, *lasts})
        times = zip(
            wanted, times_at(self.timestamps.blocks, wanted, step * per_second), strict=True
        )
        skipped = {sample: time / per_second - sample * step for sample, time in times}
        return [
            (onset + skipped[first], duration + (skipped[last] - skipped[first]))
            for (onset, duration), first, last in zip(events, firsts, lasts, strict=True)
        ]

    def volumes(self, start: int | None, end: int | None) -> tuple[int | None, int | None]:
        """Return the first volume that an event touches, and the one after its last."""
        if start is None or not self.has_volumes:
            return None, None
        if self.volumes_end is not None and start >= self.volumes_end:
            return None, None
        if self.repetition_nanos:
            first = start // self.repetition_nanos
        else:
            first = bisect_right(self.volume_starts, start) - 1
        if end is None:
            return (first, None) if first >= 0 else (None, None)
        if self.repetition_nanos:
            after = -(-end // self.repetition_nanos)  # rounded up
        else:
            after = bisect_left(self.volume_starts, end)
        if first < 0 and after <= 0:
            return None, None
        return max(first, 0), max(after, first + 1)

    def time_of_volume(self, volume: int | None) -> int | None:
        """Return the time at which a volume starts."""
        if volume is None:
            return None
        if self.repetition_nanos:
            return volume * self.repetition_nanos
        if volume < len(self.volume_starts):
            return self.volume_starts[volume]
        return None

    def times_of(self, anchor: Anchor | None) -> tuple[int | None, int | None]:
        """Return the start and end of an anchor on this clock, whatever unit it states them in."""
        span = span_of(anchor)
        if span is None:
            return None, None
        start, end = span.start_nanos, span.ending_nanos
        if isinstance(span, TemporalSpan):
            start = _stated(start, span.start * NANOS_PER_MILLISECOND)
            end = _stated(end, span.ending * NANOS_PER_MILLISECOND)
        elif start is None:  # beside a start in nanoseconds, a lone end sample is left by an edit
            start = self.time_with_gaps(span.start_sample)
            end = _stated(end, self.time_with_gaps(span.end_sample))
        return start, end

    def to_session(self, time: int | None) -> int | None:
        """Return a time of this clock on its session's."""
        if time is None or self.offset is None:
            return None
        if not self.drift:
            return self.offset + time
        pace = BILLION + self.drift
        if pace <= 0:
            return None
        return self.offset + round(Fraction(time * BILLION, pace))

    def from_session(self, time: int | None) -> int | None:
        """Return a time of the session's clock on this one."""
        if time is None or self.offset is None:
            return None
        elapsed = time - self.offset
        if not self.drift:
            return elapsed
        return elapsed + round(Fraction(elapsed * self.drift, BILLION))

    def is_tied_to(self, other: "Clock") -> bool:
        """Return whether known offsets in one session, or in one run, lead to the other clock."""
        return self._shares_session(other) or self._goes_by_run(other)

    def move(self, times: Sequence[int | None], to: "Clock") -> list[int | None]:
        """Return times of this clock on another that it is tied to."""
        if self._goes_by_run(to):
            shift = self.start_in_run - to.start_in_run
            return [None if time is None else time + shift for time in times]
        return list(map(to.from_session, map(self.to_session, times)))

    def uncertainty_to(self, other: "Clock") -> int | None:
        """Return the worst error, in nanoseconds, that a move to the other clock adds."""
        if self.uncertainty is None or other.uncertainty is None or self._goes_by_run(other):
            return None
        return self.uncertainty + other.uncertainty

    def _shares_session(self, other: "Clock") -> bool:
        return self.session == other.session and None not in (self.offset, other.offset)

    def _goes_by_run(self, other: "Clock") -> bool:
        """Say whether starts in one run relate two clocks. They beat readings of a wall clock."""
        if self.run is None or self.run != other.run:
            return False
        is_coarse = min(self.uncertainty or 0, other.uncertainty or 0) >= NANOS
        return is_coarse or not self._shares_session(other)


UNKNOWN_CLOCK = Clock(MediaScope())


def span_of(anchor: Anchor | None) -> SignalSpan | TemporalSpan | None:
    """Return the part of an anchor that says when. A signal span wins over a temporal one."""
    if anchor is None:
        return None
    return anchor.signal_span or anchor.temporal_span


def stream_of(uri: str, medium: Media, session: Session | None) -> Stream | None:
    """Return the session's stream that names this medium, or else the one that the medium names."""
    streams = session.streams if session else []
    for stream in streams:
        if stream.media_ref == uri:
            return stream
    uuid = ref_uuid(medium.stream)
    return next((stream for stream in streams if stream.uuid.value == uuid), None)


def place_in_run(clock: Clock, medium: Media, stream: Stream, session: Session) -> Clock:
    """Return a medium's clock with its start in its run, if the source gave one.

    BIDS counts a signal's StartTime from the run's main recording. Where the runs have no known
    times in their session, no offset of a stream can hold that.
    """
    if any(_residue(medium, ("source.sync",))):  # Its offset holds its StartTime, and any edit.
        return clock
    stated = None
    if stream.stream_role != "neural":
        stated = next(_residue(medium, (".StartTime",)), None)
    for run in session.runs:
        uuids = list(map(ref_uuid, run.streams))
        if stream.uuid.value not in uuids:
            continue
        is_main = stream.uuid.value == uuids[0]
        start = 0 if is_main and stated is None else start_time_nanos(stated)
        if start is not None:
            return replace(clock, run=run.uuid.value, start_in_run=start)
    return clock


def start_time_nanos(seconds: object) -> int | None:
    """Return a StartTime of BIDS in nanoseconds, if it can count from the start of a run."""
    nanos = to_integer(seconds, 9)
    if nanos is None or abs(nanos) > MAX_START_TIME:
        return None
    return nanos


def exact_rate(medium: Media) -> Fraction | None:
    """Return a medium's rate in Hz: the source's own if that still holds, or else the typed one."""
    if not medium.signal or not medium.signal.sampling_frequency_milli_hz:
        return None
    return source_rate(medium) or Fraction(medium.signal.sampling_frequency_milli_hz, 1000)


def source_rate(medium: Media) -> Fraction | None:
    """Return the rate that is kept as residue, unless it no longer rounds to the typed one."""
    millihertz = medium.signal and medium.signal.sampling_frequency_milli_hz
    for value in _residue(medium, RATE_RESIDUE):
        rate = fraction(value)
        if rate and round(rate * 1000) == millihertz:
            return rate
    return None


def volume_times(sidecar: Mapping[str, object]) -> tuple[list[int], int | None]:
    """Return when each volume starts and when the last ends, if a sidecar lists all in order.

    A scanner's list may count from an injection, but events count from the first stored volume.
    A last volume of no stated length is taken to last as long as the one before it.
    """
    seconds = next((sidecar[key] for key in VOLUME_TIMES if key in sidecar), None)
    if not isinstance(seconds, list) or not seconds:
        return [], None
    listed = [nanos for time in seconds if (nanos := to_integer(time, 9)) is not None]
    if len(listed) < len(seconds) or listed != sorted(listed):
        return [], None
    starts = [nanos - listed[0] for nanos in listed]
    last_length = starts[-1] - starts[-2] if len(starts) > 1 else None
    stated = next((sidecar[key] for key in VOLUME_LENGTHS if key in sidecar), None)
    if isinstance(stated, list) and stated:  # PET's frames each have their own length.
        last_length = to_integer(stated[-1], 9) or last_length
    elif last_length is None:
        last_length = to_integer(stated, 9)
    return starts, starts[-1] + last_length if last_length else None


def _stated(preferred: int | None, fallback: int | None) -> int | None:
    return fallback if preferred is None else preferred


def _residue(medium: Media, endings: tuple[str, ...]) -> Iterator[object]:
    """Yield the values of the medium's features whose keys have one of these endings."""
    for key, text in features_of(medium).items():
        if key.endswith(endings):
            yield from_text(text)


def _is_continuous(medium: Media) -> bool:
    if features_of(medium).get(ESTIMATED) == UNEVEN:
        return False
    if medium.signal and medium.signal.recording_type:
        return medium.signal.recording_type == "continuous"
    return ESTIMATED not in features_of(medium)


def _gaps(medium: Media, rate: Fraction | None) -> tuple[ClockGap, ...]:
    if not rate or not medium.signal or medium.signal.recording_type != "discontinuous":
        return ()
    return place_gaps(listed_gaps(features_of(medium)), rate)


def _repetition_nanos(medium: Media) -> int | None:
    """Return the time from one volume to the next, if the volumes are a series in time."""
    if medium.volume and medium.volume.volume_kind in ("bold", "perfusion"):
        return medium.volume.repetition_time_nanos
    return None


def _listed_volumes(medium: Media) -> tuple[list[int], int | None]:
    """Return the `volume_times` of a medium whose source lists them."""
    if not medium.volume:
        return [], None
    sidecar = {}
    for key, text in features_of(medium).items():
        if key.endswith((*VOLUME_TIMES, *VOLUME_LENGTHS)):
            sidecar[key.rpartition(".")[2]] = from_text(text)
    return volume_times(sidecar)


def _samples_by_rate(times: Sequence[Any], rate: Fraction) -> list[int | None]:
    count, period = rate.numerator, rate.denominator * NANOS  # so many samples in so many ns
    common = gcd(count, period)
    count, period = count // common, period // common
    kinds = set(map(type, times))
    if kinds == {NoneType}:
        return list(times)
    if kinds == {int} and max(max(times), -min(times)) * count < 2**52:
        # The float that is nearest to such a quotient is a tie only if the quotient is one.
        products = times if count == 1 else map(mul, times, repeat(count))
        return list(map(float.__round__, map(truediv, products, repeat(period))))
    if (
        kinds == {Decimal}
        and count <= period
        and Fraction(Decimal(count) / period) * period == count
    ):
        exact = map(EXACT.multiply, times, repeat(Decimal(count) / period))
        return list(map(Decimal.__round__, exact))
    # In whole numbers, a sample is (2 * time * count + period) // (2 * period): that rounds half
    # up, and leaves no remainder exactly at a tie. Fractions would take twenty times as long.
    twice_count, twice_period = 2 * count, 2 * period
    samples: list[int | None] = []
    for time in times:
        if time is None:
            samples.append(None)
            continue
        if type(time) is int:
            sample, remainder = divmod(time * twice_count + period, twice_period)
        else:
            top, bottom = time.as_integer_ratio()
            sample, remainder = divmod(top * twice_count + period * bottom, twice_period * bottom)
        samples.append(sample if remainder else sample - sample % 2)
    if count > period:  # a record may hold the time, and yet not the sample
        return [None if s is None or abs(s) > MAX_INTEGER else s for s in samples]
    return samples


def _samples_by_timestamps(
    times: Sequence[Nanos | None], timestamps: Timestamps, rate: Fraction
) -> list[int | None]:
    from layers_map.model.timestamps import nearest_samples  # it loads numpy

    known = list({time for time in times if time is not None})
    nanos_per_unit = NANOS // timestamps.per_second
    moments = [round(time) / nanos_per_unit for time in known]
    step = float(timestamps.per_second / rate)
    sample_at = dict(zip(known, nearest_samples(timestamps.blocks, moments, step), strict=True))
    return [None if time is None else sample_at[time] for time in times]
