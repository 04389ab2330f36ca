"""`export` and `compare`: a model by its name, to and against a Core ML package."""

from pathlib import Path

import mlx.core as mx

from mlx_speech.api.loading import load_decoder
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend.device import Precision
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError, OptionError, OutputError
from mlx_speech.core.files import StrPath, check_writable, expanded
from mlx_speech.coreml.comparison import Comparison, Subject, compare_steps
from mlx_speech.coreml.export import write_package
from mlx_speech.coreml.package import coremltools, find_package, table_paths
from mlx_speech.layers.decoder import LONGEST_CONTEXT
from mlx_speech.layers.step import DEFAULT_CONTEXT, DecoderStep
from mlx_speech.models import registry
from mlx_speech.models.source import Parts, Source


def export(
    model: StrPath,
    output: StrPath,
    *,
    context: int = DEFAULT_CONTEXT,
    weights: str = "float16",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Path:
    """Write `output`, an `.mlpackage`, with its rope tables beside it. Returns its path.

    context: the number of cache slots. weights: float16, or int8 with a scale for each row.
    """
    path = expanded(output)
    check_range("context", context, 2, LONGEST_CONTEXT, whole=True)
    if weights not in ("float16", "int8"):
        raise OptionError(f"Unknown weights {weights!r}. Choose float16 or int8.")
    if path.suffix != ".mlpackage":
        raise OptionError(f"Cannot export to {path}. End the name in .mlpackage.")
    if path.exists() and not (path / "Manifest.json").exists():
        raise OutputError(f"{path} exists and is not a package. Remove it, or choose another name.")
    for file in (path / "Manifest.json", *table_paths(path, own=True)):
        check_writable(file)
    coremltools()  # Its absence should not cost a download.
    source = Source.open(model, checkpoint, Parts(rope_theta=rope_theta))
    decoder = registry.decoder(source, Precision(mx.float32))
    if "scales" in decoder.embed_tokens:
        raise ModelError(f"{model} is quantised for MLX. Export the original checkpoint.")
    theta = rope_theta or decoder.config.rope_theta
    write_package(decoder, path, context, int8=weights == "int8", rope_theta=theta)
    return path


def compare(
    model: StrPath,
    package: StrPath,
    *,
    text: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    tolerance: float | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: str = "float32",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Comparison:
    """Run a checkpoint in MLX and a Core ML package side by side, teacher-forced.

    text: what to feed. Without it, `steps` token ids (16) are drawn with `seed`.
    tolerance: the largest logit error that passes. By default, 3% of the largest logit.
    runtime: "coreml", the default on macOS, or "reference".
    compute_units: for Apple's runtime; cpu_and_gpu (the default), cpu_only, cpu_and_ne or all.
    """

    def load() -> DecoderStep:
        return load_decoder(model, dtype=dtype, checkpoint=checkpoint, rope_theta=rope_theta)

    def files() -> Checkpoint:
        lifted = find_package(model)
        return Checkpoint(lifted.parent) if lifted else Source.open(model, checkpoint).checkpoint

    return compare_steps(
        Subject(str(model), load, files),
        package,
        text=text,
        steps=steps,
        seed=seed,
        tolerance=tolerance,
        runtime=runtime,
        compute_units=compute_units,
    )
