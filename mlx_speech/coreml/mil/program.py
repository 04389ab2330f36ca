"""A MIL function as plain data, whichever form it was read from."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

Shape = tuple[int | None, ...]
"""None stands for a size that is known only when the function runs."""
Ranges = tuple[tuple[int, int], ...]
"""The least and the greatest size of each axis."""

MOST_VALUES = 2**31
_PACKED_BITS = {"int4": 4, "uint1": 1, "uint2": 2, "uint3": 3, "uint4": 4, "uint6": 6}
DTYPES: dict[str, np.dtype] = {
    **{f"fp{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{u}int{bits}": np.dtype(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{name: np.dtype("uint8" if name[0] == "u" else "int8") for name in _PACKED_BITS},
    "bool": np.dtype(bool),
    "string": np.dtype(str),
}


@dataclass(eq=False)
class Variable:
    dtype: str
    shape: Shape
    name: str = ""
    is_state: bool = False
    stored: Callable[[], np.ndarray] | None = field(default=None, repr=False)
    """Reads a plain constant."""
    source: "Operation | None" = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.size > MOST_VALUES:
            raise ValueError(f"a tensor has over {MOST_VALUES:,} values")

    @property
    def size(self) -> int:
        return math.prod(1 if size is None else size for size in self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("fp")

    @property
    def compressed(self) -> bool:
        return self.source is not None and self.source.kind.startswith("constexpr_")

    @property
    def constant(self) -> bool:
        return self.stored is not None or self.compressed

    def admits(self, shape: tuple[int, ...]) -> bool:
        pairs = zip(self.shape, shape, strict=False)
        return len(shape) == len(self.shape) and all(own in (None, size) for own, size in pairs)


Arguments = Mapping[str, Sequence[Variable]]


@dataclass(eq=False)
class Operation:
    kind: str
    arguments: Arguments
    outputs: Sequence[Variable]

    def __getitem__(self, name: str) -> Variable:
        return self.arguments[name][0]

    @property
    def inputs(self) -> Iterator[Variable]:
        return (variable for given in self.arguments.values() for variable in given)

    def __str__(self) -> str:
        return f"{self.outputs[0].name} ({self.kind})" if self.outputs else self.kind


class Function:
    """Built in program order. Constants hang on the operations that take them."""

    def __init__(self, name: str, parameters: Sequence[Variable]) -> None:
        self.name = name
        self.inputs = {each.name: each for each in parameters if not each.is_state}
        self.states = {each.name: each for each in parameters if each.is_state}
        self.outputs: list[Variable] = []
        self.operations: list[Operation] = []
        self.flexible: dict[str, list[Ranges]] = {}
        """The shapes that the model's description allows an input."""
        self._declared = self.inputs | self.states

    def __getitem__(self, name: str) -> Variable:
        if name not in self._declared:
            raise ValueError(f"{name} is used and never defined")
        return self._declared[name]

    def add(self, kind: str, arguments: Arguments, outputs: Sequence[Variable]) -> None:
        """`arguments` include the attributes, where older programs keep a constant's parts."""
        operation = Operation(kind, {k: v for k, v in arguments.items() if k != "name"}, outputs)
        if not all(arguments.values()) or bool(outputs) == (kind == "write_state"):
            raise ValueError(f"{operation} lacks an argument or a result")
        if kind == "const":
            value = operation["val"]
            if value.stored is None or (outputs[0].dtype, outputs[0].shape) != (
                value.dtype,
                value.shape,
            ):
                raise ValueError(f"{outputs[0].name} has a value of another type")
            outputs[0].stored = value.stored
        else:
            for output in outputs:
                output.source = operation
            if not kind.startswith("constexpr_"):
                self.operations.append(operation)
            elif not all(variable.constant for variable in operation.inputs):
                raise ValueError(f"{operation} is not made of constants")
        self._declared |= {output.name: output for output in outputs}

    def shapes(self, name: str) -> list[Ranges]:
        declared = self.inputs[name].shape
        ranges = tuple((1, MOST_VALUES) if size is None else (size, size) for size in declared)
        return self.flexible.get(name) or [ranges]

    @property
    def constants(self) -> list[Variable]:
        used = (variable for operation in self.operations for variable in operation.inputs)
        return list(dict.fromkeys(variable for variable in used if variable.constant))


def size_range(least: int, greatest: int) -> tuple[int, int]:
    """Core ML writes -1 for no limit."""
    return max(1, least), MOST_VALUES if greatest < 0 else greatest


def byte_count(dtype: str, count: int) -> int:
    return -(-count * _PACKED_BITS.get(dtype, 8 * DTYPES[dtype].itemsize) // 8)


def from_bytes(data: np.ndarray, dtype: str, count: int) -> np.ndarray:
    """uint8 to (count,) values. Narrow integers are packed from each byte's lowest bit up."""
    if (bits := _PACKED_BITS.get(dtype)) is None:
        return data.view(DTYPES[dtype])
    span = math.lcm(bits, 8) // 8
    groups = np.pad(data, (0, -len(data) % span)).reshape(-1, span)
    words = groups if span == 1 else np.pad(groups, [(0, 0), (0, 4 - span)]).view("<u4")
    parts = [(words >> shift).astype(np.uint8) for shift in range(0, 8 * span, bits)]
    # Moved to the top of its byte and back, a value loses its neighbours and gains its sign.
    top = np.concatenate(parts, axis=1).ravel()[:count] << (8 - bits)
    return top.view(DTYPES[dtype]) >> (8 - bits)
