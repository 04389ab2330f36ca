"""How Parakeet is to hear a chunk."""

import math

import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.activity import FRAME, FRAMES_PER_SECOND, frame_count, runs
from mlx_speech.audio.chunks import Chunk
from mlx_speech.audio.level import audible, framed
from mlx_speech.core.options import Options
from mlx_speech.models.protocols import Excerpt

# It ends any clip with a full stop, so it hears beyond a cut. With 1 s, words are doubled there.
CONTEXT_SECONDS = 2.0
# Silence skews its normalisation, and it then drops sentences.
_LONG_PAUSE_SECONDS, _SHORTEST_PART_SECONDS = 2.0, 4.0
_DIGITAL_SILENCE, _LOUDEST_FLOOR = 3e-5, 1e-3  # As shares of the peak.
_HARMLESS_SILENCE_SECONDS = 1.0


def excerpts(chunk: Chunk, options: Options) -> list[Excerpt]:
    found = []
    splits = options.detects_voice and chunk.of_a_long_recording
    for part in split_at_pauses(chunk) if splits else [chunk]:
        # Alternatives are readings of all that the model heard, and cannot be cut.
        wide = part.widened(0 if options.n_best > 1 else CONTEXT_SECONDS)
        voice, sound = np.zeros(frame_count(wide.samples), bool), part.activity.sound
        voice[(part.offset - wide.offset) // FRAME :][: len(sound)] = sound
        samples = audible(wide.samples, voice)
        lead, tail = part.start - wide.start, wide.stop - part.stop
        own = lead or -math.inf, lead + part.seconds if tail else math.inf
        found.append(Excerpt(with_noise_floor(samples), wide.start - chunk.start, own))
    return found


def split_at_pauses(chunk: Chunk) -> list[Chunk]:
    """Cut in every long pause. To leave a part too short to have context, it must be far longer."""
    cuts, shortest = [0], _SHORTEST_PART_SECONDS * SAMPLE_RATE
    for first, stop in runs(~chunk.activity.sound):
        length, middle = (stop - first) / FRAMES_PER_SECOND, (first + stop) // 2 * FRAME
        roomy = min(middle - cuts[-1], len(chunk.samples) - middle) >= shortest
        if length >= _LONG_PAUSE_SECONDS * (1 if roomy else 3):
            cuts.append(middle)
    return (cuts[1:] and chunk.split(cuts[1:])) or [chunk]


def with_noise_floor(samples: Samples) -> Samples:
    """Digital silence filled with noise, as loud as the quietest twentieth of the rest."""
    levels = framed(samples).std(axis=1)
    silent = levels <= _DIGITAL_SILENCE * (peak := float(np.abs(samples).max(initial=0)))
    if silent.all() or silent.sum() < _HARMLESS_SILENCE_SECONDS * FRAMES_PER_SECOND:
        return samples
    floor = min(float(np.quantile(levels[~silent], 0.05)), _LOUDEST_FLOOR * peak)
    noise = np.random.default_rng(0).standard_normal(len(samples), np.float32) * np.float32(floor)
    return samples + noise * np.repeat(silent, FRAME)[: len(samples)]
