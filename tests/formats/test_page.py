"""The HTML page, in headless Chromium."""

import shutil

import pytest

from mlx_speech import Segment, Transcript, Word, format_transcript, read_transcript
from tests.support import HELLO

MARKUP = "</script><img/src=x/onerror=document.title='run'>&amp;"


def segment(speaker, start, text):
    texts = enumerate(text.split())
    words = tuple(Word(f" {w}", start + n / 4, start + (n + 1) / 4, 0.9 - n / 4) for n, w in texts)
    return Segment(start=start, end=words[-1].end, text=f" {text}", words=words, speaker=speaker)


SEGMENTS = segment("A", 0, "Thank you four listening."), segment(MARKUP, 1.25, f"Say {MARKUP}")
TRANSCRIPT = Transcript(segments=(*SEGMENTS, segment("A", 2.5, "Good day.")), duration=3)


@pytest.fixture
def page(browser, tmp_path):
    shutil.copy(HELLO, tmp_path / "a #1 <b>.flac")
    text = format_transcript(TRANSCRIPT, "html", audio="a #1 <b>.flac")
    (tmp_path / "a.html").write_text(text, encoding="utf-8")
    page, errors, requests = browser.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "a.html").as_uri())
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith(("file:", "blob:", "data:")) for url in requests)


def word_after_playing(page):
    page.keyboard.press("Escape")
    ended = """player => new Promise((done, fail) => {
        setTimeout(fail, 60000);
        setInterval(() => player.ended && done(), 50);
    })"""
    page.locator("audio").evaluate(ended, timeout=90_000)
    return page.locator(".current").inner_text()


def test_a_click_seeks_and_playing_follows(page):
    page.get_by_text("you", exact=True).click()
    assert page.locator("audio").evaluate("player => player.currentTime") == pytest.approx(0.25)
    assert page.locator(".current").all_inner_texts() == ["you"]
    assert word_after_playing(page) == "day."
    assert page.locator("main .doubtful").all_inner_texts() == ["four", "listening."]


def test_markup_stays_text(page):
    assert page.locator(".segment").nth(1).inner_text() == f"Say {MARKUP}"
    assert page.locator(".speaker").nth(1).input_value() == MARKUP
    assert (page.title(), page.locator("img, b").count()) == ("a #1 <b>", 0)


def test_edits_are_saved_as_json_that_renders(page):
    page.get_by_text("four", exact=True).dblclick()
    page.keyboard.type("<for>")
    page.keyboard.press("Enter")
    page.locator(".speaker").first.fill("Ada")
    with page.expect_download() as saved:
        page.get_by_text("Save JSON").click()
    edited = read_transcript(saved.value.path())
    assert format_transcript(edited, "txt").splitlines() == [
        "Ada: Thank you <for> listening.",
        f"{MARKUP}: Say {MARKUP}",
        "Ada: Good day.",
    ]
    assert [word.start for word in edited.words] == [word.start for word in TRANSCRIPT.words]


def test_a_missing_recording_can_be_chosen(page, tmp_path):
    (tmp_path / "a #1 <b>.flac").unlink()
    page.reload()
    page.locator("#missing").wait_for()
    page.locator("#missing input").set_input_files(HELLO)
    assert word_after_playing(page) == "day."
