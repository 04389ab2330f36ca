"""The live audio that may still be decoded, and where it holds a voice."""

from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, frame_count
from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import LiveDetector, VoiceDetector
from mlx_speech.pipeline.detect import FAINTEST_SPEECH

LEAD_SECONDS = 1
"""Kept before new audio, so that the detector and the recogniser hear a word begin."""
REVISED_SECONDS = 0.5
"""The last marks were made without what follows them, so the next ones replace them."""
HISTORY = 4 * SAMPLE_RATE
"""The samples before new audio that a detector may hear."""


def voiced(chunk: Chunk) -> np.ndarray:
    """(frames,) bool: sound that may be speech."""
    return chunk.activity.sound & (chunk.speech > FAINTEST_SPEECH)


def extended(
    chunk: Chunk, history: np.ndarray, fresh: int, detector: VoiceDetector | None
) -> Chunk:
    """With the last `fresh` samples of `history`. The detector hears those only if they sound."""
    longer = Chunk(chunk.offset, np.concatenate([chunk.samples, history[len(history) - fresh :]]))
    if detector is None or not fresh:
        return replace(longer, marks=chunk.marks)
    known = len(chunk.samples) // FRAME
    speech = np.zeros(frame_count(longer.samples))
    speech[:known] = chunk.speech[:known]
    if longer.activity.sound[known:].any():
        first = max(0, known - LEAD_SECONDS * FRAMES_PER_SECOND)
        revised = max(0, known - round(REVISED_SECONDS * FRAMES_PER_SECOND))
        if isinstance(detector, LiveDetector):
            speech[revised:] = detector.latest(history, len(speech) - revised)
        else:
            (heard,) = detector.detect([longer.samples[first * FRAME :]])
            speech[revised:] = heard[revised - first : len(speech) - first]
    return longer.marked(speech)


def from_time(chunk: Chunk, seconds: float) -> Chunk:
    """From this time of the recording on."""
    return chunk.part(max(0, round(seconds * SAMPLE_RATE) - chunk.offset))
