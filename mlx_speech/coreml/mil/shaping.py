"""MIL's operations that move values about. Arguments have MIL's names and defaults."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_PADDINGS: dict[str, Any] = {"reflect": "reflect", "replicate": "edge"}
_UPDATES = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"max": np.maximum, "min": np.minimum},
}


def _reshape(x: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """A size of 0 keeps that of x, counting axes from the last."""
    kept = [*[1] * len(shape), *x.shape][x.ndim :]
    return x.reshape([size or own for size, own in zip(shape.tolist(), kept, strict=True)])


def _squeeze(x: np.ndarray, axes: Any = None) -> np.ndarray:
    return x.squeeze(None if axes is None else tuple(a for a in axes if x.shape[a] == 1))


def _index(
    begin: Any, end: Any, stride: Any, begin_mask: Any, end_mask: Any, squeeze_mask: Any
) -> tuple[Any, ...]:
    given = (begin, end, 1 if stride is None else stride, begin_mask, end_mask, squeeze_mask)
    axes = zip(*(each.tolist() for each in np.broadcast_arrays(*given)), strict=True)
    return tuple(
        (0 if open_start else first)
        if single
        else slice(None if open_start else first, None if open_end else stop, step)
        for first, stop, step, open_start, open_end, single in axes
    )


def _slice(
    x: np.ndarray,
    begin: Any,
    end: Any,
    stride: Any = None,
    begin_mask: Any = False,
    end_mask: Any = False,
    squeeze_mask: Any = False,
) -> Any:
    return x[_index(begin, end, stride, begin_mask, end_mask, squeeze_mask)]


def _slice_update(
    x: np.ndarray,
    update: np.ndarray,
    begin: Any,
    end: Any,
    stride: Any = None,
    begin_mask: Any = False,
    end_mask: Any = False,
    squeeze_mask: Any = False,
) -> np.ndarray:
    x = x.copy()
    x[_index(begin, end, stride, begin_mask, end_mask, squeeze_mask)] = update
    return x


def _slice_by_size(x: np.ndarray, begin: np.ndarray, size: np.ndarray) -> np.ndarray:
    starts = np.where(begin < 0, begin + x.shape, begin)
    return x[tuple(slice(b, None if n < 0 else b + n) for b, n in zip(starts, size, strict=True))]


def _concat(values: Sequence[np.ndarray], axis: Any, interleave: Any = False) -> np.ndarray:
    whole = np.concatenate([np.atleast_1d(each) for each in values], int(axis))
    return (
        np.stack(values, int(axis) % whole.ndim + 1).reshape(whole.shape) if interleave else whole
    )


def _split(x: np.ndarray, axis: Any, num_splits: Any = None, split_sizes: Any = None) -> Any:
    cuts = int(num_splits) if split_sizes is None else np.cumsum(split_sizes)[:-1]
    return tuple(np.split(x, cuts, int(axis)))


def _pad(x: np.ndarray, pad: np.ndarray, mode: Any = "constant", constant_val: Any = 0) -> Any:
    """pad: the amounts before and after each of the last axes."""
    amounts = np.pad(pad.reshape(-1, 2), [(x.ndim - len(pad) // 2, 0), (0, 0)])
    if mode == "constant":
        return np.pad(x, amounts, constant_values=constant_val)
    return np.pad(x, amounts, _PADDINGS[str(mode)])


def _gather(
    x: np.ndarray, indices: Any, axis: Any = 0, batch_dims: Any = 0, validate_indices: Any = False
) -> Any:
    if not batch_dims:
        return np.take(x, indices, int(axis))
    rows = zip(x, indices, strict=True)
    return np.stack([_gather(row, own, axis % x.ndim - 1, batch_dims - 1) for row, own in rows])


def _gather_nd(x: np.ndarray, indices: Any, batch_dims: Any = 0, validate_indices: Any = 0) -> Any:
    if not batch_dims:
        return x[tuple(np.moveaxis(indices, -1, 0))]
    return np.stack([_gather_nd(*pair, batch_dims - 1) for pair in zip(x, indices, strict=True)])


def _updated(data: np.ndarray, index: tuple[Any, ...], updates: Any, mode: Any) -> np.ndarray:
    data = data.copy()
    if mode == "update":
        data[index] = updates
    else:
        _UPDATES[str(mode)].at(data, index, updates)
    return data


def _scatter_along_axis(
    data: np.ndarray,
    indices: np.ndarray,
    updates: np.ndarray,
    axis: Any = 0,
    mode: Any = "add",
    validate_indices: Any = False,
) -> np.ndarray:
    index: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    index[int(axis)] = indices
    return _updated(data, tuple(index), updates, mode)


def _band_part(x: np.ndarray, lower: Any = -1, upper: Any = -1) -> np.ndarray:
    x = x if lower < 0 else np.triu(x, -int(lower))
    return x if upper < 0 else np.tril(x, int(upper))


def _one_hot(
    indices: Any, one_hot_vector_size: Any, axis: Any = -1, on_value: Any = 1, off_value: Any = 0
) -> np.ndarray:
    hot = indices[..., None] == np.arange(one_hot_vector_size)
    return np.moveaxis(np.where(hot, on_value, off_value), -1, int(axis))


def _argsort(x: np.ndarray, axis: Any = -1, ascending: Any = False) -> np.ndarray:
    return np.argsort(x if ascending else -x, int(axis), kind="stable")


def _topk(
    x: np.ndarray,
    k: Any = 1,
    axis: Any = -1,
    ascending: Any = False,
    sort: Any = True,
    return_indices: Any = True,
    output_indices_dtype: Any = None,
) -> tuple[np.ndarray, ...]:
    indices = _argsort(x, axis, ascending).take(range(int(k)), int(axis))
    return (np.take_along_axis(x, indices, int(axis)), indices)[: 1 + bool(return_indices)]


def _sliding_windows(x: np.ndarray, axis: Any, size: Any, stride: Any = 1) -> np.ndarray:
    axis = int(axis) % x.ndim
    windows = np.moveaxis(sliding_window_view(x, int(size), axis), -1, axis + 1)
    return windows[(*itertools.repeat(slice(None), axis), slice(None, None, int(stride)))]


def _upsample(x: np.ndarray, scale_factor_height: Any = 1, scale_factor_width: Any = 1) -> Any:
    for axis, factor in ((-2, float(scale_factor_height)), (-1, float(scale_factor_width))):
        x = x.take((np.arange(int(x.shape[axis] * factor)) / factor).astype(int), axis)
    return x


OPERATIONS: dict[str, Callable[..., Any]] = {
    "shape": lambda x: np.array(x.shape),
    "reshape": _reshape,
    "flatten2d": lambda x, axis=1: x.reshape(math.prod(x.shape[: int(axis)]), -1),
    "squeeze": _squeeze,
    "expand_dims": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "transpose": lambda x, perm: x.transpose(perm),
    "reverse": lambda x, axes=None: np.flip(x, None if axes is None else tuple(axes)),
    "tile": lambda x, reps: np.tile(x, reps),
    "pad": _pad,
    "concat": _concat,
    "stack": lambda values, axis: np.stack(values, int(axis)),
    "split": _split,
    "slice_by_index": _slice,
    "slice_by_size": _slice_by_size,
    "slice_update": _slice_update,
    "sliding_windows": _sliding_windows,
    "upsample_nearest_neighbor": _upsample,
    "gather": _gather,
    "gather_nd": _gather_nd,
    "gather_along_axis": lambda x, indices, axis=0, validate_indices=False: np.take_along_axis(
        x, indices, int(axis)
    ),
    "scatter": lambda data, indices, updates, axis=0, mode="add", validate_indices=False: _updated(
        data, (*[slice(None)] * (int(axis) % data.ndim), indices), updates, mode
    ),
    "scatter_nd": lambda data, indices, updates, mode="add", validate_indices=False: _updated(
        data, tuple(np.moveaxis(indices, -1, 0)), updates, mode
    ),
    "scatter_along_axis": _scatter_along_axis,
    "fill": lambda shape, value=0: np.full(shape, value),
    "fill_like": lambda ref_tensor, value=0: np.full(ref_tensor.shape, value),
    "range_1d": lambda start, end, step: np.arange(start, end, step),
    "band_part": _band_part,
    "one_hot": _one_hot,
    "non_zero": lambda x: np.argwhere(x),
    "argsort": _argsort,
    "topk": _topk,
}
