"""Translate Lexicon definitions into one self-contained JSON Schema 2020-12 per record type."""

import re

from pydantic.alias_generators import to_snake

from layers_map.records.data_model import BASE64, WRAPPERS
from layers_map.records.formats import MAX_INTEGER, PATTERNS
from layers_map.schema.lexicon import Schema

_INTEGER = {"type": "integer", "minimum": -MAX_INTEGER, "maximum": MAX_INTEGER}
_STANDARD_FORMATS = {"datetime": "date-time"}


def json_schema(nsid: str, definitions: dict[str, Schema]) -> Schema:
    """The schema of a record's value, given the Lexicon definitions by absolute reference."""
    translator = _Translator(definitions)
    body = translator.translate(definitions[nsid]["record"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": nsid,
        "description": definitions[nsid]["description"],
        **body,
        "required": ["$type", *body["required"]],
        "properties": body["properties"] | {"$type": {"const": nsid}},
        "$defs": dict(sorted(translator.used.items())),
    }


class _Translator:
    def __init__(self, definitions: dict[str, Schema]) -> None:
        self.definitions = definitions
        self.used = _data_model()

    def translate(self, schema: Schema) -> Schema:
        about = {"description": schema["description"]} if "description" in schema else {}
        translated: Schema = getattr(self, f"_{schema['type']}")(schema)
        return about | translated

    def _object(self, schema: Schema) -> Schema:
        properties = {name: self.translate(field) for name, field in schema["properties"].items()}
        python_names = [to_snake(name) for name in properties if not name.islower()]
        return {
            "type": "object",
            **_renamed(schema, required="required"),
            "properties": properties | {"$type": _pointer("typeName")},
            "additionalProperties": _pointer("anyValue"),
            "propertyNames": {"not": {"enum": [*WRAPPERS, *python_names]}},
        }

    def _ref(self, schema: Schema) -> Schema:
        name = schema["ref"].replace("#", ".")
        if name not in self.used:
            self.used[name] = self.translate(self.definitions[schema["ref"]])
        return _pointer(name)

    def _union(self, schema: Schema) -> Schema:
        cases = [
            {"if": {"properties": {"$type": {"const": ref}}}, "then": self._ref({"ref": ref})}
            for ref in schema["refs"]
        ]
        return {"type": "object", "required": ["$type"], "allOf": [_pointer("anyValue"), *cases]}

    def _array(self, schema: Schema) -> Schema:
        limits = _renamed(schema, minLength="minItems", maxLength="maxItems")
        return {"type": "array", "items": self.translate(schema["items"]), **limits}

    def _string(self, schema: Schema) -> Schema:
        # JSON Schema counts code points, and each takes one to four of the lexicon's bytes.
        result = {"type": "string", **_renamed(schema, maxLength="maxLength")}
        if "minLength" in schema:
            result["minLength"] = -(-schema["minLength"] // 4)
        if name := schema.get("format"):
            self.used[name] = _format(name)
            result |= _pointer(name)
        return result | _renamed(schema, knownValues="examples")

    def _integer(self, schema: Schema) -> Schema:
        return _INTEGER | _renamed(schema, minimum="minimum", maximum="maximum")

    def _boolean(self, _: Schema) -> Schema:
        return {"type": "boolean"}

    def _blob(self, schema: Schema) -> Schema:
        accepted = "|".join(re.sub(r"\*", ".*", pattern) for pattern in schema["accept"])
        limits = {"mimeType": _matching(accepted), "size": {"maximum": schema["maxSize"]}}
        return _pointer("blob") | {"properties": limits}


def _data_model() -> dict[str, Schema]:
    """What a field that the lexicon does not name may hold."""
    value = _pointer("anyValue")
    is_blob = {"required": ["$type"], "properties": {"$type": {"const": "blob"}}}
    return {
        "anyValue": {
            **_INTEGER,
            "type": ["null", "boolean", "integer", "string", "array", "object"],
            "items": value,
            "properties": {"$type": _pointer("typeName")},
            "additionalProperties": value,
            "dependentSchemas": {
                "$link": _pointer("link"),
                "$bytes": {"maxProperties": 1, "properties": {"$bytes": _matching(BASE64)}},
                "$type": {"if": is_blob, "then": _pointer("blob")},
            },
        },
        "blob": {
            "type": "object",
            "required": ["$type", "ref", "mimeType", "size"],
            "properties": {
                "$type": {"const": "blob"},
                "ref": _pointer("link"),
                "mimeType": {"type": "string"},
                "size": _INTEGER | {"minimum": 0},
            },
            "additionalProperties": value,
        },
        "link": {
            "type": "object",
            "required": ["$link"],
            "maxProperties": 1,
            "properties": {"$link": _format("cid")},
        },
        "typeName": {"type": "string", "minLength": 1},
    }


def _format(name: str) -> Schema:
    standard = {"format": _STANDARD_FORMATS[name]} if name in _STANDARD_FORMATS else {}
    return _matching(PATTERNS[name]) | standard


def _matching(pattern: str) -> Schema:
    # Python's $ also matches before a final line break.
    return {"type": "string", "pattern": rf"^(?:{pattern})$(?!\n)"}


def _pointer(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _renamed(schema: Schema, **names: str) -> Schema:
    return {new: schema[old] for old, new in names.items() if old in schema}
