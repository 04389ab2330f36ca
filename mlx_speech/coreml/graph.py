"""MIL reference evaluation: a package's graph, run with coremltools' own NumPy definitions.

This shows what the graph computes. It says nothing of Apple's kernels, their rounding or speed.
"""

import copy
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.package import Package

Values = dict[Any, Any]
"""An array for each MIL variable."""


class _Bound:
    """A variable with a value. Floats report float32, or reductions would round to float16."""

    def __init__(self, variable: Any, value: Any) -> None:
        from coremltools.converters.mil.mil import types

        self._variable = variable
        # NumPy rejects its own bool as `keepdims`.
        self.val = self.sym_val = bool(value) if isinstance(value, np.bool_) else value
        self.shape = np.shape(value)
        self.dtype = types.fp32 if variable.dtype == types.fp16 else variable.dtype

    def __getattr__(self, name: str) -> Any:
        return getattr(self._variable, name)


class ReferenceState(dict[str, np.ndarray]):
    def read_state(self, name: str) -> np.ndarray:
        return self[name]


class Graph:
    """Has `make_state` and `predict`, as Apple's runtime does."""

    def __init__(self, package: Package, *, half: bool = True) -> None:
        """`half` rounds each result to its declared type; otherwise arithmetic is float32."""
        self.package, self.half = package, half
        self.first_overflow: str | None = None
        """The first operation, in any call so far, that made infinities from finite numbers."""
        self.constants: Values = {}
        self.operations = []
        self.quantised = False
        for operation in package.function.operations:
            if operation.op_type == "const":
                self.constants[operation.outputs[0]] = operation.outputs[0].val
            elif operation.op_type.startswith("constexpr_"):
                self.quantised = True
                unpacked = _bind(
                    operation, self.constants, widen=False
                ).materialized_val_inference()
                self.constants |= zip(operation.outputs, _as_tuple(unpacked), strict=True)
            else:
                self.operations.append(operation)

    @functools.cached_property
    def _widened(self) -> Values:
        used = {variable for operation in self.operations for variable in inputs_of(operation)}
        return {v: _widen(value) for v, value in self.constants.items() if v in used}

    def in_float32(self) -> "Graph":
        twin = copy.copy(self)
        twin.half = False
        return twin

    def make_state(self) -> ReferenceState:
        shapes = self.package.signature.states
        return ReferenceState({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})

    def predict(self, data: Mapping[str, Any], state: ReferenceState) -> dict[str, np.ndarray]:
        *_, (_, values) = self.walk(data, state)
        return {output.name: values[output] for output in self.package.function.outputs}

    def walk(self, data: Mapping[str, Any], state: ReferenceState) -> Iterator[tuple[Any, Values]]:
        """Run the operations in turn, yielding each with all the values so far."""
        arguments = self.package.function.inputs
        values = self._widened | {arguments[name]: _widen(value) for name, value in data.items()}
        masks = {arguments["causal_mask"]}
        for operation in self.operations:
            with np.errstate(all="ignore"):
                results = _as_tuple(_evaluate(operation, values, state))
                results = tuple(map(self._stored, operation.outputs, results))
            values |= zip(operation.outputs, results, strict=True)
            if operation.op_type == "coreml_update_state":
                state[operation.state.name] = results[0]
            # Masked scores are meant to reach minus infinity, up to the softmax that ends them.
            if operation.op_type in _MASK_CARRIERS and masks.intersection(inputs_of(operation)):
                masks.update(operation.outputs)
                results = tuple(np.maximum(result, 0) for result in results)
            if not self.first_overflow and not all(np.isfinite(r).all() for r in results):
                self.first_overflow = f"{operation.outputs[0].name} ({operation.op_type})"
            yield operation, values

    def _stored(self, variable: Any, value: Any) -> Any:
        from coremltools.converters.mil.mil import types

        if not types.is_float(variable.dtype):
            return np.asarray(value)
        rounded = self.half and variable.dtype == types.fp16
        return np.asarray(value, np.float16 if rounded else np.float32).astype(np.float32)


_MASK_CARRIERS = ("add", "sub", "cast", "reshape", "expand_dims", "squeeze", "tile", "transpose")


def inputs_of(operation: Any) -> list[Any]:
    return [variable for given in operation.inputs.values() for variable in _as_tuple(given)]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _widen(value: Any) -> Any:
    return value.astype(np.float32) if getattr(value, "dtype", None) == np.float16 else value


def _bind(operation: Any, values: Values, *, widen: bool = True) -> Any:
    """A copy of the operation whose inputs all have values."""

    def bound_variable(variable: Any) -> _Bound:
        result = _Bound(variable, values[variable])
        result.dtype = result.dtype if widen else variable.dtype
        return result

    bound = copy.copy(operation)
    bound._input_vars = dict(operation._input_vars)
    for name, given in operation.inputs.items():
        many = isinstance(given, tuple | list)
        bound._input_vars[name] = (
            tuple(map(bound_variable, given)) if many else bound_variable(given)
        )
        setattr(bound, name, bound._input_vars[name])
    return bound


def _evaluate(operation: Any, values: Values, state: ReferenceState) -> Any:
    match operation.op_type:
        case "read_state":
            return state[operation.input.name]
        case "coreml_update_state":
            return values[operation.value]
        case "silu":  # coremltools defines no value for it.
            return values[operation.x] / (1 + np.exp(-values[operation.x]))
        case "cast" if operation.dtype.val in ("fp16", "fp32"):
            return values[operation.x]  # Rounding to the declared type is the caller's choice.
    try:
        result = _bind(operation, values).value_inference()
    except NotImplementedError:
        result = None
    if result is None:
        raise ModelError(
            f"MIL reference evaluation has no {operation.op_type} ({operation.name}). "
            "Compare this package on a Mac."
        )
    return result
