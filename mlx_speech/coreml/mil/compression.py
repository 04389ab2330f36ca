"""Compressed constants: their values, and the values that would have been stored the same way."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mlx_speech.coreml.mil.program import DTYPES, Operation, Variable, from_bytes

# Half a step, and a little for tables that were themselves rounded.
_REACH = 0.6
_CODES = ("data", "quantized_data", "nonzero_data")


def value_of(variable: Variable) -> np.ndarray:
    """A constant, in the type that it is declared with."""
    if variable.stored:
        return variable.stored()
    return _unpacked(variable, 0).astype(DTYPES[variable.dtype], copy=False)


def bounds_of(variable: Variable) -> tuple[np.ndarray, np.ndarray]:
    """For each value of a constant, the least and the greatest that would be stored as it."""
    if variable.stored:
        value = variable.stored()
        reach = _REACH * np.abs(np.spacing(value)).astype(np.float32)
        return value - reach, value + reach
    with np.errstate(invalid="ignore"):
        below, above = _unpacked(variable, -1), _unpacked(variable, 1)
    return np.fmin(below, above), np.fmax(below, above)  # A scale may be negative.


def scheme_of(variable: Variable) -> str:
    """How a compressed constant is stored, in words."""
    operation = variable.source
    assert operation
    if "lut" in operation.arguments:
        *_, entries = operation["lut"].shape[:-1] or operation["lut"].shape
        return f"{math.log2(entries or 1):g}-bit palettes"
    codes = next((operation[name] for name in _CODES if name in operation.arguments), variable)
    if codes.compressed and codes is not variable:
        return scheme_of(codes)
    if "scale" not in operation.arguments:
        return "pruned" if "mask" in operation.arguments else "float16"
    scales = operation["scale"]
    by_block = sum(size != 1 for size in scales.shape) > 1
    return codes.dtype + f" in blocks of {variable.size // scales.size}" * by_block


def _unpacked(variable: Variable, side: int) -> np.ndarray:
    """side: 0 for the value, or -1 or 1 for an edge of the values that round to it."""
    if variable.stored:
        return variable.stored()
    operation = variable.source
    assert operation
    given = {name: value_of(operation[name]) for name in operation.arguments}
    if side:
        given |= _edges(operation, given, side)
    results = UNPACKERS[operation.kind](**given)
    result = results[operation.outputs.index(variable)] if operation.outputs[1:] else results
    if not variable.admits(result.shape) and None not in variable.shape:
        raise ValueError(f"{operation} unpacks to {result.shape}, not {variable.shape}")
    return np.asarray(result)


def _edges(operation: Operation, given: dict[str, Any], side: int) -> dict[str, Any]:
    edges: dict[str, Any] = {}
    for name in given.keys() & _CODES:
        whole = "scale" in given and not operation[name].is_float
        edges[name] = given[name] + np.float32(side * _REACH) if whole else given[name]
        if operation[name].compressed:
            edges[name] = _unpacked(operation[name], side)
    if "lut" in given:
        edges["lut"] = _palette_edges(given["lut"], side)
    if operation.kind == "constexpr_sparse_to_dense":
        edges["pruned"] = side * np.inf
    return edges


def _palette_edges(lut: np.ndarray, side: int) -> np.ndarray:
    """Each entry moved towards its neighbour on one side. Beyond the last one there is no edge."""
    if lut.ndim > 1 and lut.shape[-1] > 1:  # Vectors have no order, so only a loose edge is known.
        return lut + side * lut.astype(np.float32).std(axis=-2, keepdims=True)
    entries = side * lut.astype(np.float32).reshape(-1, lut.shape[-2] if lut.ndim > 1 else len(lut))
    ordered = np.pad(np.sort(entries), [(0, 0), (0, 1)], constant_values=np.inf)
    rows = zip(ordered, entries, strict=True)
    following = np.stack([row[np.searchsorted(row[:-1], own, "right")] for row, own in rows])
    return (side * (entries + _REACH * (following - entries))).reshape(lut.shape)


def _in_blocks(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Repeat each entry over its block, along the axes where broadcasting will not."""
    for axis, (blocks, size) in enumerate(zip(table.shape, shape, strict=True)):
        if blocks not in (1, size):
            table = np.repeat(table, size // blocks, axis)
    return table


def _shift_scale(data: np.ndarray, scale: np.ndarray, offset: Any = None) -> np.ndarray:
    shifted = data.astype(np.float32) - (0 if offset is None else _in_blocks(offset, data.shape))
    return np.asarray(shifted * _in_blocks(scale.astype(np.float32), data.shape))


def along(values: Any, axis: Any, rank: int) -> np.ndarray:
    """One value, or one for each index of `axis`, shaped to broadcast over `rank` axes."""
    shape = [1] * rank
    if np.size(values) > 1:
        shape[int(axis)] = -1
    return np.reshape(values, shape)


def _affine(quantized_data: np.ndarray, zero_point: Any, scale: Any, axis: Any) -> np.ndarray:
    rank = quantized_data.ndim
    return _shift_scale(quantized_data, along(scale, axis, rank), along(zero_point, axis, rank))


def _lookup(
    indices: np.ndarray, lut: np.ndarray, shape: Any = None, vector_axis: Any = None
) -> np.ndarray:
    """lut: (blocks along each axis..., entries, vector size). Before iOS 18 it is (entries,)."""
    if shape is not None:
        codes = from_bytes(indices, f"uint{round(math.log2(len(lut)))}", math.prod(shape.tolist()))
        return np.asarray(lut[codes].reshape(shape))
    *blocks, entries, size = lut.shape
    if math.prod(blocks) > 1:
        firsts = entries * np.arange(math.prod(blocks), dtype=np.int32).reshape(blocks)
        indices = indices + _in_blocks(firsts, indices.shape)
    if size == 1:
        return np.asarray(lut.ravel()[indices])
    axis = int(vector_axis) % indices.ndim
    vectors = np.moveaxis(lut.reshape(-1, size)[indices], -1, axis + 1)
    return vectors.reshape(*indices.shape[:axis], -1, *indices.shape[axis + 1 :])


def _scattered(
    nonzero_data: np.ndarray, mask: np.ndarray, shape: Any = None, pruned: float = 0
) -> np.ndarray:
    """Before iOS 18 the mask is flat, and packed."""
    if shape is not None:
        mask = from_bytes(mask, "uint1", math.prod(shape.tolist())).reshape(shape)
    dense = np.full(mask.shape, pruned, np.float32 if pruned else nonzero_data.dtype)
    dense[mask > 0] = nonzero_data
    return dense


def _sparse_lookup(
    indices_mask: np.ndarray, indices_nonzero_data: np.ndarray, lut: Any, vector_axis: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    dense = _lookup(_scattered(indices_nonzero_data, indices_mask), lut, vector_axis=vector_axis)
    mask = _in_blocks(indices_mask, dense.shape)
    return mask, dense[mask > 0]


def _sparse_shift_scale(
    data_mask: np.ndarray, nonzero_data: np.ndarray, scale: np.ndarray, offset: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    dense = _shift_scale(_scattered(nonzero_data, data_mask), scale, offset)
    return data_mask, dense[data_mask > 0]


UNPACKERS: dict[str, Callable[..., Any]] = {
    "constexpr_affine_dequantize": _affine,
    "constexpr_blockwise_shift_scale": _shift_scale,
    "constexpr_cast": lambda source_val, output_dtype: source_val,
    "constexpr_lut_to_dense": _lookup,
    "constexpr_lut_to_sparse": _sparse_lookup,
    "constexpr_sparse_blockwise_shift_scale": _sparse_shift_scale,
    "constexpr_sparse_to_dense": _scattered,
}
