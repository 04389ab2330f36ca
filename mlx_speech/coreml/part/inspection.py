"""The look inside a function: its weights and its layers beside the model's, and what they show."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import mlx.core as mx

from mlx_speech.assets.checkpoint import reading
from mlx_speech.assets.weights import parameters
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.part.fitting import Feed, Fit
from mlx_speech.coreml.part.results import LayerMatch
from mlx_speech.coreml.part.tracing import Trace
from mlx_speech.coreml.part.weights import Match, Weights
from mlx_speech.coreml.verdict import listing, percent

_LEAST_SHARE_FOUND = 0.2


@dataclass(frozen=True)
class Diagnosis:
    findings: list[str] = field(default_factory=list)
    layer: str | None = None
    weights: Mapping[str, Match] = field(default_factory=dict)


class Inspection:
    """Compression moves every layer and would hide a fault, so this runs with it undone."""

    def __init__(self, graph: Graph, fit: Fit, feed: Feed, layers: Mapping[str, mx.array]) -> None:
        self._fit, twin = fit, fit.twin
        with reading(graph.label):
            self._weights = Weights(fit.function, twin.weights or parameters(twin.network))
        if (share := self._weights.share_found) < _LEAST_SHARE_FOUND:
            raise fit.foreign(f"its sizes fit, but it has {share:.0%} of the {twin.name}'s weights")
        self.restored = bool(self._weights.restored)
        if self.restored:
            graph = Graph(fit.function, graph.label, replaced=self._weights.restored)
        self._trace = Trace(graph, feed.inputs, fit.input, layers)
        self.outputs, self.first_overflow = self._trace.outputs, graph.first_overflow
        self.notes = []
        if graph.first_empty_softmax:
            self.notes.append(
                f"Whole rows of {graph.first_empty_softmax} are masked with minus infinity. The "
                "reference makes them zeros, and Apple's runtime may make them NaN: mask with -1e4."
            )

    @property
    def layers(self) -> list[LayerMatch]:
        return self._trace.layers

    def still_rounded(self) -> list[str]:
        """What is compressed and has no like in the model, such as a product of its weights."""
        function, restored = self._fit.function, self._weights.restored
        if self._weights.faults():
            return []
        left = [c.name for c in function.constants if c.compressed and c not in restored]
        return left + [str(each) for each in function.operations if each.kind == "quantize"]

    def diagnosis(self, tolerance: float, *, diverged: bool) -> Diagnosis:
        layer, findings = self._parting(tolerance) if diverged else (None, [])
        weights = self._weights.faults()
        if layer and not self._weights.mostly_sound:
            findings.append("Most weights differ from the model's, as a fine-tuned copy's would.")
        elif layer and not (weights or self.first_overflow):
            weights = self._weights.suspects(layer, [each.layer for each in self.layers])
        if weights:
            named = listing([f"{name} ({match})" for name, match in weights.items()])
            findings.append(f"Weights that differ from the model's: {named}.")
        return Diagnosis(findings, layer, weights)

    def _parting(self, tolerance: float) -> tuple[str | None, list[str]]:
        trace, layers = self._trace, self.layers
        if (index := trace.parting(tolerance)) is None:
            extra = listing([str(each) for each in trace.after_the_last_layer(self._fit.output)])
            if not extra:
                return None, ["No layer parts from the model in the frames that were sampled."]
            agrees = f"It agrees with the model through the last layer, {layers[-1].layer}"
            return None, [f"{agrees}, then applies {extra}, which the model does not."]
        name, error = layers[index].layer, percent(layers[index].error)
        where = f"{name} is the first layer that parts from the model, by {error}."
        if index == 0:
            doubt = f"It may expect its input {self._fit.input.name} in another form."
            return name, [f"{where} {trace.input_change() or doubt}"]
        before = layers[index - 1]
        return name, [f"{where} Before it, {before.layer} is off by {percent(before.error)}."]
