"""Requests' work, on a pool of threads, and models that leave memory while nobody asks for them.

The library runs MLX on one thread, and batches the calls that wait together.
"""

import asyncio
import contextlib
import logging
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import mlx_speech
from mlx_speech import Job, MlxSpeechError, Transcriber
from mlx_speech.server.errors import ApiError
from mlx_speech.server.models import Models

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
_CHUNKS_PER_ROUND = 8  # Shared out among the waiting requests, so that none starves the rest.
_MOST_THREADS = 8192  # One for each connection, though only those in use are ever started.


class Leaving(threading.Event):
    """Is set when a client has left."""

    def __init__(self) -> None:
        super().__init__()
        self._actions: list[Callable[[], object]] = []

    def then(self, action: Callable[[], object]) -> None:
        """It may be called twice."""
        self._actions.append(action)
        if self.is_set():
            action()

    def set(self) -> None:
        super().set()
        while self._actions:
            self._actions.pop()()


Work = Callable[[Models, Leaving], Iterable[Any]]


class Ticket:
    """The way back to a request's handler: the items of its work and then None, or an exception."""

    def __init__(self) -> None:
        self.cancelled = Leaving()
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[Any] = asyncio.Queue()

    def send(self, event: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop closes at shutdown.
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def receive(self) -> Any:
        event = await self._events.get()
        if isinstance(event, Exception):
            raise event
        return event


class Service:
    def __init__(
        self, load: Callable[[], Models], idle_seconds: float | None = None, requests: int = 64
    ) -> None:
        """requests: how many run at once, those included whose clients have left."""
        self._load, self._idle_seconds = load, idle_seconds
        self._requests = ThreadPoolExecutor(requests, "mlx-speech request")
        self._threads = ThreadPoolExecutor(_MOST_THREADS, "mlx-speech session")
        # Not on the main thread, so that one thread both loads the models and runs them.
        models = self._threads.submit(lambda: load().preloaded()).result()
        self.recognizer = models.transcriber.name if models.transcriber else None
        self.voice = models.speaker.name if models.speaker else None
        self.voices = models.speaker.voices if models.speaker else ()
        self.why_no_speakers = models.why_no_speakers
        self._held: Models | None = models
        self._known = weakref.ref(models)  # A quiet live session may be holding them still.
        self._loading, self._changed = threading.Lock(), threading.Condition()
        self.active = 0
        if idle_seconds:
            threading.Thread(target=self._unload_when_idle, daemon=True).start()

    def submit(self, work: Work) -> Ticket:
        waiting = self._requests.submit(self._run, work, ticket := Ticket())
        ticket.cancelled.then(waiting.cancel)
        return ticket

    async def call(self, function: Callable[[Models], Result]) -> Result:
        """For a live session, which waits for no request."""
        self._threads.submit(self._run, lambda models, _: [(function(models),)], ticket := Ticket())
        (result,) = await ticket.receive()
        return result

    def steps(self, model: Transcriber, job: Job, left: Leaving) -> Iterator[Any]:
        """Lists of segments, and then the transcript."""
        left.then(job.cancel)  # Its next step closes it, while the upload is still open.
        while not job.finished:
            known = len(job.segments)
            model.advance([job], share=max(1, _CHUNKS_PER_ROUND // self.active))
            if job.segments[known:] and not job.error:
                yield job.segments[known:]
        yield job.result()

    def rests(self, seconds: float) -> bool:
        """Whether all work ends within this time."""
        with self._changed:
            return self._changed.wait_for(lambda: not self.active, seconds)

    def _run(self, work: Work, ticket: Ticket) -> None:
        outcome = None
        self._count(1)
        try:
            for item in work(self._models(), ticket.cancelled):
                ticket.send(item)
        except Exception as error:
            if not isinstance(outcome := error, MlxSpeechError | ApiError):
                logger.exception("A request failed.")
        self._count(-1)
        ticket.send(outcome)

    def _count(self, change: int) -> None:
        with self._changed:
            self.active += change
            self._changed.notify_all()

    def _models(self) -> Models:
        with self._loading:
            self._held = self._known() or self._load()
            self._known = weakref.ref(self._held)
            return self._held

    def _unload_when_idle(self) -> None:
        while True:
            with self._changed:
                if self._changed.wait(self._idle_seconds) or self.active or not self._known():
                    continue
                self._held = None
            mlx_speech.free_memory()
            if not self._known():
                logger.info("Unloaded the models. The next request loads them again.")
