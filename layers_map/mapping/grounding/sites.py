"""Where a record names something in words, and where that thing's identifier belongs."""

from collections.abc import Callable
from copy import copy
from typing import Any, TypeVar

import msgspec

from layers_map.mapping.conversions import given
from layers_map.mapping.features import HasFeatures, features_of, from_text
from layers_map.mapping.vocabularies import OUR_MODALITIES, stated_modalities
from layers_map.patterns import lazy_pattern
from layers_map.structs import (
    Collection,
    DeviceInfo,
    EthicsApproval,
    FundingRef,
    KnowledgeRef,
    LicenseRef,
    Licensing,
    Media,
    Participant,
    Record,
    ReproducibilityInfo,
    SensorSpec,
    Session,
)

AnyRecord = TypeVar("AnyRecord", bound=Record)
Groundable = Collection | Participant | Session | Media

SPECIES_KEYS = ("nwb.species", "bids:participants.tsv#species")
STRAIN_KEYS = ("nwb.strain", "bids:participants.tsv#strain")
INSTITUTION_KEYS = ("nwb.institution", "source.institution")
PRESENTATION_KEYS = ("bids:events.json#StimulusPresentation",)
# Columns of an electrodes table, in lower case. The first that a sensor has is its anatomy.
ANATOMY_KEYS = (
    *("location", "anatomical_location", "anatomical_label", "anatomy", "anat"),
    *("brain_region", "brain_area", "region", "structure", "destrieux_label_text"),
)
LOCATION = "source.location"  # a feature: where a series without sensors was recorded
# The features in which a medium names places of its own: that one, and those of an NWB file.
MEDIUM_LOCATION = lazy_pattern(
    r"source\.location|nwb\.general/(?:extracellular_ephys/electrodes"
    r"|(?:optophysiology|intracellular_ephys)/[^/]+)/location"
)
# The lexicons' limits for the lists of references.
MAX_PARTICIPANT_REFS = 16
MAX_SESSION_REFS = 32
MAX_MEDIUM_REFS = 32
MAX_SOFTWARE_REFS = 32
TAG_LENGTH = 8  # the end of a sensor's uuid that tells it from the others of its record


class Site(msgspec.Struct, frozen=True):
    """A field that holds references, with the words of the record that they stand for."""

    kind: str  # the words' table in the settings, such as "species"
    words: tuple[str, ...]
    references: list[KnowledgeRef]  # those that the field holds now
    room: int = 0  # the length that the field may have; 0 if it is a single reference
    tag: str = ""  # tells a sensor from the others of its record


Choose = Callable[[Site], list[KnowledgeRef]]  # gives the references that a site is to hold


def sites(record: Record) -> list[Site]:
    """Return every site of a record."""
    listed = []

    def note(site: Site) -> list[KnowledgeRef]:
        listed.append(site)
        return site.references

    Reviser().revise(record, note)
    return listed


class Reviser:
    """A reviser copies records, and asks at each site which references the copy is to hold.

    Only the objects on the way to a site are copied, so a record's parts may be shared.
    """

    def __init__(self) -> None:
        # The runs of a session share one list of sensors, which is then searched once.
        self._last_sensors: list[SensorSpec] = []
        self._last_anatomy: dict[int, tuple[str, ...]] = {}

    def revise(self, record: AnyRecord, choose: Choose) -> AnyRecord:
        """Return a copy of a record, with the references that `choose` gives for each site."""
        revised = copy(record)
        if isinstance(revised, Participant):
            _revise_participant(revised, choose)
        elif isinstance(revised, Session):
            _revise_session(revised, choose)
        elif isinstance(revised, Collection):
            _revise_provenance(revised, choose)
        elif isinstance(revised, Media):
            self._revise_medium(revised, choose)
        return revised

    def _revise_medium(self, medium: Media, choose: Choose) -> None:
        if medium.signal and medium.signal.device:
            device = _device(medium.signal.device, choose)
            medium.signal = copy(medium.signal)
            medium.signal.device = device
        if medium.volume and medium.volume.device:
            device = _device(medium.volume.device, choose)
            medium.volume = copy(medium.volume)
            medium.volume.device = device
        if medium.image and medium.image.capture_device:
            device = _device(medium.image.capture_device, choose)
            medium.image = copy(medium.image)
            medium.image.capture_device = device
        medium.licensing = _licensing(medium.licensing, choose)
        for kind, words in (("modality", _modalities(medium)), ("anatomy", _locations(medium))):
            if words or medium.knowledge_refs:
                site = Site(kind, words, medium.knowledge_refs, MAX_MEDIUM_REFS)
                medium.knowledge_refs = choose(site)
        if medium.signal and medium.signal.sensors:
            medium.signal = copy(medium.signal)
            medium.signal.sensors = self._sensors(medium.signal.sensors, choose)

    def locations(self, medium: Media) -> set[str]:
        """Return the words for all places in the body that a medium and its sensors name."""
        sensors = medium.signal.sensors if medium.signal else []
        return set(_locations(medium)).union(*self._anatomy_of(sensors).values())

    def _anatomy_of(self, sensors: list[SensorSpec]) -> dict[int, tuple[str, ...]]:
        if sensors is not self._last_sensors:
            self._last_sensors = sensors
            self._last_anatomy = _anatomy_words(sensors)
        return self._last_anatomy

    def _sensors(self, sensors: list[SensorSpec], choose: Choose) -> list[SensorSpec]:
        revised = list(sensors)
        for index, words in self._anatomy_of(sensors).items():
            sensor = revised[index] = copy(sensors[index])
            tag = sensor.uuid.value[-TAG_LENGTH:]
            sensor.anatomy_ref = _single(choose, "anatomy", words, sensor.anatomy_ref, tag)
        return revised


def _revise_participant(participant: Participant, choose: Choose) -> None:
    slug = participant.species or ""
    if slug == "custom":
        species = _agreed_word(participant, SPECIES_KEYS)
    else:
        species = _words(slug.replace("-", " ").capitalize())
    site = Site("species", species, participant.knowledge_refs, MAX_PARTICIPANT_REFS)
    participant.knowledge_refs = choose(site)
    strain = _agreed_word(participant, STRAIN_KEYS)
    participant.strain_ref = _single(choose, "strain", strain, participant.strain_ref)


def _revise_session(session: Session, choose: Choose) -> None:
    tasks = _words(session.task, *(run.task for run in session.runs))
    session.knowledge_refs = choose(Site("task", tasks, session.knowledge_refs, MAX_SESSION_REFS))
    institution = _agreed_word(session, INSTITUTION_KEYS)
    session.site_ref = _single(choose, "institution", institution, session.site_ref)
    session.devices = [_device(device, choose) for device in session.devices]
    _revise_provenance(session, choose)


def _revise_provenance(record: Session | Collection, choose: Choose) -> None:
    """Revise a record's funders, review boards, presentation software and licences."""
    before = record.reproducibility or ReproducibilityInfo()
    after = copy(before)
    after.funding = [_grant(grant, choose) for grant in before.funding]
    if isinstance(record, Session):
        record.ethics_approvals = [_approval(one, choose) for one in record.ethics_approvals]
    after.ethics_approvals = [_approval(one, choose) for one in before.ethics_approvals]
    site = Site("software", _software_word(record), before.software_refs, MAX_SOFTWARE_REFS)
    after.software_refs = choose(site)
    if after != before:
        record.reproducibility = None if after == ReproducibilityInfo() else after
    record.licensing = _licensing(record.licensing, choose)


def _device(device: DeviceInfo, choose: Choose) -> DeviceInfo:
    device = copy(device)
    manufacturer = _words(device.manufacturer_name)
    device.manufacturer_ref = _single(choose, "manufacturer", manufacturer, device.manufacturer_ref)
    device.product_ref = _single(choose, "product", _words(device.model), device.product_ref)
    return device


def _grant(grant: FundingRef, choose: Choose) -> FundingRef:
    grant = copy(grant)
    funder = _words(grant.title, grant.award_id)[:1]
    grant.funder_ref = _single(choose, "funder", funder, grant.funder_ref)
    return grant


def _approval(approval: EthicsApproval, choose: Choose) -> EthicsApproval:
    approval = copy(approval)
    words = _words(approval.body_name, approval.protocol_id)
    approval.body_ref = _single(choose, "ethics", words, approval.body_ref)
    return approval


def _licensing(licensing: Licensing | None, choose: Choose) -> Licensing | None:
    if licensing is None or not licensing.licenses:
        return licensing
    licensing = copy(licensing)
    licensing.licenses = [_licence(licence, choose) for licence in licensing.licenses]
    return licensing


def _licence(licence: LicenseRef, choose: Choose) -> LicenseRef:
    """Revise a named licence's SPDX identifier, which stands in for a reference."""
    if licence.name is None:
        return licence
    reference = None
    if licence.spdx != "custom":
        reference = KnowledgeRef(source="spdx", identifier=licence.spdx)
    reference = _single(choose, "license", _words(licence.name), reference)
    licence = copy(licence)
    licence.spdx = reference.identifier if reference else "custom"
    return licence


def _single(
    choose: Choose, kind: str, words: tuple[str, ...], held: KnowledgeRef | None, tag: str = ""
) -> KnowledgeRef | None:
    """Return what `choose` gives for a field that holds at most one reference."""
    chosen = choose(Site(kind, words, [held] if held else [], tag=tag))
    return chosen[0] if chosen else None


def _words(*texts: Any) -> tuple[str, ...]:
    """Return the distinct texts that say something."""
    return tuple(dict.fromkeys(filter(None, map(given, texts))))


def _first_feature(owner: HasFeatures, keys: tuple[str, ...]) -> Any:
    """Return the value of the first feature that has one of these keys, or None."""
    if owner.features:
        for entry in owner.features.entries:
            if entry.key in keys:
                return from_text(entry.value)
    return None


def _agreed_word(owner: HasFeatures, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return a feature's word. A participant may have a row for each visit, and all must agree."""
    value = _first_feature(owner, keys)
    words = _words(*value) if isinstance(value, list) else _words(value)
    return words if len(words) == 1 else ()


def _software_word(record: Session | Collection) -> tuple[str, ...]:
    """Return the RRID of the software that presented the stimuli, or else its name."""
    presentation = _first_feature(record, PRESENTATION_KEYS)
    if not isinstance(presentation, dict):
        return ()
    rrid = given(presentation.get("SoftwareRRID"))
    if rrid:
        return (f"RRID:{rrid.removeprefix('RRID:')}",)
    return _words(presentation.get("SoftwareName"))


def _modalities(medium: Media) -> tuple[str, ...]:
    """Return those of a medium's modalities whose slugs are ours, which Layers does not define."""
    return tuple(slug for slug in stated_modalities(medium) if slug in OUR_MODALITIES)


def _locations(medium: Media) -> tuple[str, ...]:
    """Return the words for the places in the body that a medium names, other than by sensors."""
    entries = medium.features.entries if medium.features else ()
    keys = [entry.key for entry in entries if entry.key.endswith("location")]
    places = []
    for key in filter(MEDIUM_LOCATION.fullmatch, keys):
        value = from_text(features_of(medium)[key])
        places += value if isinstance(value, list) else [value]
    return _words(*(place for place in places if isinstance(place, str)))


def _anatomy_words(sensors: list[SensorSpec]) -> dict[int, tuple[str, ...]]:
    """Return the word for each sensor's place in the body, by index, where it has any place."""
    words = {}
    for index, sensor in enumerate(sensors):
        places = {}
        for entry in sensor.features.entries if sensor.features else ():
            column = entry.key.lower()
            if column in ANATOMY_KEYS:
                places[column] = entry.value
        if places or sensor.anatomy_ref:
            words[index] = _words(*map(places.get, ANATOMY_KEYS))[:1]
    return words
