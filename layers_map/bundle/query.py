"""The records of one type in an open bundle, as models: listed, found, added and removed."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from layers_map.bundle import ownership
from layers_map.bundle.pins import OBJECT, PATH
from layers_map.bundle.store import Store
from layers_map.errors import InputError, NotFoundError, did_you_mean
from layers_map.mapping.consent import label_of
from layers_map.mapping.features import features_of
from layers_map.mapping.wire import LAYER, MEDIA, PARTICIPANT, SESSION, Wire, ref_uuid

if TYPE_CHECKING:
    from layers_map.records.base import Record

Model = TypeVar("Model", bound="Record")

ENTITY = re.compile(r"(?:^|_)([a-z]+)-([^_.]+)")
SHORT_NAMES = {"sub": "subject", "ses": "session", "acquisition": "acq", "participant": "subject"}


def layer_name(head: Wire, features: Mapping[str, str]) -> str:
    """A layer's own name, or that of its table in the source. `features` are its expression's."""
    return head.get("labelSet") or features.get(OBJECT, "").rpartition("/")[2] or "events"


def layers_on(store: Store, uri: str) -> list[str]:
    """The layers of a medium or a session, with those of its session or its media."""
    record = store.get(uri)
    if record["$type"] == SESSION:
        media = filter(None, (stream.get("mediaRef") for stream in record["streams"]))
        return store.layers_of(uri) + [
            layer
            for layer in dict.fromkeys(layer for own in media for layer in store.layers_of(own))
            if store.peek(layer, "sessionRef") != uri
        ]
    found = [record.get("signal", {}).get("eventLayerRef"), *store.layers_of(uri)]
    if session := record.get("sessionRef"):
        found += [own for own in store.layers_of(session) if "mediaRefs" not in store.head(own)]
    return [layer for layer in dict.fromkeys(found) if layer in store]


def layers_named(store: Store, layers: list[str], name: str) -> list[str]:
    def own_name(head: Wire) -> str:
        expression = store.get(head["expression"]) if head["expression"] in store else {}
        return layer_name(head, features_of(expression))

    names = {uri: own_name(store.head(uri)) for uri in layers}
    if name not in names.values():
        listed = ", ".join(map(repr, dict.fromkeys(names.values()))) or "none"
        hint = did_you_mean(name, names.values()) or f" It has: {listed}."
        raise NotFoundError(f"this recording has no layer named {name!r}.{hint}")
    return [uri for uri in layers if names[uri] == name]


class Describer:
    """The names by which records are found: subject, session, task, run, path and more."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._owners: dict[str, Wire] = {}

    def _owner(self, uri: str | None) -> Wire:
        if uri is None or uri not in self._store:
            return {}
        if uri not in self._owners:
            self._owners[uri] = self._store.get(uri)
        return self._owners[uri]

    def describe(self, record: Wire) -> dict[str, str]:
        nsid = record["$type"]
        if nsid == LAYER:
            target = next(iter(record.get("mediaRefs", ())), record.get("sessionRef"))
            names = self.describe(owner) if (owner := self._owner(target)) else {}
            own = features_of(self._owner(record["expression"]))
            found = {"name": layer_name(record, own), "path": own.get(PATH)}
            return names | _known(found | {"object": own.get(OBJECT), "kind": record["kind"]})
        session = record if nsid == SESSION else self._owner(record.get("sessionRef"))
        person = next(
            iter(record.get("participantRefs") or session.get("participantRefs", ())), None
        )
        participant = record if nsid == PARTICIPANT else self._owner(person)
        found = {
            "subject": label_of(participant.get("participantId", "")),
            "session": session.get("sessionId", "").removeprefix("ses-"),
            "task": session.get("task") if nsid == SESSION else None,
        }
        return (self._medium(record, session) if nsid == MEDIA else {}) | _known(found)

    @staticmethod
    def _medium(record: Wire, session: Wire) -> dict[str, str]:
        features = features_of(record)
        folders, _, name = features.get(PATH, "").rpartition("/")
        stream = ref_uuid(record.get("stream"))
        runs: Iterator[Wire] = (
            r for r in session.get("runs", ()) if stream in map(ref_uuid, r.get("streams", ()))
        )
        found = {
            "task": next(runs, {}).get("task"),
            **{SHORT_NAMES.get(key, key): label for key, label in ENTITY.findall(name)},
            "path": features.get(PATH),
            "object": features.get(OBJECT),
            "name": features.get(OBJECT, "").rpartition("/")[2],
            "datatype": folders.rpartition("/")[2],
            "suffix": name.partition(".")[0].rpartition("_")[2],
            "kind": record["kind"],
            "modality": record.get("signal", {}).get("modality"),
        }
        return _known(found)


def _known(names: dict[str, Any]) -> dict[str, str]:
    return {name: value for name, value in names.items() if value}


def _matches(name: str, wanted: object, label: str | None) -> bool:
    if label is None or wanted is None:
        return label is wanted
    if isinstance(wanted, int):
        return label.isdecimal() and int(label) == wanted
    return label == str(wanted).removeprefix({"subject": "sub-", "session": "ses-"}.get(name, ""))


class Records(Generic[Model]):
    """Changes to the models that this hands out are saved and exported with the bundle."""

    def __init__(self, store: Store, nsid: str) -> None:
        self._store, self._nsid = store, nsid

    def __len__(self) -> int:
        return len(self._store.uris(self._nsid))

    def __iter__(self) -> Iterator[Model]:
        return (self[uri] for uri in self._store.uris(self._nsid))

    def __getitem__(self, key: str | int) -> Model:
        """A record by its URI or its position."""
        uri = self._store.uris(self._nsid)[key] if isinstance(key, int) else key
        return cast("Model", self._store.model(uri))

    def __repr__(self) -> str:
        return f"<{len(self):,} {self._nsid.rpartition('.')[2]} records>"

    def _described(self, subject: object = None) -> Iterator[tuple[str, dict[str, str]]]:
        store, describer = self._store, Describer(self._store)
        uris = store.uris(self._nsid)
        if subject is not None and self._nsid in (MEDIA, SESSION):
            # Only the records that mention the participant are parsed.
            people = Records[Any](store, PARTICIPANT)._matching({"subject": subject})
            marks = [uri.encode() for uri in people]
            uris = [
                uri
                for uri in uris
                if uri in store.models
                or b'"participantRefs"' not in (text := store.texts(uri)[0])
                or any(mark in text for mark in marks)
            ]
        for uri in uris:
            yield (
                uri,
                describer.describe(store.head(uri) if self._nsid == LAYER else store.get(uri)),
            )

    def _matching(self, wanted: dict[str, Any]) -> list[str]:
        return [
            uri
            for uri, names in self._described(wanted.get("subject"))
            if all(_matches(name, value, names.get(name)) for name, value in wanted.items())
        ]

    def where(self, **wanted: str | int | None) -> list[Model]:
        """The records with these names, such as `subject="01", task="rest"`. None means without."""
        named = {SHORT_NAMES.get(name, name): value for name, value in wanted.items()}
        return [self[uri] for uri in self._matching(named)]

    def find(self, **wanted: str | int | None) -> Model:
        """The one record with these names. A recording is preferred to the files beside it."""
        named = {SHORT_NAMES.get(name, name): value for name, value in wanted.items()}
        uris = self._matching(named)
        if len(uris) == 1:
            return self[uris[0]]
        described = dict(self._described(named.get("subject") if uris else None))
        main = [u for u in uris if described[u].get("suffix", "") == described[u].get("datatype")]
        main = main or [uri for uri in uris if described[uri].get("suffix") == "bold"]
        if len(main) == 1:
            return self[main[0]]
        query = ", ".join(f"{name}={value!r}" for name, value in wanted.items())
        if uris:
            first, second = described[uris[0]], described[uris[1]]
            apart = ", ".join(n for n in first | second if first.get(n) != second.get(n))
            raise NotFoundError(f"{len(uris)} records match {query}. Tell them apart by {apart}.")
        raise NotFoundError(f"no record matches {query}.{_hint(named, list(described.values()))}")

    def add(self, record: Model, name: str | None = None) -> Model:
        """Add a record. Its key derives from `name`: by default, its own identifier or path."""
        wire = record.to_wire()
        own = (wire.get(field) for field in ("participantId", "sessionId", "id", "title"))
        name = name or features_of(wire).get(PATH) or next(filter(None, own), None)
        if wire["$type"] != self._nsid or not name:
            raise InputError(f"this takes a {self._nsid} record, and a name if it has none")
        owners = wire.get("participantRefs", []) if self._nsid == SESSION else []
        uri = self._store.keys.uri(self._nsid, *owners, name)
        if uri in self._store:
            raise InputError(f"the bundle has a record named {name!r} already")
        self._store.put(uri, record)
        return record

    def remove(self, record: Model) -> None:
        """Remove a record, all that belongs to it, and every reference to them."""
        if record.uri not in self._store:
            raise NotFoundError("this record is not in the bundle")
        ownership.remove(self._store, [str(record.uri)])


def _hint(wanted: dict[str, Any], described: list[dict[str, str]]) -> str:
    names = {name for names in described for name in names}
    for name, value in wanted.items():
        labels = {found[name] for found in described if name in found}
        if not labels:
            return f" None has a {name}.{did_you_mean(name, names)}"
        if not any(_matches(name, value, label) for label in labels):
            return did_you_mean(str(value), labels)
    return ""
