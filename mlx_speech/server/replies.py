"""What the routes share: naming a model, waiting for its work, and streaming."""

import asyncio
import json
import logging
import math
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mlx_speech import Token, Transcriber, Word
from mlx_speech.core.aliases import ALIASES
from mlx_speech.server.errors import ApiError
from mlx_speech.server.service import Ticket

logger = logging.getLogger(__name__)


class Kind(NamedTuple):
    usual: str
    """The OpenAI name that is listed."""
    names: str
    """A pattern of all of OpenAI's, dated or new."""


RECOGNISER = Kind("whisper-1", r"whisper-1|gpt-[\w.-]*(transcribe|whisper)[\w.-]*")
VOICE = Kind("tts-1", r"tts-1[\w.-]*|gpt-[\w.-]*tts[\w.-]*")


def check_model(asked: object, served: str | None, kind: Kind) -> None:
    """The name is only ever compared. It is never opened or downloaded."""
    name = str(asked)[:1000]
    if served is None:
        message = "No such model is served. Start the server with a --model for this route."
    elif asked is None or served in (name, ALIASES.get(name)) or re.fullmatch(kind.names, name):
        return
    else:
        message = f"The model {name[:100]!r} is not served. Use {kind.usual} or {served}."
    raise ApiError(404, message, "model", "model_not_found")


def ignore(hint: str, model: str) -> None:
    logger.info("Ignoring %s, which %s cannot use.", hint, model)


def usable(hints: Mapping[str, Any], model: Transcriber) -> Any:
    """Those of the transcription options that were given, and that the model takes."""
    given = {name: value for name, value in hints.items() if value}
    for name in [name for name in given if not model.offers(name)]:
        if name == "languages" and not given[name][1:]:
            continue  # One alone is the language.
        ignore(name, model.name)
        del given[name]
    return given


def logprobs(pieces: Iterable[Token | Word]) -> list[dict[str, Any]]:
    texts = ((p.text if isinstance(p, Token) else p.word, p.probability) for p in pieces)
    return [
        {"token": text, "bytes": list(text.encode()), "logprob": math.log(max(probability, 1e-30))}
        for text, probability in texts
    ]


def event(data: Mapping[str, Any]) -> str:
    """A server-sent event."""
    return f"data: {json.dumps(data)}\n\n"


async def wait_for(ticket: Ticket, request: Request, wanted: Callable[[Any], bool]) -> list[Any]:
    """The ticket's events up to the first that is `wanted`. A client that leaves cancels it."""

    async def collect() -> list[Any]:
        events = [await ticket.receive()]
        while not wanted(events[-1]):
            events.append(await ticket.receive())
        return events

    async def client_left() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    collecting, leaving = asyncio.ensure_future(collect()), asyncio.ensure_future(client_left())
    try:
        await asyncio.wait([collecting, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not collecting.done():
            raise ClientDisconnect
        return collecting.result()
    finally:
        if collecting.cancel():
            ticket.cancelled.set()
        leaving.cancel()


class TicketStream(StreamingResponse):
    """Cancels its ticket however the response ends."""

    def __init__(self, ticket: Ticket, body: AsyncIterator[Any], media_type: str) -> None:
        super().__init__(body, media_type=media_type, headers={"Cache-Control": "no-cache"})
        self._ticket = ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._ticket.cancelled.set()
