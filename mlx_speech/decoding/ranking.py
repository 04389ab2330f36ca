"""The final choice among a search's readings, optionally with a language model's opinion."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.core.options import Options
from mlx_speech.core.results import Alternative
from mlx_speech.decoding.hypotheses import Hypotheses, Hypothesis, row_splits

TextScorer = Callable[[Sequence[str]], list[float]]
"""Gives the log-probability of each text."""


class Choice(NamedTuple):
    best: Hypothesis
    alternatives: tuple[Alternative, ...] = ()


def choose(
    searches: Sequence[Hypotheses],
    text_of: Callable[[Sequence[int]], str],
    options: Options,
    lm: TextScorer | None,
) -> list[Choice]:
    """Rank each row's readings by length-normalised score. `lm` scores all rows in one call."""
    texts = [text_of(reading.tokens).strip() for search in searches for reading in search]
    lm_logprobs: Sequence[float | None] = lm(texts) if lm else [None] * len(texts)
    choices = []
    for search, offset in zip(searches, row_splits(searches), strict=False):
        rescored, described = Hypotheses(), {}
        for index, reading in enumerate(search, offset):
            reading = replace(reading, lm_score=options.lm_weight * (lm_logprobs[index] or 0.0))
            rescored.add(reading)
            score = reading.score(True, options.length_penalty)
            described[reading.tokens] = Alternative(
                texts[index], reading.tokens, score, reading.logprob, lm_logprobs[index]
            )
        ranked = rescored.top(len(rescored), True, options.length_penalty)
        # Readings that differ only in timestamps or token boundaries are one alternative.
        distinct: dict[str, Alternative] = {}
        for reading in ranked if options.n_best > 1 else ():
            distinct.setdefault(described[reading.tokens].text, described[reading.tokens])
        choices.append(Choice(ranked[0], tuple(distinct.values())[: options.n_best]))
    return choices
