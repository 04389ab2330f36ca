"""From blocks of any rate, sample type and channel count to 16 kHz mono."""

from collections.abc import Sequence

import numpy as np
import soxr

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.core.errors import AudioError

_RATES = range(1_000, 768_001)
_MOST_CHANNELS = 64
_PIECE_SECONDS, _GLIDE_SECONDS = 0.2, 0.005
_OPPOSED = 0.6  # A correlation. Wide stereo stays under it.
_SYLLABLE_SECONDS, _HOLD_SECONDS = 0.05, 5.0
_PULSE, _FAINTEST_CENTRE = 10, 1e-4  # Ratios of power.
_DUCKED = 0.05


def check_channels(channels: int, name: str) -> None:
    if not 1 <= channels <= _MOST_CHANNELS:
        raise AudioError(f"{name} has {channels} channels. Keep 1 to {_MOST_CHANNELS}.")


class Mixer:
    """Converts one stream, block by block."""

    def __init__(
        self, rate: float, name: str, *, mixed: bool = True, layout: Sequence[str] = ()
    ) -> None:
        """Unless `mixed`, blocks come out as (samples, channels). `layout` names the channels."""
        if not _RATES.start <= rate < _RATES.stop:
            raise AudioError(
                f"{name} has a sample rate of {rate} Hz. Use {_RATES[0]} to {_RATES[-1]} Hz."
            )
        self._name, self._rate, self._mixed = name, rate, mixed
        self._resampler: soxr.ResampleStream | None = None
        self._nothing = np.zeros(0 if mixed else (0, 1), np.float32)
        self._layout, self._dialogue_for = layout, 0.0
        self._signs = self._weights = np.ones(0, np.float32)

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
        check_channels(channels, self._name)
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
        """The channels' weights are set anew for each piece, and glide from one to the next."""
        if block.shape[1] == 1 or not len(block):
            return block[:, 0]
        shares = self._shares(block)
        pieces = np.array_split(block, max(1, round(len(block) / (_PIECE_SECONDS * self._rate))))
        mixed = []
        for piece in pieces:
            before, self._weights = self._weights, shares * self._polarities(piece)
            mixed.append(piece @ self._weights)
            if before.shape == self._weights.shape and (before != self._weights).any():
                head = piece[: round(_GLIDE_SECONDS * self._rate)]
                fading = np.linspace(1, 0, len(head), dtype=np.float32)
                mixed[-1][: len(head)] += fading * (head @ (before - self._weights))
        return np.concatenate(mixed)

    def _shares(self, block: Samples) -> Samples:
        """Equal, except that a film's music and effects give way to dialogue on its centre."""
        if not ({"FL", "FC", "FR"} <= set(self._layout) and len(self._layout) == block.shape[1]):
            return np.full(block.shape[1], 1 / block.shape[1], np.float32)
        centre = self._layout.index("FC")
        size = min(len(block), round(_SYLLABLE_SECONDS * self._rate))
        power = np.square(block[: len(block) // size * size, centre]).reshape(-1, size).mean(axis=1)
        quiet, loud = np.quantile(power, [0.1, 0.9])
        speaks = loud > max(_PULSE * quiet, _FAINTEST_CENTRE * np.square(block).mean())
        self._dialogue_for = (
            _HOLD_SECONDS if speaks else self._dialogue_for - len(block) / self._rate
        )
        shares = np.array([name != "LFE" for name in self._layout], np.float32) / (
            len(self._layout) - 1
        )
        shares *= _DUCKED if self._dialogue_for > 0 else 0.5
        shares[centre] = 0.5
        return shares.astype(np.float32)

    def _polarities(self, piece: Samples) -> Samples:
        """A channel is turned round while it is in antiphase to the loudest."""
        covariance = (piece.T @ piece).astype(np.float64)
        energy = np.diag(covariance)
        loudest = energy.argmax()
        if len(self._signs) != len(energy):
            self._signs = np.ones(len(energy), np.float32)
        own, against = self._signs[loudest], covariance[loudest]
        self._signs[against > 0] = own
        self._signs[against < -_OPPOSED * np.sqrt(energy * energy[loudest])] = -own
        return self._signs
