"""The repair stage: drop what was invented, and take a second look at what was lost."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.pipeline import invented, lost
from mlx_speech.pipeline.decode import decode
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.work import Reading

_LOOKS = 2
_WORTHWHILE_BYTES = 4
_CLOSING_TOKENS = 2  # Timestamps after the last text belong to no segment.


class _Plan(NamedTuple):
    """The segments that stand, and the audio to decode again in place of the rest."""

    kept: list[Segment]
    parts: list[Chunk]
    alone: bool = False
    """What a model skipped in company, it must hear with no context."""


def repair(readings: Sequence[Reading], *, redo: bool = True) -> list[Reading]:
    """Readings that cover the same audio, in order. Without `redo`, nothing is decoded again."""
    repaired = _repaired(readings, [False] * len(readings), _LOOKS if redo else 0)
    return [each for parts in repaired for each in parts]


def _repaired(
    readings: Sequence[Reading], amid_speech: Sequence[bool], looks: int
) -> list[list[Reading]]:
    """For each reading, those that take its place."""
    firsts = list(map(_believable, readings, amid_speech))
    plans = [
        _plan(first, 0 if _was_cut_short(reading) else looks)
        for first, reading in zip(firsts, readings, strict=True)
    ]
    tasks, company = [], []
    for first, plan in zip(firsts, plans, strict=True):
        vote = LanguageVote(first.language, settled=True)
        tasks += [replace(first.task, chunk=c, vote=vote, alone=plan.alone) for c in plan.parts]
        company += [bool(first.segments)] * len(plan.parts)
    redone = iter(_repaired(decode(tasks), company, looks - 1) if tasks else ())
    results = []
    for first, (kept, parts, _) in zip(firsts, plans, strict=True):
        second = [replace(first, segments=[segment]) for segment in kept]
        second += [each for _ in parts for each in next(redone) if each.segments]
        second.sort(key=lambda each: each.task.chunk.start + each.segments[0].start)
        results.append(second if parts and _is_better(second, first) else [first])
    return results


def _believable(reading: Reading, amid_speech: bool) -> Reading:
    task = reading.task
    if not task.options.detects_voice:
        return reading
    sure, prompt = task.recognizer.traits.sure_confidence, task.options.prompt
    kept = invented.believable(reading.segments, task.chunk, sure, prompt, amid_speech=amid_speech)
    return replace(reading, segments=kept)


def _was_cut_short(reading: Reading) -> bool:
    """Text that ran into the caller's limit is not lost speech."""
    limit = reading.task.options.max_tokens or math.inf
    return sum(len(segment.tokens) for segment in reading.segments) + _CLOSING_TOKENS >= limit


def _plan(reading: Reading, looks: int) -> _Plan:
    segments, chunk, options = reading.segments, reading.task.chunk, reading.task.options
    # With no detector, nothing says that a stretch without text held speech.
    if not looks or options.single_pass or not (chunk.marks or lost.repeats_itself(segments)):
        return _Plan(segments, [])
    if segments and all(segment.timed_tokens for segment in segments):
        if parts := lost.skipped_stretches(segments, chunk):
            return _Plan(segments, parts, alone=True)
    else:
        # From an earlier pause the text may stop short again, so the last look cuts at the gap.
        count, rest = lost.unheard_ending(segments, chunk, step_back=looks > 1)
        if rest:
            return _Plan(segments[:count], rest)
    return _Plan([], lost.parts_to_redo(segments, chunk), alone=not segments)


def _is_better(parts: list[Reading], first: Reading) -> bool:
    second = [segment for part in parts for segment in part.segments]
    if not first.segments or lost.repeats_itself(first.segments):
        return bool(second)
    if second and lost.says_a_sentence_twice(first.segments) > lost.says_a_sentence_twice(second):
        return True
    return _likely_right(second) >= _likely_right(first.segments) + _WORTHWHILE_BYTES


def _likely_right(segments: list[Segment]) -> float:
    """Bytes of text, each weighed by its probability: a longer guess loses to a surer reading."""
    return sum(invented.text_size([each]) * math.exp(each.avg_logprob) for each in segments)
