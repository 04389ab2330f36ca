import itertools
import json
import re
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mlx_speech import (
    Segment,
    Transcript,
    TranscriptError,
    Word,
    format_transcript,
    read_transcript,
)
from mlx_speech.text.scripts import width

TIMES = r"(\d+):(\d\d):(\d\d)[,.](\d{3})"


def parsed(content):
    """(start, end, lines) of each cue, by the plainest reading."""
    cues = []
    for match in re.finditer(f"{TIMES} --> {TIMES}\n(.*?)\n\n", content, re.DOTALL):
        h, m, s, ms = zip(*(map(int, match.groups()[n : n + 4]) for n in (0, 4)), strict=True)
        times = [((h[i] * 60 + m[i]) * 60 + s[i]) * 1000 + ms[i] for i in (0, 1)]
        cues.append((*times, match[9].replace("\u2060", "").split("\n")))
    return cues


def spoken(script, speakers=(None,)):
    """From (text, length, gap) triples, five words to a segment."""
    words, now = [], 1.0
    for text, length, gap in script:
        start = round(max(0, now + gap), 3)
        words.append(Word(text, start, now := round(start + length, 3), 1.0))
    groups = (tuple(words[first : first + 5]) for first in range(0, len(words), 5))
    segments = tuple(
        Segment(
            id=index,
            start=own[0].start,
            end=max(word.end for word in own),
            text="".join(word.word for word in own),
            words=own,
            speaker=speakers[index % len(speakers)],
        )
        for index, own in enumerate(groups)
    )
    return Transcript(segments=segments, duration=now + 9)


def evenly(text, seconds_a_word=0.3):
    return spoken([(" " + word, seconds_a_word, 0) for word in text.split()])


def lines_of(transcript, **limits):
    cues = parsed(format_transcript(transcript, "srt", **limits))
    return [line for *_, lines in cues for line in lines]


def scripts(texts):
    lengths = st.sampled_from([0, 0.05, 0.3, 9])
    gaps = st.sampled_from([0, 0, 0, -0.1, 0.5, 20])
    return st.lists(st.tuples(texts.map(" {}".format), lengths, gaps), max_size=30)


limits = st.fixed_dictionaries(
    {},
    optional={
        "max_line_width": st.integers(1, 60),
        "max_line_count": st.integers(1, 4),
        "max_words_per_line": st.integers(1, 9),
    },
)
awkward = st.sampled_from(
    [
        "<i>",
        "</u>",
        "&amp;",
        "-->",
        "{\\an8}",
        "42",
        "Dr.",
        "NOTE",
        "00:00:01,000",
        "今日は",
        "สวัสดี",
    ]
)


@settings(max_examples=300)
@given(scripts(st.text("abC1.,é", min_size=1, max_size=12)), limits)
def test_cues_keep_every_word_once_within_the_limits(script, limits):
    cues = parsed(format_transcript(spoken(script), "srt", **limits))
    assert [w for *_, lines in cues for w in " ".join(lines).split()] == [t[1:] for t, *_ in script]
    for start, end, lines in cues:
        assert 1 <= len(lines) <= limits.get("max_line_count", 2)
        assert len(" ".join(lines).split()) <= limits.get("max_words_per_line", 99)
        assert all(len(x) <= limits.get("max_line_width", 42) or " " not in x for x in lines)
        assert 0 < end - start <= 7000
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(cues))


@given(scripts(st.text("ab語。", min_size=1, max_size=9) | st.just("w" * 100)), st.integers(4, 42))
def test_what_is_too_wide_for_any_line_is_cut(script, most):
    lines = lines_of(spoken(script), max_line_width=most)
    assert "".join(lines).replace(" ", "") == "".join(text[1:] for text, *_ in script)
    assert all(width(line) <= most or re.fullmatch("[abw]{1,42}", line) for line in lines)


@settings(max_examples=300)
@given(
    scripts(st.text("abC.,", min_size=1, max_size=9) | awkward),
    limits,
    st.sampled_from(["srt", "vtt", "json"]),
    st.booleans(),
    st.sampled_from([(None,), ("Ada L", "<B&>")]),
)
def test_writing_reading_and_writing_changes_nothing(tmp_path, script, limits, kind, lit, speakers):
    first = format_transcript(spoken(script, speakers), kind, highlight_words=lit, **limits)
    (path := tmp_path / f"a.{kind}").write_text(first, encoding="utf-8")
    read = read_transcript(path)
    # One underline alone is a style, so a cue in which only one word takes time cannot come back.
    assume(not lit or all(each.words or len(each.text.split()) < 2 for each in read.segments))
    assert format_transcript(read, kind, highlight_words=lit, **limits) == first
    (path := tmp_path / "via.json").write_text(format_transcript(read, "json"), encoding="utf-8")
    assert format_transcript(read_transcript(path), kind, highlight_words=lit) == first


@pytest.mark.parametrize("most", range(28, 43))
def test_names_and_quantities_stay_whole(most):
    whole = ["Lt. Colonel Michael Anderson", "Dr. van Helsing", "George W. Bush", "12.5 km"]
    whole += ["twenty five dollars", "$5 million", "Captain David Brown"]
    text = " and then we met with ".join(whole)
    lines = lines_of(evenly(text), max_line_width=most)
    assert [each for each in whole if not any(each in line for line in lines)] == []


@pytest.mark.parametrize(
    "words",
    [
        "วัน|นี้|อากาศ|ดี|มาก|เรา|จะ|ไป|เที่ยว|ทะเล|ด้วย|กัน|",
        "我们|今天|一起|去|北京|参观|博物|馆。|",
        "ខ្ញុំ|ចូលចិត្ត|រៀន|ភាសា|ខ្មែរ|",
    ],
    ids=["Thai", "Chinese", "Khmer"],
)
def test_scripts_without_spaces_break_between_words(words):
    text = words.replace("|", "") * 4
    # A model's words there are tokens, which can part a letter from its marks.
    letters = spoken([(letter, 0.05, 0) for letter in text])
    whole = Segment(start=0, end=letters.duration, text=text, words=letters.words)
    lines = lines_of(replace(letters, segments=(whole,)), max_line_width=14)
    assert "".join(lines) == text
    assert all(width(line) <= 14 and unicodedata.category(line[0])[0] == "L" for line in lines)
    edges = itertools.accumulate(map(len, (words * 4).split("|")))
    assert set(itertools.accumulate(map(len, lines))) <= set(edges)


def test_a_hurried_cue_uses_the_pause_after_it():
    script = [(" extraordinarily", 0.2, 0)] * 3 + [(" so.", 0.2, 0), (" Next.", 0.4, 5)]
    (start, end, lines), following = parsed(format_transcript(spoken(script), "srt"))
    assert len(" ".join(lines)) / (end - start) * 1000 <= 20
    assert end < following[0]


def test_highlighting_follows_the_words():
    cues = parsed(format_transcript(evenly("one two three", 0.5), "vtt", highlight_words=True))
    assert cues == [
        (1000, 1500, ["<u>one</u> two three"]),
        (1500, 2000, ["one <u>two</u> three"]),
        (2000, 2500, ["one two <u>three</u>"]),
    ]


def test_people_who_talk_at_once_take_turns():
    long = Segment(start=0, end=8, text=" I was saying, as you know, that we go.", speaker="A")
    brief = Segment(start=2, end=2.6, text=" Yes.", speaker="B")
    cues = parsed(format_transcript(Transcript(segments=(long, brief), duration=9), "srt"))
    assert [lines[0][:6] for *_, lines in cues] == ["A: I w", "B: Yes", "A: as "]
    assert all(end - start >= 350 for start, end, _ in cues)


CLEAN = (
    "1\n00:00:01,000 --> 00:00:02,500\nCafé “déjà”\nvu\n\n2\n00:00:03,000 --> 00:00:04,000\n42\n\n"
)
EDITORS_VTT = """WEBVTT - made by hand

NOTE two
lines

STYLE
::cue { color: red }

first
00:01.000 --> 00:02.500 line:0 align:start
<c.loud>Café</c> &ldquo;déjà&rdquo;
<00:00:02.000>vu

00:03.000 --> 00:04.000
42"""


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        ("\n\n" + CLEAN.replace("\n", " \n").rstrip()).encode(),
        CLEAN.replace("\n\n", "\n\n\n").replace(",", ".").encode(),
        EDITORS_VTT.encode(),
    ],
    ids=range(7),
)
def test_subtitles_as_people_save_them_read_like_clean_ones(tmp_path, data):
    (tmp_path / "a.srt").write_bytes(data)
    assert format_transcript(read_transcript(tmp_path / "a.srt"), "srt") == CLEAN


@pytest.mark.parametrize(
    "text", [CLEAN.replace("00:00:03,000", "0003"), EDITORS_VTT.replace("00:03.000", "0003")]
)
def test_a_broken_cue_is_named_and_not_dropped(tmp_path, text):
    (tmp_path / "a.srt").write_text(text, encoding="utf-8")
    with pytest.raises(TranscriptError, match=r"line \d+.*0003 -->"):
        read_transcript(tmp_path / "a.srt")


def test_edited_text_wins_and_unchanged_words_keep_their_times(tmp_path):
    before = evenly("We met doctor canard day in Paris")
    data = before.to_dict()
    data["segments"][0]["text"], data["segments"][1]["text"] = "We met Dr. Kanade", "in old Paris."
    (tmp_path / "a.json").write_text(json.dumps(data))
    after = read_transcript(tmp_path / "a.json")
    assert lines_of(after) == ["We met Dr. Kanade in old Paris."]
    assert after.text == "We met Dr. Kanade in old Paris."
    times = {word.word.strip(" ."): (word.start, word.end) for word in after.words}
    for word in (before.words[n] for n in (0, 1, 5, 6)):
        assert times[word.word.strip()] == (word.start, word.end)
    assert (times["Dr"][0], times["Kanade"][1]) == (before.words[2].start, before.words[4].end)
    in_python = replace(before.segments[1], text=" in Rome")
    assert lines_of(replace(before, segments=(in_python,))) == ["in Rome"]


json_values = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=3,
)


def every_format_or_our_error(path):
    try:
        transcript = read_transcript(path)
    except TranscriptError as error:
        assert path.name in str(error)
        assert "\n" not in str(error)
    else:
        for kind in ("txt", "srt", "vtt", "tsv", "json", "md", "html"):
            format_transcript(transcript, kind, highlight_words=True, remove_fillers=True).encode()


@settings(max_examples=400)
@given(st.data())
def test_any_damaged_json_is_read_or_gets_one_line(tmp_path, data):
    whole = evenly("um one two").to_dict()
    segment = whole["segments"][0]
    for _ in range(data.draw(st.integers(1, 2))):
        holder = data.draw(
            st.sampled_from([whole, segment, *segment["words"][:1]] if _ == 0 else [whole, segment])
        )
        holder[data.draw(st.sampled_from([*holder, "speaker", "cue"]))] = data.draw(json_values)
    (tmp_path / "a.json").write_text(json.dumps(whole))
    every_format_or_our_error(tmp_path / "a.json")


@settings(max_examples=400)
@given(
    st.sampled_from([CLEAN, EDITORS_VTT]),
    st.lists(
        st.tuples(st.integers(0, 200), st.integers(0, 9), st.text("\n\0<>u:,-9 {\\", max_size=5))
    ),
)
def test_any_damaged_subtitles_are_read_or_get_one_line(tmp_path, text, edits):
    for position, length, replacement in edits[:4]:
        text = text[:position] + replacement + text[position + length :]
    (tmp_path / "a.srt").write_text(text, encoding="utf-8")
    every_format_or_our_error(tmp_path / "a.srt")
