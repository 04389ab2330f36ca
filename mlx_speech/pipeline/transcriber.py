"""The object that `load` returns for a speech recogniser."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

from mlx_speech._options import Options, TranscribeOptions
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.errors import MlxSpeechError, OptionError
from mlx_speech.pipeline import job
from mlx_speech.pipeline.job import Job
from mlx_speech.pipeline.journal import Journal
from mlx_speech.pipeline.live import LiveSession
from mlx_speech.pipeline.routing import Router
from mlx_speech.types import Segment, Transcript
from mlx_speech.writers.formats import SUBTITLES


class Transcriber:
    """Turns speech into text. Get one from `mlx_speech.load`, and use it from one thread.

    Audio is a path, the bytes of a file, a binary file object, or an array of samples. An array
    is taken to be at 16 kHz unless `sample_rate` says otherwise.
    """

    def __init__(self, router: Router, load_lm: Callable[[str], TextScorer], identity: str) -> None:
        self._router, self._load_lm = router, load_lm
        self._identity = identity
        """Changes whenever the model's files or precision do."""

    @property
    def name(self) -> str:
        return self._router.name

    def transcribe(
        self,
        audio: AudioSource,
        *,
        sample_rate: float | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """Transcribe one recording of any length."""
        return next(self.transcribe_many([audio], sample_rate=sample_rate, **options))

    @overload
    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: Literal[False] = False,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript]: ...

    @overload
    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: bool,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | MlxSpeechError]: ...

    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: bool = False,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | MlxSpeechError]:
        """Yield a transcript for each input, in order, batching across them.

        An unreadable input raises in its turn, or with `return_errors` yields its error instead.
        """
        if isinstance(inputs, str | bytes | os.PathLike):
            raise OptionError("transcribe_many takes a list. For one input, call transcribe.")
        checked = self._checked(options)

        def outcome(finished: Job) -> Transcript | MlxSpeechError:
            if finished.error and not return_errors:
                raise finished.error
            return finished.error or finished.transcript

        jobs = (self._job(AudioReader(audio, sample_rate), checked) for audio in inputs)
        return map(outcome, job.run(jobs))

    def stream(
        self,
        audio: AudioSource,
        *,
        sample_rate: float | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Segment]:
        """Yield a recording's segments batch by batch, reading no further than needed."""
        work = self._job(AudioReader(audio, sample_rate), self._checked(options))

        def segments() -> Iterator[Segment]:
            while not work.finished:
                known = len(work.segments)
                job.advance([work])
                yield from work.segments[known:]
            if work.error:
                raise work.error

        return segments()

    def listen(
        self,
        *,
        sample_rate: float = SAMPLE_RATE,
        update_seconds: float = 0.5,
        keep_up: bool = True,
        **options: Unpack[TranscribeOptions],
    ) -> LiveSession:
        """Start live transcription: feed the session blocks of samples as they arrive.

        It decodes after every `update_seconds` of audio. With `keep_up` it waits longer whenever
        decoding takes longer than that, so that a slow machine does not fall behind.
        """
        checked = self._checked(options)
        lm = self._lm(checked)
        return LiveSession(self._router, checked, lm, sample_rate, update_seconds, keep_up)

    def _checked(self, arguments: Mapping[str, Any]) -> Options:
        options = Options.parse(arguments)
        self._router.check(options)
        return options

    def _for_formats(self, options: Options, formats: Iterable[str]) -> Options:
        """Cues are cut between words, so subtitles ask for word times where the model has them."""
        timed = self._router.times_words and not SUBTITLES.isdisjoint(formats)
        return replace(options, word_timestamps=True) if timed else options

    def _lm(self, options: Options) -> TextScorer | None:
        return self._load_lm(options.lm) if options.lm else None

    def _job(self, reader: AudioReader, options: Options, journal: Journal | None = None) -> Job:
        work = Job(reader, self._router, options, self._lm(options), journal)
        work.resume()
        return work
