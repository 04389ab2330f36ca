"""Keeping Parakeet to the caller's languages. It has no input for one.

A reading whose words fit another language better is searched for again, under a prior over the
tokens. The model's own probabilities then choose, so a clearly spoken name or loan word stays.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence

import mlx.core as mx
import numpy as np

from mlx_speech.decoding.hypotheses import Hypothesis
from mlx_speech.models.parakeet.vocabulary import Vocabulary
from mlx_speech.text.fillers import is_only_grunts
from mlx_speech.text.frequency import frequencies, has_list
from mlx_speech.text.identify import is_plainly_english
from mlx_speech.text.matching import LETTERS_OF_A_SPELLING, letters
from mlx_speech.text.words import WORD

_UNKNOWN = 1e-7  # The share of a word that no list has.
_USUAL_NATS = 9.0  # What a word of the right language costs, on average.
_FOREIGN_NATS = 1.0
_SHARED_NATS = 1.5  # A word of several languages is commoner in one of them by chance.
_WORDS_OF_A_PRIOR, _RAREST_TOKEN = 3000, 1e-5
_STRENGTHS = (0.0, 0.5, 1.0, 2.0)
_WEIGHT = 1.5  # Of the words' fit, against the model's log-probability.
_NATS_A_LETTER = 1.0  # For a text of another length, which leaves speech out or adds to it.

Search = Callable[[mx.array], list[Hypothesis]]
"""From (rows, tokens + 1) changes to the logits, to readings of one clip."""


class Steering:
    def __init__(self, vocabulary: Vocabulary, languages: Sequence[str]) -> None:
        self._vocabulary, self._languages = vocabulary, languages
        self._shares = functools.cache(self._token_shares)

    def has_strayed(self, reading: Hypothesis, allowed: Sequence[str]) -> bool:
        text = self._text(reading)
        if not (words := _words(text)) or ("en" in allowed and is_plainly_english(text)):
            return False
        if not all(has_list(code) and code in self._languages for code in allowed):
            return False
        if min(_cost(words, code) for code in allowed) < _USUAL_NATS * len(words):
            return False  # This spares reading every language's list.
        return self._foreignness(words, allowed) > _FOREIGN_NATS

    def steered(
        self,
        first: Hypothesis,
        allowed: Sequence[str],
        search: Search,
        score: Callable[[list[list[int]]], list[float]],
    ) -> Hypothesis:
        own = np.max([self._shares(code) for code in allowed], axis=0)
        any_ = np.max([self._shares(code) for code in self._languages if has_list(code)], axis=0)
        prior = np.log(own / any_)
        # Blank pays what the language's own tokens do, or silence would be the cheapest text.
        prior = np.append(prior, prior @ own / own.sum())
        found = search(mx.array(np.outer(_STRENGTHS, prior), mx.float32))
        readings = list(
            {each.tokens: each for each in [*found, first] if _words(self._text(each))}.values()
        )
        logprobs = score([list(each.tokens) for each in readings])
        length = letters(self._text(first))

        def merit(logprob: float, reading: Hypothesis) -> float:
            text = self._text(reading)
            if is_only_grunts(text) and reading is not first:
                return -math.inf
            # Word by word, so that none can be added to outweigh a foreign one.
            odd = sum(
                max(0, self._foreignness([word], allowed) - _SHARED_NATS) for word in _words(text)
            )
            changed = max(0, abs(letters(text) - length) - LETTERS_OF_A_SPELLING)
            return logprob - _WEIGHT * odd - _NATS_A_LETTER * changed

        return readings[int(np.argmax(list(map(merit, logprobs, readings))))]

    def _foreignness(self, words: Sequence[str], allowed: Sequence[str]) -> float:
        """By how many nats they are likelier in another language."""
        costs = {code: _cost(words, code) for code in self._languages}
        return min(costs[code] for code in allowed) - min(costs.values())

    def _text(self, reading: Hypothesis) -> str:
        return "".join(self._vocabulary.texts[token] for token in reading.tokens)

    def _token_shares(self, language: str) -> np.ndarray:
        """(tokens,) how often each is used, by the language's commonest words."""
        shares = np.full(len(self._vocabulary.texts), _RAREST_TOKEN)
        for word, share in itertools.islice(
            frequencies(language, "small").items(), _WORDS_OF_A_PRIOR
        ):
            shares[self._vocabulary.encode(word)] += share
            shares[self._vocabulary.encode(word.capitalize())] += share / 4
        return shares


def _words(text: str) -> list[str]:
    return [word for word in WORD.findall(text.casefold()) if word.isalpha()]


def _cost(words: Sequence[str], language: str) -> float:
    shares = frequencies(language, "small")
    return -sum(math.log(shares.get(word, _UNKNOWN)) for word in words)
