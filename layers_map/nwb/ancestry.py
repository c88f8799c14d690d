"""What each neurodata type extends. An extension's types are looked up in the file's own schema."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from layers_map.mapping.wire import objects
from layers_map.nwb.document import EXTENDS, TYPE

CORE_NAMESPACES = frozenset({"core", "hdmf-common", "hdmf-experimental"})
# The part of the core hierarchy that the mapping tells apart.
CHILDREN = {
    "TimeSeries": "AbstractFeatureSeries AnnotationSeries DecompositionSeries ElectricalSeries "
    "ImageSeries IndexSeries IntervalSeries OptogeneticSeries PatchClampSeries RoiResponseSeries "
    "SpatialSeries",
    "ElectricalSeries": "SpikeEventSeries",
    "ImageSeries": "ImageMaskSeries OnePhotonSeries OpticalSeries TwoPhotonSeries",
    "PatchClampSeries": "CurrentClampSeries CurrentClampStimulusSeries VoltageClampSeries "
    "VoltageClampStimulusSeries",
    "CurrentClampSeries": "IZeroClampSeries",
}
PARENTS = {child: name for name, children in CHILDREN.items() for child in children.split()}


def kinds(document: Mapping[str, Any], path: str) -> tuple[str, ...]:
    """An object's type, then its ancestors."""
    own = document.get(path + TYPE)
    if not isinstance(own, str):
        return ()
    found = [own, *document.get(path + EXTENDS, ())]
    while found[-1] in PARENTS:
        found.append(PARENTS[found[-1]])
    return tuple(found)


@lru_cache(maxsize=64)
def declared_parents(schema: str) -> dict[str, str]:
    """The parent of each type that one cached schema file defines."""
    try:
        specs = list(objects(json.loads(schema)))
    except (ValueError, RecursionError):
        return {}
    pairs = (
        (spec.get(f"{word}_type_def"), spec.get(f"{word}_type_inc"))
        for spec in specs
        for word in ("neurodata", "data")
    )
    return {own: base for own, base in pairs if isinstance(own, str) and isinstance(base, str)}


def ancestors(name: str, parents: Mapping[str, str]) -> list[str]:
    found = [name]
    while (base := parents.get(found[-1])) and base not in found:
        found.append(base)
    return found[1:]
