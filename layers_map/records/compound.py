"""The Lexicon field types that hold objects of no single definition: blobs and open unions."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Any, ClassVar, get_args

from pydantic import Field, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from layers_map.records.base import Model
from layers_map.records.fields import Cid, Constraint, Natural, Text


class Link(Model):
    """A pointer to content by its CID."""

    model_config = Model.model_config | {"extra": "forbid"}

    cid: Annotated[Cid, Field(alias="$link")]


class Blob(Model):
    """Bytes that a PDS stores beside a record."""

    WIRE_TYPE: ClassVar[str] = "blob"

    ref: Link
    mime_type: Annotated[str, Text()]
    size: Natural


@dataclass(frozen=True)
class Accept(Constraint):
    """The size and the MIME types, parted by white space, that a blob field takes."""

    max_bytes: int
    mime_types: str

    def lexicon(self) -> dict[str, Any]:
        return {"type": "blob", "accept": self.mime_types.split(), "maxSize": self.max_bytes}

    def __get_pydantic_core_schema__(
        self, source: type, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(source))

    def _check(self, blob: Blob) -> Blob:
        accepted = self.mime_types.split()
        if blob.size > self.max_bytes:
            raise ValueError(f"is a blob of {blob.size} bytes; the limit is {self.max_bytes}")
        if not any(fnmatchcase(blob.mime_type, pattern) for pattern in accepted):
            raise ValueError(f"must be a blob of type {', '.join(accepted)}")
        return blob


class UnknownVariant(Model):
    """A union member from a newer Layers, kept as it was read."""


@dataclass(frozen=True)
class OpenUnion(Constraint):
    """One of several models, told apart by `$type`. Other types load as `UnknownVariant`."""

    def lexicon(self) -> dict[str, Any]:
        return {"type": "union"}

    def __get_pydantic_core_schema__(self, source: type, _: GetCoreSchemaHandler) -> CoreSchema:
        members = get_args(source)
        by_type = {member.WIRE_TYPE: member for member in members}

        def choose(value: object) -> object:
            if isinstance(value, members):
                return value
            if not (isinstance(value, dict) and isinstance(value.get("$type"), str)):
                raise ValueError("must be an object that names its kind in $type")
            return by_type.get(value["$type"], UnknownVariant).from_wire(value)

        return core_schema.no_info_plain_validator_function(choose)
