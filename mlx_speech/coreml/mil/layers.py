"""MIL's layers: products, convolutions, pools, norms and the LSTM.

Arguments have MIL's names and defaults. Images are (batch, channels, one to three axes).
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlx_speech.coreml.mil import arithmetic
from mlx_speech.coreml.mil.compression import along


def _linear(x: np.ndarray, weight: np.ndarray, bias: Any = 0) -> np.ndarray:
    return np.asarray(x.reshape(-1, x.shape[-1]) @ weight.T + bias).reshape(*x.shape[:-1], -1)


def _matmul(x: Any, y: Any, transpose_x: Any = False, transpose_y: Any = False) -> Any:
    x = x.mT if transpose_x and x.ndim > 1 else x
    return x @ (y.mT if transpose_y and y.ndim > 1 else y)


def _attention(query: np.ndarray, key: np.ndarray, value: np.ndarray, attn_mask: Any = None) -> Any:
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    if attn_mask is not None:
        boolean = attn_mask.dtype == bool
        scores = np.where(attn_mask, scores, -np.inf) if boolean else scores + attn_mask
    return arithmetic.softmax(scores) @ value


def _each_axis(given: Any, rank: int) -> np.ndarray:
    return np.ones(rank, int) if given is None else np.asarray(given, int)


def _every(steps: Iterable[int]) -> tuple[Any, ...]:
    """An index that takes such steps along the last axes."""
    return ..., *(slice(None, None, step) for step in steps)


def _padding(
    sizes: Sequence[int], spans: np.ndarray, strides: np.ndarray, pad_type: Any, pad: Any
) -> np.ndarray:
    """(axes, 2): the amounts before and after."""
    if pad_type in ("same", "same_lower"):
        total = np.maximum((-(-np.array(sizes) // strides) - 1) * strides + spans - sizes, 0)
        halves = np.stack([total // 2, total - total // 2], axis=1)
        return halves if pad_type == "same" else halves[:, ::-1]
    if pad_type not in ("valid", "custom"):
        raise ValueError(f"no padding is called {pad_type}")
    custom = pad_type == "custom" and pad is not None
    return np.reshape(pad, (-1, 2)).astype(int) if custom else np.zeros((len(sizes), 2), int)


def _windows(
    x: np.ndarray, amounts: np.ndarray, spans: np.ndarray, strides: np.ndarray, fill: float = 0
) -> np.ndarray:
    """A view: (batch, channels, output axes..., window axes...)."""
    x = np.pad(x, [(0, 0), (0, 0), *amounts], constant_values=fill)
    windows = sliding_window_view(x, tuple(spans), tuple(range(2, x.ndim)))
    return np.asarray(windows[_every([1, 1, *strides, *[1] * len(strides)])])


def _conv(
    x: np.ndarray,
    weight: np.ndarray,
    bias: Any = 0,
    strides: Any = None,
    pad_type: Any = "valid",
    pad: Any = None,
    dilations: Any = None,
    groups: Any = 1,
) -> np.ndarray:
    """weight: (out, in / groups, kernel axes...)."""
    rank = x.ndim - 2
    strides, dilations = _each_axis(strides, rank), _each_axis(dilations, rank)
    spans = (np.array(weight.shape[2:]) - 1) * dilations + 1
    windows = _windows(x, _padding(x.shape[2:], spans, strides, pad_type, pad), spans, strides)
    taps = windows[_every(dilations)]
    sizes = taps.shape[2 : 2 + rank]
    taps = np.moveaxis(taps, range(2, 2 + rank), range(-rank, 0))
    kernels = weight.reshape(int(groups), len(weight) // int(groups), -1)
    # Unfolding copies each value once for every tap, so rows go singly.
    rows = [kernels @ row.reshape(int(groups), -1, math.prod(sizes)) for row in taps]
    return np.asarray(np.stack(rows).reshape(len(x), -1, *sizes) + along(bias, 1, x.ndim))


def _conv_transpose(
    x: np.ndarray,
    weight: np.ndarray,
    bias: Any = 0,
    pad: Any = None,
    output_shape: Any = None,
    pad_type: Any = "valid",
    strides: Any = None,
    dilations: Any = None,
    groups: Any = 1,
) -> np.ndarray:
    """A convolution of x spread out by the strides. weight: (in, out / groups, kernel axes...)."""
    rank, sizes = x.ndim - 2, np.array(x.shape[2:])
    strides, dilations = _each_axis(strides, rank), _each_axis(dilations, rank)
    reach = (np.array(weight.shape[2:]) - 1) * dilations
    spread = np.zeros((*x.shape[:2], *(sizes * strides)), x.dtype)
    spread[_every(strides)] = x
    kernels = weight.reshape(int(groups), -1, *weight.shape[1:]).swapaxes(1, 2)
    kernels = np.flip(kernels.reshape(-1, *kernels.shape[2:]), tuple(range(2, x.ndim)))
    whole = _conv(spread, kernels, bias, None, "custom", reach.repeat(2), dilations, groups)
    cuts = _padding((sizes * strides).tolist(), reach + 1, strides, pad_type, pad)
    kept = (sizes - 1) * strides + reach + 1 - cuts.sum(axis=1)
    kept = kept if output_shape is None else output_shape[2:]
    index: list[Any] = [..., *map(slice, cuts[:, 0], cuts[:, 0] + kept)]
    return np.asarray(whole[tuple(index)])


def _pool(
    reduce: Callable[..., Any], fill: float, *, averages: bool = False
) -> Callable[..., np.ndarray]:
    def pool(
        x: np.ndarray,
        kernel_sizes: np.ndarray,
        strides: Any = None,
        pad_type: Any = "valid",
        pad: Any = None,
        ceil_mode: Any = False,
        exclude_padding_from_average: Any = False,
    ) -> np.ndarray:
        sizes, strides = np.array(x.shape[2:]), _each_axis(strides, x.ndim - 2)
        amounts = _padding(x.shape[2:], kernel_sizes, strides, pad_type, pad)
        overhang = np.zeros_like(amounts)
        if ceil_mode:  # One more window, if it starts before the padding at the end.
            slack = sizes + amounts.sum(axis=1) - kernel_sizes
            more = -slack % strides
            overhang[:, 1] = more * (slack + more < sizes + amounts[:, 0])

        def pooled(values: np.ndarray, amounts: np.ndarray) -> np.ndarray:
            windows = _windows(values, amounts, kernel_sizes, strides, fill)
            return np.asarray(reduce(windows, axis=tuple(range(x.ndim, windows.ndim))))

        if not averages:
            return pooled(x, amounts + overhang)
        counts = np.pad(
            np.ones_like(x[:1, :1]),
            [(0, 0), (0, 0), *amounts],
            constant_values=not exclude_padding_from_average,
        )
        return pooled(x, amounts + overhang) / pooled(counts, overhang)

    return pool


def _standardised(x: np.ndarray, axes: tuple[int, ...], epsilon: Any) -> np.ndarray:
    centred = x - x.mean(axes, keepdims=True)
    return np.asarray(centred / np.sqrt(np.square(centred).mean(axes, keepdims=True) + epsilon))


def _layer_norm(
    x: np.ndarray, axes: Any = None, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5
) -> np.ndarray:
    axes = tuple(range(x.ndim) if axes is None else axes % x.ndim)
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    gamma, beta = (np.reshape(each, shape) if np.ndim(each) else each for each in (gamma, beta))
    return np.asarray(_standardised(x, axes, epsilon) * gamma + beta)


def _instance_norm(x: np.ndarray, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5) -> Any:
    normed = _standardised(x, tuple(range(2, x.ndim)), epsilon)
    return normed * along(gamma, 1, x.ndim) + along(beta, 1, x.ndim)


def _batch_norm(
    x: np.ndarray, mean: Any, variance: Any, gamma: Any = 1, beta: Any = 0, epsilon: Any = 1e-5
) -> Any:
    scale = along(gamma / np.sqrt(variance + epsilon), 1, x.ndim)
    return (x - along(mean, 1, x.ndim)) * scale + along(beta, 1, x.ndim)


def _lstm(
    x: np.ndarray,
    initial_h: np.ndarray,
    initial_c: np.ndarray,
    weight_ih: np.ndarray,
    weight_hh: np.ndarray,
    bias: Any = 0,
    weight_ih_back: Any = None,
    weight_hh_back: Any = None,
    bias_back: Any = 0,
    direction: Any = "forward",
    output_sequence: Any = False,
    recurrent_activation: Any = "sigmoid",
    cell_activation: Any = "tanh",
    activation: Any = "tanh",
) -> tuple[np.ndarray, ...]:
    """x: (steps, batch, inputs). Gates are in the order input, forget, output, cell."""
    gate, squash_new, squash_cell = (
        arithmetic.OPERATIONS[str(name)]
        for name in (recurrent_activation, cell_activation, activation)
    )
    passes = [(-1 if direction == "reverse" else 1, weight_ih, weight_hh, bias)]
    if direction == "bidirectional":
        passes.append((-1, weight_ih_back, weight_hh_back, bias_back))
    states = (np.split(each, len(passes), axis=1) for each in (initial_h, initial_c))
    results = []
    for (order, inputs, recurrent, shift), output, cell in zip(passes, *states, strict=True):
        outputs = []
        for step in _linear(x, inputs, shift)[::order]:
            enter, keep, leave, new = np.split(step + output @ recurrent.T, 4, axis=1)
            cell = gate(keep) * cell + gate(enter) * squash_new(new)
            output = gate(leave) * squash_cell(cell)
            outputs.append(output)
        results.append((np.stack(outputs[::order] if output_sequence else [output]), output, cell))
    return tuple(np.concatenate(each, axis=-1) for each in zip(*results, strict=True))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "matmul": _matmul,
    "einsum": lambda values, equation: np.einsum(str(equation), *values, optimize=True),
    "scaled_dot_product_attention": _attention,
    "conv": _conv,
    "conv_transpose": _conv_transpose,
    "max_pool": _pool(np.max, -np.inf),
    "avg_pool": _pool(np.sum, 0, averages=True),
    "l2_pool": _pool(lambda x, axis: np.sqrt(np.square(x).sum(axis)), 0),
    "layer_norm": _layer_norm,
    "instance_norm": _instance_norm,
    "batch_norm": _batch_norm,
    "l2_norm": lambda x, epsilon=1e-6: (
        x / np.sqrt(np.square(x).sum((-3, -2, -1), keepdims=True) + epsilon)
    ),
    "lstm": _lstm,
}
