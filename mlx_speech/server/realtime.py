"""`/v1/realtime`: live transcription over a WebSocket."""

import asyncio
import base64
import contextlib
import functools
import json
from collections import deque
from collections.abc import Iterable
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from mlx_speech import LiveSession, LiveUpdate, MlxSpeechError, Transcriber
from mlx_speech.server import replies
from mlx_speech.server.errors import ApiError
from mlx_speech.server.guard import Limits
from mlx_speech.server.session import Session, Transcription
from mlx_speech.server.turns import Event, Turns, new_id
from mlx_speech.server.worker import Worker

_SECONDS_AT_ONCE = 20
_LARGEST_BACKLOG = 2**28  # Over an hour of audio.


async def serve(socket: WebSocket, worker: Worker, limits: Limits) -> None:
    if not (model := worker.models.transcriber):
        message = "No recogniser is served. Start the server with a --model for this route."
        return await socket.send_denial_response(ApiError(404, message).response())
    await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
    connection = _Connection(socket, worker, model)
    tasks = [asyncio.ensure_future(each) for each in (connection.read(), connection.work(limits))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(WebSocketDisconnect):
            for task in done:
                task.result()
    finally:
        for task in tasks:
            task.cancel()


class _Connection:
    """Messages are read as they come, since a socket that is not read misses its pings."""

    def __init__(self, socket: WebSocket, worker: Worker, model: Transcriber) -> None:
        self._socket, self._worker, self._model = socket, worker, model
        self._inbox: deque[str | bytes] = deque()
        self._backlog, self._arrived = 0, asyncio.Event()
        self._id, self._settings, self._turns = new_id("sess"), Session(), Turns()
        self._options: dict[str, Any] = {}
        self._live: LiveSession | None = None
        self._pcm, self._bytes_fed = bytearray(), 0

    async def read(self) -> None:
        while (message := await self._socket.receive())["type"] != "websocket.disconnect":
            self._inbox.append(data := message.get("text") or message.get("bytes") or "")
            self._backlog += len(data) + 64
            self._arrived.set()
            if self._backlog > _LARGEST_BACKLOG:
                return await self._socket.close(1009, "Too much audio is waiting. Send it slower.")

    async def work(self, limits: Limits) -> None:
        await self._configure(self._settings, "session.created")
        while True:
            if not self._inbox:
                self._arrived.clear()
                try:
                    await asyncio.wait_for(self._arrived.wait(), limits.patience)
                except TimeoutError:
                    return await self._socket.close(1001, "The session was idle.")
            self._backlog -= len(data := self._inbox.popleft()) + 64
            event: Event = {}
            try:
                await self._handle(event := _parsed(data))
                # What has piled up goes in one piece, so that a slow machine catches up.
                if not self._inbox or len(self._pcm) >= _SECONDS_AT_ONCE * self._bytes_a_second:
                    await self._feed()
            except (ApiError, MlxSpeechError) as error:
                body = ApiError.of(error).body()["error"] | {"event_id": event.get("event_id")}
                await self._send([{"type": "error", "error": body}])

    @property
    def _bytes_a_second(self) -> int:
        return 2 * self._settings.format.hertz

    async def _handle(self, event: Event) -> None:
        match event.get("type"):
            case "input_audio_buffer.append":
                try:
                    self._pcm += self._settings.format.as_pcm(base64.b64decode(event["audio"]))
                except (KeyError, TypeError, ValueError):
                    raise ApiError(400, "audio must be base64.", "audio") from None
            case "input_audio_buffer.commit":
                if not (self._live or self._pcm[1:]):
                    code = "input_audio_buffer_commit_empty"
                    raise ApiError(400, "The buffer is empty. Append audio first.", code=code)
                await self._commit()
            case "input_audio_buffer.clear":
                self._bytes_fed += len(self._pcm)
                self._turns.drop(self._bytes_fed / self._bytes_a_second)
                self._restart()
                await self._send([{"type": "input_audio_buffer.cleared"}])
            case "session.update" | "transcription_session.update" as kind:
                try:
                    settings = self._settings.updated(event["session"])
                except (KeyError, TypeError, ValueError, AttributeError):
                    raise ApiError(
                        400, "session must be an object of settings.", "session"
                    ) from None
                await self._configure(settings, f"{kind}d")
            case other:
                message = f"{other!r:.60} is no event of a transcription session. Leave it out."
                raise ApiError(400, message, "type")

    async def _configure(self, settings: Session, answer: str) -> None:
        wishes, model = settings.transcription or Transcription(), self._model
        replies.check_model(wishes.model, model.name, replies.RECOGNISER)
        hints = {"prompt": wishes.prompt, "hotwords": wishes.keywords}
        hints["languages"] = () if wishes.language else wishes.languages
        options = replies.usable(hints, model)
        options |= {"language": wishes.language or None, "vad": self._worker.models.vad}
        options["sample_rate"] = settings.format.hertz
        await self._worker.call(lambda: model.listen(**options))  # It refuses what cannot work.
        if options != self._options and (self._live or self._pcm[1:]):
            await self._commit()
        for hint in settings.hints():
            replies.ignore(ascii(hint[:40]), model.name)
        self._settings, self._options = settings, options
        self._turns.with_logprobs, detection = bool(settings.include), settings.turn_detection
        self._turns.pause = max(0.2, detection.silence_duration_ms / 1000) if detection else None
        session = {"id": self._id, "object": "realtime.transcription_session"}
        await self._send([{"type": answer, "session": session | settings.described()}])

    async def _feed(self) -> None:
        while size := min(len(self._pcm) // 2 * 2, _SECONDS_AT_ONCE * self._bytes_a_second):
            pcm = bytes(self._pcm[:size])
            del self._pcm[:size]
            self._bytes_fed += size
            update, settled = await self._worker.call(functools.partial(self._fed, pcm))
            await self._send(self._turns.follow(update) if update else ())
            await self._send(self._turns.end_before(settled))

    def _fed(self, pcm: bytes) -> tuple[LiveUpdate | None, float]:
        self._live = self._live or self._model.listen(**self._options)
        return self._live.feed(pcm), self._live.settled_seconds

    async def _commit(self) -> None:
        await self._feed()
        assert self._live
        update = await self._worker.call(self._live.finish)
        await self._send(self._turns.follow(update))
        await self._send(self._turns.complete(update.audio_seconds))
        self._restart()

    def _restart(self) -> None:
        self._turns.origin += self._bytes_fed / self._bytes_a_second
        self._live, self._pcm, self._bytes_fed = None, bytearray(), 0

    async def _send(self, events: Iterable[Event]) -> None:
        for event in events:
            await self._socket.send_text(json.dumps({"event_id": new_id("event")} | event))


def _parsed(data: str | bytes) -> Event:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(event := json.loads(data), dict):
            return event
    raise ApiError(400, "An event must be a JSON object.")
