"""Withdrawals, which outlast every import, pull and save into a bundle.

A bundle remembers a withdrawal in two places. Its collection holds the withdrawn record's key, and
nothing else, so that the key is published and reaches every other copy. `private/` holds what
recognises the same person when an import gives them another key.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from layers_map.bundle.pins import FIRST_FILE, PATH, digest_of
from layers_map.bundle.private import Withdrawal
from layers_map.errors import InputError, NotFoundError, did_you_mean, first_few
from layers_map.mapping.features import features_of
from layers_map.model.keys import key_of, nsid_of
from layers_map.privacy.consent import (
    Ending,
    is_withdrawn,
    overrides,
    remember_withdrawn_keys,
    withdrawn_keys_in,
    without_ending,
)
from layers_map.privacy.pseudonyms import label_of
from layers_map.structs import Collection, Media, Participant, Session

if TYPE_CHECKING:
    from layers_map.bundle.store import Store
    from layers_map.settings import Settings


class _People:
    """A bundle's participants and sessions, by each thing that a withdrawal knows them by."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @cached_property
    def records(self) -> dict[str, Participant | Session]:
        return {**dict(self._store.each(Participant)), **dict(self._store.each(Session))}

    @cached_property
    def _source_labels(self) -> dict[str, str]:
        """The source's label of each participant whom the settings renamed, by the new one."""
        return {label_of(new): old for old, new in self._store.source.renamed.items()}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {key_of(uri): uri for uri in self.records}

    @cached_property
    def _by_name(self) -> dict[tuple[str, str | None], list[str]]:
        by_name = defaultdict(list)
        for uri in self.records:
            if participant := self.participant_name(uri):
                by_name[label_of(participant), self.session_id(uri)].append(uri)
        return by_name

    def participant_name(self, uri: str) -> str | None:
        """Return the source's name for a participant, or for the participant of a session."""
        record = self.records[uri]
        if isinstance(record, Session):
            people = [ref for ref in record.participant_refs if ref in self.records]
            return self.participant_name(people[0]) if people else None
        # The folder still has the label of the import after participantId was edited.
        folder = features_of(record).get(PATH, "").rpartition("/")[2]
        name = folder or record.participant_id
        return self._source_labels.get(label_of(name), name)

    def session_id(self, uri: str) -> str | None:
        record = self.records[uri]
        return record.session_id if isinstance(record, Session) else None

    @cached_property
    def recordings(self) -> dict[str, set[str]]:
        """The keys and digests of the media that are one record's, and none of its peers'."""
        by_owner: dict[str, set[str]] = defaultdict(set)
        for uri in self._store.uris(Media.NSID):
            medium = self._store.medium_head(uri)
            marks = {key_of(uri)}
            if digest := digest_of(medium, self._store.source.pins):
                marks.add(digest)
            for owner in (*medium.participant_refs, medium.session_ref):
                if owner in self.records:
                    by_owner[owner] |= marks
        uses = Counter((nsid_of(uri), mark) for uri, marks in by_owner.items() for mark in marks)
        for uri, marks in by_owner.items():
            marks -= {mark for mark in marks if uses[nsid_of(uri), mark] > 1}
        return by_owner

    def keys_of(self, uri: str) -> list[str]:
        """Return a record's key, and those that a session would have without its first files.

        A session's key derives from its first file's name, and that file may leave the source.
        """
        record = self.records[uri]
        keys = [key_of(uri)]
        for stream in record.streams if isinstance(record, Session) else ():
            features = features_of(self._store.lookup(Media, stream.media_ref) or Media())
            if FIRST_FILE in features and PATH in features:
                keys.append(key_of(self._store.keys.uri(Session.NSID, features[PATH])))
        return keys

    def withdrawal_of(self, uri: str, ending: Ending) -> Withdrawal:
        """Return a withdrawal that knows this participant or session in every way."""
        recordings = sorted(self.recordings.get(uri, ()))
        participant, session = self.participant_name(uri), self.session_id(uri)
        return Withdrawal(self.keys_of(uri), ending, participant, session, recordings)

    def meant_by(self, withdrawal: Withdrawal) -> list[str]:
        """Return the records that a withdrawal is about: by key, by name and by their data.

        A key or a name alone may mislead, as files of one year are told apart by their order.
        """
        uris = [self._by_key[key] for key in withdrawal.keys if key in self._by_key]
        if withdrawal.participant:
            uris += self._by_name.get((label_of(withdrawal.participant), withdrawal.session), ())
        if not withdrawal.recordings:
            return list(dict.fromkeys(uris))
        kind = Session if withdrawal.session else Participant
        for uri, marks in self.recordings.items():
            if nsid_of(uri) == kind.NSID and not marks.isdisjoint(withdrawal.recordings):
                uris.append(uri)
        return list(dict.fromkeys(uris))


def withdrawals_in(store: Store) -> list[Withdrawal]:
    """Return every withdrawal that a bundle remembers, and those that its consents state now."""
    return _withdrawals_of(store, _People(store))


def _withdrawals_of(store: Store, people: _People) -> list[Withdrawal]:
    withdrawals = list(store.withdrawals)
    noted_keys = _keys_of(withdrawals)
    withdrawn = store.withdrawn_people()
    for uri in withdrawn:
        if key_of(uri) in noted_keys:
            continue
        record = people.records[uri]
        if isinstance(record, Session) and any(ref in withdrawn for ref in record.participant_refs):
            continue  # the participant's withdrawal covers it
        ending = Ending.of(record.consent) if is_withdrawn(record.consent) else Ending()
        withdrawals.append(people.withdrawal_of(uri, ending))
    return withdrawals + known_by_key(store.withdrawn_keys() - _keys_of(withdrawals))


def known_by_key(keys: Iterable[str]) -> list[Withdrawal]:
    """Return the withdrawals that a collection remembers, of which nothing but a key is known."""
    return [Withdrawal([key], Ending()) for key in sorted(keys)]


def present_key(store: Store, key: str) -> str:
    """Return the key that a record has in this bundle, given that or its key in release 0.1.0."""
    dataset, _, rest = key.partition(".")
    if dataset == store.source.former_dataset:
        key = f"{store.keys.dataset}.{rest}"
    return store.source.former_keys.get(key, key)


def _keys_of(withdrawals: Iterable[Withdrawal]) -> set[str]:
    return {key for withdrawal in withdrawals for key in withdrawal.keys}


def _remember(store: Store, withdrawals: list[Withdrawal]) -> None:
    """Make these the withdrawals that the bundle remembers."""
    store.withdrawals = withdrawals
    collection = store.lookup(Collection, store.root)
    if store.root and collection and withdrawn_keys_in(collection) != _keys_of(withdrawals):
        remember_withdrawn_keys(collection, _keys_of(withdrawals))
        store.write(store.root, collection)


def remember_withdrawals(store: Store) -> None:
    """Note the withdrawals that the consents state, so that they outlast their records."""
    _remember(store, withdrawals_in(store))


def withdraw(store: Store, withdrawals: Iterable[Withdrawal]) -> list[str]:
    """Apply withdrawals from elsewhere to a bundle, and return the URIs whose consent changed."""
    arriving = list(map(copy, withdrawals))
    for withdrawal in arriving:  # A former key would let a guess of a start be confirmed.
        withdrawal.keys = [present_key(store, key) for key in withdrawal.keys]
    if not arriving:
        return []
    people = _People(store)
    known = _withdrawals_of(store, people)
    changed = []
    for withdrawal in arriving:
        uris = people.meant_by(withdrawal)
        for uri in uris:
            record = people.records[uri]
            if not is_withdrawn(record.consent):
                record.consent = withdrawal.ending.applied_to(record.consent)
                store.write(uri, record)
                changed.append(uri)
        keys = set(withdrawal.keys).union(*map(people.keys_of, uris))
        if uris and not withdrawal.participant:
            withdrawal = people.withdrawal_of(uris[0], withdrawal.ending)
        known = _with_withdrawal(known, withdrawal, keys)
    _remember(store, known)
    return changed


def _with_withdrawal(known: list[Withdrawal], new: Withdrawal, keys: set[str]) -> list[Withdrawal]:
    """Add a withdrawal that covers these keys. Several notes on one person become one."""
    same = [withdrawal for withdrawal in known if not keys.isdisjoint(withdrawal.keys)]
    others = [withdrawal for withdrawal in known if keys.isdisjoint(withdrawal.keys)]
    named = (withdrawal for withdrawal in same if withdrawal.participant)
    merged = copy(next(named, new))
    merged.keys = sorted(keys | _keys_of(same))
    return [*others, merged]


def adopt_saved_withdrawals(store: Store) -> None:
    """Apply the withdrawals that somebody saved in a bundle's folder after it was opened.

    Whatever leaves an open bundle calls this first, so that a stale one exposes nobody.
    """
    # A folder that is gone, or is being edited, has no withdrawal to give.
    with suppress(InputError, OSError):
        if store.changed_on_disk():
            withdraw(store, withdrawals_in(type(store)(store.path)))


def advice_on_withdrawals(store: Store) -> str:
    """Return a sentence to follow any advice to make a new bundle, which would not know them."""
    names = set()
    for withdrawal in withdrawals_in(store):
        if withdrawal.session:
            names.add(f"the session {withdrawal.session} of {withdrawal.participant or 'nobody'}")
        elif withdrawal.participant:
            names.add(withdrawal.participant)
    if not names:
        return ""
    return f" A new bundle must withdraw {', '.join(sorted(names))} too, if its source has them."


def with_withdrawals(settings: Settings, withdrawals: Iterable[Withdrawal]) -> Settings:
    """Return settings under which an import treats these participants as withdrawn."""
    participants = dict(settings.participants)
    for withdrawal in withdrawals:
        if withdrawal.participant is None or withdrawal.session is not None:
            continue
        from layers_map.settings import ConsentSettings, ParticipantSettings

        given = overrides(settings, withdrawal.participant) or ParticipantSettings()
        consent = (given.consent or ConsentSettings()).model_copy(
            update=withdrawal.ending.as_settings()
        )
        label = label_of(withdrawal.participant)
        participants.pop(label, None)
        participants[f"sub-{label}"] = given.model_copy(update={"consent": consent})
    if participants == settings.participants:
        return settings
    return settings.model_copy(update={"participants": participants})


def check_none_lifted(store: Store) -> None:
    """Refuse a bundle in which an edit gives consent to somebody who is remembered as withdrawn."""
    people = _People(store)
    lifted = []
    for uri in store.withdrawn_people():
        record = people.records[uri]
        if not is_withdrawn(record.consent):
            lifted.append(
                record.session_id if isinstance(record, Session) else record.participant_id
            )
    if lifted:
        raise InputError(
            f"{first_few(lifted)} withdrew, and an edit of the consent does not lift that. Set its "
            "status back to withdrawn or, if consent was given again, reinstate them by name"
        )


def lift(store: Store, name: str) -> set[str]:
    """Lift any withdrawal of one participant and of their sessions, and return all their keys.

    `name` is the participant's id, in the bundle or in the source, or their record's key.
    """
    people = _People(store)
    labels = _source_labels_for(people, name)
    uris = [uri for uri in people.records if label_of(people.participant_name(uri) or "") in labels]
    keys = {name, *map(key_of, uris)}
    lifted, remaining = [], []
    for withdrawal in withdrawals_in(store):
        is_named = label_of(withdrawal.participant or "") in labels
        if is_named or not keys.isdisjoint(withdrawal.keys):
            lifted.append(withdrawal)
        else:
            remaining.append(withdrawal)
    if not uris and not lifted:
        hint = did_you_mean(name, filter(None, (other.participant for other in remaining)))
        raise NotFoundError(f"the bundle has no participant {name!r}.{hint}")
    for uri in uris:
        record = people.records[uri]
        if is_withdrawn(record.consent):
            record.consent = without_ending(record.consent)
            store.write(uri, record)
            # A new dictionary, because views of a store share the old one.
            store.source = copy(store.source)
            store.source.reinstated = sorted({*store.source.reinstated, key_of(uri)})
    _remember(store, remaining)
    return keys | _keys_of(lifted)


def _source_labels_for(people: _People, name: str) -> set[str]:
    """Return the source's labels of the participants who have this id or this key in the bundle."""
    labels = set()
    for uri, record in people.records.items():
        if not isinstance(record, Participant):
            continue
        if label_of(name) in (label_of(record.participant_id), key_of(uri)):
            labels.add(label_of(people.participant_name(uri) or ""))
    return labels or {label_of(name)}
