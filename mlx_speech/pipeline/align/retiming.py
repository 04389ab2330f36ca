"""New times for the segments of a transcript or a subtitle file, which keep all else."""

import bisect
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from mlx_speech.core.results import Segment, Word
from mlx_speech.text.phrases import reading_seconds
from mlx_speech.text.timeline import in_order_of_speech, segment_of
from mlx_speech.text.words import spelling, spread, timed_words

_BRIEFEST_SECONDS = 0.2


def retimed(given: Sequence[Segment], groups: list[list[Word]], duration: float) -> list[Segment]:
    """groups: the timed words of the segments, in their order of speech."""
    order = in_order_of_speech(given)
    found = dict(zip(order, as_heard([given[i] for i in order], groups, duration), strict=True))
    heard = [index for index in order if _is_heard(found[index].words)]
    twins = {_span(given[index]): found[index] for index in heard}
    together = _with_shared_times([found[index] for index in heard])
    by_start = {given[i].start: (given[i], new) for i, new in zip(heard, together, strict=True)}
    pairs = [by_start[start] for start in sorted(by_start)]
    for index, old in enumerate(given):
        new = found.get(index)
        if not old.cue or (new and (_is_heard(new.words) or old.end == old.start)):
            continue
        # A sign or a sound's description is not said. It moves with the cues around it.
        twin = twins.get(_span(old))
        start, end = _span(twin) if twin else _followed(old, pairs)
        words = new.words if new else timed_words([old])
        spans = spread([word.word for word in words], start, end)
        moved = (replace(w, start=a, end=b) for w, (a, b) in zip(words, spans, strict=True))
        found[index] = replace(new or old, start=start, end=end, words=tuple(moved))
    return list(_with_shared_times([found[index] for index in sorted(found)]))


def as_heard(given: list[Segment], groups: list[list[Word]], duration: float) -> Iterator[Segment]:
    limits = [duration]
    for group in reversed(groups[1:]):
        limits.append(group[0].start if _is_heard(group) else limits[-1])
    for old, (first, *rest), limit in zip(given, groups, reversed(limits), strict=True):
        words = [replace(first, word=" " + first.word.lstrip()), *rest]
        new = segment_of([replace(word, speaker=old.speaker) for word in words])
        read = round(min(new.start + reading_seconds(new.text), limit), 3) if old.cue else 0
        end = max(new.end, read)
        yield replace(new, end=end, cue=old.cue, style=old.style, paragraph=old.paragraph)


def _span(segment: Segment) -> tuple[float, float]:
    return segment.start, segment.end


def _is_heard(words: Sequence[Word]) -> bool:
    return any(word.heard and spelling(word.word) for word in words)


def _followed(cue: Segment, pairs: list[tuple[Segment, Segment]]) -> tuple[float, float]:
    """pairs: each cue that was heard, as it was and as it is, in order."""
    index = bisect.bisect(pairs, cue.start, key=lambda pair: pair[0].start)
    (a, new_a), (b, new_b) = pairs[max(0, index - 1)], pairs[min(index, len(pairs) - 1)]
    pace = (new_b.start - new_a.start) / (b.start - a.start) if b.start > a.start else 1
    start = max(0, new_a.start + (cue.start - a.start) * pace)
    # It overlaps no neighbour that it did not, unless that would leave it no time.
    low, high = new_a.end * (a.end <= cue.start), new_b.start if cue.end <= b.start else math.inf
    if high - low < _BRIEFEST_SECONDS:
        low, high = 0, math.inf
    start = max(low, min(start, high - (cue.end - cue.start)))
    return round(start, 3), round(min(start + cue.end - cue.start, high), 3)


def _with_shared_times(segments: list[Segment]) -> Iterator[Segment]:
    """The voices of one cue show together."""
    cue_numbers = itertools.accumulate(not (s.style and s.style.joined) for s in segments)
    for _, run in itertools.groupby(zip(cue_numbers, segments, strict=True), lambda pair: pair[0]):
        voices = [segment for _, segment in run]
        start, end = min(each.start for each in voices), max(each.end for each in voices)
        yield from (replace(each, start=start, end=end) for each in voices)
