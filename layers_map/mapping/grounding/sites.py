"""Where a record names something in words, and where its identifier belongs."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from layers_map.mapping.conversions import given
from layers_map.mapping.features import from_text
from layers_map.mapping.wire import COLLECTION, MEDIA, PARTICIPANT, SESSION, Wire

Path = tuple[str | int, ...]

SPECIES_KEYS = ("nwb.species", "bids:participants.tsv#species")
STRAIN_KEYS = ("nwb.strain", "bids:participants.tsv#strain")
INSTITUTION_KEYS = ("nwb.institution", "source.institution")
PRESENTATION_KEYS = ("bids:events.json#StimulusPresentation",)
# Columns of an electrodes table, in lower case. The first that a sensor has is its anatomy.
ANATOMY_KEYS = (
    *("location", "anatomical_location", "anatomical_label", "anatomy", "anat"),
    *("brain_region", "brain_area", "region", "structure", "destrieux_label_text"),
)
DEVICE_PATHS = (("signal", "device"), ("volume", "device"), ("image", "captureDevice"))


class Site(NamedTuple):
    kind: str
    words: tuple[str, ...]
    path: Path  # of the reference, or of a list of them
    room: int = 0  # in that list; 0 for a single reference
    tag: str = ""  # tells a sensor from the others of its record


def at(record: Any, path: Path) -> Any:
    for step in path:
        record = record.get(step) if isinstance(step, str) else record[step]
        if record is None:
            break
    return record


def _words(*texts: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(given, texts))))


def _feature(owner: Wire, keys: tuple[str, ...]) -> Any:
    entries = owner["features"]["entries"] if "features" in owner else ()
    return next((from_text(entry["value"]) for entry in entries if entry["key"] in keys), None)


def _word(owner: Wire, keys: tuple[str, ...]) -> tuple[str, ...]:
    """A participant may have a row for each visit: they count only where they agree."""
    value = _feature(owner, keys)
    words = _words(*value) if isinstance(value, list) else _words(value)
    return words if len(words) == 1 else ()


def sensor_sites(sensors: list[Wire]) -> list[Site]:
    found = []
    for index, sensor in enumerate(sensors):
        entries = sensor["features"]["entries"] if "features" in sensor else ()
        named = {key: e["value"] for e in entries if (key := e["key"].lower()) in ANATOMY_KEYS}
        if named or "anatomyRef" in sensor:
            words = _words(*map(named.get, ANATOMY_KEYS))[:1]
            path = ("signal", "sensors", index, "anatomyRef")
            found.append(Site("anatomy", words, path, tag=sensor["uuid"]["value"][-8:]))
    return found


def _participant(record: Wire) -> Iterator[Site]:
    slug = record.get("species", "")
    binomial = _words(slug.replace("-", " ").capitalize())
    species = _word(record, SPECIES_KEYS) if slug == "custom" else binomial
    yield Site("species", species, ("knowledgeRefs",), 16)
    yield Site("strain", _word(record, STRAIN_KEYS), ("strainRef",))


def _device(device: Wire, path: Path) -> Iterator[Site]:
    yield Site("manufacturer", _words(device.get("manufacturerName")), (*path, "manufacturerRef"))
    yield Site("product", _words(device.get("model")), (*path, "productRef"))


def _session(record: Wire) -> Iterator[Site]:
    tasks = _words(record.get("task"), *(run.get("task") for run in record.get("runs", ())))
    yield Site("task", tasks, ("knowledgeRefs",), 32)
    yield Site("institution", _word(record, INSTITUTION_KEYS), ("siteRef",))
    for index, device in enumerate(record.get("devices", ())):
        yield from _device(device, ("devices", index))


def _provenance(record: Wire) -> Iterator[Site]:
    for index, grant in enumerate(at(record, ("reproducibility", "funding")) or ()):
        words = _words(grant.get("title"), grant.get("awardId"))[:1]
        yield Site("funder", words, ("reproducibility", "funding", index, "funderRef"))
    for path in (("ethicsApprovals",), ("reproducibility", "ethicsApprovals")):
        for index, approval in enumerate(at(record, path) or ()):
            yield Site("ethics", _words(approval.get("protocolId")), (*path, index, "bodyRef"))
    stated = _feature(record, PRESENTATION_KEYS)
    stated = stated if isinstance(stated, dict) else {}
    rrid = given(stated.get("SoftwareRRID"))
    words = _words(rrid and f"RRID:{rrid.removeprefix('RRID:')}", stated.get("SoftwareName"))[:1]
    yield Site("software", words, ("reproducibility", "softwareRefs"), 32)


def own_sites(record: Wire) -> Iterator[Site]:
    """All but those of the sensors."""
    nsid = record["$type"]
    if nsid == PARTICIPANT:
        yield from _participant(record)
    if nsid == SESSION:
        yield from _session(record)
    if nsid in (SESSION, COLLECTION):
        yield from _provenance(record)
    for path in DEVICE_PATHS if nsid == MEDIA else ():
        if device := at(record, path):
            yield from _device(device, path)
    for index, licence in enumerate(at(record, ("licensing", "licenses")) or ()):
        if "name" in licence:
            yield Site("license", _words(licence["name"]), ("licensing", "licenses", index, "spdx"))


def sites(record: Wire) -> list[Site]:
    return [*own_sites(record), *sensor_sites(at(record, ("signal", "sensors")) or [])]


def held(record: Wire, site: Site) -> list[Wire]:
    """The references at a site."""
    value = at(record, site.path)
    if site.kind == "license":
        return [] if value == "custom" else [{"source": "spdx", "identifier": value}]
    return (value or []) if site.room else [value] if value else []


class Draft:
    """A record under change. Only the objects on the way to a change are copied."""

    def __init__(self, record: Wire) -> None:
        self.record = record
        self._own: set[int] = set()

    def _copy(self, node: Any) -> Any:
        if id(node) not in self._own:
            node = node.copy()
            self._own.add(id(node))
        return node

    def put(self, site: Site, refs: list[Wire]) -> None:
        value: Any = refs if site.room else next(iter(refs), None)
        if site.kind == "license":
            value = value["identifier"] if value else "custom"
        node = self.record = self._copy(self.record)
        *way, last = site.path
        for step in way:
            node[step] = self._copy(at(node, (step,)) or {})
            node = node[step]
        if value:
            node[last] = value
        else:
            node.pop(last, None)
            if not node and len(way) == 1:
                del self.record[str(way[0])]
