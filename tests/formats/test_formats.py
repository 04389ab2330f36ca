import html
import itertools
import json

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import Segment, Transcript, Word, format_transcript
from mlx_speech.formats.subtitles import cues


def transcript(text, seconds):
    return Transcript(segments=(Segment(start=0, end=seconds, text=text),), duration=seconds)


def blocks(text, seconds):
    srt = format_transcript(transcript(text, seconds), "srt")
    return [block.split("\n")[2:] for block in srt.strip().split("\n\n")]


word = st.tuples(
    st.text("abc.,語", min_size=1, max_size=12) | st.just("w" * 100),
    st.sampled_from([0, 0.05, 0.3, 9]),
    st.sampled_from([0, 0, 0, -0.1, 0.5, 20]),
)


@given(st.lists(word, max_size=40))
def test_cues_keep_every_word_within_the_limits(script):
    words, now = [], 1.0
    for text, length, gap in script:
        words.append(Word(" " + text, max(0, now + gap), max(0, now + gap) + length, 1))
        now = words[-1].end
    result = cues(words)
    shown = "".join(line for cue in result for line in cue.lines)
    assert shown.replace(" ", "") == "".join(text for text, _, _ in script)
    for cue in result:
        assert len(cue.lines) in (1, 2)
        assert all(0 < len(line) <= 42 for line in cue.lines)
        assert 0 < cue.end_ms - cue.start_ms <= 7000
    assert all(a.end_ms <= b.start_ms for a, b in itertools.pairwise(result))


def test_cues_break_at_punctuation():
    text = " We waited for the train all morning, but it never came."
    text += " So we walked home along the river instead."
    assert blocks(text, 8) == [
        ["We waited for the train all morning,", "but it never came."],
        ["So we walked home along the river instead."],
    ]


def test_no_word_is_stranded():
    assert all(len(" ".join(lines).split()) > 2 for lines in blocks(" word" * 17 + " end.", 6))


def test_japanese_is_broken_without_spaces():
    lines = list(itertools.chain(*blocks("今日はとても良い天気ですね。" * 5, 12)))
    assert "".join(lines) == "今日はとても良い天気ですね。" * 5
    assert all(len(line) <= 21 and line[0] != "。" for line in lines)


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_markup_stays_text_in_a_player(kind, tmp_path):
    text = "<i>a</i> & b --> c &amp; 1 < 2"
    content = format_transcript(transcript(text, 3), kind)
    assert content.count("-->") == 1
    (tmp_path / f"a.{kind}").write_text(content, encoding="utf-8")
    with av.open(tmp_path / f"a.{kind}") as container:
        (cue,) = (cue for packet in container.demux() if packet.size for cue in packet.decode())
    assert cue.dialogue.decode().replace("\u2060", "") == text
    assert kind == "srt" or text in html.unescape(content)


def test_times_past_an_hour_and_awkward_text():
    late = Transcript(
        segments=(Segment(start=3725.5, end=3727.004, text=" a\tb\nc"),), duration=3728
    )
    assert format_transcript(late, "srt") == "1\n01:02:05,500 --> 01:02:07,004\na b c\n\n"
    assert format_transcript(late, "tsv") == "start\tend\ttext\n3725500\t3727004\ta b c\n"
    assert format_transcript(late, "txt") == "a b c\n"
    assert json.loads(format_transcript(late, "json"))["segments"][0]["text"] == " a\tb\nc"


def test_an_empty_transcript_gives_valid_files():
    empty = Transcript(segments=(), duration=1)
    assert [format_transcript(empty, kind) for kind in ("txt", "srt", "vtt")] == [
        "",
        "",
        "WEBVTT\n\n",
    ]
