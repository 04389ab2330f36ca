"""What the routes share: naming a model, waiting on the worker, and streaming."""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from mlx_speech.core.aliases import ALIASES
from mlx_speech.server.errors import ApiError
from mlx_speech.server.worker import Ticket

RECOGNISER_ALIASES = (
    "whisper-1",
    "gpt-4o-transcribe",
    "gpt-4o-mini-transcribe",
    "gpt-4o-transcribe-diarize",
)
VOICE_ALIASES = ("tts-1", "tts-1-hd", "gpt-4o-mini-tts")


def check_model(asked: object, served: str | None, aliases: tuple[str, ...]) -> None:
    """The name is only ever compared. It is never opened or downloaded."""
    if served is None:
        message = "No such model is served. Start the server with a --model for this route."
    elif asked is None or ALIASES.get(str(asked), asked) in (served, *aliases):
        return
    else:
        message = f"The model {str(asked)[:100]!r} is not served. Use {aliases[0]} or {served}."
    raise ApiError(404, message, "model", "model_not_found")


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
        ticket.cancelled = collecting.cancel()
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
            self._ticket.cancelled = True
