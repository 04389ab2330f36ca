"""Clips to the keys and values that Whisper's decoder attends to."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.mel import LogMel, mel_filters, periodic_hann
from mlx_speech.backend.ops import compiled
from mlx_speech.layers.cache import Memory
from mlx_speech.models.whisper.folding import fold
from mlx_speech.models.whisper.network import Decoder, Whisper

_SAMPLES_A_FRAME = 320


@dataclass(frozen=True)
class Encoded:
    """Each row begins with its clip's own frames."""

    decoder: Decoder
    features: mx.array
    """(rows, frames, width)."""
    bias: mx.array | None
    """(rows, frames), unless every row has the full window."""
    seconds: list[float]

    @functools.cached_property
    def memory(self) -> Memory:
        bias = () if self.bias is None else (self.bias[:, None, None],)
        memory = [(*layer, *bias) for layer in self.decoder.memory(self.features)]
        # All at once, a batch's would be held twice: as products, and in the order of the heads.
        for before, layer in itertools.pairwise([(), *memory] if len(self.seconds) > 1 else ()):
            mx.async_eval(layer)
            mx.eval(before)
        return memory

    def take_memory(self) -> Memory:
        """For a search to own, so that the rows which leave its batch are freed."""
        memory = self.memory
        if len(self.seconds) > 1:
            del vars(self)["memory"]
        return memory

    def rows(self, rows: list[int]) -> "Encoded":
        if len(rows) == len(self.seconds):
            return self
        bias, seconds = (
            None if self.bias is None else self.bias[rows],
            [self.seconds[r] for r in rows],
        )
        return Encoded(self.decoder, self.features[rows], bias, seconds)


def joined(parts: Sequence[Encoded]) -> Encoded:
    if len(parts) == 1:
        return parts[0]
    longest, bias = max(each.features.shape[1] for each in parts), None
    if any(each.bias is not None for each in parts):
        own = [mx.zeros_like(p.features[..., 0]) if p.bias is None else p.bias for p in parts]
        bias = _stacked(own, longest, -mx.inf)
    features = _stacked([each.features for each in parts], longest, 0)
    return Encoded(parts[0].decoder, features, bias, [s for each in parts for s in each.seconds])


class Encoder:
    """Clips go through singly: one fills a GPU, and shapes stay few."""

    def __init__(self, network: Whisper) -> None:
        self.network, self._window = network, network.config.max_source_positions
        self.mel = LogMel(periodic_hann(400), mel_filters(network.config.num_mel_bins, 400))
        self._run = compiled(network.encoder.__call__)

    def __call__(self, clip: Samples, leaders: np.ndarray | None = None) -> Encoded:
        """With (window,) `leaders`, the padding is folded."""
        if leaders is None or not (short := fold(leaders, -(-len(clip) // _SAMPLES_A_FRAME))):
            return self.of_features(self._run(self.mel_of(clip)), None, len(clip))
        bias = mx.array(short.log_sizes[None], self.network.encoder.conv1.weight.dtype)
        mel, positions = self.mel_of(clip, len(short.positions)), mx.array(short.positions)
        return self.of_features(self._run(mel, positions, bias[:, None, None]), bias, len(clip))

    def mel_of(self, clip: Samples, frames: int | None = None) -> mx.array:
        """(1, 2 * frames, bands), of the full window by default."""
        size = (frames or self._window) * _SAMPLES_A_FRAME
        return self.mel(np.pad(clip, (0, size - len(clip))))[None]

    def of_features(self, features: mx.array, bias: mx.array | None, samples: int) -> Encoded:
        mx.async_eval(features)
        return Encoded(self.network.decoder, features, bias, [samples / SAMPLE_RATE])


def _stacked(rows: Sequence[mx.array], length: int, filler: float) -> mx.array:
    """Arrays of (rows, frames, ...) to one of (all rows, length, ...)."""

    def padded(row: mx.array) -> mx.array:
        widths = [(0, 0), (0, length - row.shape[1]), *[(0, 0)] * (row.ndim - 2)]
        return mx.pad(row, widths, constant_values=filler) if row.shape[1] < length else row

    return mx.concatenate(list(map(padded, rows)))
