"""Give a part of a model and its Core ML twin the same audio, and judge what they return."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.part import report
from mlx_speech.coreml.part.effect import effect_of, table_findings
from mlx_speech.coreml.part.fitting import Feed, Fit, best_fit
from mlx_speech.coreml.part.inspection import Diagnosis, Inspection
from mlx_speech.coreml.part.matching import relative_error, steady_error
from mlx_speech.coreml.part.results import Measurements
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.coreml.verdict import listing, overflow_finding, percent
from mlx_speech.layers.recording import recording
from mlx_speech.models.protocols import Twin

# Of the output. docs/coreml.md has the measurements behind them.
_HALF_TOLERANCE, _ROUNDED_TOLERANCE, _COMPRESSED_TOLERANCE = 0.02, 0.2, 0.9

Outputs = Mapping[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class AudioComparison(Measurements):
    def to_text(self) -> str:
        """Errors by time and by layer, the words that change, then the findings."""
        return report.text(self)

    def to_html(self) -> str:
        """One self-contained page with plots."""
        return report.page(self)


def compare_part(
    model: str,
    twins: Sequence[Twin],
    package: Package,
    audio: Samples,
    runtime: Runtime,
    *,
    function: str | None,
    tolerance: float | None,
    shipped: Twin | None,
) -> AudioComparison:
    """shipped: the part with the tables that come with the package, if any do."""
    fit = best_fit(package, function, model, twins, len(audio))
    graph, notes = runtime.graph(package, fit.function)
    twin, feed = fit.twin, fit.feed(audio)
    expected, layers = _in_mlx(twin, feed)
    inside = Inspection(graph, fit, feed, layers) if graph else None
    outputs, mlx_ms, coreml_ms = _in_core_ml(fit, feed, runtime, graph, inside)
    found = fit.arranged(outputs, expected)
    error = float(steady_error(found, expected))

    limit, inner_limit = _tolerances(fit, inside, notes) if tolerance is None else [tolerance] * 2
    findings, diagnosis, inner_error = [], Diagnosis(), error
    if error > limit:
        findings.append(f"The output is off by {percent(error)}; {percent(limit)} would pass.")
    if inside:
        notes += inside.notes
        inner_error = float(steady_error(fit.arranged(inside.outputs, expected), expected))
        diagnosis = inside.diagnosis(inner_limit, diverged=inner_error > inner_limit)
        if inner_error > inner_limit and (inside.restored or not findings):
            how = "With its compression undone" if inside.restored else "In the reference"
            off = f"{percent(inner_error)}; {percent(inner_limit)} would pass"
            findings.append(f"{how}, the output is off by {off}.")
        elif findings and inner_error <= inner_limit:
            cause = "compression" if inside.restored else "Apple's arithmetic"
            findings.append(f"The graph agrees with the model, which leaves {cause} as the cause.")
    overflow = (graph.first_overflow or inside.first_overflow) if graph and inside else None
    findings += [*overflow_finding(overflow), *diagnosis.findings, *_lengths(outputs, expected)]
    findings += table_findings(twin, shipped) if shipped else ()

    effect = effect_of(twin, shipped or twin, expected, found, feed.seconds)
    return AudioComparison(
        model=model,
        package=str(package.path),
        runtime=str(runtime),
        part=twin.name,
        function=fit.function.name,
        seconds=feed.seconds,
        tolerance=limit,
        error=error,
        uncompressed_error=inner_error if inside and inside.restored else None,
        frame_errors=tuple(relative_error(found, expected, 1).tolist()),
        frame_seconds=feed.window_seconds / len(expected),
        layers=tuple(inside.layers if inside else ()),
        first_divergent_layer=diagnosis.layer,
        first_overflow=overflow,
        differing_weights=tuple(diagnosis.weights),
        effect=effect.summary,
        mlx_text=effect.ours,
        coreml_text=effect.theirs,
        changed_words=effect.changes,
        mlx_ms=mlx_ms,
        coreml_ms=coreml_ms,
        findings=tuple(findings),
        notes=(*notes, *_scope(fit, feed, audio, shipped)),
    )


def _in_mlx(twin: Twin, feed: Feed) -> tuple[np.ndarray, dict[str, mx.array]]:
    """The (frames, width) output, and each layer's result in rows."""
    with recording(twin.network, twin.layers) as layers:
        output = twin.run(feed.features)
    mx.eval(output, layers)
    # Rows past the output's count can be padding, which the two sides fill differently.
    rows = None if twin.pooled else len(output)
    trimmed = {name: x.reshape(-1, x.shape[-1])[:rows] for name, x in layers.items()}
    return np.array(output.astype(mx.float32)), trimmed


def _in_core_ml(
    fit: Fit, feed: Feed, runtime: Runtime, graph: Graph | None, inside: Inspection | None
) -> tuple[Outputs, float | None, float | None]:
    """The package's outputs and, with Apple's runtime, the milliseconds of MLX and of Core ML."""
    if graph and inside and not runtime.is_apples:
        return graph.predict(feed.inputs) if inside.restored else inside.outputs, None, None
    apples = runtime.apples(fit.package, fit.function)
    outputs = apples.predict(feed.inputs)  # The first call compiles.
    ours = _milliseconds(lambda: mx.eval(fit.twin.run(feed.features)))
    return outputs, ours, _milliseconds(lambda: apples.predict(feed.inputs))


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _tolerances(fit: Fit, inside: Inspection | None, notes: list[str]) -> Sequence[float]:
    """For the package as it is, and for it with its compression undone."""
    if inside and (rounded := inside.still_rounded()):
        notes.append(f"The rounding of {listing(rounded)} could not be undone.")
        return _COMPRESSED_TOLERANCE if inside.restored else _ROUNDED_TOLERANCE, _ROUNDED_TOLERANCE
    if inside and inside.restored:
        return _COMPRESSED_TOLERANCE, _HALF_TOLERANCE
    compressed = not inside and any(each.compressed for each in fit.function.constants)
    return _ROUNDED_TOLERANCE if compressed else _HALF_TOLERANCE, _HALF_TOLERANCE


def _lengths(outputs: Outputs, expected: np.ndarray) -> Iterator[str]:
    """An app cuts the output at the length that comes with it."""
    for name, value in outputs.items():
        if value.dtype.kind == "i" and value.size == 1 and value.item() != len(expected):
            yield f"Its output {name} is {value.item()}, where MLX has {len(expected)} frames."


def _scope(fit: Fit, feed: Feed, audio: Samples, shipped: Twin | None) -> Iterator[str]:
    if len(audio) > SAMPLE_RATE * (feed.seconds + 0.1):
        yield f"Both sides heard the first {feed.seconds:.3g} s of the audio."
    if others := [each.name for each in fit.package.functions() if each is not fit.function]:
        yield f"The function {fit.function.name} was compared, and not {listing(others)}."
    if shipped:
        yield f"These tables were compared too: {', '.join(shipped.tables)}."
