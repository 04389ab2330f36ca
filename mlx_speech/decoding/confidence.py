"""The probability that a word is right, from how unsure the decoder was of it and around it."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

import mlx.core as mx

from mlx_speech.backend.ops import logsumexp
from mlx_speech.core.results import Word
from mlx_speech.core.weights import log_odds, probability_of
from mlx_speech.text.frequency import EVERYDAY, has_list, zipf
from mlx_speech.text.words import WORD

_ORDER = 1 / 3  # Of the Rényi entropy. Laptev and Ginsburg, arXiv 2212.08703.

Doubts = Sequence[tuple[float, float]]
"""The log-probability and the entropy of each token of a word."""


def entropy(logits: mx.array, whole: mx.array) -> mx.array:
    """(..., vocab) logits and their (..., 1) `logsumexp`, to (...)."""
    return ((logsumexp(_ORDER * logits) - _ORDER * whole) / (1 - _ORDER)).squeeze(-1)


def calibrated(
    kind: str, words: Sequence[Word], doubts: Sequence[Doubts], language: str | None
) -> list[Word]:
    """One clip's words."""
    return [
        replace(word, probability=probability_of(log_odds(f"words by {kind}", own)))
        for word, own in zip(words, features(words, doubts, language), strict=True)
    ]


def features(
    words: Sequence[Word], doubts: Sequence[Doubts], language: str | None
) -> list[dict[str, float]]:
    surprises = [math.log(1e-4 - min(0, sum(logprob for logprob, _ in own))) for own in doubts]
    entropies = [[math.log(max(0, each) + 1e-2) for _, each in own] for own in doubts]
    worst = list(map(max, entropies))
    found = []
    for index, word in enumerate(words):
        around = slice(max(0, index - 6), index + 7)
        beside = worst[max(0, index - 1) : index] + worst[index + 1 : index + 2]
        common = [zipf(each, language) for each in WORD.findall(word.word) if each.isalpha()]
        known = min(common, default=EVERYDAY) if has_list(language) else EVERYDAY
        found.append(
            {
                "surprise": surprises[index],
                "entropy": worst[index],
                "mean entropy": statistics.fmean(entropies[index]),
                "entropy beside": max(beside, default=worst[index]),
                "entropy around": statistics.fmean(worst[around]),
                "surprise around": statistics.fmean(surprises[around]),
                "tokens": math.log(len(doubts[index])),
                "commonness": min(known, 5.0),
                "unknown": float(not known),
            }
        )
    return found
