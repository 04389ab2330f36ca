"""`response.create` on `/v1/realtime`. There is no conversation: its input is read aloud."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from mlx_speech.server import replies, speech
from mlx_speech.server.errors import ApiError
from mlx_speech.server.fields import SpeechFields
from mlx_speech.server.service import Service
from mlx_speech.server.turns import Event, new_id

_MOST_WAITING = 256
_FORMAT = {"type": "audio/pcm", "rate": 24_000}


class Responses:
    """One socket's, which are spoken in turn."""

    def __init__(
        self, service: Service, send: Callable[[Iterable[Event]], Awaitable[None]]
    ) -> None:
        self._service, self._send = service, send
        self._settings: dict[str, Any] = {}
        self._turn = asyncio.Lock()
        self._open: dict[str, tuple[Event, asyncio.Task[None]]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._open)

    def configure(self, session: Event) -> None:
        self._settings = self._with(session)

    async def create(self, given: Any) -> None:
        replies.check_model(None, self._service.voice, replies.VOICE)
        try:
            texts = [part["text"] for item in given["input"] for part in item["content"]]
            fields = SpeechFields.parse(self._with(given) | {"input": "\n".join(texts)})
        except (KeyError, TypeError, AttributeError):
            message = "This server only reads text aloud. Give it as the response's input."
            raise ApiError(400, message, "response") from None
        if len(self._open) >= _MOST_WAITING:
            raise ApiError(
                429, f"{_MOST_WAITING} responses are already waiting. Try again shortly."
            )
        response: Event = {"id": new_id("resp"), "object": "realtime.response", "output": []}
        response |= {"metadata": given.get("metadata"), "status": "in_progress"}
        await self._send([{"type": "response.created", "response": response}])
        self._open[response["id"]] = response, asyncio.ensure_future(self._speak(response, fields))

    async def cancel(self, name: object) -> None:
        """With no name, the one that is being spoken."""
        found = self._open.pop(str(name or next(iter(self._open), "")), None)
        if not found:
            raise ApiError(400, "There is no such response.", code="response_cancel_not_active")
        found[1].cancel()
        await self._send(
            [{"type": "response.done", "response": found[0] | {"status": "cancelled"}}]
        )

    def close(self) -> None:
        for _, task in self._open.values():
            task.cancel()

    def _with(self, settings: Event) -> dict[str, Any]:
        """The voice and the speed, after those of a session or a response."""
        output = (settings.get("audio") or {}).get("output") or {}
        if _FORMAT | (output.get("format") or {}) != _FORMAT:
            raise ApiError(400, "Speech comes as audio/pcm at 24 kHz. Ask for that.", "format")
        return self._settings | {key: output[key] for key in ("voice", "speed") if output.get(key)}

    async def _speak(self, response: Event, fields: SpeechFields) -> None:
        place = {"response_id": response["id"], "item_id": new_id("item")}
        place |= {"output_index": 0, "content_index": 0}
        outcome: Event = {"status": "completed"}
        try:
            async with self._turn:
                await self._audio(fields, place)
        except Exception as error:  # Nobody awaits this task, so its client must be told.
            details = {"type": "failed"} | ApiError.of(error).body()
            outcome = {"status": "failed", "status_details": details}
        del self._open[response["id"]]
        await self._send([{"type": "response.done", "response": response | outcome}])

    async def _audio(self, fields: SpeechFields, place: Event) -> None:
        ticket, kind = speech.spoken(fields, self._service), "response.output_audio"
        try:
            async for block in speech.pcm(ticket, await ticket.receive()):
                deltas = speech.encoded(block)
                await self._send({"type": f"{kind}.delta", "delta": d, **place} for d in deltas)
        finally:
            ticket.cancelled.set()
        await self._send([{"type": f"{kind}.done", **place}])
