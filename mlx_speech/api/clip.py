"""One encoder pass, kept for a script's questions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import mlx.core as mx

from mlx_speech.audio import Samples
from mlx_speech.backend import owner
from mlx_speech.core.errors import OptionError
from mlx_speech.core.languages import language_code
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Heard, Scorer, language_detector
from mlx_speech.pipeline.language import likeliest, shares
from mlx_speech.pipeline.work import AnyRecognizer

_MOST_TEXTS = 10_000


@dataclass(frozen=True)
class Score:
    """`tokens` end with the model's stop, and `token_logprobs` add up to `logprob`."""

    text: str
    logprob: float
    tokens: tuple[int, ...]
    token_logprobs: tuple[float, ...]


class Clip:
    """Get one from `Transcriber.encode`. Any thread may call it."""

    features: mx.array
    """(frames, width): what the decoder is given."""

    def __init__(self, recognizer: AnyRecognizer, scorer: Scorer, samples: Samples) -> None:
        self._recognizer, self._scorer = recognizer, scorer
        self._heard = Heard(recognizer.encode([samples]), 0, None, Options())
        self.features = mx.array(scorer.features(self._heard))
        mx.eval(self.features, getattr(self._heard.encoded, "memory", ()))
        self._languages: dict[str, float] = {}

    def __repr__(self) -> str:
        return f"<Clip of {len(self.features)} frames>"

    @owner.owned
    def languages(self) -> dict[str, float]:
        """The probability of each, the likeliest first."""
        traits = self._recognizer.traits
        if not (detector := language_detector(self._recognizer)):
            if traits.languages[1:]:
                raise OptionError(f"{traits.name} detects no language. Use Whisper.")
            return {traits.languages[0]: 1.0}
        if not self._languages:
            (found,) = detector.detect_language(replace(self._heard.encoded))
            self._languages = shares(found)
        return dict(self._languages)

    def logits(self, tokens: Iterable[int] | mx.array) -> mx.array:
        """(len(tokens), vocabulary) float32, for the token after each. Begin with the start."""
        ids = self._scorer.tokenizer._checked(tokens)
        return owner.run(lambda: _evaluated(self._scorer.logits(self._heard, ids)))

    @owner.owned
    def score(self, texts: Sequence[str], *, language: str | None = None) -> list[Score]:
        """How likely each text is as all that was said. Capitals and punctuation count."""
        listed = list(texts) if isinstance(texts, Iterable) and not isinstance(texts, str) else [0]
        if len(listed) > _MOST_TEXTS or not all(isinstance(each, str) for each in listed):
            raise OptionError(f"score takes a list of at most {_MOST_TEXTS} texts.")
        self._scorer.tokenizer.start(language)
        if not (code := language and language_code(language)) and language_detector(
            self._recognizer
        ):
            code = likeliest(self.languages())
        spelled = [self._scorer.spell(str(text).strip()) for text in listed]
        found = self._scorer.score(self._heard._replace(language=code), spelled) if listed else []
        return [
            Score(str(text), sum(logprobs), tuple(tokens), tuple(logprobs))
            for text, tokens, logprobs in zip(listed, spelled, found, strict=True)
        ]


def _evaluated(array: mx.array) -> mx.array:
    mx.eval(array)
    return array
