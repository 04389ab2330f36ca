"""Candidate readings of one chunk, and how they merge and rank."""

import heapq
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True, slots=True)
class Hypothesis:
    """A token sequence and its scores.

    `logprob` sums over alignments. `bonus` (hotwords) and `lm_score` (already weighted) depend on
    the tokens alone, so they are kept apart and a merge never counts them twice. `frame` is the
    next frame of a transducer, and `trail` is whatever its search needs to carry along.
    """

    tokens: tuple[int, ...] = ()
    logprob: float = 0.0
    bonus: float = 0.0
    lm_score: float = 0.0
    frame: int = 0
    ended: bool = True
    trail: Any = None

    def score(self, normalise: bool = False, length_penalty: float | None = None) -> float:
        """The total, over the length or, given a penalty, over ((5 + length) / 6) ** penalty."""
        total = self.logprob + self.bonus + self.lm_score
        if not normalise:
            return total
        if length_penalty is None:
            return total / max(1, len(self.tokens))
        return total / ((5 + len(self.tokens)) / 6) ** length_penalty


class Hypotheses:
    """A set keyed by (tokens, next frame). Adding an equal key adds the probabilities."""

    def __init__(self, hypotheses: Iterable[Hypothesis] = ()) -> None:
        self._by_key: dict[tuple[tuple[int, ...], int], Hypothesis] = {}
        for hypothesis in hypotheses:
            self.add(hypothesis)

    def add(self, new: Hypothesis) -> None:
        key = new.tokens, new.frame
        if old := self._by_key.get(key):
            better, worse = (old, new) if old.logprob >= new.logprob else (new, old)
            if worse.logprob > -math.inf:
                gain = math.log1p(math.exp(worse.logprob - better.logprob))
                better = replace(better, logprob=better.logprob + gain)
            new = better
        self._by_key[key] = new

    def top(
        self, k: int, normalise: bool = False, length_penalty: float | None = None
    ) -> list[Hypothesis]:
        return heapq.nlargest(k, self, key=lambda h: h.score(normalise, length_penalty))

    def best(self, normalise: bool = False, length_penalty: float | None = None) -> Hypothesis:
        return self.top(1, normalise, length_penalty)[0]

    def __contains__(self, key: object) -> bool:
        return key in self._by_key

    def __iter__(self) -> Iterator[Hypothesis]:
        return iter(self._by_key.values())

    def __len__(self) -> int:
        return len(self._by_key)


def row_splits(groups: Sequence[Hypotheses | Sequence[Hypothesis]]) -> list[int]:
    """Offsets into the flattened groups: group i is rows `splits[i]` up to `splits[i + 1]`."""
    return [0, *itertools.accumulate(map(len, groups))]
