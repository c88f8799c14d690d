"""Whole columns give what single cells give.

A fast path takes only a column whose cells are all plain. So one odd row at the end of a table
sends the same cells down the plain path.
"""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest
from msgspec.structs import replace

from layers_map.formats.bids.event_tables import event_format
from layers_map.formats.bids.rules import SENSORS
from layers_map.mapping.conversions import Context
from layers_map.mapping.rows import CELLS_IN_A_SLICE, read_rows
from layers_map.mapping.wire import clip_to_lexicon
from layers_map.model.clock import Clock
from layers_map.model.events import Encoder
from layers_map.model.time_columns import Timing, exact_nanos, number_range, to_spans
from layers_map.privacy.identifiers import may_tell
from layers_map.sources.tables import TableSpec, parse_table
from layers_map.structs import KnowledgeRef, MediaScope, SensorSpec

MEDIUM = "at://did:web:example.org/pub.layers.media.media/m"
RATES = [500, 512, 2048, Fraction("1017.25"), Fraction(1000, 3), Fraction("600.614990234375")]
NUMBERS = [
    lambda rng: f"{rng.uniform(0, 5000):.3f}",  # At 500 Hz, half of these are ties.
    lambda rng: f"{rng.uniform(-999_999, 999_999):.9f}",
    lambda rng: f"{rng.uniform(0, 10**7):.9f}",
    lambda rng: f"{rng.uniform(0, 50):.4f}000000",
    lambda rng: repr(rng.uniform(-1, 5000)),
    lambda rng: repr(rng.randrange(10**6) / 4096),
    lambda rng: str(rng.randrange(3)),
    lambda rng: rng.choice([None, "0.25", "0.1234567895"]),
    lambda rng: rng.choice(["1", "1.", ".5", "07", "-0", "1,5", "-", "1-2", "1.2.3", "", "1e3"]),
    lambda rng: rng.choice(["", "-"]) + f"9007199.25474099{rng.randrange(5)}",  # around 2^53
    lambda rng: "0.0",
    lambda rng: None,
]


def column(rng, makers, count):
    make = rng.choice(makers)
    return [make(rng) for _ in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_times_are_those_of_single_cells(seed):
    rng = random.Random(seed)
    for _ in range(250):
        count, unit = rng.randint(1, 12), rng.choice(["s", "s", "ms", "ns"])
        closing = rng.choice([{"duration": "closing", "duration_unit": unit}, {"end": "closing"}])
        timing = Timing("onset", onset_unit=unit, sample="sample", **closing)
        clock = Clock(MediaScope(media_ref=MEDIUM), Fraction(rng.choice(RATES)))
        columns = {key: column(rng, NUMBERS, count) for key in ("onset", "closing", "sample")}
        if rng.random() < 0.5:
            samples = to_spans(columns, timing, clock).fields["startSample"]
            columns["sample"] = [None if sample is None else str(sample) for sample in samples]
        spoilt = {key: [*cells, "odd"] for key, cells in columns.items()}
        fast, plain = to_spans(columns, timing, clock), to_spans(spoilt, timing, clock)
        for ours, theirs in zip(fast, plain, strict=True):
            assert ours == {key: cells[:-1] for key, cells in theirs.items()}
        assert {type(time) for time in fast.fields["startNanos"]} <= {int, type(None)}


def test_times_and_samples_are_those_of_fractions():
    rng = random.Random(0)
    for _ in range(300):
        cells, rate = column(rng, NUMBERS[:2] + NUMBERS[3:7], 20), Fraction(rng.choice(RATES))
        seconds = [Fraction(Decimal(text)) for text in cells]
        nanos = exact_nanos(cells, "s")
        assert list(map(Fraction, nanos)) == [time * 10**9 for time in seconds]
        clock = Clock(MediaScope(media_ref=MEDIUM), rate)
        fields = to_spans({"onset": cells}, Timing("onset"), clock).fields
        assert fields["startSample"] == [round(time * rate) for time in seconds]
        assert number_range(cells) == (float(min(seconds)), float(max(seconds)))


def test_annotations_are_those_of_single_rows():
    texts = [
        lambda rng: rng.choice(["go", "stop", "Cz"]),
        lambda rng: rng.choice([None, "go", "", "é語\x7f"]),
        lambda rng: rng.choice([None, 'a "b"', "a\\b", "\n"]),
        lambda rng: rng.choice("x語") * rng.choice([63, 64, 65, 128, 129, 171, 513, 1024, 1400]),
        lambda rng: None,
    ]
    rng = random.Random(0)
    clock = Clock(MediaScope(media_ref=MEDIUM), Fraction(500))
    tags = {"other": {"go": KnowledgeRef(source="hed", identifier="Move", label="other")}}
    for _ in range(200):
        keys = rng.sample(["trial_type", "value", "HED", "channel", "other", "#more-1"], 4)
        form = event_format({"columns": keys}, MEDIUM, {"Cz": "0" * 36})
        encoder = Encoder(replace(form, groundings=tags))
        columns = {"onset": column(rng, NUMBERS, 6)} | {key: column(rng, texts, 6) for key in keys}
        spoilt = {key: [*cells, "\t", None] for key, cells in columns.items()}
        [fast], [plain] = (encoder.encode(table, "0" * 36, clock) for table in (columns, spoilt))
        assert fast == plain[:-2]
        assert all(map(json.loads, plain))


def test_every_row_of_a_long_table_has_its_number():
    form = event_format({}, MEDIUM, {})
    batches = Encoder(form).encode({"onset": ["1"] * 9000}, "a" * 36, Clock(MediaScope()))
    uuids = [json.loads(text)["uuid"]["value"] for batch in batches for text in batch]
    assert uuids == ["a" * 24 + f"{row:012x}" for row in range(9000)]


def test_a_column_may_tell_if_a_cell_of_it_does():
    rng = random.Random(0)
    pieces = ["1", "12", "2024", "20240326", "03", "26", "-", ".", ".", "-"]
    for _ in range(3000):
        cells = ["".join(rng.choices(pieces, k=rng.randint(1, 6))) for _ in range(2)]
        assert may_tell(cells) == may_tell([*cells, "x"]), cells
    assert may_tell(["1.5"] * 40 + ["2024-03-26"])


@pytest.mark.parametrize("row", [0, CELLS_IN_A_SLICE - 1, CELLS_IN_A_SLICE, 2 * CELLS_IN_A_SLICE])
def test_one_cell_counts_wherever_it_is_in_a_long_column(row):
    def with_cell(cell):
        cells = ["1.5"] * (2 * CELLS_IN_A_SLICE + 1)
        cells[row] = cell
        return cells

    assert may_tell(with_cell("2024-03-26"))
    assert not may_tell(with_cell("2.5"))
    assert number_range(with_cell("-7")) == (-7, 1.5)
    assert number_range(with_cell("7")) == (1.5, 7)
    assert number_range(with_cell("seven")) is None
    assert number_range(with_cell(None)) is None


def test_the_uuids_of_a_long_table_count_its_rows():
    stem, rows = "0" * 36, 9000
    encoder = Encoder(event_format({"columns": []}, MEDIUM, {}))
    clock = Clock(MediaScope(media_ref=MEDIUM), Fraction(500))
    batches = encoder.encode({"onset": list(map(str, range(rows)))}, stem, clock)
    uuids = [json.loads(text)["uuid"]["value"] for batch in batches for text in batch]
    assert [int(uuid[24:], 16) for uuid in uuids] == list(range(rows))


@pytest.mark.parametrize("rows", [3, 12, 30_000])
def test_plain_tables_are_read_as_quoted_ones_are(rows):
    rng = random.Random(rows)
    for _ in range(1 if rows > 100 else 400):
        words = rng.choice([["1.5", "n/a", "go"], ["", " a ", "é", "n/a", "2"]])
        lines = ["\tb\tc"]
        for row in range(rows):
            cells = [f"{row}.{row:030}", *rng.choices(words, k=2)]
            if rows < 100 and rng.random() < 0.1:
                cells = rng.choices(words, k=rng.randint(0, 5))
            lines.append("\t".join(cells))
        rest = "\n".join(lines) + "\n" * rng.randrange(3)
        plain, quoted = (f"{key}{rest}".encode() for key in ("onset", '"onset"'))
        assert parse_table(plain, TableSpec("onset")) == parse_table(quoted, TableSpec("onset"))


@pytest.mark.parametrize("seed", range(4))
def test_scaled_numbers_are_those_of_single_cells(seed):
    rng = random.Random(seed)
    extremes = ["-0.0000004", "0.0000005", "1e-400", "1e15", "999999.999999999", "1e400", " 2 "]
    makers = [*NUMBERS, lambda rng: rng.choice(extremes), lambda rng: rng.choice(["nan", "1_0"])]
    for _ in range(250):
        cells = column(rng, makers, rng.randint(1, 4))
        context = Context({"x": {"Units": rng.choice(["m", "mm", "um", "nm"])}})
        keys = ("x", "size", "impedance")  # The last two cannot be negative.
        whole = read_rows(SENSORS, SensorSpec, dict.fromkeys(keys, cells), context)
        single = read_rows(SENSORS, SensorSpec, dict.fromkeys(keys, (*cells, "odd")), context)
        assert (whole[0], whole[1]) == (single[0][:-1], single[1][:-1]), cells


def test_a_list_of_integers_keeps_those_within_the_limits():
    rng = random.Random(0)
    schema = {"type": "array", "maxLength": 3, "items": {"type": "integer", "minimum": 0}}
    numbers = [0, 1, 7, 2**53 - 1]
    for _ in range(300):
        items = rng.choices([*numbers * 3, -1, 2**53, 1.0, True, None], k=rng.randrange(6))
        admitted = [item for item in items if type(item) is int and item in numbers]
        assert clip_to_lexicon(items, schema) == (admitted[:3] or None), items
