"""Faster forms of a few operations for MLX's Linux CPU back end. A GPU never runs these.

There `exp` and `erf` are scalar and cost 15-25 ns a value, while compiled arithmetic is
vectorised. The rational functions below agree with MLX's own to about 1e-6.
"""

import functools
import itertools
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.runtime import blas
from mlx_speech.runtime.device import on_cpu

# Minimax fit of (normal CDF - 1/2) / x as a ratio of polynomials in x^2, for |x| <= 5.5.
_CDF_ABOVE = (0.398942235, 0.0338529993, 4.67728152e-3, 1.68829159e-4, 6.35213077e-6, 2.27490559e-8)
_CDF_BELOW = (1.0, 0.251522803, 0.0286460716, 1.88446454e-3, 7.3648564e-5, 1.19749588e-6)
_ROWS_WORTH_UNPACKING = 8
_SCORES_THAT_FIT_CACHE = 2**20
_MOST_STREAMS = 8

Item = TypeVar("Item")


def active() -> bool:
    return sys.platform == "linux" and on_cpu()


def handles(x: mx.array) -> bool:
    return x.dtype == mx.float32 and active()


@functools.cache
def streams() -> list[mx.ThreadLocalStream]:
    count = min(_MOST_STREAMS, len(os.sched_getaffinity(0)))
    return [mx.new_thread_local_stream(mx.Device(mx.DeviceType.cpu)) for _ in range(count)]


def spread(function: Callable[[Item], mx.array], items: Sequence[Item]) -> list[mx.array]:
    """Evaluate `function` of each item, one stream a core: all but the BLAS is single-threaded."""
    results = []
    for first in range(0, len(items), len(streams())):
        wave = []
        for item, stream in zip(items[first:], streams(), strict=False):
            with mx.stream(stream):
                wave.append(function(item))
        with blas.shared_between(len(wave)):
            mx.eval(wave)
        results += wave
    return results


# The kernels hold no comparison, which would stop g++ from vectorising them, and pair their
# terms to stay within the depth that MLX fuses.


@mx.compile
def _exp_of_negative(x: mx.array) -> mx.array:
    """exp(x) for x <= 0, as a Taylor series of exp(-x / 8) to the power of -8."""
    c = [(-1 / 8) ** n / math.factorial(n) for n in range(8)]
    s = x * x
    pairs = [c[n] + c[n + 1] * x for n in range(0, 8, 2)]
    series = (pairs[0] + s * pairs[1]) + (s * s) * (pairs[2] + s * pairs[3])
    # The floor keeps subnormals, which are slow to multiply, out of the BLAS.
    return 1 / mx.square(mx.square(mx.square(series))) + 1e-30


@mx.compile
def _sigmoid_of_clipped(x: mx.array) -> mx.array:
    """From the (3, 3) Padé approximant of exp(-x / 8), for |x| <= 36."""
    s = x * x
    even, odd = 1 + s * (1 / 640), x * (1 / 16 + s * (1 / 61440))
    return 1 / (1 + mx.square(mx.square(mx.square((even - odd) / (even + odd)))))


@mx.compile
def _times_normal_cdf(x: mx.array, clipped: mx.array) -> mx.array:
    s = clipped * clipped
    s2 = s * s

    def polynomial(c: tuple[float, ...]) -> mx.array:
        return (c[0] + c[1] * s) + s2 * (c[2] + c[3] * s) + (s2 * s2) * (c[4] + c[5] * s)

    return x * (0.5 + clipped * polynomial(_CDF_ABOVE) / polynomial(_CDF_BELOW))


# Arguments are flattened so that every shape and layout shares one kernel, built once.


def sigmoid(x: mx.array) -> mx.array:
    return _sigmoid_of_clipped(mx.clip(x, -36.0, 36.0).flatten()).reshape(x.shape)


def gelu(x: mx.array) -> mx.array:
    flat = x.flatten()
    return _times_normal_cdf(flat, mx.clip(flat, -5.5, 5.5)).reshape(x.shape)


def _softmax_terms(x: mx.array) -> tuple[mx.array, mx.array]:
    """exp(x - peak) and the peak, over the last axis."""
    peak = x.max(axis=-1, keepdims=True)
    return _exp_of_negative((x - mx.maximum(peak, -3e38)).flatten()).reshape(x.shape), peak


def logsumexp(x: mx.array) -> mx.array:
    terms, peak = _softmax_terms(x)
    return mx.log(terms.sum(axis=-1, keepdims=True)) + peak


def attention(
    queries: mx.array, keys: mx.array, values: mx.array, scale: float, mask: mx.array | None
) -> mx.array:
    rows, heads, length, _ = queries.shape
    if (
        mask is None
        and heads == keys.shape[1] > 1
        and (heads * length * keys.shape[2] > _SCORES_THAT_FIT_CACHE)
    ):
        parts = (mx.split(x, heads, axis=1) for x in (queries, keys, values))
        return mx.concatenate(
            [attention(q, k, v, scale, None) for q, k, v in zip(*parts, strict=True)], 1
        )
    grouped = (rows, keys.shape[1], -1)
    scores = (queries * scale).reshape(*grouped, queries.shape[-1]) @ keys.swapaxes(-1, -2)
    if mask is not None:
        scores = (scores.reshape(rows, heads, length, -1) + mask).reshape(scores.shape)
    weights, _ = _softmax_terms(scores)
    mixed = (weights @ values) / weights.sum(axis=-1, keepdims=True)
    return mixed.reshape(rows, heads, length, -1)


def convolution(x: mx.array, weight: mx.array, dilation: int) -> mx.array:
    """A product per tap. MLX's dilated convolution does not use the BLAS."""
    taps = mx.contiguous(weight.transpose(1, 2, 0))
    length = x.shape[1] - dilation * (len(taps) - 1)
    products = (x[:, i * dilation : i * dilation + length] @ tap for i, tap in enumerate(taps))
    return functools.reduce(mx.add, products)


def depthwise(x: mx.array, weight: mx.array, stride: int) -> mx.array:
    """A multiply-add per tap, which vectorises over the channels."""
    kernel = weight.shape[1:-1]
    taps = mx.contiguous(weight.flatten(1).T)
    products = []
    for tap, offsets in zip(taps, itertools.product(*map(range, kernel)), strict=True):
        axes = zip(offsets, x.shape[1:-1], kernel, strict=True)
        window = [slice(first, length - size + first + 1, stride) for first, length, size in axes]
        products.append(x[:, *window] * tap)
    return functools.reduce(mx.add, products)


def arrange(weight: mx.array) -> mx.array:
    """The same matrix, stored by columns: OpenBLAS multiplies few rows by it a third faster."""
    return mx.contiguous(weight.T).T if weight.ndim == 2 and handles(weight) else weight


class QuantizedLinear(nn.QuantizedLinear):
    """Quantised products skip the BLAS, so for many rows it pays to unpack the weights first."""

    def __call__(self, x: mx.array) -> mx.array:
        if x.size < _ROWS_WORTH_UNPACKING * x.shape[-1] or not handles(x):
            return super().__call__(x)
        weight = mx.dequantize(self.weight, self.scales, self.biases, self.group_size, self.bits)
        return mx.addmm(self.bias, x, weight.T) if "bias" in self else x @ weight.T
