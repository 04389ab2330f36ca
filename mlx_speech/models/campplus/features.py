"""Kaldi's filter bank, with its defaults and no dither. Always float32."""

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE

BANDS = 80
SPAN, HOP = 400, 160
_FFT_SIZE = 512
_LOWEST_HERTZ = 20
_EMPHASIS = 0.97
_FLOOR = float(np.finfo(np.float32).eps)


def frame_count(samples: int) -> int:
    return (samples - SPAN) // HOP + 1


class FilterBank:
    def __init__(self) -> None:
        mels = _mel(np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE))[:, None]
        lowest, highest = _mel([_LOWEST_HERTZ, SAMPLE_RATE / 2])
        edges, step = np.linspace(lowest, highest, BANDS + 2, retstep=True)
        triangles = np.maximum(1 - np.abs(mels - edges[1:-1]) / step, 0)
        self._filters = mx.array(triangles.astype(np.float32))
        self._window = mx.array((np.hanning(SPAN) ** 0.85).astype(np.float32))

    def __call__(self, samples: mx.array) -> mx.array:
        """(rows, samples) to (rows, frames, bands) log power."""
        rows, length = samples.shape
        frames = mx.as_strided(samples, (rows, frame_count(length), SPAN), (length, HOP, 1))
        frames = frames - frames.mean(axis=-1, keepdims=True)
        # Rolling spoils only a frame's first sample, where the window is zero.
        frames = frames - _EMPHASIS * mx.roll(frames, 1, axis=-1)
        spectrum = mx.fft.rfft(frames * self._window, _FFT_SIZE)
        power = mx.square(mx.real(spectrum)) + mx.square(mx.imag(spectrum))
        return mx.log(mx.maximum(power @ self._filters, _FLOOR))


def _mel(hertz: np.ndarray | list[float]) -> np.ndarray:
    return 1127 * np.log1p(np.divide(hertz, 700))
