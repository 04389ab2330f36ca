"""Subtitles, tables and scripts with the oddities of real ones."""

import csv
import html
import io
import itertools

import pandas as pd
import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import (
    Segment,
    Transcript,
    TranscriptError,
    Word,
    format_transcript,
    read_transcript,
)
from mlx_speech.core.files import text_of
from mlx_speech.core.hotwords import parse_hotwords
from mlx_speech.pipeline.align.script import aligned
from mlx_speech.text.timeline import segment_of

ONE, TWO = "00:00:01,000 --> 00:00:03,000", "00:00:04,000 --> 00:00:06,000"
BOTH = [(1, 3, "One."), (4, 6, "Two.")]


def srt(*texts):
    return "".join(
        f"{n}\n00:00:{3 * n - 2:02},000 --> 00:00:{3 * n:02},000\n{t}\n\n"
        for n, t in enumerate(texts, 1)
    )


def vtt(*cues):
    return "WEBVTT\n\n" + "".join(f"00:{a:06.3f} --> 00:{b:06.3f}\n{t}\n\n" for a, b, t in cues)


def cues_of(text):
    return [(s.start, s.end, s.text.strip()) for s in read_transcript(text).segments]


def rendered(text, output_format="srt", **options):
    return format_transcript(read_transcript(text), output_format, **options)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"1\n00:00:01 --> 00:00:03\nOne.\n\n2\n{TWO}\nTwo.\n", BOTH),
        *(
            (f"1\n{ONE}\nOne.\n\n2\n{TWO.replace('-->', a)}\nTwo.", BOTH)
            for a in ("->", "—>", "-- >")
        ),
        (f"1\n{ONE}\nOne.\n2\n{TWO}\nTwo.", BOTH),
        (f"1\n{ONE}\nOne.\n\n\ufeff1\n{TWO} X1:40 X2:600\n\nTwo.\n", BOTH),
        ("1\n0:00:01,5 --> 00:00:03.08\nOne.\n", [(1.5, 3.08, "One.")]),
        (
            f"{ONE}\nIn\n1984\n\n{TWO}\n10:30 - 11:30\n",
            [(1, 3, "In\n1984"), (4, 6, "10:30 - 11:30")],
        ),
        (srt('if a<b and c>d <font color="red">then</font>'), [(1, 3, "if a<b and c>d then")]),
        (srt(r"{\an8}a<br>b\Nc", r"C:\New"), [(1, 3, "a\nb\nc"), (4, 6, r"C:\New")]),
        (
            "WEBVTT\n\n \n\nRegion: id=a\n\nNOTE x\ny\n\nid\n00:01.000 --> 00:03.000 line:1\nOne.",
            BOTH[:1],
        ),
        (vtt((1, 3, "<ruby>山田<rt>やまだ</rt></ruby>さん")), [(1, 3, "山田さん")]),
        (
            vtt(
                (0, 2, " \na<00:00:00.840><c> b</c>"),
                (2, 2.01, "a b\n "),
                (2.01, 4, "a b\nc<00:02.350> d"),
            ),
            [(0, 2, "a b"), (2.01, 4, "c d")],
        ),
        (vtt((0, 2, "No!"), (2, 4, "No!\nYes.")), [(0, 2, "No!"), (2, 4, "No!\nYes.")]),
    ],
)
def test_every_cue_is_read(text, expected, caplog):
    assert (cues_of(text), caplog.text) == (expected, "")


def test_what_is_not_read_is_named_by_its_line(caplog):
    for times in ("00:00:04,000 --> soon", "00:00:04,000 00:00:06,000"):
        with pytest.raises(TranscriptError, match="line 6"):
            read_transcript(f"1\n{ONE}\nOne.\n\n2\n{times}\nTwo.\n")
    assert cues_of(f"\nMy film\n\n1\n{ONE}\nOne.\n") == BOTH[:1] and "line 2" in caplog.text


def test_cues_that_overlap_keep_their_times_and_their_speakers():
    same = [(1, 4, "At noon"), (1, 4, "or later.")]
    assert cues_of(rendered(vtt(*same))) == same
    meeting = vtt(
        (1, 7, "<v Ana>Go."), (1.4, 1.9, "<v Ben>Mhm."), (8, 9, "<v Ana>So?</v>\n<v Ben>No.")
    )
    expected = [(1, 7, "Ana: Go."), (1.4, 1.9, "Ben: Mhm."), (8, 9, "Ana: So?"), (8, 9, "Ben: No.")]
    assert cues_of(rendered(meeting)) == expected


def test_one_underline_is_a_style_and_the_parts_share_the_time():
    text = "I told you that I would <u>never</u> go back to that house again, not for anything."
    parts = cues_of(rendered(vtt((1, 6, text)), max_line_width=37, max_line_count=1))
    assert (parts[0][0], parts[-1][1]) == (1, 6)
    assert all((b - a) / 5 == pytest.approx(len(said) / 76, abs=0.03) for a, b, said in parts)


def test_each_new_line_has_the_direction_mark():
    text = rendered(srt("\u200fمرحبا بكم في هذا\n\u200fالبرنامج الجديد اليوم"), max_line_width=10)
    lines = [line for *_, said in cues_of(text) for line in said.split("\n")]
    assert len(lines) > 2 and all(line.rfind("\u200f") == 0 for line in lines)


def test_a_huge_cue_is_highlighted_in_proportion():
    assert len(rendered(vtt((0, 59, "word " * 2000)), highlight_words=True)) < 2000 * 200


@pytest.mark.parametrize(
    ("texts", "options", "expected"),
    [
        (["Vou comprar um carro.", "Tenho um filho e um cachorro."], [], None),
        (["Um carro."], [], None),
        (
            ["Um, the drill is wide.", "Um, take it back, um, now.", "The EU agreed."],
            [],
            "The drill is wide. Take it back, now. The EU agreed.",
        ),
        (["Um, OK."], ["--language", "English"], "OK."),
        (["Uh, to nie tak."], ["--language", "hu"], None),
    ],
)
def test_a_filler_goes_only_where_its_language_has_it(cli, tmp_path, texts, options, expected):
    (path := tmp_path / "a.srt").write_text(srt(*texts))
    assert (
        cli("render", path, "--remove-fillers", *options)[1].split()
        == (expected or " ".join(texts)).split()
    )


def test_another_encoding_can_be_named(cli, tmp_path):
    (path := tmp_path / "a.srt").write_text(srt("Proč otevírat oči?"), "cp1250")
    assert "--encoding" in cli("render", path)[2]
    for encoding in ("cp1250", "utf-8", "utf-16"):
        path.write_text(srt("Proč otevírat oči?"), encoding)
        assert cli("render", path, "--encoding", "windows-1250") == (0, "Proč otevírat oči?\n", "")
    assert cli("render", path, "--encoding", "rot13")[0] == 2


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")))
def test_utf_8_reads_back_exactly(text):
    assert text_of(io.BytesIO(text.encode()), "a") == text


def test_text_that_looks_like_markup_comes_back():
    text = r"a\Nb {i}c <br> <rt>d"
    transcript = Transcript(segments=(Segment(start=0, end=5, text=text),), duration=5)
    for kind in ("srt", "vtt"):
        assert read_transcript(format_transcript(transcript, kind)).text == text


def test_a_table_of_hotwords_may_have_a_title(tmp_path):
    (path := tmp_path / "a.csv").write_text("For the call\n\nphrase,boost\nKanade,2\nZed,3\n")
    assert parse_hotwords(path) == (("Kanade", 2), ("Zed", 3))


ODD = [
    '"We',
    'go."',
    "=1+1",
    "NA",
    "a<b",
    "c>d",
    "&amp;",
    "-->",
    "1984",
    "{i}",
    "é",
    "-",
    "x\0",
]
TIMED = st.tuples(
    st.lists(st.sampled_from(ODD), min_size=1, max_size=12), st.floats(0, 3), st.floats(0.2, 9)
)


@given(st.lists(TIMED, min_size=1, max_size=6))
def test_other_libraries_read_what_we_write(parts):
    segments, time = [], 0
    for words, pause, seconds in parts:
        start, time = round(time + pause, 3), round(time + pause + seconds, 3)
        segments.append(Segment(start=start, end=time, text=" " + " ".join(words)))
    transcript = Transcript(segments=tuple(segments), duration=time)
    words = transcript.text.replace("\0", "").split()
    for kind in ("srt", "vtt"):
        text = format_transcript(transcript, kind)
        events = pysubs2.SSAFile.from_string(text, kind, keep_unknown_html_tags=True)
        said = " ".join(each.text.replace(r"\N", " ") for each in events)
        said = html.unescape(said) if kind == "vtt" else said.replace("\u2060", "")
        assert said.split() == read_transcript(text).text.split() == words
        assert events[0].start == round(1000 * segments[0].start)
        assert min(each.duration for each in events) >= 200
    table = format_transcript(transcript, "tsv")
    rows = [
        [round(1000 * s.start), round(1000 * s.end), s.text.replace("\0", "").strip()]
        for s in segments
    ]
    frame = pd.read_csv(io.StringIO(table), sep="\t", dtype={"text": str})
    for found in (frame.to_numpy(), list(csv.reader(io.StringIO(table), delimiter="\t"))[1:]):
        assert [[int(a), int(b), text.strip()] for a, b, text in found] == rows
        assert not any(text[0] in "=+-@" for *_, text in found)


def script_cues(script, pauses_after=()):
    texts = script.split()
    starts = itertools.accumulate((0.3 + (t in pauses_after) for t in texts), initial=0)
    words = [Word(" " + text, at, at + 0.3, 1) for text, at in zip(texts, starts, strict=False)]
    heard = Transcript(segments=(segment_of(words),), duration=words[-1].end)
    return [each.text.strip() for each in aligned(script, heard, "a").segments if each.cue]


def test_a_script_keeps_its_lines_unless_it_is_wrapped_prose():
    lines = [
        "This little work was finished",
        "in the year 1803",
        "and it was sold",
        "to a bookseller",
    ]
    assert script_cues("\n".join([*lines[:2], "", *lines[2:]])) == lines
    prose = "\n".join(lines) + "."
    assert script_cues(prose, ("finished", "1803", "sold")) == prose.split("\n")
    assert script_cues(prose) == script_cues("one two six ten\n" * 5) == []
