"""`export`: a model's networks as Core ML packages."""

from pathlib import Path

import mlx.core as mx

from mlx_speech.backend import owner
from mlx_speech.backend.device import Precision
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError, OptionError, OutputError
from mlx_speech.core.files import StrPath, check_writable, expanded
from mlx_speech.coreml.blocks import write_part
from mlx_speech.coreml.package import SUFFIXES, coremltools
from mlx_speech.coreml.step.export import write_package
from mlx_speech.coreml.step.tables import table_paths
from mlx_speech.layers.decoder import LONGEST_CONTEXT
from mlx_speech.layers.step import DEFAULT_CONTEXT, DecoderStep
from mlx_speech.models import registry
from mlx_speech.models.source import Overrides


@owner.owned
def export(
    model: StrPath,
    output: StrPath,
    *,
    context: int = DEFAULT_CONTEXT,
    weights: str = "float16",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Path:
    """Write the decoder as an `.mlpackage`, with its rope tables beside it. Returns `output`.

    output: the package or, for a recogniser, a folder that gets its encoder and projector too.
    context: the number of cache slots. weights: float16, or int8 with a scale for each row.
    """
    path, exact = expanded(output), Precision(mx.float32)
    check_range("context", context, 2, LONGEST_CONTEXT, whole=True)
    if weights not in ("float16", "int8"):
        raise OptionError(f"Unknown weights {weights!r}. Choose float16 or int8.")
    package = path / "decoder.mlpackage" if path.suffix not in SUFFIXES else path
    if package.suffix != ".mlpackage":
        raise OptionError(f"Cannot export to {path}. End the name in .mlpackage.")
    _check_place(package)
    for file in table_paths(package, own=True):
        check_writable(file)
    coremltools()  # Its absence should not cost a download.
    source = registry.open_model(model, checkpoint, Overrides(rope_theta=rope_theta))
    hears = registry.family_of(source).recognizer is not None
    if package != path and not hears:
        raise OptionError(f"{model} has one network to export. End the name in .mlpackage.")
    decoder = registry.decoder(source, exact)
    if "scales" in decoder.embed_tokens:
        raise ModelError(f"{model} is quantised for MLX. Export the original checkpoint.")
    parts = registry.twins(registry.open_model(model, checkpoint), exact) if package != path else ()
    others = {path / f"{each.name}.mlpackage": each for each in parts if each.recipe}
    for place in others:
        _check_place(place)
    step, theta = (
        DecoderStep(decoder, context, hears=hears),
        rope_theta or decoder.config.rope_theta,
    )
    write_package(step, package, int8=weights == "int8", rope_theta=theta)
    for place, part in others.items():
        write_part(part, place, int8=weights == "int8")
    return path


def _check_place(package: Path) -> None:
    if package.exists() and not (package / "Manifest.json").exists():
        raise OutputError(
            f"{package} exists and is not a package. Remove it, or choose another name."
        )
    check_writable(package / "Manifest.json")
