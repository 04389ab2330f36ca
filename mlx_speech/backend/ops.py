"""The operations that models call. This module alone chooses between two sets of kernels.

The plain ones are MLX's own, and are what a Mac runs. The others speed up MLX's Linux CPU back end.
"""

import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar, cast

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import device, linux

Function = TypeVar("Function", bound=Callable)
Item = TypeVar("Item")


def uses_linux_kernels() -> bool:
    return device.on_linux_cpu() and not device.plain_ops()


def _linux_takes(x: mx.array) -> bool:
    return x.dtype == mx.float32 and uses_linux_kernels()


def compiled(function: Function, inputs: object = None) -> Function:
    """`mx.compile`, except on the Linux CPU: there it gains nothing and runs g++ for a minute."""
    if uses_linux_kernels():
        return function
    # Each thread has its own traces, which hold the weights. A compiled function that is dropped
    # erases only one thread's.
    for_thread = functools.cache(lambda thread: mx.compile(function, inputs))
    return cast(Function, lambda *arguments: for_thread(threading.get_ident())(*arguments))


def compiled_for_layers() -> Callable[..., mx.array]:
    """Calls (layer, *arrays). A layer's weights are inputs, so that one trace serves its like."""
    current: list[nn.Module] = []
    run = compiled(lambda *arrays: current[0](*arrays), current)

    def call(layer: nn.Module, *arrays: mx.array) -> mx.array:
        current[:] = [layer]
        return run(*arrays)

    return call


def each(function: Callable[[Item], mx.array], items: Sequence[Item]) -> list[mx.array]:
    """Start the evaluation of independent pieces of work."""
    if uses_linux_kernels():
        return linux.spread(function, items)
    results = []
    for item in items:
        results.append(function(item))
        mx.async_eval(results[-1])
    return results


def by_rows(function: Callable[..., Sequence[mx.array]]) -> Callable[..., Sequence[mx.array]]:
    """Mark a function of arrays that treats each row alone, so that a CPU's cores can share it."""
    return functools.partial(linux.by_rows, function) if uses_linux_kernels() else function


def over_positions(function: Callable[..., mx.array], *arrays: mx.array) -> mx.array:
    """Apply a function that treats each position of (..., n, width) arrays alone."""
    shared = _linux_takes(arrays[0])
    return linux.over_positions(function, *arrays) if shared else function(*arrays)


def bytes_per_pass() -> int:
    """The working memory for one pass of an encoder. The Linux kernels want small passes."""
    return 80 * 2**20 if uses_linux_kernels() else min(2**29, device.memory_bytes() // 128)


def arrange(weight: mx.array) -> mx.array:
    """The same values, in the order in memory that the products here prefer."""
    weight = mx.contiguous(weight)
    return linux.arrange(weight) if _linux_takes(weight) else weight


def quantize_layers(network: nn.Module, layouts: Mapping[str, tuple[int, int]]) -> None:
    """Swap the named layers for quantised ones with this (group size, bits)."""
    settings = {name: {"group_size": size, "bits": bits} for name, (size, bits) in layouts.items()}
    nn.quantize(network, class_predicate=lambda name, _: settings.get(name, False))
    for layer in network.modules() if uses_linux_kernels() else ():
        if isinstance(layer, nn.QuantizedLinear):
            object.__setattr__(layer, "__class__", linux.QuantizedLinear)


def attention(
    queries: mx.array, keys: mx.array, values: mx.array, mask: mx.array | None = None
) -> mx.array:
    """Scaled dot-product attention, with the heads merged afterwards.

    queries: (rows, heads, n, dim). keys, values: (rows, kv heads, slots, dim). mask: additive, in
    the queries' dtype, broadcastable to (rows, heads, n, slots). Returns (rows, n, heads * dim).
    """
    scale = queries.shape[-1] ** -0.5
    if _linux_takes(queries):
        mixed = linux.attention(queries, keys, values, scale, mask)
    else:
        mixed = mx.fast.scaled_dot_product_attention(queries, keys, values, scale=scale, mask=mask)
    rows, heads, length, dim = mixed.shape
    return (mixed.swapaxes(1, 2) if length > 1 else mixed).reshape(rows, length, heads * dim)


def split_heads(x: mx.array, heads: int, rows: int | None = None) -> mx.array:
    """(rows, n, heads * dim), or (rows * n, heads * dim) with `rows`, to (rows, heads, n, dim)."""
    rows, dim = rows or len(x), x.shape[-1] // heads
    if x.size == rows * heads * dim:
        return x.reshape(rows, heads, 1, dim)
    return x.reshape(rows, -1, heads, dim).swapaxes(1, 2)


def additive_mask(visible: mx.array, dtype: mx.Dtype) -> mx.array:
    """(rows, n, slots) bool to (rows, 1, n, slots): 0 where visible, minus infinity elsewhere."""
    return mx.where(visible, 0.0, -mx.inf).astype(dtype)[:, None]


def convolution(
    x: mx.array, weight: mx.array, stride: int, padding: int, dilation: int
) -> mx.array:
    """x: (rows, n, in). weight: (out, kernel, in)."""
    if stride == 1 and (_linux_takes(x) or (dilation > 1 and uses_linux_kernels())):
        return linux.convolution(mx.pad(x, [(0, 0), (padding, padding), (0, 0)]), weight, dilation)
    return mx.conv1d(x, weight, stride, padding, dilation)


def transposed_convolution(x: mx.array, weight: mx.array, stride: int, padding: int) -> mx.array:
    """One product and an overlap-add, which skips the zeros that upsampling would insert.

    On Metal `mx.conv_transpose1d` writes them out and multiplies them: `stride` times the work.
    x: (rows, n, in). weight: (out, kernel, in). Returns (rows, about n * stride, out).
    """
    outputs, kernel, _ = weight.shape
    overlaps = -(-kernel // stride)
    taps = mx.pad(weight.swapaxes(0, 1), [(0, overlaps * stride - kernel), (0, 0), (0, 0)])
    pieces = mx.split(x @ taps.flatten(0, 1).T, overlaps, axis=-1)
    shifted = (mx.pad(p, [(0, 0), (i, overlaps - 1 - i), (0, 0)]) for i, p in enumerate(pieces))
    summed = functools.reduce(mx.add, shifted).reshape(len(x), -1, outputs)
    return summed[:, padding : (x.shape[1] - 1) * stride + kernel - padding]


def depthwise(x: mx.array, weight: mx.array, stride: int) -> mx.array:
    """x: (rows, one or two axes, channels). weight: (channels, kernel axes, 1). Zero-padded."""
    # Metal's depthwise kernel is only used when the convolution itself does not pad.
    x = mx.pad(x, [(0, 0), *[(size // 2, size // 2) for size in weight.shape[1:-1]], (0, 0)])
    if _linux_takes(x):
        return linux.depthwise(x, weight, stride)
    return (mx.conv1d if x.ndim == 3 else mx.conv2d)(x, weight, stride, groups=len(weight))


def mean_over_time(x: mx.array) -> mx.array:
    """(rows, n, channels) to (rows, 1, channels), in float32: a sum in half would overflow."""
    if _linux_takes(x):  # On Metal this product would fill only a few threadgroups.
        return mx.full((1, x.shape[1]), 1 / x.shape[1]) @ x
    return x.astype(mx.float32).mean(axis=1, keepdims=True)


def gelu(x: mx.array) -> mx.array:
    return linux.gelu(x) if _linux_takes(x) else nn.gelu(x)


def sigmoid(x: mx.array) -> mx.array:
    return linux.sigmoid(x) if _linux_takes(x) else _sigmoid(x)


def silu(x: mx.array) -> mx.array:
    return x * linux.sigmoid(x) if _linux_takes(x) else _silu(x)


# `mx.sigmoid` spends work on avoiding an overflow, which here only gives the right answer, 0.
_sigmoid = mx.compile(lambda x: 1 / (1 + mx.exp(-x)), shapeless=True)
_silu = mx.compile(lambda x: x / (1 + mx.exp(-x)), shapeless=True)


def logsumexp(x: mx.array) -> mx.array:
    """(..., n) to (..., 1)."""
    return linux.logsumexp(x) if _linux_takes(x) else mx.logsumexp(x, axis=-1, keepdims=True)


def round_up(length: int, multiple: int) -> int:
    """Bucket a length, so that compiled graphs and cached buffers are reused."""
    return -(-length // multiple) * multiple
