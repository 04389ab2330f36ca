"""Breaking timed words into cues and lines, at the least cost to the reader."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlx_speech.core.results import Word
from mlx_speech.core.subtitles import LINE_COUNT, LINE_WIDTH, CueLimits
from mlx_speech.text.breaks import graphemes, single_spaced
from mlx_speech.text.phrases import break_costs
from mlx_speech.text.scripts import has_unspaced, width
from mlx_speech.text.words import spread

LONGEST_SECONDS = 7.0
_LONGEST_PAUSE = 2.0
MOST_WORDS = 60
HURRIED_RATE = 20  # Cells a second.

Line = tuple[Word, ...]
Breaks = tuple[float, tuple[int, ...]]
"""The cost of a cue's lines, and the word that each begins with."""


def line_text(line: Line) -> str:
    return single_spaced("".join(word.word for word in line))


def fits(lines: Sequence[Line], limits: CueLimits) -> bool:
    """Whether a cue that someone has laid out keeps the limits that were asked for."""
    widest = max((width(line_text(line)) for line in lines if line[1:]), default=0)
    return (
        widest <= (limits.width or math.inf)
        and len(lines) <= (limits.lines or math.inf)
        and sum(map(len, lines)) <= (limits.words or math.inf)
    )


def lay_out(words: Sequence[Word], limits: CueLimits) -> Iterator[tuple[Line, ...]]:
    fitting = [part for word in words for part in _fitted(word, limits.width or LINE_WIDTH)]
    return _Layout(fitting, limits).cues()


def _fitted(word: Word, line_width: int) -> list[Word]:
    """A word that overflows stays whole, unless it is no real word or its script has no spaces."""
    text = word.word.strip()
    if width(text) <= (line_width if has_unspaced(text) else max(line_width, LINE_WIDTH)):
        return [word]
    parts, used = [word.word.removesuffix(text)], 0
    for grapheme in graphemes(text):
        if used and used + width(grapheme) > line_width:
            parts.append("")
            used = 0
        parts[-1] += grapheme
        used += width(grapheme)
    spans = zip(parts, spread(parts, word.start, word.end), strict=True)
    return [replace(word, word=part, start=start, end=end) for part, (start, end) in spans]


class _Layout:
    """Dynamic programming over the cues, and within each over its lines."""

    def __init__(self, words: list[Word], limits: CueLimits) -> None:
        self._words = words
        self._width, self._lines = limits.width or LINE_WIDTH, limits.lines or LINE_COUNT
        self._most_words = min(limits.words or MOST_WORDS, MOST_WORDS)
        self._spaces = [word.word[0].isspace() for word in words]
        widths = (width(w.word.strip()) + s for w, s in zip(words, self._spaces, strict=True))
        self._offsets = [0, *itertools.accumulate(widths)]
        self._break_costs = [0.0, *break_costs(words), 0.0]

    def cues(self) -> Iterator[tuple[Line, ...]]:
        words = self._words
        best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())] * (len(words) + 1)
        for first in reversed(range(len(words))):
            best[first] = min(
                (cost + self._cue_cost(first, stop) + best[stop][0], (*starts, stop))
                for stop, (cost, starts) in self._cues_from(first)
            )
        first = 0
        while first < len(words):
            edges = best[first][1]
            yield tuple(tuple(words[a:b]) for a, b in itertools.pairwise(edges))
            first = edges[-1]

    def _span(self, first: int, stop: int) -> int:
        return self._offsets[stop] - self._offsets[first] - self._spaces[first]

    def _cues_from(self, first: int) -> Iterator[tuple[int, Breaks]]:
        """Each word before which a cue from `first` can end, and its best lines then."""
        by_count: dict[int, dict[int, Breaks]] = {first: {0: (0.0, ())}}
        for stop in range(first + 1, min(first + self._most_words, len(self._words)) + 1):
            if stop > first + 1 and not self._holds(first, stop):
                return
            ways = by_count[stop] = {}
            for start in reversed(range(first, stop)):
                if (span := self._span(start, stop)) > self._width and stop - start > 1:
                    break
                own = span * span / (8 * self._width)  # Squares add up least for equal lines.
                if start > first:
                    own += self._break_costs[start] / 3 + 6 * (stop - start == 1)
                    own += 6 * (start - first == 1)
                for count, (cost, starts) in by_count[start].items():
                    if count < self._lines and cost + own < ways.get(count + 1, (math.inf,))[0]:
                        ways[count + 1] = cost + own, (*starts, start)
            if not ways:
                return
            even = self._span(first, stop) ** 2 / (8 * self._width)
            yield stop, min((cost - even / n + (n - 1) / 2, s) for n, (cost, s) in ways.items())

    def _holds(self, first: int, stop: int) -> bool:
        opening, previous, last = self._words[first], self._words[stop - 2], self._words[stop - 1]
        return (
            last.end - opening.start <= LONGEST_SECONDS
            and last.start - previous.end <= _LONGEST_PAUSE
            and last.speaker == opening.speaker
        )

    def _cue_cost(self, first: int, stop: int) -> float:
        words, span = self._words, self._span(first, stop)
        cost = 3 + self._break_costs[stop] + max(0, min(20, self._width // 2) - span) / 2
        if stop - first == 1 and self._break_costs[first] + self._break_costs[stop] > 0:
            cost += 30  # A word stranded from its sentence.
        cost += 2 * self._break_costs[first + 1 : stop].count(0.0)
        if stop < len(words):
            unread = span - HURRIED_RATE * max(0, words[stop].start - words[first].start)
            cost += max(0, unread) / 2
        return cost
