"""The one thread that owns MLX. Requests that wait together share its batches."""

import asyncio
import contextlib
import logging
import queue
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import mlx_speech
from mlx_speech import Job, MlxSpeechError, ModelError, OptionError, Speaker, Transcriber

logger = logging.getLogger(__name__)

Result = TypeVar("Result")
_CHUNKS_PER_ROUND = 8  # Shared out among the waiting requests, so that none starves the rest.


@dataclass
class Models:
    transcriber: Transcriber | None = None
    speaker: Speaker | None = None
    voices: tuple[str, ...] = ()
    vad: str | None = None
    speaker_model: str | None = None
    why_no_speakers: str | None = None


def load_models(
    names: Sequence[str],
    options: Mapping[str, Any],
    vad: str | None,
    speaker_model: str | None = None,
) -> Models:
    """Everything that a request could need is loaded now, so that none can start a download."""
    models = Models(vad=vad, speaker_model=speaker_model)
    common = {key: options[key] for key in options.keys() & {"dtype", "quantize"}}
    parts = {key: options[key] for key in options.keys() & {"codec", "vocoder"}}
    for name in names:
        speaks = mlx_speech.speaks(name)
        if models.speaker if speaks else models.transcriber:
            raise OptionError(
                "The server takes one recogniser and one voice. Start another for more."
            )
        if speaks:
            models.speaker = mlx_speech.load_speaker(name, **common, **parts)
            models.voices = models.speaker.voices
        else:
            models.transcriber = mlx_speech.load_transcriber(
                name, **common, checkpoint=options.get("checkpoint")
            )
            models.transcriber.preload(vad=vad, word_timestamps=True)
            try:
                models.transcriber.preload(vad=vad, diarize=True, speaker_model=speaker_model)
            except ModelError as error:
                if speaker_model:
                    raise
                models.why_no_speakers = str(error)
    if parts and not models.speaker:
        raise OptionError("--codec and --vocoder are for a voice. Add one with --model.")
    if (vad or speaker_model) and not models.transcriber:
        raise OptionError(
            f"{'--vad' if vad else '--speaker-model'} is for a recogniser. Add one with --model."
        )
    return models


class Ticket:
    """One request's work, and the way back to its handler.

    `start` runs on the worker. A `Job` sends lists of segments and then its transcript; an iterator
    sends its items and then None. Either can end with an exception instead.
    """

    def __init__(
        self, start: Callable[[], Job | Iterator[Any]], release: Callable[[], None] = lambda: None
    ) -> None:
        self.start, self.release = start, release
        self.cancelled = False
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


class Worker:
    def __init__(self, load: Callable[[], Models]) -> None:
        self._inbox: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        self._active: dict[Ticket, Job | Iterator[Any]] = {}
        loaded: Future[Models] = Future()
        self._thread = threading.Thread(target=self._run, args=(load, loaded), daemon=True)
        self._thread.start()
        self.models = loaded.result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def stop(self, seconds: float | None = None) -> bool:
        """Whether it has ended its batch within this time."""
        self._inbox.put(None)
        self._thread.join(seconds)
        return not self._thread.is_alive()

    async def call(self, function: Callable[[], Result]) -> Result:
        """Run a function on the worker, between two batches."""
        (result,) = await self.submit(Ticket(lambda: iter([(function(),)]))).receive()
        return result

    @property
    def active(self) -> int:
        return len(self._active) + self._inbox.qsize()

    def submit(self, ticket: Ticket) -> Ticket:
        self._inbox.put(ticket)
        return ticket

    def _run(self, load: Callable[[], Models], loaded: Future[Models]) -> None:
        try:
            loaded.set_result(models := load())
        except BaseException as error:
            loaded.set_exception(error)
            return
        while self._admit():
            self._speak()  # First, since a live session's answer should not wait for a batch.
            if models.transcriber:
                self._transcribe(models.transcriber)

    def _admit(self) -> bool:
        """Take in all waiting tickets and drop the abandoned. False at shutdown."""
        for ticket, work in list(self._active.items()):
            if ticket.cancelled and isinstance(work, Job):
                work.cancel()  # Its next round closes it, while the upload is still open.
            elif ticket.cancelled:
                self._retire(ticket, None)
        while not self._active or not self._inbox.empty():
            if (new := self._inbox.get()) is None:
                return False
            with self._failing([new]):
                if new.cancelled:
                    self._retire(new, None)
                else:
                    self._active[new] = new.start()
        return True

    def _transcribe(self, model: Transcriber) -> None:
        jobs = {ticket: work for ticket, work in self._active.items() if isinstance(work, Job)}
        before = {ticket: (len(work.segments), work.seconds_done) for ticket, work in jobs.items()}
        try:
            model.advance(jobs.values(), share=max(1, _CHUNKS_PER_ROUND // max(1, len(jobs))))
        except Exception:
            # The jobs that were in the batch now have an error. The others go on.
            with self._failing([t for t, work in jobs.items() if work.error] or list(jobs)):
                raise
            return
        with self._failing(list(jobs)):
            for ticket, work in jobs.items():
                known, seconds = before[ticket]
                if work.error:
                    self._retire(ticket, work.error)
                    continue
                if work.segments[known:]:
                    ticket.send(work.segments[known:])
                if work.finished:
                    self._retire(ticket, work.result())
                elif work.seconds_done > seconds:
                    self._active[ticket] = self._active.pop(ticket)  # To the back of the line.

    def _speak(self) -> None:
        for ticket, work in list(self._active.items()):
            if not isinstance(work, Job) and not ticket.cancelled:
                with self._failing([ticket]):
                    if (item := next(work, None)) is None:
                        self._retire(ticket, None)
                    else:
                        ticket.send(item)

    @contextlib.contextmanager
    def _failing(self, tickets: list[Ticket]) -> Iterator[None]:
        """An error ends the requests that it touched, never the worker."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, MlxSpeechError):
                logger.exception("A request failed.")
            for ticket in tickets:
                self._retire(ticket, error)

    def _retire(self, ticket: Ticket, outcome: Any) -> None:
        self._active.pop(ticket, None)
        ticket.release()
        ticket.send(outcome)
