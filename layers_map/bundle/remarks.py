"""Findings on what the rules could not type, or had to round."""

from collections.abc import Mapping, Sequence
from typing import Any

from layers_map.bundle import codes
from layers_map.findings import Code
from layers_map.mapping.conversions import UNTYPED, Context, given
from layers_map.mapping.engine import NO_CONTEXT, Rules, Step
from layers_map.mapping.units import decimal

Remark = tuple[Code, str]  # a finding's code, and the source's key that it is about


def remarks(
    rules: Rules, residues: Sequence[Mapping[str, Any]], context: Context = NO_CONTEXT
) -> list[Remark]:
    """Return one remark for each key whose residue stands where a typed value should have."""
    keys = {key for residue in residues for key in residue}
    distinct: dict[Remark, None] = {}
    for step in rules.steps_for(keys, context):
        key = step.rule.key
        values = [residue[key] for residue in residues if key in residue]
        if set(map(type, values)) == {str}:
            values = list(dict.fromkeys(values))  # The cells of a table repeat.
        for value in values:
            if code := _code_for(step, value):
                distinct[code, key] = None
    return list(distinct)


def _code_for(step: Step, value: Any) -> Code | None:
    """Return the finding for one value that its typed field does not give back, if it needs one."""
    says_nothing = value in (None, [], {}) or (isinstance(value, str) and not given(value))
    if says_nothing or step.conversion is UNTYPED or step.rule.optional:
        return None
    if step.typed(value) is None:
        return codes.UNTYPED
    if step.conversion.numeric and decimal(value) is not None:
        return codes.ROUNDED
    return None
