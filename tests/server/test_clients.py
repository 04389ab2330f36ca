"""What real clients send, and what careless ones do."""

import asyncio
import base64
import contextlib
import json
import socket
import subprocess
import threading
import urllib.request
import venv
from pathlib import Path

import numpy as np
import openai
import pytest
import soundfile
import soxr
import websockets.exceptions
from openai.types import audio, realtime
from pydantic import TypeAdapter

import mlx_speech
from mlx_speech import load_audio
from mlx_speech.server import inbox
from mlx_speech.server.speech import _OPENAI_VOICES
from tests.server.test_server import UPLOAD, serving, strictly, wait_until
from tests.support import (
    HELLO,
    HELLO_TEXT,
    SPEECH,
    STORY,
    english_wer,
    long_reference,
    needs_kokoro,
    needs_speech,
    plain,
)
from tools import campplus, kokoro, random_models

PAGE = "http://localhost:3000"
COMPLETED = "conversation.item.input_audio_transcription.completed"
EVENTS = TypeAdapter(realtime.RealtimeServerEvent)


@pytest.fixture(scope="module")
def server():
    with serving("-m", "tiny", "--allow-origin", f"{PAGE}/", "--max-queue", 4) as running:
        yield running


def pcm(samples):
    return (soxr.resample(samples, 16_000, 24_000).clip(-1, 1) * 32767).astype("<i2").tobytes()


def append(connection, data, size=4801):
    for first in range(0, len(data), size):
        connection.input_audio_buffer.append(audio=base64.b64encode(data[first:][:size]).decode())


def until(connection, kind):
    """The events up to the first of a kind, each checked against the client's own types."""
    events = []
    while not events or events[-1].type != kind:
        events.append(EVENTS.validate_json(connection.recv_bytes()))
        assert events[-1].type != "error" or kind == "error", events[-1]
    return events


@contextlib.contextmanager
def live(server, include=(), **settings):
    address = {"websocket_base_url": f"ws://127.0.0.1:{server.port}/v1"}
    client = server.client.with_options(**address)
    with client.realtime.connect(extra_query={"intent": "transcription"}) as connection:
        session = {"type": "transcription", "include": list(include), "audio": {"input": settings}}
        connection.session.update(session=session)
        assert [e.type for e in until(connection, "session.updated")][:1] == ["session.created"]
        yield connection


def test_ordinary_fields_are_honoured(server):
    api = server.client.audio.transcriptions
    wishes = UPLOAD | {"include": ["logprobs"], "languages": ["en", "de"], "prompt": "Hello."}
    wishes |= {"chunking_strategy": {"type": "server_vad", "silence_duration_ms": 300}}
    wishes |= {"model": "gpt-4o-mini-transcribe-2025-12-15"}
    result = strictly(audio.Transcription, api.with_raw_response.create(**wishes))
    assert plain("".join(each.token for each in result.logprobs)) == HELLO_TEXT
    assert all(-5 < each.logprob <= 0 for each in result.logprobs)
    assert [each.code for each in result.languages] == ["en"]
    *deltas, done = api.create(**wishes | {"model": "gpt-transcribe"}, stream=True)
    assert sum(len(each.logprobs) for each in deltas) == len(done.logprobs) > 0
    held = api.create(**UPLOAD, languages=["de", "fr"], response_format="verbose_json")
    assert held.language in ("german", "french")
    assert "Ignoring chunking_strategy" in server.log
    assert "127.0.0.1 POST /v1/audio/transcriptions 200 " in server.log


def test_hints_that_parakeet_cannot_use_are_ignored_and_logged(tmp_path):
    random_models.small_parakeet(tmp_path / "parakeet")
    with serving("-m", tmp_path / "parakeet") as server:
        create = server.client.audio.transcriptions.create
        hinted = create(**UPLOAD, prompt="Hello.", temperature=0.2)
        assert hinted.text == create(**UPLOAD).text
    assert all(f"Ignoring {name}" in server.log for name in ("prompt", "temperature"))


def test_a_live_session_finds_its_turns(server):
    scores = ["item.input_audio_transcription.logprobs"]
    wishes = {"model": "gpt-4o-transcribe", "language": "en"}
    turns = {"type": "server_vad", "silence_duration_ms": 900, "threshold": 0.5}
    with live(server, scores, transcription=wishes, turn_detection=turns) as connection:
        append(connection, pcm(np.pad(load_audio(HELLO), (0, 40_000))) * 2)
        first, second = until(connection, COMPLETED), until(connection, COMPLETED)
    for events in (first, second):
        deltas = [each.delta for each in events if each.type.endswith(".delta")]
        assert plain(events[-1].transcript) == plain("".join(deltas)) == HELLO_TEXT
        assert len(events[-1].logprobs) == len(deltas)
    assert second[0].audio_start_ms == pytest.approx(5970, abs=600)  # Where the sound returns.
    assert second[-2].previous_item_id == first[-1].item_id != second[-1].item_id


def test_a_telephones_audio_is_committed_by_hand_and_mistakes_are_survived(server, tmp_path):
    samples = soxr.resample(load_audio(HELLO), 16_000, 8000)
    soundfile.write(tmp_path / "raw", samples, 8000, "ULAW", format="RAW")
    with live(server, format={"type": "audio/pcmu"}, turn_detection=None) as connection:
        for mistake in (
            {"type": "input_audio_buffer.commit"},
            {"type": "input_audio_buffer.append", "audio": 3},
            {"type": "response.create"},
            {"type": "session.update", "session": {"audio": 3}},
            {
                "type": "session.update",
                "session": {"audio": {"input": {"transcription": {"language": "elvish"}}}},
            },
        ):
            connection.send(mistake | {"event_id": "mine"})
            assert until(connection, "error")[0].error.event_id == "mine"
        append(connection, (tmp_path / "raw").read_bytes()[:6000])
        connection.input_audio_buffer.clear()
        append(connection, (tmp_path / "raw").read_bytes())
        connection.input_audio_buffer.commit()
        assert plain(until(connection, COMPLETED)[-1].transcript) == HELLO_TEXT


def test_an_update_changes_only_the_fields_that_it_names(server):
    turns = {"type": "server_vad", "silence_duration_ms": 900, "prefix_padding_ms": 0}
    with live(server, transcription={"language": "de"}, turn_detection=turns) as connection:
        changes = {"transcription": {"prompt": "Hi"}, "turn_detection": {"threshold": 0.6}}
        connection.send({"type": "session.update", "session": {"audio": {"input": changes}}})
        now = until(connection, "session.updated")[-1].session.audio.input
    assert (now.transcription.language, now.transcription.prompt) == ("de", "Hi")
    assert (now.turn_detection.silence_duration_ms, now.turn_detection.threshold) == (900, 0.6)


def test_speech_starts_before_any_word_and_the_turn_ends_though_the_client_stops(server):
    turns = {"type": "server_vad", "silence_duration_ms": 900, "prefix_padding_ms": 500}
    voice = load_audio(HELLO)
    first, last = np.flatnonzero(abs(voice) > 0.02)[[0, -1]] / 16 + 1000
    with live(server, transcription={"language": "en"}, turn_detection=turns) as connection:
        append(connection, pcm(np.pad(voice[:8000], (16_000, 0))))
        (started,) = until(connection, "input_audio_buffer.speech_started")
        append(connection, pcm(voice[8000:]), 10**6)
        events = until(connection, COMPLETED)
    assert started.audio_start_ms == pytest.approx(first - 500, abs=150)
    assert events[-4].audio_end_ms == pytest.approx(last, abs=200)
    assert plain(events[-1].transcript) == HELLO_TEXT


def test_a_client_that_commits_by_itself_gets_each_turn_once(server):
    with live(server, transcription={"model": "gpt-realtime-whisper"}) as connection:
        append(connection, pcm(np.pad(load_audio(HELLO), (0, 24_000))), 10**6)
        connection.input_audio_buffer.commit()
        connection.input_audio_buffer.clear()
        events = until(connection, "input_audio_buffer.cleared")
    assert [plain(each.transcript) for each in events if each.type == COMPLETED] == [HELLO_TEXT]


@pytest.mark.slow
@pytest.mark.parametrize("client", ["livekit", "livekit-commits", "pipecat", "pipecat-commits"])
def test_the_agents_own_clients_get_each_turn_once(server, client, tmp_path):
    (audio := tmp_path / "pcm").write_bytes(pcm(np.pad(load_audio(HELLO)[:22_000], (8000, 32_000))))
    assert list(map(plain, agent(client, server, audio))) == ["thank you for listening"] * 2


@pytest.mark.slow
@needs_kokoro
def test_pipecat_speaks_through_the_socket(tmp_path):
    (nothing := tmp_path / "pcm").touch()
    with serving("-m", kokoro.folder()) as server:
        assert 1 < agent("pipecat speaks", server, nothing) < 5


def agent(client, server, audio):
    home = Path.home() / ".cache/mlx-speech-agents-2"  # Their pins would clash with ours.
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        pins = "livekit-plugins-openai==1.8.9", "pipecat-ai==1.19.0"
        subprocess.run([home / "bin/python", "-m", "pip", "install", "--quiet", *pins], check=True)
        (home / "installed").touch()
    script = Path(__file__).with_name("agents.py")
    arguments = home / "bin/python", script, client, str(server.port), audio
    return json.loads(subprocess.check_output(arguments, timeout=200).splitlines()[-1])


@needs_kokoro
@pytest.mark.full
def test_a_response_is_read_aloud_and_can_be_cancelled():
    def asking(text):
        message = {
            "type": "message",
            "role": "user",
            "content": [{"type": "input_text", "text": text}],
        }
        return {
            "input": [message],
            "metadata": {"n": text[:2]},
            "audio": {"output": {"voice": "marin"}},
        }

    with serving("-m", kokoro.folder()) as server, live(server) as connection:
        connection.response.create(response=asking("Hi."))
        connection.response.create(response=asking("Go on. " * 50))
        events = until(connection, "response.done")
        connection.response.cancel()
        cancelled = until(connection, "response.done")[-1].response
        connection.response.create()
        assert "only reads text aloud" in until(connection, "error")[-1].error.message
    audio = b"".join(base64.b64decode(e.delta) for e in events if e.type.endswith("audio.delta"))
    assert (events[-1].response.metadata, cancelled.status) == ({"n": "Hi"}, "cancelled")
    assert 0.3 < len(audio) / 48_000 < 2 and np.frombuffer(audio, "<i2").std() > 300


def test_clients_that_give_up_keep_to_the_queue_and_start_no_batch():
    from mlx_speech.server.models import Models
    from mlx_speech.server.service import Service

    service, release, started = Service(Models, requests=4), threading.Event(), []

    def work(models, left):
        started.append(left)
        release.wait(30)
        yield "done"

    async def scene():
        for _ in range(200):
            ticket = service.submit(work)
            await asyncio.sleep(0.001)
            ticket.cancelled.set()
            assert service.active <= 4
        last = service.submit(work)
        release.set()
        return await last.receive()

    assert (asyncio.run(scene()), len(started)) == ("done", 5)


@pytest.mark.full
def test_a_bad_voice_added_while_unloaded_fails_only_who_asks_for_speakers(tmp_path):
    soundfile.write(tmp_path / "Ann.wav", np.tile(load_audio(HELLO), 2), 16_000)
    known = "--known-speakers", tmp_path, "--speaker-model", campplus.weights()
    with serving("-m", "tiny", "--unload-after", 0.01, *known) as server:
        wait_until(lambda: "Unloaded" in server.log)
        (tmp_path / "Bo.wav").touch()
        assert "listening" in server.client.audio.transcriptions.create(**UPLOAD).text
        with pytest.raises(openai.APIStatusError, match=r"Bo\.wav"):
            server.client.audio.transcriptions.create(**UPLOAD, response_format="diarized_json")
        with live(server, turn_detection=None) as connection:
            append(connection, pcm(load_audio(HELLO)))
            connection.input_audio_buffer.commit()
            assert until(connection, COMPLETED)[-1].model_dump()["languages"] == [{"code": "en"}]


def test_the_backlog_has_one_cap_and_holds_back_only_who_has_some(monkeypatch):
    monkeypatch.setattr(inbox, "LARGEST_BACKLOG", 1000)

    async def scene():
        backlog = inbox.Backlog()
        hog, other = inbox.Inbox(backlog), inbox.Inbox(backlog)
        await hog.put("x" * 900)
        puts = [asyncio.ensure_future(each.put("y" * 900)) for each in (hog, other)]
        assert not (await asyncio.wait(puts, timeout=0.05))[0]
        assert await other.get(1) == "y" * 900
        assert (await asyncio.wait(puts, timeout=0.05))[0] == {puts[1]}
        hog.close()
        puts[0].cancel()
        assert backlog.bytes == 0

    asyncio.run(scene())


def test_idle_models_leave_memory_and_come_back_with_the_users_words(tmp_path):
    (rules := tmp_path / "words.txt").write_text("wonderful day => twenty five days")
    own = "--replace", rules, "--digits", "--hotwords", "Lissening"
    with serving("-m", "tiny", "--unload-after", 0.01, *own) as server:
        for times in (1, 2):
            wait_until(lambda: server.log.count("Unloaded") == times)  # noqa: B023
            text = server.client.audio.transcriptions.create(**UPLOAD).text
            assert plain(text).endswith("have a twenty five days") and "Lissening" in text


@needs_speech
@pytest.mark.rooms
def test_live_text_is_within_two_points_of_a_files():
    with serving("-m", "base") as server:
        with (SPEECH / "long/read.flac").open("rb") as file:
            whole = server.client.audio.transcriptions.create(model="whisper-1", file=file).text
        with live(server) as connection:
            append(connection, pcm(load_audio(SPEECH / "long/read.flac")), 48_000)
            connection.input_audio_buffer.commit()
            connection.input_audio_buffer.clear()
            events = until(connection, "input_audio_buffer.cleared")
    heard = " ".join(each.transcript for each in events if each.type == COMPLETED)
    file_wer, live_wer = (english_wer([long_reference()], [text]) for text in (whole, heard))
    assert live_wer <= file_wer + 2


@pytest.mark.parametrize(
    ("origin", "host", "status"),
    [
        (PAGE, "container:8000", 200),
        ("http://127.0.0.1:8000", "127.0.0.1:8000", 200),
        ("https://elsewhere.example", "127.0.0.1:8000", 403),
        ("http://rebound.example:8000", "rebound.example:8000", 403),
        ("null", "127.0.0.1:8000", 403),
    ],
)
def test_a_foreign_page_is_refused(server, origin, host, status):
    assert server.request("GET", "/v1/models", Origin=origin, Host=host)[0] == status


def test_an_allowed_page_gets_cors_and_a_socket_is_guarded_too(server):
    headers = {"Origin": PAGE, "Access-Control-Request-Method": "POST"}
    headers["Access-Control-Request-Headers"] = "authorization"
    asking = urllib.request.Request(
        f"{server.client.base_url}audio/speech", None, headers, method="OPTIONS"
    )
    with urllib.request.urlopen(asking) as reply:
        assert reply.headers["Access-Control-Allow-Origin"] == PAGE
    client = server.client.with_options(websocket_base_url=f"ws://127.0.0.1:{server.port}/v1")
    for headers, status in (({"Origin": "http://x.example"}, 403), ({"Authorization": "x"}, 401)):
        with pytest.raises(websockets.exceptions.InvalidStatus, match=str(status)):
            client.realtime.connect(model="x", extra_headers=headers).enter()


def test_the_routes_are_documented(server):
    with urllib.request.urlopen(f"http://127.0.0.1:{server.port}/docs") as page:
        assert b"openapi.json" in page.read()
    paths = server.request("GET", "/openapi.json", Authorization="")[1]["paths"]
    assert "timestamp_granularities" in json.dumps(paths["/v1/audio/transcriptions"])


def test_stalled_uploads_lock_nobody_out_and_sigterm_is_clean():
    with serving("-m", "tiny", "--max-queue", 4) as server, contextlib.ExitStack() as stack:
        stalled = [stack.enter_context(server.upload(UPLOAD["file"], 0.5)) for _ in range(100)]
        assert plain(server.client.audio.transcriptions.create(**UPLOAD).text) == HELLO_TEXT
        stack.enter_context(live(server))
        running = stack.enter_context(server.upload(STORY.read_bytes() * 100))
        wait_until(server.active)
        server.process.terminate()
        assert server.process.wait(10) == 0
        assert all(b" 503 " in each.recv(100) for each in (running, stalled[0]))


def test_idle_sockets_are_closed():
    with serving("-m", "tiny", "--max-idle", 0.5) as server:
        silent, halfway = (socket.create_connection(("127.0.0.1", server.port), 30) for _ in "12")
        halfway.sendall(b"POST /v1/audio/transcriptions HTTP/1.1\r\nHo")
        with silent, halfway, server.upload(UPLOAD["file"], 0.5) as stalled:
            assert b" 408 " in stalled.recv(100)
            for each in (silent, halfway):
                with contextlib.suppress(ConnectionResetError):
                    assert each.recv(100) == b""


def test_one_inputs_failure_in_the_model_spares_its_batch(tiny, monkeypatch, batch_faults):
    encode, hello = tiny._router.recognizer.encode, load_audio(HELLO)

    def fussy(clips):
        if any(len(clip) > 2 * len(hello) for clip in clips):
            raise RuntimeError("Out of memory.")
        return encode(clips)

    monkeypatch.setattr(tiny._router.recognizer, "encode", fussy)
    good, bad = tiny.transcribe_many([hello, np.tile(hello, 3)], return_errors=True)
    assert (plain(good.text), type(bad)) == (HELLO_TEXT, mlx_speech.ModelError)
    assert "Out of memory" in str(batch_faults.pop().exc_info)


@needs_kokoro
def test_kokoro_is_served_in_every_format_and_as_events():
    with serving("-m", kokoro.folder()) as server:
        create = server.client.audio.speech.create
        wishes = {
            "model": "gpt-4o-mini-tts-2025-12-15",
            "input": "Hi.",
            "voice": "fable",
            "speed": 3,
        }
        raw = create(**wishes, response_format="pcm", instructions="Be warm.").content
        for kind in ("mp3", "opus", "aac", "flac", "wav"):
            seconds = len(load_audio(create(**wishes, response_format=kind).content)) / 16_000
            assert seconds == pytest.approx(len(raw) / 48_000, abs=0.1)
        for kind, expected in (
            ("pcm", raw),
            ("wav", create(**wishes, response_format="wav").content),
        ):
            stream = create(**wishes, response_format=kind, stream_format="sse").text
            *deltas, done = (json.loads(line[6:]) for line in stream.splitlines() if line)
            assert b"".join(base64.b64decode(each["audio"]) for each in deltas) == expected
            assert done["type"] == "speech.audio.done"
        assert create(**wishes | {"voice": "bm_fable"}, response_format="pcm").content == raw
        assert create(**wishes | {"voice": "nova"}, response_format="pcm").content != raw
        listed = server.request("GET", "/v1/audio/voices")[1]
        names = {each["name"] for each in listed["voices"] if each["id"]}
        assert len(set(listed["aliases"].values()) & names) == len(_OPENAI_VOICES)
        mixed = create(**wishes | {"voice": "bm_fable(2)+af_sky"}, response_format="pcm").content
        assert any(mixed) and mixed != raw
        for nothing in ("...", "😀", "\n"):
            silence = create(**wishes | {"input": nothing}, response_format="pcm").content
            assert silence == bytes(12_000)
        for change in ({"input": ""}, {"input": "Привет"}, {"voice": "af_sky+/a.bin"}):
            with pytest.raises(openai.BadRequestError):
                create(**wishes | change)
    assert "Ignoring instructions" in server.log
