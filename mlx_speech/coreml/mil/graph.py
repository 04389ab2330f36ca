"""MIL reference evaluation: a function's operations in NumPy, one after another.

This shows what the graph computes. It says nothing of Apple's kernels, their rounding or speed.
"""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil import arithmetic, layers, shaping
from mlx_speech.coreml.mil.compression import UNPACKERS, value_of
from mlx_speech.coreml.mil.program import DTYPES, Function, Operation, Variable

Values = dict[Variable, np.ndarray]

OPERATIONS: dict[str, Callable[..., Any]] = {
    **arithmetic.OPERATIONS,
    **shaping.OPERATIONS,
    **layers.OPERATIONS,
    "read_state": lambda input: input,
    "write_state": lambda input, data: (),
}
REARRANGING = ("cast", "expand_dims", "identity", "reshape", "squeeze", "transpose")
_SOFTMAXES = ("softmax", "scaled_dot_product_attention")
_MASKING = (*REARRANGING, "add", "mul", "select", "slice_by_index", "sub", "tile")


class ReferenceState(dict[str, np.ndarray]):
    def read_state(self, name: str) -> np.ndarray:
        return self[name]


def lacking(function: Function) -> list[str]:
    """The operations that cannot be evaluated here, each once."""
    found, pending = [], list(function.operations)
    for operation in pending:
        pending += (each.source for each in operation.inputs if each.source and each.compressed)
        if not (definition := OPERATIONS.get(operation.kind) or UNPACKERS.get(operation.kind)):
            found.append(operation.kind)
        else:
            unknown = operation.arguments.keys() - _parameters(definition)
            found += (f"{operation.kind} with {name}" for name in sorted(unknown))
    return list(dict.fromkeys(found))


@functools.cache
def _parameters(definition: Callable[..., Any]) -> frozenset[str]:
    return frozenset(inspect.signature(definition).parameters)


class Graph:
    """Has `make_state` and `predict`, as Apple's runtime does."""

    def __init__(
        self,
        function: Function,
        label: str,
        *,
        half: bool = True,
        repeated: bool = False,
        constant: Callable[[Variable], np.ndarray] = value_of,
    ) -> None:
        """half: round each result to its declared type; otherwise arithmetic is float32.

        label: the model's name, for messages. constant: gives a constant's value.
        repeated: whether it will run many times, so that its weights are worth keeping.
        """
        if missing := lacking(function):
            raise ModelError(
                f"{label} needs {', '.join(missing)}, which MIL reference evaluation lacks. "
                "Compare it on a Mac."
            )
        self.function, self.label, self._half = function, label, half
        self.first_overflow: str | None = None
        """The first operation, in any call so far, whose result was not finite."""
        self.first_empty_softmax: str | None = None
        """The first softmax with a row that is masked whole, whose result MIL leaves open."""
        self._constant, self._repeated = constant, repeated or bool(function.states)
        self._kept: Values = {}
        self._masks = _masks(function)
        self._last_use = {v: each for each in function.operations for v in each.inputs}

    def without_rounding(self, constant: Callable[[Variable], np.ndarray]) -> "Graph":
        return Graph(
            self.function, self.label, half=False, repeated=self._repeated, constant=constant
        )

    def make_state(self) -> ReferenceState:
        states = self.function.states.items()
        return ReferenceState({n: np.zeros([s or 1 for s in v.shape], "f4") for n, v in states})

    def predict(
        self, data: Mapping[str, Any], state: ReferenceState | None = None
    ) -> dict[str, np.ndarray]:
        *_, (_, values) = self.walk(data, state)
        return self.outputs(values)

    def outputs(self, values: Values) -> dict[str, np.ndarray]:
        return {each.name: self.value(each, values) for each in self.function.outputs}

    def walk(
        self, data: Mapping[str, Any], state: ReferenceState | None = None
    ) -> Iterator[tuple[Operation, Values]]:
        """Run the operations in turn, yielding each with the values that are still needed."""
        function, state = self.function, self.make_state() if state is None else state
        values = {each: state[name] for name, each in function.states.items()}
        values |= {each: self._typed(each, data[name]) for name, each in function.inputs.items()}
        for operation in function.operations:
            try:
                with np.errstate(all="ignore"):
                    self._run(operation, values)
            except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError) as error:
                raise ModelError(
                    f"{self.label} fails at {operation}: {' '.join(str(error).split())[:160]}. "
                    "It is damaged, or was not made for these inputs: convert it again."
                ) from error
            if operation.kind == "write_state":
                state[operation["input"].name] = values[operation["input"]]
            yield operation, values
            for variable in operation.inputs:
                needed = variable.is_state or variable in function.outputs
                if self._last_use[variable] is operation and not needed:
                    values.pop(variable, None)

    def _run(self, operation: Operation, values: Values) -> None:
        given: dict[str, Any] = {}
        for name, variables in operation.arguments.items():
            arrays = [self.value(variable, values) for variable in variables]
            given[name] = arrays if name == "values" else arrays[0]
        results = OPERATIONS[operation.kind](**given)
        results = results if isinstance(results, tuple) else (results,)
        for variable, result in zip(operation.outputs, results, strict=True):
            values[variable] = result = self._typed(variable, result)
            if not variable.admits(result.shape):
                raise ValueError(f"its result has the shape {result.shape}, not {variable.shape}")
            if variable.is_float and not self.first_overflow and not np.isfinite(result).all():
                self._note_overflow(operation, variable, values)
        if operation.kind == "write_state":
            values[operation["input"]] = given["data"]
        elif operation.kind in _SOFTMAXES and not self.first_empty_softmax:
            scores = given.get("x", given.get("attn_mask", np.ones(1)))
            best = scores.max(int(given.get("axis", -1)))
            if (~best if best.dtype == bool else np.isneginf(best)).any():
                self.first_empty_softmax = str(operation)

    def _note_overflow(self, operation: Operation, variable: Variable, values: Values) -> None:
        """Minus infinity is meant in masked scores, and as the logarithm of nothing."""
        inputs = (self.value(each, values) for each in operation.inputs if each.is_float)
        meant = variable in self._masks or operation.kind == "log"
        meant = meant or (operation.kind in _MASKING and any(np.isneginf(x).any() for x in inputs))
        if not (meant and (values[variable] < np.inf).all()):
            self.first_overflow = str(operation)

    def value(self, variable: Variable, values: Values) -> np.ndarray:
        if not variable.constant:
            return values[variable]
        if (value := self._kept.get(variable)) is None:
            value = self._constant(variable)
            value = value.astype(np.float32, copy=False) if variable.is_float else value
            if self._repeated:
                self._kept[variable] = value
        return value

    def _typed(self, variable: Variable, value: Any) -> np.ndarray:
        """Floats are held as float32, after rounding."""
        if not variable.is_float:
            return np.asarray(value).astype(DTYPES[variable.dtype], copy=False)
        value = np.asarray(value, np.float32)
        return rounded_to_half(value) if self._half and variable.dtype == "fp16" else value


def rounded_to_half(x: np.ndarray) -> np.ndarray:
    """Float32 to the nearest float16, as float32.

    Adding a number 2 ** 13 times as large drops the same bits. NumPy's cast takes 20 times as
    long on x86 for tiny values, which most attention weights are.
    """
    with np.errstate(all="ignore"):
        power = np.asarray(x.view(np.uint32) & 0x7F800000, np.uint32).view(np.float32)
        large = 1.5 * 2**13 * power.clip(2.0**-14, 2.0**16)
        rounded = x + large
        rounded -= large
        if np.abs(rounded).max(initial=0) <= np.finfo(np.float16).max:
            return np.asarray(rounded)
        return x.astype(np.float16).astype(np.float32)


def _masks(function: Function) -> set[Variable]:
    """What masking makes of attention scores on their way to a softmax."""
    wanted: set[Variable] = set()
    masks = set()
    for operation in reversed(function.operations):
        if operation.kind in _SOFTMAXES:
            wanted.update(operation.arguments.get("x") or operation.arguments.get("attn_mask", ()))
        elif operation.kind in _MASKING and operation.outputs[0] in wanted:
            masks.add(operation.outputs[0])
            wanted.update(operation.inputs)
    return masks
