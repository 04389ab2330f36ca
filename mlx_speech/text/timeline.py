"""Cutting and moving a segment together with its words and tokens."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from mlx_speech.core.results import Segment, Token, Word
from mlx_speech.text.sentences import ends_sentence

_SEGMENT_PAUSE_SECONDS, _LONGEST_SEGMENT_SECONDS = 1.5, 30.0
Timed = TypeVar("Timed", Segment, Word, Token)


def retimed(segment: Segment, clock: Callable[[float], float]) -> Segment:
    def moved(span: Timed) -> tuple[float, float]:
        return clock(span.start), clock(max(span.start, span.end))

    # `replace` takes five times as long as a constructor, and this runs for every token.
    words = tuple(Word(w.word, *moved(w), w.probability, w.speaker, w.heard) for w in segment.words)
    tokens = tuple(Token(t.id, t.text, *moved(t), t.probability) for t in segment.timed_tokens)
    start, end = moved(segment)
    return replace(segment, start=start, end=end, words=words, timed_tokens=tokens)


def shifted(segment: Segment, seconds: float) -> Segment:
    """Later by so much, and never before 0."""
    return retimed(segment, lambda time: max(0, time + seconds)) if seconds else segment


def words_from(offset: float, words: Sequence[Word]) -> tuple[Word, ...]:
    """The words as they are timed in a longer whole, where they begin `offset` seconds in."""
    return tuple(
        replace(word, start=round(word.start + offset, 3), end=round(word.end + offset, 3))
        for word in words
    )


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
        token_logprobs=tuple(math.log(token.probability + 1e-30) for token in tokens),
        timed_tokens=tokens,
        avg_logprob=statistics.fmean(
            math.log(each.probability + 1e-30) for each in tokens or words
        ),
    )


def segment_of(words: Sequence[Word]) -> Segment:
    return Segment(
        start=words[0].start,
        end=words[-1].end,
        text="".join(word.word for word in words),
        words=tuple(words),
        avg_logprob=statistics.fmean(math.log(max(word.probability, 1e-4)) for word in words),
        speaker=words[0].speaker,
    )


def sentences_of(words: Sequence[Word]) -> list[Segment]:
    """A segment for each sentence. Unpunctuated text is cut at its pauses."""
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _opens_segment(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return [replace(segment_of(group), id=index) for index, group in enumerate(groups)]


def _opens_segment(before: list[Word], word: Word) -> bool:
    pause, length = word.start - before[-1].end, word.end - before[0].start
    # The longer a segment has run, the shorter the pause that ends it.
    needed = _SEGMENT_PAUSE_SECONDS * (1 - length / _LONGEST_SEGMENT_SECONDS)
    closes = ends_sentence(before[-1].word) and not word.word.lstrip()[:1].islower()
    return closes or pause >= needed or word.speaker != before[-1].speaker


def in_order_of_speech(segments: Sequence[Segment]) -> list[int]:
    """The indices of those that have text.

    ASS lists its lines in any order, and draws one again on another layer for an effect.
    """
    indices = [index for index, segment in enumerate(segments) if segment.text.strip()]
    if not any(each.style and each.style.format == "ass" for each in segments):
        return indices
    once = {(s.start, s.end, *s.text.split()): i for i in indices[::-1] for s in [segments[i]]}
    return sorted(once.values(), key=lambda index: (segments[index].start, index))
