"""Taking the silence off the ends of synthesised speech."""

from dataclasses import replace

import numpy as np

from mlx_speech.audio import Samples
from mlx_speech.audio.speech import Speech

_FADE_SECONDS = 0.005
_AUDIBLE = 0.01  # Of the peak.


def faded(samples: Samples, rate: int) -> Samples:
    """(samples,), with ends that make no click."""
    ramp = np.linspace(0, 1, min(round(rate * _FADE_SECONDS), len(samples) // 2), dtype=np.float32)
    result = samples.copy()
    result[: len(ramp)] *= ramp
    result[len(result) - len(ramp) :] *= ramp[::-1]
    return result


def trimmed(speech: Speech, before: float | None, after: float | None) -> Speech:
    """With at most so many seconds of silence at either end. None leaves an end as it is."""
    if (before is None and after is None) or not speech.samples.any():
        return speech
    levels, rate = np.abs(speech.samples), speech.sample_rate
    loud = np.flatnonzero(levels >= _AUDIBLE * levels.max())
    first = 0 if before is None else max(0, int(loud[0]) - round(before * rate))
    stop = len(levels) if after is None else min(len(levels), int(loud[-1]) + round(after * rate))

    def moved(time: float) -> float:
        return round(min(max(time * rate, first), stop) / rate - first / rate, 3)

    words = tuple(replace(w, start=moved(w.start), end=moved(w.end)) for w in speech.words)
    return replace(speech, samples=faded(speech.samples[first:stop], rate), words=words)
