"""Audio and transcripts as other libraries hand them over, and take them."""

import io
import json
import pickle
import sqlite3
import subprocess
import sys
import wave

import numpy as np
import pandas as pd
import pytest
import soundfile
from fastapi import FastAPI, UploadFile
from fastapi.testclient import TestClient

import mlx_speech
from mlx_speech import AudioError, Transcript, load_audio, read_transcript
from tests.support import HELLO, HELLO_TEXT, ROOT, plain

SAMPLES, RATE = soundfile.read(HELLO, dtype="int16")


@pytest.fixture(scope="module")
def result(tiny):
    return tiny.transcribe(HELLO, word_timestamps=True)


def test_audio_in_other_libraries_forms():
    soundfile.write(written := io.BytesIO(), SAMPLES, RATE, format="WAV")
    written.seek(0, io.SEEK_END)
    upload = UploadFile(io.BytesIO(HELLO.read_bytes()))
    forms = written, upload, soundfile.read(HELLO), (RATE, SAMPLES)
    for found in (*map(load_audio, forms), load_audio(SAMPLES.tobytes(), sample_rate=RATE)):
        np.testing.assert_allclose(found, load_audio(HELLO), atol=1e-4)


def test_a_mistake_gets_its_remedy(tiny):
    class Stream:
        async def read(self, size=-1):
            return b""

    with wave.open(crowd := io.BytesIO(), "wb") as file:
        file.setparams((65, 2, 16_000, 0, "NONE", ""))
        file.writeframes(bytes(130_000))
    mistakes = ([str(HELLO)] * 2, "transcribe_many"), ([HELLO], "_many"), (Stream(), "await")
    for audio, remedy in (*mistakes, (crowd.getvalue(), "65 channels")):
        with pytest.raises(AudioError, match=remedy):
            tiny.transcribe(audio)
    with pytest.raises(AudioError, match="longer than 1 s"):
        tiny.transcribe(HELLO, max_seconds=1)


def test_an_error_knows_its_input(tiny):
    _, missing, empty = tiny.transcribe_many([np.zeros(99), "no.wav", b""], return_errors=True)
    assert (missing.input_index, missing.input_name) == (1, "no.wav")
    assert (empty.input_index, str(empty)[:9]) == (2, "inputs[2]")


def test_a_transcript_survives_a_web_framework_pandas_a_cache_and_a_database(result):
    app = FastAPI()
    app.get("/plain")(lambda: result)
    app.get("/typed", response_model=Transcript)(lambda: result)
    for route in ("/plain", "/typed"):
        body = TestClient(app).get(route).json()
        assert body["text"] == read_transcript(body).text == result.text
    assert plain(pd.DataFrame([result]).text[0]) == HELLO_TEXT
    assert {result: 1}[pickle.loads(pickle.dumps(result))]
    row = (
        sqlite3.connect(":memory:")
        .execute("select ?, ?", (result.words[0].end, json.dumps(result.to_dict())))
        .fetchone()
    )
    assert row[0] == result.words[0].end
    for form in (row[1], row[1].encode(), io.StringIO(row[1]), result.to_dict()):
        assert read_transcript(form).to_dict() == result.to_dict()
    with pytest.raises(mlx_speech.TranscriptError, match="Give a path"):
        read_transcript(3)


@pytest.mark.slow
def test_a_type_checker_catches_a_mistyped_option():
    calls = "m.load(dtype='fp16')", "m.format_transcript(m.transcribe('a'), 'str')"
    program = "\n".join(["import mlx_speech as m", *calls, "m.transcribe('a', task='translte')"])
    command = sys.executable, "-m", "mypy", "--config-file=", "--follow-imports=silent", "-c"
    found = subprocess.run([*command, program], cwd=ROOT, capture_output=True, text=True).stdout
    assert all(f"<string>:{line}: error" in found for line in (2, 3, 4))
