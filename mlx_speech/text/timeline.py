"""Cutting and moving a segment together with its words and tokens."""

import itertools
import math
import statistics
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from mlx_speech.core.results import Segment, Token, Word

Timed = TypeVar("Timed", Segment, Word, Token)


def retimed(segment: Segment, clock: Callable[[float], float]) -> Segment:
    def moved(span: Timed) -> Timed:
        return replace(span, start=clock(span.start), end=clock(max(span.start, span.end)))

    words, tokens = tuple(map(moved, segment.words)), tuple(map(moved, segment.timed_tokens))
    return replace(moved(segment), words=words, timed_tokens=tokens)


def cropped(segment: Segment, start: float, end: float) -> Segment | None:
    """The words whose middles lie from `start` up to `end`, with their tokens. None if none do."""
    inside = [i for i, w in enumerate(segment.words) if start <= (w.start + w.end) / 2 < end]
    return sliced(segment, inside[0], inside[-1] + 1) if inside else None


def sliced(segment: Segment, first_word: int, stop_word: int) -> Segment:
    """These of its words. A part keeps no token that has no time."""
    words = segment.words[first_word:stop_word]
    if len(words) == len(segment.words):
        return segment
    text = "".join(word.word for word in words)
    first = sum(len(word.word) for word in segment.words[:first_word])
    ends = itertools.accumulate(len(token.text) for token in segment.timed_tokens)
    pairs = zip(segment.timed_tokens, ends, strict=True)
    tokens = tuple(token for token, stop in pairs if first < stop <= first + len(text))
    return replace(
        segment,
        start=words[0].start,
        end=words[-1].end,
        text=text,
        words=words,
        tokens=tuple(token.id for token in tokens),
        timed_tokens=tokens,
        avg_logprob=statistics.fmean(
            math.log(each.probability + 1e-30) for each in tokens or words
        ),
    )
