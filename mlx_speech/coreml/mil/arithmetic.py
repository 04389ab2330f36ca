"""MIL's elementwise operations and reductions. Arguments have MIL's names and defaults."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.mil.compression import along
from mlx_speech.coreml.mil.program import DTYPES


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, y: function(x, y)


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: np.ndarray, axes: Any = None, keep_dims: Any = False) -> Any:
        return function(x, axis=None if axes is None else tuple(axes), keepdims=bool(keep_dims))

    return reduce


def _search(function: Callable[..., Any]) -> Callable[..., Any]:
    def search(x: np.ndarray, axis: Any = -1, keep_dims: Any = False, output_dtype: Any = 0) -> Any:
        return function(x, axis=int(axis), keepdims=bool(keep_dims))

    return search


def _erf(x: np.ndarray) -> np.ndarray:
    return np.array(mx.erf(mx.array(np.array(x, np.float32, order="C"))))  # NumPy has none.


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def softmax(x: np.ndarray, axis: Any = -1) -> np.ndarray:
    """A row that is all minus infinity gives zeros, as in PyTorch's attention."""
    weights = x - np.maximum(x.max(int(axis), keepdims=True), np.finfo(np.float32).min)
    np.exp(weights, out=weights)
    weights /= np.maximum(weights.sum(int(axis), keepdims=True), 1)
    return np.asarray(weights)


def _gelu(x: np.ndarray, mode: Any = "EXACT") -> np.ndarray:
    if mode == "TANH_APPROXIMATION":
        return x * sigmoid(1.5957691216 * (x + 0.044715 * x * x * x))
    if mode == "SIGMOID_APPROXIMATION":
        return x * sigmoid(1.702 * x)
    return 0.5 * x * (1 + _erf(x * 0.5**0.5))


def _log_sum_exp(x: np.ndarray, **how: Any) -> Any:
    return np.logaddexp.reduce(x, **how)


def _cumsum(x: np.ndarray, axis: Any = 0, exclusive: Any = False, reverse: Any = False) -> Any:
    if reverse:
        return np.flip(_cumsum(np.flip(x, int(axis)), axis, exclusive), int(axis))
    return np.cumsum(x, int(axis)) - (x if exclusive else 0)


def _quantize(
    input: np.ndarray, scale: Any, output_dtype: Any, zero_point: Any = 0, axis: Any = 0
) -> np.ndarray:
    steps = np.rint(input / along(scale, axis, input.ndim)) + along(zero_point, axis, input.ndim)
    limits = np.iinfo(DTYPES[str(output_dtype)])
    return np.asarray(steps.clip(limits.min, limits.max))


def _dequantize(input: np.ndarray, scale: Any, zero_point: Any = 0, axis: Any = 0) -> np.ndarray:
    shifted = input.astype(np.float32) - along(zero_point, axis, input.ndim)
    return np.asarray(shifted * along(scale, axis, input.ndim))


_UNARY = (
    *("abs", "acos", "asin", "atan", "atanh", "ceil", "cos", "cosh", "exp", "exp2", "floor"),
    *("logical_not", "round", "sign", "sin", "sinh", "sqrt", "square", "tan", "tanh"),
)
_BINARY = (
    *("add", "equal", "greater", "greater_equal", "less", "less_equal", "logical_and"),
    *("logical_or", "logical_xor", "maximum", "minimum", "mod", "not_equal", "pow"),
)
OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: _unary(getattr(np, name)) for name in _UNARY},
    **{name: _binary(getattr(np, name)) for name in _BINARY},
    "sub": _binary(np.subtract),
    "mul": _binary(np.multiply),
    "real_div": _binary(np.divide),
    "floor_div": _binary(np.floor_divide),
    "select": lambda cond, a, b: np.where(cond, a, b),
    "identity": lambda x: x,
    "cast": lambda x, dtype: x,  # Every result is given its declared type.
    "quantize": _quantize,
    "dequantize": _dequantize,
    "erf": _erf,
    "log": lambda x, epsilon=1e-45: np.log(x + epsilon),
    "rsqrt": lambda x, epsilon=1e-12: 1 / np.sqrt(x + epsilon),
    "inverse": lambda x, epsilon=1e-4: 1 / (x + epsilon),
    "clip": lambda x, alpha, beta: np.clip(x, alpha, beta),
    "threshold": lambda x, alpha: np.maximum(x, alpha),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "clamped_relu": lambda x, alpha, beta: np.minimum(np.where(x < 0, alpha * x, x), beta),
    "thresholded_relu": lambda x, alpha: np.where(x < alpha, 0, x),
    "prelu": lambda x, alpha: np.where(x < 0, along(alpha, 1, x.ndim) * x, x),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "gelu": _gelu,
    "sigmoid": sigmoid,
    "sigmoid_hard": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "silu": lambda x: x * sigmoid(x),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softplus_parametric": lambda x, alpha, beta: (
        along(alpha, 1, x.ndim) * np.logaddexp(along(beta, 1, x.ndim) * x, 0)
    ),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "scaled_tanh": lambda x, alpha=1, beta=1: alpha * np.tanh(beta * x),
    "linear_activation": lambda x, alpha, beta=0: alpha * x + beta,
    "softmax": softmax,
    "cumsum": _cumsum,
    **{f"reduce_{n}": _reduction(getattr(np, n)) for n in ("max", "mean", "min", "prod", "sum")},
    "reduce_l1_norm": _reduction(lambda x, **how: np.sum(np.abs(x), **how)),
    "reduce_l2_norm": _reduction(lambda x, **how: np.sqrt(np.sum(x * x, **how))),
    "reduce_sum_square": _reduction(lambda x, **how: np.sum(x * x, **how)),
    "reduce_log_sum": _reduction(lambda x, **how: np.log(np.sum(x, **how))),
    "reduce_log_sum_exp": _reduction(_log_sum_exp),
    "reduce_argmax": _search(np.argmax),
    "reduce_argmin": _search(np.argmin),
}
