"""Findings on what the rules could not type, or had to round."""

from collections.abc import Iterable, Mapping
from typing import Any

from layers_map.bundle import codes
from layers_map.findings import Code
from layers_map.mapping.conversions import UNTYPED, Context, given
from layers_map.mapping.engine import NO_CONTEXT, Rules
from layers_map.mapping.units import decimal

Remark = tuple[Code, str]


def remarks(
    rules: Rules, residues: Iterable[Mapping[str, Any]], context: Context = NO_CONTEXT
) -> list[Remark]:
    """One remark for each key whose residue stands where a typed value should have."""
    steps = {step.rule.key: step for step in rules.steps(context)}
    found: dict[Remark, None] = {}
    for residue in residues:
        for key in sorted(residue.keys() & steps.keys()):
            step, value = steps[key], residue[key]
            if value in (None, [], {}) or (isinstance(value, str) and not given(value)):
                continue
            if step.conversion is UNTYPED or step.rule.optional:
                continue
            if step.typed(value) is None:
                found[codes.UNTYPED, key] = None
            elif step.conversion.numeric and decimal(value) is not None:
                found[codes.ROUNDED, key] = None
    return list(found)
