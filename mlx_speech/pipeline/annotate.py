"""The annotate stage: from a model's times within a chunk to tidy times within the recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.pipeline.work import Reading, Recording, Task
from mlx_speech.text.timeline import Timed, retimed

_SHORTEST_LEAD_SECONDS = 1.0
_CLEAR_SHARE = 0.85  # Of the segment's highest probability of speech.
_BRISK_RATE = 25  # Bytes of text a second.


def annotate(readings: Sequence[Reading]) -> dict[Recording, list[Segment]]:
    """Each recording's segments, in order. One that has none maps to an empty list."""
    found: dict[Recording, list[Segment]] = defaultdict(list)
    for reading in readings:
        found[reading.task.recording] += (
            _finished(each, reading.task) for each in reading.segments
        )
    return found


def channel_label(chunk: Chunk) -> str:
    return f"CHANNEL_{(chunk.channel or 0) + 1}"


def _finished(segment: Segment, task: Task) -> Segment:
    """Timed from the start of the recording, to the millisecond and inside the chunk."""
    chunk, options = task.chunk, task.options
    words = segment.words if options.word_timestamps else ()
    segment = replace(segment, words=words, language=segment.language or task.label)
    if chunk.channel is not None:
        segment = replace(segment, speaker=channel_label(chunk))
    if not options.single_pass:
        segment = _fit_to_speech(segment, chunk)
    return retimed(segment, lambda time: round(chunk.start + min(time, chunk.seconds), 3))


def _fit_to_speech(segment: Segment, chunk: Chunk) -> Segment:
    """Models stretch text over the pauses and music beside it. Take those off."""
    if not segment.words:
        return _without_quiet_edges(_without_voiceless_edges(segment, segment.text, chunk), chunk)
    words = tuple(
        _without_quiet_edges(_without_voiceless_edges(word, word.word, chunk), chunk)
        for word in segment.words
    )
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)


def _without_voiceless_edges(span: Timed, text: str, chunk: Chunk) -> Timed:
    """Only long edges go, and only if what is left gives time to say the text."""
    frames = chunk.frames(span.start, span.end)
    speech = chunk.speech[frames]
    clear = _CLEAR_SHARE * speech.max(initial=0)
    voiced = [(a, b) for a, b in runs(speech >= 0.5) if speech[a:b].max() >= clear]
    if not voiced or (isinstance(span, Segment) and span.timed_tokens):
        return span
    start, end = (
        (frames.start + edge) / FRAMES_PER_SECOND for edge in (voiced[0][0], voiced[-1][1])
    )
    start = start if start - span.start >= _SHORTEST_LEAD_SECONDS else span.start
    end = end if span.end - end >= _SHORTEST_LEAD_SECONDS else span.end
    roomy = len(text.encode()) <= _BRISK_RATE * (end - start)
    return replace(span, start=start, end=end) if roomy else span


def _without_quiet_edges(span: Timed, chunk: Chunk) -> Timed:
    frames = chunk.frames(span.start, span.end)
    heard = (frames.start + np.flatnonzero(chunk.activity.sound[frames])).tolist()
    if not heard:
        return span
    start, end = heard[0] / FRAMES_PER_SECOND, (heard[-1] + 1) / FRAMES_PER_SECOND
    return replace(span, start=max(span.start, start), end=min(span.end, end))
