"""Is speech missing? Models seldom skip any, so the examples are readings with words taken out."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mlx_speech.audio.activity import FRAMES_PER_SECOND
from mlx_speech.core.results import Segment
from mlx_speech.pipeline import missing
from mlx_speech.pipeline.work import Reading
from mlx_speech.text import timeline
from mlx_speech.text.words import timed_words
from tools.fit.clips import Clip
from tools.fit.logistic import Example

FEWEST_LOST_WORDS = 3
READ_WHOLE = ("sentences", "learners", "words", "mixtures", "meetings", "talk")


def examples(readings: Iterable[tuple[Clip, Reading]]) -> Iterator[Example]:
    random = np.random.default_rng(0)
    for clip, reading in readings:
        if clip.kind not in READ_WHOLE or not reading.segments:
            continue
        yield from ((stretch.features, False) for stretch in missing.stretches(reading))
        for index, segment in enumerate(reading.segments):
            words = segment.words or tuple(timed_words([segment]))
            if len(words) <= FEWEST_LOST_WORDS:
                continue
            count = random.integers(FEWEST_LOST_WORDS, len(words))
            first = random.integers(len(words) - count + 1)
            for rest in _without(replace(segment, words=words), first, first + count):
                segments = [*reading.segments[:index], *rest, *reading.segments[index + 1 :]]
                middle = (words[first].start + words[first + count - 1].end) / 2 * FRAMES_PER_SECOND
                found = missing.stretches(replace(reading, segments=segments))
                yield from ((s.features, True) for s in found if s.first <= middle < s.stop)


def _without(segment: Segment, first: int, stop: int) -> Iterator[list[Segment]]:
    """With a gap in the times. A model that times no tokens may also leave them as they were."""
    edges = (0, first), (stop, len(segment.words))
    rest = [timeline.sliced(segment, a, b) for a, b in edges if a < b]
    yield rest
    if not segment.timed_tokens and 2 * (stop - first) >= len(segment.words):
        yield [replace(segment, text="".join(each.text for each in rest))]
