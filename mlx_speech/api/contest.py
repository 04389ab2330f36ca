"""Running each model over the clips of an evaluation."""

import gc
import hashlib
import json
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mlx.core as mx

from mlx_speech.api.diarization import diarize
from mlx_speech.api.loading import load_transcriber, speaks
from mlx_speech.api.transcriber import Transcriber
from mlx_speech.core.errors import AudioError, OptionError
from mlx_speech.core.files import StrPath, expanded, write_file
from mlx_speech.core.options import Options
from mlx_speech.core.speakers import DiarizeOptions
from mlx_speech.evaluation.clips import Clip
from mlx_speech.evaluation.scoring import Entry
from mlx_speech.pipeline.job import Job
from mlx_speech.pipeline.work import Progress

_ABOUT_SPEAKERS = {*DiarizeOptions.__annotations__, "diarize"}


class Contest:
    def __init__(
        self,
        clips: Sequence[Clip],
        options: Mapping[str, Any],
        progress: Progress | None,
        resume: StrPath | None,
    ) -> None:
        self._clips, self._options = clips, options
        self._progress, self._folder = progress, None if resume is None else expanded(resume)
        self._done = self._total = 0

    def run(
        self,
        models: Sequence[StrPath | Transcriber],
        loading: Mapping[str, Any],
        without: Sequence[str],
        *,
        text: bool,
        turns: bool,
    ) -> list[Entry]:
        """One model is loaded at a time. Who speaks when does not depend on the model."""
        for model in (each for each in models if text and not isinstance(each, Transcriber)):
            if speaks(model):  # A wrong name should not cost the runs before it.
                raise OptionError(f"{model} is a voice. Give a model that transcribes.")
        if not _ABOUT_SPEAKERS.isdisjoint(without):
            raise OptionError("without is for options that change the text. Leave speakers out.")
        runs = [(model, left) for model in models for left in dict.fromkeys([tuple(without), ()])]
        self._total = len(self._clips) * (text * len(runs) + turns)
        self._count(0)
        diarized = {clip: self._diarized(clip) for clip in self._clips} if turns else {}
        if not text:
            return [Entry("diarize", diarized)]
        entries = [self._entry(model, loading, left_out) for model, left_out in runs]
        return [_with_turns(entry, diarized) for entry in entries]

    def _count(self, clips: int = 1) -> None:
        self._done += clips
        self._report(0, None)

    def _report(self, seconds: float, total: float | None) -> None:
        """A long clip moves the count on by the share of it that is done."""
        if self._progress:
            share = seconds / total if total and seconds < total else 0
            self._progress(self._done + share, self._total)

    def _diarized(self, clip: Clip) -> Clip:
        names = (*DiarizeOptions.__annotations__, "vad", "audio_track")
        options: dict[str, Any] = {name: self._options.get(name) for name in names}
        try:
            turns = None if clip.turns is None else diarize(clip.path, **options)
        except AudioError as error:
            return replace(clip, text=None, turns=None, error=str(error))
        finally:
            self._count()
        return replace(clip, text=None, turns=turns)

    def _entry(
        self, given: StrPath | Transcriber, loading: Mapping[str, Any], without: Sequence[str]
    ) -> Entry:
        gc.collect()  # The model before this one.
        mx.reset_peak_memory()
        others = 0 if isinstance(given, Transcriber) else mx.get_active_memory()
        loading = {k: v for k, v in loading.items() if k not in without}
        model = given if isinstance(given, Transcriber) else load_transcriber(given, **loading)
        name = model.name if given is model else str(given)
        name += f" without {', '.join(without)}" * bool(without)
        # A file of a grammar or of choices has been read into one option.
        unwanted = {*_ABOUT_SPEAKERS, *without, *["grammar"] * ("choices" in without)}
        options = {k: v for k, v in self._options.items() if k not in unwanted}
        if from_column := options.get("language") == "column":
            del options["language"]
        model.start(b"", **options)  # Refuses what this model can never do, and loads the detector.
        facts = ascii((model._identity, Options.parse(options), from_column)).encode()
        journals = self._folder and self._folder / f".{hashlib.sha256(facts).hexdigest()[:24]}"
        answers: dict[Clip, Clip] = {}
        started: deque[tuple[Clip, float]] = deque()

        def answer(clip: Clip, text: str | None, error: Exception | None = None) -> None:
            cause = str(error) if clip.path.name in str(error) else f"{clip.name}: {error}"
            answers[clip] = replace(clip, text=text, turns=None, error=cause if error else None)
            self._count()

        def jobs() -> Iterator[Job]:
            for clip in self._clips:
                try:
                    own = {"language": clip.language} if from_column else {}
                    job = self._start(model, clip, options | own, journals)
                except OptionError as error:  # Its language, or its span.
                    answer(clip, None, error)
                else:
                    started.append((clip, max(clip.start, job.seconds_done)))
                    yield job

        began, heard = time.perf_counter(), 0.0
        for job in model.finish(jobs()):
            clip, resumed_at = started.popleft()
            try:
                answer(clip, job.result().text)
                heard += job.seconds_done - resumed_at
            except (AudioError, OptionError) as error:
                answer(clip, None, error)
        if self._folder:
            _write_table(
                self._folder / (re.sub(r"[^\w .,-]", "_", name)[-100:].lstrip(".") + ".jsonl"),
                answers,
            )
        if heard <= 0:
            return Entry(name, answers)
        speed = heard / (time.perf_counter() - began)
        return Entry(name, answers, speed, (mx.get_peak_memory() - others) / 1e6)

    def _start(
        self, model: Transcriber, clip: Clip, options: dict[str, Any], journals: Path | None
    ) -> Job:
        span: dict[str, Any] = {"start": clip.start or None, "end": clip.end}
        digest = hashlib.sha256(ascii((clip.path.absolute(), span)).encode()).hexdigest()
        journal = journals and journals / f"{digest[:24]}.journal"
        return model.start(clip.path, journal=journal, progress=self._report, **options | span)


def _write_table(path: Path, answers: Mapping[Clip, Clip]) -> None:
    """As `hypotheses` takes it."""
    rows = (
        {"path": clip.audio, "hypothesis": answer.text}
        | ({"offset": clip.start, "duration": clip.end - clip.start} if clip.end else {})
        for clip, answer in answers.items()
        if answer.text is not None
    )
    write_file(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def _with_turns(entry: Entry, diarized: Mapping[Clip, Clip]) -> Entry:
    both = {clip: replace(entry.answers[clip], turns=each.turns) for clip, each in diarized.items()}
    return replace(entry, answers={**entry.answers, **both})
