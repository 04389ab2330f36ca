"""The guard: a reading stands unless it trips a trigger, and then gets one second reading."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import fresh_share, without_repeats
from mlx_speech.pipeline import detect, triggers
from mlx_speech.pipeline.decode import decode
from mlx_speech.pipeline.triggers import FASTEST_RATE, TIMING_SLACK
from mlx_speech.pipeline.work import Reading
from mlx_speech.text import timeline

_PAUSE_DEPTH_DB = 15  # Below the voice. A shallower dip may be inside a word.


class Plan(NamedTuple):
    """The segments that stand, and the audio to read again in place of the rest."""

    kept: Sequence[Segment]
    parts: Sequence[Chunk] = ()
    same_language: bool = True


def guard(readings: Sequence[Reading]) -> list[Reading]:
    witnessed = _with_witness(readings)
    firsts = list(map(_believed, witnessed))
    plans = list(map(_plan, witnessed, firsts))
    tasks = [
        replace(first.task, chunk=part, language=first.language, again=True)
        if plan.same_language
        else replace(first.task, chunk=part, tally=first.task.tally.plus([first.vote]), again=True)
        for first, plan in zip(firsts, plans, strict=True)
        for part in plan.parts
    ]
    again = iter(without_the_unsaid(decode(tasks)))
    return [
        _better(first, _joined(first, plan, [next(again) for _ in plan.parts]))
        if plan.parts
        else first
        for first, plan in zip(firsts, plans, strict=True)
    ]


def without_the_unsaid(readings: Sequence[Reading]) -> list[Reading]:
    return list(map(_believed, _with_witness(readings)))


def _with_witness(readings: Sequence[Reading]) -> list[Reading]:
    doubted = (each.task for each in readings if not triggers.needs_no_witness(each))
    marks = detect.marked((task.recording, task.chunk) for task in doubted)
    return [
        replace(each, task=replace(each.task, chunk=marks.get(each.task.chunk, each.task.chunk)))
        for each in readings
    ]


def _believed(reading: Reading) -> Reading:
    if not reading.task.recording.detector:
        return reading
    said = [
        without_repeats(s) if len(s.text.encode()) > FASTEST_RATE * (s.end - s.start + 1) else s
        for s in triggers.voiced(reading)
    ]
    return replace(reading, segments=said)


def _plan(written: Reading, reading: Reading) -> Plan:
    """written: with the text that was not believed."""
    chunk, limit = reading.task.chunk, reading.task.options.max_tokens or math.inf
    # What ran into the caller's limit is not lost. Two closing timestamps have no segment.
    if sum(len(each.tokens) for each in written.segments) + 2 >= limit:
        return Plan(reading.segments)
    if not reading.segments:
        # Text that was read properly and not believed gets no second chance to pass.
        unread = not (written.segments and written.ended)
        return Plan([], _anew(chunk) if unread and chunk.marks and chunk.clear_voice.any() else ())
    if reading.changes:
        return Plan([], chunk.split(round(t * SAMPLE_RATE) for t in reading.changes), False)
    if not reading.ended:
        return Plan([], _anew(chunk))
    if triggers.loops(reading):  # Of a real repetition, a model can count only a few turns.
        return Plan([], [part for half in _anew(chunk, 7) for part in _anew(half, 7)])
    holes = triggers.holes(reading) if chunk.marks else []
    return _around(holes, reading) if holes else Plan(reading.segments)


def _anew(chunk: Chunk, shortest_to_halve: float = 10) -> list[Chunk]:
    """Trimmed, and without context. A slow speaker is read worse in halves."""
    frames, alone = len(chunk.speech), replace(chunk, surroundings=None)
    halves = chunk.seconds >= shortest_to_halve
    return alone.split([chunk.quietest(slice(frames // 3, 2 * frames // 3))] if halves else [])


def _around(holes: Sequence[tuple[int, int]], reading: Reading) -> Plan:
    """Each hole is read again between the nearest edges of text at which no word can be cut."""
    chunk, segments = replace(reading.task.chunk, surroundings=None), reading.segments
    exact = reading.task.recognizer.traits.times_tokens
    times = [pair for each in segments for pair in ((each.start, int), (each.end, math.ceil))]
    inner = (out(t * FRAMES_PER_SECOND) if exact else _pause_near(t, chunk) for t, out in times)
    edges = [0, *filter(None, inner), len(chunk.speech)]
    spans: list[tuple[int, int]] = []
    for first, stop in holes:
        first = max(edge for edge in edges if edge <= first)
        stop = min(edge for edge in edges if edge >= stop)
        spans.append((spans.pop()[0] if spans and spans[-1][1] > first else first, stop))
    if spans == [(0, len(chunk.speech))]:
        return Plan([], _anew(chunk))
    kept = [
        each
        for each in segments
        if not any(a <= (each.start + each.end) / 2 * FRAMES_PER_SECOND < b for a, b in spans)
    ]
    return Plan(kept, [p for a, b in spans for p in chunk.part(a * FRAME, b * FRAME).split([])])


def _pause_near(time: float, chunk: Chunk) -> int | None:
    near, level = chunk.frames(time - TIMING_SLACK, time + TIMING_SLACK), chunk.activity.level
    frame = chunk.quietest(near) // FRAME
    return frame if level[frame] <= np.median(level[chunk.clear_voice]) - _PAUSE_DEPTH_DB else None


def _joined(first: Reading, plan: Plan, parts: list[Reading]) -> Reading:
    segments = [
        timeline.shifted(segment, part.task.chunk.start - first.task.chunk.start)
        for part in parts
        for segment in part.segments
    ]
    if first.segments and plan.same_language:  # `auto` has labelled only the first reading.
        segments = [replace(each, language=first.segments[0].language) for each in segments]
    segments += plan.kept
    segments.sort(key=lambda segment: segment.start)
    return replace(first, segments=segments, ended=all(part.ended for part in parts))


def _better(first: Reading, second: Reading) -> Reading:
    """By its bytes of letters, each weighed by the model's probability for it.

    A model is sure of what it copies, so repeats count only if both readings have them, and its
    probabilities then tell nothing.
    """
    both_repeat = all(each.ended and triggers.loops(each) for each in (first, second))

    def merit(reading: Reading) -> float:
        sizes = [len("".join(filter(str.isalnum, s.text)).encode()) for s in reading.segments]
        weighed = np.dot(sizes, np.exp([segment.avg_logprob for segment in reading.segments]))
        return sum(sizes) if both_repeat else fresh_share(reading.text) * float(weighed)

    return max(first, second, key=merit)
