import contextlib
import http.client
import io
import json
import re
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import soundfile
from openai.types import Model, audio

import mlx_speech
from mlx_speech import load_audio
from tests.support import AUDIO8, COMMAND, DIGITS, HELLO, HELLO_TEXT, PLAPRE, STORY, plain
from tools import campplus

VOICE = ("-m", PLAPRE / "lm", "--codec", PLAPRE / "kanade", "--vocoder", PLAPRE / "vocoder")
UPLOAD = {"model": "whisper-1", "file": HELLO.read_bytes()}
COUNTING = load_audio(DIGITS.with_name("unseen.opus"))[:280_000]


class Server:
    def __init__(self, process):
        self.process = process
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stderr.readline())[1])
        address = f"http://127.0.0.1:{self.port}/v1"
        self.client = openai.OpenAI(base_url=address, api_key="key", max_retries=0)
        self.log, self.logging = "", threading.Thread(target=self._keep_log)
        self.logging.start()

    def _keep_log(self):
        for line in self.process.stderr:
            self.log += line

    def request(self, method, path, body=None, **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body, {"Authorization": "Bearer key"} | headers)
            response = connection.getresponse()
            return response.status, json.loads(response.read())

    def active(self):
        return self.request("GET", "/health")[1]["active_requests"]

    def upload(self, data, share=1.0):
        """An open connection that has sent this share of a transcription request."""
        body = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
        body += data + b"\r\n--x--\r\n"
        head = "POST /v1/audio/transcriptions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer key\r\n"
        head += (
            f"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        connection = socket.create_connection(("127.0.0.1", self.port))
        connection.sendall(head.encode() + body[: int(len(body) * share)])
        return connection


@contextlib.contextmanager
def serving(*arguments, program=COMMAND):
    arguments = "serve", "--port", 0, "--api-key", "key", "--dtype", "float32", *arguments
    command = [*program, *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield (server := Server(process))
        finally:
            process.terminate()
            process.wait(60)
        server.logging.join()
    assert (process.returncode, "Traceback" in server.log) == (0, False), server.log


@pytest.fixture(scope="module")
def server():
    models = "-m", "tiny", *VOICE, "--speaker-model", campplus.weights()
    with serving(*models, "--max-upload-mb", 1, "--max-duration", 40) as running:
        yield running


def wav(samples):
    soundfile.write(buffer := io.BytesIO(), samples, 16000, format="WAV")
    return buffer.getvalue()


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def strictly(kind, response):
    return kind.model_validate(json.loads(response.content), strict=True)


def test_every_format(server):
    api = server.client.audio.transcriptions
    reply = strictly(audio.Transcription, api.with_raw_response.create(**UPLOAD))
    assert plain(reply.text) == plain(api.create(**UPLOAD, response_format="text")) == HELLO_TEXT
    assert api.create(**UPLOAD, response_format="srt").startswith("1\n00:00:00,")
    assert api.create(**UPLOAD, response_format="vtt").startswith("WEBVTT\n\n00:00:00.")


def test_a_translation_is_as_the_client_types_it(server):
    create = server.client.audio.translations.with_raw_response.create
    assert plain(strictly(audio.Translation, create(**UPLOAD)).text) == HELLO_TEXT
    result = strictly(audio.TranslationVerbose, create(**UPLOAD, response_format="verbose_json"))
    assert result.language == "english"
    assert plain("".join(each.text for each in result.segments)) == HELLO_TEXT


def test_diarized_json_is_as_the_client_types_it(server):
    api = server.client.audio.transcriptions
    wishes = {"model": "gpt-4o-transcribe-diarize", "response_format": "diarized_json"}
    wishes = UPLOAD | wishes | {"chunking_strategy": "auto"}
    result = strictly(audio.TranscriptionDiarized, api.with_raw_response.create(**wishes))
    assert plain(result.text) == plain("".join(s.text for s in result.segments)) == HELLO_TEXT
    assert {segment.speaker for segment in result.segments} == {"A"}
    *events, done = api.create(**wishes, stream=True)
    streamed = [
        e.model_dump() for e in events if isinstance(e, audio.TranscriptionTextSegmentEvent)
    ]
    assert (streamed, done.text) == (result.model_dump()["segments"], result.text)


def test_a_grammar_is_text_and_never_a_path(server, tmp_path):
    api = server.client.audio.transcriptions
    result = api.create(**UPLOAD, extra_body={"choices": ["no", HELLO_TEXT]})
    assert (result.text, result.in_grammar) == (HELLO_TEXT, True)
    assert api.create(**UPLOAD, extra_body={"grammar": 'root ::= "no"'}).in_grammar is False
    (file := tmp_path / "a.gbnf").write_text('root ::= "no"')
    for grammar in (str(file), "root ::= ("):
        with pytest.raises(openai.BadRequestError, match="grammar"):
            api.create(**UPLOAD, extra_body={"grammar": grammar})


def test_words_keywords_and_streaming(server):
    api = server.client.audio.transcriptions
    wishes = {
        "response_format": "verbose_json",
        "timestamp_granularities": ["word"],
        "keywords": ["a.txt"],
    }
    result = strictly(audio.TranscriptionVerbose, api.with_raw_response.create(**UPLOAD, **wishes))
    assert ([plain(word.word) for word in result.words], result.segments) == (
        HELLO_TEXT.split(),
        None,
    )
    *deltas, done = api.create(**UPLOAD, stream=True, language="en")
    assert {each.type for each in deltas} == {"transcript.text.delta"}
    assert (done.type, "".join(each.delta for each in deltas)) == (
        "transcript.text.done",
        done.text,
    )


def test_plapre_is_served_with_its_voice_and_seed(server, voice):
    expected = voice.speak("Hej. Tak.", voice="ida", seed=3)
    request = {"model": "tts-1", "input": expected.text, "voice": "ida", "extra_body": {"seed": 3}}
    pcm = server.client.audio.speech.create(**request, response_format="pcm").content
    assert np.abs(np.frombuffer(pcm, "<i2") / 32767 - expected.samples).max() < 1e-3
    data = server.client.audio.speech.create(**request).content  # Kokoro's test has every format.
    assert len(load_audio(data)) / 16000 == pytest.approx(expected.duration, abs=0.15)


def test_models_and_the_key(server):
    models = server.request("GET", "/v1/models")[1]["data"]
    assert {"whisper-1", "tts-1"} < {Model.model_validate(each).id for each in models}
    assert server.client.models.retrieve("openai/whisper-tiny").id == "openai/whisper-tiny"
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="other").models.list()
    assert server.request("GET", "/health", Authorization="")[0] == 200


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"file": b"not audio"}, 400),
        ({"file": b"not audio", "stream": True}, 400),
        ({"file": b""}, 400),
        ({"file": ("a.txt", f"ffconcat version 1.0\nfile {HELLO}\n".encode())}, 400),
        ({"language": "elvish"}, 400),
        ({"response_format": "diarized_json", "known_speaker_names": ["Ada"]}, 400),
        ({"timestamp_granularities": ["word"]}, 400),
        ({"include": ["everything"]}, 400),
        ({"model": "openai/whisper-base"}, 404),
        ({"model": str(AUDIO8 / "checkpoint")}, 404),
        ({"file": bytes(2**20 + 1)}, 413),
        ({"file": STORY.read_bytes()}, 413),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else None,
)
def test_a_bad_upload_gets_openais_error_shape(server, change, status):
    with pytest.raises(openai.APIStatusError) as caught:
        server.client.audio.transcriptions.create(**UPLOAD | change)
    assert caught.value.status_code == status
    assert openai.types.ErrorObject.model_validate(caught.value.body).message


@pytest.mark.parametrize(
    "body",
    [
        {"input": ""},
        {"input": 3},
        {"voice": str(PLAPRE / "lm/speakers.json")},
        {"speed": 2},
        {"seed": "x"},
    ],
)
def test_a_bad_speech_request_gets_400(server, body):
    request = json.dumps({"model": "tts-1", "input": "Hej.", "voice": "alloy"} | body)
    status, reply = server.request("POST", "/v1/audio/speech", request)
    assert (status, reply["error"]["type"]) == (400, "invalid_request_error")


def test_an_upload_without_a_length_is_limited_too(server):
    body = iter(
        [b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(2**20)]
    )
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert server.request("POST", "/v1/audio/transcriptions", body, **headers)[0] == 413


def test_a_full_queue_gives_429_and_a_client_that_leaves_frees_its_place():
    with serving("-m", DIGITS, "--max-queue", 1, "--vad", "off") as server:
        # Seven hours of audio: a hundred batches, of which the wait below should see one.
        with server.upload(STORY.read_bytes() * 450):
            wait_until(server.active)
            with pytest.raises(openai.RateLimitError):
                server.client.audio.transcriptions.create(**UPLOAD)
        wait_until(lambda: not server.active(), seconds=180)  # One batch, on a busy machine.
        assert server.client.audio.transcriptions.create(**UPLOAD | {"file": wav(COUNTING)}).text


def test_200_mixed_requests_each_get_their_own_answer():
    clips = list(map(wav, np.split(COUNTING, 7)))
    model = mlx_speech.load(DIGITS, dtype="float32")
    expected = [each.text for each in model.transcribe_many(clips, vad="off")]
    assert len(set(expected)) == len(clips)

    def ask(number):
        create, index = server.client.audio.transcriptions.create, number % len(clips)
        try:
            if number % 10 < 2:
                server.upload(clips[index], share=1 - number % 10 / 2).close()
            elif number % 10 == 2:
                with pytest.raises(openai.BadRequestError):
                    create(model="whisper-1", file=clips[index][44:99])
            else:
                reply = create(model="whisper-1", file=clips[index], stream=number % 2 == 1)
                assert (list(reply)[-1] if number % 2 else reply).text == expected[index]
                return True
        except openai.RateLimitError:
            pass
        return False

    with (
        serving("-m", DIGITS, "--max-queue", 20, "--vad", "off") as server,
        ThreadPoolExecutor(16) as pool,
    ):
        answered = 0
        for first in range(0, 200, 50):
            answered += sum(pool.map(ask, range(first, first + 50)))
            wait_until(lambda: not server.active())
    assert answered > 100
