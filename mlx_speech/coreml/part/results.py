"""What a comparison on audio found. An error is a difference's length over that of MLX's values."""

from dataclasses import dataclass

from mlx_speech.coreml.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class LayerMatch:
    layer: str
    tensor: str | None
    """The package's tensor that is most like the layer's result. None if it is fused away."""
    error: float


@dataclass(frozen=True, kw_only=True)
class Measurements(Verdict):
    part: str
    """Of the model, such as "encoder"."""
    function: str
    seconds: float
    """How much of the recording both sides heard."""
    error: float
    """Of the whole output."""
    unrounded_error: float | None
    """The same with no rounding of weights or results, if that ran. `layers` are then its own."""
    frame_errors: tuple[float, ...]
    frame_seconds: float
    """From one of `frame_errors` to the next."""
    layers: tuple[LayerMatch, ...]
    first_divergent_layer: str | None
    differing_weights: tuple[str, ...]
    effect: str
    """What the package's output does to the result, in a sentence."""
    mlx_text: str | None
    coreml_text: str | None
    """What the rest of the model writes, given the package's output."""
    changed_words: tuple[tuple[str, str], ...]
    """Each stretch that differs: MLX's words, and those that take their place."""
    mlx_ms: float | None = None
    coreml_ms: float | None = None
