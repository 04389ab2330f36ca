"""The repair stage: drop what was invented, and take a second look at what the checks doubt."""

from collections.abc import Sequence
from dataclasses import replace

from mlx_speech.audio.chunks import Chunk
from mlx_speech.pipeline import checks
from mlx_speech.pipeline.decode import decode
from mlx_speech.pipeline.language import LanguageVote
from mlx_speech.pipeline.work import Reading

_LOOKS = 2
_WORTHWHILE_BYTES = 6


def repair(readings: Sequence[Reading], *, redo: bool = True) -> list[Reading]:
    """Readings that cover the same audio, in order. Without `redo`, nothing is decoded again."""
    return [each for parts in _repaired(readings, _LOOKS if redo else 0) for each in parts]


def _repaired(readings: Sequence[Reading], looks: int) -> list[list[Reading]]:
    """For each reading, those that take its place."""
    firsts = [_believable(reading) for reading in readings]
    plans = [_second_look(reading, looks) for reading in firsts]
    tasks = [
        replace(first.task, chunk=part, vote=LanguageVote(first.language, settled=True))
        for first, (_, parts) in zip(firsts, plans, strict=True)
        for part in parts
    ]
    redone = iter(_repaired(decode(tasks), looks - 1) if tasks else ())
    results = []
    for first, (count, parts) in zip(firsts, plans, strict=True):
        second = [replace(first, segments=first.segments[:count])]
        second += [each for _ in parts for each in next(redone)]
        results.append(second if parts and _is_better(second, first) else [first])
    return results


def _believable(reading: Reading) -> Reading:
    if reading.task.options.single_pass:
        return reading
    return replace(reading, segments=checks.believable(reading.segments, reading.task.chunk))


def _second_look(reading: Reading, looks: int) -> tuple[int, list[Chunk]]:
    """How many segments stand, and the audio to decode again in place of the others."""
    segments, chunk, options = reading.segments, reading.task.chunk, reading.task.options
    # Text that the caller has cut short is not lost speech.
    if not looks or options.single_pass or options.max_tokens:
        return 0, []
    # Heard from an earlier pause, the text may stop short again, so the last look cuts at the gap.
    count, rest = checks.unheard_ending(segments, chunk, step_back=looks > 1)
    return (count, rest) if rest else (0, checks.parts_to_redo(segments, chunk))


def _is_better(parts: list[Reading], first: Reading) -> bool:
    second = [segment for part in parts for segment in part.segments]
    if not first.segments or checks.repeats_itself(first.segments):
        return bool(second)
    return checks.text_size(second) >= checks.text_size(first.segments) + _WORTHWHILE_BYTES
