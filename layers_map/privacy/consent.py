"""Each participant's consent and access, from the settings, and what follows from them."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import msgspec

from layers_map.errors import InputError, did_you_mean
from layers_map.mapping.features import features_of
from layers_map.mapping.moments import parse_moment
from layers_map.mapping.units import NANOS
from layers_map.mapping.wire import Wire, camel
from layers_map.patterns import lazy_pattern
from layers_map.privacy.pseudonyms import label_of
from layers_map.structs import AccessCondition, Collection, Consent, Feature, FeatureMap

if TYPE_CHECKING:
    from layers_map.settings import ParticipantSettings, Section, Settings

GATED_SCOPES = ("controlled-access", "not-redistributable")
UNDECLARED = "not-reported"
WITHDRAWN_KEY = "record.withdrawn:"  # with a record's key, a feature of the dataset's collection
CONSENT_FIELDS = Consent.__struct_encode_fields__
ENDING_WORD = lazy_pattern(r"(?i)withdr|revo[kc]|expir|retract")
# The values of each axis of a consent, from the most permissive to the least.
AXES = {
    "status": ("granted", "granted-with-restrictions", "expired", "withdrawn"),
    "scope": ("public", "research-only", "restricted", "controlled-access", "not-redistributable"),
    "identifiability": ("de-identified", "pseudonymous", "anonymous", "identifiable"),
}


class ConsentPolicy(msgspec.Struct, frozen=True):
    """What the settings declare of one participant, or of the dataset as a whole."""

    participant_id: str  # as it is published: the source's, unless the settings rename it
    consent: Consent
    access: AccessCondition | None
    access_assumed: bool = False  # The settings give no mode, and the consent rules out `open`.

    @property
    def withdrawn(self) -> bool:
        """No record of this participant, their sessions, media or events is public."""
        return is_withdrawn(self.consent)

    @property
    def guarded(self) -> bool:
        """Serial numbers are withheld, and dates coarsened to the year."""
        return is_guarded(self.consent)


class Ending(msgspec.Struct, rename="camel", omit_defaults=True):
    """The fields of a consent that say whether it has ended, and how."""

    status: str = "withdrawn"
    withdrawn_at: str | None = None
    expires_at: str | None = None
    notes: str | None = None

    @classmethod
    def of(cls, consent: Consent | None) -> Ending:
        if consent is None:
            return cls(UNDECLARED)
        return cls(consent.status, consent.withdrawn_at, consent.expires_at, consent.notes)

    def applied_to(self, consent: Consent | None) -> Consent:
        """Return a copy of a consent that ends in this way."""
        ended = copy(consent) or Consent(scope=UNDECLARED, identifiability=UNDECLARED)
        ended.status = self.status
        ended.withdrawn_at = self.withdrawn_at or ended.withdrawn_at
        ended.expires_at = self.expires_at or ended.expires_at
        ended.notes = self.notes or ended.notes
        return ended

    def as_settings(self) -> dict[str, str]:
        """Return the keys that say the same under `[consent]`."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value}


def without_ending(consent: Consent | None) -> Consent:
    """Return a copy of a consent whose status is undeclared, and that has no end."""
    reopened = Ending(UNDECLARED).applied_to(consent)
    reopened.withdrawn_at = reopened.expires_at = reopened.notes = None
    return reopened


def is_withdrawn(consent: Consent | None) -> bool:
    """Say whether a consent was withdrawn, or has run out."""
    if consent is None:
        return False
    if consent.status in ("withdrawn", "expired") or consent.withdrawn_at is not None:
        return True
    return _has_passed(consent.expires_at)


def _has_passed(time: str | None) -> bool:
    moment = parse_moment(time) if time else None
    return moment is not None and moment.instant <= datetime.now(UTC).timestamp() * NANOS


def doubts_about(record: Wire) -> list[str]:
    """Describe what may be meant as a withdrawal in the JSON of a participant or a session.

    That is a status that is not known, or a key such as `withdrawnat` that Layers does not define.
    """
    consent = record.get("consent")
    if not isinstance(consent, dict):
        consent = {}
    doubts = []
    status = consent.get("status")
    known = (*AXES["status"], UNDECLARED)
    if status and status not in known:
        doubts.append(f"the status {status!r}, which is none of {', '.join(known)}")
    for key in consent:
        if key in CONSENT_FIELDS:
            continue
        is_slip = did_you_mean(key, ("status", "withdrawnAt", "expiresAt"), likeness=0.8)
        if is_slip or ENDING_WORD.search(key):
            doubts.append(f"the key {key!r}, which Layers does not define")
    for key in filter(ENDING_WORD.search, record):
        doubts.append(f"the key {key!r} beside it, which Layers does not define")
    return doubts


def is_embargoed(mode: str | None, until: str | None) -> bool:
    """Say whether an embargo still holds. Where it has an end, that decides, whatever the mode."""
    if until:
        return not _has_passed(until)
    return (mode or "").lower() == "embargoed"


def withdrawn_keys_in(collection: Collection) -> set[str]:
    """Return the keys of the participants and sessions that a collection remembers as withdrawn."""
    names = (name for name in features_of(collection) if name.startswith(WITHDRAWN_KEY))
    return {name.removeprefix(WITHDRAWN_KEY) for name in names}


def remember_withdrawn_keys(collection: Collection, keys: Iterable[str]) -> None:
    """Make a collection remember exactly these keys as withdrawn."""
    entries = collection.features.entries if collection.features else []
    entries = [entry for entry in entries if not entry.key.startswith(WITHDRAWN_KEY)]
    entries += [Feature(key=WITHDRAWN_KEY + key, value="true") for key in sorted(keys)]
    collection.features = FeatureMap(entries=entries) if entries else None


def is_guarded(consent: Consent | None) -> bool:
    """Say whether serial numbers are withheld, and dates are public only to the year."""
    if consent is None:
        return False
    return consent.identifiability.lower() in ("anonymous", "identifiable")


def needs_gate(consent: Consent) -> bool:
    """Say whether a consent rules out open access."""
    return consent.identifiability == "identifiable" or consent.scope in GATED_SCOPES


def overrides(settings: Settings, participant_id: str | None) -> ParticipantSettings | None:
    """Return the settings for one participant, who may be named with or without `sub-`."""
    if not participant_id:
        return None
    label = label_of(participant_id)
    return settings.participants.get(f"sub-{label}") or settings.participants.get(label)


def consent_policy(settings: Settings, participant_id: str | None) -> ConsentPolicy:
    """Return the policy of a participant as the source names them, or with None of the dataset."""
    individual = overrides(settings, participant_id)
    stated = _fields(settings.consent, individual.consent if individual else None)
    consent = msgspec.convert(stated, Consent)

    access = _fields(settings.access, individual.access if individual else None)
    is_assumed = "mode" not in access and (needs_gate(consent) or bool(access))
    if is_assumed:
        access["mode"] = "restricted"
    if needs_gate(consent) and access["mode"] == "open":
        whose = f"participants.{participant_id}." if individual else ""
        raise InputError(
            "settings: identifiable, controlled-access or not-redistributable data cannot be "
            f'open. Under [{whose}access], set another mode, such as mode = "restricted".'
        )
    condition = msgspec.convert(access, AccessCondition) if access else None
    name = _published_id(participant_id or "", individual.rename if individual else None)
    return ConsentPolicy(name, consent, condition, is_assumed)


def _fields(shared: Section, individual: Section | None) -> dict[str, object]:
    """Return a section's values by their names in a record, with a participant's own on top."""
    values = dict(shared)
    if individual:
        values |= {key: value for key, value in individual if key in individual.model_fields_set}
    return {camel(key): value for key, value in values.items() if value is not None}


def _published_id(source_id: str, new_name: str | None) -> str:
    """Return a participant's new name, which starts with `sub-` if the source's does."""
    if not new_name:
        return source_id
    if source_id.startswith("sub-"):
        return f"sub-{label_of(new_name)}"
    return new_name


def narrowed(consent: Consent, limit: Consent) -> Consent:
    """Return a copy of a consent that allows no more than `limit` on any axis."""
    narrow = copy(consent)
    for axis, words in AXES.items():
        word, limiting_word = getattr(consent, axis), getattr(limit, axis)
        if limiting_word not in words:
            continue
        if word == UNDECLARED or word in words[: words.index(limiting_word)]:
            setattr(narrow, axis, limiting_word)
    return narrow
