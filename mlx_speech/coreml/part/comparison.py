"""Give a part of a model and its Core ML twin the same audio, and judge what they return."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import mlx.core as mx
import numpy as np

from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.part import report
from mlx_speech.coreml.part.effect import effect_of, table_findings
from mlx_speech.coreml.part.fitting import Feed, Fit, best_fit
from mlx_speech.coreml.part.inspection import Diagnosis, Inspection
from mlx_speech.coreml.part.matching import relative_error
from mlx_speech.coreml.part.results import Measurements
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.coreml.verdict import listing, overflow_finding, percent
from mlx_speech.layers.recording import recording
from mlx_speech.models.protocols import Twin

# Of the output as it is. docs/coreml.md has the measurements behind them.
_HALF_TOLERANCE = 0.1
_COMPRESSED_TOLERANCE = 1.0  # The error of an output of zeros.
_MOST_SPARE_FRAMES = 1.25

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
    inside = Inspection(graph, fit, feed, expected, layers, tolerance) if graph else None
    outputs, mlx_ms, coreml_ms = (
        (inside.outputs, None, None)
        if inside and not runtime.is_apples
        else _timed(fit, feed, runtime)
    )
    found = fit.arranged(outputs, expected)
    error = float(relative_error(found, expected))

    if tolerance is None:
        compressed = any(each.compressed for each in fit.function.constants)
        tolerance = _COMPRESSED_TOLERANCE if compressed else _HALF_TOLERANCE
    findings = []
    if exceeds := error > tolerance:
        findings.append(f"The output is off by {percent(error)}; {percent(tolerance)} would pass.")
    diagnosis = inside.diagnosis(tolerance if exceeds else None) if inside else Diagnosis()
    overflow = inside.first_overflow if inside else None
    findings += [
        *overflow_finding(overflow),
        *diagnosis.findings,
        *_lengths(fit, feed, outputs, len(expected)),
    ]
    findings += table_findings(twin, shipped) if shipped else ()

    effect = effect_of(twin, shipped or twin, expected, found, feed.seconds)
    return AudioComparison(
        model=model,
        package=str(package.path),
        runtime=str(runtime),
        part=twin.name,
        function=fit.function.name,
        seconds=feed.seconds,
        tolerance=tolerance,
        error=error,
        unrounded_error=inside.unrounded_error if inside else None,
        frame_errors=tuple(relative_error(found, expected, 1).tolist()),
        frame_seconds=feed.window_seconds / len(expected),
        layers=tuple(inside.layers if inside else ()),
        first_divergent_layer=diagnosis.layer,
        first_overflow=overflow,
        differing_weights=diagnosis.weights,
        effect=effect.summary,
        mlx_text=effect.ours,
        coreml_text=effect.theirs,
        changed_words=effect.changes,
        mlx_ms=mlx_ms,
        coreml_ms=coreml_ms,
        findings=tuple(findings),
        notes=(*notes, *diagnosis.notes, *_scope(fit, feed, audio, shipped)),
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


def _timed(fit: Fit, feed: Feed, runtime: Runtime) -> tuple[Outputs, float, float]:
    """The outputs from Apple's runtime, and the milliseconds of MLX and of Core ML."""
    apples = runtime.apples(fit.package, fit.function)
    outputs = apples.predict(feed.inputs)  # The first call compiles.
    ours = _milliseconds(lambda: mx.eval(fit.twin.run(feed.features)))
    return outputs, ours, _milliseconds(lambda: apples.predict(feed.inputs))


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)


def _lengths(fit: Fit, feed: Feed, outputs: Outputs, frames: int) -> Iterator[str]:
    """An app reads the whole output, or cuts it at the length that comes with it."""
    for name, value in outputs.items():
        if value.size == 1 and value.item() % 1 == 0 and value.item() != frames:
            yield f"Its output {name} is {value.item():g}, where MLX has {frames} frames."
    if not fit.twin.pooled:
        returned = outputs[fit.output.name].size // (fit.rows * fit.twin.width)
        full = frames * fit.frames / feed.features.shape[1]
        if returned > _MOST_SPARE_FRAMES * full + 2:
            yield f"It returns {returned} frames, where its window holds about {full:.0f}."


def _scope(fit: Fit, feed: Feed, audio: Samples, shipped: Twin | None) -> Iterator[str]:
    if len(audio) > SAMPLE_RATE * (feed.seconds + 0.1):
        yield f"Both sides heard the first {feed.seconds:.3g} s of the audio."
    if fit.told_of_padding and feed.features.shape[1] == fit.frames:
        yield "The clip fills the window. Give a shorter one to test how padding is masked."
    if others := [each.name for each in fit.package.functions() if each is not fit.function]:
        yield f"The function {fit.function.name} was compared, and not {listing(others)}."
    if shipped:
        yield f"These tables were compared too: {', '.join(shipped.tables)}."
