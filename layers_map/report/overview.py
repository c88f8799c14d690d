"""The contents, the demographics and the coverage grid."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median, mode
from typing import NamedTuple

from layers_map.mapping.wire import Wire
from layers_map.report.scales import natural, round_step
from layers_map.report.survey import Recording

ROWS_BEFORE_GROUPING = 40
MOST_COLUMNS = 120
MOST_CELLS = 25_000
TRAITS = {"Species": "species", "Sex": "sex", "Gender": "gender", "Handedness": "handedness"}
CONSENT = {"Consent": "status", "Scope": "scope", "Identifiability": "identifiability"}


class Content(NamedTuple):
    modality: str
    media: int
    participants: int
    seconds: float | None
    timed: int  # how many of the media state a duration
    size: int
    rates: str
    channels: str


def _range(numbers: Iterable[float | None]) -> str:
    known = sorted({number for number in numbers if number})
    ends = dict.fromkeys(f"{number:,.7g}" for number in known[:1] + known[-1:])
    return " to ".join(ends)


def contents(recordings: list[Recording]) -> list[Content]:
    groups: dict[str, list[Recording]] = defaultdict(list)
    for recording in recordings:
        groups[recording.modality].append(recording)
    return [
        Content(
            modality,
            len(own),
            len({uri for one in own for uri in one.participants}),
            sum(one.seconds or 0 for one in own) or None,
            sum(one.seconds is not None for one in own),
            sum(one.size for one in own),
            _range(one.rate for one in own),
            _range(one.channels for one in own),
        )
        for modality, own in sorted(groups.items(), key=lambda group: -len(group[1]))
    ]


class Ages(NamedTuple):
    unit: str
    bins: list[tuple[int, int]]  # each one's first age, and its count
    step: int
    summary: str


def ages(people: list[Wire]) -> Ages | None:
    """Of those whose age counts from birth."""
    aged = [p for p in people if "ageMonths" in p and p.get("ageReference", "birth") == "birth"]
    if not aged:
        return None
    months = [person["ageMonths"] for person in aged]
    unit, per = ("years", 12) if max(months) >= 48 else ("months", 1)
    whole = [count // per for count in months]
    low, high = min(whole), max(whole)
    step = round(round_step(max(1, (high - low) / 20)))
    counts = Counter(age // step * step for age in whole)
    bins = [(first, counts[first]) for first in range(low // step * step, high + 1, step)]
    summary = f"Median {median(whole):g}, from {low} to {high}" if high > low else f"All {low}"
    summary += f" {unit}; known for {len(aged):,} of {len(people):,}."
    if capped := sum(bool(person.get("ageIsCapped")) for person in aged):
        summary += f" Ages above the cap are shown at it ({capped:,})."
    return Ages(unit, bins, step, summary)


def _trait(person: Wire, field: str) -> str | None:
    value: str | None = person.get(field)
    if field == "species":
        taxa = (r for r in person.get("knowledgeRefs", ()) if r["source"] == "ncbi-taxonomy")
        return next(taxa, {}).get("label") or value
    if field == "handedness" and not value and "handednessScore" in person:
        return "given as a score"
    return value


def traits(people: list[Wire]) -> dict[str, list[tuple[str, int]]]:
    """For each trait that anyone has, how many have each value."""
    values = {title: [_trait(p, field) for p in people] for title, field in TRAITS.items()}
    values |= {t: [p.get("consent", {}).get(field) for p in people] for t, field in CONSENT.items()}
    return {
        title: Counter(value or "unknown" for value in own).most_common(12)
        for title, own in values.items()
        if any(own)
    }


class Coverage(NamedTuple):
    columns: list[tuple[str, str]]  # task and modality
    usual: list[int]  # each column's commonest count, among those who have any
    rows: list[tuple[list[str], tuple[int, ...]]]  # participants, and their counts of media
    left_out: str


def coverage(people: Mapping[str, Wire], recordings: list[Recording]) -> Coverage | None:
    """In a large dataset, participants with equal counts share a row."""
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for recording in recordings:
        for uri in filter(people.__contains__, recording.participants):
            counts[recording.task, recording.modality][uri] += 1
    if not counts:
        return None
    commonest = sorted(counts, key=lambda column: -len(counts[column]))[:MOST_COLUMNS]
    columns = sorted(commonest, key=lambda column: (not column[0], natural(column[0]), column[1]))
    named = sorted(people, key=lambda uri: natural(people[uri]["participantId"]))
    rows = [([people[u]["participantId"]], tuple(counts[c][u] for c in columns)) for u in named]
    if len(rows) > ROWS_BEFORE_GROUPING:
        alike: dict[tuple[int, ...], list[str]] = defaultdict(list)
        for names, cells in rows:
            alike[cells] += names
        rows = sorted(((names, cells) for cells, names in alike.items()), key=lambda r: -len(r[0]))
    room = MOST_CELLS // len(columns)
    cut = {"columns": len(counts) - len(columns), "rows": len(rows) - room}
    left_out = " and ".join(f"{count:,} {what}" for what, count in cut.items() if count > 0)
    return Coverage(columns, [mode(counts[c].values()) for c in columns], rows[:room], left_out)
