"""Faster forms of a few operations for MLX's Linux CPU back end. Only `ops` chooses them.

There `exp` and `erf` are scalar and cost 15-25 ns a value, while compiled arithmetic is
vectorised. The rational functions below agree with MLX's own to about 1e-6.
"""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import blas

# Minimax fit of (normal CDF - 1/2) / x as a ratio of polynomials in x^2, for |x| <= 5.5.
_CDF_ABOVE = (0.398942235, 0.0338529993, 4.67728152e-3, 1.68829159e-4, 6.35213077e-6, 2.27490559e-8)
_CDF_BELOW = (1.0, 0.251522803, 0.0286460716, 1.88446454e-3, 7.3648564e-5, 1.19749588e-6)
# Least-squares fit of exp(-x / 8) for x <= 0, its relative error weighted by exp(x / 2).
_EXP_OF_EIGHTH = (
    *(1.0, -0.124998981, 0.00781499972, -0.000323617966),
    *(1.07828202e-05, -1.64847084e-07, 1.09182748e-08),
)
_ROWS_WORTH_UNPACKING = 8
_SCORES_THAT_FIT_CACHE = 2**20
_MOST_STREAMS = 8
_VALUES_WORTH_SHARING = 2**19
_POSITIONS_WORTH_SHARING = 128
_FEW_QUERIES = 8
_SMALL_PRODUCT = 1200  # Up to this many outputs, OpenBLAS multiplies without repacking.

Item = TypeVar("Item")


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


def by_rows(function: Callable[..., Sequence[mx.array]], *arrays: mx.array) -> Sequence[mx.array]:
    """A function that treats each row alone, its rows shared among the cores. Stays lazy."""
    rows = len(arrays[0])
    if rows < 2 or max(array.size for array in arrays) < _VALUES_WORTH_SHARING:
        return function(*arrays)
    size, shares = -(-rows // len(streams())), []
    for first, stream in zip(range(0, rows, size), streams(), strict=False):
        with mx.stream(stream):
            shares.append(function(*(array[first : first + size] for array in arrays)))
    return [mx.concatenate(list(parts)) for parts in zip(*shares, strict=True)]


def over_positions(function: Callable[..., mx.array], *arrays: mx.array) -> mx.array:
    length = arrays[0].shape[-2]
    if length < _POSITIONS_WORTH_SHARING:
        return function(*arrays)
    size = -(-length // len(streams()))
    blocks = [[x[..., at : at + size, :] for x in arrays] for at in range(0, length, size)]
    return mx.concatenate(spread(lambda block: function(*block), blocks), axis=-2)


# The kernels hold no comparison, which would stop g++ from vectorising them, and pair their
# terms to stay within the depth that MLX fuses.


@mx.compile
def _exp_of_negative(x: mx.array) -> mx.array:
    """exp(x) for x <= 0, as a polynomial for exp(-x / 8) to the power of -8."""
    c, s = _EXP_OF_EIGHTH, x * x
    series = (c[0] + c[1] * x) + s * (c[2] + c[3] * x) + (s * s) * (c[4] + c[5] * x + c[6] * s)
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
    return mx.log(_sums(terms)) + peak


def _sums(x: mx.array) -> mx.array:
    """(..., n) to (..., 1), through the BLAS: MLX's own sum is scalar."""
    return x @ mx.ones((x.shape[-1], 1))


def attention(
    queries: mx.array, keys: mx.array, values: mx.array, scale: float, mask: mx.array | None
) -> mx.array:
    rows, heads, length, _ = queries.shape
    arrays = [queries * scale, keys, values]
    if mask is not None:
        arrays.append(mx.broadcast_to(mask, mx.broadcast_shapes(mask.shape, (rows, 1, 1, 1))))
    if length <= _FEW_QUERIES:
        return by_rows(lambda *share: [_attend(*share)], *arrays)[0]
    scores = heads * length * keys.shape[2]
    alike = heads == keys.shape[1] and (mask is None or arrays[-1].shape[1] == 1)
    if alike and scores > _SCORES_THAT_FIT_CACHE:
        by_head = zip(*(mx.split(x, heads, axis=1) for x in arrays[:3]), strict=True)
        return mx.concatenate([_attend(*each, *arrays[3:]) for each in by_head], axis=1)
    return _attend(*arrays)


def _attend(
    queries: mx.array, keys: mx.array, values: mx.array, mask: mx.array | None = None
) -> mx.array:
    rows, heads, length, dim = queries.shape
    scores = _scores(queries.reshape(rows, keys.shape[1], -1, dim), keys)
    if mask is not None:
        scores = (scores.reshape(rows, heads, length, -1) + mask).reshape(scores.shape)
    weights, _ = _softmax_terms(scores)
    return ((weights @ values) / _sums(weights)).reshape(rows, heads, length, -1)


def _scores(queries: mx.array, keys: mx.array) -> mx.array:
    """(rows, heads, n, slots). A few queries meet the keys block by block, twice as fast."""
    length, slots = queries.shape[2], keys.shape[2]
    if length > _FEW_QUERIES:
        return queries @ keys.swapaxes(-1, -2)
    fewest = -(-length * slots // _SMALL_PRODUCT)
    blocks = next((n for n in range(fewest, 2 * fewest + 1) if slots % n == 0), 1)
    scores = queries[:, :, None] @ mx.unflatten(keys, 2, (blocks, -1)).swapaxes(-1, -2)
    return scores.swapaxes(2, 3).flatten(3)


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
    if weight.ndim != 2:
        return weight
    # Strips that fit the cache transpose four times as fast as the whole.
    strips = [weight[first : first + 64].T for first in range(0, len(weight), 64)]
    return mx.contiguous(mx.concatenate(strips, axis=1)).T


class QuantizedLinear(nn.QuantizedLinear):
    """Quantised products skip the BLAS, so for many rows it pays to unpack the weights first."""

    def __call__(self, x: mx.array) -> mx.array:
        if x.size < _ROWS_WORTH_UNPACKING * x.shape[-1] or x.dtype != mx.float32:
            return super().__call__(x)
        weight = mx.dequantize(self.weight, self.scales, self.biases, self.group_size, self.bits)
        return mx.addmm(self.bias, x, weight.T) if "bias" in self else x @ weight.T
