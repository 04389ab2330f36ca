"""`mlx-speech edit`: its server, and the page that it serves."""

import io
import json
import subprocess
from urllib.parse import urljoin

import docx
import httpx
import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech import format_transcript, read_transcript
from tests.page.driving import INTERVIEW, MARKUP, TEXTS, Page, correct, editing, segment, transcript
from tests.support import HELLO
from tools import browsers


@pytest.fixture
def talk(tmp_path):
    """With a recording that no browser plays, and keys of another program's."""
    soundfile.write(tmp_path / "talk.au", mlx_speech.load_audio(HELLO), 16_000)
    data = INTERVIEW.to_dict() | {"client": "Lovelace"}
    data["segments"][0] |= {"note": "check", "avg_logprob": float("nan")}
    (path := tmp_path / "talk.json").write_text(json.dumps(data))
    return path


def test_a_correction_is_on_disk_and_downloads_are_those_of_render(talk, browser, cli):
    with editing(talk) as address:
        page = Page(browser).open(address)
        page.lasts(len(mlx_speech.load_audio(HELLO)) / 16_000)
        page.click("Sit")
        page.until("return Math.abs(audio.currentTime - 1) < 0.01")
        correct(page, "four", "for")
        correct(page.reload(), "Good", "Fine")
        page.shows("#status", "Saved to talk.json")
        name, subtitles = page.download("save-srt")
        word = docx.Document(io.BytesIO(page.download("save-docx")[1]))
    assert read_transcript(talk).text == " ".join(TEXTS).replace("four", "for").replace(
        "Good", "Fine"
    )
    stored = json.loads(talk.read_text())
    assert (stored["client"], stored["segments"][0]["note"]) == ("Lovelace", "check")
    assert (name, subtitles.decode()) == ("talk.srt", cli("render", talk, "-f", "srt")[1])
    cli("render", talk, "-o", talk.with_suffix(".docx"))
    rendered = docx.Document(talk.with_suffix(".docx"))
    assert [each.text for each in word.paragraphs] == [each.text for each in rendered.paragraphs]
    assert sorted(path.suffix for path in talk.parent.iterdir()) == [
        ".au",
        ".docx",
        ".json",
        ".orig",
    ]
    assert "four" in talk.with_name("talk.json.orig").read_text()


def test_work_survives_a_killed_browser(tmp_path):
    if reason := browsers.lacking("chromium"):
        pytest.skip(reason)
    (path := tmp_path / "a.html").write_text(format_transcript(INTERVIEW, "html"), encoding="utf-8")
    with browsers.started("chromium", profile := tmp_path / "profile") as driver:
        correct(page := Page(driver).open(path.as_uri()), "four", "for")
        page.shows("#status", "Kept")
        subprocess.run(["pkill", "-KILL", "-f", f"user-data-dir={profile}"], check=True)
    with browsers.started("chromium", profile) as driver:
        assert "for coming" in Page(driver).open(path.as_uri()).texts[0]


def test_only_its_own_page_is_answered(talk):
    before, gone = talk.read_bytes(), transcript(segment("X", 0, "Gone.")).to_dict()
    body = {"transcript": gone, "base": INTERVIEW.to_dict()}
    with editing(talk) as address, httpx.Client(base_url=address, trust_env=False) as client:
        strangers = {"Origin": "http://a.example"}, {"Origin": "null"}, {"Host": "a.example"}
        for headers in (*strangers, {"Sec-Fetch-Site": "same-site"}):
            assert client.get("", headers=headers).status_code == 403
            assert client.put("transcript", json=body, headers=headers).status_code == 403
        for path in ("/", "/talk.json", "/recording", "talk.json", "%2e%2e/talk.au", "recording/x"):
            assert client.get(urljoin(address, path)).status_code in (403, 404)
        assert client.get(address[:-2] + "01"[address[-2] == "0"] + "/").status_code == 403
        unsound = b'{"transcript": {"segments": [{"start": -1}]}, "version": ""}'
        for wrong in (b"", b"[]", b'"talk.json"', b"{", b"{}", unsound):
            assert client.put("transcript", content=wrong).status_code == 422
        whole = client.get("recording").content
        assert client.get("recording", headers={"Range": "bytes=3-9"}).content == whole[3:10]
        heard = soundfile.read(io.BytesIO(whole))[0]
        np.testing.assert_allclose(heard, mlx_speech.load_audio(HELLO), atol=1e-4)
    assert (talk.read_bytes(), len(list(talk.parent.iterdir()))) == (before, 2)


def test_a_subtitle_file_is_saved_as_what_it_is(tmp_path, browser):
    text = "WEBVTT\n\nNOTE kept\n\nid\n00:00:01.000 --> 00:00:02.000 line:0\n<i>Go four it</i>\n\n"
    (path := tmp_path / "film.vtt").write_text(text)
    with editing(path) as address:
        correct(page := Page(browser).open(address), "four", "for")
        page.shows("#status", "Saved to film.vtt")
    assert path.read_text() == text.replace("four", "for")


def test_what_cannot_be_edited_gets_one_line(talk, cli):
    marked = talk.with_name("marked.srt")
    marked.write_text(format_transcript(INTERVIEW, "srt", highlight_words=True))
    for arguments, cause in {
        (talk.with_name("none.json"),): "Cannot read",
        (talk, "--audio", marked, "--port", 0): "marked.srt",
        (talk, "--port", 70_000): "port",
        (marked,): "Render it as JSON",
    }.items():
        status, output, message = cli("edit", *arguments, "--no-open")
        assert (bool(status), output, message.count("\n"), cause in message) == (True, "", 1, True)


def test_word_keeps_markup_as_text_and_knows_the_direction():
    said = transcript(segment(MARKUP, 0, f"Say\x01 {MARKUP}"), segment("B", 3700, "Bo שלום לך."))
    word = docx.Document(io.BytesIO(format_transcript(said, "docx", audio="<b>\x02.wav")))
    texts = ["<b>", f"{MARKUP} (00:00)", f"Say {MARKUP}", "B (1:01:40)", "Bo שלום לך."]
    assert [each.text for each in word.paragraphs] == texts
    assert [each.runs[0].font.rtl for each in word.paragraphs[2::2]] == [None, True]


def test_a_rendered_page_has_its_recordings_waveform(talk, cli):
    page = cli("render", talk, "-f", "html")[1]
    levels = json.loads(page.partition('"levels":')[2].partition(',"file"')[0])
    assert min(levels) < 5 and max(levels) == 99
