"""Is speech missing from a reading, and how is its chunk to be cut to hear that again?

Places here are frames, counted from the chunk's start.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import is_repetitive
from mlx_speech.pipeline.said import TIMING_SLACK
from mlx_speech.pipeline.scores import Features, score
from mlx_speech.pipeline.work import Reading
from mlx_speech.text.sentences import sentences

_PAUSE_DEPTH_DB = 15  # Below the voice. A shallower dip may be inside a word.
_SHORTEST_TO_HALVE_SECONDS = 10  # A slow speaker is read worse in halves. A loop is worth more.
_SLACK = round(TIMING_SLACK * FRAMES_PER_SECOND)


class Stretch(NamedTuple):
    """A segment, or a gap between two texts, from its first voice to its last."""

    first: int
    stop: int
    features: Features


class SecondLook(NamedTuple):
    """The segments that stand, and the audio to decode again in place of the rest."""

    kept: Sequence[Segment]
    parts: Sequence[Chunk] = ()
    untouched: bool = False
    """Whether the model is to hear them with no gain and no framing."""


def stretches(reading: Reading) -> list[Stretch]:
    """Until the detector has heard the chunk, all its sound counts as voice."""
    chunk, timed = reading.task.chunk, reading.task.recognizer.traits.times_tokens
    covered, spans = np.zeros(len(chunk.speech), bool), []
    for segment in reading.segments:
        for each in segment.timed_tokens or (segment,):
            covered[chunk.frames(each.start - TIMING_SLACK, each.end + TIMING_SLACK)] = True
        if not timed:  # Its timestamps can stretch over what it left out.
            own = chunk.frames(segment.start, segment.end)
            spans.append((own.start, own.stop, len(segment.text.encode())))
    found = []
    for first, stop, size in sorted([*spans, *((*gap, 0) for gap in runs(~covered))]):
        if len(voiced := first + np.flatnonzero(chunk.clear_voice[first:stop])):
            features = {"voice": len(voiced) / FRAMES_PER_SECOND, "text": size, "gap": not size}
            found.append(Stretch(int(voiced[0]), int(voiced[-1]) + 1, features))
    return found


def holes(reading: Reading) -> list[Stretch]:
    own = reading.task.recognizer.traits.weights
    return [each for each in stretches(reading) if score("missing", each.features, own) > 0]


def goes_in_circles(text: str) -> bool:
    """Models also lose count of a repeated sentence, and stretch their times over the lost one."""
    long = [each for each in sentences(text) if len(each.split()) > 2]
    return is_repetitive(text) or len(set(long)) < len(long)


def second_look(reading: Reading, *, last: bool) -> SecondLook:
    chunk, segments = reading.task.chunk, reading.segments
    # With no detector, nothing says that a stretch without text held speech.
    found = holes(reading) if chunk.marks else []
    if goes_in_circles(reading.text):
        return SecondLook([], _halves(chunk, _SHORTEST_TO_HALVE_SECONDS / 2))
    if any(hole.features["text"] for hole in found):
        return SecondLook([], _halves(chunk))
    if not segments:
        return _another_way(chunk, last=last) if chunk.clear_voice.any() else SecondLook([])
    if not found:
        return SecondLook(segments)
    if reading.task.recognizer.traits.times_tokens:
        times = [hole.first / FRAMES_PER_SECOND for hole in found]
        if not any(each.start < time < each.end for each in segments for time in times):
            return SecondLook(segments, [_between(hole, segments, chunk) for hole in found])
    elif rest := _from_a_pause_on(found[0], segments, chunk, step_back=not last):
        return rest
    # A model seldom skips the start of a clip, so the lost speech should begin one.
    first, stop, _ = found[0]
    edge = first if first > FRAMES_PER_SECOND else stop
    if edge + _SLACK > len(chunk.speech):
        return SecondLook([], _halves(chunk))
    return SecondLook([], chunk.split([_pause_before(edge, chunk)]))


def _between(hole: Stretch, segments: Sequence[Segment], chunk: Chunk) -> Chunk:
    """With the words that the slack hid at its edges, and none that has its text."""
    ends = (math.ceil(each.end * FRAMES_PER_SECOND) for each in segments)
    starts = (int(each.start * FRAMES_PER_SECOND) for each in segments)
    first = max(0, hole.first - 2 * _SLACK, *(end for end in ends if end <= hole.first))
    stop = min([hole.stop + 2 * _SLACK, *(start for start in starts if start >= hole.stop)])
    return _alone(chunk.part(first * FRAME, stop * FRAME))


def _from_a_pause_on(
    hole: Stretch, segments: Sequence[Segment], chunk: Chunk, *, step_back: bool
) -> SecondLook | None:
    """Keep the segments up to the last pause before the hole, so that no word can be doubled.

    From an earlier pause the text may stop short again, so the last look does not `step_back`.
    """
    before = sum(segment.end * FRAMES_PER_SECOND <= hole.first for segment in segments)
    for count in itertools.islice(range(before, 0, -1), None if step_back else 1):
        end = segments[count - 1].end
        near = chunk.frames(end - TIMING_SLACK, end + TIMING_SLACK)
        cut = chunk.quietest(near)
        # Between two texts a mere dip could be a word away from the timestamp.
        certain = count == before or (~chunk.activity.sound[near]).sum() >= _SLACK // 2
        if certain and _is_pause(cut, chunk):
            return SecondLook(segments[:count], chunk.part(cut).split([]))
    return None


def _pause_before(frame: int, chunk: Chunk) -> int:
    """The sample to cut at, looking further and further back: a cut inside a word loses it."""
    # A cut in the chunk's leading quiet would leave it as it was.
    earliest = min(frame, int(chunk.activity.sound.argmax()) + _SLACK)
    firsts = (max(frame - seconds * FRAMES_PER_SECOND, earliest) for seconds in (1, 2, 5))
    cuts = [chunk.quietest(slice(first, frame + _SLACK)) for first in firsts]
    return next((cut for cut in cuts if _is_pause(cut, chunk)), cuts[-1])


def _is_pause(sample: int, chunk: Chunk) -> bool:
    level, voice = chunk.activity.level, chunk.clear_voice
    return bool(level[sample // FRAME] <= np.median(level[voice]) - _PAUSE_DEPTH_DB)


def _halves(chunk: Chunk, shortest: float = _SHORTEST_TO_HALVE_SECONDS) -> list[Chunk]:
    frames = len(chunk.speech)
    if chunk.seconds < shortest:
        return []
    return chunk.split([chunk.quietest(slice(frames // 3, 2 * frames // 3))])


def _another_way(chunk: Chunk, *, last: bool) -> SecondLook:
    """For a voice that got no text at all. On a word or two, any small change can tip a model."""
    if halves := _halves(_alone(chunk)):
        return SecondLook([], halves)
    if last:
        return SecondLook([], [_alone(chunk.trimmed(margin=3) or chunk)])
    wide = chunk.surroundings or chunk
    whole = wide if chunk.widened(wide.seconds).seconds == chunk.seconds else chunk
    return SecondLook([], [_alone(replace(whole, marks=chunk.marks))], untouched=True)


def _alone(chunk: Chunk) -> Chunk:
    """What a model skipped in company, it must hear with no context."""
    return replace(chunk, surroundings=None)
