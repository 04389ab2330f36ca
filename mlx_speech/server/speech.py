"""`/v1/audio/speech`."""

from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mlx_speech import Speech
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import SpeechFields
from mlx_speech.server.worker import Ticket, Worker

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


async def speak(request: Request, worker: Worker) -> Response:
    model, body = worker.models.speaker, await _body(request)
    replies.check_model(
        body.pop("model", None), model.name if model else None, replies.VOICE_ALIASES
    )
    assert model
    fields, voices = SpeechFields.parse(body), worker.models.voices
    # Only a listed name gets through, so a request cannot name a file. OpenAI's mean the default.
    if fields.voice not in (None, *voices, *_OPENAI_VOICES):
        raise ApiError(400, f"There is no such voice. Choose from {', '.join(voices)}.", "voice")
    voice, audio_format = fields.voice if fields.voice in voices else None, fields.response_format

    ticket = worker.submit(
        Ticket(lambda: model.stream(fields.input, voice=voice, seed=fields.seed))
    )
    if audio_format == "pcm":
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        return replies.TicketStream(ticket, _pcm(ticket, first), _MEDIA_TYPES["pcm"])
    *pieces, _ = await replies.wait_for(ticket, request, lambda event: event is None)
    data = await run_in_threadpool(Speech.join(pieces).to_bytes, audio_format)
    return Response(data, media_type=_MEDIA_TYPES[audio_format])


async def _body(request: Request) -> dict[str, Any]:
    try:
        return {name: value for name, value in (await request.json()).items() if value is not None}
    except (ValueError, AttributeError, RecursionError):
        raise ApiError(400, "The body must be a JSON object.") from None


async def _pcm(ticket: Ticket, piece: Speech | None) -> AsyncIterator[bytes]:
    while piece is not None:
        yield np.rint(piece.samples * 32767).astype("<i2").tobytes()
        piece = await ticket.receive()
