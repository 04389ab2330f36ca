"""The judge stage: drop what was not said, and take a second look at what is missing."""

import math
from collections.abc import Sequence
from dataclasses import replace

from mlx_speech.models.protocols import Excerpt
from mlx_speech.pipeline import detect, missing, said
from mlx_speech.pipeline.decode import as_given, decode, prepared
from mlx_speech.pipeline.missing import SecondLook
from mlx_speech.pipeline.work import Reading, Task
from mlx_speech.text import timeline

_LOOKS = 2  # A part that is decoded again can lose speech in its turn.


def judge(readings: Sequence[Reading], looks: int = _LOOKS) -> list[Reading]:
    """In order. `looks` is how often a chunk may be decoded again."""
    firsts = [
        said.believed(each) if each.task.recording.detector else each
        for each in _with_witness(readings)
    ]
    plans = [
        missing.second_look(first, last=looks == 1)
        if looks and not _was_cut_short(reading)
        else SecondLook(first.segments)
        for first, reading in zip(firsts, readings, strict=True)
    ]
    tasks = {
        replace(first.task, chunk=part, language=first.language): plan.untouched
        for first, plan in zip(firsts, plans, strict=True)
        for part in plan.parts
    }

    def frame(task: Task) -> list[Excerpt]:
        return as_given(task) if tasks[task] else prepared(task)

    again = iter(judge(decode(list(tasks), frame), looks - 1) if tasks else ())
    return [
        _better(first, _joined(first, plan, [next(again) for _ in plan.parts]))
        for first, plan in zip(firsts, plans, strict=True)
    ]


def _with_witness(readings: Sequence[Reading]) -> list[Reading]:
    """The detector hears a chunk unless the model has read it with confidence from end to end."""
    doubted = (
        (each.task.recording, each.task.chunk)
        for each in readings
        if not each.task.chunk.marks
        and not (each.segments and said.needs_no_witness(each) and not missing.holes(each))
    )
    marks = detect.marked(doubted)
    return [
        replace(each, task=replace(each.task, chunk=marks.get(each.task.chunk, each.task.chunk)))
        for each in readings
    ]


def _was_cut_short(reading: Reading) -> bool:
    """Text that ran into the caller's limit is not lost. Two closing timestamps have no segment."""
    tokens = sum(len(segment.tokens) for segment in reading.segments)
    return tokens + 2 >= (reading.task.options.max_tokens or math.inf)


def _joined(first: Reading, plan: SecondLook, parts: list[Reading]) -> Reading:
    segments = [*plan.kept] + [
        replace(
            timeline.shifted(segment, part.task.chunk.start - first.task.chunk.start),
            language=first.segments[0].language if first.segments else segment.language,
        )
        for part in parts
        for segment in part.segments
    ]
    return replace(first, segments=sorted(segments, key=lambda segment: segment.start))


def _better(first: Reading, second: Reading) -> Reading:
    if second.segments and missing.goes_in_circles(first.text):
        # A model is sure of what it copies, so where both repeat, its sureness tells nothing.
        shorter = missing.goes_in_circles(second.text) and len(second.text) <= len(first.text)
        return first if shorter else second
    return max(first, second, key=_likely_right)


def _likely_right(reading: Reading) -> float:
    """Bytes of text, each weighed by its probability: a longer guess loses to a surer reading."""
    return sum(len(each.text.encode()) * math.exp(each.avg_logprob) for each in reading.segments)
