"""Correcting a transcript in its page, in Chromium and WebKit."""

import io
import random
import zipfile

import numpy as np
import pytest
import soundfile
from selenium.webdriver import Keys

from mlx_speech import Segment, format_transcript, read_transcript
from tests.page.driving import INTERVIEW, MARKUP, TEXTS, Page, segment, transcript

SHIFT, BACK, ENTER = Keys.SHIFT, Keys.BACKSPACE, Keys.ENTER


def times(saved):
    return [(word.word, word.start, word.end) for word in read_transcript(saved).words]


def lines(saved, kind="txt"):
    return format_transcript(read_transcript(saved), kind).splitlines()


def test_work_survives_a_reload_and_stays_in_its_own_page(page, show):
    assert page.all("#status") == ["No changes"]
    page.select("four")
    page.type("for")
    page.shows("#status", "not yet in a file")
    page.json()
    page.shows("#status", "Saved to a file")
    page.reload().select("Good")
    page.type("Fine")
    assert lines(page.reload().json())[::3] == ["Ada: Thank you for coming.", "Ada: Fine day."]
    assert show(name="other").texts == TEXTS
    assert show(transcript(*INTERVIEW.segments[:3])).texts == TEXTS[:2]  # At the first one's path.
    assert show().texts[2] == "Fine day."
    page.discard()
    assert page.reload().texts == TEXTS
    page.menu("restore")
    page.shows("#text", "Fine day.")


def test_another_speakers_name_takes_one_paragraph_and_a_new_name_takes_all(page):
    page.find("#text .speaker").click()
    page.type("Bo", ENTER)
    assert page.speakers == ["Bo", "Bo", "Ada"]
    assert {word.speaker for word in read_transcript(page.json()).words[:6]} == {"Bo"}
    page.command("z")
    page.command("k")
    page.type("Dr. Ada Lovelace", ENTER)
    assert page.speakers == ["Dr. Ada Lovelace", "Bo", "Dr. Ada Lovelace"]
    page.command("k")
    page.type("Bo", Keys.TAB, Keys.TAB, ENTER)  # A merge is asked for by name, and can be undone.
    assert page.speakers == ["Bo"] * 3
    page.command("z", times=2)
    assert page.json() == page.first


def test_a_speaker_can_be_added_and_a_long_name_is_whole(show):
    page = show(transcript(segment(None, 0, "One."), segment(None, 9, "Two.")))
    page.select("Two.")
    page.command("k")
    page.type(name := "Professor Wolfeschlegelsteinhausenbergerdorff", ENTER)
    assert lines(page.json()) == ["One.", f"{name}: Two."]
    label = page.find("#text .speaker", 1)
    assert page.run("return arguments[0].scrollWidth <= arguments[0].clientWidth", label)
    assert label.rect["x"] + label.rect["width"] <= page.find("#text p", 1).rect["x"]


def test_the_caret_and_a_selection_cross_segments_and_paragraphs(page):
    page.select("Sit", edge="Start")
    page.type(BACK, BACK, Keys.LEFT, Keys.RIGHT, Keys.RIGHT, Keys.LEFT, ", ")
    assert page.texts[0] == "Thank you four coming, Sit down."
    page.select("down.", edge="End")
    page.type(Keys.RIGHT, "1", Keys.LEFT, Keys.LEFT, "2", Keys.DOWN, "3", Keys.UP, Keys.END, "4")
    assert page.texts[0].endswith("down.24")
    assert page.texts[1].replace("3", "", 1) == "1It is a pleasure." != page.texts[1]
    page.command("z", times=9)
    page.select("Sit", edge="Start")
    page.press(SHIFT, Keys.RIGHT, times=13)
    page.type(Keys.DELETE)
    assert page.texts == ["Thank you four coming. is a pleasure.", "Good day."]
    page.select("four", edge="End")
    page.command(BACK)
    assert page.texts[0].split()[:3] == ["Thank", "you", "coming."]
    page.command("a")
    page.type("All")
    assert lines(page.json()) == ["Ada: All"]


def test_a_paragraph_is_split_given_away_and_joined(page):
    page.select("four", edge="Start")
    page.type(ENTER)
    assert lines(page.json(), "md")[:3:2] == [
        "**Ada (00:00)** Thank you",
        "**Ada (00:00)** four coming. Sit down.",
    ]
    page.command("k")
    page.find("#others button").click()
    assert lines(saved := page.json())[:3] == [
        "Ada: Thank you",
        "Bo: four coming.",
        "Bo: Sit down.",
    ]
    assert times(saved) == times(page.first)
    page.type(BACK)
    assert page.json() == page.first
    page.select("down.", edge="End")
    page.type(Keys.DELETE)
    assert page.texts == [" ".join(TEXTS[:2]), TEXTS[2]]
    page.command("z", times=3)
    page.command(SHIFT, "z")
    assert page.speakers == ["Ada", "Bo", "Bo", "Ada"]


def test_find_and_replace(page):
    page.command("f")
    page.type("COMING. sit")
    assert page.all("#count") == ["1 of 1"]
    page.type(Keys.TAB, "coming, $& sit", ENTER)
    assert page.texts[0] == "Thank you four coming, $& sit down."
    page.command("f")
    page.type("ou", Keys.TAB, "o", Keys.TAB, Keys.TAB, ENTER)
    assert page.texts[0] == "Thank yo for coming, $& sit down."
    page.type(Keys.ESCAPE)
    page.command("z", times=2)
    assert page.json() == page.first


def test_a_retyped_word_seeks_and_a_corrected_one_is_not_shaded(page):
    assert page.all("#text .doubtful") == ["four", "pleasure."]
    page.select("you", edge="End")
    page.type(BACK * 3, "you")
    page.click("you")
    assert page.time == pytest.approx(0.25, abs=0.01)
    page.command("j")
    assert page.time == pytest.approx(0.5, abs=0.01)
    page.type("for")
    page.select("pleasure.", edge="Start")
    page.type("great ")
    assert page.all("#text .doubtful") == ["pleasure."]
    old = [span for _, *span in times(page.first)]
    assert [span for word, *span in times(page.json()) if word != " great"] == old


def test_a_corrected_word_remembers_what_was_heard(page):
    page.select("four")
    page.type("Fohr")
    page.select("Good")
    page.type("Fine")
    found = [each.corrections for each in read_transcript(page.json()).segments]
    assert found == [(("four", "Fohr"),), (), (), (("", "Fine"),)]


def test_an_emptied_segment_leaves_no_name(page):
    page.select("It", "pleasure.")
    page.type(BACK)
    assert [line[:3] for line in lines(page.json())] == ["Ada"] * 3
    assert page.download("save-text") == (
        "talk.txt",
        f"Ada: {TEXTS[0]}\n\nAda: Good day.\n".encode(),
    )


def test_the_clipboard_has_the_words_alone(page):
    page.select("down.", "It")
    page.command("x")
    assert len(page.texts) == 2
    page.command("v")
    assert page.texts == TEXTS
    page.menu("copy")
    page.shows("#notice", "copied")
    page.select("day.")
    page.command("v")
    assert page.texts[2:4] == [f"Good Ada: {TEXTS[0]}", f"Bo: {TEXTS[1]}"]


def test_text_that_comes_back_corrected_keeps_its_times_and_speakers(page):
    page.command("a")
    page.command("x")
    page.command("v")
    assert page.json() == page.first
    page.command("a")
    page.run(
        """const event = new Event("paste");
        event.clipboardData = {getData: () => arguments[0]};
        text.dispatchEvent(event);""",
        "\n\n".join(TEXTS).replace("four", "for").replace("It is", "This is"),
    )
    assert page.speakers == ["Ada", "Bo", "Ada"]
    assert [span for _, *span in times(page.json())] == [span for _, *span in times(page.first)]


def test_a_join_or_a_triple_click_gives_nobody_anothers_words(page):
    page.select("It", edge="Start")
    page.type(BACK, ENTER)
    assert page.speakers == ["Ada", "Bo", "Ada"]
    page.select("It", edge="Start")
    page.press(SHIFT, Keys.RIGHT, times=len(TEXTS[1]) + 1)
    page.type(BACK, "Yes.")
    assert lines(page.json())[2:] == ["Bo: Yes.", "Ada: Good day."]


def test_words_beside_overlapping_speech_stay_with_their_own(show):
    page = show(transcript(segment("A", 0, "One two three four"), segment("B", 0.25, "Yes.")))
    page.select("Yes.", edge="Start")
    page.type("Oh ")
    page.select("four", edge="End")
    page.type(" five")
    assert times(page.json())[4:6] == [(" five", 1, 1), (" Oh", 0.25, 0.25)]


def test_an_input_method_writes_into_the_document(page):
    page.select("four")
    if page.driver.name == "chrome":
        marked = {"text": "ni", "selectionStart": 2, "selectionEnd": 2}
        page.driver.execute_cdp_cmd("Input.imeSetComposition", marked)
        page.driver.execute_cdp_cmd("Input.insertText", {"text": "你好"})
    else:  # WebDriver has no input method, so its events are made here.
        page.run(
            """const send = (type) => text.dispatchEvent(new CompositionEvent(type));
            send("compositionstart");
            document.execCommand("insertText", false, "你好");
            send("compositionend");"""
        )
    page.type("!")
    assert lines(page.json())[0] == "Ada: Thank you 你好! coming."


def test_keys_and_clicks_play_without_moving_the_caret(page):
    page.select("you", edge="End")
    page.type("r", Keys.F2, Keys.F2)
    page.command(",")
    page.command(SHIFT, ".")
    assert (page.time, page.run("return audio.playbackRate")) == (pytest.approx(3, abs=0.01), 1.25)
    page.type(Keys.ESCAPE)
    page.until("return audio.currentTime > 3.1")
    page.type(Keys.ESCAPE, "s")
    assert page.run("return audio.paused")
    page.find("#strip").click()
    assert page.time == pytest.approx(15, abs=0.5)
    page.type("e")
    page.find("#text .time", 2).click()
    page.marks("day.")
    page.type("l")
    page.click("is", holding=Keys.ALT)
    page.marks("pleasure.")
    page.find("#play").click()
    page.type("f")
    assert page.texts[0].startswith("Thank yourself four")


def test_a_seek_that_never_ends_is_begun_again(page):
    page.run(
        """Object.defineProperty(audio, "seeking", {value: true});
        audio.addEventListener("emptied", () => { window.restarted = true; });"""
    )
    page.type(Keys.F2, Keys.F2, Keys.F2, Keys.ESCAPE)
    page.until("return window.restarted && audio.readyState > 2 && !audio.paused")
    assert page.time >= 9


def test_playing_scrolls_only_for_someone_who_reads_along(show):
    page = show(transcript(*(segment("AB"[n % 2], n / 2, f"w{n}", 0.5) for n in range(58))))

    def scroll_after_playing_to(seconds):
        page.run("audio.currentTime = arguments[0] - 0.6; audio.play()", seconds)
        page.until("return audio.currentTime > arguments[0]", seconds)
        return page.run("audio.pause(); return scrollY")

    assert scroll_after_playing_to(20) > 2000
    page.run("scrollTo(0, 0)")
    assert scroll_after_playing_to(22) == 0
    page.click("w1")
    page.type("x")
    assert scroll_after_playing_to(12) == 0
    page.type(Keys.ESCAPE)
    page.until("return !follow.hidden")
    page.find("#follow").click()
    assert page.run("audio.pause(); return scrollY") > 1000


@pytest.mark.parametrize("width", [320, 390])
def test_a_phone_shows_every_control(show, tmp_path, width):
    page = show(transcript(segment("N" * 60, 0, "w" * 90)), name="t" * 70)
    (tmp_path / f"{'t' * 70}.wav").unlink()
    frame = f'<iframe src="{"t" * 70}.html" width="{width}" height="700"></iframe>'
    (tmp_path / "phone.html").write_text(frame)
    page.driver.get((tmp_path / "phone.html").as_uri())
    page.driver.switch_to.frame(0)
    page.ready().shows("#notice", "Choose the recording")
    page.run("document.getElementById('find').click(); scrollTo(0, 0)")
    hidden = """return [...bar.querySelectorAll(".row > *")].filter((each) => {
        const {x, y, width, height} = each.getBoundingClientRect();
        return width && !each.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }).map((each) => each.outerHTML)"""
    assert page.run(hidden) == []
    page.run("menu.open = true")
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")


def test_a_wrong_recording_is_changed_and_its_waveform_shown(page, tmp_path):
    soundfile.write(
        tmp_path / "right.wav", np.sin(np.arange(40_000)) * (np.arange(40_000) > 16_000), 8000
    )
    page.choose("recording", tmp_path / "right.wav")
    page.lasts(5)
    colours = """const {width, height} = wave;
        const row = wave.getContext("2d").getImageData(0, height >> 3, width, 1).data;
        const at = (share) => [0, 1, 2].map((n) => row.slice(4 * (Math.floor(share * width) + n)))
            .find((pixel) => pixel[3] === 255)?.slice(0, 3).join() ?? null;
        return at(0.5) && [0.1, 0.5, 0.7, 0.85].map(at);"""
    silent, *loud = page.until(colours)
    assert (silent, len(set(loud) - {None})) == (None, 3)  # Bo, nobody, and Ada.


def test_the_page_opens_its_own_json(page, tmp_path):
    page.select("Sit", edge="Start")
    page.type(ENTER, "Do ")
    (tmp_path / "v2.json").write_bytes(page.download("save")[1])
    edited = page.texts
    page.command("z", times=2)
    page.type("X")
    (tmp_path / "bad.json").write_text("[1]")
    page.choose("json", tmp_path / "bad.json")
    page.shows("#notice", "bad.json is no transcript")
    page.choose("json", tmp_path / "v2.json")
    page.shows("h1", "v2")
    assert page.texts == edited == page.reload().texts
    page.menu("own")
    page.shows("#text", "XSit")


def test_markup_stays_text_also_in_a_saved_page(show, tmp_path):
    name = "a #1 <img onerror=x> &amp;"
    page = show(transcript(segment(MARKUP, 0, f"Say {MARKUP}")), name=name)
    page.command(Keys.END)
    page.type(" </script><b>")
    file, content = page.download("save-page")
    (tmp_path / "saved.html").write_bytes(content)
    page.open((tmp_path / "saved.html").as_uri()).lasts(30)
    assert (page.texts, page.speakers) == ([f"Say {MARKUP} </script><b>"], [MARKUP])
    assert (file, page.driver.title, page.all("img, b")) == (f"{name}.html", name, [])
    word = format_transcript(read_transcript(page.json()), "docx", audio=f"{name}.wav")
    assert b"<img" not in zipfile.ZipFile(io.BytesIO(word)).read("word/document.xml")


def test_both_schemes_can_be_read(page):
    if page.driver.name != "chrome":
        pytest.skip("WebDriver cannot change WebKit's scheme")
    brightness = "return Number(getComputedStyle(document.body)[arguments[0]].match(/\\d+/)[0])"
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        contrast = page.run(brightness, "color") - page.run(brightness, "backgroundColor")
        assert contrast * (1 if scheme == "dark" else -1) > 180


def test_subtitles_keep_their_styling(show):
    srt = (
        "1\n00:00:01,000 --> 00:00:03,000\n{\\an8}<i>Hello four\nall.</i>\n\n"
        '2\n00:00:04,000 --> 00:00:06,000\n<font color="red">Stop.</font> <b>Go on.</b>\n\n'
    )
    page = show(read_transcript(srt))
    page.select("four")
    page.type("for")
    assert format_transcript(read_transcript(page.json()), "srt") == srt.replace("four", "for")
    page.select("all.", edge="End")
    page.type(ENTER, "New")
    assert lines(page.json(), "srt")[6:8] == ["00:00:03,000 --> 00:00:04,000", "New"]
    page.command("z", times=2)
    page.select("Go", edge="Start")
    page.type(ENTER)
    assert lines(page.json(), "srt")[7::4] == ['<font color="red">Stop.</font>', "<b>Go on.</b>"]


def test_a_second_tab_loses_nothing(page):
    first, address = page.driver.current_window_handle, page.driver.current_url
    page.driver.switch_to.new_window("tab")
    other = Page(page.driver).open(address)
    other.select("Good")
    other.type("Fine")
    other.shows("#status", "Kept")
    page.driver.close()
    page.driver.switch_to.window(first)
    page.run("dispatchEvent(new Event('focus'))")
    page.shows("#text", "Fine day.")


def test_random_keys_undone_give_back_the_first_json(show):
    plain = Segment(start=5, end=7, text=" No word times here.", speaker="Bo")
    page, rng = show(transcript(*INTERVIEW.segments, plain)), random.Random(30)
    moves = [Keys.LEFT * 7, Keys.RIGHT * 9, Keys.DOWN, Keys.UP, Keys.END]
    for _ in range(6):
        for _ in range(4):
            page.type(rng.choice(moves))
            page.press(SHIFT, rng.choice([Keys.LEFT, Keys.RIGHT]), times=rng.randrange(9))
            page.type(rng.choice(["so ", "x", BACK * 2, Keys.DELETE, ENTER, " é."]))
        saved = read_transcript(page.json())
        assert saved.text.split() == " ".join(page.texts).split()
        assert (starts := [word.start for word in saved.words]) == sorted(starts)
    page.command("z", times=40)
    assert page.json() == page.first
