"""Mel spectrograms, always in float32: their floors underflow in half precision."""

import math

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples


def mel_filters(bands: int, fft_size: int) -> Samples:
    """Slaney's triangular filters from 0 Hz to Nyquist. Returns (fft_size // 2 + 1, bands)."""
    log_step = math.log(6.4) / 27
    mels = np.linspace(0, 15 + math.log(SAMPLE_RATE / 2000) / log_step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * log_step))
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hertz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)[:, None]
    triangles = np.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak))
    return (np.maximum(triangles, 0) * 2 / (high - low)).astype(np.float32)


def periodic_hann(size: int) -> Samples:
    """With float32 angles, as PyTorch and so the published tables have it."""
    angles = np.arange(size, dtype=np.float32) * np.float32(2 * np.pi / size)
    return 0.5 - 0.5 * np.cos(angles, dtype=np.float64).astype(np.float32)


def mel_power(padded: Samples, window: mx.array, filters: mx.array, hop: int) -> mx.array:
    """Mel power of every frame but the last, of samples padded by half a window at each end.

    window: (fft size,). filters: (bins, bands). Returns (frames, bands).
    """
    count = (len(padded) - len(window)) // hop
    frames = mx.as_strided(mx.array(padded), (count, len(window)), (hop, 1))
    spectrum = mx.fft.rfft(frames * window)
    return (mx.square(mx.real(spectrum)) + mx.square(mx.imag(spectrum))) @ filters


class LogMel:
    """Whisper's front end, which Audio8 shares."""

    def __init__(self, window: Samples, filters: Samples, hop: int = 160) -> None:
        self._window, self._filters, self.hop = mx.array(window), mx.array(filters), hop

    def __call__(self, samples: Samples) -> mx.array:
        """(samples,) to (samples // hop, bands)."""
        padded = np.pad(samples, len(self._window) // 2, mode="reflect")
        power = mel_power(padded, self._window, self._filters, self.hop)
        levels = mx.log10(mx.maximum(power, 1e-10))
        return (mx.maximum(levels, levels.max() - 8) + 4) / 4
