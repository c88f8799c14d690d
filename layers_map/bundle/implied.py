"""The values that a record's fields have when they only repeat other fields, or are defaults.

They are given as a record that has only those fields. A writer need not export a field that has
its implied value, since it says nothing new. One that differs is named in a finding.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from layers_map.bundle.pins import imported_title
from layers_map.mapping.grounding.tables import TAXA
from layers_map.mapping.references import ref_uuid
from layers_map.mapping.subjects import AGE_CAP_MONTHS
from layers_map.structs import (
    AnnotationLayer,
    Collection,
    DeviceInfo,
    EthicsApproval,
    Expression,
    EyeTrackingInfo,
    KnowledgeRef,
    Licensing,
    Media,
    MotionInfo,
    Participant,
    Record,
    ReproducibilityInfo,
    Run,
    Session,
    SignalInfo,
    Struct,
    SyncInfo,
)

if TYPE_CHECKING:
    from layers_map.bundle.store import Store

DEFAULTS: dict[str, Record] = {
    Collection.NSID: Collection(kind="neuro-dataset"),
    Expression.NSID: Expression(kind="recording"),
    AnnotationLayer.NSID: AnnotationLayer(kind="tier", source_method="converted"),
}


class Terms(Struct, kw_only=True):
    """What each session repeats of its dataset, so that it can be read on its own."""

    licensing: Licensing | None = None
    ethics_approvals: list[EthicsApproval] = []  # noqa: RUF012
    reproducibility: ReproducibilityInfo | None = None


def terms_of(collection: Collection) -> Terms:
    """Return a collection's licence, ethics approvals and funding."""
    terms = Terms(licensing=collection.licensing)
    reproducibility = collection.reproducibility
    if reproducibility:
        terms.ethics_approvals = reproducibility.ethics_approvals
        if reproducibility.funding:
            terms.reproducibility = ReproducibilityInfo(funding=reproducibility.funding)
    return terms


def shared_terms(store: Store) -> list[Terms]:
    """Return the terms of each of a bundle's collections."""
    return [terms_of(collection) for _, collection in store.each(Collection)]


def device_of(medium: Media) -> DeviceInfo | None:
    """Return the device that recorded a signal, a scan or a picture."""
    if medium.signal:
        return medium.signal.device
    if medium.volume:
        return medium.volume.device
    if medium.image:
        return medium.image.capture_device
    return None


def task_references(medium: Media) -> list[KnowledgeRef]:
    """Return the references of a medium that its session repeats."""
    if medium.signal and medium.signal.cog_atlas_ref:
        return [medium.signal.cog_atlas_ref, *medium.knowledge_refs]
    return list(medium.knowledge_refs)


def implied_in_any_format(
    record: Record, origins: Mapping[str, Record], terms: Sequence[Terms]
) -> Record:
    """Return the values that a record implies, whichever format it is exported to.

    `origins` are a session's media or a medium's session, by URI. `terms` are the collections'. A
    bundle may hold several collections, and the record repeats any one of them.
    """
    if isinstance(record, Participant):
        return _of_participant(record)
    if isinstance(record, Session):
        media = {uri: origin for uri, origin in origins.items() if isinstance(origin, Media)}
        return _of_session(record, media, terms)
    if isinstance(record, Media):
        sessions = [origin for origin in origins.values() if isinstance(origin, Session)]
        return _of_medium(record, sessions, terms)
    implied = DEFAULTS[record.NSID]
    licences = [repeated.licensing for repeated in terms]
    if isinstance(record, AnnotationLayer) and record.licensing in licences:
        implied = replace(implied, licensing=record.licensing)
    return implied


def _of_participant(participant: Participant) -> Participant:
    species = participant.species or ""
    taxa = []
    for reference in participant.knowledge_refs:
        is_of_species = species == "custom" or reference.identifier == TAXA.get(species)
        if reference.source == "ncbi-taxonomy" and is_of_species:
            taxa.append(reference)
    is_at_the_cap = participant.age_months == AGE_CAP_MONTHS
    return Participant(age_reference="birth", age_is_capped=is_at_the_cap, knowledge_refs=taxa)


def _of_session(session: Session, media: dict[str, Media], terms: Sequence[Terms]) -> Session:
    devices = [device_of(medium) for medium in media.values()]
    references = [ref for medium in media.values() for ref in task_references(medium)]
    implied = Session(
        devices=[device for device in session.devices if device in devices],
        knowledge_refs=[ref for ref in session.knowledge_refs if ref in references],
        runs=_of_runs(session, media),
    )
    if len(media) == 1:
        [medium] = media.values()
        implied.duration_nanos = medium.duration_nanos
    for repeated in terms:
        if session.licensing == repeated.licensing:
            implied.licensing = repeated.licensing
        if session.ethics_approvals == repeated.ethics_approvals:
            implied.ethics_approvals = repeated.ethics_approvals
        if session.reproducibility == repeated.reproducibility:
            implied.reproducibility = repeated.reproducibility
    return implied


def _of_runs(session: Session, media: dict[str, Media]) -> list[Run]:
    """Return each run's position, and the start and length of its first recording."""
    streams = {stream.uuid.value: stream for stream in session.streams}
    implied_runs = []
    for index, run in enumerate(session.runs):
        implied = Run(run_index=index, streams=run.streams)  # The streams are only links.
        implied_runs.append(implied)
        first = streams.get(ref_uuid(run.streams[0]) or "") if run.streams else None
        if first is None:
            continue
        implied.start_nanos = first.offset_nanos
        if first.media_ref in media:
            implied.duration_nanos = media[first.media_ref].duration_nanos
    return implied_runs


def _of_medium(medium: Media, sessions: list[Session], terms: Sequence[Terms]) -> Media:
    implied = Media(title=imported_title(medium), sync=_sync_of_stream(medium, sessions))
    if any(medium.licensing == repeated.licensing for repeated in terms):
        implied.licensing = medium.licensing
    signal = medium.signal
    if signal:
        implied.duration_nanos = signal.recording_duration_nanos
        implied.signal = SignalInfo(
            filter_status="as-listed" if signal.filters else "not-reported",
            channel_count=len(signal.channels) or None,
        )
        implied.eye_tracking = EyeTrackingInfo(device=signal.device)
        implied.motion = MotionInfo(device=signal.device)
    return implied


def _sync_of_stream(medium: Media, sessions: list[Session]) -> SyncInfo | None:
    """Return what a medium's stream in its session says of the medium's clock."""
    uuid = ref_uuid(medium.stream)
    for session in sessions:
        for stream in session.streams:
            if stream.uuid.value == uuid:
                return SyncInfo(
                    offset_nanos=stream.offset_nanos,
                    drift_parts_per_billion=stream.drift_parts_per_billion,
                    sync_uncertainty_nanos=stream.sync_uncertainty_nanos,
                )
    return None
