"""The contents, the demographics and the coverage grid."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from statistics import median, mode
from typing import NamedTuple

from layers_map.mapping.wire import Wire
from layers_map.report.scales import duration, natural, round_step, size
from layers_map.report.survey import Recording

ROWS_BEFORE_GROUPING = 40
MOST_COLUMNS = 120
MOST_CELLS = 25_000
TRAITS = {"Species": "species", "Sex": "sex", "Gender": "gender", "Handedness": "handedness"}
CONSENT = ("status", "scope", "identifiability")


def _range(numbers: Iterable[float | None]) -> str:
    known = sorted({number for number in numbers if number})
    ends = dict.fromkeys(f"{number:,.7g}" for number in known[:1] + known[-1:])
    return " to ".join(ends)


def _content(own: list[Recording]) -> dict[str, str]:
    timed = [one.seconds for one in own if one.seconds]
    share = f" in {len(timed):,} of them" if len(timed) < len(own) else ""
    return {
        "Modality": own[0].modality,
        "Media": f"{len(own):,}",
        "Participants": f"{len({uri for one in own for uri in one.participants}):,}",
        "Duration": duration(sum(timed)) + share if timed else "",
        "Size": size(sum(one.size for one in own)),
        "Rate (Hz)": _range(one.rate for one in own),
        "Channels": _range(one.channels for one in own),
        "Repetition time (s)": _range(one.repetition for one in own),
        "Volumes": _range(one.volumes for one in own),
    }


def contents(recordings: list[Recording]) -> list[dict[str, str]]:
    """A row for each modality, with the columns that any of them fills."""
    groups: dict[str, list[Recording]] = defaultdict(list)
    for recording in recordings:
        groups[recording.modality].append(recording)
    rows = [_content(own) for own in sorted(groups.values(), key=len, reverse=True)]
    return [{key: row[key] for key in row if any(one[key] for one in rows)} for row in rows]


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
    summary = f"{summary} {unit}." if high else "Under a month."
    if len(aged) < len(people):
        summary += f" Known for {len(aged):,} of {len(people):,}."
    if capped := sum(bool(person.get("ageIsCapped")) for person in aged):
        summary += f" Ages above the cap are shown at it ({capped:,})."
    return Ages(unit, bins, step, summary)


def _trait(person: Wire, field: str) -> str | None:
    value: str | None = person.get(field)
    if field == "species":
        taxa = (r for r in person.get("knowledgeRefs", ()) if r["source"] == "ncbi-taxonomy")
        name = value and value.replace("-", " ").capitalize()
        return next((ref["label"] for ref in taxa if "label" in ref), name)
    if field == "handedness" and not value and "handednessScore" in person:
        return "given as a score"
    return value


def traits(people: list[Wire]) -> dict[str, list[tuple[str, int]]]:
    """For each trait that anyone has, how many have each value."""
    values = {title: [_trait(p, field) for p in people] for title, field in TRAITS.items()}
    values["Consent, scope and identifiability"] = [
        ", ".join(dict.fromkeys(p.get("consent", {}).get(axis, "not-reported") for axis in CONSENT))
        for p in people
    ]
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
