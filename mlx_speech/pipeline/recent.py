"""The live audio that may still be decoded, and where it holds a voice."""

from dataclasses import replace

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, frame_count
from mlx_speech.audio.chunks import Chunk
from mlx_speech.models.protocols import VoiceDetector
from mlx_speech.pipeline.detect import FAINTEST_SPEECH

LEAD_SECONDS = 1
"""Kept before new audio, so that the detector and the recogniser hear a word begin."""


def voiced(chunk: Chunk) -> np.ndarray:
    """(frames,) bool: sound that may be speech."""
    return chunk.activity.sound & (chunk.speech > FAINTEST_SPEECH)


def extended(chunk: Chunk, fresh: np.ndarray, detector: VoiceDetector | None) -> Chunk:
    """With more samples. The detector hears only those and their lead, and only if they sound."""
    longer = Chunk(chunk.offset, np.concatenate([chunk.samples, fresh]))
    if detector is None or not len(fresh):
        return replace(longer, marks=chunk.marks)
    known = len(chunk.samples) // FRAME
    speech = np.zeros(frame_count(longer.samples))
    speech[:known] = chunk.speech[:known]
    if longer.activity.sound[known:].any():
        first = max(0, known - LEAD_SECONDS * FRAMES_PER_SECOND)
        (heard,) = detector.detect([longer.samples[first * FRAME :]])
        # The last marks were made without what follows them, so these replace them.
        middle = (first + known) // 2
        speech[middle:] = heard[middle - first : len(speech) - first]
    return longer.marked(speech)


def from_time(chunk: Chunk, seconds: float) -> Chunk:
    """From this time of the recording on."""
    return chunk.part(max(0, round(seconds * SAMPLE_RATE) - chunk.offset))
