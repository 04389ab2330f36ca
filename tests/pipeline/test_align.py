import itertools
import json
import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlx_speech
from mlx_speech import Job, Segment, Transcript, TranscriptError, Word, format_transcript
from mlx_speech.pipeline.align.script import aligned
from tests.support import DATA, HELLO, STORY_TEXT

COMMON = ["the", "a", "of", "and", "to", "it", "was"]


def utterances(rng, count):
    def word():
        rare = "".join(rng.choices("bcdefgiklmnoprstu", k=rng.randint(4, 9)))
        return rng.choice(COMMON) if rng.random() < 0.4 else rare

    return [[word() for _ in range(rng.randint(8, 25))] for _ in range(count)]


def recognised(said, mishear=lambda word: word):
    """A transcript of utterances a second apart, and their true spans."""
    segments, now = [], 0.0
    for texts in said:
        words = tuple(
            Word(" " + mishear(text), now + n / 4, now + (n + 1) / 4, 0.9)
            for n, text in enumerate(texts)
        )
        text = "".join(word.word for word in words)
        segments.append(Segment(start=now, end=words[-1].end, text=text, words=words))
        now = words[-1].end + 1
    return Transcript(segments=tuple(segments), duration=now)


@given(st.integers(0, 999), st.integers(0, 7), st.integers(0, 7), st.sampled_from([" ", "\n"]))
def test_a_cut_and_an_invented_passage_shift_nothing(seed, cut, added, between):
    rng = random.Random(seed)
    *said, invented = utterances(rng, 9)
    heard = recognised(said, lambda word: word[:-1] + "y" if rng.random() < 0.15 else word)
    script = [(texts, segment) for texts, segment in zip(said, heard.segments, strict=True)]
    del script[cut]
    script.insert(added, (invented, None))
    text = between.join(" ".join(texts).capitalize() + "." for texts, _ in script)
    words = aligned(text, heard, "a.wav").words
    assert [word.word.strip() for word in words] == text.split()
    assert all(a.start <= a.end <= b.start for a, b in itertools.pairwise(words))
    remaining = iter(words)
    for texts, segment in script:
        own = list(itertools.islice(remaining, len(texts)))
        if segment:
            assert [(w.start, w.end) for w in own] == [(w.start, w.end) for w in segment.words]
        else:
            assert sum(not w.heard and not w.probability for w in own) >= 0.7 * len(own)


@pytest.mark.parametrize(
    ("written", "said", "span"),
    [
        ("1984", "nineteen eighty four", (1, 1.75)),
        ("$1,250,000", "one million two hundred and fifty thousand dollars", (1, 3)),
        ("nineteen eighty-four", "1984", (1, 1.25)),
        ("to-day", "to day", (1, 1.5)),
        ("every one", "everyone", (1, 1.25)),
        ("Kanade", "can a day", (1, 1.75)),
    ],
)
def test_other_spellings_take_the_time_of_what_was_said(written, said, span):
    heard = recognised([f"so we said then {said} and left it there".split()])
    words = aligned(f"So we said — then {written} and left it there.", heard, "").words[5:-4]
    assert all(word.heard for word in words)
    assert (words[0].start, words[-1].end) == pytest.approx(span, abs=0.11)


def test_hours_with_long_passages_on_one_side_only():
    said = utterances(random.Random(0), 3000)
    heard, script = recognised(said[:2400]), said[300:1000] + said[2400:] + said[1500:1600]
    words = aligned("\n".join(map(" ".join, script)), heard, "").words
    expected = [
        w.start for s in heard.segments[300:1000] + heard.segments[1500:1600] for w in s.words
    ]
    assert [word.start for word in words if word.heard] == expected


def test_text_without_spaces_keeps_its_spelling():
    heard = recognised([list("今天天气很好"), list("我们去公园")])
    result = aligned("今天天气很好。我们去公园吧！", heard, "")
    assert result.text == "今天天气很好。我们去公园吧！"
    assert (result.segments[0].start, result.segments[0].end) == (0, 1.5)


def test_the_command_times_a_script_and_retimes_subtitles(cli, tmp_path):
    script = tmp_path / "script.txt"
    script.write_bytes(
        "“THANK you” — for\r\nlistening;\r\n\r\nhave a wonderful day…".encode("utf-16")
    )
    status, _, messages = cli("align", HELLO, script, "-m", "tiny", "-o", tmp_path / "a.json")
    assert (status, messages) == (0, "")
    timed = mlx_speech.read_transcript(tmp_path / "a.json")
    assert timed.text == "“THANK you” — for listening; have a wonderful day…"
    assert len(timed.segments) == 2

    late = "1\n00:01:00,000 --> 00:01:01,000\nThank you\nfor listening.\n\n"
    late += "2\n00:01:01,000 --> 00:01:02,000\nHave a wonderful day.\n\n"
    (script := tmp_path / "late.srt").write_text(late)
    assert cli("align", HELLO, script, "-m", "tiny", "-o", script)[0] == 2
    assert cli("align", HELLO, script, "-m", "tiny", "-o", tmp_path / "b.srt")[0] == 0
    cues = mlx_speech.read_transcript(tmp_path / "b.srt").segments
    assert [cue.text for cue in cues] == [" Thank you\nfor listening.", " Have a wonderful day."]
    assert [cue.start for cue in cues] == [segment.start for segment in timed.segments]


def test_unheard_words_are_marked_in_json(tiny, caplog):
    text = "Thank you for listening. Quizzical zebras jump over my fence. Have a wonderful day."
    (_, added, _) = tiny.align(HELLO, text).to_dict()["segments"]
    assert [word.get("heard") for word in added["words"]] == [False] * 6
    assert "6 of the script's 14 words were not heard" in caplog.text
    assert "zebras" in format_transcript(tiny.align(HELLO, text), "srt")


@pytest.mark.parametrize(
    "text", [STORY_TEXT, "", " … ", "{\\rtf1 Thank you for listening}"], ids=range(4)
)
def test_a_script_that_is_not_the_recordings_is_refused(tiny, text):
    with pytest.raises(TranscriptError):
        tiny.align(HELLO, text)


def test_a_model_without_word_times_aligns_with_borrowed_ones():
    digits = DATA / "digits"
    first = json.loads((digits / "unseen.json").read_text())[0]
    clip = mlx_speech.load_audio(digits / "unseen.opus")[: first["stop"]]
    words = mlx_speech.load(digits / "model").align(clip, first["text"].upper()).words
    assert [word.word.strip() for word in words if word.heard] == first["text"].upper().split()
    assert words[0].start < words[-1].start


def test_a_wrong_word_does_not_borrow_the_probability_of_the_one_that_was_said(tiny):
    with HELLO.open("rb") as file:
        words = tiny.align(file, "Thank you for visiting. Have a wonder full day.").words
    assert [word.word for word in words if not word.heard] == [" visiting."]
    assert words[3].probability < 0.01 and words[3].end - words[3].start > 0.2


def test_words_that_the_transcription_missed_are_forced_through_the_model(tiny, monkeypatch):
    text, result = "Thank you for listening. Have a wonderful day.", Job.result
    audio = np.insert(mlx_speech.load_audio(HELLO), 26_000, np.zeros(40_000))
    expected = tiny.align(audio, text).words

    def cut_short(job):
        words = result(job).words[:4]
        segment = Segment(start=0, end=words[-1].end, text=" Thank you for listening.", words=words)
        return replace(result(job), segments=(segment,))

    monkeypatch.setattr(Job, "result", cut_short)
    words = tiny.align(audio, text).words
    assert all(word.heard for word in words)
    assert [w.start for w in words[5:]] == pytest.approx([w.start for w in expected[5:]], abs=0.15)
