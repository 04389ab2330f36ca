"""`auto`: Parakeet for its languages, Whisper for the rest. Each model loads when first needed.

Whisper tiny guesses at each chunk's language. It mistakes accents and short clips, so unless it is
sure of a foreign one, Parakeet reads the chunk, and what it wrote settles the matter. Once Parakeet
is loaded it reads a short recording first, and tiny is asked only on doubt.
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
from mlx_speech.text.identify import language_odds
from mlx_speech.text.scripts import script_of, scripts_in

logger = logging.getLogger(__name__)

_ONE_SCRIPT = 0.9  # Held to a script that is less sure, Parakeet would garble a passage in another.
_PLAINLY_FOREIGN = 0.98
# Parakeet's confidence. In a language that it lacks, it stays under the second.
_PLAIN, _SURE, _LOST = 0.9, 0.8, 0.5
_FOREIGN_IF_UNSURE, _FOREIGN_IF_LOST = 0.2, 0.12  # Tiny's probability of such a language.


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
        try:
            self._model("small")
        except ModelError as error:
            self._missing["small"] = error
            logger.warning("Translation will fail. %s", error)
        self._preloaded = True

    def batch_size(self, options: Options) -> int:
        return options.batch_size or device.LARGEST_BATCH

    def check(self, options: Options) -> None:
        pass

    def choose(self, windows: Sequence[Window]) -> list[Task]:
        options = windows[0].recording.options
        if not (fixed := self._fixed_choice(options)):
            if self._may_go_unguessed(windows[0]):
                return [Task(*each, self._checked("parakeet", options), None) for each in windows]
            return list(map(self._first_choice, self._guessed(windows)))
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

    def _may_go_unguessed(self, window: Window) -> bool:
        loaded, options = self._models.get("parakeet"), window.recording.options
        usual = loaded is not None and window.tally.model in (None, loaded.name)
        return usual and not (window.chunk.of_a_long_recording or options.languages)

    def _guessed(self, windows: Sequence[Window]) -> list[Task]:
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
        if self._foreign(task) > _PLAINLY_FOREIGN:
            task = _with_marks(task)
            if task.chunk.clear_voice.any():
                return self._for_turbo(task)
        return self._for_parakeet(task)

    def _for_parakeet(self, task: Task) -> Task:
        top = likeliest(guess := shares(self._among_parakeets(task.guess)))
        alike = sum(p for code, p in guess.items() if script_of(code) == script_of(top))
        recognizer = self._checked("parakeet", task.options)
        return replace(task, recognizer=recognizer, language=top if alike > _ONE_SCRIPT else None)

    def review(self, reading: Reading) -> Reading | Task:
        task, loaded = reading.task, self._models.get("parakeet")
        if loaded is None or task.recognizer is not loaded.recognizer:
            return reading
        if task.options.language:
            return reading
        if not task.guess:
            by_text = shares(self._among_parakeets(language_odds(reading.text)))
            if min(_confidence(reading), max(by_text.values(), default=0)) >= _PLAIN:
                return self._labelled(reading, by_text)
            (guessed,) = self._guessed([Window(task.recording, task.chunk, task.tally)])
            reading = replace(reading, task=(task := self._for_parakeet(guessed)))
        if self._is_foreign(reading):
            reading = replace(reading, task=(task := _with_marks(task)))
            if task.chunk.clear_voice.any():
                return self._for_turbo(task)
        if task.language != reading.language and scripts_in(reading.text) - {
            script_of(task.language)
        }:
            return task
        return self._labelled(
            reading, written.languages(reading.text, self._among_parakeets(task.guess))
        )

    def _labelled(self, reading: Reading, heard: Mapping[str, float]) -> Reading:
        label = likeliest(heard) or "en"
        self._announce(reading.task.recognizer, _title(label))
        segments = [replace(segment, language=label) for segment in reading.segments]
        vote = Vote.of(reading.vote.model, reading.task.chunk, heard)
        return replace(reading, segments=segments, vote=vote)

    def _foreign(self, task: Task) -> float:
        return 1 - sum(self._among_parakeets(task.guess).values())

    def _is_foreign(self, reading: Reading) -> bool:
        foreign, confidence = self._foreign(reading.task), _confidence(reading)
        if confidence < _LOST:
            return foreign > _FOREIGN_IF_LOST
        if confidence >= _SURE:
            return foreign > _PLAINLY_FOREIGN
        agreement = written.agreement(reading.text, self._among_parakeets(reading.task.guess))
        return foreign > _PLAINLY_FOREIGN or foreign * (1 - agreement) > _FOREIGN_IF_UNSURE

    def _for_turbo(self, task: Task) -> Task:
        recognizer = self._checked("turbo", task.options)
        self._announce(recognizer, "a language that Parakeet lacks")
        return replace(task, recognizer=recognizer, language=None)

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

    def _announce(self, recognizer: AnyRecognizer, reason: str) -> None:
        if (message := f"Using {recognizer.traits.name} for {reason}.") != self._announced:
            logger.info("%s", message)
            self._announced = message


def _confidence(reading: Reading) -> float:
    sizes = [len(segment.text) for segment in reading.segments]
    return math.exp(fmean([each.avg_logprob for each in reading.segments], sizes)) if sizes else 0


def _with_marks(task: Task) -> Task:
    """A bark is in no language of Parakeet's either, and is worth no second model."""
    chunk: Chunk = detect.marked([(task.recording, task.chunk)])[task.chunk]
    return replace(task, chunk=chunk)


def _title(language: str) -> str:
    return NAMES[language].title()
