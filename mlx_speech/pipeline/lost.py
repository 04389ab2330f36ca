"""Finding the speech that a reading left out, and how to cut the chunk to hear it again.

Times here count from the chunk's start.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, around, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.results import Segment
from mlx_speech.decoding.repetition import is_repetitive
from mlx_speech.pipeline.invented import TIMING_SLACK, text_size
from mlx_speech.text.sentences import sentences

_SLOWEST_RATE = 11  # Bytes of text for each second of clear voice. English has about 17.
_SHORTEST_LOSS = 1.0
_SHORTEST_TO_HALVE = 5.0
_PAUSE_DEPTH_DB = 15
_CLEAR_PAUSE = 0.2
_REACHES = (0.8, 2.0, 5.0)  # Seconds to look back for a pause, until one is found.
_EDGE_FRAMES = 35  # A cut in a chunk's leading quiet would leave it as it was.
_SHORTEST_SENTENCE_BYTES = 16


def _seconds(mask: np.ndarray) -> float:
    return int(mask.sum()) / FRAMES_PER_SECOND


def repeats_itself(segments: Sequence[Segment]) -> bool:
    return is_repetitive("".join(segment.text for segment in segments))


def unheard_ending(
    segments: list[Segment], chunk: Chunk, *, step_back: bool
) -> tuple[int, list[Chunk]]:
    """How many segments to keep and the rest of the chunk, if whole text stops short of the speech.

    Whisper does so by design when a sentence runs past its window. The rest starts at the pause
    after the last segment or, with `step_back`, after the last one that a silence follows.
    """
    gap = _first_gap(segments, chunk) if segments else None
    if not gap or gap[0] < segments[-1].end * FRAMES_PER_SECOND or _is_garbled(segments, chunk):
        return 0, []
    for count in range(len(segments), 0, -1) if step_back else [len(segments)]:
        end = segments[count - 1].end
        near = chunk.frames(end - TIMING_SLACK, end + TIMING_SLACK)
        cut = chunk.quietest(near)
        # Between two texts a mere dip could be a word away from the timestamp.
        certain = count == len(segments) or _seconds(~chunk.activity.sound[near]) >= _CLEAR_PAUSE
        if certain and _is_pause(cut, chunk):
            return count, chunk.part(cut).split([])
    return 0, []


def parts_to_redo(segments: list[Segment], chunk: Chunk) -> list[Chunk]:
    """The chunk cut anew, if its text leaves speech out or repeats itself; else nothing.

    The parts replace the whole chunk, so that no word can be doubled at a seam.
    """
    voice = chunk.clear_voice
    can_halve = chunk.seconds >= _SHORTEST_TO_HALVE
    if not segments:
        if _seconds(voice) < (_SHORTEST_LOSS if can_halve else 0.2):
            return []
        tight = chunk.trimmed(margin=3)
        if not can_halve:
            return [tight] if tight and tight.seconds < chunk.seconds else []
    elif gap := _first_gap(segments, chunk):
        # A model seldom skips the start of a clip, so the lost speech should begin one.
        edge = gap[0] if gap[0] > FRAMES_PER_SECOND else gap[1]
        if FRAMES_PER_SECOND <= edge < len(voice) - FRAMES_PER_SECOND // 2:
            return chunk.split([_pause_before(edge, chunk)])
    elif not _is_garbled(segments, chunk):
        return []
    middle = slice(len(voice) // 3, 2 * len(voice) // 3)
    return chunk.split([chunk.quietest(middle)]) if can_halve else []


def _pause_before(frame: int, chunk: Chunk) -> int:
    """Where to cut for speech lost from this frame on. A cut inside a word would lose that word."""
    firsts = (max(frame - round(reach * FRAMES_PER_SECOND), _EDGE_FRAMES) for reach in _REACHES)
    cuts = [chunk.quietest(slice(first, frame + 15)) for first in firsts]
    return next((cut for cut in cuts if _is_pause(cut, chunk)), cuts[-1])


def _is_pause(sample: int, chunk: Chunk) -> bool:
    level, voice = chunk.activity.level, chunk.clear_voice
    return bool(level[sample // FRAME] <= np.median(level[voice]) - _PAUSE_DEPTH_DB)


def _first_gap(segments: list[Segment], chunk: Chunk) -> tuple[int, int] | None:
    return next(_gaps(segments, chunk, _SHORTEST_LOSS), None)


def _gaps(segments: list[Segment], chunk: Chunk, shortest: float) -> Iterator[tuple[int, int]]:
    """The first and last frame of each stretch with this many seconds of voice and no text."""
    voice = chunk.clear_voice
    covered = np.zeros(len(voice), bool)
    for segment in segments:
        for span in segment.timed_tokens or (segment,):
            covered[chunk.frames(span.start, span.end + 0.02)] = True
    covered = around(covered, round(TIMING_SLACK * FRAMES_PER_SECOND)).max(axis=-1)
    for first, stop in runs(~covered):
        if _seconds(voice[first:stop]) >= shortest:
            heard = first + np.flatnonzero(voice[first:stop])
            yield int(heard[0]), int(heard[-1])


def skipped_stretches(segments: list[Segment], chunk: Chunk) -> list[Chunk]:
    """Each stretch of speech between the segments, for a model whose tokens all have times."""
    margin, parts = round(TIMING_SLACK * FRAMES_PER_SECOND), []
    for first, last in _gaps(segments, chunk, _SHORTEST_LOSS):
        if any(s.start < first / FRAMES_PER_SECOND < s.end for s in segments):
            return []
        parts.append(chunk.part(max(0, first - margin) * FRAME, (last + margin) * FRAME))
    return parts


def _is_garbled(segments: list[Segment], chunk: Chunk) -> bool:
    sparse = any(_is_sparse(segment, chunk) for segment in segments if not segment.timed_tokens)
    return sparse or repeats_itself(segments) or says_a_sentence_twice(segments)


def says_a_sentence_twice(segments: list[Segment]) -> bool:
    """Models lose count of repeats, and stretch the timestamps over the one that they left out."""
    said = sentences("".join(segment.text for segment in segments))
    long = [each for each in said if len(each.encode()) >= _SHORTEST_SENTENCE_BYTES]
    return len(set(long)) < len(long)


def _is_sparse(segment: Segment, chunk: Chunk) -> bool:
    """Whether a segment spans far more speech than its words take to say."""
    spoken = _seconds(chunk.clear_voice[chunk.frames(segment.start, segment.end)])
    return spoken > 3 and text_size([segment]) < _SLOWEST_RATE * spoken
