"""Which model hears an input: always the same one, or `auto`'s choice by language."""

import itertools
import logging
import weakref
from collections.abc import Callable, Iterable

from mlx_speech.audio.chunks import Chunk, at_speaking_level
from mlx_speech.backend import device
from mlx_speech.core.aliases import ALIASES
from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.options import Options
from mlx_speech.pipeline.language import LanguageVote, has_enough_voice
from mlx_speech.pipeline.work import AnyRecognizer

logger = logging.getLogger(__name__)

_ALIASES = ("tiny", "parakeet", "turbo")


class OneModel:
    opening_chunks = 1

    def __init__(self, recognizer: AnyRecognizer) -> None:
        self.recognizer = recognizer
        self.name, self.times_words = recognizer.traits.name, recognizer.traits.times_words

    def preload(self) -> None:
        pass

    def batch_size(self, options: Options) -> int:
        bytes_per_chunk = self.recognizer.traits.bytes_per_chunk
        return options.batch_size or device.default_batch_size(bytes_per_chunk)

    def recall(self, name: str, options: Options) -> AnyRecognizer | None:
        return self.recognizer

    def check(self, options: Options) -> None:
        traits = self.recognizer.traits
        if refused := sorted(options.changed() & traits.refusals.keys()):
            name = "translation" if refused[0] == "task" else refused[0]
            raise OptionError(f"{self.name} does not offer {name}: {traits.refusals[refused[0]]}.")
        if options.language and options.language not in traits.languages:
            raise OptionError(
                f"{self.name} does not know {NAMES[options.language].title()}. Use the model turbo."
            )
        self.recognizer.check(options)

    def route(
        self, opening: Iterable[Chunk], options: Options
    ) -> tuple[AnyRecognizer, LanguageVote]:
        traits = self.recognizer.traits
        language = traits.languages[0] if len(traits.languages) == 1 else options.language
        return self.recognizer, LanguageVote(language, settled=not traits.detects_language)

    def reroute(self, chunk: Chunk, chosen: AnyRecognizer, options: Options) -> AnyRecognizer:
        return chosen


class Auto:
    """Parakeet for its languages, Whisper for the rest. Each model loads when first needed."""

    name = "auto"
    times_words = True
    opening_chunks = 4

    def __init__(
        self,
        load: Callable[[str], AnyRecognizer],
        parakeet_languages: Iterable[str],
        parakeet_refusals: Iterable[str],
    ) -> None:
        self._load = load
        self._parakeet_languages = frozenset(parakeet_languages)
        self._parakeet_refusals = frozenset(parakeet_refusals)
        self._heard = weakref.WeakKeyDictionary[Chunk, dict[str, float]]()
        self._models: dict[str, OneModel] = {}
        self._announced = ""

    def _model(self, alias: str) -> OneModel:
        if alias not in self._models:
            self._models[alias] = OneModel(self._load(alias))
        return self._models[alias]

    def preload(self) -> None:
        for alias in _ALIASES:
            self._model(alias)

    def batch_size(self, options: Options) -> int:
        return options.batch_size or device.LARGEST_BATCH

    def recall(self, name: str, options: Options) -> AnyRecognizer | None:
        alias = next((each for each in _ALIASES if name in (each, ALIASES[each])), None)
        return self._model(alias).recognizer if alias else None

    def check(self, options: Options) -> None:
        pass

    def route(
        self, opening: Iterable[Chunk], options: Options
    ) -> tuple[AnyRecognizer, LanguageVote]:
        vote = LanguageVote(options.language)
        if needs := options.changed() & self._parakeet_refusals:
            alias = "turbo"
            reason = "translation" if "task" in needs else f"the {min(needs)} option"
        else:
            if not vote.settled:
                self._listen(opening, vote)
            fits = self._share_for_parakeet(vote) >= 0.9
            alias, reason = "parakeet" if fits else "turbo", NAMES[vote.language or "en"].title()
        # Turbo tells languages apart better than the model that chose it.
        vote = vote if alias == "parakeet" else LanguageVote(options.language)
        return self._announce(alias, reason, options), vote

    def reroute(self, chunk: Chunk, chosen: AnyRecognizer, options: Options) -> AnyRecognizer:
        """Parakeet cannot tell when a recording leaves its languages, so Whisper tiny checks."""
        if options.language or chosen.traits.detects_language:
            return chosen
        vote = LanguageVote()
        self._listen([chunk], vote)
        if not has_enough_voice(chunk) or self._share_for_parakeet(vote) >= 0.5:
            return chosen
        return self._announce("turbo", NAMES[vote.language or "en"].title(), options)

    def _announce(self, alias: str, reason: str, options: Options) -> AnyRecognizer:
        model = self._model(alias)
        model.check(options)
        if (message := f"Using {model.name} for {reason}.") != self._announced:
            logger.info("%s", message)
            self._announced = message
        return model.recognizer

    def _listen(self, opening: Iterable[Chunk], vote: LanguageVote) -> None:
        """Let Whisper tiny hear chunks until it has had enough speech to go by."""
        detector = self._model("tiny").recognizer
        for chunk in itertools.islice(opening, self.opening_chunks):
            if chunk not in self._heard:
                encoded = detector.encode([at_speaking_level(chunk.samples)])
                (self._heard[chunk],) = detector.detect_language(encoded)
            vote.cast(self._heard[chunk], chunk)
            if max(vote.weights.values()) >= 8:
                break

    def _share_for_parakeet(self, vote: LanguageVote) -> float:
        shares = vote.probabilities or {vote.language or "en": 1.0}
        return sum(share for code, share in shares.items() if code in self._parakeet_languages)
