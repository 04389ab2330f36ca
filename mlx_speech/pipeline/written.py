"""The language of a text that a model wrote, weighed together with a guess from the audio."""

import functools
from collections.abc import Mapping
from typing import Any

from mlx_speech.pipeline.language import shares


def languages(text: str, guess: Mapping[str, float]) -> dict[str, float]:
    """The probability of each language of `guess`, given the text as well.

    The guess counts half, since it comes from a small model that is too sure of itself.
    """
    ranked = _ranked(text)
    return shares({code: p**0.5 * ranked.get(code, 0) for code, p in guess.items()})


def agreement(text: str, guess: Mapping[str, float]) -> float:
    """The probability that the text and the audio are in one language."""
    ranked = _ranked(text)
    return sum(p * ranked.get(code, 0) for code, p in shares(guess).items())


def _ranked(text: str) -> dict[str, float]:
    return dict(_identifier().rank(text))


@functools.cache
def _identifier() -> Any:
    from py3langid import langid

    return langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE, norm_probs=True)
