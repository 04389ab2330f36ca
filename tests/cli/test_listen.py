"""`listen` in daily use."""

import json
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import soundfile

import mlx_speech
from tests.support import COMMAND, HELLO, HELLO_TEXT, plain

TINY = "-m", "tiny", "-l", "en"
VOICE = (mlx_speech.load_audio(HELLO) * 32767).astype("<i2")
TURN = np.pad(VOICE, (0, 32_000))


def test_once_prints_the_first_turn_and_ends_though_the_input_does_not():
    arguments = [*COMMAND, "listen", "-", *TINY, "--once"]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(TURN.tobytes() + VOICE[:30_000].tobytes())
        process.stdin.flush()
        (line,) = process.stdout.read().decode().splitlines()
        assert (plain(line), process.wait()) == (HELLO_TEXT, 0)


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
    with subprocess.Popen([*COMMAND, "listen", "-", *TINY, *options], **pipes) as process:
        for samples, awaited in ((TURN, b"turn_end"), (VOICE[:22_000], b"turn_start")):
            process.stdin.write(samples.tobytes())
            process.stdin.flush()
            assert any(awaited in line for line in process.stdout)
        if death == "SIGHUP":
            process.stdout.close()  # As its terminal would be.
        process.send_signal(getattr(signal, death))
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
