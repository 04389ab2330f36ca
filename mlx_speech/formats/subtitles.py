"""Grouping timed words into cues that are comfortable to read."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from mlx_speech.core.results import Word
from mlx_speech.text import scripts
from mlx_speech.text.sentences import ends_clause, ends_sentence

LINE_WIDTH = 42
LONGEST_MS = 7000
_SHORTEST_MS = 1000
_LONGEST_PAUSE = 2.0
_LEANS_FORWARD = frozenset(
    {"a", "an", "the", "of", "to", "in", "on", "at", "for", "and", "or", "my", "his", "i", "mr."}
)
_OPENS_CLAUSE = frozenset({"and", "but", "or", "that", "which", "who", "when", "because", "if"})


@dataclass(frozen=True)
class Cue:
    start_ms: int
    end_ms: int
    lines: tuple[str, ...]
    speaker: str | None = None


def cues(words: Sequence[Word]) -> list[Cue]:
    """At most two lines and seven seconds each, in order and never overlapping."""
    fitting = [part for word in words for part in _fitted(word)]
    groups = list(_Layout(fitting).groups())
    result: list[Cue] = []
    for index, (first, stop, lines) in enumerate(groups):
        start = max(round(1000 * fitting[first].start), result[-1].end_ms if result else 0)
        # A brief cue stays up long enough to be read, if the next one leaves room.
        end = min(
            max(round(1000 * fitting[stop - 1].end), start + _SHORTEST_MS), start + LONGEST_MS
        )
        if index + 1 < len(groups):
            end = min(end, round(1000 * fitting[stop].start))
        else:
            end = min(end, max(round(1000 * fitting[-1].end), start + _SHORTEST_MS // 4))
        result.append(Cue(start, max(end, start + 1), lines, fitting[first].speaker))
    return result


def _fitted(word: Word) -> Iterator[Word]:
    """The word with plain spacing; in parts, if it is wider than a line."""
    text = re.sub(r"\s+", " ", word.word).rstrip()
    if scripts.width(text.lstrip()) <= LINE_WIDTH:
        parts = [text] if text else []
    else:
        parts = re.findall(rf" ?[^ ]{{1,{LINE_WIDTH // 2}}}", text)
    step = (word.end - word.start) / max(1, len(parts))
    for i, part in enumerate(parts):
        yield replace(word, word=part, start=word.start + i * step, end=word.start + (i + 1) * step)


class _Layout:
    """Finds the cheapest way to break the words into cues, by dynamic programming."""

    def __init__(self, words: list[Word]) -> None:
        self._words = words
        self._offsets = [0, *itertools.accumulate(scripts.width(word.word) for word in words)]
        self._break_costs = [0.0, *itertools.starmap(_break_cost, itertools.pairwise(words)), 0.0]

    def groups(self) -> Iterator[tuple[int, int, tuple[str, ...]]]:
        """Each cue's first word, the word after its last, and its lines."""
        words = self._words
        best = [(math.inf, 0, 0)] * len(words) + [(0.0, 0, 0)]
        for first in reversed(range(len(words))):
            for stop in range(first + 1, len(words) + 1):
                if stop > first + 1 and not self._holds(first, stop):
                    break
                cost, middle = self._cue_cost(first, stop)
                best[first] = min(best[first], (cost + best[stop][0], stop, middle))
        first = 0
        while first < len(words):
            _, stop, middle = best[first]
            lines = (words[first:middle], words[middle:stop])
            yield (
                first,
                stop,
                tuple("".join(w.word for w in line).strip() for line in lines if line),
            )
            first = stop

    def _span(self, first: int, stop: int) -> int:
        return self._offsets[stop] - self._offsets[first] - self._words[first].word.startswith(" ")

    def _holds(self, first: int, stop: int) -> bool:
        opening, previous, last = self._words[first], self._words[stop - 2], self._words[stop - 1]
        return (
            self._span(first, stop) <= 2 * LINE_WIDTH + 1
            and last.end - opening.start <= LONGEST_MS / 1000
            and last.start - previous.end <= _LONGEST_PAUSE
            and last.speaker == opening.speaker
        )

    def _cue_cost(self, first: int, stop: int) -> tuple[float, int]:
        """The cost of these words as one cue, and the word that begins its second line."""
        width = self._span(first, stop)
        cost = 3 + self._break_costs[stop] + max(0, 20 - width) / 2
        if stop - first == 1 and self._break_costs[first] + self._break_costs[stop] > 0:
            cost += 30  # A word stranded from its sentence.
        cost += 2 * self._break_costs[first + 1 : stop].count(0.0)
        if width <= LINE_WIDTH:
            return cost, stop
        options = [(math.inf, stop)]
        for middle in range(first + 1, stop):
            upper, lower = self._span(first, middle), self._span(middle, stop)
            if max(upper, lower) <= LINE_WIDTH:
                lone = 10 if 1 in (middle - first, stop - middle) else 0
                options.append(
                    (self._break_costs[middle] / 3 + abs(upper - lower) / 10 + lone, middle)
                )
        line_cost, middle = min(options)
        return cost + line_cost, middle


def _break_cost(before: Word, after: Word) -> float:
    if ends_sentence(before.word):
        return 0.0
    if ends_clause(before.word):
        return 3.0
    if before.word.strip().lower() in _LEANS_FORWARD:
        return 20.0
    if after.start - before.end >= 0.4:
        return 7.0
    return 10.0 if after.word.strip().lower() in _OPENS_CLAUSE else 14.0
