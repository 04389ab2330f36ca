"""Feed MLX and Core ML the same steps, and find where they part."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.assets.tokenizer import text_encoder, token_speller
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.coreml.step import diagnosis, report
from mlx_speech.coreml.step.results import Measurements, StepResult
from mlx_speech.coreml.step.signature import Signature
from mlx_speech.coreml.step.structure import Structure
from mlx_speech.coreml.step.tables import Tables, find_tables
from mlx_speech.coreml.verdict import overflow_finding
from mlx_speech.layers.speaker import speaker_dim
from mlx_speech.layers.step import DecoderStep

_DEFAULT_STEPS = 16
_TOP_K = 5
# As shares of the largest logit and of a cached vector's length. See docs/coreml.md.
_HALF_TOLERANCE, _QUANTISED_TOLERANCE = 0.03, 0.15

Inputs = dict[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class Comparison(Measurements):
    def to_text(self) -> str:
        """A table of the steps, then the findings."""
        return report.text(self)

    def to_html(self) -> str:
        """One self-contained page with plots."""
        return report.page(self)


@dataclass(frozen=True)
class Subject:
    """The MLX side. It is loaded only once the package has opened."""

    name: str
    load: Callable[[], DecoderStep]
    tokenizer: Callable[[], Path | None]


def compare_steps(
    model: Subject,
    package: Package,
    runtime: Runtime,
    *,
    function: str | None,
    text: str | None,
    steps: int | None,
    seed: int,
    tolerance: float | None,
) -> Comparison:
    check_range("seed", seed, 0, math.inf, whole=True)
    signature, on_apple = Signature.find(package, function), runtime.is_apples
    check_range("steps", steps, 1, signature.context, whole=True)
    graph, notes = runtime.graph(package, signature.function)
    step = model.load()
    decoder = step._decoder
    structure = _structure(graph, notes)
    if differences := diagnosis.size_differences(decoder, signature, structure):
        raise ModelError(
            f"{package.path} has other sizes than {model.name}: {', '.join(differences)}. "
            "Give the checkpoint that it was exported from."
        )

    tokens = _tokens(step, model, text, seed, steps, signature.context)
    feeds = _feeds(step, tokens, seed, signature)
    tables, unused = find_tables(package, signature)
    theirs, findings = _with_own_tables(feeds, step, tables)
    side = runtime.apples(package, signature.function) if on_apple else graph
    our_state, expected, our_times = _run(step, feeds, timed=on_apple)
    their_state, found, their_times = _run(side, theirs, timed=on_apple)
    results = list(
        map(_measure, range(len(feeds)), tokens, expected, found, our_times, their_times)
    )

    compressed = any(each.compressed for each in signature.function.constants)
    share = _QUANTISED_TOLERANCE if compressed else _HALF_TOLERANCE
    if tolerance is None:
        tolerance = share * float(np.abs(expected).max())
    diverged = next((r for r in results if not r.max_logit_error <= tolerance), None)
    names = structure.states if structure else diagnosis.states_by_name(signature)
    layers = diagnosis.cache_errors(
        our_state, their_state, names, decoder.config.layers, len(feeds)
    )
    if not layers:
        notes.append("Caches were not compared: the package does not keep one K and V a layer.")
    if on_apple and graph and diverged:
        _run(graph, theirs[: diverged.step + 1], timed=False)  # Apple's runtime hides operations.
    overflow = graph.first_overflow if graph else None
    cache_fault = diagnosis.cache_fault(layers, share) if diverged else None

    if diverged:
        findings.insert(
            0,
            f"Step {diverged.step} is the first to diverge: its logits are off by "
            f"{diverged.max_logit_error:.3g}, and the tolerance is {tolerance:.3g}.",
        )
    findings += overflow_finding(overflow)
    findings += [cache_fault[1]] if cache_fault else []
    if structure and (damaged := diagnosis.weight_fault(decoder, structure)):
        (findings if findings else notes).append(damaged)
    return Comparison(
        model=model.name,
        package=str(package.path),
        runtime=str(runtime),
        tolerance=tolerance,
        top_k=_TOP_K,
        steps=tuple(_spelled(results, model.tokenizer())),
        layers=tuple(layers),
        first_divergent_step=diverged.step if diverged else None,
        first_divergent_layer=cache_fault[0] if cache_fault else None,
        first_overflow=overflow,
        findings=tuple(findings),
        notes=(*notes, *unused),
    )


def _structure(graph: Graph | None, notes: list[str]) -> Structure | None:
    """A graph that cannot be lifted can still be compared by what it returns."""
    try:
        return Structure(graph) if graph else None
    except ModelError as error:
        notes.append(f"Weights were not compared. {error}")
        return None


def _tokens(
    step: DecoderStep,
    model: Subject,
    text: str | None,
    seed: int,
    steps: int | None,
    context: int,
) -> list[int | None]:
    """What each step is fed. None is the speaker step."""
    config = step._decoder.config
    opening: list[int | None] = [None] if speaker_dim(step._decoder) else []
    if text is None:
        ids = np.random.default_rng(seed).integers(config.vocab_size, size=context).tolist()
        return [*opening, *ids][: steps or min(_DEFAULT_STEPS, context)]
    if not (path := model.tokenizer()):
        raise OptionError(f"{model.name} has no tokenizer. Leave out the text to feed seeded ids.")
    encode, added = text_encoder(path)
    if not (ids := encode(text)):
        raise OptionError("The text has no tokens. Give some text, or leave it out.")
    if {"<text>", "<audio>"} <= added.keys():
        ids = [added["<text>"], *ids, added["<audio>"]]
    tokens = [*opening, *ids][:steps]
    if len(tokens) > context:
        raise OptionError(
            f"The text takes {len(tokens)} steps of a context of {context}. Shorten it."
        )
    return tokens


def _feeds(
    step: DecoderStep, tokens: list[int | None], seed: int, signature: Signature
) -> list[Inputs]:
    voice = np.random.default_rng(seed).standard_normal(signature.speaker_dim)
    step._speaker_dim = signature.speaker_dim  # A model without a projection ignores this input.
    return [
        step.make_inputs(i, t or 0, speaker=voice if t is None else None, context=signature.context)
        for i, t in enumerate(tokens)
    ]


def _with_own_tables(
    feeds: list[Inputs], step: DecoderStep, tables: Tables | None
) -> tuple[list[Inputs], list[str]]:
    """The package's inputs: the same, unless its app would feed it other rope tables."""
    if not tables or not (fault := diagnosis.table_fault(step._decoder, tables)):
        return feeds, []
    cos, sin = (table.astype(np.float16)[:, None, None, None] for table in tables)
    theirs = [inputs | {"cos": cos[i], "sin": sin[i]} for i, inputs in enumerate(feeds)]
    return theirs, [f"{fault} The package was fed its own tables."]


def _run(side: Any, feeds: list[Inputs], *, timed: bool) -> tuple[Any, list[Any], list[Any]]:
    """The final state, and each step's logits and milliseconds."""
    predict: Callable[..., Inputs] = side.predict
    if timed:
        predict(feeds[0], side.make_state())  # The first call compiles.
    state, logits, times = side.make_state(), [], []
    for inputs in feeds:
        began = time.perf_counter()
        logits.append(np.ravel(predict(inputs, state)["logits"]).astype(np.float64))
        times.append(1000 * (time.perf_counter() - began) if timed else None)
    return state, logits, times


def _measure(
    step: int,
    token: int | None,
    expected: np.ndarray,
    found: np.ndarray,
    mlx_ms: float | None,
    coreml_ms: float | None,
) -> StepResult:
    error = divergence = math.inf
    if np.isfinite(found).all():
        error = float(np.abs(found - expected).max())
        p, q = (logits - np.logaddexp.reduce(logits) for logits in (expected, found))
        divergence = max(0.0, float(np.exp(p) @ (p - q)))
    ours, theirs = (np.argsort(-logits, kind="stable")[:_TOP_K] for logits in (expected, found))
    return StepResult(
        step=step,
        token=token,
        max_logit_error=error,
        kl_divergence=divergence,
        mlx_top=int(ours[0]),
        coreml_top=int(theirs[0]),
        top1_agrees=bool(ours[0] == theirs[0]),
        topk_overlap=len(set(ours) & set(theirs)) / len(ours),
        mlx_ms=mlx_ms,
        coreml_ms=coreml_ms,
    )


def _spelled(results: list[StepResult], tokenizer: Path | None) -> list[StepResult]:
    if tokenizer is None:
        return results
    spell = token_speller(tokenizer)
    return [
        replace(
            each,
            text=None if each.token is None else spell(each.token),
            mlx_top_text=spell(each.mlx_top),
            coreml_top_text=spell(each.coreml_top),
        )
        for each in results
    ]
