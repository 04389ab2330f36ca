"""What is put on trial: a function of a package, its twin in MLX, and what both are given."""

import abc
import itertools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

import mlx.core as mx
import numpy as np

from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.display import listing
from mlx_speech.coreml.mil.program import Function, Variable
from mlx_speech.coreml.package import Package
from mlx_speech.models.parts import Part

MASKED = -30_000  # Not the lowest float16, which any score would carry over the edge.
Arrays = Mapping[str, np.ndarray]


class Side(Protocol):
    """What runs a function: Apple's runtime, or the reference."""

    def make_state(self) -> Any: ...

    def predict(self, data: Arrays, state: Any = None) -> dict[str, np.ndarray]: ...


class Place(NamedTuple):
    package: Package
    function: Function
    model: str
    """The name of what it is held against."""

    def foreign(self, why: str) -> ModelError:
        return ModelError(
            f"{self.package.path} is not from {self.model}: {why}. "
            "Give the model that it was converted from."
        )


class Output(NamedTuple):
    values: np.ndarray
    """(rows, width), as MLX has them."""
    flaws: tuple[str, ...] = ()
    """What is wrong beside the values."""


class Case(abc.ABC):
    place: Place
    twin: Part
    output: Variable
    expected: np.ndarray
    """(rows, width)."""
    weights: Mapping[str, mx.array]
    layers: Mapping[str, mx.array] = {}
    """Each layer's (rows, width) result in the last call."""
    calls = 1
    input: Variable | None = None
    """One that should reach the first layer as it is."""
    hides_output = False
    """Whether `output` lies inside the function, where Apple's runtime does not show it."""
    notes: tuple[str, ...] = ()

    @abc.abstractmethod
    def run(self, side: Side) -> Output: ...

    @abc.abstractmethod
    def rehearse(self) -> object:
        """The same calls in MLX, to be timed."""


def shown(variables: Iterable[Variable]) -> str:
    return listing(
        [f"{v.name} [{'x'.join(str(size or '?') for size in v.shape)}]" for v in variables]
    )


def arranged(value: np.ndarray, variable: Variable) -> np.ndarray | None:
    """In the variable's shape, with its axes in order or reversed, and repeated if it must be."""
    wanted = variable.shape
    while value.ndim > len(wanted) and 1 in value.shape:
        value = value.squeeze(value.shape.index(1))
    places = list(itertools.combinations(range(len(wanted)), value.ndim))[::-1]
    for repeated, turned, axes in itertools.product((False, True), (value, value.T), places):
        others = tuple(axis for axis in range(len(wanted)) if axis not in axes)
        spread = np.expand_dims(turned, others)
        shape = tuple(
            (wanted[axis] or 1) if repeated and axis in others else size
            for axis, size in enumerate(spread.shape)
        )
        if variable.admits(shape):
            return np.broadcast_to(spread, shape).astype("f4" if variable.is_float else "i4")
    return None


def vectors(output: np.ndarray, width: int) -> np.ndarray:
    """(vectors, width), from its last axis of that size."""
    axis = max(axis for axis, size in enumerate(output.shape) if size == width)
    return np.moveaxis(np.asarray(output, np.float32), axis, -1).reshape(-1, width)


def centred(logits: np.ndarray) -> np.ndarray:
    """A shift that all logits share changes no probability."""
    with np.errstate(invalid="ignore"):
        return np.asarray(logits - logits.mean(axis=-1, keepdims=True))


def as_numpy(x: mx.array) -> np.ndarray:
    return np.array(x.astype(mx.float32))
