"""Following a function through its operations, to see where it parts from the model."""

import math
from collections.abc import Mapping

import mlx.core as mx
import numpy as np

from mlx_speech.coreml.mil.graph import REARRANGING, Graph, Values
from mlx_speech.coreml.mil.program import Operation, Variable
from mlx_speech.coreml.part.matching import Samples, relative_error, steady_error
from mlx_speech.coreml.part.results import LayerMatch

_NOISE = 0.002  # Float16 leaves about half of this after a layer or two.
_LAYERS = ("conv", "einsum", "instance_norm", "linear", "matmul")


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
        self._entering: np.ndarray | None = None
        self._best: dict[str, tuple[float, Variable | None]] = dict.fromkeys(
            layers, (math.inf, None)
        )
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
            for name, error in zip(names, steady_error(theirs, ours).tolist(), strict=True):
                if error < self._best[name][0]:
                    self._best[name] = error, variable

    @property
    def layers(self) -> list[LayerMatch]:
        return [
            LayerMatch(layer=name, tensor=variable.name if variable else None, error=error)
            for name, (error, variable) in self._best.items()
        ]

    def parting(self, tolerance: float) -> int | None:
        """The index of the first layer that differs. None if the last one agrees."""
        # A fault carries on. A layer that differs before one that agrees was only fused away.
        lasting = np.minimum.accumulate([error for error, _ in self._best.values()][::-1])[::-1]
        if lasting[-1] <= tolerance:
            return None
        # It can take some layers to grow past the tolerance, so it lies at the greatest leap.
        early = lasting[: np.argmax(lasting > tolerance) + 1]
        return int(np.argmax(early / np.maximum([0, *early[:-1]], _NOISE)))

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
        if self._entering is None or self._entering.size != self._given.size:
            return None
        given, entering = (np.sort(each, None) for each in (self._given, self._entering))
        if relative_error(entering, given) <= _NOISE or not np.isfinite(entering).all():
            return None
        scale = float(entering.std() / max(given.std(), 1e-12))
        shift = float(entering.mean() - scale * given.mean())
        changes = [f"scaled by {scale:.3g}"] * (abs(scale - 1) > _NOISE)
        changes += [f"shifted by {shift:.3g}"] * bool(abs(shift) > _NOISE * entering.std())
        linear = relative_error(entering, scale * given + shift) <= 5 * _NOISE
        how = " and ".join(changes) if linear and changes else "altered"
        return f"The input {self._main.name} is {how} before the first layer."
