"""Who was recorded, and what they agreed to."""

from typing import Annotated, ClassVar

from pydantic import Field

from layers_map.records.base import Model, Record
from layers_map.records.defs.provenance import AnnotationMetadata, EthicsApproval
from layers_map.records.defs.references import FeatureMap, KnowledgeRef, LanguageRef
from layers_map.records.defs.rights import AccessCondition
from layers_map.records.fields import (
    AtUri,
    Datetime,
    Flag,
    Items,
    Natural,
    Range,
    Text,
    Text32,
    Text128,
    Text512,
    Text4096,
)

_CONSENT_STATUS = """
    granted granted-with-restrictions withdrawn expired not-reported
"""
_CONSENT_SCOPE = """
    public research-only restricted controlled-access not-redistributable not-reported
"""
_IDENTIFIABILITY = """
    anonymous pseudonymous de-identified identifiable not-reported
"""


class Consent(Model):
    """What a participant allowed, and how identifiable their data is."""

    status_uri: AtUri | None = None
    status: Annotated[str, Text(64, _CONSENT_STATUS)]
    scope_uri: AtUri | None = None
    scope: Annotated[str, Text(128, _CONSENT_SCOPE)]
    identifiability_uri: AtUri | None = None
    identifiability: Annotated[str, Text(64, _IDENTIFIABILITY)]
    ethics_approvals: Annotated[list[EthicsApproval], Items(16)] | None = None
    granted_at: Datetime | None = None
    expires_at: Datetime | None = None
    withdrawn_at: Datetime | None = None
    withdrawal_contact: Text512 | None = None
    notes: Text4096 | None = None


_LANGUAGE_PROFICIENCY = """
    native near-native advanced intermediate beginner receptive-only not-reported
"""


class LanguageCompetence(Model):
    """How well, and since when, a participant knows one language."""

    language: LanguageRef
    proficiency_uri: AtUri | None = None
    proficiency: Annotated[str, Text(64, _LANGUAGE_PROFICIENCY)] | None = None
    age_of_acquisition_months: Natural | None = None
    features: FeatureMap | None = None


_SPECIES = """
    homo-sapiens macaca-mulatta macaca-fascicularis pan-troglodytes mus-musculus rattus-norvegicus
    taeniopygia-guttata custom
"""
_AGE_REFERENCE = "birth gestational post-natal-day unknown"
_SEX = "female male intersex other not-reported undisclosed"
_GENDER = "woman man non-binary other not-reported undisclosed"
_HANDEDNESS = "right left ambidextrous not-reported undisclosed"
_HEARING_STATUS = """
    hearing deaf hard-of-hearing deafblind not-reported undisclosed
"""
_VISION_STATUS = """
    normal corrected-to-normal impaired blind not-reported undisclosed
"""


class Participant(Record):
    """A person or animal that was recorded, under a pseudonym."""

    NSID: ClassVar[str] = "pub.layers.acquisition.participant"

    participant_id: Text128
    species_uri: AtUri | None = None
    species: Annotated[str, Text(128, _SPECIES)] | None = None
    strain_ref: KnowledgeRef | None = None
    genotype: Text512 | None = None
    age_months: Natural | None = Field(
        default=None, description="Whole months, when first recorded."
    )
    age_is_capped: Flag | None = None
    age_reference_uri: AtUri | None = None
    age_reference: Annotated[str, Text(64, _AGE_REFERENCE)] | None = None
    sex_uri: AtUri | None = None
    sex: Annotated[str, Text(64, _SEX)] | None = None
    gender_uri: AtUri | None = None
    gender: Annotated[str, Text(64, _GENDER)] | None = None
    handedness_uri: AtUri | None = None
    handedness: Annotated[str, Text(64, _HANDEDNESS)] | None = None
    handedness_score: Annotated[int, Range(-1000, 1000)] | None = Field(
        default=None, description="Ten times a laterality quotient of ±100."
    )
    hearing_status_uri: AtUri | None = None
    hearing_status: Annotated[str, Text(64, _HEARING_STATUS)] | None = None
    vision_status_uri: AtUri | None = None
    vision_status: Annotated[str, Text(64, _VISION_STATUS)] | None = None
    weight_grams: Natural | None = None
    language_profiles: Annotated[list[LanguageCompetence], Items(32)] | None = None
    languages: list[Text32] | None = None
    language_refs: list[LanguageRef] | None = None
    consent: Consent
    access: AccessCondition | None = None
    knowledge_refs: Annotated[list[KnowledgeRef], Items(16)] | None = None
    metadata: AnnotationMetadata | None = None
    features: FeatureMap | None = None
    created_at: Datetime
