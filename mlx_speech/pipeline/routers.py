"""Which model hears an input: always the same one, or `auto`'s choice by language."""

import itertools
import logging
import math
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import at_speaking_level
from mlx_speech.backend import device
from mlx_speech.core.aliases import ALIASES
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Glancer
from mlx_speech.pipeline.language import LanguageVote, has_enough_voice
from mlx_speech.pipeline.work import AnyRecognizer, Route
from mlx_speech.text.scripts import script_of

logger = logging.getLogger(__name__)

_ALIASES = ("tiny", "parakeet", "turbo", "small", "large-v3")
_LIKELY_SHARE, _SURE_SHARE = 0.5, 0.9
_ENOUGH_WEIGHT = 8  # Seconds of voice, each weighed by its probability.
# Parakeet's confidence. In a language that it lacks, it stays under the first.
_FLUENT, _SURE_OF_A_FEW_WORDS = 0.72, 0.85


class OneModel:
    opening_chunks = 1

    def __init__(self, recognizer: AnyRecognizer) -> None:
        self.recognizer = recognizer
        traits = recognizer.traits
        self.name, self.times_words = traits.name, traits.times_words
        self.refused = frozenset([*traits.refusals, *["languages"] * (not traits.detects_language)])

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
        if options.languages and not traits.detects_language:
            raise OptionError(f"{self.name} detects no language. Give language, not languages.")
        self.recognizer.check(options)

    def route(self, opening: Sequence[Chunk], options: Options, *, guess: bool = False) -> Route:
        traits = self.recognizer.traits
        language = traits.languages[0] if len(traits.languages) == 1 else options.language
        vote = LanguageVote(language, settled=not traits.detects_language)
        return Route(self.recognizer, vote, firm=vote.settled)

    def reroute(
        self, chunks: Sequence[Chunk], chosen: AnyRecognizer, options: Options, known: str | None
    ) -> list[tuple[AnyRecognizer, Mapping[str, float]]]:
        return [(chosen, {})] * len(chunks)


class Auto:
    """Parakeet for its languages, Whisper for the rest. Each model loads when first needed."""

    name = "auto"
    times_words = True
    refused = frozenset[str]()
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
        self._missing: set[str] = set()
        self._announced = ""

    def _model(self, alias: str) -> OneModel:
        if alias not in self._models:
            self._models[alias] = OneModel(self._load(alias))
        return self._models[alias]

    def preload(self) -> None:
        for alias in ("tiny", "parakeet", "turbo"):
            self._model(alias)
        self._can_load("small", "Translation will fail.")

    def _can_load(self, alias: str, consequence: str) -> bool:
        """For a model that `auto` can do without. It is tried once."""
        if alias not in self._missing:
            try:
                self._model(alias)
            except ModelError as error:
                self._missing.add(alias)
                logger.warning("%s %s", consequence, error)
        return alias in self._models

    def batch_size(self, options: Options) -> int:
        return options.batch_size or device.LARGEST_BATCH

    def recall(self, name: str, options: Options) -> AnyRecognizer | None:
        alias = next((each for each in _ALIASES if name in (each, ALIASES[each])), None)
        return self._model(alias).recognizer if alias else None

    def check(self, options: Options) -> None:
        pass

    def route(self, opening: Sequence[Chunk], options: Options, *, guess: bool = False) -> Route:
        vote = LanguageVote(options.language)
        if options.task == "translate":  # Turbo was not trained to.
            alias = "large-v3" if options.language == "yue" else "small"  # Small lacks Cantonese.
            return Route(self._announce(alias, "translation", options), vote, vote.settled)
        if needs := options.changed() & self._parakeet_refusals:
            recognizer = self._announce("turbo", f"the {min(needs)} option", options)
            return Route(recognizer, vote, vote.settled)
        if vote.settled:
            # A script holds Parakeet to its language, unless that is the script of English too.
            firm = vote.language == "en" or script_of(vote.language) != script_of("en")
            fits = vote.language in self._parakeet_languages and (
                firm
                or guess
                or any(map(has_enough_voice, opening[: self.opening_chunks]))
                or self._parakeet_confidence(opening[0], vote) >= _SURE_OF_A_FEW_WORDS
                or not self._can_load("turbo", "A few words may come out as English.")
            )
        else:
            self._listen(opening, vote, options)
            firm, fits = False, self._is_for_parakeet(opening[0], vote)
        name = NAMES[vote.language or "en"].title()
        recognizer = self._announce("parakeet" if fits else "turbo", name, options)
        # The vote starts afresh: each chunk is counted as it is routed or decoded.
        return Route(recognizer, LanguageVote(options.language), firm)

    def reroute(
        self, chunks: Sequence[Chunk], chosen: AnyRecognizer, options: Options, known: str | None
    ) -> list[tuple[AnyRecognizer, Mapping[str, float]]]:
        """Parakeet cannot tell one language from another, so Whisper tiny checks each chunk."""
        if options.language or chosen.traits.detects_language:
            return [(chosen, {})] * len(chunks)
        self._confirm(chunks, known)
        self._hear(chunks)
        return [self._model_for(chunk, chosen, options) for chunk in chunks]

    def _confirm(self, chunks: Sequence[Chunk], known: str | None) -> None:
        """A chunk needs no full hearing if a glance is sure that the language has not changed."""
        detector = self._model("tiny").recognizer
        opening = [self._heard[chunk] for chunk in chunks if chunk in self._heard]
        usual = {known, *(max(each, key=each.__getitem__) for each in opening)}
        unheard = [chunk for chunk in chunks if chunk not in self._heard]
        if unheard and isinstance(detector, Glancer):
            glances = detector.glance([at_speaking_level(chunk.samples) for chunk in unheard])
            for chunk, heard in zip(unheard, glances, strict=True):
                if max(heard.get(code or "", 0) for code in usual) >= _SURE_SHARE * sum(
                    heard.values()
                ):
                    self._heard[chunk] = heard

    def _hear(self, chunks: Sequence[Chunk]) -> None:
        detector = self._model("tiny").recognizer
        if unheard := [chunk for chunk in chunks if chunk not in self._heard]:
            encoded = detector.encode([at_speaking_level(chunk.samples) for chunk in unheard])
            self._heard.update(zip(unheard, detector.detect_language(encoded), strict=True))

    def _model_for(
        self, chunk: Chunk, chosen: AnyRecognizer, options: Options
    ) -> tuple[AnyRecognizer, Mapping[str, float]]:
        vote = LanguageVote()
        vote.cast(heard := options.among_languages(self._heard[chunk]), chunk)
        if not has_enough_voice(chunk) or self._share_for_parakeet(vote) >= _LIKELY_SHARE:
            return chosen, heard
        return self._announce("turbo", NAMES[vote.language or "en"].title(), options), {}

    def _is_for_parakeet(self, chunk: Chunk, vote: LanguageVote) -> bool:
        """Tiny is unsure of short clips and accents. Then Parakeet's own confidence decides."""
        if self._share_for_parakeet(vote) >= _SURE_SHARE:
            return True
        language, share = next(iter(vote.probabilities.items()))
        favoured = language in self._parakeet_languages and share >= _LIKELY_SHARE
        return favoured and self._parakeet_confidence(chunk, vote) >= _FLUENT

    def _parakeet_confidence(self, chunk: Chunk, vote: LanguageVote) -> float:
        """The geometric mean of its tokens' probabilities."""
        model = self._model("parakeet").recognizer
        encoded = model.encode([at_speaking_level(chunk.samples)])
        (segments,) = model.decode(encoded, [vote.language], Options(), None)
        sizes = [len(segment.tokens) or 1 for segment in segments]
        return math.exp(fmean([s.avg_logprob for s in segments], sizes)) if segments else 0.0

    def _announce(self, alias: str, reason: str, options: Options) -> AnyRecognizer:
        model = self._model(alias)
        model.check(replace(options, languages=()))  # Tiny sees to those.
        if (message := f"Using {model.name} for {reason}.") != self._announced:
            logger.info("%s", message)
            self._announced = message
        return model.recognizer

    def _listen(self, opening: Iterable[Chunk], vote: LanguageVote, options: Options) -> None:
        """Let Whisper tiny hear chunks until it has had enough speech to go by."""
        for chunk in itertools.islice(opening, self.opening_chunks):
            self._hear([chunk])
            vote.cast(options.among_languages(self._heard[chunk]), chunk)
            if max(vote.weights.values()) >= _ENOUGH_WEIGHT:
                break

    def _share_for_parakeet(self, vote: LanguageVote) -> float:
        shares = vote.probabilities or {vote.language or "en": 1.0}
        return sum(share for code, share in shares.items() if code in self._parakeet_languages)
