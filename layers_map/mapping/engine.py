"""The rule engine, which runs a table of rules in both directions and makes it lossless.

Forwards, a source value that its typed field does not give back is kept as residue. Backwards,
residue is used only while it still converts to the typed value; otherwise the field was edited.

Rules name their fields by paths, so the engine works on a record's JSON. `Rules.read` and
`Rules.write` give and take Structs.
"""

from collections.abc import Callable, Container, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from layers_map.mapping.conversions import TEXT, Context, Contextual, Conversion
from layers_map.mapping.wire import Wire, camel, clip_to_lexicon, resolve
from layers_map.patterns import lazy_pattern
from layers_map.schema.lexicon import Schema, definition
from layers_map.structs import Struct

Typed = TypeVar("Typed", bound=Struct)
NO_CONTEXT = Context()
NO_VALUE = object()  # for a key that is left out, since a source's value may be null
SELECTOR = lazy_pattern(r"(?P<path>.+)\[(?P<key>\w+)=(?P<value>.+)\]")


class Rule(msgspec.Struct, frozen=True):
    """One source key and the typed field, or the several, that it fills.

    A field is a dotted path of Python names. `filters[stage=hardware]` is part of a list.
    `default` fills a required field when the source does not, and is never written back.
    """

    key: str
    field: str | tuple[str, ...]
    conversion: Conversion | Contextual = TEXT
    default: Any = None
    keep: bool = False  # a name stays as residue, for when what it refers to is removed
    optional: bool = False  # good values often have no typed form, so that is no finding
    # How release 0.1.0 typed the key, if otherwise. What it typed so has not been edited.
    formerly: Conversion | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths of the fields that the rule fills."""
        return (self.field,) if isinstance(self.field, str) else self.field


class Mapped(NamedTuple):
    """The JSON of the typed fields, and the source's values that they do not give back."""

    fields: Wire
    residue: dict[str, Any]


class Slot:
    """A field's place in the JSON of an object, with its lexicon schema."""

    def __init__(self, path: str, schema: Schema) -> None:
        self.selector: tuple[str, str] | None = None
        selected = SELECTOR.fullmatch(path)
        if selected:
            path = selected["path"]
            self.selector = selected["key"], selected["value"]
        *self.parents, self.name = map(camel, path.split("."))
        for name in (*self.parents, self.name):
            schema = resolve(schema["properties"][name])
        self.schema = schema

    def get(self, fields: Wire) -> Any:
        """Return the field's value, or None if it is absent or an empty list."""
        for name in self.parents:
            fields = fields.get(name) or {}
        value = fields.get(self.name)
        if value is not None and self.selector:
            key, wanted = self.selector
            value = [item for item in value if item.get(key) == wanted]
        return None if value == [] else value

    def put(self, fields: Wire, value: Any) -> None:
        """Set the field, or add to it if it is part of a list."""
        for name in self.parents:
            fields = fields.setdefault(name, {})
        if self.selector:
            value = fields.get(self.name, []) + value
        fields[self.name] = value


class Step(msgspec.Struct, frozen=True):
    """A rule that is ready to run on one file.

    Its typed value is the JSON of its field, or a tuple if it has several fields.
    """

    rule: Rule
    slots: tuple[Slot, ...]
    conversion: Conversion

    def typed(self, value: Any) -> Any:
        """Convert a source's value into as much as the lexicon admits, or the rule's default."""
        typed = None if value is None else self.conversion.forward(value)
        if typed is None:
            return self.rule.default
        if self.conversion.holds:
            typed = msgspec.to_builtins(typed)
        if len(self.slots) == 1:
            typed = clip_to_lexicon(typed, self.slots[0].schema)
        else:
            pairs = zip(typed, self.slots, strict=True)
            typed = _tuple_if_any([clip_to_lexicon(part, slot.schema) for part, slot in pairs])
        return self.rule.default if typed is None else typed

    def source(self, typed: Any, earlier: Any = None) -> Any:
        """Convert a typed value back, in the style of an earlier source value if there is one."""
        if typed is None or typed == self.rule.default:
            return None
        if self.conversion.holds:
            typed = msgspec.convert(typed, self.conversion.holds)
        return self.conversion.backward(typed, earlier)

    def stands_for(self, value: Any, typed: Any) -> bool:
        """Say whether a source's value converts to a typed value, or did when it was imported."""
        if self.typed(value) == typed:
            return True
        former = self.rule.formerly
        return former is not None and replace(self, conversion=former).typed(value) == typed

    def restore(
        self, typed: Any, residue: Mapping[str, Any], to_source: Callable[[Any, Any], Any]
    ) -> Any:
        """Return the value that the source gets for this rule, or NO_VALUE.

        That is the residue, while it still converts to the typed value. Otherwise the field was
        edited, and `to_source` writes it, as `source` does.
        """
        has_residue = self.rule.key in residue
        earlier = residue.get(self.rule.key)
        if has_residue and self.stands_for(earlier, typed):
            return earlier
        if typed is None:
            return NO_VALUE
        value = to_source(typed, earlier)
        if value is not None:
            return value
        return earlier if has_residue and self.rule.keep else NO_VALUE

    def get(self, fields: Wire) -> Any:
        """Return the typed value that an object holds."""
        if len(self.slots) == 1:
            return self.slots[0].get(fields)
        return _tuple_if_any([slot.get(fields) for slot in self.slots])

    def put(self, fields: Wire, typed: Any) -> None:
        """Put a typed value, which is not None, into an object."""
        if len(self.slots) == 1:
            self.slots[0].put(fields, typed)
            return
        for slot, value in zip(self.slots, typed, strict=True):
            if value is not None:
                slot.put(fields, value)


def _tuple_if_any(values: list[Any]) -> tuple[Any, ...] | None:
    if all(value is None for value in values):
        return None
    return tuple(values)


def same(first: Any, second: Any) -> bool:
    """Say whether two values are equal as JSON: true is not 1, and NaN is itself."""
    if first == second:
        return (type(first) is bool) == (type(second) is bool)
    return type(first) is type(second) and repr(first) == repr(second)


class Rules:
    """A table of rules onto one lexicon definition.

    `beside` lends it fields of other definitions, under a name that the caller fills and empties.
    """

    def __init__(
        self, title: str, target: str, *rules: Rule, beside: Mapping[str, str] | None = None
    ) -> None:
        self.title = title
        self.target = target
        self.rules = rules
        self.beside = beside or {}
        self.keys = frozenset(rule.key for rule in rules)

    def plus(self, title: str, *rules: Rule) -> "Rules":
        """Return a table that has further rules after these."""
        return Rules(title, self.target, *self.rules, *rules, beside=self.beside)

    @cached_property
    def slots(self) -> list[tuple[Slot, ...]]:
        """The places of each rule's fields."""
        lent = {name: {"type": "ref", "ref": ref} for name, ref in self.beside.items()}
        schema = {"properties": definition(self.target)["properties"] | lent}
        return [tuple(Slot(path, schema) for path in rule.paths) for rule in self.rules]

    def steps(self, context: Context = NO_CONTEXT) -> list[Step]:
        """Return the rules, with the conversions that they have in one file."""
        return self.steps_for(self.keys, context)

    def steps_for(self, keys: Container[str], context: Context) -> list[Step]:
        """Return those of the `steps` that read one of these keys, or that have a default."""
        steps = []
        for step in self._steps_without_context:
            rule = step.rule
            if rule.key not in keys and rule.default is None:
                continue
            if isinstance(rule.conversion, Contextual):
                steps.append(Step(rule, step.slots, rule.conversion.make(rule.key, context)))
            else:
                steps.append(step)
        return steps

    @cached_property
    def _steps_without_context(self) -> list[Step]:
        """The steps that are the same in every file. TEXT holds the place of any other."""
        steps = []
        for rule, slots in zip(self.rules, self.slots, strict=True):
            conversion = TEXT if isinstance(rule.conversion, Contextual) else rule.conversion
            steps.append(Step(rule, slots, conversion))
        return steps

    def read(
        self, kind: type[Typed], source: Mapping[str, Any], context: Context = NO_CONTEXT
    ) -> tuple[Typed, dict[str, Any]]:
        """Run `forward`, and return the fields as a Struct of this kind, with the residue.

        For rules with fields `beside`, `kind` is a subclass that has those too.
        """
        fields, residue = self.forward(source, context)
        return msgspec.convert(fields, kind), residue

    def write(
        self, typed: Struct, residue: Mapping[str, Any], context: Context = NO_CONTEXT
    ) -> dict[str, Any]:
        """Run `backward` on a Struct."""
        return self.backward(msgspec.to_builtins(typed), residue, context)

    def forward(self, source: Mapping[str, Any], context: Context = NO_CONTEXT) -> Mapped:
        """Return a source document's typed fields, and every value that they do not give back."""
        return forward(self.steps_for(source, context), source)

    def backward(
        self, fields: Wire, residue: Mapping[str, Any], context: Context = NO_CONTEXT
    ) -> dict[str, Any]:
        """Return the source document again, with whatever was edited in its typed fields."""
        return backward(self.steps(context), fields, residue)


def forward(steps: Sequence[Step], source: Mapping[str, Any]) -> Mapped:
    """Do what `Rules.forward` does, with steps that were made once for many documents."""
    fields: Wire = {}
    residue = dict(source)
    for step in steps:
        value = source.get(step.rule.key)
        typed = step.rule.default if value is None else step.typed(value)
        if typed is None:
            continue
        step.put(fields, typed)
        if value is not None and not step.rule.keep and same(step.source(typed), value):
            del residue[step.rule.key]
    return Mapped(fields, residue)


def backward(steps: Sequence[Step], fields: Wire, residue: Mapping[str, Any]) -> dict[str, Any]:
    """Do what `Rules.backward` does, with steps that were made once for many documents."""
    source = {}
    unruled = dict(residue)
    for step in steps:
        value = step.restore(step.get(fields), unruled, step.source)
        unruled.pop(step.rule.key, None)
        if value is not NO_VALUE:
            source[step.rule.key] = value
    return source | unruled
