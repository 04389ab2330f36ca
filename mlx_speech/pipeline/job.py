"""One input on its way to a transcript, and the step that moves many inputs on together."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, channels, chunks
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.reader import AudioReader, first_sample
from mlx_speech.backend import threads
from mlx_speech.core.errors import CancelledError, MlxSpeechError, ModelError, OptionError
from mlx_speech.core.results import Segment, Transcript, Turn
from mlx_speech.pipeline import stages
from mlx_speech.pipeline.ahead import Ahead
from mlx_speech.pipeline.journal import Entry, Journal
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.route import too_long_for_one_pass
from mlx_speech.pipeline.speakers import attribution
from mlx_speech.pipeline.speakers.turns import Diarizer
from mlx_speech.pipeline.work import Batch, Recording
from mlx_speech.text.fillers import without_fillers

WINDOW_SECONDS = 30.0

Progress = Callable[[float, float | None], object]
"""Takes the amount done, and the total if it is known."""


class Job:
    """One input being transcribed. Get one from `Transcriber.start`."""

    def __init__(
        self,
        reader: AudioReader,
        recording: Recording,
        journal: Journal | None = None,
        progress: Progress | None = None,
        diarizer: Diarizer | None = None,
    ) -> None:
        self._reader, self._recording, self._journal = reader, recording, journal
        self._progress, self._diarizer = progress, diarizer
        self.name = reader.name
        self.segments: list[Segment] = []
        """Those found so far. They never change. With speakers, all come at the end."""
        self._heard: list[Segment] = [] if recording.options.speaker_plan else self.segments
        self.seconds_done = 0.0
        self.finished = False
        self._model_name = recording.router.name
        self._cancelled = False
        self._earlier = journal.entries if journal else []
        self._windows = self._unheard_windows()
        # A diarizer runs its models on the audio as it is read, and MLX stays on one thread.
        self._ahead = None if diarizer else Ahead(self._windows)
        self._opened = False
        for entry in self._earlier:
            self._apply(entry)
            recording.vote = LanguageVote(None if entry.language_weights else entry.language)
            recording.vote.weights.update(entry.language_weights)
        if self.finished:
            self._report()

    def __repr__(self) -> str:
        state = "failed" if self.error else "finished" if self.finished else "running"
        return f"<Job {self.name!r}, {state} at {self.seconds_done:.1f} s>"

    @property
    def error(self) -> MlxSpeechError | None:
        """Why the job failed, if it did."""
        return self._recording.error

    @property
    def total_seconds(self) -> float | None:
        """None until the input is open, and for an input that does not state its length."""
        if self.finished and not self.error:
            return self.seconds_done
        expected = self._reader.expected_seconds
        return expected and max(expected, self.seconds_done)

    def result(self) -> Transcript:
        """The transcript of a finished job. A job that failed raises its error."""
        if self.error:
            raise self.error
        if not self.finished:
            raise OptionError(f"{self.name} is not finished. Pass its job to finish first.")
        return Transcript(
            segments=tuple(self.segments),
            duration=self.seconds_done,
            language=self._recording.vote.language,
            language_probabilities=self._recording.vote.probabilities,
            model=self._model_name,
        )

    def cancel(self) -> None:
        """End the job with a `CancelledError` before its next batch. Any thread may call this."""
        self._cancelled = True

    def _take(self, count: int) -> tuple[list[Chunk], bool]:
        """The next windows, and whether they are the last."""
        recording, opening, self._opened = self._recording, not self._opened, True
        if self.error:
            return [], True
        try:
            self._check_cancelled()
            if opening:
                self._reader.store_pipe()  # A wait for its writer has to yield to Ctrl-C.
            if opening and self._heard:
                recording.recognizer = recording.router.recall(self._model_name, recording.options)
            count = count if recording.recognizer else max(count, recording.router.opening_chunks)
            if self._ahead:
                windows = self._ahead.take(count)
            else:
                windows = list(itertools.islice(self._windows, count))
        except MlxSpeechError as error:
            recording.error = error
            return [], True
        if opening:
            self._report()
        return windows, len(windows) < count

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise CancelledError(f"{self.name} was cancelled at {self.seconds_done:.0f} s.")

    def _record(self, windows: list[Chunk], segments: list[Segment], *, last: bool) -> None:
        """Take in the result of the windows last taken."""
        recording = self._recording
        if self.error:
            self.finished = self._cancelled = True
            (self._ahead or self._windows).close()
            return
        if recording.options.remove_fillers:
            segments = without_fillers(segments, recording.vote.language)
        ends = (window.start + window.seconds for window in windows)
        entry = Entry(
            chunks=len(windows),
            segments=[replace(s, id=i) for i, s in enumerate(segments, len(self._heard))],
            turns=self._turns() if last else [],
            seconds=self._reader.seconds_read if last else max(self.seconds_done, *ends),
            language=recording.vote.language,
            language_weights=dict(recording.vote.weights),
            model=recording.recognizer.traits.name if recording.recognizer else self._model_name,
            last=last,
        )
        if self._journal:
            self._journal.append(entry)
        self._apply(entry)
        self._report()

    def _turns(self) -> list[Turn]:
        if not (self._diarizer and (cast := self._recording.options.speaker_plan)):
            return []
        return self._diarizer.turns(cast.fewest, cast.most, self._reader.seconds_read)

    def _apply(self, entry: Entry) -> None:
        self._heard += entry.segments
        if entry.last and (cast := self._recording.options.speaker_plan):
            if cast.by_channel:
                labelled = attribution.merged_channels(self._heard)
            else:
                labelled = attribution.by_turns(self._heard, entry.turns)
            self.segments += attribution.named(labelled, cast, self.name)
        self.seconds_done, self.finished, self._model_name = entry.seconds, entry.last, entry.model

    def _report(self) -> None:
        if self._progress:
            self._progress(self.seconds_done, self.total_seconds)

    def _unheard_windows(self) -> Generator[Chunk]:
        options = self._recording.options
        by_channel = bool(options.speaker_plan and options.speaker_plan.by_channel)
        blocks = self._until_cancelled(self._reader.blocks(options.spans, mixed=not by_channel))
        first, trim = first_sample(options.spans), options.detects_voice
        if self._diarizer:
            blocks = self._diarizer.overhear(blocks, first)
        if options.single_pass:
            windows = self._whole(blocks, first)
        elif by_channel:
            windows = channels.windows(blocks, WINDOW_SECONDS, self.name, first, trim=trim)
        else:
            windows = chunks.windows(blocks, WINDOW_SECONDS, first, trim=trim)
        if options.spans[1:]:  # What lies between them is silent, and is never decoded.
            windows = (window for window in windows if window.samples.any())
        for window in itertools.islice(windows, sum(e.chunks for e in self._earlier), None):
            yield window.measured()

    def _until_cancelled(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._check_cancelled()
            yield block

    def _whole(self, blocks: Iterable[np.ndarray], first: int) -> Iterator[Chunk]:
        kept = []
        for block in blocks:
            kept.append(block)
            if self._reader.seconds_read - first / SAMPLE_RATE > WINDOW_SECONDS:
                raise too_long_for_one_pass(self.name, WINDOW_SECONDS)
        yield Chunk(first, np.concatenate(kept))


def advance(jobs: Iterable[Job], share: int | None = None) -> None:
    """Transcribe one batch, filled from `jobs` in order with at most `share` windows of each."""
    threads.enter()
    unrecorded: list[Job] = []
    taken: dict[Job, tuple[list[Chunk], bool]] = {}
    count = 0
    try:
        for job in jobs:
            if job.finished or job in taken:
                continue
            size = job._recording.router.batch_size(job._recording.options)
            unrecorded.append(job)
            taken[job] = job._take(max(1, min(size - count, share or size)))
            count += len(taken[job][0])
            if count >= size:
                break
        found = _transcribed({job._recording: each for job, (each, _) in taken.items()})
        for job, (windows, last) in taken.items():
            job._record(windows, found[job._recording], last=last)
            unrecorded.remove(job)
    finally:
        # Their windows are gone, so going on would leave a hole in the text.
        for job in (job for job in unrecorded if not job.finished):
            job._recording.error = CancelledError(f"{job.name} was interrupted. Start it again.")
            job._record([], [], last=True)


def _transcribed(batch: Batch) -> dict[Recording, list[Segment]]:
    """If a shared batch fails, each recording is tried alone, and the fault stays with its own."""
    if len(batch) < 2:
        return stages.transcribe(batch)
    votes = {recording: recording.vote.copy() for recording in batch}
    with contextlib.suppress(Exception):
        return stages.transcribe(batch)
    found: dict[Recording, list[Segment]] = {}
    for recording, windows in batch.items():
        recording.vote, found[recording] = votes[recording], []
        try:
            found[recording] = stages.transcribe({recording: windows})[recording]
        except MlxSpeechError as error:
            recording.error = error
        except Exception as error:
            recording.error = ModelError(f"The model failed on {recording.name}: {error!r}.")
            recording.error.__cause__ = error
    return found


def finish(jobs: Iterable[Job], before_work: Callable[[], None] = lambda: None) -> Iterator[Job]:
    """Yield each job once it is finished, in order. Jobs are drawn only as batches need them."""
    waiting = iter(jobs)
    started: list[Job] = []

    def drawn(job: Job) -> Job:
        started.append(job)
        return job

    def queue() -> Iterator[Job]:
        for job in itertools.chain(list(started), map(drawn, waiting)):
            if not job.finished:
                before_work()
            yield job

    while True:
        advance(queue())
        if not started:
            return
        while started and started[0].finished:
            yield started.pop(0)
