"""One input on its way to a transcript, and the step that moves many inputs on together."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlx_speech._options import Options
from mlx_speech.audio.chunks import Chunk, cut
from mlx_speech.audio.reader import AudioReader
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.errors import MlxSpeechError, OptionError
from mlx_speech.pipeline.batch import BatchDecoder, Task
from mlx_speech.pipeline.journal import Entry, Journal
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.routing import Router
from mlx_speech.types import Segment, Transcript

CHUNK_SECONDS = 30.0


class Job:
    """Chunks go out through `next_chunk`, and their segments come back through `record`."""

    def __init__(
        self,
        reader: AudioReader,
        router: Router,
        options: Options,
        lm: TextScorer | None = None,
        journal: Journal | None = None,
    ) -> None:
        self.reader = reader
        self._router, self._options, self._lm, self._journal = router, options, lm, journal
        self.vote = LanguageVote(options.language)
        self.segments: list[Segment] = []
        self.seconds_done = 0.0
        self.error: MlxSpeechError | None = None
        self.finished = False
        self._model_name = router.name
        self._chunks: Generator[tuple[BatchDecoder, Task]] | None = None

    @property
    def transcript(self) -> Transcript:
        return Transcript(
            segments=tuple(self.segments),
            duration=self.seconds_done,
            language=self.vote.language,
            language_probabilities=self.vote.probabilities,
            model=self._model_name,
        )

    def next_chunk(self) -> tuple[BatchDecoder, Task] | None:
        """The next chunk and what is to decode it. None at the end, or once `error` is set."""
        self._chunks = self._chunks or self._unheard_chunks()
        try:
            return next(self._chunks, None)
        except MlxSpeechError as error:
            self.error = error
            return None

    def record(self, chunks: list[Chunk], segments: list[Segment], *, last: bool) -> None:
        """Take in the result of the chunks handed out since the last call."""
        seconds = self.reader.seconds_read if last else chunks[-1].start + chunks[-1].seconds
        entry = Entry(
            chunks=len(chunks),
            segments=[replace(s, id=i) for i, s in enumerate(segments, len(self.segments))],
            seconds=seconds,
            language=self.vote.language,
            language_weights=dict(self.vote.weights),
            model=self._model_name,
            last=last,
        )
        if self._journal and not self.error:
            self._journal.append(entry)
        self._apply(entry)

    def close(self) -> None:
        """Stop reading, and release the input."""
        self.finished = True
        if self._chunks:
            self._chunks.close()

    def resume(self) -> None:
        """Take over what the journal holds from an earlier run."""
        for entry in self._journal.entries if self._journal else ():
            self._apply(entry)
            self._model_name = entry.model
            self.vote = LanguageVote(None if entry.language_weights else entry.language)
            self.vote.weights.update(entry.language_weights)

    def _apply(self, entry: Entry) -> None:
        self.segments += entry.segments
        self.seconds_done, self.finished = entry.seconds, entry.last

    def _unheard_chunks(self) -> Generator[tuple[BatchDecoder, Task]]:
        heard = sum(entry.chunks for entry in self._journal.entries) if self._journal else 0
        blocks = self.reader.blocks()
        chunks = self._whole(blocks) if self._options.single_pass else cut(blocks, CHUNK_SECONDS)
        # Only the chunks that the router looks at are held, and only until they are handed out.
        opening = list(itertools.islice(chunks, 1))
        if not opening:
            return
        recognizer, vote = self._router.route(_remembered(chunks, opening), self._options)
        if self._options.single_pass and opening[0].seconds > recognizer.traits.window_seconds:
            raise self._too_long(recognizer.traits.window_seconds)
        self._model_name = recognizer.traits.name
        if not heard:
            self.vote = vote
        for chunk in itertools.islice(itertools.chain(opening, chunks), heard, None):
            own = self._router.reroute(chunk, recognizer, self._options)
            vote = self.vote if own is recognizer else LanguageVote()
            yield BatchDecoder(own, self._options, self._lm), (chunk, vote)

    def _whole(self, blocks: Iterable[np.ndarray]) -> Iterator[Chunk]:
        kept = []
        for block in blocks:
            kept.append(block)
            if self.reader.seconds_read > CHUNK_SECONDS:
                raise self._too_long(CHUNK_SECONDS)
        yield Chunk(0, np.concatenate(kept))

    def _too_long(self, seconds: float) -> OptionError:
        return OptionError(
            f"{self.reader.name} is longer than the model's {seconds:g} s window. "
            "Leave out single_pass, or cut the clip."
        )


def _remembered(chunks: Iterator[Chunk], seen: list[Chunk]) -> Iterator[Chunk]:
    yield from list(seen)
    for chunk in chunks:
        seen.append(chunk)
        yield chunk


def advance(jobs: Iterable[Job], share: int | None = None) -> None:
    """Decode one batch, filled from `jobs` in order with at most `share` chunks of each."""
    taken: list[tuple[Job, list[Chunk], bool]] = []
    by_decoder: dict[BatchDecoder, list[Task]] = defaultdict(list)
    count = 0
    for job in jobs:
        if job.finished:
            continue
        own: list[tuple[BatchDecoder, Task]] = []
        full = ended = False
        while not (full or ended or len(own) == share):
            if work := job.next_chunk():
                own.append(work)
                count += 1
                full = count >= work[0].batch_size
            ended = work is None
        own = [] if job.error else own
        for decoder, task in own:
            by_decoder[decoder].append(task)
        taken.append((job, [chunk for _, (chunk, _) in own], ended))
        if full:
            break

    found: dict[Chunk, list[Segment]] = {}
    for decoder, tasks in by_decoder.items():
        found |= zip((chunk for chunk, _ in tasks), decoder.run(tasks), strict=True)
    for job, chunks, ended in taken:
        job.record(chunks, [segment for chunk in chunks for segment in found[chunk]], last=ended)


def run(jobs: Iterable[Job], on_batch: Callable[[Job], None] = lambda job: None) -> Iterator[Job]:
    """Yield each job once it is finished, in order. `on_batch` sees each job that moved on."""
    waiting = iter(jobs)
    started: list[Job] = []

    def queue() -> Iterator[Job]:
        yield from list(started)
        for job in waiting:
            started.append(job)
            yield job

    while True:
        advance(queue())
        if not started:
            return
        for job in started:
            on_batch(job)
        while started and started[0].finished:
            yield started.pop(0)
