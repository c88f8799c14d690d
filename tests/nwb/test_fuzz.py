"""Any text as a subject's age, weight or species gives a legal record, and comes back."""

import os
import random

from layers_map.nwb.subject_rules import (
    SUBJECT_RULES,
    names_an_animal,
    reveals_birthday,
    reveals_old_age,
)

ROUNDS = int(os.environ.get("LAYERS_MAP_FUZZ_ROUNDS", "2000"))
PIECES = [
    *"PPPYMWDTHS0123456789./,-+ e_\n\0٣²ßİ\ud800",
    *("90", "1e400", "9" * 12, "9" * 5000, "0.5", "nan", "inf", "NCBITaxon_", "RRID:", "P1Y"),
    *(" kg", " g", "lbs", " oz.", " days", " weeks old", "mo", " years", "Mus ", "homo"),
]
OTHERS = [None, True, -1, 1e308, float("nan"), [], ["P1D", "P2D"], {"ref": "a"}]


def test_only_legal_values_come_out():
    chance = random.Random(4)
    for _ in range(ROUNDS):
        value = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        value = chance.choice(OTHERS) if chance.random() < 0.01 else value
        part = {"subject_id": "a"} | dict.fromkeys(("age", "weight", "species"), value)
        fields, residue = SUBJECT_RULES.forward(part)
        assert 0 <= fields.get("ageMonths", 0) <= 89 * 12, value
        assert 0 < fields.get("weightGrams", 1) < 2**53, value
        again = SUBJECT_RULES.backward(fields, residue)
        assert [repr(again[key]) for key in part] == list(map(repr, part.values()))
        is_old, _, _ = reveals_old_age(value), reveals_birthday(value), names_an_animal(value)
        assert is_old or not fields.get("ageIsCapped") or "/" in value, value
