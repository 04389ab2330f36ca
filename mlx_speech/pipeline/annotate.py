"""The last stages: tidy times and spelling, and each segment in its place in the recording."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import at_speaking_level
from mlx_speech.core.results import Segment, Word
from mlx_speech.pipeline.triggers import TIMING_SLACK
from mlx_speech.pipeline.work import Reading
from mlx_speech.text import chinese
from mlx_speech.text.sentences import ends_clause, ends_sentence
from mlx_speech.text.timeline import Timed, retimed

_LONG_PAUSE_SECONDS = 0.7  # Longer than any silence inside a word.
_BRISK_RATE = 25  # UTF-8 bytes of text a second, which vary less between scripts than letters do.


def time_words(readings: Sequence[Reading]) -> list[Reading]:
    """The times are borrowed, and the confidence stays the recogniser's own."""
    return [replace(each, segments=list(_with_words(each))) for each in readings]


def _with_words(reading: Reading) -> Iterator[Segment]:
    timer, chunk, segments = reading.task.recording.timer, reading.task.chunk, reading.segments
    if not (timer and segments):
        yield from segments
        return
    clip = at_speaking_level(chunk.samples, chunk.voice)
    for segment in timer.time_words(clip, segments, reading.language):
        sure = math.exp(min(0, segment.avg_logprob))
        yield replace(segment, words=tuple(replace(w, probability=sure) for w in segment.words))


def fit_to_speech(readings: Sequence[Reading]) -> list[Reading]:
    """Models stretch text over the pauses and music beside it. Take those off."""
    return [replace(each, segments=[_fitted(s, each) for s in each.segments]) for each in readings]


def respell(readings: Sequence[Reading]) -> list[Reading]:
    """Models change between Chinese scripts from one chunk to the next."""
    return [
        replace(each, segments=[chinese.respelled(s, each.task.options) for s in each.segments])
        for each in readings
    ]


def place(readings: Sequence[Reading]) -> list[Reading]:
    """Timed from the start of the recording, to the millisecond and inside the chunk."""
    return [replace(each, segments=[_placed(s, each) for s in each.segments]) for each in readings]


def channel_label(chunk: Chunk) -> str:
    return f"CHANNEL_{(chunk.channel or 0) + 1}"


def _placed(segment: Segment, reading: Reading) -> Segment:
    chunk = reading.task.chunk
    segment = replace(
        segment,
        words=segment.words if reading.task.options.word_timestamps else (),
        speaker=None if chunk.channel is None else channel_label(chunk),
    )
    return retimed(segment, lambda time: round(chunk.start + min(time, chunk.seconds), 3))


def _fitted(segment: Segment, reading: Reading) -> Segment:
    chunk, exact = reading.task.chunk, reading.task.recognizer.traits.times_tokens
    if not (segment.words and reading.task.options.word_timestamps):
        return _on_sound(segment if exact else _on_voice(segment, segment.text, chunk), chunk)
    placed = segment.words if exact else _beside_pauses(segment.words, chunk)
    words = tuple(_on_sound(_on_voice(word, word.word, chunk), chunk) for word in placed)
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)


def _beside_pauses(words: Sequence[Word], chunk: Chunk) -> list[Word]:
    """Time warping gives every frame to some word. One that spans a pause keeps a side of it."""
    placed = list(words)
    for begins, ends in np.divide(runs(~chunk.voice), FRAMES_PER_SECOND).tolist():
        if ends - begins < _LONG_PAUSE_SECONDS:
            continue
        if placed[1:] and placed[1].end > ends and _opens_too_early(placed[0], begins, chunk):
            middle = max(placed[1].start, ends + (placed[1].end - ends) / 4)
            placed[0] = replace(placed[0], start=ends, end=middle)
            placed[1] = replace(placed[1], start=middle)
        for index, word in enumerate(placed):
            if word.start < begins and ends < word.end:
                behind = word.end - ends >= begins - word.start
                placed[index] = replace(word, start=ends) if behind else replace(word, end=begins)
    return placed


def _opens_too_early(opening: Word, pause: float, chunk: Chunk) -> bool:
    """Whether a segment's first word was timed on the last syllable of the speech before it."""
    begins = min(opening.start, pause)
    before = chunk.voice[chunk.frames(begins - TIMING_SLACK, begins)]
    return (
        abs(pause - opening.start) < _LONG_PAUSE_SECONDS
        and pause < opening.end
        and bool(len(before) and before.all())
        and not (ends_clause(opening.word) or ends_sentence(opening.word))
    )


def _on_voice(span: Timed, text: str, chunk: Chunk) -> Timed:
    """Only long voiceless edges go, and only if what is left gives time to say the text."""
    frames = chunk.frames(span.start, span.end)
    clear = chunk.clear_voice[frames]
    voiced = [(a, b) for a, b in runs(chunk.speech[frames] >= 0.5) if clear[a:b].any()]
    if not voiced:
        return span
    start, end = ((frames.start + at) / FRAMES_PER_SECOND for at in (voiced[0][0], voiced[-1][1]))
    start = start if start - span.start >= _LONG_PAUSE_SECONDS else span.start
    end = end if span.end - end >= _LONG_PAUSE_SECONDS else span.end
    roomy = len(text.encode()) <= _BRISK_RATE * (end - start)
    return replace(span, start=start, end=end) if roomy else span


def _on_sound(span: Timed, chunk: Chunk) -> Timed:
    frames = chunk.frames(span.start, span.end)
    heard = (frames.start + np.flatnonzero(chunk.activity.sound[frames])).tolist()
    if not heard:
        return span
    start, end = heard[0] / FRAMES_PER_SECOND, (heard[-1] + 1) / FRAMES_PER_SECOND
    return replace(span, start=max(span.start, start), end=min(span.end, end))
