"""Following a function through its operations, to see where it parts from the model."""

import math
from collections.abc import Mapping
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.mil.graph import REARRANGING, Graph, Values
from mlx_speech.coreml.mil.program import Operation, Variable
from mlx_speech.coreml.part.matching import Samples, relative_error
from mlx_speech.coreml.part.results import LayerMatch

_NOISE, _LEAP = 0.0005, 8
_INPUT_ROUNDING = 0.002
_FUSED_ERROR, _FUSED_RATIO = 0.2, 30
_LAYERS = ("conv", "einsum", "instance_norm", "linear", "matmul")

_Nearest = tuple[float, Variable | None]
"""An error, and the tensor that has it."""


class Trace:
    """One run of a graph, with each of MLX's layers beside the tensor that is most like it."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, np.ndarray],
        main: Variable,
        layers: Mapping[str, mx.array],
    ) -> None:
        self._given, self._main = inputs[main.name], main
        self._entering: Any = None
        self._best: dict[str, _Nearest] = dict.fromkeys(layers, (math.inf, None))
        samples, heard = Samples(layers, framed=True), {main}
        values: Values = {}
        for operation, values in graph.walk(inputs):
            if self._entering is None and (own := heard.intersection(operation.inputs)):
                heard.update(operation.outputs)
                self._entering = values[own.pop()] if operation.kind in _LAYERS else None
            if operation.kind not in ("cast", "identity"):
                for variable in operation.outputs:
                    self._compare(samples, variable, values[variable])
        self.outputs = graph.outputs(values)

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
        return np.minimum(errors, [*errors[1:], math.inf])

    def parting(self, tolerance: float) -> int | None:
        """The index of the first layer that differs. None if the last one agrees."""
        lasting = self._lasting()
        if lasting[-1] <= tolerance:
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
        first, _ = next(iter(self._best.values()))
        # A converter may have made up for it in the first layer's weights.
        if first <= _INPUT_ROUNDING or np.size(self._entering) != self._given.size:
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
        return f"The input {self._main.name} is {' and '.join(changes)} before the first layer."
