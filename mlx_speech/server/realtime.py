"""`/v1/realtime`: live transcription and speech over a WebSocket."""

import asyncio
import base64
import contextlib
import functools
import json
import threading
from collections.abc import Iterable
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from mlx_speech import LiveSession, LiveUpdate, MlxSpeechError
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.guard import Limits
from mlx_speech.server.inbox import Backlog, Inbox
from mlx_speech.server.models import Models
from mlx_speech.server.responses import Responses
from mlx_speech.server.service import Service
from mlx_speech.server.session import Session, Transcription, TurnDetection
from mlx_speech.server.turns import Event, Turns, new_id

_SECONDS_AT_ONCE = 20
_STALL_SECONDS = 2  # Beyond the turn's own silence, and longer than a network's usual hiccup.


async def serve(socket: WebSocket, service: Service, limits: Limits, backlog: Backlog) -> None:
    await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
    connection = _Connection(socket, service, inbox := Inbox(backlog))
    tasks = [asyncio.ensure_future(each) for each in (connection.read(), connection.work(limits))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(WebSocketDisconnect):
            for task in done:
                task.result()
    finally:
        connection.left.set()
        connection.responses.close()
        inbox.close()
        for task in tasks:
            task.cancel()


class _Connection:
    """Messages are read as they come, since a socket that is not read misses its client's end."""

    def __init__(self, socket: WebSocket, service: Service, inbox: Inbox) -> None:
        self._socket, self._service, self._inbox = socket, service, inbox
        self.left, self.responses = threading.Event(), Responses(service, self._send)
        self._id, self._settings, self._turns = new_id("sess"), Session(), Turns()
        self._options: dict[str, Any] = {}
        self._live: LiveSession | None = None
        self._models: Models | None = None
        """Those of the live session, which are not unloaded while it lasts."""
        self._pcm, self._bytes_fed = bytearray(), 0

    async def read(self) -> None:
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            await self._inbox.put(message.get("text") or message.get("bytes") or "")

    async def work(self, limits: Limits) -> None:
        try:
            await self._configure(self._settings, "session.created")
        except (ApiError, MlxSpeechError) as error:
            await self._report(error, {})
        while True:
            # A client may stop sending once its user is silent, and still expect the turn.
            detection = self._settings.turn_detection if self._turns.speaking else None
            patience = detection.seconds + _STALL_SECONDS if detection else limits.patience
            if (data := await self._inbox.get(patience)) is None and not detection:
                if self.responses.busy:
                    continue
                return await self._socket.close(1001, "The session was idle.")
            event: Event = {}
            try:
                await (self._commit() if data is None else self._handle(event := _parsed(data)))
                # What has piled up goes in one piece, so that a slow machine catches up.
                if not self._inbox or len(self._pcm) >= _SECONDS_AT_ONCE * self._bytes_a_second:
                    await self._feed()
            except (ApiError, MlxSpeechError) as error:
                await self._report(error, event)

    async def _report(self, error: Exception, event: Event) -> None:
        body = ApiError.of(error).body()["error"] | {"event_id": event.get("event_id")}
        await self._send([{"type": "error", "error": body}])

    @property
    def _bytes_a_second(self) -> int:
        return 2 * self._settings.format.hertz

    async def _handle(self, event: Event) -> None:
        match event.get("type"):
            case "input_audio_buffer.append":
                replies.check_model(None, self._service.recognizer, replies.RECOGNISER)
                try:
                    self._pcm += self._settings.format.as_pcm(base64.b64decode(event["audio"]))
                except (KeyError, TypeError, ValueError):
                    raise ApiError(400, "audio must be base64.", "audio") from None
            case "input_audio_buffer.commit":
                if not (self._live or self._pcm[1:]):
                    code = "input_audio_buffer_commit_empty"
                    raise ApiError(400, "The buffer is empty. Append audio first.", code=code)
                await self._commit(even_nothing=True)
            case "input_audio_buffer.clear":
                self._bytes_fed += len(self._pcm)
                self._turns.drop(self._bytes_fed / self._bytes_a_second)
                self._restart()
                await self._send([{"type": "input_audio_buffer.cleared"}])
            case "session.update" | "transcription_session.update" as kind:
                try:
                    settings = self._settings.updated(event["session"])
                    self.responses.configure(event["session"])
                except (KeyError, TypeError, ValueError, AttributeError):
                    raise ApiError(
                        400, "session must be an object of settings.", "session"
                    ) from None
                await self._configure(settings, f"{kind}d")
            case "response.create":
                await self.responses.create(event.get("response"))
            case "response.cancel":
                await self.responses.cancel(event.get("response_id"))
            case other:
                message = f"{other!r:.60} is no event that this server takes. Leave it out."
                raise ApiError(400, message, "type")

    async def _configure(self, settings: Session, answer: str) -> None:
        wishes, name = settings.transcription or Transcription(), str(self._service.recognizer)
        replies.check_model(wishes.model, name, replies.RECOGNISER)
        hints = {"prompt": wishes.prompt, "hotwords": wishes.keywords}
        hints["languages"] = () if wishes.language else wishes.languages

        def checked(models: Models) -> dict[str, Any]:
            assert models.transcriber
            options = models.with_own(replies.usable(hints, models.transcriber))
            options |= {"language": wishes.language or None, "sample_rate": settings.format.hertz}
            models.transcriber.listen(**options)  # It refuses what cannot work.
            return options

        options = await self._service.call(checked) if self._service.recognizer else {}
        await self._feed()
        if options != self._options and self._live:
            await self._commit()
        for hint in settings.hints():
            replies.ignore(ascii(hint[:40]), name)
        self._settings, self._options = settings, options
        self._turns.with_logprobs, detection = bool(settings.include), settings.turn_detection
        self._turns.padding = detection.prefix_padding_ms / 1000 if detection else None
        session = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send([{"type": answer, "session": session | settings.described()}])

    async def _feed(self) -> None:
        while size := min(len(self._pcm) // 2 * 2, _SECONDS_AT_ONCE * self._bytes_a_second):
            pcm = bytes(self._pcm[:size])
            del self._pcm[:size]
            self._bytes_fed += size
            if update := await self._service.call(functools.partial(self._fed, pcm)):
                await self._send(self._turns.follow(update))

    def _fed(self, pcm: bytes, models: Models) -> LiveUpdate | None:
        assert models.transcriber
        options = self._options or models.with_own({"sample_rate": self._settings.format.hertz})
        self._live = self._live or models.transcriber.listen(**options, cancel=self.left)
        self._models, detection = models, self._settings.turn_detection or TurnDetection()
        self._live.tune(silence_seconds=detection.seconds, threshold=detection.threshold)
        return self._live.feed(pcm)

    async def _commit(self, *, even_nothing: bool = False) -> None:
        await self._feed()
        live, turns, completed = self._live, self._turns, self._turns.previous
        assert live
        update = await self._service.call(lambda _: live.finish())
        await self._send(turns.follow(update))
        if turns.has_words or (even_nothing and turns.previous == completed):
            await self._send(turns.complete(update.audio_seconds))
        self._restart()

    def _restart(self) -> None:
        self._turns.origin += self._bytes_fed / self._bytes_a_second
        self._live, self._models, self._pcm, self._bytes_fed = None, None, bytearray(), 0

    async def _send(self, events: Iterable[Event]) -> None:
        for event in events:
            await self._socket.send_text(json.dumps({"event_id": new_id("event")} | event))


def _parsed(data: str | bytes) -> Event:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(data), dict):
            return event
    raise ApiError(400, "An event must be a JSON object.")
