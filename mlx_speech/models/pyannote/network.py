"""SincNet, four bidirectional LSTM layers and a classifier. Always float32: it is small."""

import itertools

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import ops
from mlx_speech.layers.lstm import BidirectionalLSTM

WINDOW = 160_000
STEP = 270
"""Samples from one output frame to the next."""
FIELD = 991
"""Samples that the convolutions fold into one frame."""
FRAMES = (WINDOW - FIELD) // STEP + 1
SPEAKER_SETS = ((), (0,), (1,), (2,), (0, 1), (0, 2), (1, 2))
"""The window's speakers that each class stands for."""

_HIDDEN = 128


class InstanceNorm(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = mx.ones(channels), mx.zeros(channels)

    def __call__(self, x: mx.array) -> mx.array:
        """(channels, time), with time last so that one fused kernel normalises it."""
        return mx.fast.layer_norm(x, None, None, 1e-5) * self.weight[:, None] + self.bias[:, None]


class Convolution(nn.Module):
    """One product, whose result comes out in the order that pooling by three wants."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.weight = mx.zeros((outputs, inputs, kernel))

    def __call__(self, x: mx.array) -> mx.array:
        """(inputs, time) to (3, pooled time, outputs): the three candidates of each pool."""
        (inputs, length), kernel = x.shape, self.weight.shape[2]
        pooled = ((length - kernel) // self.stride + 1) // 3
        shape, strides = (3, pooled, inputs, kernel), (self.stride, 3 * self.stride, length, 1)
        return mx.as_strided(x, shape, strides).flatten(2) @ self.weight.flatten(1).T


class SincNet(nn.Module):
    """Its convolutions have no bias, since the norm that follows would remove it."""

    def __init__(self) -> None:
        super().__init__()
        self.wav_norm1d = InstanceNorm(1)
        self.conv1d = [Convolution(1, 80, 251, 10), Convolution(80, 60, 5), Convolution(60, 60, 5)]
        self.norm1d = [InstanceNorm(channels) for channels in (80, 60, 60)]

    def __call__(self, window: mx.array) -> mx.array:
        """(samples,) to (frames, 60)."""
        x = self.wav_norm1d(window[None])
        for index, (convolution, norm) in enumerate(zip(self.conv1d, self.norm1d, strict=True)):
            first, second, third = convolution(x) if index else mx.abs(convolution(x))
            x = _leaky(norm(mx.maximum(mx.maximum(first, second), third).T))
        return x.T


def _leaky(x: mx.array) -> mx.array:
    return mx.maximum(x, 0.01 * x)


class Segmentation(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.sincnet = SincNet()
        self.lstm = [BidirectionalLSTM(inputs, _HIDDEN) for inputs in (60, *[2 * _HIDDEN] * 3)]
        widths = itertools.pairwise((2 * _HIDDEN, _HIDDEN, _HIDDEN))
        self.linear = list(itertools.starmap(nn.Linear, widths))
        self.classifier = nn.Linear(_HIDDEN, len(SPEAKER_SETS))

    def __call__(self, windows: mx.array, frames: int | None = None) -> mx.array:
        """(rows, samples) to (rows, frames, classes) probabilities.

        frames: so many of the first, or if it is negative, of the last.
        """
        # A window's first convolution unfolds to 16 MB, so they go through singly.
        x = mx.stack(ops.each(self.sincnet, list(windows)), axis=1)
        x = x[frames:] if frames and frames < 0 else x[:frames]
        for layer in self.lstm:
            x = layer(x)
        for linear in self.linear:
            x = _leaky(linear(x))
        return mx.softmax(self.classifier(x), axis=-1).swapaxes(0, 1)
