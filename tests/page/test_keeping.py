"""No correction is lost: to a command, another tab, another program or a restart."""

import contextlib
import json
import random

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlx_speech import format_transcript, read_transcript
from mlx_speech.core.files import write_file
from mlx_speech.editor.merging import merged
from tests.page.driving import INTERVIEW, Page, correct, editing, segment, transcript
from tests.support import HELLO


@pytest.fixture
def talk(tmp_path):
    (path := tmp_path / "talk.json").write_text(format_transcript(INTERVIEW, "json"))
    return path


@pytest.fixture
def tabs(browser):
    """Gives the page in the first or the second tab."""
    handles = [browser.current_window_handle]
    browser.switch_to.new_window("tab")
    handles.append(browser.current_window_handle)

    def tab(index):
        browser.switch_to.window(handles[index])
        return Page(browser)

    yield tab
    tab(1).run("onbeforeunload = null")
    browser.close()
    tab(0)


def words_of(path):
    return set(read_transcript(path).text.split())


def port_of(address):
    return httpx.URL(address).port


@pytest.mark.parametrize("kind", ["json", "srt", "docx"])
def test_a_changed_output_is_kept(talk, cli, kind):
    output, command = talk.parent / "out" / f"talk.{kind}", ("render", talk, "-f", kind, "-o")
    for _ in range(2):
        assert cli(*command, output.parent)[::2] == (0, "")
        talk.write_text(talk.read_text().replace("Sit", "Sit Sit"))
    assert list(output.parent.iterdir()) == [output]
    output.write_bytes(corrected := output.read_bytes() + b" ")
    for _ in range(2):
        status, _, message = cli(*command, output.parent)
        assert (status, message.count("\n"), f"talk.new.{kind}" in message) == (0, 1, True)
    assert (output.read_bytes(), len(list(output.parent.iterdir()))) == (corrected, 2)
    cli(*command, output.parent, "--overwrite")
    assert output.read_bytes() != corrected


def test_a_transcript_remembers_its_recording(cli, tmp_path):
    (tmp_path / "study").mkdir()
    (audio := tmp_path / "study/a.flac").write_bytes(HELLO.read_bytes())
    cli("transcribe", audio.parent, "-m", "tiny", "-o", out := tmp_path / "out", "-f", "json")
    assert read_transcript(out / "a.json").recording == "../study/a.flac"
    assert cli("render", out, "-f", "html", "-o", tmp_path / "deep/pages")[2] == ""
    assert '"audio":"../../study/a.flac"' in (tmp_path / "deep/pages/a.html").read_text()
    with editing(out / "a.json") as address:
        assert httpx.get(address + "recording", trust_env=False).content.startswith(b"RIFF")
    audio.unlink()
    assert "No recording was found" in cli("render", out, "-f", "html", "-o", tmp_path)[2]


CHANGES = st.lists(st.tuples(st.integers(0, 40), st.sampled_from("+~|")), max_size=5)


def changed(sentences, changes, name):
    """With new words put in, put in place of others, and new splits."""
    words = " | ".join(sentences).split()
    for count, (place, kind) in enumerate(changes):
        place %= len(words)
        words[place : place + (kind == "~")] = ["|" if kind == "|" else f"{name}{count}"]
    texts = filter(str.strip, " ".join(words).split("|"))
    return transcript(*(segment("A", 9 * n, text) for n, text in enumerate(texts))).to_dict()


@given(CHANGES, CHANGES)
def test_a_merge_keeps_what_either_wrote_and_neither_took_out(first, second):
    sentences = ["a b c d", "e f", "g h i", "j"]
    base, ours, theirs = (
        changed(sentences, *each) for each in (([], ""), (first, "x"), (second, "y"))
    )
    old, mine, yours = (set(each["text"].split()) for each in (base, ours, theirs))
    found = read_transcript(merged(base, ours, theirs)).text.split()
    assert set(found) >= (mine | yours) - old | (mine & yours)
    assert "⟦" in found or len(found) == len(set(found))
    assert merged(base, ours, ours)["text"] == merged(base, base, ours)["text"] == ours["text"]


def test_two_tabs_and_the_disk_are_one_document(talk, tabs):
    with editing(talk) as address:
        correct(tabs(0).open(address), "four", "for")
        tabs(1).open(address)
        correct(tabs(0), "Sit", "Lie")
        write_file(talk, talk.read_text().replace("pleasure.", "joy."))
        correct(tabs(1), "Good", "Fine")
        for index in (0, 1):
            for word in ("for ", "Lie", "joy.", "Fine"):
                tabs(index).shows("#text", word)
            tabs(index).shows("#status", "Saved to talk.json")
    assert read_transcript(talk).text == "Thank you for coming. Lie down. It is a joy. Fine day."


def test_open_tabs_reconnect_and_the_same_words_both_stay(talk, tabs):
    with editing(talk) as address:
        for index in (0, 1):
            tabs(index).open(address)
    for index, word in enumerate(["for", "fore"]):
        correct(tabs(index), "four", word)
        tabs(index).shows("#status", "Not saved")
    with editing(talk):
        for index in (0, 1):
            tabs(index).shows("#notice", "Both stay")
    assert words_of(talk) >= {"for", "fore", "⟦"}


@pytest.mark.parametrize("taken", [False, True], ids=["free", "taken"])
def test_a_closed_tabs_work_is_recovered_from_another_port(talk, browser, taken):
    (other := talk.with_name("other.json")).write_text(talk.read_text())
    with editing(talk) as address:
        page = Page(browser).open(address)
    correct(page, "four", "for")
    page.shows("#status", "Not saved")
    page.run("onbeforeunload = null")
    browser.get("about:blank")
    holder = editing(other, port_of(address)) if taken else contextlib.nullcontext()
    with holder, editing(talk) as new:
        page.open(new).shows("#status", "Saved to talk.json")
        assert ("for coming" in page.texts[0], browser.current_url) == (True, new)
    assert "for" in words_of(talk) - words_of(other)


def test_a_draft_of_an_earlier_release_is_saved(talk, browser):
    with editing(talk) as address:
        page = Page(browser).open(address)
        page.run(
            """const opened = {title: "talk", json: transcript.text}, text = `talk\\n${opened.json}`;
            let [a, b] = [0x811c9dc5, text.length];
            for (let n = 0; n < text.length; n++) {
                a = Math.imul(a ^ text.charCodeAt(n), 0x01000193);
                b = Math.imul((b ^ (b >>> 15)) + a, 0x5bd1e995);
            }
            const marks = [{from: 5, to: 9, origin: 11}];
            const last = {speaker: "Ada", text: "Fine day.", marks, first: 10, stop: 12, swallowed: []};
            const draft = {format: 1, writer: "1-2", paragraphs: [0, 1, JSON.stringify(last)], version: "0"};
            indexedDB.open("mlx-speech", 1).onsuccess = ({target}) => {
                const store = target.result.transaction("drafts", "readwrite").objectStore("drafts");
                store.put(opened, JSON.parse(data.text).file.id);
                store.put(draft, `${text.length}-${a >>> 0}-${b >>> 0}`);
            };"""  # noqa: E501
        )
        page.shows("#text", "Fine day.")
    assert "Fine" in words_of(talk)


def test_discarding_asks_and_a_reload_keeps_the_place(talk, browser):
    talk.with_suffix(".flac").write_bytes(HELLO.read_bytes())
    with editing(talk) as address:
        correct(page := Page(browser).open(address), "four", "for")
        page.discard()
        page.shows("#status", "Saved")
        assert "four" in words_of(talk)
        page.until("return audio.readyState > 1")
        page.click("Sit")
        page.select("Good", edge="End")
        page.reload().until("return Math.abs(audio.currentTime - 1) < 0.01")
        page.type("ly")
        page.menu("restore")
        page.shows("#text", "for coming")
    assert words_of(talk) >= {"for", "Goodly"}


def test_random_typing_with_reloads_kills_and_changes_on_disk(talk, tabs):
    rng, saved, typed = random.Random(42), set(), [set(), set()]
    anchors = ["Thank", "coming.", "is", "Good"]
    with contextlib.ExitStack() as server:
        address = server.enter_context(editing(talk))
        for index in (0, 1):
            tabs(index).open(address)
        for step in range(60):
            page, kind = tabs(index := rng.randrange(2)), rng.random()
            if kind < 0.6:
                page.select(rng.choice(anchors), edge="End")
                page.type(f" w{step}")
                typed[index].add(f"w{step}")
            elif kind < 0.7 and address:
                page.run("onbeforeunload = null; addEventListener('beforeunload', (e) => e.stopImmediatePropagation(), true)")  # fmt: skip  # noqa: E501
                page.open(address)
            elif kind < 0.8:
                server.close()
                port = rng.choice([0, port_of(page.driver.current_url)])
                address = None if address else server.enter_context(editing(talk, port))
            elif kind < 0.9:
                data = json.loads(talk.read_text())
                rng.choice(data["segments"])["text"] += f" d{step}"
                write_file(talk, json.dumps(data))
                saved.add(f"d{step}")
            elif address:
                page.shows("#status", "Saved")
            if page.all("#status")[0].startswith("Saved"):
                saved |= typed[index]
                assert words_of(talk) >= saved
        if not address:
            server.enter_context(editing(talk))
        for word in typed[0] | typed[1]:
            tabs(0).shows("#text", word)
        tabs(0).shows("#status", "Saved")
    assert words_of(talk) >= saved | typed[0] | typed[1] and len(saved) > 10
