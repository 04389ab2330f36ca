"""A residual front end, three densely connected blocks with context gates, and statistics.

Rows are padded to one length. `valid` is 1 on a row's own frames and 0 beyond them, and multiplies
whatever a convolution or a mean is about to read, so that the padding changes nothing.
"""

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import ops
from mlx_speech.models.campplus.features import BANDS

_PLANES, _WIDTH, _GROWTH = 32, 128, 32
_BLOCKS = ((12, 1), (24, 2), (16, 2))
"""Each block's layers, and their dilation."""
_SEGMENT = 100
"""A gate sees the mean of its row, and that of its own stretch of this many frames."""


def _relu(x: mx.array) -> mx.array:
    return mx.maximum(x, 0)


class Rectifier(nn.Module):
    """A batch norm as one scale and shift, then a ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale, self.shift = mx.ones(width), mx.zeros(width)

    def __call__(self, x: mx.array) -> mx.array:
        return _relu(x * self.scale + self.shift)


class ResidualBlock(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(_PLANES, _PLANES, 3, (stride, 1), 1)
        self.conv2 = nn.Conv2d(_PLANES, _PLANES, 3, 1, 1)
        self.shortcut = nn.Linear(_PLANES, _PLANES) if stride > 1 else None

    def __call__(self, x: mx.array, valid: mx.array) -> mx.array:
        """x: (rows, bands, frames, planes). A stride halves the bands."""
        skipped = self.shortcut(x[:, ::2]) if self.shortcut is not None else x
        return _relu(self.conv2(_relu(self.conv1(x)) * valid) + skipped) * valid


class Head(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, _PLANES, 3, 1, 1)
        self.layer1, self.layer2 = ([ResidualBlock(2), ResidualBlock(1)] for _ in range(2))
        self.conv2 = nn.Conv2d(_PLANES, _PLANES, 3, (2, 1), 1)

    def __call__(self, features: mx.array, valid: mx.array) -> mx.array:
        """(rows, frames, bands) to (rows, frames, planes * bands / 8)."""
        valid = valid[:, None]
        x = _relu(self.conv1(features.swapaxes(1, 2)[..., None])) * valid
        for block in (*self.layer1, *self.layer2):
            x = block(x, valid)
        return (_relu(self.conv2(x)) * valid).transpose(0, 2, 3, 1).flatten(2)


class GatedLayer(nn.Module):
    def __init__(self, inputs: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.nonlinear1 = Rectifier(inputs)
        self.linear1 = nn.Linear(inputs, _WIDTH)
        self.local = mx.zeros((_GROWTH, 3, _WIDTH))
        self.gate1, self.gate2 = nn.Linear(_WIDTH, _WIDTH // 2), nn.Linear(_WIDTH // 2, _GROWTH)

    def __call__(self, x: mx.array, valid: mx.array, means: mx.array, own: mx.array) -> mx.array:
        """(rows, frames, inputs) to (rows, frames, growth).

        means: (rows, segments, frames), the weights of each segment's context.
        own: (frames,), each frame's segment.
        """
        x = _relu(self.linear1(self.nonlinear1(x))) * valid
        gate = mx.sigmoid(self.gate2(_relu(self.gate1(means @ x))))
        return ops.convolution(x, self.local, 1, self.dilation, self.dilation) * gate[:, own]


class DenseBlock(nn.Module):
    def __init__(self, inputs: int, layers: int, dilation: int) -> None:
        super().__init__()
        widest = inputs + layers * _GROWTH
        self.layers = [GatedLayer(width, dilation) for width in range(inputs, widest, _GROWTH)]
        self.nonlinear = Rectifier(widest)
        self.linear = nn.Linear(widest, widest // 2, bias=False)

    def __call__(self, x: mx.array, valid: mx.array, means: mx.array, own: mx.array) -> mx.array:
        for layer in self.layers:
            x = mx.concatenate([x, layer(x, valid, means, own)], axis=-1)
        return self.linear(self.nonlinear(x))


class CamPlusPlus(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.head = Head()
        self.tdnn = nn.Conv1d(_PLANES * BANDS // 8, _WIDTH, 5, 2, 2)
        self.blocks, width = [], _WIDTH
        for layers, dilation in _BLOCKS:
            self.blocks.append(DenseBlock(width, layers, dilation))
            width = (width + layers * _GROWTH) // 2
        self.out_nonlinear = Rectifier(width)
        self.dense = nn.Linear(2 * width, size)

    def __call__(self, features: mx.array, lengths: mx.array) -> mx.array:
        """(rows, frames, bands), of which each row has `lengths` frames, to (rows, size)."""
        valid = (mx.arange(features.shape[1]) < lengths[:, None]).astype(mx.float32)[..., None]
        features = (features - _shares(valid.swapaxes(1, 2)) @ features) * valid
        x, valid = _relu(self.tdnn(self.head(features, valid))), valid[:, ::2]

        own = mx.arange(x.shape[1]) // _SEGMENT
        segments = own == mx.arange(-(-x.shape[1] // _SEGMENT))[:, None]
        mean = _shares(valid.swapaxes(1, 2))
        means = mean + _shares(valid.swapaxes(1, 2) * segments)
        for block in self.blocks:
            x = block(x, valid, means, own)

        x = self.out_nonlinear(x)
        centre, count = mean @ x, valid.sum(axis=1, keepdims=True)
        variance = (mean @ mx.square(x - centre)) * count / mx.maximum(count - 1, 1)
        return self.dense(mx.concatenate([centre, mx.sqrt(variance)], axis=-1))[:, 0]


def _shares(members: mx.array) -> mx.array:
    """(..., frames) of ones and zeros, as the weights of their mean."""
    return members / mx.maximum(members.sum(axis=-1, keepdims=True), 1)
