"""`auto`: Parakeet for its languages, Whisper for the rest. Each model loads when first needed.

Whisper tiny guesses at each chunk's language. It mistakes accents and short clips, so unless it is
sure of a foreign one, Parakeet reads the chunk, and what it wrote settles the matter.
"""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import at_speaking_level
from mlx_speech.backend import device
from mlx_speech.core.errors import ModelError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import LanguageGuesser, Traits
from mlx_speech.pipeline import detect, written
from mlx_speech.pipeline.choose import OneModel
from mlx_speech.pipeline.language import GUESSER, Vote, has_enough_voice, likeliest, shares
from mlx_speech.pipeline.work import AnyRecognizer, Reading, Task, Window
from mlx_speech.text.scripts import script_of

logger = logging.getLogger(__name__)

_ONE_SCRIPT = 0.9  # Held to a script that is less sure, Parakeet would garble a passage in another.


class Auto:
    name = "auto"
    times_words = detects_language = True
    refused = frozenset[str]()

    def __init__(self, load: Callable[[str], AnyRecognizer], parakeet: Traits) -> None:
        self._load, self._parakeet = load, parakeet
        self._models: dict[str, OneModel] = {}
        self._missing: dict[str, ModelError] = {}
        self._preloaded = False
        self._announced = ""

    def preload(self) -> None:
        for alias in ("tiny", "parakeet", "turbo"):
            self._model(alias)
        self._can_load("small", "Translation will fail.")
        self._preloaded = True

    def batch_size(self, options: Options) -> int:
        return options.batch_size or device.LARGEST_BATCH

    def check(self, options: Options) -> None:
        pass

    def choose(self, windows: Sequence[Window]) -> list[Task]:
        options = windows[0].recording.options
        if not (fixed := self._fixed_choice(options)):
            return list(map(self._first_choice, self.guessed(windows)))
        # Whisper learned Cantonese as Chinese, until large-v3 got a token for it.
        language = "zh" if (fixed[0], options.language) == ("small", "yue") else options.language
        recognizer = self._checked(fixed[0], replace(options, language=language))
        self._announce(recognizer, fixed[1])
        return [Task(*window, recognizer, language) for window in windows]

    def _fixed_choice(self, options: Options) -> tuple[str, str] | None:
        """The model and the reason, where the options leave no choice."""
        if options.task == "translate":  # Turbo was not trained to.
            large = options.language == "yue" and not self._preloaded
            return "large-v3" if large else "small", "translation"
        if needs := options.changed() & self._parakeet.refusals.keys():
            return "turbo", f"the {min(needs)} option"
        if not (language := options.language):
            return None
        return "parakeet" if language in self._parakeet.languages else "turbo", _title(language)

    def guessed(self, windows: Sequence[Window]) -> list[Task]:
        """Tiny's tasks, each with its guess. A few words go by the recording so far."""
        tiny, (recording, _, tally) = self._model("tiny").recognizer, windows[0]
        assert isinstance(tiny, LanguageGuesser)
        guesses = tiny.guess_language([at_speaking_level(each.chunk.samples) for each in windows])
        tasks = []
        for window, heard in zip(windows, guesses, strict=True):
            vote = Vote.of(GUESSER, window.chunk, recording.options.among_languages(heard))
            tally = tally.plus([vote])
            guess = shares(vote.weights) if has_enough_voice(window.chunk) else tally.of(GUESSER)
            tasks.append(Task(*window, tiny, None, guess, (vote,)))
        return tasks

    def _first_choice(self, task: Task) -> Task:
        if score("plainly_foreign", self.before_reading(task)) > 0:
            task = _with_marks(task)
            if task.chunk.clear_voice.any():
                return self._for_turbo(task)
        return self.for_parakeet(task)

    def for_parakeet(self, task: Task) -> Task:
        top = likeliest(guess := shares(self._among_parakeets(task.guess)))
        alike = sum(p for code, p in guess.items() if script_of(code) == script_of(top))
        recognizer = self._checked("parakeet", task.options)
        return replace(task, recognizer=recognizer, language=top if alike > _ONE_SCRIPT else None)

    def review(self, reading: Reading) -> Reading | Task:
        task = reading.task
        if (
            "parakeet" not in self._models
            or task.recognizer is not self._model("parakeet").recognizer
        ):
            return reading
        if not task.guess:
            return self._for_turbo(task) if self._came_out_as_english(reading) else reading
        if score("foreign", self.after_reading(reading)) > 0:
            reading = replace(reading, task=(task := _with_marks(task)))
            if task.chunk.clear_voice.any():
                return self._for_turbo(task)
        heard = written.languages(reading.text, self._among_parakeets(task.guess))
        label = likeliest(heard) or "en"
        self._announce(task.recognizer, _title(label))
        segments = [replace(segment, language=label) for segment in reading.segments]
        vote = Vote.of(reading.vote.model, task.chunk, heard)
        return replace(reading, segments=segments, vote=vote)

    def before_reading(self, task: Task) -> dict:
        foreign = 1 - min(1, sum(self._among_parakeets(task.guess).values()))
        return {"guess": log_odds(foreign)}

    def after_reading(self, reading: Reading) -> dict:
        segments, guess = reading.segments, self._among_parakeets(reading.task.guess)
        sizes = [len(segment.text) for segment in segments]
        confidence = math.exp(fmean([s.avg_logprob for s in segments], sizes)) if segments else 0
        return {
            **self.before_reading(reading.task),
            "confidence": sureness(confidence),
            "agreement": log_odds(written.agreement(reading.text, guess)),
        }

    def _came_out_as_english(self, reading: Reading) -> bool:
        """Parakeet is held only to a script, so it can write a few words of Spanish as English."""
        given = reading.task.language
        return (
            given not in (None, "en")
            and not has_enough_voice(reading.task.chunk)
            and likeliest(written.languages(reading.text, {str(given): 1, "en": 1})) == "en"
            and self._can_load("turbo", "A few words may come out as English.")
        )

    def _for_turbo(self, task: Task) -> Task:
        recognizer, language = self._checked("turbo", task.options), task.options.language
        self._announce(
            recognizer, _title(language) if language else "a language that Parakeet lacks"
        )
        return replace(task, recognizer=recognizer, language=language)

    def _among_parakeets(self, guess: Mapping[str, float]) -> dict[str, float]:
        return {code: p for code, p in guess.items() if code in self._parakeet.languages}

    def _model(self, alias: str) -> OneModel:
        if self._preloaded and alias in self._missing:  # No input may start a download now.
            raise ModelError(str(self._missing[alias]))
        if alias not in self._models:
            self._models[alias] = OneModel(self._load(alias))
        return self._models[alias]

    def _checked(self, alias: str, options: Options) -> AnyRecognizer:
        model = self._model(alias)
        model.check(replace(options, languages=()))  # Tiny sees to those.
        return model.recognizer

    def _can_load(self, alias: str, consequence: str) -> bool:
        """For a model that `auto` can do without. It is tried once."""
        if alias not in self._missing:
            try:
                self._model(alias)
            except ModelError as error:
                self._missing[alias] = error
                logger.warning("%s %s", consequence, error)
        return alias in self._models

    def _announce(self, recognizer: AnyRecognizer, reason: str) -> None:
        if (message := f"Using {recognizer.traits.name} for {reason}.") != self._announced:
            logger.info("%s", message)
            self._announced = message


def _with_marks(task: Task) -> Task:
    """A bark is in no language of Parakeet's either, and is worth no second model."""
    chunk: Chunk = detect.marked([(task.recording, task.chunk)])[task.chunk]
    return replace(task, chunk=chunk)


def _title(language: str) -> str:
    return NAMES[language].title()
