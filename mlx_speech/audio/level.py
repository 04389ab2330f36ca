"""Gain, so that neither a recording's level nor a click, a bang or an offset changes its text."""

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.activity import FRAME, around, frame_count

_PEAK = 0.9
_FAINTEST_PEAK = 1e-4
# Reaches are frames to either side.
_OFFSET_REACH = 25  # Longer than the thump of a breath on the microphone.
_NOTICEABLE_OFFSET = 0.05  # As a share of the peak.
_CLICK_REACH = 3  # What is loud for less than this many frames is no syllable.
_BANG_FRAMES = 25  # The loudest half second of a voice may be something else.
_HEADROOM = 4.0  # Speech seldom peaks further above its loudest syllable.
_OUTLIER = 10.0  # Up to 20 dB, a peak costs the speech too little to be worth clipping.
_PHRASE_REACH, _GLIDE_REACH = 25, 12
_MOST_LIFT = 300.0  # 50 dB


def at_speaking_level(samples: Samples, voice: np.ndarray | None = None) -> Samples:
    """One gain for the whole clip. What is far louder than its (frames,) `voice` is clipped."""
    samples = _without_offset(samples)
    gain = _PEAK / max(_peak(samples, voice), _FAINTEST_PEAK)
    return np.clip(samples * np.float32(gain), -_PEAK, _PEAK)


def _peak(samples: Samples, voice: np.ndarray | None = None) -> float:
    """The highest sample or, if that towers over the speech, what the speech could reach."""
    peaks = np.abs(framed(samples)).max(axis=1)
    # Padded with zeros, so that a click at either end is as brief as any other.
    neighbours = around(np.pad(peaks, _CLICK_REACH), _CLICK_REACH)[_CLICK_REACH:-_CLICK_REACH]
    held = np.median(neighbours, axis=-1)
    ranked = np.sort(held[voice] if voice is not None and voice.any() else held)[::-1]
    loudest = ranked[min(_BANG_FRAMES, len(ranked) // 4) if voice is not None else 0]
    return float(_HEADROOM * loudest if peaks.max() > _OUTLIER * loudest else peaks.max())


def evened(samples: Samples) -> Samples:
    """A gain that glides from phrase to phrase, so that a whisper is as loud as a shout."""
    samples = at_speaking_level(samples)
    peaks = around(np.abs(framed(samples)).max(axis=1), _PHRASE_REACH).max(axis=-1)
    lift = np.log(_PEAK / np.maximum(peaks, _PEAK / _MOST_LIFT))
    return samples * _by_sample(np.exp(around(lift, _GLIDE_REACH).mean(axis=-1)), len(samples))


def _without_offset(samples: Samples) -> Samples:
    offsets = np.median(around(framed(samples).mean(axis=1), _OFFSET_REACH), axis=-1)
    if np.abs(offsets).max() <= _NOTICEABLE_OFFSET * _peak(samples):
        return samples
    return samples - _by_sample(offsets, len(samples))


def framed(samples: Samples) -> np.ndarray:
    """(frames, samples of a frame)."""
    shortfall = frame_count(samples) * FRAME - len(samples)
    return np.pad(samples, (0, shortfall), "edge" if len(samples) else "constant").reshape(
        -1, FRAME
    )


def _by_sample(values: np.ndarray, length: int) -> Samples:
    """(frames,) to (length,), interpolated between the frames' centres."""
    edges = np.pad(values, 1, "edge").astype(np.float32)[:, None]
    ramps = edges[:-1] + np.diff(edges, axis=0) * (np.arange(FRAME, dtype=np.float32) / FRAME)
    return ramps.ravel()[FRAME // 2 :][:length].astype(np.float32, copy=False)
