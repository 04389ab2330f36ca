"""Subtitles keep what they came with. pysubs2 reads what we write."""

import json
import re
from dataclasses import replace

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
from mlx_speech.pipeline.align.script import aligned
from tests.support import HELLO, HELLO_TEXT

SRT = r"""7
00:00:11,000 --> 00:00:12,000 X1:10 X2:20 Y1:30 Y2:40
{\an8}<i>The rain  had stopped
by noon,</i> <font color="#ff0000">they&nbsp;said</font>.

8
00:00:13,000 --> 00:00:13,500
<b>[door slams]</b>

10
00:00:15,000 --> 00:00:17,000
<u>Nobody</u> came <b><i>back</i></b>.

"""
VTT = """WEBVTT - A film
Kind: captions

STYLE
::cue(.loud) {
  color: red;
}

REGION
id:top

opening
00:00:11.000 --> 00:00:12.000 line:0 align:start region:top
<v.first Ada><i>The rain had stopped</i></v>
<v Bo>by <c.loud>noon</c>, they&nbsp;said.

NOTE This one
is a sound.

00:00:13.000 --> 00:00:13.500
<b>[door slams]</b>

00:00:15.000 --> 00:00:17.000
<u>Nobody</u> <00:00:16.000>came <ruby>back<rt>bak</rt></ruby>.

NOTE The end.

"""
ASS = r"""[Script Info]
; A remark
ScriptType: v4.00+

[V4+ Styles]
Format: Name,Fontname,Fontsize,PrimaryColour,SecondaryColour,OutlineColour,BackColour,Bold,Italic
Style: Default,Arial,20,&H0,&H0,&H0,&H0,-1,0
Style: Thought,Arial,20,&H0,&H0,&H0,&H0,-1,-1

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:15.00,0:00:17.00,Default,,0,0,0,,{\u1}Nobody{\u0} came {\b1\i1\blur2}back{\r}.
Dialogue: 0,0:00:13.00,0:00:13.50,Default,,0,0,0,,
Comment: 0,0:00:00.00,0:00:00.00,Default,,0,0,0,,Not shown
Dialogue: 0,0:00:11.00,0:00:12.00,Thought,,0,0,9,,{\an8}The rain stopped\Nby noon,{\i0} they\hsaid.
Dialogue: 1,0:00:11.00,0:00:12.00,Default,,0,0,0,,{\bord9}The rain stopped\Nby noon, they said.
Dialogue: 0,0:00:13.00,0:00:13.50,Default,,0,0,0,,{\pos(1,2)\p1}m 0 0 l 9 9{\p0}
Dialogue: 0,0:00:13.00,0:00:13.50,Default,,0,0,0,Banner;5,{a remark}[door slams]

[Fonts]
fontname: a.ttf
"""
FILES = {"srt": SRT, "vtt": VTT, "ass": ASS}
CLOCK = re.compile(r"\d+:\d\d:\d\d[.,]\d+")


def heard():
    """Ten seconds earlier than the files have it."""
    spans = [(1 + n / 4, 1.25 + n / 4) for n in range(8)] + [(5, 5.5), (5.75, 6), (6, 7)]
    texts = re.findall(r"\w+", "the rain had stopped by noon, they said; nobody came back")
    words = tuple(Word(f" {text}", *span, 1) for text, span in zip(texts, spans, strict=True))
    whole = Segment(start=1, end=7, text=" " + " ".join(texts), words=words)
    return Transcript(segments=(whole,), duration=9)


def emphases(text):
    """Each word's, as pysubs2 sees them."""
    file = pysubs2.SSAFile.from_string(text)
    found = {}
    for event in sorted(file, key=lambda each: -each.layer):
        parts = pysubs2.formats.substation.parse_tags(event.text, file.styles[event.style])
        for part, style in parts:
            kinds = "i" * style.italic + "b" * style.bold + "u" * style.underline
            found |= dict.fromkeys(re.findall(r"[A-Za-z]{4,}", part), kinds)
    return found


@pytest.mark.parametrize("kind", FILES)
def test_a_file_comes_back_whole_also_through_json(kind):
    stored = json.loads(format_transcript(read_transcript(FILES[kind]), "json"))
    assert format_transcript(read_transcript(stored), kind) == FILES[kind]
    from_windows = ("\ufeff" + FILES[kind].replace("\n", "\r\n")).encode()
    assert format_transcript(read_transcript(from_windows), kind) == FILES[kind]


@pytest.mark.parametrize("kind", FILES)
def test_an_aligned_file_differs_only_in_its_times(kind):
    timed = aligned(read_transcript(FILES[kind]), heard(), "film")
    text = format_transcript(timed, kind)
    assert CLOCK.sub("", text) == CLOCK.sub("", FILES[kind])
    first, sound, last = sorted({(each.start, each.end) for each in timed.segments})
    assert (first[0], last[0]) == (1, 5)
    assert sound == pytest.approx((first[1], first[1] + 0.5))
    assert kind != "vtt" or "<00:00:05.750>came" in text


def test_a_cue_that_is_not_said_stays_clear_of_its_neighbours():
    film = read_transcript(SRT.replace("13,000 --> 00:00:13,500", "12,000 --> 00:00:15,000"))
    first, sound, last = aligned(film, heard(), "film").segments
    assert (sound.start, sound.end) == (first.end, last.start)


def test_the_command_retimes_ass(tmp_path, cli):
    line = f"Dialogue: 0,0:00:20.00,0:00:23.00,Thought,Ada,0,0,0,,{{\\an8}}{HELLO_TEXT}\n"
    (script := tmp_path / "a.ass").write_text(text := ASS.partition("Dialogue")[0] + line)
    cli("align", HELLO, script, "-m", "tiny", "-o", tmp_path / "b.ass")
    assert CLOCK.sub("", (tmp_path / "b.ass").read_text()) == CLOCK.sub("", text)
    assert pysubs2.load(tmp_path / "b.ass")[0].start < 1000


@pytest.mark.parametrize("source", FILES)
@pytest.mark.parametrize("target", FILES)
@pytest.mark.parametrize(
    "options", [{}, {"max_words_per_line": 2}, {"replace": {"rain": "a drizzle"}}]
)
def test_italics_bold_and_underline_are_carried(source, target, options):
    text = format_transcript(read_transcript(FILES[source]), target, **options)
    text = text.replace("&H0,-1", "&H0,0")  # The bold that all styles share is no emphasis.
    if target == "vtt":  # pysubs2 takes notes and identifiers for text.
        text = format_transcript(read_transcript(text), "srt")
    found = emphases(text)
    rain = "drizzle" if "replace" in options else "rain"
    expected = {rain: "i", "stopped": "i", "they": "", "Nobody": "u", "came": ""}
    assert {word: found[word] for word in expected} == expected
    assert found["back"] == ("" if source == "vtt" else "ib")
    assert source == target or not re.search(r"an8|font|loud|m 0 0|remark", text)


def test_the_parts_of_a_cue_keep_its_place_and_colour():
    text = format_transcript(read_transcript(SRT), "srt", max_line_width=10, max_line_count=1)
    cues = [block.split("\n") for block in text.split("\n\n")[:5]]
    assert [cue[0] for cue in cues] == list("12345")
    assert all(cue[1].endswith("Y2:40") and cue[2].startswith("{\\an8}") for cue in cues[:4])
    assert all(cue[2].count("<i>") == cue[2].count("</i>") for cue in cues)


def test_a_new_speaker_replaces_the_voice():
    film = read_transcript(VTT)
    first, *rest = film.segments
    text = format_transcript(
        replace(film, segments=(replace(first, speaker="<Eve>"), *rest)), "vtt"
    )
    assert "\n<v.first &lt;Eve&gt;><i>The rain had stopped</i></v>\n<v Bo>by" in text


@pytest.mark.parametrize(("kind", "note"), [("vtt", "is a sound."), ("ass", "Not shown")])
def test_notes_outlive_their_cues(kind, note):
    film = read_transcript(FILES[kind])
    assert note in format_transcript(replace(film, segments=film.segments[:1]), kind)


def test_spaces_that_forbid_a_break_survive_an_edit_and_a_new_format():
    film = read_transcript("1\n00:00:01,000 --> 00:00:02,000\nIl coute 10\u202f000\u00a0!\n")
    for kind in FILES:
        text = format_transcript(film, kind, replace={"coute": "coûte"})
        assert read_transcript(text).text == "Il coûte 10\u202f000\u00a0!"


def test_karaoke_times_go_with_their_words():
    film = read_transcript(
        ASS.partition("Dialogue")[0]
        + "Dialogue: 0,0:00:01.00,0:00:04.00,,,,,,,{\\k50}one {\\k60}two\n"
    )
    cut = replace(film, segments=(replace(film.segments[0], text=" two"),))
    for text in (
        format_transcript(film, "ass", max_words_per_line=1),
        format_transcript(cut, "ass"),
    ):
        assert text.endswith(",{\\k60}two\n")


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("- Are you coming?\n- Um.", "- Are you coming?"),
        ("- Uh...\n- Well, go on.", "- Well, go on."),
        ("- Go.\n- Um, why?", "- Go.\n- Why?"),
        ("\u200eUm, thanks.", "\u200eThanks."),
    ],
)
def test_a_dialogues_dash_goes_with_its_filler(said, left):
    cue = Segment(start=1, end=3, text=f" {said}", cue=True, language="en")
    text = format_transcript(Transcript(segments=(cue,), duration=3), "srt", remove_fillers=True)
    assert read_transcript(text).text == left


def test_highlighting_goes_inside_the_styling():
    text = format_transcript(read_transcript(SRT), "ass", highlight_words=True)
    assert r"{\i1}The {\u1}rain{\u0} had" in text


def test_a_broken_line_of_ass_is_named():
    with pytest.raises(TranscriptError, match="line 12"):
        read_transcript(ASS.replace("0:00:15.00", "soon"))


_PIECES = [
    "a",
    "b c",
    " ",
    "{",
    "}",
    "\\",
    "N",
    "h",
    "\n",
    ",",
    "<i>",
    "</i>",
    "{\\i1}",
    "{\\p1}",
    "&",
]
_TEXTS = st.lists(st.sampled_from(_PIECES), max_size=12).map("".join)


@given(_TEXTS, _TEXTS)
def test_text_stays_text_in_ass(text, name):
    cue = Segment(start=1, end=2.004, text=f" x{text}", speaker=name.strip() or None, cue=True)
    written = format_transcript(Transcript(segments=(cue,), duration=3), "ass")
    (back,) = read_transcript(written).segments
    assert (back.text.split(), back.end) == (cue.text.split(), 2)
    assert (back.speaker or "").split() == name.replace(",", ";").split()


@given(_TEXTS, _TEXTS, st.sampled_from(list(FILES)), st.sampled_from(list(FILES)), st.booleans())
def test_any_edit_of_any_markup_gives_the_new_text(markup, text, source, target, narrow):
    body = markup.replace("\n", " ")
    film = read_transcript(FILES[source].replace("Nobody", f"x{body}x"))
    edited = tuple(
        replace(each, text=f" y{text} z", speaker=None)
        for each in film.segments[:1] + film.segments[-1:]
    )
    written = format_transcript(
        replace(film, segments=edited), target, max_words_per_line=int(narrow) or None
    )
    assert read_transcript(written).text.split() == f"y{text} z".split() * 2
