"""Licences and conditions of access."""

from typing import Annotated

from layers_map.records.base import Model
from layers_map.records.defs.references import KnowledgeRef
from layers_map.records.fields import (
    AtUri,
    Datetime,
    Items,
    Text,
    Text256,
    Text512,
    Text2048,
    Text4096,
    Uri2048,
)

_LICENSE_SPDX = """
    CC0-1.0 CC-BY-4.0 CC-BY-SA-4.0 CC-BY-NC-4.0 CC-BY-NC-SA-4.0 CC-BY-ND-4.0 CC-BY-NC-ND-4.0 MIT
    Apache-2.0 BSD-3-Clause GPL-3.0-only LGPL-3.0-only LDC-User-Agreement ELRA-END-USER
    proprietary custom
"""
_APPLIES_TO = """
    whole annotations underlying-text underlying-media code documentation ontology derived-data
    custom
"""


class LicenseRef(Model):
    """One licence, by its SPDX identifier."""

    spdx_uri: AtUri | None = None
    spdx: Annotated[str, Text(128, _LICENSE_SPDX)]
    name: Text256 | None = None
    url: Uri2048 | None = None
    attribution: Text2048 | None = None
    notes: Text4096 | None = None
    applies_to_uri: AtUri | None = None
    applies_to: Annotated[str, Text(256, _APPLIES_TO)] | None = None


class Licensing(Model):
    """The licences that apply, and how they combine."""

    expression: Text512 | None = None
    licenses: Annotated[list[LicenseRef], Items(32, at_least=1)]


_ACCESS_CONDITION_MODE = """
    open registration-required agreement-required restricted embargoed closed
"""
_PERMITTED_USE = """
    any research-only non-commercial no-redistribution no-model-training custom
"""


class AccessCondition(Model):
    """What someone must do to obtain the data."""

    mode_uri: AtUri | None = None
    mode: Annotated[str, Text(64, _ACCESS_CONDITION_MODE)]
    gatekeeper_ref: KnowledgeRef | None = None
    application_uri: Uri2048 | None = None
    agreement_uri: Uri2048 | None = None
    embargoed_until: Datetime | None = None
    permitted_use_uri: AtUri | None = None
    permitted_use: Annotated[str, Text(128, _PERMITTED_USE)] | None = None
    notes: Text4096 | None = None
