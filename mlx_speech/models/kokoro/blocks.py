"""Layers that a voice steers. Activations are (1, frames, channels), and a style is (128,)."""

import functools

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import ops
from mlx_speech.layers import vocoder
from mlx_speech.layers.vocoder import Convolution

STYLE = 128


class StyleNorm(nn.Module):
    """A norm whose gain and shift come from the style."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc = nn.Linear(STYLE, 2 * channels)

    def over_channels(self, x: mx.array, style: mx.array) -> mx.array:
        gain, shift = mx.split(self.fc(style), 2)
        return mx.fast.layer_norm(x, 1 + gain, shift, 1e-5)

    def over_time(self, x: mx.array, style: mx.array) -> tuple[mx.array, mx.array]:
        """The (channels,) scale and offset that normalise `x`, for the caller to fuse."""
        gain, shift = mx.split(self.fc(style), 2)
        mean = ops.mean_over_time(x)
        scale = (1 + gain) * mx.rsqrt(ops.mean_over_time(_squared_distance(x, mean)) + 1e-5)
        return scale.astype(x.dtype), (shift - mean * scale).astype(x.dtype)


@functools.partial(mx.compile, shapeless=True)
def _squared_distance(x: mx.array, mean: mx.array) -> mx.array:
    return mx.square(x - mean)


@functools.partial(mx.compile, shapeless=True)
def _scaled_snake(x: mx.array, scale: mx.array, offset: mx.array, alpha: mx.array) -> mx.array:
    return vocoder.snake(x * scale + offset, alpha)


def leaky(x: mx.array) -> mx.array:
    return mx.maximum(x, 0.2 * x)


class Doubling(nn.Module):
    """A transposed convolution of each channel alone, with three taps and stride 2."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = mx.zeros((1, 3, channels)), mx.zeros(channels)

    def __call__(self, x: mx.array) -> mx.array:
        before, centre, after = self.weight[0]
        following = mx.pad(x[:, 1:], [(0, 0), (0, 1), (0, 0)])
        pairs = mx.stack([centre * x, after * x + before * following], axis=2)
        return pairs.flatten(1, 2) + self.bias


class StyledBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, *, doubles: bool = False) -> None:
        super().__init__()
        self.norm1, self.conv1 = StyleNorm(inputs), Convolution((outputs, 3, inputs))
        self.norm2, self.conv2 = StyleNorm(outputs), Convolution((outputs, 3, outputs))
        if inputs != outputs:
            self.conv1x1 = Convolution((outputs, 1, inputs), bias=False)
        if doubles:
            self.pool = Doubling(inputs)

    def __call__(self, x: mx.array, style: mx.array) -> mx.array:
        def activated(norm: StyleNorm, x: mx.array) -> mx.array:
            scale, offset = norm.over_time(x, style)
            return leaky(x * scale + offset)

        change, kept = activated(self.norm1, x), self.conv1x1(x) if "conv1x1" in self else x
        if "pool" in self:
            change, kept = self.pool(change), mx.repeat(kept, 2, axis=1)
        return (kept + self.conv2(activated(self.norm2, self.conv1(change)))) * 2**-0.5


class SnakeBlock(nn.Module):
    def __init__(self, channels: int, kernel: int) -> None:
        super().__init__()
        shape, dilations = (channels, kernel, channels), vocoder.DILATIONS
        self.convs1 = [Convolution(shape, dilation=each) for each in dilations]
        self.convs2 = [Convolution(shape) for _ in dilations]
        self.adain1, self.adain2 = ([StyleNorm(channels) for _ in dilations] for _ in range(2))
        self.alpha1, self.alpha2 = ([mx.ones(channels) for _ in dilations] for _ in range(2))

    def __call__(self, x: mx.array, style: mx.array) -> mx.array:
        def activation(norm: StyleNorm, alpha: mx.array) -> vocoder.Layer:
            return lambda x: _scaled_snake(x, *norm.over_time(x, style), alpha)

        first = list(map(activation, self.adain1, self.alpha1))
        second = list(map(activation, self.adain2, self.alpha2))
        return vocoder.residual(x, first, self.convs1, second, self.convs2)
