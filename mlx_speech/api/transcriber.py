"""The object that `load` returns for a speech recogniser."""

import copy
import functools
import hashlib
import itertools
import numbers
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from typing import Any, Literal, Unpack, cast, overload

import numpy as np

from mlx_speech.api.clip import Clip
from mlx_speech.api.companions import TIMER, Companions
from mlx_speech.api.controls import Controls
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.backend import owner
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import AudioError, MlxSpeechError, OptionError, TooLongError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.core.options import Options, TranscribeOptions
from mlx_speech.core.results import Segment, Transcript
from mlx_speech.decoding.tokenizer import Tokenizer
from mlx_speech.models.protocols import Scorer, Scoring
from mlx_speech.pipeline import schedule
from mlx_speech.pipeline.job import Job
from mlx_speech.pipeline.journal import Journal
from mlx_speech.pipeline.live.session import LiveSession
from mlx_speech.pipeline.live.turning import TurnFinder
from mlx_speech.pipeline.live.turns import Turns
from mlx_speech.pipeline.speakers.ongoing import Ongoing
from mlx_speech.pipeline.work import AnyRecognizer, Progress, Recording, Router
from mlx_speech.text.matching import automaton_for


class Transcriber:
    """Turns speech into text. Get one from `mlx_speech.load`. Any thread may call it.

    Audio is a path, the bytes of a file, a binary file object, or an array of samples. An array
    is taken to be at 16 kHz unless `sample_rate` says otherwise.
    """

    def __init__(self, router: Router, companions: Companions, identity: str) -> None:
        self._router, self._companions = router, companions
        self._check = owner.cached(router.check, 16)
        self._identity = identity
        """Changes whenever the model's files or precision do."""

    def __repr__(self) -> str:
        return f"<Transcriber {self.name}>"

    @property
    def name(self) -> str:
        return self._router.name

    @property
    def times_words(self) -> bool:
        """Whether `word_timestamps` gives words. A model that has no times borrows Whisper's."""
        return self._router.times_words or self._companions.timer() is not None

    @property
    def tokenizer(self) -> Tokenizer:
        return self._scoring()[1].tokenizer

    @overload
    def encode(
        self, audio: list[AudioSource], *, sample_rate: float | None = None
    ) -> list[Clip]: ...

    @overload
    def encode(self, audio: AudioSource, *, sample_rate: float | None = None) -> Clip: ...

    def encode(self, audio: Any, *, sample_rate: float | None = None) -> Clip | list[Clip]:
        """The encoder's pass over one window at most, exactly as upstream. A list gives a list."""
        if isinstance(audio, list) and not (audio and isinstance(audio[0], numbers.Real)):
            return [self._clip(each, sample_rate) for each in audio]
        return self._clip(audio, sample_rate)

    def _clip(self, audio: AudioSource, sample_rate: float | None) -> Clip:
        recognizer, scorer = self._scoring()
        reader = AudioReader(audio, sample_rate, max_seconds=recognizer.traits.window_seconds)
        try:
            samples = np.concatenate(list(reader.blocks()))
        except TooLongError as error:
            seconds = recognizer.traits.window_seconds
            raise OptionError(
                f"{reader.name} is longer than the model's {seconds:g} s window. Cut it."
            ) from error
        return owner.run(Clip, recognizer, scorer, samples)

    def _scoring(self) -> tuple[AnyRecognizer, Scorer]:
        recognizer: Any = getattr(self._router, "recognizer", None)
        if not isinstance(recognizer, Scoring):
            raise OptionError(f"{self.name} has no one decoder to ask. Load a model such as base.")
        return cast(AnyRecognizer, recognizer), recognizer.scorer

    def offers(self, option: str) -> bool:
        """Whether the model takes this transcription option, such as `prompt`."""
        return option in TranscribeOptions.__annotations__.keys() - self._router.refused

    def preload(self, **options: Unpack[TranscribeOptions]) -> None:
        """Load now every model that a later input with these options could need."""
        checked = self._checked(options)
        self._recording("", checked)
        self._companions.diarizer(checked)
        owner.run(self._router.preload)

    def transcribe(
        self,
        audio: AudioSource,
        *,
        sample_rate: float | None = None,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """Transcribe one recording of any length.

        progress: called after each batch with the seconds done, and their total if it is known.
        resume: a folder for a journal, from which the same call goes on after a stop.
        cancel: once it is set, the call raises `CancelledError` before the next batch.
        """
        controls = Controls(progress, resume, cancel)
        (done,) = self._finished([audio], sample_rate, self._checked(options), controls)
        return done.result()

    @overload
    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: Literal[False] = False,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript]: ...

    @overload
    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: bool,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | MlxSpeechError]: ...

    def transcribe_many(
        self,
        inputs: Iterable[AudioSource],
        *,
        sample_rate: float | None = None,
        return_errors: bool = False,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Transcript | MlxSpeechError]:
        """Yield a transcript for each input, in order, batching across them.

        An unreadable input raises in its turn, or with `return_errors` yields its error instead.
        `progress` gets the sums over the inputs that have been opened so far.
        """
        if isinstance(inputs, str | bytes | os.PathLike):
            raise OptionError("transcribe_many takes a list. For one input, call transcribe.")

        def outcome(index: int, done: Job) -> Transcript | MlxSpeechError:
            if done.error:
                done.error = copy.copy(failure := done.error)  # Inputs can share one.
                done.error.__cause__ = failure.__cause__
                done.error.input_index, done.error.input_name = index, done.name
            return done.error if done.error and return_errors else done.result()

        controls = Controls(progress, resume, cancel)
        jobs = self._finished(inputs, sample_rate, self._checked(options), controls, numbered=True)
        return map(outcome, itertools.count(), jobs)

    def stream(
        self,
        audio: AudioSource,
        *,
        sample_rate: float | None = None,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Iterator[Segment]:
        """Yield a recording's segments batch by batch, reading no further than needed.

        Speakers are known only at the end, so with them every segment comes then.
        """
        controls = Controls(progress, resume, cancel)
        checked = self._checked(options)
        work = self._job(_reader(audio, sample_rate, checked), checked, controls)

        def segments() -> Iterator[Segment]:
            yield from list(work.segments)
            while not work.finished:
                known = len(work.segments)
                controls.check_cancelled()
                schedule.advance([work])
                yield from work.segments[known:]
            work.result()
            controls.remove_journals()

        return segments()

    def align(
        self,
        audio: AudioSource,
        text: str | os.PathLike[str] | Transcript,
        *,
        sample_rate: float | None = None,
        progress: Progress | None = None,
        resume: StrPath | None = None,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Transcript:
        """Give each word of a known text its time. One that is not said has `heard` false.

        text: the script, a file of it, or a transcript to retime. It may be SRT, WebVTT or JSON.
        """
        from mlx_speech.formats.reader import read_script
        from mlx_speech.pipeline.align.checking import Checker
        from mlx_speech.pipeline.align.script import aligned, check_script

        check_script(script := read_script(text))
        if not self.times_words:
            raise OptionError(f"{self.name} needs {TIMER} to time words. Download it first.")
        checked = self._checked({**options, "word_timestamps": True})
        rewording = {"task", "n_best", "remove_fillers", "replace", "digits", "grammar"}
        if idle := checked.changed() & {"speaker_plan", "spoken_punctuation", *rewording}:
            what = "options about speakers" if "speaker_plan" in idle else min(idle)
            raise OptionError(f"A script is timed as it is written. Leave out {what}.")
        controls = Controls(progress, resume, cancel)
        (done,) = self._finished([audio], sample_rate, checked, controls)
        heard = done.result()
        known = heard.language or checked.language
        recording = replace(done._recording, options=replace(checked, language=known, languages=()))
        return aligned(script, heard, done.name, Checker(done._reader, recording, heard.duration))

    def listen(
        self,
        *,
        sample_rate: float = SAMPLE_RATE,
        update_seconds: float = 0.5,
        keep_up: bool = True,
        drafts: bool = True,
        silence_seconds: float = 0.5,
        threshold: float = 0.5,
        one_text: bool = False,
        cancel: threading.Event | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> LiveSession:
        """Start live transcription: feed the session blocks of samples as they arrive.

        It decodes after every `update_seconds` of audio. With `keep_up` it waits longer whenever
        decoding takes longer than that, so that a slow machine does not fall behind. Without
        `drafts` it reads each phrase once, when it has ended.
        A turn ends after `silence_seconds` without a voice. A higher `threshold` asks for a clearer
        voice. Once `cancel` is set, the session raises `CancelledError` and does no more work.
        With `one_text`, a turn's last mark waits, since spoken punctuation may yet replace it.
        """
        checked = replace(self._checked(options), word_timestamps=True)
        plan = checked.speaker_plan
        if plan and (plan.by_channel or plan.names):
            idle = "split_channels" if plan.by_channel else "speaker_names"
            raise OptionError(f"Live text does not offer {idle}. Use diarize or known_speakers.")
        diarizer = self._companions.diarizer(checked)
        speakers = Ongoing(diarizer, plan) if diarizer and plan else None
        finder, controls = TurnFinder(silence_seconds, threshold), Controls(None, None, cancel)
        recording = self._recording("The live audio", checked)
        return LiveSession(
            recording,
            sample_rate,
            update_seconds,
            keep_up,
            drafts,
            finder,
            Turns(checked, speakers, one_text),
            controls.check_cancelled,
        )

    def start(
        self,
        audio: AudioSource,
        *,
        sample_rate: float | None = None,
        name: str | None = None,
        journal: StrPath | None = None,
        progress: Progress | None = None,
        **options: Unpack[TranscribeOptions],
    ) -> Job:
        """A job, for a program that schedules its own work. `advance` and `finish` run it.

        name: what messages call the input.
        journal: a file to resume from and to add to. The caller removes it.
        """
        checked = self._checked(options)
        reader = _reader(audio, sample_rate, checked, name)

        def opened(key: Callable[[str], str]) -> Journal | None:
            digest = journal and reader.digest()
            return Journal(expanded(journal), key(digest)) if journal and digest else None

        return self._new_job(reader, checked, opened, progress)

    def advance(self, jobs: Iterable[Job], *, share: int | None = None) -> None:
        """Run one batch, filled from `jobs` in order with at most `share` chunks of each."""
        check_range("share", share, 1, 256, whole=True)
        schedule.advance(jobs, share)

    def finish(self, jobs: Iterable[Job]) -> Iterator[Job]:
        """Run the jobs, batching across them, and yield each in order once it has ended."""
        return schedule.finish(jobs)

    def _checked(self, arguments: Mapping[str, Any]) -> Options:
        options = Options.parse(arguments)
        if options.speaker_plan:  # A speaker can change at any word.
            options = replace(options, word_timestamps=True)
        if options.grammar:
            automaton_for(options.grammar, options.language or "en")
        self._check(options)
        return options

    def _recording(self, name: str, options: Options) -> Recording:
        detector, lm = self._companions.detector(options), self._companions.lm(options)
        borrows = options.word_timestamps and not self._router.times_words
        timer = self._companions.timer() if borrows else None
        return Recording(name, self._router, options, detector, lm, timer)

    def _key(self, digest: str, options: Options) -> str:
        """What a journal must have been written for."""
        if options.logits_processors or options.sampler:
            raise OptionError("A journal cannot tell your functions apart. Leave out resume.")
        detector = type(self._companions.detector(options)).__name__  # Offline, it is another.
        _, speaker_model = self._companions.embedder(options) or (None, None)
        facts = ascii(
            (digest, self._identity, detector, speaker_model, replace(options, batch_size=None))
        )
        return hashlib.sha256(facts.encode()).hexdigest()

    def _job(self, reader: AudioReader, options: Options, controls: Controls) -> Job:
        opened = functools.partial(controls.journal, reader)
        return self._new_job(reader, options, opened, controls.reporter())

    def _new_job(
        self,
        reader: AudioReader,
        options: Options,
        open_journal: Callable[[Callable[[str], str]], Journal | None],
        progress: Progress | None,
    ) -> Job:
        recording = self._recording(reader.name, options)
        diarizer = self._companions.diarizer(options)
        try:
            journal = open_journal(lambda digest: self._key(digest, options))
        except MlxSpeechError as error:  # It fails this input, not those that share its batch.
            (failed := Job(reader, recording))._fail(error)
            return failed
        return Job(reader, recording, journal, progress, diarizer)

    def _finished(
        self,
        inputs: Iterable[AudioSource],
        rate: float | None,
        options: Options,
        controls: Controls,
        *,
        numbered: bool = False,
    ) -> Iterator[Job]:
        def name(index: int, audio: AudioSource) -> str | None:
            named = isinstance(audio, str | os.PathLike) or hasattr(audio, "name")
            return f"inputs[{index}]" if numbered and not named else None

        readers = (_reader(each, rate, options, name(n, each)) for n, each in enumerate(inputs))
        jobs = (self._job(reader, options, controls) for reader in readers)
        failed, total = False, len(inputs) if isinstance(inputs, Sized) else None
        for count, done in enumerate(schedule.finish(jobs, controls.check_cancelled), 1):
            # What failed for want of a model is still worth resuming.
            failed |= not isinstance(done.error, AudioError | None)
            if count == total and not failed:  # A caller that knows the count asks for no more.
                controls.remove_journals()
            yield done
        if not failed:
            controls.remove_journals()


def _reader(
    audio: AudioSource, rate: float | None, options: Options, name: str | None = None
) -> AudioReader:
    limit, track = options.max_seconds, options.audio_track
    return AudioReader(audio, rate, name=name, max_seconds=limit, track=track)
