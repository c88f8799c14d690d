"""Tiers are stored once, on their stimulus, and reach each recording that presents it."""

import tomllib

import pytest
from click.testing import CliRunner

import layers_map
from layers_map.cli.main import main
from tests.convert.test_nothing_unsaid import brainvision
from tests.datasets import SIDECAR, Saved, contents, read_tsv, tsv
from tests.stimuli.made import ONE, STORY, TWO, WORDS, codes, events, heard, sound, source, study

NO_STIM_FILE = {
    f"{ONE}_events.tsv": tsv("onset|duration|trial_type", "1|0|cue", "4|0.002|go", "8|0|go"),
    f"{TWO}_events.tsv": None,
}
LONG_GRID = """File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 2
tiers? <exists>
size = 1
item []:
    item [1]:
        class = "IntervalTier"
        name = "utterance"
        xmin = 0
        xmax = 2
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 6.25e-05
            text = ""
        intervals [2]:
            xmin = 6.25e-05
            xmax = 2
            text = "hello"
"""


def own_rows(bundle, name, *columns):
    table = bundle.events(bundle.stimuli[0], name)
    return [tuple(row[column] for column in columns) for row in table.to_pylist()]


def test_words_give_a_transcript_its_tokens_and_a_tier(tmp_path):
    bundle = study(tmp_path)
    story, words = bundle.stimuli[0], bundle.layers.find(name="words")
    transcript = bundle.expressions[story.audio.transcript_ref]
    assert (transcript.kind, transcript.text) == ("transcript", "Él was bad")
    assert (words.expression, transcript.media_ref) == (transcript.uri, story.uri)
    [tokenization] = bundle.segmentations[story.audio.segmentation_ref].tokenizations
    assert words.tokenization_id == tokenization.uuid
    spans = [(0, 3), (4, 7), (8, 11)]  # É takes two bytes.
    assert [(t.text_span.byte_start, t.text_span.byte_end) for t in tokenization.tokens] == spans
    times = [(t.temporal_span.start, t.temporal_span.ending) for t in tokenization.tokens]
    assert times == [(500, 750), (1000, 1200), (1250, 2000)]
    last = words.annotations[2]
    assert (last.text, last.token_index, last.anchor.text_span.byte_start) == ("bad", 2, 8)
    assert (last.features["pos"], last.features["stop"]) == ("ADJ", "False")
    assert words.licensing is None


def test_each_presentation_places_the_words_and_a_duration_cuts_them(tmp_path):
    bundle = study(tmp_path)
    assert heard(bundle, "01", "text", "onset", "start_sample", "end_sample", "stop") == [
        ("Él", 10.5, 5250, 5375, True),
        ("was", 11, 5500, 5600, True),
        ("bad", 11.25, 5625, 6000, False),
    ]
    assert heard(bundle, "02", "label", "start_sample", "end_sample") == [
        *(("Él", 1250, 1375), ("was", 1500, 1600), ("bad", 1625, 2000)),
        *(("Él", 10_250, 10_375), ("was", 10_500, 10_550)),  # The second time stops at 21.1 s.
    ]
    assert codes(bundle.findings)["stimulus-cut-short"].places == [f"{TWO}_events.tsv"]
    first, _, last = bundle.layers.find(name="words").annotations
    twice = bundle.media.find(subject="02")
    assert bundle.resolve(last, on=twice).start_sample == 1625
    with pytest.raises(layers_map.NotFoundError, match="played 2 times"):
        bundle.resolve(first, on=twice)
    bundle.layers.find(subject="01").annotations[1].anchor.signal_span.start_nanos = 9 * 10**9
    assert heard(bundle, "01", "onset")[0] == (9.5,)


def test_words_get_the_volumes_of_a_scan_and_the_samples_of_its_physiology(tmp_path):
    run = "sub-03/func/sub-03_task-a"
    files = {
        f"{run}_bold.nii.gz": b"",
        f"{run}_bold.json": {"TaskName": "a", "RepetitionTime": 2},
        f"{run}_physio.tsv.gz": b"",
        f"{run}_physio.json": {"SamplingFrequency": 100, "StartTime": -3, "Columns": ["cardiac"]},
        f"{run}_events.tsv": events("4.9|n/a|story|story.wav"),
    }
    bundle = study(tmp_path, files)
    scan = bundle.events(bundle.media.find(suffix="bold"), "words")
    assert scan["start_volume"].to_pylist() == [2, 2, 3]  # 5.4, 5.9 and 6.15 s
    assert scan["end_volume"].to_pylist() == [3, 4, 4]
    pulse = bundle.events(bundle.media.find(suffix="physio"), "words")
    assert pulse["start_sample"].to_pylist() == [840, 890, 915]


def test_several_stimuli_come_in_the_order_of_time(tmp_path):
    files = {
        f"{ONE}_events.tsv": events("1|n/a|a|story.wav", "5|n/a|b|film.mp4", "9|n/a|a|story.wav"),
        "stimuli/film.csv": "word,onset,duration\nhi,0.1,0.2\n",
    }
    film = {"name": "film.mp4", "tiers": {"words": "stimuli/film.csv"}}  # Its file is not shared.
    bundle = layers_map.read(source(tmp_path, files), {"stimuli": [STORY, film]})
    rows = heard(bundle, "01", "label", "onset", "stimulus")
    assert rows[2:5] == [
        ("bad", 2.25, "story.wav"),
        ("hi", 5.1, "film.mp4"),
        ("Él", 9.5, "story.wav"),
    ]
    assert "stimulus-missing" not in codes(bundle.findings)


def test_a_start_by_label_or_in_seconds_changes_no_export(tmp_path):
    by_label = study(tmp_path / "a", NO_STIM_FILE, STORY | {"task": "a", "starts_at": "go"})
    # A duration of one sample is a trigger's, and cuts nothing.
    assert heard(by_label, "01", "onset") == [(4.5,), (5,), (5.25,), (8.5,), (9,), (9.25,)]
    assert codes(by_label.findings)["stimulus-start-absent"].places == [f"{TWO}_eeg.edf"]
    unshared = {"name": "story", "task": "A", "starts_at": 1.5, "tiers": STORY["tiers"]}
    in_seconds = study(tmp_path / "b", NO_STIM_FILE, unshared)
    assert heard(in_seconds, "02", "start_sample") == [(1000,), (1250,), (1375,)]
    assert in_seconds.stimuli.find(name="story").content_digest is None
    for bundle, folder in ((by_label, tmp_path / "a"), (in_seconds, tmp_path / "b")):
        bundle.export("bids", folder / "out", data=folder / "source")
        assert contents(folder / "out") == contents(folder / "source")


def test_stim_file_wins_over_the_settings_and_another_task_has_no_words(tmp_path):
    files = {f"{TWO}_events.tsv": None, "sub-02/eeg/sub-02_task-b_eeg.edf": b""}
    files["task-b_eeg.json"] = SIDECAR | {"TaskName": "b"}
    bundle = study(tmp_path, files, STORY | {"task": "a", "starts_at": 0})
    assert heard(bundle, "01", "onset") == [(10.5,), (11,), (11.25,)]
    assert len(bundle.events(bundle.media.find(subject="02", task="a"), "words")) == 3
    assert len(bundle.events(bundle.media.find(subject="02", task="b"))) == 0


def test_a_stimulus_that_nothing_presents_is_reported_and_stays_in_the_table(tmp_path):
    bundle = study(tmp_path, NO_STIM_FILE, STORY | {"task": "listening", "starts_at": 0})
    assert codes(bundle.findings)["stimulus-not-presented"].places == ["story.wav"]
    assert bundle.table("events")["layer"].to_pylist().count("words") == 3


@pytest.mark.parametrize(
    ("content", "extra"),
    [
        ("Word;Onset;Offset\r\nÉl;0,5;0,75\r\n\r\nwas;1;1,2\r\n".encode("cp1252"), {}),
        ("Words from the start\nword,stop,start,end\nÉl,True,.5,.75\nwas,True,1,1.2\n", {}),
        (tsv("word|stop|onset|duration", "Él|false|0.5|0.25", "was|true|1|0.2"), {}),
        (tsv("text|start_ms|stop_ms", "Él|500|750", "was|1000|1200").encode("utf-16"), {}),
        (
            tsv("said|t0|t1", "Él|500|750", "was|1000|1200"),
            {"columns": {"said": "text", "t0": "start", "t1": "end"}, "time_unit": "ms"},
        ),
        ("Word,Start Time,End Time\nÉl,.5,.75\nwas,1,1.2\n", {}),
        ("word start end\nÉl .5 .75\nwas 1 1.2\n", {}),
        (
            "Word,From Here,To-Here\nÉl,.5,.75\nwas,1,1.2\n",
            {"columns": {"From Here": "start", "To-Here": "end"}},
        ),
        (
            "Begin Time - ss.msec,End Time - ss.msec,Default\n.5,.75,Él\n1,1.2,was\n",
            {"columns": {"Default": "text"}},
        ),
        ("Begin Time - msec,End Time - msec,words\n500,750,Él\n1000,1200,was\n", {}),
    ],
)
def test_tables_as_people_save_them(tmp_path, content, extra):
    bundle = study(tmp_path, {"stimuli/story_words.tsv": content}, STORY | extra)
    rows = own_rows(bundle, "words", "text", "start_nanos", "end_nanos")
    assert rows == [("Él", 500_000_000, 750_000_000), ("was", 10**9, 1_200_000_000)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Él,0.5,0.75\n", "it has no header. Add a first line"),
        ("Él,,,\nwas,was,1,1.2\n", "it has no header. Add a first line"),
        ("said,t0\nÉl,0.5\n", "Name yours in the settings"),
        (tsv("onset|offset|rank", "1|2|3"), "its columns are onset, offset, rank"),
        (LONG_GRID[: LONG_GRID.index("        intervals [2]")], "fewer intervals than it declares"),
        (LONG_GRID.replace("xmin = 0", "xmin = -1"), "a time below 0"),
        ('File type = "ooTextFile"\nnonsense', "not a TextGrid"),
    ],
)
def test_a_bad_tier_is_an_error_finding_that_names_the_cause(tmp_path, content, cause):
    bundle = study(tmp_path, {"stimuli/story_words.tsv": content})
    assert cause in codes(bundle.findings)["unreadable-file"].message
    assert (len(bundle.media), len(bundle.stimuli)) == (2, 1)


@pytest.mark.parametrize(
    ("stimulus", "cause"),
    [
        (STORY | {"file": "stimuli/stroy.wav"}, "stimuli/story.wav"),
        (STORY | {"tiers": "../words.tsv"}, "which is not there"),
        (STORY | {"columns": {"pso": "pos"}}, "has 'pso'"),
        (STORY | {"task": "a"}, "give starts_at"),
        ({"tiers": "stimuli/story_words.tsv"}, "give its file"),
    ],
)
def test_wrong_settings_stop_the_import(tmp_path, stimulus, cause):
    with pytest.raises(layers_map.InputError, match=cause):
        study(tmp_path, stimulus=stimulus)
    assert not (tmp_path / "bundle").exists()


TABLE = "stimuli/story_words.tsv"
BOTH_TIERS = {"words": TABLE, "phones": TABLE}
ALIGNED = "Begin,End,Label,Type,Speaker\n1,2,so,words,a\n1,1.25,S,phones,a\n1.25,2,OW1,phones,a\n"
FROM_PRAAT = tsv("tmin|tier|text|tmax", "1|word|so|2", "1|phone|S|1.25", "1.25|phone|OW1|2")
BY_SPEAKER = FROM_PRAAT.replace("word", "Ann - words").replace("phone", "Ann - phones")


@pytest.mark.parametrize(
    ("content", "tiers"),
    [(ALIGNED, BOTH_TIERS), (ALIGNED, TABLE), (FROM_PRAAT, BOTH_TIERS), (BY_SPEAKER, BOTH_TIERS)],
)
def test_each_tier_of_one_table_has_only_its_own_rows(tmp_path, content, tiers):
    bundle = study(tmp_path, {TABLE: content}, STORY | {"tiers": tiers})
    assert own_rows(bundle, "words", "text", "onset", "duration") == [("so", 1, 1)]
    assert own_rows(bundle, "phones", "label", "onset") == [("S", 1), ("OW1", 1.25)]
    assert bundle.expressions[bundle.stimuli[0].audio.transcript_ref].text == "so"


def test_a_tier_keeps_the_rows_that_spell_its_name_otherwise(tmp_path):
    bundle = study(tmp_path, {TABLE: ALIGNED + "2,3,then,Words.,a\n"}, STORY | {"tiers": TABLE})
    assert own_rows(bundle, "words", "text") == [("so",), ("then",)]


def test_phones_are_not_taken_for_the_words_of_a_tier_with_another_name(tmp_path):
    content = ALIGNED.replace("words", "spelling")
    study(tmp_path, {TABLE: content}, STORY | {"tiers": BOTH_TIERS})
    assert "OW1" not in Saved(tmp_path / "bundle").text


def test_a_tier_of_a_table_that_the_settings_do_not_name_is_not_imported(tmp_path):
    bundle = study(tmp_path, {TABLE: ALIGNED})
    assert own_rows(bundle, "words", "text") == [("so",)]
    assert "OW1" not in Saved(tmp_path / "bundle").text


@pytest.mark.parametrize(
    ("header", "tags"),
    [
        ("label|start|end|type", ("word", "non-word")),
        ("text|start|end|type", ("content word", "function word")),
        ("word|start|end|tier", ("1", "2")),
    ],
)
def test_a_column_that_only_tags_the_words_divides_nothing(tmp_path, header, tags):
    bundle = study(tmp_path, {TABLE: tsv(header, f"so|0|1|{tags[0]}", f"ba|1|2|{tags[1]}")})
    assert own_rows(bundle, "words", "text") == [("so",), ("ba",)]


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        (("Ann", "Bob"), "names the tiers Ann, Bob, and none of them may be 'words'"),
        (("Ann - words", "Bob - words"), "several of them may be 'words'"),
        (("words", "", "phones"), "its column tier names no tier in row 2"),
    ],
)
def test_a_table_whose_tiers_do_not_fit_the_settings_says_so(tmp_path, tiers, cause):
    rows = [f"1|{tier}|so|2" for tier in tiers]
    bundle = study(tmp_path, {TABLE: tsv("tmin|tier|text|tmax", *rows)})
    assert cause in codes(bundle.findings)["unreadable-file"].message


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("word|start|length|offset", "so|1|0.5|33", {"length": "duration"}),
        ("word|start|length|end", "so|1|0.5|33", {"length": "duration"}),
        ("word|offset|start|end", "so|33|1|1.5", {}),
        ("word|offset|start|duration", "so|33|1|0.5", {}),
        ("word|end|onset|offset", "so|33|1|1.5", {}),
        ("word|onset|start|end", "so|33|1|1.5", {}),
        ("word|onset|offset|t0|duration", "so|33|34|1|0.5", {"t0": "start"}),
        ("word|onset|offset|word_onset|word_duration", "so|33|34|1|0.5", {}),
        ("word|start_ms|end|end_ms", "so|1000|33|1500", {}),
        ("text|word_onset|duration", "so|1|0.5", {}),
    ],
)
def test_the_times_come_from_columns_that_belong_together(tmp_path, header, row, columns):
    bundle = study(tmp_path, {TABLE: tsv(header, row)}, STORY | {"columns": columns})
    assert own_rows(bundle, "words", "start_nanos", "end_nanos") == [(10**9, 1_500_000_000)]
    assert heard(bundle, "01", "onset", "duration") == [(11, 0.5)]


@pytest.mark.parametrize(
    "header",
    [
        "word|word_onset|word_offset|pos|phone|onset|offset",
        "word|start|end|pos|phone|phone_start|phone_end",
    ],
)
def test_a_row_for_each_phone_gives_each_word_once(tmp_path, header):
    rows = ("so|0|1|ADV|S|0|0.25", "so|0|1|ADV|OW|0.25|1", "so|1|2|X|Z|1|2")
    bundle = study(tmp_path, {TABLE: tsv(header, *rows)}, STORY | {"tiers": BOTH_TIERS})
    words = own_rows(bundle, "words", "text", "onset", "duration", "pos")
    assert words == [("so", 0, 1, "ADV"), ("so", 1, 1, "X")]
    assert "phone" not in bundle.layers.find(name="words").annotations[0].features
    phones = own_rows(bundle, "phones", "label", "onset", "duration")
    assert phones == [("S", 0, 0.25), ("OW", 0.25, 0.75), ("Z", 1, 1)]


def test_phones_without_times_of_their_own_do_not_repeat_their_word(tmp_path):
    table = tsv("word|start|end|phone", "so|0|1|S", "so|0|1|OW", "so|1|2|S", "so|1|2|OW")
    bundle = study(tmp_path, {TABLE: table})
    assert own_rows(bundle, "words", "text", "onset", "duration") == [("so", 0, 1), ("so", 1, 1)]


def test_the_times_of_phones_are_not_taken_for_those_of_words(tmp_path):
    files = {TABLE: tsv("word|phone|start|end", "so|S|0|0.25", "so|OW|0.25|1", "I|AY|1|2")}
    bundle = study(tmp_path / "words", files)
    assert any("word_start and word_end" in finding.message for finding in bundle.findings)
    assert not [layer for layer in bundle.layers if "so" in {a.label for a in layer.annotations}]
    bundle = study(tmp_path / "phones", files, STORY | {"tiers": {"phones": TABLE}})
    assert own_rows(bundle, "phones", "label", "onset") == [("S", 0), ("OW", 0.25), ("AY", 1)]


def test_a_word_that_is_said_twice_stays_beside_its_pronunciation(tmp_path):
    table = tsv("word|phones|start|end", "no|N OW|0|1", "no|N OW|1|2")
    assert own_rows(study(tmp_path, {TABLE: table}), "words", "text") == [("no",), ("no",)]


@pytest.mark.parametrize("column", ["Part of speech", "pos-tag"])
def test_a_column_of_tags_may_have_several_words_in_its_name(tmp_path, column):
    files = {TABLE: tsv(f"word|start|end|{column}", "so|0|1|ADV")}
    bundle = study(tmp_path, files, STORY | {"columns": {column: "pos"}})
    [tags] = [layer for layer in bundle.layers if layer.subkind == "pos"]
    assert [tag.label for tag in tags.annotations] == ["ADV"]


@pytest.mark.parametrize("header", ["sentence|onset", "Sentence|Sentence Onset"])
def test_the_text_may_stand_under_the_tiers_own_name(tmp_path, header):
    files = {TABLE: tsv(header, "It is|0.5")}
    bundle = study(tmp_path, files, STORY | {"tiers": {"sentences": TABLE}})
    assert own_rows(bundle, "sentences", "label", "onset") == [("It is", 0.5)]


def test_each_table_may_have_its_own_names_for_the_text_and_the_start(tmp_path):
    files = {TABLE: tsv("spoken|t0", "so|1"), "stimuli/sounds.tsv": tsv("seg|from", "S|2")}
    stimulus = STORY | {
        "tiers": {"words": TABLE, "phones": "stimuli/sounds.tsv"},
        "columns": {"spoken": "text", "seg": "text", "t0": "start", "from": "start"},
    }
    bundle = study(tmp_path / "a", files, stimulus)
    assert own_rows(bundle, "words", "label", "onset") == [("so", 1)]
    assert own_rows(bundle, "phones", "label", "onset") == [("S", 2)]
    bundle = study(tmp_path / "b", files | {TABLE: tsv("spoken|seg|t0", "so|S|1")}, stimulus)
    assert "columns spoken and seg the text" in codes(bundle.findings)["unreadable-file"].message


def test_milliseconds_that_pass_for_seconds_are_reported(tmp_path):
    bundle = study(tmp_path, {"stimuli/story_words.tsv": tsv("word|start|end", "so|500|750")})
    assert codes(bundle.findings)["tier-past-the-end"].places == ["story.wav"]


def test_pauses_repeats_and_words_without_times(tmp_path):
    rows = ("one,|1|2", "one,|1|2", "sp|2|3", "lost|n/a|n/a", "two|3|4")
    bundle = study(tmp_path, {"stimuli/story_words.tsv": tsv("word|start|end", *rows)})
    assert bundle.expressions[bundle.stimuli[0].audio.transcript_ref].text == "one, lost two"
    assert codes(bundle.findings)["tier-row-untimed"].count == 1
    assert heard(bundle, "02", "text")[:4] == [("one,",), ("one,",), (None,), ("two",)]


def test_a_textgrid_from_outside_the_dataset_with_an_exponent(tmp_path):
    (grid := tmp_path / "mine.TextGrid").write_text(LONG_GRID)
    bundle = study(tmp_path, stimulus=STORY | {"tiers": str(grid)})
    assert own_rows(bundle, "utterance", "label", "start_nanos") == [("hello", 62_500)]
    assert str(tmp_path) not in Saved(tmp_path / "bundle").text


def test_a_column_becomes_a_layer_of_tags_that_follows_edits(tmp_path):
    bundle = study(tmp_path, stimulus=STORY | {"columns": {"pos": "pos"}})
    words, tags = bundle.layers.find(name="words"), bundle.layers.find(name="pos")
    assert (tags.kind, tags.subkind) == ("token-tag", "pos")
    assert (tags.expression, tags.tokenization_id) == (words.expression, words.tokenization_id)
    assert "pos" not in words.annotations[0].features
    assert heard(bundle, "01", "pos") == [("PRON",), ("AUX",), ("ADJ",)]
    del words.annotations[0]
    words.annotations[1].text = "good"
    bundle.save()
    assert not layers_map.validate(tmp_path / "bundle").failed()
    text = Saved(tmp_path / "bundle").text
    assert '"was good"' in text
    assert not any(gone in text for gone in ("Él", '"bad"', "PRON"))
    reopened = layers_map.Bundle.open(tmp_path / "bundle")
    assert heard(reopened, "01", "label", "pos") == [("was", "AUX"), ("good", "ADJ")]
    findings = reopened.export("bids", tmp_path / "out", data=tmp_path / "source")
    assert "the tier words" in " ".join(finding.message for finding in findings)
    reopened.layers.remove(reopened.layers.find(name="words"))
    reopened.save()
    assert not layers_map.validate(tmp_path / "bundle").failed()
    assert not any(gone in Saved(tmp_path / "bundle").text for gone in ("good", "AUX", "oken"))


def test_a_long_transcript_continues_in_parts(tmp_path):
    rows = [f"w{n}|{n}|{n + 1}" for n in range(400)]
    files = {"stimuli/story_words.tsv": tsv("word|start|end", *rows)}
    bundle = study(tmp_path, files, records={"max_bytes": 20_000})
    assert len(Saved(tmp_path / "bundle").of(".segmentation")) > 1
    [tokenization] = bundle.segmentations[0].tokenizations
    assert [token.text for token in tokenization.tokens] == [f"w{n}" for n in range(400)]


def test_a_tier_added_to_a_stimulus_reaches_every_listener_and_an_export(tmp_path):
    bundle = study(tmp_path, stimulus=None)
    story = bundle.stimuli[0]
    bundle.annotate(story, "laughs", [{"onset": 0.2, "duration": 0.1, "label": "ha"}])
    bundle.annotate(story, "words", [{"start": 0.5, "end": 1, "word": "so", "stop": True}])
    bundle.save()
    assert not layers_map.validate(tmp_path / "bundle").failed()
    bundle = layers_map.Bundle.open(tmp_path / "bundle")
    assert bundle.layers.find(name="laughs").licensing is None
    assert heard(bundle, "01", "start_sample", layer="laughs") == [(5100,)]
    assert heard(bundle, "02", "start_sample", layer="laughs") == [(1100,), (10_100,)]
    assert bundle.expressions[bundle.stimuli[0].audio.transcript_ref].text == "so"
    bundle.export("bids", tmp_path / "out")
    rows = read_tsv(tmp_path / f"out/derivatives/annotations/{TWO}_desc-laughs_events.tsv")
    assert [(row["onset"], row["trial_type"]) for row in rows] == [("2.2", "ha"), ("20.2", "ha")]


def test_a_storys_words_stay_public_and_a_participants_name_does_not(tmp_path):
    rows = ("On|0|1", "2024-03-26|1|2", "Quist|2|3", "left|3|4", "Mr|4|5", "Slater|5|6")
    files = {
        "participants.tsv": tsv("participant_id|name", "sub-01|Zelda Quist", "sub-02|Ann Other"),
        "stimuli/story_words.tsv": tsv("word|start|end", *rows),
    }
    bundle = study(tmp_path, files)
    assert "Quist" not in Saved(tmp_path / "bundle").text
    transcript = bundle.expressions[bundle.stimuli[0].audio.transcript_ref]
    assert transcript.text == "On 2024-03-26 ***** left Mr Slater"
    assert heard(bundle, "02", "text")[:4] == [("On",), ("2024-03-26",), (None,), ("left",)]
    private = bundle.events(bundle.stimuli[0], "words", private=True)
    assert private["text"].to_pylist()[:4] == ["On", "2024-03-26", "Quist", "left"]
    review = layers_map.review(tmp_path / "bundle")
    assert "words of story.wav, 6 entries" in codes(review.findings)["transcript-public"].message


def test_the_phones_of_a_participants_name_do_not_spell_it(tmp_path):
    words = ("On|0|1|on", "Quist|1|2|kwist", "left|2|3|left")
    phones = ("AA|0|1", "K|1|1.3", "W|1.3|1.6", "IH|1.6|2.01", "L|2.01|3")
    files = {
        "participants.tsv": tsv("participant_id|name", "sub-01|Zelda Quist", "sub-02|Ann Other"),
        "stimuli/story_words.tsv": tsv("word|start|end|sound", *words),
        "stimuli/story_phones.tsv": tsv("phone|start|end", *phones),
    }
    tiers = {name: f"stimuli/story_{name}.tsv" for name in ("words", "phones")}
    bundle = study(tmp_path, files, stimulus=STORY | {"tiers": tiers})
    assert own_rows(bundle, "phones", "label") == [("AA",), (None,), (None,), (None,), ("L",)]
    assert own_rows(bundle, "words", "sound") == [("on",), (None,), ("left",)]
    assert bundle.events(bundle.stimuli[0], "words", private=True)["sound"][1].as_py() == "kwist"
    private = bundle.events(bundle.stimuli[0], "phones", private=True)
    assert private["label"].to_pylist() == ["AA", "K", "W", "IH", "L"]
    assert not layers_map.validate(tmp_path / "bundle").failed()


@pytest.mark.parametrize(
    ("column", "cell", "is_public"),
    [
        ("phone", "AH0", True),
        ("phone", "555 0103", False),
        ("prev_phone", "AH0", True),
        ("phone_onset", "1.0625", True),
        ("phone_owner", "Quillon", False),
    ],
)
def test_a_column_called_phone_is_public_if_it_has_sounds(tmp_path, column, cell, is_public):
    study(tmp_path, {f"{ONE}_events.tsv": tsv(f"onset|duration|{column}", f"1|0|{cell}")})
    assert (cell in Saved(tmp_path / "bundle").text) == is_public


def test_the_patients_of_sentences_are_nobodys_names(tmp_path):
    rows = ("1|0|cat|The dog chased the cat", "2|0|girl|The girl was seen")
    study(tmp_path, {f"{ONE}_events.tsv": tsv("onset|duration|patient|sentence", *rows)})
    assert "The dog chased the cat" in Saved(tmp_path / "bundle").text


def test_the_import_prints_settings_that_work(tmp_path):
    arguments = ["import", str(source(tmp_path, NO_STIM_FILE)), "-o", str(tmp_path / "plain")]
    printed = CliRunner().invoke(main, arguments).output
    assert "tiers-not-imported" in printed
    pasted = [line for line in printed.splitlines() if line.startswith("    ")]
    bundle = layers_map.read(tmp_path / "source", tomllib.loads("\n".join(pasted)))
    assert heard(bundle, "02", "onset") == [(0.5,), (1,), (1.25,)]
    assert "tiers-not-imported" not in codes(bundle.findings)


def test_an_update_takes_new_words_and_keeps_our_tier_and_our_edit(tmp_path):
    bundle = study(tmp_path)
    bundle.annotate(bundle.stimuli[0], "laughs", [{"onset": 0.2, "label": "ha"}])
    bundle.layers.find(name="words").annotations[0].text = "She"
    bundle.save()
    longer = WORDS.replace("bad", "awful") + tsv("today|2|2.4|NOUN|False")
    (tmp_path / "source/stimuli/story_words.tsv").write_text(longer, encoding="utf-8")
    assert not layers_map.update(tmp_path / "bundle").conflicts
    assert not layers_map.validate(tmp_path / "bundle").failed()
    bundle = layers_map.Bundle.open(tmp_path / "bundle")
    assert heard(bundle, "01", "label") == [("She",), ("was",), ("awful",), ("today",)]
    assert heard(bundle, "01", "onset", layer="laughs") == [(10.2,)]
    transcript = bundle.expressions[bundle.stimuli[0].audio.transcript_ref]
    assert transcript.text == "She was awful today"
    last = bundle.layers.find(name="words").annotations[3].anchor.text_span
    assert transcript.text[last.byte_start : last.byte_end] == "today"


def test_an_update_keeps_the_stimuli_of_subjects_that_it_does_not_read_again(tmp_path):
    study(tmp_path, {f"{TWO}_events.tsv": events("1|1|a|a.png"), "stimuli/a.png": b""}, None)
    (tmp_path / f"source/{ONE}_events.tsv").write_text(events("3|2.5|story|story.wav"))
    layers_map.update(tmp_path / "bundle")
    assert not layers_map.validate(tmp_path / "bundle").failed()
    assert len(layers_map.Bundle.open(tmp_path / "bundle").stimuli) == 2


def test_an_update_follows_stimuli_that_come_and_change_while_the_subjects_do_not(tmp_path):
    study(tmp_path, {f"{TWO}_events.tsv": events("1|1|a|a.txt")}, None)
    for content in (b"one", b"and another"):
        (tmp_path / "source/stimuli/a.txt").write_bytes(content)
        layers_map.update(tmp_path / "bundle")
        stimuli = layers_map.Bundle.open(tmp_path / "bundle").stimuli
        assert [one.file_size_bytes for one in stimuli if one.title == "a"] == [len(content)]


def test_the_words_stay_placed_when_a_renamed_task_and_label_are_applied(tmp_path):
    bundle = study(tmp_path, NO_STIM_FILE, STORY | {"task": "a", "starts_at": "go"})
    bundle.rename_task("a", "listening")
    bundle.relabel_events({"go": "story"})
    bundle.annotate(bundle.stimuli[0], "laughs", [{"onset": 0.2, "label": "ha"}])
    applied = layers_map.apply(bundle, tmp_path / "source")
    assert "the tier laughs" in codes(applied.findings)["convert-not-held"].message
    bundle = layers_map.Bundle.open(tmp_path / "bundle")
    assert heard(bundle, "01", "onset")[:2] == [(4.5,), (5,)]
    assert heard(bundle, "01", "onset", layer="laughs") == [(4.2,), (8.2,)]


@pytest.mark.parametrize(
    ("last_row", "texts"),
    [
        ("Total|1.5|1.95", ["Él", "was"]),
        ("Mean|0.75|0.98", ["Él", "was"]),
        ("Total|n/a|1.95", ["Él", "was"]),
        ("total|1.5|1.8", ["Él", "was", "total"]),
        ("mean|n/a|n/a", ["Él", "was", "mean"]),
    ],
)
def test_a_row_of_totals_is_no_word(tmp_path, last_row, texts):
    table = tsv("word|start|end", "Él|0.5|0.75", "was|1|1.2", last_row)
    bundle = study(tmp_path, {"stimuli/story_words.tsv": table})
    assert own_rows(bundle, "words", "text") == [(text,) for text in texts]


@pytest.mark.parametrize("audio", [sound(45, rate=100), b""], ids=["measured", "no length"])
def test_rows_for_the_parts_of_one_playing_start_the_words_once(tmp_path, audio):
    files = {
        "stimuli/story.wav": audio,
        "stimuli/story_words.tsv": tsv("word|start|end", "once|6|7", "end|41|42"),
        f"{ONE}_events.tsv": events("2|4|music|story.wav", "7|38|story|story.wav"),
        # A foretaste and then all of it, and later two attempts that were broken off.
        f"{TWO}_events.tsv": events(
            *("0|8|foretaste|story.wav", "10|45|story|story.wav"),
            *("100|8|story|story.wav", "110|8|story|story.wav"),
        ),
    }
    bundle = study(tmp_path, files)
    assert heard(bundle, "01", "text", "onset") == [("once", 8), ("end", 43)]
    assert heard(bundle, "02", "onset") == [(6,), (16,), (51,), (106,), (116,)]
    assert codes(bundle.findings)["stimulus-in-parts"].places == [f"{ONE}_events.tsv"]
    assert codes(bundle.findings)["stimulus-cut-short"].places == [f"{TWO}_events.tsv"]


def test_no_word_is_placed_beyond_a_pause_of_unknown_length(tmp_path):
    # At 100 Hz, the recorder was started again at 11.1 s, during the story's second word.
    files = brainvision(f"{ONE}_eeg", {"Cz": "uV"}, "Mk2=New Segment,,1111,1,0\n")
    bundle = study(tmp_path, files | {f"{ONE}_eeg.edf": None})
    assert heard(bundle, "01", "text", "onset", "end_sample") == [
        ("Él", 10.5, 1075),
        ("was", 11, 1110),
    ]
    assert codes(bundle.findings)["stimulus-across-a-pause"].places == [f"{ONE}_events.tsv"]
