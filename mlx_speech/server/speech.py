"""`/v1/audio/speech`."""

import io
from collections.abc import AsyncIterator
from typing import Any

import av
import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mlx_speech.audio.speech import Speech, encode
from mlx_speech.pipeline.speaker import joined
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.worker import Ticket, Worker

_LONGEST_INPUT = 20_000
_MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
_OPENAI_VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable", "marin", "nova", "onyx"),
    *("sage", "shimmer", "verse"),
)
_FIXED = {"speed": 1, "stream_format": "audio", "instructions": ""}
_FIELDS = {"model", "input", "voice", "response_format", "seed", *_FIXED}


async def speak(request: Request, worker: Worker) -> Response:
    model, body = worker.models.speaker, await _body(request)
    replies.check_model(body.get("model"), model.name if model else None, replies.VOICE_ALIASES)
    assert model
    text: Any = body.get("input")
    if not isinstance(text, str) or len(text) > _LONGEST_INPUT:
        raise ApiError(400, f"input must be text of at most {_LONGEST_INPUT} characters.", "input")
    audio_format = replies.choice(
        "response_format", body.get("response_format", "mp3"), _MEDIA_TYPES
    )
    # Only a listed name gets through, so a request cannot name a file. OpenAI's mean the default.
    voice = body.get("voice", _OPENAI_VOICES[0])
    voice = voice.get("id") if isinstance(voice, dict) else voice
    if voice in _OPENAI_VOICES and voice not in worker.models.voices:
        voice = worker.models.voices[0]
    replies.choice("voice", voice, worker.models.voices)

    ticket = worker.submit(Ticket(lambda: model.stream(text, voice=voice, seed=body.get("seed"))))
    if audio_format == "pcm":
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        return replies.TicketStream(ticket, _pcm(ticket, first), _MEDIA_TYPES["pcm"])
    *pieces, _ = await replies.wait_for(ticket, request, lambda event: event is None)
    data = await run_in_threadpool(_encoded, joined(pieces), audio_format)
    return Response(data, media_type=_MEDIA_TYPES[audio_format])


async def _body(request: Request) -> dict[str, Any]:
    try:
        body = {name: value for name, value in (await request.json()).items() if value is not None}
    except (ValueError, AttributeError, RecursionError):
        raise ApiError(400, "The body must be a JSON object.") from None
    for name, value in body.items():
        if name not in _FIELDS or _FIXED.get(name, value) != value:
            raise ApiError(
                400, f"This {name[:100]!a} is not supported. Leave it out.", ascii(name)[1:-1]
            )
    return body


async def _pcm(ticket: Ticket, piece: Speech | None) -> AsyncIterator[bytes]:
    while piece is not None:
        yield np.rint(piece.samples * 32767).astype("<i2").tobytes()
        piece = await ticket.receive()


def _encoded(speech: Speech, audio_format: str) -> bytes:
    if audio_format != "aac":
        return encode(speech, audio_format)
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="adts") as container:
        stream = container.add_stream("aac", rate=speech.sample_rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(speech.samples[None], format="fltp", layout="mono")
        frame.sample_rate = speech.sample_rate
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()
