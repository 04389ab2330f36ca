"""What a comparison found."""

from dataclasses import dataclass

from mlx_speech.coreml.verdict import Verdict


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
    text: str | None = None
    """The token's text, like the two below, where the model has a tokenizer."""
    mlx_top_text: str | None = None
    coreml_top_text: str | None = None


@dataclass(frozen=True, kw_only=True)
class LayerResult:
    """The largest error of any cached position, relative to that position's size."""

    layer: int
    key_error: float
    value_error: float


@dataclass(frozen=True, kw_only=True)
class Measurements(Verdict):
    top_k: int
    steps: tuple[StepResult, ...]
    layers: tuple[LayerResult, ...]
    first_divergent_step: int | None
    first_divergent_layer: int | None
