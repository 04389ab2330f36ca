"""One verdict for every kind of part: is the conversion right, and what does rounding cost?

Rounding of weights and results can hide a fault, or look like one. So a function runs as it is and
then, unless it agrees closely, again without rounding.
"""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import reading
from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.compare import causes, weights
from mlx_speech.coreml.compare.case import Case, Output, Side
from mlx_speech.coreml.compare.decoder import DecoderCase
from mlx_speech.coreml.compare.matching import relative_error
from mlx_speech.coreml.compare.pairing import Pairs, sparse_addends
from mlx_speech.coreml.compare.tracing import Trace
from mlx_speech.coreml.display import listing, percent
from mlx_speech.coreml.mil.compression import scheme_of
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.mil.program import Function
from mlx_speech.coreml.report import Comparison
from mlx_speech.coreml.runtime import Runtime

# docs/coreml.md has the measurements behind these limits.
_HALF_TOLERANCE = 0.1
_COMPRESSED_TOLERANCE = 1.0  # The error of an output of zeros.
_UNROUNDED_TOLERANCE, _STILL_ROUNDED_TOLERANCE = 0.01, 0.2
_WORTH_EXPLAINING = 0.002
_LEAST_SHARE_FOUND = 0.2


class Judgement(NamedTuple):
    result: Comparison
    found: np.ndarray
    side: Side
    """Ready to run the function again."""


@dataclass(frozen=True)
class _Diagnosis:
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    layer: str | None = None
    weights: tuple[str, ...] = ()


def judge(case: Case, runtime: Runtime, given: float | None) -> Judgement:
    """given: the caller's tolerance."""
    package, function, model = case.place
    graph, notes = runtime.graph(package, function, repeated=case.calls > 1)
    inside = _Inspection(graph, case, given) if graph else None
    side: Side = runtime.apples(package, function) if runtime.is_apples or not graph else graph
    mlx_ms = coreml_ms = None
    if inside and (not runtime.is_apples or case.hides_output):
        output = inside.output
        notes += [
            "Core ML hides its logits, so the errors are the reference's."
        ] * runtime.is_apples
    elif case.hides_output:
        raise ModelError(f"{package.path} returns no logits. {notes[0]} Convert it with logits.")
    else:
        output = case.run(side)  # The first calls compile.
        case.rehearse()
        mlx_ms, coreml_ms = _milliseconds(case.rehearse), _milliseconds(lambda: case.run(side))

    error, compression = float(relative_error(output.values, case.expected)), _compression(function)
    default = _COMPRESSED_TOLERANCE if compression else _HALF_TOLERANCE
    tolerance = default if given is None else given
    findings = []
    if exceeds := error > tolerance:
        findings.append(f"The output is off by {percent(error)}; {percent(tolerance)} would pass.")
    if overflow := graph.first_overflow if graph else None:
        findings.append(f"The first operation to overflow float16 is {overflow}.")
    diagnosis = inside.diagnosis(tolerance if exceeds else None) if inside else _Diagnosis()
    if others := [each.name for each in package.functions() if each.name != function.name]:
        notes.append(f"The function {function.name} was compared, and not {listing(others)}.")
    result = Comparison(
        model=model,
        package=str(package.path),
        runtime=str(runtime),
        part=case.twin.name,
        function=function.name,
        compression=compression,
        tolerance=tolerance,
        error=error,
        unrounded_error=inside.unrounded_error if inside else None,
        layers=tuple(inside.unrounded.layers if inside else ()),
        first_divergent_layer=diagnosis.layer,
        first_overflow=overflow,
        differing_weights=diagnosis.weights,
        mlx_ms=mlx_ms,
        coreml_ms=coreml_ms,
        findings=(*findings, *diagnosis.findings, *output.flaws),
        notes=(*notes, *diagnosis.notes, *case.notes),
    )
    if isinstance(case, DecoderCase):
        faulty = inside and inside.error > inside.tolerance
        judged = (
            (inside.values, inside.tolerance) if inside and faulty else (output.values, tolerance)
        )
        late = np.flatnonzero(relative_error(judged[0], case.expected, 1) > judged[1]).tolist()
        number = re.fullmatch(r"layers\.(\d+)", diagnosis.layer or "")
        result = replace(
            result,
            inputs={v.name: role for v, role in case.form.roles.inputs.items() if role != "cache"},
            first_divergent_step=late[0] if late and result.findings else None,
            first_divergent_layer=int(number[1]) if number else None,
        )
    return Judgement(result, output.values, side)


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _compression(function: Function) -> str | None:
    outliers = set(sparse_addends(function).values())
    compressed = (each for each in function.constants if each.compressed)
    schemes = ("sparse outliers" if each in outliers else scheme_of(each) for each in compressed)
    return listing(sorted(set(schemes))) or None


class _Inspection:
    """The look inside a function: its weights and its layers beside the model's."""

    def __init__(self, graph: Graph, case: Case, tolerance: float | None) -> None:
        self._case, self._notes, self._graph = case, list[str](), graph
        with reading(graph.label):
            self._pairs = pairs = Pairs(graph.function, case.weights)
        if pairs.matches and (share := weights.share_found(pairs.matches)) < _LEAST_SHARE_FOUND:
            has = f"{share:.0%} of the {case.twin.name}'s weights"
            raise case.place.foreign(f"its sizes fit, but it has {has}")
        self._faults = weights.faults(pairs.matches)
        self.tolerance = self._default_tolerance() if tolerance is None else tolerance
        self._strict = tolerance is None and isinstance(case, DecoderCase)

        self._stored = self.unrounded = Trace(graph, case)
        self.output: Output = case.run(self._stored)
        self.values, self.unrounded_error = self.output.values, None
        if self.error > min(self.tolerance, _UNROUNDED_TOLERANCE * (not self._strict)):
            self.unrounded = Trace(graph.without_rounding(pairs.unrounded), case)
            self.values = case.run(self.unrounded).values
            self.unrounded_error = self.error
        if graph.first_empty_softmax:
            self._notes.append(
                f"Whole rows of {graph.first_empty_softmax} are masked with minus infinity. The "
                "reference makes them zeros, and Apple's runtime may make them NaN: mask with -1e4."
            )

    @property
    def error(self) -> float:
        return float(relative_error(self.values, self._case.expected))

    def diagnosis(self, exceeded: float | None) -> _Diagnosis:
        """exceeded: the tolerance, if the package's own output is not within it."""
        matches, named, error = self._pairs.matches, self._faults, self.error
        findings, layer, layers = [], None, [each.layer for each in self.unrounded.layers]
        if error > self.tolerance:
            off = f"{percent(error)}; {percent(self.tolerance)} would pass"
            layer, where = self._parting(self.unrounded, min(self.tolerance, error / 4))
            findings += [f"Without rounding, the output is off by {off}.", *where]
            if layer and not weights.mostly_sound(matches):
                findings.append("Most weights differ from the model's, as a fine-tuned copy's do.")
            elif not named and (cause := self._cause(layer)):
                findings.append(cause)
            elif not named and (layer or not layers or isinstance(self._case, DecoderCase)):
                named = weights.suspects(matches, layer, layers)
        elif exceeded is not None:
            findings.append("Without rounding it agrees with the model, so rounding is the cause.")
            if self._graph.first_overflow and self._stored.parting(exceeded) is not None:
                layer, where = self._parting(self._stored, exceeded)
                findings += where
        elif self._strict and error > _WORTH_EXPLAINING and not named:
            # Over a few steps a wrong rope base does little, and over many it does much.
            findings += filter(None, [self._cause(self._parting(self.unrounded, error / 4)[0])])
        # A norm can all but hide a wrong scale from the output.
        if change := self.unrounded.input_change():
            findings.append(change)
            layer = layers[0]
        if named:
            each = listing([f"{name} ({match})" for name, match in named.items()])
            findings.append(f"Weights that differ from the model's: {each}.")
        notes = list(self._notes)
        if unchecked := [name for name, m in matches.items() if not (m.sound or name in named)]:
            notes.append(f"Only the results vouch for {listing(unchecked)}.")
        return _Diagnosis(findings, notes, layer, tuple(named))

    def _cause(self, layer: str | None) -> str | None:
        if not isinstance(case := self._case, DecoderCase) or case.has_other_tables:
            return None
        suspicion = causes.Suspicion(case, self.values)
        return causes.wrong_mask(case, self.unrounded) or suspicion.cause(layer, self._pairs.order)

    def _default_tolerance(self) -> float:
        """Looser where rounding remains, as in a compressed product of the model's weights."""
        if any(each.dtype != mx.float32 for each in self._case.weights.values()):
            self._notes.append("MLX ran in half precision, whose rounding can hide a small fault.")
            return _STILL_ROUNDED_TOLERANCE
        function = self._graph.function
        left = [c.name for c in function.constants if c.compressed and not self._pairs.undoes(c)]
        left += [str(each) for each in function.operations if each.kind == "quantize"]
        if not left or self._faults:
            return _UNROUNDED_TOLERANCE
        self._notes.append(f"The rounding of {listing(left)} remains, and can hide a small fault.")
        return _STILL_ROUNDED_TOLERANCE

    def _parting(self, trace: Trace, tolerance: float) -> tuple[str | None, list[str]]:
        if not (layers := trace.layers):
            return None, []
        if (index := trace.parting(tolerance)) is None:
            extra = listing([str(each) for each in trace.after_the_last_layer(self._case.output)])
            if not extra:
                return None, ["No layer parts from the model in the frames that were sampled."]
            agrees = f"It agrees with the model through the last layer, {layers[-1].layer}"
            return None, [f"{agrees}, and parts in what it then applies: {extra}."]
        name, error = layers[index].layer, percent(layers[index].error)
        where = f"{name} is the first layer that parts from the model, by {error}"
        if earlier := [each for each in layers[:index] if each.tensor]:
            before = f"{earlier[-1].layer} is off by {percent(earlier[-1].error)}"
            return name, [f"{where}. Before it, {before}."]
        source = f"the input {self._case.input.name}" if self._case.input else "what it is fed"
        return name, [f"{where}, so the fault is in it or in {source}."]
