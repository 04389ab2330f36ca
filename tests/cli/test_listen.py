"""`listen` in daily use."""

import json
import os
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import soundfile

import mlx_speech
from mlx_speech.cli import capture
from mlx_speech.pipeline import stages
from tests.support import COMMAND, HELLO, HELLO_TEXT, count_calls, plain

TINY = "-m", "tiny", "-l", "en"
VOICE = (mlx_speech.load_audio(HELLO) * 32767).astype("<i2")
NOBODY = "No speech was heard.\n"
TURN = np.pad(VOICE, (0, 32_000))


def test_once_prints_the_first_turn_and_ends_though_the_input_does_not():
    arguments = [*COMMAND, "listen", "-", *TINY, "--once"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(TURN.tobytes() + VOICE[:30_000].tobytes())
        process.stdin.flush()
        text = process.stdout.read().decode()
        assert (plain(text), process.wait()) == (HELLO_TEXT, 0)
    assert "\n" not in text


def test_once_reads_no_draft_unless_it_is_shown(cli, monkeypatch):
    drafts = count_calls(monkeypatch, stages, "as_a_draft")
    monkeypatch.setattr(capture, "_MOST_BYTES_AT_ONCE", 16_000)
    monkeypatch.setitem(mlx_speech.Transcriber.listen.__kwdefaults__, "keep_up", False)
    assert plain(cli("listen", "-", *TINY, "--once", stdin=TURN.tobytes())[1]) == HELLO_TEXT
    assert not drafts
    cli("listen", "-", *TINY, "--once", "-f", "json", stdin=VOICE[:30_000].tobytes())
    assert drafts


def test_once_gives_up_when_no_voice_has_begun(cli):
    late = np.pad(VOICE, (32_000, 0)).tobytes()
    assert cli("listen", "-", *TINY, "--once", "--wait", 1.5, stdin=late) == (0, "", NOBODY)
    assert plain(cli("listen", "-", *TINY, "--once", "--wait", 3, stdin=late)[1]) == HELLO_TEXT
    assert cli("listen", "-", *TINY, "--wait", 3, stdin=late)[0] == 2


def test_once_gives_up_on_an_input_that_sends_nothing(cli, monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w"):
        monkeypatch.setattr(sys, "stdin", pipe)
        assert cli("listen", "-", *TINY, "--once", "--wait", 0.1) == (0, "", NOBODY)


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_while_the_model_loads_gives_the_words_in_the_pipe(
    name, cli, tiny, monkeypatch, interruptible
):
    reading, writing = os.pipe()
    with os.fdopen(reading) as pipe, os.fdopen(writing, "wb") as feed:

        def load(**options):
            feed.write(VOICE.tobytes())  # More than a pipe holds.
            feed.flush()
            signal.raise_signal(getattr(signal, name))
            return tiny

        monkeypatch.setattr(sys, "stdin", pipe)
        monkeypatch.setattr(mlx_speech, "load_transcriber", load)
        status, text, _ = cli("listen", "-", *TINY, "--once")
    assert (status, plain(text)) == (0, HELLO_TEXT)


def test_the_events_tell_the_turns(cli):
    options = "-f", "json", "--silence-seconds", 1
    output = cli("listen", "-", *TINY, *options, stdin=TURN.tobytes() * 2)[1]
    edges = [e for e in map(json.loads, output.splitlines()) if e["type"].startswith("turn_")]
    assert [each["type"] for each in edges] == ["turn_start", "turn_end"] * 2
    assert edges[2]["start"] - edges[0]["start"] == pytest.approx(len(TURN) / 16_000, abs=0.2)


@pytest.mark.parametrize(
    ("death", "suffix"),
    [("SIGTERM", "wav"), ("SIGHUP", "flac"), ("SIGKILL", "wav"), ("SIGKILL", "flac")],
)
def test_whatever_ends_it_the_files_open(death, suffix, tmp_path):
    text, audio = tmp_path / "a.srt", tmp_path / f"a.{suffix}"
    options = "-f", "json", "--silence-seconds", "1", "-o", text, "--save-audio", audio
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    # Under nohup the command would inherit an ignored SIGHUP, and rightly go on.
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    with subprocess.Popen([*COMMAND, "listen", "-", *TINY, *options], **pipes) as process:
        for samples, awaited in ((TURN, b"turn_end"), (VOICE[:22_000], b"turn_start")):
            process.stdin.write(samples.tobytes())
            process.stdin.flush()
            assert any(awaited in line for line in process.stdout)
        process.send_signal(getattr(signal, death))
        if death == "SIGHUP":
            # As its terminal would be. Any sooner, a draft could meet a plain broken pipe.
            process.stdout.close()
        assert process.wait(100) == (-9 if death == "SIGKILL" else 0)
    said = plain(mlx_speech.read_transcript(text).text)
    assert said == HELLO_TEXT if death == "SIGKILL" else said.startswith(f"{HELLO_TEXT} thank you")
    assert np.array_equal(soundfile.read(audio, dtype="int16")[0][: len(TURN)], TURN)
    assert len(mlx_speech.load_audio(audio)) >= len(TURN)
    assert {*tmp_path.iterdir()} == {text, audio}


def test_the_inputs_are_listed(cli, monkeypatch):
    devices = [{"name": name, "max_input_channels": n} for n, name in enumerate(["Out", "A", "B"])]
    default = types.SimpleNamespace(device=(2, 0))
    module = types.SimpleNamespace(query_devices=lambda: devices, default=default)
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    assert cli("listen", "--list-devices")[:2] == (0, "1\tA\n2\tB\t*\n")
