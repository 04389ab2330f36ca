"""Following a function through its operations, to see where it parts from the model."""

import math
from typing import Any

import numpy as np

from mlx_speech.coreml.compare.case import Arrays, Case
from mlx_speech.coreml.compare.matching import Samples, relative_error
from mlx_speech.coreml.mil.graph import REARRANGING, Graph, Values
from mlx_speech.coreml.mil.program import Operation, Variable
from mlx_speech.coreml.report import LayerMatch

_NOISE, _LEAP = 0.0005, 8
_INPUT_ROUNDING = 0.002
_MASKING_DEPTH = 1000
_FUSED_ERROR, _FUSED_RATIO = 0.2, 30
_LAYERS = ("conv", "einsum", "instance_norm", "linear", "matmul")

_Nearest = tuple[float, Variable | None]
"""An error, and the tensor that has it."""


class Trace:
    """Runs a graph, and in a case's last call finds the tensor most like each of MLX's layers."""

    def __init__(self, graph: Graph, case: Case) -> None:
        self._graph, self._case, self._calls = graph, case, 0
        self._given = self._entering = np.zeros(0)
        self._best: dict[str, _Nearest] = dict.fromkeys(case.layers, (math.inf, None))
        self.attended: dict[tuple[int, Operation], np.ndarray] = {}
        """For each call and softmax: (rows, slots) bool, true where it is not masked."""
        self.make_state = graph.make_state

    def predict(self, data: Arrays, state: Any = None) -> dict[str, np.ndarray]:
        self._calls += 1
        main, last = self._case.input, self._calls == self._case.calls
        self._given = data[main.name] if main else self._given
        samples, heard = Samples(self._case.layers if last else {}, framed=True), {main}
        values: Values = {}
        for operation, values in self._graph.walk(data, state):
            if not self._entering.size and (own := [v for v in operation.inputs if v in heard]):
                heard.update(operation.outputs)
                self._entering = values[own[0]] if operation.kind in _LAYERS else self._entering
            if last and operation.kind not in ("cast", "identity"):
                for variable in operation.outputs:
                    self._compare(samples, variable, values[variable])
            if not main and operation.kind in ("softmax", "scaled_dot_product_attention"):
                self.attended[self._calls - 1, operation] = self._unmasked(operation, values)
        return self._graph.outputs(values)

    def _unmasked(self, operation: Operation, values: Values) -> np.ndarray:
        given = {n: self._graph.value(each[0], values) for n, each in operation.arguments.items()}
        slots = np.zeros(given["key"].shape[-2] if "key" in given else 0)
        scores = given.get("x", given.get("attn_mask", slots))
        scores = np.moveaxis(scores, int(given.get("axis", -1)), -1)
        if scores.dtype != bool:
            scores = scores > scores.max(axis=-1, keepdims=True) - _MASKING_DEPTH
        return np.asarray(scores.reshape(-1, scores.shape[-1]))

    def _compare(self, samples: Samples, variable: Variable, value: np.ndarray) -> None:
        for names, ours, theirs, _ in samples.beside(value) if variable.is_float else ():
            errors = relative_error(theirs, ours, (1, 2)).tolist()
            for name, error in zip(names, errors, strict=True):
                if error < self._best[name][0]:
                    self._best[name] = error, variable

    @property
    def layers(self) -> list[LayerMatch]:
        found, lasting = [], self._lasting()
        for index, (name, (error, variable)) in enumerate(self._best.items()):
            fused = error > max(_FUSED_ERROR, _FUSED_RATIO * lasting[index])
            tensor = variable.name if variable and not fused else None
            found.append(LayerMatch(layer=name, tensor=tensor, error=error))
        return found

    def _lasting(self) -> np.ndarray:
        """Each layer's error, or the next one's if less. A fault carries on; a fusion does not."""
        errors = [error for error, _ in self._best.values()]
        return np.minimum(errors, [*errors[1:], math.inf][: len(errors)])

    def parting(self, tolerance: float) -> int | None:
        """The index of the first layer that differs. None if the last one agrees."""
        lasting = self._lasting()
        if not self._best or lasting[-1] <= tolerance:
            return None
        # It can take some layers to grow past the tolerance, so it lies at the first great leap.
        early = lasting[: np.argmax(lasting > tolerance) + 1]
        leaps = early / np.maximum([0, *early[:-1]], _NOISE)
        return int(np.argmax(leaps >= min(_LEAP, leaps.max())))

    def after_the_last_layer(self, output: Variable) -> list[Operation]:
        """What the graph does on the way from the model's last layer to its own output."""
        *_, (_, last) = self._best.values()
        path, variable = [], output
        while variable is not last and variable.source:
            path.append(variable.source)
            computed = [each for each in variable.source.inputs if not each.constant]
            if not computed:
                break
            variable = last if last in computed else computed[0]
        return [each for each in path[::-1] if each.kind not in REARRANGING and variable is last]

    def input_change(self) -> str | None:
        """How the input is rescaled on its way to the first layer, if it is."""
        if not (self._best and self._case.input):
            return None
        first, _ = next(iter(self._best.values()))
        # A converter may have made up for it in the first layer's weights.
        if first <= _INPUT_ROUNDING or self._entering.size != self._given.size:
            return None
        given, entering = (np.sort(each, None) for each in (self._given, self._entering))
        if not np.isfinite(entering).all():
            return None
        scale = float(entering.std() / max(given.std(), 1e-12))
        shift = float(entering.mean() - scale * given.mean())
        changes = [f"scaled by {scale:.3g}"] * (abs(scale - 1) > _INPUT_ROUNDING)
        changes += [f"shifted by {shift:.3g}"] * bool(abs(shift) > _INPUT_ROUNDING * entering.std())
        if not changes or relative_error(entering, scale * given + shift) > _INPUT_ROUNDING:
            return None
        return (
            f"The input {self._case.input.name} is {' and '.join(changes)} before the first layer."
        )
