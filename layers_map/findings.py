"""What was withheld, rounded, assumed, skipped or is wrong, each with a code and a fix."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import msgspec

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
PLACES_KEPT = 5
FURTHER_PLACES_KEPT = 10_000
LISTED_ELSEWHERE = "withheld"  # This code needs no further places: `private/withheld` has them.


class Code(msgspec.Struct, frozen=True):
    """A kind of finding. Each package lists its own in a module named `codes`."""

    id: str
    severity: Severity
    meaning: str
    fix: str


@dataclass
class Finding:
    """Equal findings, counted, with the first few places where they stand."""

    code: str
    severity: Severity
    message: str
    fix: str
    count: int = 0
    places: list[str] = field(default_factory=list)
    # Only the report shows these.
    further_places: list[str] = field(default_factory=list, repr=False, compare=False)

    @property
    def needs_nothing(self) -> bool:
        """Whether the fix says that nothing is to be done, or for a note, mostly nothing."""
        if self.severity == "note":
            return self.fix.startswith("Nothing")
        return self.severity == "warning" and self.fix.startswith(("Nothing:", "Nothing."))

    def __str__(self) -> str:
        more = f" and {self.count - 1:,} more" if self.count > 1 else ""
        place = f" ({self.places[0]}{more})" if self.places else ""
        return f"{self.severity} {self.code}: {self.message}{place}"


class Findings:
    """A counted set of findings, iterated worst first."""

    def __init__(self, findings: Iterable[Finding] = ()) -> None:
        self._by_kind: dict[tuple[str, str], Finding] = {}
        self._places: dict[tuple[str, str], set[str]] = {}  # all that each finding has
        self.update(findings)

    def add(self, code: Code, place: str, detail: str = "", count: int = 1) -> None:
        """Count one finding. `detail` is shown in reports, so it never holds a withheld value."""
        message = f"{code.meaning}: {detail}" if detail else code.meaning
        known = self._by_kind.get((code.id, message))
        if known:
            known.count += count
            self._add_places(known, (place,))
        else:
            self._count(Finding(code.id, code.severity, message, code.fix, count, [place]))

    def update(self, findings: Iterable[Finding]) -> None:
        """Count these findings too."""
        # Their order does not count, and sorting them for each unit of an import would be slow.
        unsorted = findings._by_kind.values() if isinstance(findings, Findings) else findings
        for finding in unsorted:
            self._count(finding)

    def _count(self, new: Finding) -> None:
        kind = (new.code, new.message)
        known = self._by_kind.get(kind)
        if known is None:
            known = self._by_kind[kind] = Finding(new.code, new.severity, new.message, new.fix)
            self._places[kind] = set()
        known.count += new.count
        self._add_places(known, new.places)
        if new.further_places:
            self._add_places(known, new.further_places)

    def _add_places(self, finding: Finding, places: Iterable[str]) -> None:
        """Give a finding each place that it does not have, for as long as it has room."""
        known = self._places[finding.code, finding.message]
        room = PLACES_KEPT + (0 if finding.code == LISTED_ELSEWHERE else FURTHER_PLACES_KEPT)
        for place in places:
            if len(known) >= room:
                return
            if place and place not in known:
                listed = finding.places if len(known) < PLACES_KEPT else finding.further_places
                listed.append(place)
                known.add(place)

    def __iter__(self) -> Iterator[Finding]:
        def rank(finding: Finding) -> tuple[int, str, str]:
            return SEVERITIES.index(finding.severity), finding.code, finding.message

        return iter(sorted(self._by_kind.values(), key=rank))

    def __len__(self) -> int:
        return len(self._by_kind)

    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "no findings"

    def failed(self, *, strict: bool = False) -> bool:
        """Return whether there is an error or, when strict, a warning."""
        failing = ("error", "warning") if strict else ("error",)
        return any(finding.severity in failing for finding in self._by_kind.values())

    def to_json(self, *, further_places: bool = False) -> list[dict[str, Any]]:
        """Return the findings as JSON, each with its first few places or with all that it has."""
        listed = []
        for finding in self:
            fields = vars(finding) | {"places": list(finding.places)}
            if not (further_places and finding.further_places):
                del fields["further_places"]
            listed.append(fields)
        return listed

    @classmethod
    def from_json(cls, findings: Any) -> Self:
        """Read what `to_json` gave, and raise a ValueError for anything else."""
        return cls(msgspec.convert(findings, list[Finding]))
