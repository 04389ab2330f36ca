"""From blocks of any rate, sample type and channel count to 16 kHz mono."""

import numpy as np
import soxr

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.core.errors import AudioError

_RATES = range(1_000, 768_001)
_MOST_CHANNELS = 64


class Mixer:
    """Converts one stream, block by block."""

    def __init__(self, rate: float, name: str, *, mixed: bool = True) -> None:
        """Unless `mixed`, blocks come out as (samples, channels)."""
        if not _RATES.start <= rate < _RATES.stop:
            raise AudioError(
                f"{name} has a sample rate of {rate} Hz. Use {_RATES[0]} to {_RATES[-1]} Hz."
            )
        self._name, self._rate, self._mixed = name, rate, mixed
        self._resampler: soxr.ResampleStream | None = None
        self._nothing = np.zeros(0 if mixed else (0, 1), np.float32)
        self._covariance: np.ndarray | float = 0.0

    def convert(self, block: np.ndarray) -> Samples:
        """block: (samples,) or (samples, channels), as floats or as integer PCM."""
        block = self._as_floats(block)
        block = block if block.ndim == 2 else block[:, None]
        width = 1 if self._mixed else block.shape[1]
        block = self._downmix(block) if self._mixed else block
        if self._rate == SAMPLE_RATE:
            return block
        if self._resampler is None:
            self._resampler = soxr.ResampleStream(self._rate, SAMPLE_RATE, width)
            self._nothing = block[:0].copy()
        return self._resampler.resample_chunk(np.ascontiguousarray(block))

    def flush(self) -> Samples:
        if self._resampler is None:
            return self._nothing
        return self._resampler.resample_chunk(self._nothing, last=True)

    def _as_floats(self, block: np.ndarray) -> Samples:
        channels = block.shape[1] if block.ndim == 2 else 1
        if block.dtype.kind not in "fiu" or block.ndim not in (1, 2):
            raise AudioError(
                f"{self._name} holds {block.dtype} of shape {block.shape}. Give numbers of shape "
                "(samples,) or (samples, channels)."
            )
        if not 1 <= channels <= _MOST_CHANNELS:
            raise AudioError(f"{self._name} has {channels} channels. Keep 1 to {_MOST_CHANNELS}.")
        if block.dtype.kind != "f":
            # No PCM is 64 bits wide: those are 16-bit samples that went through a Python list.
            half = 2.0 ** (8 * block.itemsize - 1 if block.itemsize < 8 else 15)
            return block.astype(np.float32) / half - (block.dtype.kind == "u")
        if not (np.abs(block) < 1e15).all():
            raise AudioError(
                f"{self._name} holds NaN or infinite samples. Export it again, or replace them "
                "with numpy.nan_to_num."
            )
        return block.astype(np.float32)

    def _downmix(self, block: Samples) -> Samples:
        """The mean of the channels, with any wired in antiphase to the loudest turned round."""
        if block.shape[1] == 1:
            return block[:, 0]
        self._covariance = covariance = (block.T @ block).astype(np.float64) + self._covariance
        energy = np.diag(covariance)
        loudest = energy.argmax()
        opposed = covariance[loudest] < -0.5 * np.sqrt(energy * energy[loudest])
        return block @ (np.where(opposed, -1, 1) / block.shape[1]).astype(np.float32)
