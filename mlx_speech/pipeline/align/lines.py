"""Telling a script that has a line for each subtitle from prose that was wrapped."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from mlx_speech.core.results import Word
from mlx_speech.core.subtitles import LINE_COUNT, LINE_WIDTH
from mlx_speech.text.phrases import break_costs
from mlx_speech.text.scripts import width
from mlx_speech.text.sentences import ends_clause, ends_sentence

_PAUSE_SECONDS = 0.2
_MOST = 0.7  # A share of the lines.
_FEWEST_WRAPPED = 3  # Fewer lines can be full by chance.


def as_cues(paragraphs: Sequence[list[Word]]) -> list[list[Word]] | None:
    """The words of each line, if the lines are subtitles."""
    grouped = [_lines(words) for words in paragraphs if words]
    lines = list(itertools.chain(*grouped))
    breaks = [pair for own in grouped for pair in itertools.pairwise(own)]
    if not lines[1:] or (widest := max(map(_width, lines))) > LINE_WIDTH * LINE_COUNT:
        return None
    natural = [
        ends_sentence(a[-1].word)
        or ends_clause(a[-1].word)
        or b[0].start - a[-1].end >= _PAUSE_SECONDS
        for a, b in breaks
    ]
    full = len(breaks) >= _FEWEST_WRAPPED and all(_width([*a, b[0]]) > widest for a, b in breaks)
    stops = fmean(any(ends_sentence(word.word) for word in own[-1]) for own in grouped) > 1 - _MOST
    if (natural and fmean(natural) >= _MOST) or not (stops or full):
        return list(map(_within_the_width, lines))
    return None


def _lines(words: list[Word]) -> list[list[Word]]:
    starts = [index for index, word in enumerate(words) if not index or "\n" in word.word]
    return [words[first:stop] for first, stop in itertools.pairwise([*starts, len(words)])]


def _width(line: Sequence[Word]) -> int:
    return width(" ".join("".join(word.word for word in line).split()))


def _within_the_width(line: list[Word]) -> list[Word]:
    """A long line is still one cue, on two lines."""
    if _width(line) <= LINE_WIDTH or not line[1:]:
        return line
    _, _, cut = min(
        (max(_width(line[:n]), _width(line[n:]), LINE_WIDTH), cost + abs(2 * n - len(line)), n)
        for n, cost in enumerate(break_costs(line), 1)
    )
    return [*line[:cut], replace(line[cut], word="\n" + line[cut].word.lstrip()), *line[cut + 1 :]]
