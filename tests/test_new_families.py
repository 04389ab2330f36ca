"""One registry line is all that a new synthesizer or detector needs."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from mlx_speech import load_audio
from tests.server.test_server import serving, wav
from tests.support import HELLO, HELLO_TEXT, ROOT, plain

PROGRAM = [sys.executable, "-m", "tests.toys"]
# Only in a long recording is the detector sure to be asked.
SHORT = np.pad(load_audio(HELLO)[:24_000], (0, 16 * 16000))


@pytest.fixture
def toys(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    configs = {"hummer": {"low": 200, "high": 600}, "stopwatch": {"seconds": 2}}
    for name, config in configs.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(json.dumps(config | {"model_type": name}))
    return tmp_path / "hummer", tmp_path / "stopwatch"


def run(*arguments, **options):
    return subprocess.run([*PROGRAM, *map(str, arguments)], capture_output=True, **options)


def pitch_and_seconds(file):
    samples, rate = soundfile.read(file)
    return np.abs(np.fft.rfft(samples, rate)).argmax(), len(samples) / rate


def test_a_toy_synthesizer_converts_and_speaks(toys, tmp_path):
    assert run("convert", toys[0], "-o", tmp_path / "copy").returncode == 0
    speak = "speak", "One two. Three.", "-m", tmp_path / "copy", "-o", tmp_path / "a.wav"
    assert run(*speak, "--voice", "high").returncode == 0
    assert pitch_and_seconds(tmp_path / "a.wav") == (600, 0.4)
    assert b"does not offer temperature" in run(*speak, "--temperature", 1).stderr
    assert b"takes no codec" in run(*speak, "--codec", tmp_path).stderr


def test_a_toy_detector_decides_what_is_transcribed(toys, tmp_path, tiny):
    assert tiny.transcribe(SHORT).text
    soundfile.write(tmp_path / "short.wav", SHORT, 16000)
    model = "-m", "tiny", "--vad", toys[1]
    result = run("transcribe", tmp_path / "short.wav", HELLO, *model, text=True)
    assert plain(result.stdout) == HELLO_TEXT
    assert "No speech found in" in result.stderr
    live = run("listen", "-", *model, input=(SHORT[:24_000] * 32767).astype("<i2").tobytes())
    assert (live.returncode, live.stdout) == (0, b"")


def test_both_work_on_the_server(toys):
    with serving("-m", "tiny", "-m", toys[0], "--vad", toys[1], program=PROGRAM) as server:
        audio = server.client.audio
        reply = audio.speech.create(
            model="hummer", voice="alloy", input="Hi.", response_format="wav"
        )
        assert pitch_and_seconds(io.BytesIO(reply.content)) == (200, 0.1)
        files = wav(SHORT), HELLO.read_bytes()
        texts = [audio.transcriptions.create(model="whisper-1", file=file).text for file in files]
        assert list(map(plain, texts)) == ["", HELLO_TEXT]
