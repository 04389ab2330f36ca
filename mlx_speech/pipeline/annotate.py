"""The annotate stage: from a model's times within a chunk to tidy times within the recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment, Token, Word
from mlx_speech.pipeline.work import Reading, Recording

Timed = TypeVar("Timed", Segment, Word, Token)


def annotate(readings: Sequence[Reading]) -> dict[Recording, list[Segment]]:
    """Each recording's segments, in order. One that has none maps to an empty list."""
    found: dict[Recording, list[Segment]] = defaultdict(list)
    for reading in readings:
        task = reading.task
        for segment in reading.segments:
            fitted = segment if task.options.single_pass else _fit_to_sound(segment, task.chunk)
            found[task.recording].append(_in_recording(fitted, task.chunk))
    return found


def _fit_to_sound(segment: Segment, chunk: Chunk) -> Segment:
    """Models stretch words over the pauses beside them. Take those off, and follow the words."""
    if not segment.words:
        return _without_quiet_edges(segment, chunk)
    words = tuple(_without_quiet_edges(word, chunk) for word in segment.words)
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)


def _without_quiet_edges(span: Timed, chunk: Chunk) -> Timed:
    frames = chunk.frames(span.start, span.end)
    heard = (frames.start + np.flatnonzero(chunk.activity.sound[frames])).tolist()
    if not heard:
        return span
    start, end = heard[0] / FRAMES_PER_SECOND, (heard[-1] + 1) / FRAMES_PER_SECOND
    return replace(span, start=max(span.start, start), end=min(span.end, end))


def _in_recording(segment: Segment, chunk: Chunk) -> Segment:
    """Count times from the start of the recording, to the millisecond and inside the chunk."""

    def moved(span: Timed) -> Timed:
        start, end = (round(chunk.start + min(t, chunk.seconds), 3) for t in (span.start, span.end))
        return replace(span, start=start, end=max(start, end))

    return replace(
        moved(segment),
        words=tuple(map(moved, segment.words)),
        timed_tokens=tuple(map(moved, segment.timed_tokens)),
    )
