"""Identifiers in outside knowledge bases for what records name in words."""

from layers_map.mapping.grounding.marks import Marks, marks_of, with_marks
from layers_map.mapping.grounding.sites import Draft, Site, at, held, own_sites, sensor_sites
from layers_map.mapping.grounding.vocabulary import Vocabulary
from layers_map.mapping.wire import Wire
from layers_map.settings import Settings


class Grounder:
    """Adds identifiers to each record as it is written. Grounding twice changes nothing."""

    def __init__(self, settings: Settings) -> None:
        self._vocabulary = Vocabulary(settings.groundings)
        self._last_sensors: tuple[list[Wire], list[Site]] = [], []  # runs share their montage

    def ground(self, record: Wire) -> Wire:
        """The record with its groundings. Its parts may be shared, so it is copied, not changed."""
        before = marks_of(record)
        after: Marks = {}
        draft = Draft(record)
        for site in (*own_sites(record), *self._sensor_sites(record)):
            earlier = before.get((site.kind, site.tag), {})
            if site.words or earlier:
                refs = held(record, site)
                grounded, added = self._ground(site, refs, earlier)
                if added:
                    after.setdefault((site.kind, site.tag), {}).update(added)
                if grounded != refs:
                    draft.put(site, grounded)
        return draft.record if after == before else with_marks(draft.record, after)

    def _sensor_sites(self, record: Wire) -> list[Site]:
        if not (sensors := at(record, ("signal", "sensors"))):
            return []
        if sensors is not self._last_sensors[0]:
            self._last_sensors = sensors, sensor_sites(sensors)
        return self._last_sensors[1]

    def _ground(
        self, site: Site, refs: list[Wire], earlier: dict[str, str]
    ) -> tuple[list[Wire], dict[str, str]]:
        """A site's references, and the words that gave any of them."""
        given = [ref for ref in refs if ref["identifier"] not in earlier.values()]
        added, new = {}, {}
        for word in site.words if site.room or not given else ():
            ref = self._vocabulary.find(site.kind, word, earlier.get(word))
            if ref is None or _yields(site, ref, given):
                continue
            added[word] = ref["identifier"]
            if earlier.get(word) != ref["identifier"]:  # else it is there, or a curator removed it
                new[ref["identifier"]] = ref
        kept = [ref for ref in refs if ref in given or ref["identifier"] in added.values()]
        for ref in kept:
            new.pop(ref["identifier"], None)
        return kept + list(new.values())[: max(0, (site.room or 1) - len(kept))], added


def _yields(site: Site, ref: Wire, given: list[Wire]) -> bool:
    """Whether the source or a curator has already said what a word of this site means."""
    rivals = [own["identifier"] for own in given if own["source"] == ref["source"]]
    if ref["identifier"] in rivals:
        return site.kind != "species"  # the source's taxon is marked too, to go with its species
    return bool(rivals) and len(site.words) == 1
