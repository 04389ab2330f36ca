"""What a comparison found."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """Errors are infinite where Core ML's logits are not finite."""

    step: int
    token: int | None
    """The id that was fed; None on the speaker step."""
    max_logit_error: float
    kl_divergence: float
    """From MLX's distribution to Core ML's, in nats."""
    mlx_top: int
    coreml_top: int
    top1_agrees: bool
    topk_overlap: float
    mlx_ms: float | None = None
    coreml_ms: float | None = None


@dataclass(frozen=True, kw_only=True)
class LayerResult:
    """The largest error of any cached position, relative to that position's size."""

    layer: int
    key_error: float
    value_error: float


@dataclass(frozen=True, kw_only=True)
class Measurements:
    model: str
    package: str
    runtime: str
    """What ran the package: Apple's runtime, or "MIL reference evaluation"."""
    tolerance: float
    top_k: int
    steps: tuple[StepResult, ...]
    layers: tuple[LayerResult, ...]
    first_divergent_step: int | None
    first_divergent_layer: int | None
    first_overflow: str | None
    findings: tuple[str, ...]
    """Each fault in a sentence. Empty when the comparison passed."""
    notes: tuple[str, ...] = ()
    """What could not be checked, and why."""

    @property
    def passed(self) -> bool:
        return not self.findings

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, with None for what is not finite."""
        text = json.dumps({"passed": self.passed} | dataclasses.asdict(self))
        return dict(json.loads(text, parse_constant=lambda name: None))
