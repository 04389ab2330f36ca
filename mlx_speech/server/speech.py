"""`/v1/audio/speech` and `/v1/audio/voices`."""

import base64
import contextlib
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import numpy as np
from starlette.concurrency import iterate_in_threadpool, run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from mlx_speech import OptionError, Speech
from mlx_speech.core.speaking import mixed_voices
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import SpeechFields
from mlx_speech.server.models import Models
from mlx_speech.server.service import Service, Ticket

_MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}
# A model that lacks one of these uses its default.
_OPENAI_VOICES = {
    "alloy": "af_alloy", "ash": "am_adam", "ballad": "bm_george", "cedar": "am_michael",
    "coral": "af_bella", "echo": "am_echo", "fable": "bm_fable", "marin": "af_heart",
    "nova": "af_nova", "onyx": "am_onyx", "sage": "af_sarah", "shimmer": "af_sky",
    "verse": "am_puck",
}  # fmt: skip
_EVENT_BYTES = 2**16
_SILENCE = Speech(np.zeros(6000, np.float32), 24_000)


def voices(service: Service) -> dict[str, Any]:
    names = service.voices
    replies.check_model(None, service.voice, replies.VOICE)
    aliases = {theirs: ours for theirs, ours in _OPENAI_VOICES.items() if ours in names}
    data = [{"id": name, "name": name, "object": "audio.voice"} for name in names]
    return {"object": "list", "data": data, "voices": data, "aliases": aliases}


def spoken(fields: SpeechFields, service: Service) -> Ticket:
    """Its events are pieces of speech."""
    voice = _listed(fields.voice, service.voices)
    if fields.instructions:
        replies.ignore("instructions", str(service.voice))

    def work(models: Models, left: threading.Event) -> Iterator[Speech]:
        assert models.speaker
        if fields.input and not any(map(str.isalnum, fields.input)):
            yield _SILENCE  # Chat programs send "..." or an emoji as a sentence of its own.
            return
        how: dict[str, Any] = {"seed": fields.seed, "speed": fields.speed}
        pieces = models.speaker.stream(fields.input, voice=voice, **how)
        while not left.is_set() and (piece := next(pieces, None)) is not None:
            yield piece

    return service.submit(work)


async def speak(request: Request, service: Service) -> Response:
    body = await _body(request)
    replies.check_model(body.pop("model", None), service.voice, replies.VOICE)
    ticket = spoken(fields := SpeechFields.parse(body), service)
    audio_format, as_events = fields.response_format, fields.stream_format == "sse"
    if audio_format == "pcm":
        (first,) = await replies.wait_for(ticket, request, lambda event: True)
        blocks = pcm(ticket, first)
    else:
        *pieces, _ = await replies.wait_for(ticket, request, lambda event: event is None)
        data = await run_in_threadpool(Speech.join(pieces).to_bytes, audio_format)
        if not as_events:
            return Response(data, media_type=_MEDIA_TYPES[audio_format])
        blocks = iterate_in_threadpool([data])
    if as_events:
        return replies.TicketStream(ticket, _events(blocks), "text/event-stream")
    return replies.TicketStream(ticket, blocks, _MEDIA_TYPES["pcm"])


def _listed(voice: str | None, names: Sequence[str]) -> str | None:
    """Only listed names get through, alone or mixed, so a request cannot name a file."""
    if voice is None or voice in names:
        return voice
    if voice in _OPENAI_VOICES:
        return _OPENAI_VOICES[voice] if _OPENAI_VOICES[voice] in names else None
    with contextlib.suppress(OptionError):
        if mixed_voices(voice).keys() <= set(names):
            return voice
    raise ApiError(400, f"There is no such voice. Choose from {', '.join(names)}.", "voice")


def encoded(block: bytes) -> Iterator[str]:
    """In base64, an event's worth at a time."""
    for first in range(0, len(block), _EVENT_BYTES):
        yield base64.b64encode(block[first : first + _EVENT_BYTES]).decode()


async def _events(blocks: AsyncIterator[bytes]) -> AsyncIterator[str]:
    try:
        async for block in blocks:
            for audio in encoded(block):
                yield replies.event({"type": "speech.audio.delta", "audio": audio})
        # Nothing is billed.
        usage = dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0)
        yield replies.event({"type": "speech.audio.done", "usage": usage})
    except Exception as error:  # The status line has gone, so the error travels as an event.
        yield replies.event(ApiError.of(error).body())


async def _body(request: Request) -> dict[str, Any]:
    try:
        return {name: value for name, value in (await request.json()).items() if value is not None}
    except (ValueError, AttributeError, RecursionError):
        raise ApiError(400, "The body must be a JSON object.") from None


async def pcm(ticket: Ticket, piece: Speech | None) -> AsyncIterator[bytes]:
    while piece is not None:
        yield np.rint(piece.samples * 32767).astype("<i2").tobytes()
        piece = await ticket.receive()
