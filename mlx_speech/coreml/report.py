"""What a comparison found, and how it is shown.

An error is the length of a difference over the length of MLX's values.
"""

import dataclasses
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from mlx_speech.coreml import display
from mlx_speech.coreml.display import Section, percent, plot, sentence, table
from mlx_speech.text.words import compared

_STRETCHES = 6
_MOST_ROWS = 40
_RIGHT = 0.01  # Over this, some rounding was not undone.


@dataclass(frozen=True, kw_only=True)
class LayerMatch:
    layer: str
    tensor: str | None
    """The package's tensor that is most like the layer's result. None if it is fused away."""
    error: float


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """Errors are infinite where Core ML's logits are not finite."""

    step: int
    token: int | None
    """The id that was fed; None for a speaker or an embedding."""
    error: float
    max_logit_error: float
    kl_divergence: float
    """From MLX's distribution to Core ML's, in nats."""
    mlx_top: int
    coreml_top: int
    top1_agrees: bool
    topk_overlap: float
    text: str | None = None
    """The token's text, like the two below, where the model has a tokenizer."""
    mlx_top_text: str | None = None
    coreml_top_text: str | None = None


@dataclass(frozen=True, kw_only=True)
class Comparison:
    model: str
    package: str
    runtime: str
    """What ran the package: Apple's runtime, or "MIL reference evaluation"."""
    findings: tuple[str, ...]
    """Each fault in a sentence. Empty when the comparison passed."""
    part: str = "decoder"
    notes: tuple[str, ...] = ()
    """What is no fault and worth knowing, such as what could not be checked."""
    function: str | None = None
    compression: str | None = None
    tolerance: float | None = None
    error: float | None = None
    """Of the whole output."""
    unrounded_error: float | None = None
    """The same with no rounding of weights or results, if that ran. `layers` are then its own."""
    layers: tuple[LayerMatch, ...] = ()
    first_divergent_layer: int | str | None = None
    """A decoder's by its number, and any other by its name."""
    first_overflow: str | None = None
    differing_weights: tuple[str, ...] = ()
    inputs: dict[str, str] = dataclasses.field(default_factory=dict)
    """The role that each of a decoder's inputs was given."""
    top_k: int = 5
    steps: tuple[StepResult, ...] = ()
    first_divergent_step: int | None = None
    mlx_ms: float | None = None
    coreml_ms: float | None = None
    parts: tuple["Comparison", ...] = ()
    """For a folder, one for each package and one for its tables."""

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with None for what is not finite."""
        text = json.dumps({"passed": self.passed} | dataclasses.asdict(self))
        parts = [each.to_dict() for each in self.parts]
        return dict(json.loads(text, parse_constant=lambda name: None), parts=parts)

    def to_text(self) -> str:
        """The measurements, then the verdict and the findings."""
        lines = [f"{self._verdict}.", *(f"- {line}" for line in self._remarks)]
        texts = (section.text for section in self._sections())
        heading = f"{self._subject} in MLX against {self.package} by {self.runtime}"
        return "\n\n".join([heading, *filter(None, texts), "\n".join(lines)]) + "\n"

    def to_html(self) -> str:
        """One self-contained page with plots."""
        facts = {"Model": self._subject, "Package": self.package, "Run by": self.runtime}
        return display.page(self._verdict, self.passed, self._remarks, facts, self._sections())

    @property
    def _subject(self) -> str:
        return self.model if self.parts else f"The {self.part} of {self.model}"

    @property
    def _verdict(self) -> str:
        if not self.passed or self.parts or self.error is None:
            return "Passed" if self.passed else "Diverged"
        passed = f"Passed: the output is off by {percent(self.error)}"
        if self.unrounded_error is None:
            return f"{passed}, within {percent(self.tolerance or 0)}"
        return f"{passed}, and by {percent(self.unrounded_error)} without rounding"

    @property
    def _remarks(self) -> list[str]:
        return [*self.findings, *(() if self.parts else self._rounding()), *self.notes]

    def _rounding(self) -> Iterator[str]:
        if not self.compression:
            return
        stored = f"Its weights are compressed: {self.compression}."
        if self.passed and self.error is not None and (self.unrounded_error or 0) <= _RIGHT:
            changed = sum(not step.top1_agrees for step in self.steps)
            tokens = f", changing the top token in {changed} of {len(self.steps)} steps"
            stored += f" The conversion is right, and rounding costs {percent(self.error)}"
            stored += f" of the output{tokens * bool(self.steps)}."
        yield stored
        yield "A change to a weight that is lost in that rounding cannot be seen."

    def _sections(self) -> Iterator[Section]:
        for part in self.parts:
            yield display.heading(f"The {part.part}: {part.package}")
            yield from part._sections()
            yield sentence(" ".join([f"{part._verdict}.", *part._rounding()]))
        if self.parts:
            yield display.heading("All together")
        else:
            yield from self._measurements()

    def _measurements(self) -> Iterator[Section]:
        yield from self._steps() if self.steps else ()
        yield from self._layers() if self.layers else ()
        if self.inputs:
            roles = ", ".join(f"{role}={name}" for name, role in self.inputs.items())
            yield sentence(f"Inputs: {roles}.")
        if self.coreml_ms is not None:
            yield sentence(f"MLX took {self.mlx_ms:.1f} ms, and Core ML {self.coreml_ms:.1f} ms.")

    def _steps(self) -> Iterator[Section]:
        yield plot("Error by step", "step", [each.error for each in self.steps], self.tolerance)
        yield plot("KL divergence, nats", "step", [each.kl_divergence for each in self.steps])
        rows = [["step", "token", "error", "logit error", "KL", "top-1", f"top-{self.top_k}"]]
        for step in (shown := self.steps[-_MOST_ROWS:]):
            ours = _shown(step.mlx_top, step.mlx_top_text)
            theirs = _shown(step.coreml_top, step.coreml_top_text)
            top = "same" if step.top1_agrees else f"{ours} / {theirs}"
            token = "vector" if step.token is None else _shown(step.token, step.text)
            errors = percent(step.error), f"{step.max_logit_error:.4f}", f"{step.kl_divergence:.1e}"
            rows.append([str(step.step), token, *errors, top, f"{step.topk_overlap:.0%}"])
        yield table(rows, (1, 5), [each.step == self.first_divergent_step for each in shown])

    def _layers(self) -> Iterator[Section]:
        if errors := [each.error for each in self.layers if each.tensor]:
            yield plot("Error by layer", "layers, in order", errors)
        header = "error" if self.unrounded_error is None else "error without rounding"
        rows = [
            [each.layer, *((each.tensor, percent(each.error)) if each.tensor else ("none", ""))]
            for each in self.layers
        ]
        first = self.first_divergent_layer
        failed = [each.layer in (first, f"layers.{first}") for each in self.layers]
        yield table([["layer", "nearest tensor", header], *rows], (0, 1), failed)


@dataclass(frozen=True, kw_only=True)
class AudioComparison(Comparison):
    seconds: float
    """How much of the recording both sides heard."""
    effect: str
    """What the package's output does to the result, in a sentence."""
    mlx_text: str | None = None
    coreml_text: str | None = None
    """What the model writes with the package in the place of its part."""
    changed_words: tuple[tuple[str, str], ...] = ()
    """Each stretch that differs: MLX's words, and those that take their place."""
    frame_errors: tuple[float, ...] = ()
    frame_seconds: float = 0.0
    """From one of `frame_errors` to the next."""

    def _sections(self) -> Iterator[Section]:
        yield from self._frames() if self.frame_errors and not self.parts else ()
        yield from super()._sections()
        changes = [f"  {ours!r} -> {theirs!r}" for ours, theirs in self.changed_words]
        words = (
            escape(old) if old == new else f"<del>{escape(old)}</del> <ins>{escape(new)}</ins>"
            for old, new in compared(self.mlx_text or "", self.coreml_text or "")
        )
        html = f"<p>{escape(self.effect)}</p><p>{' '.join(words)}</p>"
        yield Section("\n".join([self.effect, *changes]), html)

    def _frames(self) -> Iterator[Section]:
        errors, unit = np.array(self.frame_errors), self.frame_seconds
        yield plot("Error by frame", "seconds", self.frame_errors, self.tolerance, unit)
        rows = [["seconds", "median error", "worst frame"]]
        step = math.ceil(len(errors) / _STRETCHES)
        for first in range(0, len(errors), step):
            own = np.sort(errors[first : first + step])
            span = f"{first * unit:.1f}-{(first + len(own)) * unit:.1f}"
            rows.append([span, percent(own[len(own) // 2]), percent(own[-1])])
        yield table(rows)


def _shown(token: int, text: str | None) -> str:
    """Quoted, so that spaces show and control characters do nothing."""
    return repr(text) if text else str(token)
