"""The annotate stage: from a model's times within a chunk to tidy times within the recording."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment, Word
from mlx_speech.pipeline.invented import BRISK_RATE
from mlx_speech.pipeline.work import Reading, Recording, Task
from mlx_speech.text.sentences import ends_clause, ends_sentence
from mlx_speech.text.timeline import Timed, retimed

_SHORTEST_LEAD_SECONDS = 1.0
_CLEAR_SHARE = 0.85  # Of the segment's highest probability of speech.
_LONG_PAUSE_SECONDS = 0.7
_LAST_SYLLABLE_SECONDS = 0.5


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
    placed = segment.words if segment.timed_tokens else _beside_pauses(segment.words, chunk)
    words = tuple(
        _without_quiet_edges(_without_voiceless_edges(word, word.word, chunk), chunk)
        for word in placed
    )
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)


def _beside_pauses(words: Sequence[Word], chunk: Chunk) -> list[Word]:
    """Time warping gives every frame to some word. One that spans a pause keeps a side of it."""
    placed = list(words)
    for first, stop in runs(~chunk.voice):
        begins, ends = first / FRAMES_PER_SECOND, stop / FRAMES_PER_SECOND
        if ends - begins < _LONG_PAUSE_SECONDS:
            continue
        if placed[1:] and placed[1].end > ends and _took_a_tail(placed[0], begins, chunk):
            middle = max(placed[1].start, ends + (placed[1].end - ends) / 4)
            placed[:2] = (
                replace(placed[0], start=ends, end=middle),
                replace(placed[1], start=middle),
            )
        for index, word in enumerate(placed):
            if word.start < begins and ends < word.end:
                behind = word.end - ends >= begins - word.start
                placed[index] = replace(word, start=ends) if behind else replace(word, end=begins)
    return placed


def _took_a_tail(opening: Word, pause: float, chunk: Chunk) -> bool:
    """Whether a segment's first word begins on the end of the speech before it."""
    begins = min(opening.start, pause)
    before = chunk.voice[chunk.frames(begins - 0.3, begins)]
    return (
        abs(pause - opening.start) < _LAST_SYLLABLE_SECONDS
        and pause < opening.end
        and bool(len(before) and before.all())
        and not (ends_clause(opening.word) or ends_sentence(opening.word))
    )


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
    roomy = len(text.encode()) <= BRISK_RATE * (end - start)
    return replace(span, start=start, end=end) if roomy else span


def _without_quiet_edges(span: Timed, chunk: Chunk) -> Timed:
    frames = chunk.frames(span.start, span.end)
    heard = (frames.start + np.flatnonzero(chunk.activity.sound[frames])).tolist()
    if not heard:
        return span
    start, end = heard[0] / FRAMES_PER_SECOND, (heard[-1] + 1) / FRAMES_PER_SECOND
    return replace(span, start=max(span.start, start), end=min(span.end, end))
