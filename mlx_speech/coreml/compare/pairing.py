"""Pairing a function's constants with the model's weights, and measuring how they differ."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.compare.matching import Samples, relative_error
from mlx_speech.coreml.display import percent
from mlx_speech.coreml.mil.compression import bounds_of, value_of
from mlx_speech.coreml.mil.graph import rounded_to_half
from mlx_speech.coreml.mil.program import Function, Variable

_ROUNDING = 0.005  # Over that of bfloat16.
_LEAST_COSINE = 0.5
_MOST_ROWS_UNSCALED = 0.25
_JOINED = (1, 3, 2)  # A matrix may be several, one above another, as queries, keys and values are.
_MOST_OVERSHOOT, _MOST_PRUNED = 1.1, 0.8


@dataclass(frozen=True)
class Match:
    error: float = math.inf
    """What neither rounding, compression nor a scale explains, relative to the weight's size."""
    scale: float | None = 1
    """None where each row has a scale of its own."""
    is_matrix: bool = False

    @property
    def found(self) -> bool:
        return self.error < math.inf

    @property
    def sound(self) -> bool:
        return self.error <= _ROUNDING

    @property
    def exact(self) -> bool:
        return self.sound and self.scale == 1

    def __str__(self) -> str:
        if self.sound:
            return "its rows are scaled" if self.scale is None else f"scaled by {self.scale:.3g}"
        return f"by {percent(self.error)}" if self.found else "nothing is like it"


class _Pair(NamedTuple):
    """The weight that some rows of a constant stand for."""

    tensor: mx.array
    rows: Any
    order: tuple[int, ...]
    """Of those rows' axes, when squeezed."""
    scales: np.ndarray | float = 1

    def ours(self) -> np.ndarray:
        """(rows, values)."""
        return np.array(self.tensor.astype(mx.float32)).reshape(self._shape) * self.scales

    def theirs(self, stored: np.ndarray) -> np.ndarray:
        return self.view(stored).astype(np.float32).reshape(self._shape)

    def view(self, stored: np.ndarray) -> np.ndarray:
        return np.asarray(stored[self.rows].squeeze().transpose(self.order))

    @property
    def _shape(self) -> tuple[int, int]:
        return len(self.tensor) if self.tensor.ndim > 1 else 1, -1


class Pairs:
    def __init__(self, function: Function, tensors: Mapping[str, mx.array]) -> None:
        # Converters drop weights that are all ones or all zeros.
        self._tensors = {name: each for name, each in tensors.items() if each.min() < each.max()}
        self.matches = {name: Match(is_matrix=t.ndim > 1) for name, t in self._tensors.items()}
        self._samples = Samples(self._tensors, framed=False)
        self._pairs: dict[Variable, list[_Pair]] = {}
        self._outliers = sparse_addends(function)
        self.order: dict[str, int] = {}
        """The weights that were found, numbered as the function first uses them."""
        for constant in function.constants:
            if constant.is_float and constant.shape and constant not in self._outliers.values():
                self._pair(constant, constant.shape[0] or 1)

    def undoes(self, constant: Variable) -> bool:
        """Whether `unrounded` is exact. The scale of a single row is only an estimate."""
        if constant in self._outliers.values():
            return True
        pairs = self._pairs.get(constant, ())
        return bool(pairs) and not any(np.ndim(pair.scales) for pair in pairs)

    def unrounded(self, constant: Variable) -> np.ndarray:
        """A constant, moved as near to the model's weights as its rounding allows."""
        if constant not in self._pairs:
            return value_of(constant)
        outliers = self._outliers_of(constant)
        value, *edges = (
            x + outliers for x in (value_of(constant).astype("f4"), *bounds_of(constant))
        )
        for pair in self._pairs[constant]:
            nearest = _nearest(pair.ours(), *map(pair.theirs, (value, *edges)))
            pair.view(value)[...] = nearest.reshape(pair.view(value).shape)
        return np.asarray(value - outliers)

    def _outliers_of(self, constant: Variable) -> np.ndarray | int:
        return value_of(self._outliers[constant]).astype("f4") if constant in self._outliers else 0

    def _pair(self, constant: Variable, length: int) -> None:
        counts = [
            n for n in _JOINED if length % n == 0 and self._samples.has_size(constant.size // n)
        ]
        if not counts:
            return
        stored = [value_of(constant), *(bounds_of(constant) if constant.compressed else ())]
        if constant in self._outliers:
            stored = [each + self._outliers_of(constant) for each in stored]
        value = stored[0]
        readings = []
        for count in counts:
            pieces = [slice(n * length // count, (n + 1) * length // count) for n in range(count)]
            readings.append([(rows, *self._likest(value[rows])) for rows in pieces])
        # The median spares a reading in which one piece of three is damaged.
        best = max(readings, key=lambda reading: np.median([cosine for _, cosine, _, _ in reading]))
        for rows, _, names, order in best:
            for name in names:
                pair = _Pair(self._tensors[name], rows, order)
                match, scales = _match(pair.ours(), *map(pair.theirs, stored))
                if match.error <= self.matches[name].error:
                    self.matches[name] = replace(match, is_matrix=pair.tensor.ndim > 1)
                self._pairs.setdefault(constant, []).append(pair._replace(scales=scales))
                self.order.setdefault(name, len(self.order))

    def _likest(self, value: np.ndarray) -> tuple[float, list[str], tuple[int, ...]]:
        """The cosine, the weights and the order of axes. Converters merge equal weights."""
        best: tuple[float, list[str], tuple[int, ...]] = _LEAST_COSINE, [], ()
        for names, ours, theirs, order in self._samples.beside(value):
            ours, theirs = ours[..., 0].astype(np.float64), theirs[:, 0].astype(np.float64)
            if value.squeeze().ndim == 1:  # Any two vectors of gains point much the same way.
                ours, theirs = ours - ours.mean(axis=1, keepdims=True), theirs - theirs.mean()
            with np.errstate(all="ignore"):
                lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs)
                cosines = np.nan_to_num(ours @ theirs / lengths)
            if (highest := cosines.max()) > best[0]:
                best = highest, [names[i] for i in np.flatnonzero(cosines > highest - 1e-12)], order
        return best


def sparse_addends(function: Function) -> dict[Variable, Variable]:
    """Weights that are stored without their outliers, and the sparse constants that hold those.

    The two are added, or else their products with one input are.
    """

    def factors(term: Variable) -> tuple[Variable, Variable | None]:
        source = term.source
        if source is None or source.kind not in ("conv", "linear"):
            return term, None
        return source["weight"], source["x"]

    found: dict[Variable, Variable] = {}
    for operation in function.operations:
        terms = [factors(each) for each in operation.inputs] if operation.kind == "add" else []
        for (main, x), (rest, other) in itertools.permutations(terms, 2):
            sparse = rest.source and rest.source.kind == "constexpr_sparse_to_dense"
            if sparse and main.constant and x is other and main.shape == rest.shape:
                found |= {main: rest} if rest not in found else {}
    return found


def _match(
    ours: np.ndarray, theirs: np.ndarray, *edges: np.ndarray
) -> tuple[Match, np.ndarray | float]:
    """All are (rows, values). edges: theirs, at either end of its rounding. Also returns scales."""

    def scaled_by(scales: Any, scale: float | None) -> tuple[Match, np.ndarray | float]:
        expected = ours * scales
        nearest = _nearest(expected, theirs, *edges) if edges else theirs
        error = float(relative_error(nearest, expected))
        if error > _ROUNDING:  # A weight can be too small for float16.
            error = min(error, float(relative_error(nearest, rounded_to_half(expected))))
        return Match(error, scale), scales

    if (plain := scaled_by(1, 1))[0].sound:
        return plain
    with np.errstate(all="ignore"):
        products, squares = (x.sum(axis=1, keepdims=True) for x in (ours * theirs, ours * ours))
        scale, scales = float(products.sum() / squares.sum()), np.nan_to_num(products / squares)
        if (whole := scaled_by(scale, scale))[0].sound:
            return whole
        # Folding scales every row. Where only some are scaled, they are damaged.
        folded = np.mean(np.abs(scales - 1) < _ROUNDING) < _MOST_ROWS_UNSCALED
        return by_rows if folded and (by_rows := scaled_by(scales, None))[0].sound else plain


def _nearest(ours: np.ndarray, theirs: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Ours, held between the edges. An open edge counts only if compression would act that way."""
    nearest, below, above = np.clip(ours, low, high), np.isinf(low), np.isinf(high)
    # A palette's outer entry is the mean of what it stands for, or beyond it.
    outer = below ^ above
    if np.abs(ours[outer]).sum() > _MOST_OVERSHOOT * np.abs(theirs[outer]).sum():
        nearest[outer] = theirs[outer]
    # Pruning takes the small values.
    pruned = below & above
    if pruned.any() and np.abs(ours[pruned]).mean() > _MOST_PRUNED * np.abs(ours).mean():
        nearest[pruned] = 0
    return np.asarray(nearest)
