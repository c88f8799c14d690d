"""Dates and times of day. The machine's own time zone is never used."""

import re
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

from layers_map.mapping.units import NANOS
from layers_map.mapping.wire import Wire

EPOCH = datetime(1970, 1, 1)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
DATES = (
    r"(?P<y>\d{4})(?P<mark>[-/.]?)(?P<m>\d\d)(?P=mark)(?P<d>\d\d)",
    r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
    r"(?P<d>\d\d?)\.(?P<m>\d\d?)\.(?P<y>\d{4})",
    r"(?P<d>\d\d?)[-/](?P<m>\d\d?)[-/](?P<y>\d{4})(?P<either>)",
    r"(?P<d>\d\d?)[- ](?P<m>[a-z]{3})[a-z]*\.?[- ](?P<y>\d{4})",
    r"(?P<m>[a-z]{3})[a-z]*\.? (?P<d>\d\d?),? (?P<y>\d{4})",
)
TIME = (
    r"(?:(?:T|,? +)(?P<H>\d\d?):?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:[.,](?P<f>\d{1,18}))?)?"
    r" ?(?P<noon>[ap]m)? ?(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d(?::\d\d)?)?)?)?"
)
ZONE_FEATURE = "startedAt.zone"
PRECISION_FEATURE = "startedAt.coarsened"
YEAR_ONLY = "-01-01T00:00:00Z"  # what follows the year in a coarsened start


class Moment(NamedTuple):
    wall: int  # nanoseconds since 1970 on the clock that was read
    offset: int | None  # that clock's seconds east of UTC, when known
    precision: int  # nanoseconds: the step of the last digit written

    @property
    def instant(self) -> int:
        """Nanoseconds since 1970; comparable between moments that both have a zone, or neither."""
        return self.wall - (self.offset or 0) * NANOS

    @property
    def has_time(self) -> bool:
        return self.precision < 86_400 * NANOS

    @property
    def digits(self) -> int:
        return max(0, 10 - len(str(self.precision)))

    def to_datetime(self) -> datetime:
        zone = None if self.offset is None else timezone(timedelta(seconds=self.offset))
        return (EPOCH + timedelta(microseconds=self.wall // 1000)).replace(tzinfo=zone)

    def in_zone(self, name: str | None) -> "Moment":
        """The same reading of the clock, in the named zone if it states none of its own."""
        if name is None or self.offset is not None:
            return self
        from zoneinfo import ZoneInfo

        offset = ZoneInfo(name).utcoffset(self.to_datetime()) or timedelta()
        return self._replace(offset=int(offset.total_seconds()))

    def wall_text(self, digits: int) -> str:
        fraction = f".{self.wall % NANOS:09d}"[: digits + 1] if digits else ""
        return self.to_datetime().replace(tzinfo=None).isoformat(timespec="seconds") + fraction

    def to_text(self) -> str:
        """A legal ATProto datetime. Without a zone, the clock's reading is labelled UTC."""
        if not self.offset or self.offset % 60:
            return self._replace(wall=self.instant).wall_text(self.digits) + "Z"
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        sign = "-" if self.offset < 0 else "+"
        return f"{self.wall_text(self.digits)}{sign}{hours:02d}:{minutes:02d}"


def parse_moment(text: str) -> Moment | None:
    """A date, perhaps with a time and a zone. None if it is none, or could be either of two."""
    found = (re.fullmatch(date + TIME, text.strip(), re.IGNORECASE | re.ASCII) for date in DATES)
    if (match := next(filter(None, found), None)) is None:
        return None
    try:
        return _moment(match.groupdict())
    except (ValueError, OverflowError):
        return None


def _moment(part: dict[str, str]) -> Moment | None:
    day = int(part["d"])
    month = int(part["m"]) if part["m"].isdigit() else MONTHS.index(part["m"].lower()) + 1
    if "either" in part and month != day and day <= 12:
        if month <= 12:
            return None
        day, month = month, day
    hour = int(part["H"] or 0)
    if part["noon"]:
        hour = hour % 12 + (12 if part["noon"].lower() == "pm" else 0)
    clock = datetime(int(part["y"]), month, day, hour, int(part["M"] or 0), int(part["S"] or 0))
    fraction = (part["f"] or "")[:9]
    wall = (clock - EPOCH) // timedelta(seconds=1) * NANOS + int(fraction.ljust(9, "0"))
    step = 10 ** (9 - len(fraction)) * (1 if part["S"] else 60 if part["M"] else 86_400)
    offset = None
    if zone := part["zone"]:
        aware = datetime.fromisoformat(clock.isoformat() + ("Z" if zone[0].isalpha() else zone))
        aware.astimezone(UTC)  # overflows at the ends of the calendar
        offset = int((aware.utcoffset() or timedelta()).total_seconds())
    return Moment(wall, offset, step)


def started_at(moment: Moment, *, coarsen: bool) -> tuple[str, dict[str, str]]:
    """A session's `startedAt`, and the features that say how far to trust it."""
    if coarsen:
        return f"{moment.to_datetime().year:04d}{YEAR_ONLY}", {PRECISION_FEATURE: "year"}
    marks = {ZONE_FEATURE: "unknown"} if moment.offset is None else {}
    return moment.to_text(), marks | ({} if moment.has_time else {PRECISION_FEATURE: "day"})


def session_start(session: Wire, features: dict[str, str]) -> Moment | None:
    """The start that `started_at` wrote: without a zone if it had none."""
    moment = parse_moment(session.get("startedAt", ""))
    if moment and features.get(ZONE_FEATURE) == "unknown" and not moment.offset:
        return moment._replace(offset=None)
    return moment
