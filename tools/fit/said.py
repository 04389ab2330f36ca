"""Was it said? A segment was if it lies in speech, whether or not its words are right."""

from collections.abc import Iterable

from mlx_speech.pipeline import said
from mlx_speech.pipeline.work import Reading
from tools.fit.clips import Clip
from tools.fit.logistic import Example


def examples(readings: Iterable[tuple[Clip, Reading]]) -> list[Example]:
    # A loop counts once, or a few of them would outweigh all the other sounds.
    found = {
        (index, segment.text): (features, segment.start + said.TIMING_SLACK < speech_ends)
        for index, (clip, reading) in enumerate(readings)
        for speech_ends in [clip.speech_ends - reading.task.chunk.start]
        for segment, features in zip(reading.segments, said.evidence(reading), strict=True)
        if said.sound_seconds(segment, reading.task.chunk)
    }
    return list(found.values())
