"""The choose stage: which model hears each chunk, and in what language."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from mlx_speech.audio import chunks
from mlx_speech.backend import device
from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Scoring, language_detector
from mlx_speech.pipeline.read import LONGEST_WINDOW_SECONDS
from mlx_speech.pipeline.work import AnyRecognizer, Reading, Task, Window


def choose(windows: Sequence[Window]) -> list[Task]:
    groups = itertools.groupby(windows, lambda window: window.recording)
    return [task for recording, own in groups for task in recording.router.choose(list(own))]


def reconsider(
    readings: Sequence[Reading], hear: Callable[[Sequence[Task]], list[Reading]]
) -> list[Reading]:
    """What a model wrote can show that another should have had the chunk."""
    reviews = [reading.task.recording.router.review(reading) for reading in readings]
    again = iter(hear([each for each in reviews if isinstance(each, Task)]))
    return [next(again) if isinstance(each, Task) else each for each in reviews]


def cut_to_fit(tasks: Sequence[Task]) -> list[Task]:
    """For a model whose window is shorter than a chunk."""
    fitted = []
    for task in tasks:
        chunk, seconds = task.chunk, task.recognizer.traits.window_seconds
        parts = chunks.windows([chunk.samples], seconds, trim=task.options.detects_voice)
        pieces = (chunk.part(part.offset, part.offset + len(part.samples)) for part in parts)
        fitted += [replace(task, chunk=c) for c in pieces] if chunk.seconds > seconds else [task]
    return fitted


def refuse_unfit(tasks: Sequence[Task]) -> Sequence[Task]:
    for task in tasks:
        seconds = min(task.recognizer.traits.window_seconds, LONGEST_WINDOW_SECONDS)
        if task.chunk.seconds > seconds:
            raise OptionError(
                f"{task.recording.name} is longer than the model's {seconds:g} s window. "
                "Leave out single_pass, or cut the clip."
            )
    return tasks


class OneModel:
    def __init__(self, recognizer: AnyRecognizer) -> None:
        self.recognizer = recognizer
        traits = recognizer.traits
        self.name, self.times_words = traits.name, traits.times_words
        self.detects_language = language_detector(recognizer) is not None
        chooses = self.detects_language or traits.keeps_to_languages
        self.refused = frozenset([*traits.refusals, *["languages"] * (not chooses)])

    def preload(self) -> None:
        pass

    def batch_size(self, options: Options) -> int:
        bytes_per_chunk = self.recognizer.traits.bytes_per_chunk
        return options.batch_size or device.default_batch_size(bytes_per_chunk)

    def check(self, options: Options) -> None:
        traits = self.recognizer.traits
        if refused := sorted(options.changed() & traits.refusals.keys()):
            name = "translation" if refused[0] == "task" else refused[0]
            raise OptionError(f"{self.name} does not offer {name}: {traits.refusals[refused[0]]}.")
        held = options.languages if traits.keeps_to_languages else ()
        for code in {options.language, *held} - {None, *traits.languages}:
            name = NAMES[str(code)].title()
            raise OptionError(f"{self.name} does not know {name}. Use the model turbo.")
        if options.languages and "languages" in self.refused:
            raise OptionError(f"{self.name} detects no language. Give language, not languages.")
        if options.grammar and not isinstance(self.recognizer, Scoring):
            raise OptionError(f"{self.name} cannot score a text, so it takes no grammar.")
        self.recognizer.check(options)

    def choose(self, windows: Sequence[Window]) -> list[Task]:
        only, *others = self.recognizer.traits.languages
        language = windows[0].recording.options.language if others else only
        return [Task(*window, self.recognizer, language) for window in windows]

    def review(self, reading: Reading) -> Reading:
        return reading
