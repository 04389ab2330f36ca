"""Holding a function's constants against the model's weights.

Converters fold scales and norms into weights, but they treat every layer of a kind alike. So a
weight is at fault when it differs and its like in the other layers do not.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.mil.compression import bounds_of, value_of
from mlx_speech.coreml.mil.graph import rounded_to_half
from mlx_speech.coreml.mil.program import Function, Variable
from mlx_speech.coreml.part.matching import Samples, relative_error
from mlx_speech.coreml.verdict import percent

_ROUNDING = 0.005  # Over that of bfloat16.
_LEAST_COSINE = 0.5
_MOST_ROWS_UNSCALED = 0.25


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


class Weights:
    def __init__(self, function: Function, tensors: Mapping[str, mx.array]) -> None:
        # Converters drop weights that are all ones or all zeros.
        tensors = {name: each for name, each in tensors.items() if each.min() < each.max()}
        self.matches = {name: Match(is_matrix=each.ndim > 1) for name, each in tensors.items()}
        self.restored: dict[Variable, np.ndarray] = {}
        """Compressed constants, moved as near to the model's weights as their rounding allows."""
        samples = Samples(tensors, framed=False)
        for constant in function.constants:
            if constant.is_float and samples.has_size(constant.size):
                value = value_of(constant)
                names, order = _likest(samples, value)
                for name in names:
                    self._hold(constant, value, order, name, tensors[name])

    def _hold(
        self,
        constant: Variable,
        value: np.ndarray,
        order: tuple[int, ...],
        name: str,
        tensor: mx.array,
    ) -> None:
        ours = np.array(tensor.astype(mx.float32)).reshape(
            len(tensor) if tensor.ndim > 1 else 1, -1
        )
        stored = (value, *(bounds_of(constant) if constant.compressed else ()))
        turned = [each.squeeze().transpose(order) for each in stored]
        theirs, *edges = (each.astype(np.float32).reshape(ours.shape) for each in turned)
        match, nearest = _match(ours, theirs, edges, is_matrix=tensor.ndim > 1)
        if match.error <= self.matches[name].error:
            self.matches[name] = match
        if edges:
            restored = nearest.reshape(turned[0].shape).transpose(np.argsort(order))
            self.restored[constant] = restored.reshape(value.shape).astype(value.dtype, order="C")

    @property
    def share_found(self) -> float:
        """Of the matrices."""
        return float(np.mean([m.found for m in self.matches.values() if m.is_matrix]))

    @property
    def mostly_sound(self) -> bool:
        return _mostly([m.sound for m in self.matches.values() if m.is_matrix])

    def faults(self) -> dict[str, Match]:
        """Weights that differ where their like agree."""
        faults: dict[str, Match] = {}
        for kind in self._kinds():
            if len(kind) == 1:
                # With nothing to go by, it must be a matrix that was found, and is not just scaled.
                kind = {n: m for n, m in kind.items() if m.is_matrix and m.found}
                faults |= {n: m for n, m in kind.items() if self.mostly_sound and not m.sound}
                continue
            if _mostly([match.sound for match in kind.values()]):
                faults |= {name: match for name, match in kind.items() if not match.sound}
            if _mostly([match.exact for match in kind.values()]):
                faults |= {name: m for name, m in kind.items() if m.scale not in (1, None)}
        return {name: faults[name] for name in self.matches if name in faults}

    def suspects(self, layer: str, layers: list[str]) -> dict[str, Match]:
        """Weights of `layer`, or of none of `layers`, that may differ only by being folded."""
        own, others = f"{layer}.", tuple(f"{each}." for each in layers)
        return {
            name: match
            for kind in self._kinds()
            # What is scaled or absent in every layer was folded.
            if len(kind) == 1 or not all(m.sound or not m.found for m in kind.values())
            for name, match in kind.items()
            if not match.exact and (name.startswith(own) or not name.startswith(others))
        }

    def _kinds(self) -> list[dict[str, Match]]:
        kinds: dict[str, dict[str, Match]] = defaultdict(dict)
        for name, match in self.matches.items():
            kinds[re.sub(r"\.\d+\.", "..", name)][name] = match
        return list(kinds.values())


def _mostly(votes: list[bool]) -> bool:
    return 2 * sum(votes) >= len(votes)


def _likest(samples: Samples, value: np.ndarray) -> tuple[list[str], tuple[int, ...]]:
    """The weights that a constant is most like, and its axes' order. Equal ones get merged."""
    best: tuple[list[str], tuple[int, ...]] = [], ()
    highest = _LEAST_COSINE
    for names, ours, theirs, order in samples.beside(value):
        ours, theirs = ours[..., 0].astype(np.float64), theirs[:, 0].astype(np.float64)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs)
            cosines = np.nan_to_num(ours @ theirs / lengths)
        if cosines.max() > highest:
            highest = cosines.max()
            best = [names[index] for index in np.flatnonzero(cosines > highest - 1e-12)], order
    return best


def _match(
    ours: np.ndarray, theirs: np.ndarray, edges: list[np.ndarray], *, is_matrix: bool
) -> tuple[Match, np.ndarray]:
    """All are (rows, values). Also returns the values nearest to ours that theirs may stand for."""

    def scaled_by(scales: np.ndarray | float, scale: float | None) -> tuple[Match, np.ndarray]:
        expected = ours * scales
        nearest = np.clip(expected, *edges) if edges else theirs
        error = float(relative_error(nearest, expected))
        if error > _ROUNDING:  # A weight can be too small for float16.
            error = min(error, float(relative_error(nearest, rounded_to_half(expected))))
        return Match(error, scale, is_matrix), nearest

    if (plain := scaled_by(1, 1))[0].sound:
        return plain
    with np.errstate(all="ignore"):
        products, squares = (
            (ours * theirs).sum(1, keepdims=True),
            (ours * ours).sum(1, keepdims=True),
        )
        scale, scales = float(products.sum() / squares.sum()), np.nan_to_num(products / squares)
        if (whole := scaled_by(scale, scale))[0].sound:
            return whole
        # Folding scales every row. Where only some are scaled, they are damaged.
        folded = np.mean(np.abs(scales - 1) < _ROUNDING) < _MOST_ROWS_UNSCALED and scales.all()
        return by_rows if folded and (by_rows := scaled_by(scales, None))[0].sound else plain
