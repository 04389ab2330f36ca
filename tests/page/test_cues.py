"""A subtitler's work: times, italics and names."""

import io

import docx
import pytest
from selenium.webdriver import ActionChains, Keys

from mlx_speech import Transcript, format_transcript, read_transcript
from tests.page.driving import INTERVIEW, Page, editing

SRT = (
    "1\n00:00:01,000 --> 00:00:03,000\n<i>Hello</i> there all.\n\n"
    '2\n00:00:03,000 --> 00:00:06,000\n<font color="red">Stop</font> now.\n\n'
    "3\n00:00:08,000 --> 00:00:09,000\nGo.\n\n"
)
FILES = {
    "srt": "\ufeff1\r\n00:00:01,000 --> 00:00:03,000\r\nHello é \r\n\r\n\r\n"
    "2\r\n00:00:04,000  -->  00:00:06,000\r\nStop",
    "vtt": "WEBVTT\n\n00:00.200 --> 00:00.900\n\n00:01.000 --> 00:03.000 line:0\n"
    "<v A>Hello\n<v B>é\n\nNOTE x\n\nid\n00:04.000 --> 00:06.000\nStop\n",
    "ass": "[Events]\r\nFormat: Layer, Start, End, Style, Name, Text\r\n"
    "Dialogue: 0,0:00:04.00,0:00:06.00,A,,{\\pos(1,2)}Stop\r\nComment: x\r\n"
    "Dialogue: 0, 0:00:01.00,0:00:03.00,A,,Hello é",
}


def cues(page):
    return format_transcript(read_transcript(page.json()), "srt").split("\n")


def spans(page):
    return [(each.start, each.end) for each in read_transcript(page.json()).segments]


@pytest.mark.parametrize("kind", FILES)
def test_moving_two_edges_changes_no_other_byte(kind, tmp_path, browser):
    before = FILES[kind].encode("cp1252" if kind == "ass" else "utf-8")
    (path := tmp_path / f"film.{kind}").write_bytes(before)
    with editing(path) as address:
        page = Page(browser).open(address)
        page.select("Hello")
        page.command(Keys.SHIFT, "[")
        page.type("1.25", Keys.ENTER)
        page.select("Stop")
        page.command(Keys.SHIFT, "]")
        page.type(Keys.UP, Keys.UP)
        page.shows("#status", "Saved")
    for old, new in {
        b"01,00": b"01,25",
        b"01.00": b"01.25",
        b"06,0": b"06,2",
        b"06.0": b"06.2",
    }.items():
        before = before.replace(old, new)
    assert path.read_bytes() == before


def test_times_come_from_the_playhead_a_drag_and_a_shift_and_can_be_undone(show):
    page = show(read_transcript(SRT))
    assert page.all("#text .time, #text .end")[:2] == ["00:01.000", "00:03.000"]
    page.select("there")
    page.run("audio.currentTime = 3.5")
    page.command("]")
    assert page.all("#text .warning") == ["Overlaps the next", "", ""]
    page.select("now.")
    page.until("return start.value === '00:03.000'")
    step = round(page.find("#zoom").rect["width"] / 7)
    chain = ActionChains(page.driver, duration=0).click_and_hold(page.find("#start-grip"))
    chain.move_by_offset(step // 2, 0).move_by_offset(step - step // 2, 0).release().perform()
    page.find("#amount").send_keys("-0.25", Keys.ENTER)
    assert spans(page) == [(1, 3.5), (pytest.approx(3.75, abs=0.05), 5.75), (7.75, 8.75)]
    page.select("Go.", edge="End")
    page.type(" " + "w" * 40)
    assert page.all("#text .warning")[2] == "Line too long\nToo fast to read"
    page.command("z", times=4)
    assert page.json() == page.first


def test_a_new_cue_covers_no_other(show):
    page = show(read_transcript(SRT))
    for last in ("all.", "now."):
        page.select(last, edge="End")
        page.type(Keys.ENTER, "[laughs]")
    assert spans(page) == [(1, 2), (2, 3), (3, 6), (6, 7), (8, 9)]


def test_paragraphs_of_an_empty_transcript_share_the_recording(show):
    page = show(Transcript(segments=(), duration=30))
    page.type("One", Keys.ENTER, "Two")
    assert spans(page) == [(0, 15), (15, 30)]


def test_italics_are_shown_and_set_beside_other_tags(show):
    page = show(read_transcript(SRT))
    assert page.all("#text .italic") == ["Hello"]
    for word in ("Hello", "all.", "now."):
        page.select(word)
        page.command("i")
    page.select("there")
    page.type("you & me")
    assert page.all("#text .italic") == ["all.", "now."]
    assert cues(page)[2:7:4] == [
        "Hello you & me <i>all.</i>",
        '<font color="red">Stop</font> <i>now.</i>',
    ]


def test_italics_in_ass_go_by_the_named_style():
    header = "[V4+ Styles]\nFormat: Name, Italic\nStyle: A,-1\n" + FILES["ass"]
    data = read_transcript(header).to_dict()
    data["segments"][0]["style"]["slanted"] = "Stop"
    assert ",{\\pos(1,2)}{\\i0}Stop\n" in format_transcript(read_transcript(data), "ass")


def test_a_selection_is_given_to_another_speaker(page):
    page.select("you", "four")
    page.command("k")
    page.type("Cy", Keys.ENTER)
    assert page.texts[:3] == ["Thank", "you four", "coming. Sit down."]
    assert page.speakers[:4] == ["Ada", "Cy", "Ada", "Bo"]


def test_a_label_in_subrip_is_a_speaker(tmp_path, browser):
    (path := tmp_path / "a.srt").write_text(before := format_transcript(INTERVIEW, "srt"))
    with editing(path) as address:
        page = Page(browser).open(address)
        page.find("#text .speaker").click()
        page.type("Leah", Keys.ENTER)
        page.shows("#status", "Saved")
    assert path.read_text() == before.replace("Ada:", "Leah:")


def test_two_voices_keep_the_line_count_and_word_has_the_files_name(cli, tmp_path):
    (path := tmp_path / "film.vtt").write_text(FILES["vtt"])
    assert cli("render", path, "-f", "vtt", "--max-line-count", 1)[1].count("-->") == 3
    cli("render", path, "-o", word := tmp_path / "a.docx")
    assert docx.Document(io.BytesIO(word.read_bytes())).core_properties.title == "film"
