"""One input on its way to a transcript."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.reader import AudioReader, first_sample
from mlx_speech.backend import owner
from mlx_speech.core.errors import CancelledError, MlxSpeechError, OptionError
from mlx_speech.core.results import Segment, Transcript, Turn
from mlx_speech.pipeline import decode
from mlx_speech.pipeline.ahead import Ahead
from mlx_speech.pipeline.journal import Entry, Journal
from mlx_speech.pipeline.language import Tally, likeliest
from mlx_speech.pipeline.naming import names_in
from mlx_speech.pipeline.speakers import attribution
from mlx_speech.pipeline.speakers.turns import Diarizer
from mlx_speech.pipeline.stages import stages_for
from mlx_speech.pipeline.work import Progress, Reading, Recording, Window
from mlx_speech.text.dictation.rewriter import Rewriter
from mlx_speech.text.fillers import without_fillers

_WORTH_A_HEAD_START_SECONDS = 90


class Job:
    """One input being transcribed. Get one from `Transcriber.start`."""

    error: MlxSpeechError | None = None
    """Why the job failed, if it did."""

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
        self._heard: list[Segment] = []
        self._scores: dict[str, float] = {}
        self.seconds_done = 0.0
        self.finished = False
        self._tally = Tally()
        options = recording.options
        self._rewriter = Rewriter(options.replace, options.digits, options.spoken_punctuation)
        self._cancelled = self._opened = False
        earlier = journal.entries if journal else []
        self._windows = self._read(skipped=sum(entry.chunks for entry in earlier))
        # A diarizer runs its models on the audio as it is read, which would only make them queue.
        self._ahead = None if diarizer else Ahead(self._windows)
        for entry in earlier:
            self._apply(entry)
        if self.finished:
            self._report()

    def __repr__(self) -> str:
        state = "failed" if self.error else "finished" if self.finished else "running"
        return f"<Job {self.name!r}, {state} at {self.seconds_done:.1f} s>"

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
        has_grammar = self._recording.options.grammar is not None
        return Transcript(
            segments=tuple(self.segments),
            duration=self.seconds_done,
            language=self._language(self._tally, self.segments),
            language_probabilities=self._tally.probabilities if self.segments else {},
            model=self._tally.model or self._recording.router.name,
            in_grammar={s.in_grammar for s in self.segments} == {True} if has_grammar else None,
            speaker_scores={
                s.speaker: self._scores[s.speaker]
                for s in self.segments
                if s.speaker in self._scores
            },
        )

    def cancel(self) -> None:
        """End the job with a `CancelledError` before its next batch. Any thread may call this."""
        self._cancelled = True

    def _language(self, tally: Tally, segments: Sequence[Segment]) -> str | None:
        """The given one, or else the detected one, or else that of a model which has only one."""
        found = likeliest(tally.probabilities) or segments[0].language if segments else None
        return self._recording.options.language or found

    def _take(self, count: int) -> list[Window]:
        """The next windows. Fewer than `count` are the last."""
        opening, self._opened = not self._opened, True
        self._check_cancelled()
        if opening:
            self._reader.store_pipe()  # A wait for its writer has to yield to Ctrl-C.
        if self._ahead:
            taken = self._first_chunks(self._ahead, count) if opening else self._ahead.take(count)
        else:
            taken = list(itertools.islice(self._windows, count))
        if opening:
            self._report()
        return [Window(self._recording, chunk, self._tally) for chunk in taken]

    def _first_chunks(self, ahead: Ahead[Chunk], count: int) -> list[Chunk]:
        """Nothing else overlaps their reading, so each goes to the encoder as it comes."""
        chunks = ahead.take(1)
        long = (self._reader.expected_seconds or 0) > _WORTH_A_HEAD_START_SECONDS
        if not (chunks and long and count > 1) or self._recording.options.changed() & {
            "single_pass",
            "grammar",
        }:
            return chunks + ahead.take(count - 1, then=count) if chunks else []
        window = Window(self._recording, chunks[0], self._tally)
        (task,) = owner.run(self._recording.router.choose, [window])
        for left in reversed(range(count)):
            if chunks[-1].seconds <= task.recognizer.traits.window_seconds:
                owner.run(decode.begin, replace(task, chunk=chunks[-1]))
            if not (more := left and ahead.take(1, then=1 if left > 1 else count)):
                break
            chunks += more
        return chunks

    def _record(self, windows: list[Window], readings: list[Reading], *, last: bool) -> None:
        """Take in the readings of the windows last taken."""
        self._recording.begun.clear()
        tally = self._tally.plus(vote for reading in readings for vote in reading.votes)
        segments = [segment for reading in readings for segment in reading.segments]
        if self._recording.options.remove_fillers:
            segments = without_fillers(segments, self._language(tally, segments))
        ends = (chunk.start + chunk.seconds for _, chunk, _ in windows)
        entry = Entry(
            chunks=len(windows),
            segments=[replace(s, id=i) for i, s in enumerate(segments, len(self._heard))],
            turns=self._turns() if last else [],
            seconds=self._reader.seconds_read if last else max(self.seconds_done, *ends),
            votes=tally.votes,
            last=last,
        )
        if self._journal:
            self._journal.append(entry)
        self._apply(entry)
        self._report()

    def _fail(self, error: MlxSpeechError) -> None:
        self.error, self.finished, self._cancelled = error, True, True
        self._recording.begun.clear()
        (self._ahead or self._windows).close()

    def _turns(self) -> list[Turn]:
        if not (self._diarizer and (plan := self._recording.options.speaker_plan)):
            return []
        return self._diarizer.turns(plan.fewest, plan.most, self._reader.seconds_read)

    def _apply(self, entry: Entry) -> None:
        self._heard += entry.segments
        if not entry.last:
            self._recording.names.update(dict.fromkeys(names_in(entry.segments)))
        self._scores = {turn.speaker: turn.score for turn in entry.turns if turn.score is not None}
        self._tally, ready = Tally(entry.votes), entry.segments
        if plan := self._recording.options.speaker_plan:
            heard = self._heard if entry.last else []
            ready = attribution.with_speakers(heard, entry.turns, plan, self.name) if heard else []
        ready = self._rewriter.segments(ready, self._language(self._tally, ready), last=entry.last)
        self.segments += [replace(s, id=i) for i, s in enumerate(ready, len(self.segments))]
        self.seconds_done, self.finished = entry.seconds, entry.last

    def _report(self) -> None:
        if self._progress:
            self._progress(self.seconds_done, self.total_seconds)

    def _read(self, skipped: int) -> Generator[Chunk]:
        options = self._recording.options
        blocks = self._until_cancelled(
            self._reader.blocks(options.spans, mixed=not options.by_channel)
        )
        if self._diarizer:
            blocks = self._diarizer.overhear(blocks, first_sample(options.spans))
        windows = stages_for(options).read(blocks, self._recording)
        yield from map(Chunk.measured, itertools.islice(windows, skipped, None))

    def _until_cancelled(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._check_cancelled()
            yield block

    def _check_cancelled(self) -> None:
        if self._cancelled:
            raise CancelledError(f"{self.name} was cancelled at {self.seconds_done:.0f} s.")
