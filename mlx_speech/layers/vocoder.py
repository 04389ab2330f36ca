"""What HiFT and Kokoro's vocoder share: a harmonic source, filtered into a short-time spectrum."""

import math
from collections.abc import Callable, Sequence

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops

DILATIONS = (1, 3, 5)
VOICED_HERTZ, SINE_AMPLITUDE = 10.0, 0.1
Layer = Callable[[mx.array], mx.array]


class Convolution(nn.Module):
    """shape: (outputs, kernel, inputs). At stride 1 it keeps the length."""

    def __init__(
        self, shape: Sequence[int], stride: int = 1, dilation: int = 1, *, bias: bool = True
    ) -> None:
        super().__init__()
        self.stride, self.dilation = stride, dilation
        self.padding = dilation * (shape[1] - stride) // 2
        self.weight = mx.zeros(shape)
        if bias:
            self.bias = mx.zeros(shape[0])

    def __call__(self, x: mx.array) -> mx.array:
        x = ops.convolution(x, self.weight, self.stride, self.padding, self.dilation)
        return x + self.bias if "bias" in self else x


class Upsampling(Convolution):
    def __call__(self, x: mx.array) -> mx.array:
        padding = (self.weight.shape[1] - self.stride) // 2
        return ops.transposed_convolution(x, self.weight, self.stride, padding) + self.bias


def snake(x: mx.array, alpha: mx.array) -> mx.array:
    return x + mx.square(mx.sin(alpha * x)) / (alpha + 1e-9)


def residual(x: mx.array, *steps: Sequence[Layer]) -> mx.array:
    """A branch for each dilation. `steps` has, for each place in a branch, every branch's layer."""
    for branch in zip(*steps, strict=True):
        change = x
        for layer in branch:
            change = layer(change)
        x = x + change
    return x


def harmonics(f0: mx.array, count: int, sample_rate: int, samples_per_frame: int) -> mx.array:
    """(frames,) float32 hertz to (frames, samples per frame, count) sine waves."""
    turns = f0[:, None] * mx.arange(1, count + 1) / sample_rate % 1
    phase = mx.cumsum(turns, axis=0) * (2 * math.pi) * samples_per_frame
    # Upstream interpolates the phase between the frames' centres; it is no running sum.
    offsets = (mx.arange(samples_per_frame)[:, None] + 0.5) / samples_per_frame - 0.5
    edged = mx.concatenate([phase[:1], phase, phase[-1:]])
    slopes = (edged[1:] - edged[:-1])[:, None]
    phase = phase[:, None] + offsets * mx.where(offsets < 0, slopes[:-1], slopes[1:])
    return SINE_AMPLITUDE * mx.sin(phase)


def filtered(
    x: mx.array,
    ups: Sequence[Layer],
    excitations: Sequence[mx.array],
    blocks: Sequence[Layer],
    last: Layer,
) -> mx.array:
    """(1, frames, width) to the (more frames, 2 * bins) input of `istft`.

    Each stage upsamples, adds its excitation, and averages its share of the blocks.
    """
    per_stage = len(blocks) // len(ups)
    for stage, (upsample, excitation) in enumerate(zip(ups, excitations, strict=True)):
        x = upsample(mx.maximum(x, 0.1 * x))
        if stage == len(ups) - 1:
            x = mx.concatenate([x[:, 1:2], x], axis=1)
        x, own = x + excitation, blocks[stage * per_stage : (stage + 1) * per_stage]
        first, *others = ops.each(lambda block, x=x: block(x), own)  # type: ignore[misc]
        x = sum(others, first) / per_stage
    return last(mx.maximum(x, 0.01 * x))[0]


def _hann(size: int) -> np.ndarray:
    return np.hanning(size + 1)[:-1].astype(np.float32)


def stft(samples: mx.array, size: int, hop: int) -> tuple[mx.array, mx.array]:
    """(n,) to the real and the imaginary parts, each (n / hop + 1, size / 2 + 1)."""
    half = size // 2
    padded = mx.concatenate([samples[half:0:-1], samples, samples[-2 : -half - 2 : -1]])
    frames = mx.as_strided(padded, (len(samples) // hop + 1, size), (hop, 1))
    spectrum = mx.fft.rfft(frames * mx.array(_hann(size)))
    return mx.real(spectrum), mx.imag(spectrum)


def istft(head: mx.array, hop: int) -> mx.array:
    """(frames, 2 * bins) log-magnitudes and angle inputs to (hop * (frames - 1),) samples."""
    bins, size = head.shape[1] // 2, head.shape[1] - 2
    magnitude, angle = mx.minimum(mx.exp(head[:, :bins]), 100), mx.sin(head[:, bins:])
    parts = mx.concatenate([magnitude * mx.cos(angle), magnitude * mx.sin(angle)], axis=1)
    # The windowed inverse transform of each part is a kernel, and overlap-add is a convolution.
    window = _hann(size)
    kernels = np.fft.irfft(np.concatenate([np.eye(bins), 1j * np.eye(bins)])) * window

    def overlap_add(frames: mx.array, kernels: np.ndarray) -> mx.array:
        weight = mx.array(kernels.T[None].astype(np.float32))
        return ops.transposed_convolution(frames[None], weight, hop, size // 2).flatten()

    return overlap_add(parts, kernels) / overlap_add(mx.ones((len(head), 1)), window[None] ** 2)
