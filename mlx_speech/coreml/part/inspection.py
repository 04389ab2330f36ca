"""The look inside a function: its weights and its layers beside the model's, and what they show."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import reading
from mlx_speech.assets.weights import parameters
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.part import weights
from mlx_speech.coreml.part.fitting import Feed, Fit
from mlx_speech.coreml.part.matching import relative_error
from mlx_speech.coreml.part.pairing import Pairs
from mlx_speech.coreml.part.results import LayerMatch
from mlx_speech.coreml.part.tracing import Trace
from mlx_speech.coreml.verdict import listing, percent

# Of the output without rounding. docs/coreml.md has the measurements behind them.
_UNROUNDED_TOLERANCE, _STILL_ROUNDED_TOLERANCE = 0.01, 0.2
_LEAST_SHARE_FOUND = 0.2


@dataclass(frozen=True)
class Diagnosis:
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layer: str | None = None
    weights: tuple[str, ...] = ()


class Inspection:
    """Runs the function as it is and, unless it then agrees closely, again without rounding.

    The rounding of weights and results can hide a fault, or look like one.
    """

    def __init__(
        self,
        graph: Graph,
        fit: Fit,
        feed: Feed,
        expected: np.ndarray,
        layers: Mapping[str, mx.array],
        tolerance: float | None,
    ) -> None:
        self._fit, twin = fit, fit.twin
        tensors = twin.weights(fit.frames) if twin.weights else parameters(twin.network)
        with reading(graph.label):
            self._pairs = pairs = Pairs(fit.function, tensors)
        if (share := weights.share_found(pairs.matches)) < _LEAST_SHARE_FOUND:
            raise fit.foreign(f"its sizes fit, but it has {share:.0%} of the {twin.name}'s weights")
        self._faults = weights.faults(pairs.matches)
        self._notes: list[str] = []
        self._tolerance = self._default_tolerance(layers) if tolerance is None else tolerance

        def traced(graph: Graph) -> tuple[Trace, float]:
            trace = Trace(graph, feed.inputs, fit.input, layers)
            return trace, float(relative_error(fit.arranged(trace.outputs, expected), expected))

        self._stored, self._error = traced(graph)
        self._unrounded = self._stored
        if self._error > min(self._tolerance, _UNROUNDED_TOLERANCE):
            exact = Graph(fit.function, graph.label, half=False, constant=pairs.unrounded)
            self._unrounded, self._error = traced(exact)
        self.outputs, self.first_overflow = self._stored.outputs, graph.first_overflow
        if graph.first_empty_softmax:
            self._notes.append(
                f"Whole rows of {graph.first_empty_softmax} are masked with minus infinity. The "
                "reference makes them zeros, and Apple's runtime may make them NaN: mask with -1e4."
            )

    @property
    def layers(self) -> list[LayerMatch]:
        return self._unrounded.layers

    @property
    def unrounded_error(self) -> float | None:
        return None if self._unrounded is self._stored else self._error

    def diagnosis(self, exceeded: float | None) -> Diagnosis:
        """exceeded: the tolerance, if the package's own output is not within it."""
        matches, named = self._pairs.matches, self._faults
        findings, layer = [], None
        if self._error > self._tolerance:
            off = f"{percent(self._error)}; {percent(self._tolerance)} would pass"
            layer, where = self._parting(self._unrounded, self._tolerance)
            findings += [f"Without rounding, the output is off by {off}.", where]
            if layer and not weights.mostly_sound(matches):
                findings.append("Most weights differ from the model's, as a fine-tuned copy's do.")
            elif layer and not named:
                named = weights.suspects(matches, layer, [each.layer for each in self.layers])
        elif exceeded is not None:
            findings.append("Without rounding it agrees with the model, so rounding is the cause.")
            if self.first_overflow and self._stored.parting(exceeded) is not None:
                layer, where = self._parting(self._stored, exceeded)
                findings.append(where)
        # A norm can all but hide a wrong scale from the output.
        if change := self._unrounded.input_change():
            findings.append(change)
            layer = self.layers[0].layer
        if named:
            each = listing([f"{name} ({match})" for name, match in named.items()])
            findings.append(f"Weights that differ from the model's: {each}.")
        notes = list(self._notes)
        if unchecked := [name for name, m in matches.items() if not (m.sound or name in named)]:
            notes.append(f"Only the layers' results vouch for {listing(unchecked)}.")
        return Diagnosis(findings, notes, layer, tuple(named))

    def _default_tolerance(self, layers: Mapping[str, mx.array]) -> float:
        """Looser where rounding remains, as in a compressed product of the model's weights."""
        if any(each.dtype != mx.float32 for each in layers.values()):
            self._notes.append("MLX ran in half precision, whose rounding can hide a small fault.")
            return _STILL_ROUNDED_TOLERANCE
        function = self._fit.function
        left = [c.name for c in function.constants if c.compressed and not self._pairs.undoes(c)]
        left += [str(each) for each in function.operations if each.kind == "quantize"]
        if not left or self._faults:
            return _UNROUNDED_TOLERANCE
        self._notes.append(f"The rounding of {listing(left)} remains, and can hide a small fault.")
        return _STILL_ROUNDED_TOLERANCE

    def _parting(self, trace: Trace, tolerance: float) -> tuple[str | None, str]:
        layers = trace.layers
        if (index := trace.parting(tolerance)) is None:
            extra = listing([str(each) for each in trace.after_the_last_layer(self._fit.output)])
            if not extra:
                return None, "No layer parts from the model in the frames that were sampled."
            agrees = f"It agrees with the model through the last layer, {layers[-1].layer}"
            return None, f"{agrees}, and parts in what it then applies: {extra}."
        name, error = layers[index].layer, percent(layers[index].error)
        where = f"{name} is the first layer that parts from the model, by {error}"
        if earlier := [each for each in layers[:index] if each.tensor]:
            before = f"{earlier[-1].layer} is off by {percent(earlier[-1].error)}"
            return name, f"{where}. Before it, {before}."
        return name, f"{where}, so the fault is in it or in the input {self._fit.input.name}."
