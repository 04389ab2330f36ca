"""The language of a text that a model wrote, weighed together with a guess from the audio."""

from collections.abc import Mapping

from mlx_speech.pipeline.language import shares
from mlx_speech.text.identify import language_odds


def languages(text: str, guess: Mapping[str, float]) -> dict[str, float]:
    """The probability of each language of `guess`, given the text as well.

    The guess counts half, since it comes from a small model that is too sure of itself.
    """
    ranked = language_odds(text)
    return shares({code: p**0.5 * ranked.get(code, 0) for code, p in guess.items()})


def agreement(text: str, guess: Mapping[str, float]) -> float:
    """The probability that the text and the audio are in one language."""
    ranked = language_odds(text)
    return sum(p * ranked.get(code, 0) for code, p in shares(guess).items())
