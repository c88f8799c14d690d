"""The shortcuts of the search for telling texts find just what the whole search does."""

import json
import os
import random
import re
from datetime import date
from itertools import islice
from uuid import UUID

import pytest

import layers_map
from layers_map import Settings
from layers_map.privacy.identifiers import (
    ADDRESS_MARK,
    ADDRESS_OR_PATH,
    DATE_START,
    DATES_AT_THE_START,
)
from layers_map.privacy.known import KnownNames
from layers_map.privacy.masking import NO_TEXT, NameSearch, RecordScreen
from layers_map.privacy.screen import Screen
from layers_map.privacy.search import (
    HINTS,
    NUMBER,
    SIGNS,
    TITLE_HINT,
    ZEROS,
    matches_in,
    run_searches,
)
from tests.datasets import BASE, make
from tests.privacy.test_texts import TELLING

EXAMPLES = int(os.environ.get("LAYERS_MAP_EXAMPLES", 4000))
FURTHER = [
    *("2024.3.6", "3/26/24", "26-Mar-24", "26 September 2024", "1 mai 2024", "2 März 2024"),
    *("Dec__3, 2024", "dob 19210417", "1718000000", "1718000000.25", "20240326093000"),
    *("0.20240326", "1.5e+07", "LA10-000000.tdat", "~/raw", "D:\\Documents and Settings\\zq"),
    *("Ms Quill", "Patient: Quill", "aged 93", "age=101", "93 y.o", "record # 12345"),
    *("case no 12345", "social security 123456789", "NHS 12345", "SSN 12345", "bsn 12345"),
    *("(020) 7946 0958", "617.555.0103", "(617)555.0103", "mobile 5550103", "fax 5550103"),
    *("passport 123456", "hospital id 12345", "insurance 12345", "ses-240326"),
    *("26.-Mar-24", "2024_Mar._26", "Tue, Mar 26 10:00:00 CET 2024", "Sept. 3rd, 2024", "6.3.2024"),
    *("3rd of May 2024", "2024may3", "may 3 9:30:00 2024", "20240326T10", "/mnt/zq", "C:/zq"),
]
DESCRIPTION = "dataset_description.json"
PIECES = [*TELLING, *FURTHER]
MARKS = [*"0123456789 -/._:,()+#aMy", "", "", "٣", "\n", "ü", "ſ", "İ"]


def texts(seed):
    """Yield telling texts, and ones that are nearly so, alone and joined."""
    chance = random.Random(seed)
    yield from PIECES
    for _ in range(EXAMPLES):
        letters = list(chance.choice(MARKS).join(chance.sample(PIECES, chance.choice((1, 1, 2)))))
        for _ in range(chance.randrange(3)):
            letters[chance.randrange(len(letters))] = chance.choice(MARKS)
        yield chance.choice((str, str, str.upper, str.lower))("".join(letters))


@pytest.mark.parametrize("hides_dates", [True, False])
def test_no_search_that_is_skipped_would_find_anything(hides_dates):
    rules = {"hides_dates": hides_dates, "is_person": True}
    reasons = set()
    for text in texts(hides_dates):
        shape = text.translate(ZEROS)
        has_hint = any(re.search(hint.pattern, shape, re.IGNORECASE) for hint in HINTS)
        is_searched = has_hint or TITLE_HINT.search(shape)
        expected = run_searches(SIGNS, text, **rules) if is_searched else ()
        assert matches_in(text, **rules) == expected, text
        reasons |= {match.reason for match in expected}
    assert len(reasons) == 8  # Each kind of telling text was among them.


def test_a_date_at_the_start_and_an_address_have_the_marks_that_are_looked_for_first():
    dates = [text for text in texts("marks") if any(one.match(text) for one in DATES_AT_THE_START)]
    addresses = [text for text in texts("marks") if ADDRESS_OR_PATH.search(text)]
    assert min(len(dates), len(addresses)) > 100
    assert [text for text in dates if not DATE_START.match(text)] == []
    assert [text for text in addresses if not ADDRESS_MARK.search(text)] == []


def test_no_telling_file_name_is_passed_over_for_its_shape(tmp_path):
    screen = Screen.of(Settings())
    labels = {re.sub(r"[^A-Za-z0-9]", "", text)[:40] for text in islice(texts("names"), 700)}
    entities = [f"acq-{label}" for label in sorted(labels) if label]
    files = {f"sub-{n}/anat/sub-{n}_{entity}_T1w.nii": b"" for n, entity in enumerate(entities)}
    bundle = layers_map.read(make(tmp_path, files, {DESCRIPTION: BASE[DESCRIPTION]}), jobs=1)
    public = {medium.title.split("_")[1] for medium in bundle.media}
    telling = {entity for entity in entities if screen.matches(entity)}
    assert len(telling) > 50
    assert not public & telling
    assert len(public & set(entities)) > 50


def test_a_line_may_tell_if_any_of_its_texts_does():
    screen = Screen.of(Settings())
    records = RecordScreen(screen)
    verdicts = set()
    for text in texts("lines"):
        if "\\" in text or NO_TEXT.fullmatch(text.encode()):
            continue
        tells = screen.cell_reason("", text) if NUMBER.fullmatch(text) else screen.matches(text)
        rows = [{"uuid": {"value": str(UUID(int=7))}, "name": name} for name in ("E1", text, "E1")]
        record = {"id": "a-1234567", "rows": rows, "size": 20240326}
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
        assert records.may_tell(line.encode()) == bool(tells), text
        verdicts.add(bool(tells))
    assert verdicts == {True, False}


@pytest.mark.parametrize("has_identifiers", [False, True])
def test_a_name_is_found_in_a_line_if_it_is_in_one_of_its_texts(has_identifiers):
    names = KnownNames()
    names.add_name("Zora Müller Quillfeather agent007")
    if has_identifiers:
        names.add_identifier("078-05-1121")
        names.add_identifier("AB 1234")
        names.add_birth_date(date(1961, 4, 7))
    pieces = [
        *("Zora", "ZoraSmith01", "MUELLER", "Müller", "zquillfeather", "agent007", "agent008"),
        *("078 05 1121", "078\n05\t1121", "078051122", "0.078051121", "ab_1234", "7.4.1961"),
        *("AB123\N{FULLWIDTH DIGIT FOUR}", "https://example.org/zora", "10.1234/zora", "zoral"),
    ]
    chance = random.Random(has_identifiers)
    search = NameSearch(names)
    verdicts = set()
    for _ in range(EXAMPLES):
        letters = list(chance.choice(MARKS).join(chance.sample(pieces, chance.choice((1, 1, 2)))))
        for _ in range(chance.randrange(3)):
            letters[chance.randrange(len(letters))] = chance.choice(MARKS)
        text = "".join(letters)
        if NO_TEXT.fullmatch(text.replace("\n", "\\").encode()):
            continue
        line = json.dumps({"id": "a-1234567", "title": text, "size": 78051121}, ensure_ascii=False)
        assert search.may_find(line.encode()) == names.are_in(text), text
        verdicts.add(names.are_in(text))
    assert verdicts == {True, False}
