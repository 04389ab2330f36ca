"""Gain, so that neither a recording's level nor a click, a bang or an offset changes its text."""

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.activity import FRAME, around, frame_count, lowest_around

_PEAK = 0.9
_FAINTEST_PEAK = 1e-4
USABLE_PEAKS = 0.03, 2.0
# Reaches are frames to either side.
_OFFSET_REACH = 25  # Longer than the thump of a breath on the microphone.
_NOTICEABLE_OFFSET = 0.05  # As a share of the peak.
_CLICK_REACH = 3  # What is loud for less than this many frames is no syllable.
_BANG_FRAMES = 25  # The loudest half second of a voice may be something else.
_HEADROOM = 4.0  # Speech seldom peaks further above its loudest syllable.
_OUTLIER = 10.0  # Up to 20 dB, a peak costs the speech too little to be worth clipping.
_PHRASE_REACH, _GLIDE_REACH = 25, 12
_MOST_LIFT = 300.0  # 50 dB


def audible(samples: Samples, voice: np.ndarray) -> Samples:
    """As recorded, unless its (frames,) `voice` is very faint, or is past full scale."""
    frames = framed(samples)
    peak = _peak(_peaks(frames - frames.mean(axis=1, keepdims=True)), voice)
    usable = max(USABLE_PEAKS[0], abs(samples.mean())) <= peak <= USABLE_PEAKS[1]
    return samples if usable else at_speaking_level(samples, voice)


def at_speaking_level(samples: Samples, voice: np.ndarray | None = None) -> Samples:
    """One gain for the whole clip. What is far louder than its (frames,) `voice` is clipped."""
    frames = framed(samples)
    peaks = _peaks(frames)
    offsets = _median_around(frames.mean(axis=1), _OFFSET_REACH)
    if np.abs(offsets).max() > _NOTICEABLE_OFFSET * _peak(peaks):
        samples = samples - _by_sample(offsets, len(samples))
        peaks = _peaks(framed(samples))
    louder = samples * np.float32(_PEAK / max(_peak(peaks, voice), _FAINTEST_PEAK))
    return louder.clip(-_PEAK, _PEAK, out=louder)


def _peak(peaks: np.ndarray, voice: np.ndarray | None = None) -> float:
    """The highest of (frames,) peaks or, if that towers over the speech, what it could reach."""
    # Padded with zeros, so that a click at either end is as brief as any other.
    held = _median_around(np.pad(peaks, _CLICK_REACH), _CLICK_REACH)[_CLICK_REACH:-_CLICK_REACH]
    ranked = np.sort(held[voice] if voice is not None and voice.any() else held)[::-1]
    loudest = ranked[min(_BANG_FRAMES, len(ranked) // 4) if voice is not None else 0]
    return float(_HEADROOM * loudest if peaks.max() > _OUTLIER * loudest else peaks.max())


def evened(samples: Samples) -> Samples:
    """A gain that glides from phrase to phrase, so that a whisper is as loud as a shout."""
    samples = at_speaking_level(samples)
    peaks = -lowest_around(-_peaks(framed(samples)), _PHRASE_REACH)
    lift = np.log(_PEAK / np.maximum(peaks, _PEAK / _MOST_LIFT))
    return samples * _by_sample(np.exp(around(lift, _GLIDE_REACH).mean(axis=-1)), len(samples))


def _peaks(frames: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(frames).max(axis=1))


def _median_around(values: np.ndarray, reach: int) -> np.ndarray:
    return np.sort(around(values, reach))[:, reach]  # Several times as fast as `np.median`.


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
