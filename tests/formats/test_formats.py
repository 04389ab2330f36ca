import html
import itertools
import json
from dataclasses import replace

import av
import pytest

from mlx_speech import Segment, Transcript, format_transcript, read_transcript
from tests.support import DATA


def transcript(text, seconds):
    return Transcript(segments=(Segment(start=0, end=seconds, text=text),), duration=seconds)


def blocks(text, seconds):
    srt = format_transcript(transcript(text, seconds), "srt")
    return [block.split("\n")[2:] for block in srt.strip().split("\n\n")]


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
    assert format_transcript(late, "txt") == "a b\nc\n"
    assert json.loads(format_transcript(late, "json"))["segments"][0]["text"] == " a\tb\nc"


def test_an_empty_transcript_gives_valid_files():
    empty = Transcript(segments=(), duration=1)
    assert [format_transcript(empty, kind) for kind in ("txt", "srt", "vtt")] == [
        "",
        "",
        "WEBVTT\n\n",
    ]


def test_the_released_json_and_openais_open_whole(tmp_path):
    released = json.loads((DATA / "transcript.json").read_text())
    assert read_transcript(DATA / "transcript.json").to_dict() == released
    segment = {"id": 0, "seek": 0, "start": 0.0, "end": 2.0, "text": " A well-known tale."}
    segment |= {
        "tokens": [1],
        "temperature": 0,
        "avg_logprob": -0.2,
        "no_speech_prob": float("nan"),
    }
    texts = enumerate([" A", " well", "-known", " tale."])
    words = [{"word": w, "start": n / 2, "end": n / 2 + 0.5, "probability": 0.9} for n, w in texts]
    data = {"text": segment["text"], "segments": [segment | {"words": words}], "language": "en"}
    (tmp_path / "a.json").write_text(json.dumps(data))
    read = read_transcript(tmp_path / "a.json")
    assert (read.duration, read.language, len(read.words)) == (2, "en", 4)
    assert "\nA\nwell-known\n" in format_transcript(read, "srt", max_line_width=10)


def test_markdown_has_a_paragraph_for_each_turn_and_pause():
    said = [
        (0, "Ada", " *One*."),
        (2, "Ada", " Two."),
        (4, "B_n", " <b>[x](y)"),
        (3700, "B_n", " #4"),
    ]
    segments = tuple(Segment(start=t, end=t + 1.5, text=text, speaker=who) for t, who, text in said)
    assert format_transcript(Transcript(segments=segments, duration=4000), "md").split("\n\n") == [
        r"**Ada (00:00)** \*One\*. Two.",
        r"**B\_n (00:04)** \<b\>\[x\](y)",
        "**B\\_n (1:01:40)** \\#4\n",
    ]


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        (" Um, we went, uh, home, um.", "en", "We went, home.\n"),
        (' He said "uh, no" and um left', None, 'He said "no" and left\n'),
        (" Uh-huh, the ER at UM has an umbrella.", "en", "Uh-huh, the ER at UM has an umbrella.\n"),
        (" Wir gehen, äh, um acht, sagt er, ja.", None, "Wir gehen, um acht, sagt er, ja.\n"),
        (" Um carro.", "pt", "Um carro.\n"),
        (" Uh. Um...", "en", ""),
    ],
)
def test_fillers_go_and_words_stay(text, language, expected):
    said = replace(transcript(text, 3), language=language)
    assert format_transcript(said, "txt", remove_fillers=True) == expected
