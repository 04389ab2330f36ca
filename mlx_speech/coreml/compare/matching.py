"""Finding MLX's tensors among a graph's by their values, in whatever order of axes."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

_LEAST_VALUES, _LEAST_VECTORS = 4096, 100
_MOST_AXES = 5


class Pairing(NamedTuple):
    """A graph's tensor, its axes in one order, beside all MLX's tensors of one size."""

    names: list[str]
    ours: np.ndarray
    """(names, vectors, width)."""
    theirs: np.ndarray
    """(vectors, width), from the same places."""
    order: tuple[int, ...]
    """Of the axes that are left when the graph's tensor is squeezed."""


class Samples:
    """Tensors, each known by a sample of its values."""

    def __init__(self, tensors: Mapping[str, mx.array], *, framed: bool) -> None:
        """framed: each is (frames, width), and a graph's may have more frames, as padding."""
        self._framed = framed
        groups: dict[tuple[int, int], dict[str, np.ndarray]] = defaultdict(dict)
        for name, tensor in tensors.items():
            key = tensor.size, tensor.shape[-1] if framed else 1
            picked = tensor.flatten()[mx.array(_places(*key))]
            groups[key][name] = np.array(picked.astype(mx.float32))
        self._groups = {key: (list(g), np.stack(list(g.values()))) for key, g in groups.items()}

    def has_size(self, size: int) -> bool:
        return any(size == own for own, _ in self._groups)

    def beside(self, tensor: np.ndarray) -> Iterator[Pairing]:
        tensor = tensor.squeeze()
        if not 0 < tensor.ndim <= _MOST_AXES:
            return
        for (size, width), (names, ours) in self._groups.items():
            if tensor.size == size or (self._framed and tensor.size > size):
                for order in _orders(tensor.shape, width):
                    turned = tensor.transpose(order)
                    yield Pairing(names, ours, turned[_index(size, width, turned.shape)], order)


def relative_error(found: np.ndarray, expected: np.ndarray, axis: Any = None) -> np.ndarray:
    """The length of the difference over that of `expected`; infinite for what is not finite."""
    with np.errstate(all="ignore"):
        distance, length = (np.linalg.norm(x, axis=axis) for x in (found - expected, expected))
        return np.nan_to_num(distance / np.maximum(length, 1e-12), nan=np.inf, posinf=np.inf)


@functools.lru_cache(64)
def _places(size: int, width: int) -> np.ndarray:
    """(vectors, width) indices into a flat tensor."""
    count = min(size // width, max(_LEAST_VECTORS, _LEAST_VALUES // width))
    firsts = np.sort(np.random.default_rng(0).choice(size // width, count, replace=False))
    return np.asarray(width * firsts[:, None] + np.arange(width))


@functools.lru_cache(64)
def _index(size: int, width: int, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    return tuple(np.unravel_index(_places(size, width), shape))


@functools.lru_cache(4096)
def _orders(shape: tuple[int, ...], width: int) -> list[tuple[int, ...]]:
    """Those whose last axes together have `width` values."""
    return [
        order
        for order in itertools.permutations(range(len(shape)))
        if any(math.prod(shape[a] for a in order[n:]) == width for n in range(len(shape) + 1))
    ]
