"""`export` and `compare`: a model by its name, to and against a Core ML package."""

import contextlib
import math
from dataclasses import replace
from pathlib import Path
from typing import overload

import mlx.core as mx
import numpy as np

from mlx_speech.api.loading import find_package, load_decoder
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.assets.weights import parameters
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.backend import device
from mlx_speech.backend.device import Precision
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError, OptionError, OutputError
from mlx_speech.core.files import StrPath, check_writable, expanded
from mlx_speech.coreml.package import Package, coremltools
from mlx_speech.coreml.part.comparison import AudioComparison, compare_part
from mlx_speech.coreml.part.fitting import LONGEST_SECONDS
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.coreml.step.comparison import Comparison, Subject, compare_steps
from mlx_speech.coreml.step.export import write_package
from mlx_speech.coreml.step.signature import looks_like_a_step
from mlx_speech.coreml.step.tables import table_paths
from mlx_speech.layers.decoder import LONGEST_CONTEXT
from mlx_speech.layers.step import DEFAULT_CONTEXT, DecoderStep
from mlx_speech.models import registry
from mlx_speech.models.family import BundleFormat
from mlx_speech.models.protocols import Twin
from mlx_speech.models.source import Overrides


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
    source = registry.open_model(model, checkpoint, Overrides(rope_theta=rope_theta))
    decoder = registry.decoder(source, Precision(mx.float32))
    if "scales" in decoder.embed_tokens:
        raise ModelError(f"{model} is quantised for MLX. Export the original checkpoint.")
    theta = rope_theta or decoder.config.rope_theta
    write_package(decoder, path, context, int8=weights == "int8", rope_theta=theta)
    return path


@overload
def compare(
    model: StrPath,
    package: StrPath,
    *,
    text: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    function: str | None = None,
    tolerance: float | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: str = "float32",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Comparison: ...


@overload
def compare(
    model: StrPath,
    package: StrPath | None = None,
    *,
    audio: AudioSource,
    function: str | None = None,
    tolerance: float | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: str = "float32",
    checkpoint: StrPath | None = None,
) -> AudioComparison: ...


def compare(
    model: StrPath,
    package: StrPath | None = None,
    *,
    audio: AudioSource | None = None,
    text: str | None = None,
    steps: int | None = None,
    seed: int = 0,
    function: str | None = None,
    tolerance: float | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: str = "float32",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Comparison | AudioComparison:
    """Run a checkpoint in MLX and a Core ML model of one of its parts side by side.

    package: an `.mlpackage`, an `.mlmodelc`, or an asset bundle, which may also stand alone.
    audio: what an encoder or a speaker model hears. An array is taken to be at 16 kHz.
    text: what a decoder is fed. Without it, `steps` token ids (16) are drawn with `seed`.
    function: one of several in the package. By default, the one that fits best.
    tolerance: for a decoder the largest logit error that passes, by default 3% of the largest
        logit. With audio, the output's relative error.
    runtime: "coreml", the default on macOS, or "reference".
    compute_units: for Apple's runtime; cpu_and_gpu (the default), cpu_only, cpu_and_ne or all.
    """
    check_range("tolerance", tolerance, 0, math.inf)
    device.ask_for_exact_products()
    chosen = Runtime(runtime, compute_units)
    path = expanded(model if package is None else package)
    path = path if path.name else path.absolute()
    bundle = registry.find_bundle(path)
    if bundle is None and package is None:
        raise OptionError(f"{model} is no asset bundle. Give the Core ML model to compare it with.")
    if bundle and not (path := bundle[0] / bundle[1].network).is_dir():
        raise ModelError(
            f"The bundle {bundle[0]} has no {path.name}. Copy it from the iOS release."
        )
    opened = Package(path)

    if looks_like_a_step(opened) or (audio is None and not _hears(model, checkpoint)):
        if audio is not None:
            raise OptionError(f"{path} is a decoder, which hears no audio. Leave audio out.")
        subject = _decoder(model, dtype, checkpoint, rope_theta)
        return compare_steps(
            subject,
            opened,
            chosen,
            function=function,
            text=text,
            steps=steps,
            seed=seed,
            tolerance=tolerance,
        )
    for_decoders = {"text": text, "steps": steps, "seed": seed or None, "rope_theta": rope_theta}
    if given := [name for name, value in for_decoders.items() if value is not None]:
        raise OptionError(f"{given[0]} is for a decoder, and {path} is none. Leave it out.")
    if audio is None:
        raise OptionError(f"{path} is no decoder, so it needs audio to hear. Give --audio FILE.")
    with contextlib.closing(AudioReader(audio).blocks(((0, LONGEST_SECONDS),))) as blocks:
        samples = np.concatenate(list(blocks))

    # A bundle is not held against itself.
    if bundle and (own := registry.find_bundle(expanded(model))) and own[0].samefile(bundle[0]):
        model, checkpoint = checkpoint or bundle[1].checkpoint, None
    twins, shipped = _twins(model, checkpoint, bundle, Precision.parse(dtype, None))
    return compare_part(
        str(model),
        twins,
        opened,
        samples,
        chosen,
        function=function,
        tolerance=tolerance,
        shipped=shipped,
    )


def _twins(
    model: StrPath,
    checkpoint: StrPath | None,
    bundle: tuple[Path, BundleFormat] | None,
    precision: Precision,
) -> tuple[list[Twin], Twin | None]:
    """The model's parts, and its part with the bundle's tables in place of its own."""
    source = registry.open_model(model, checkpoint)
    twins = registry.twins(source, precision)
    tensors = parameters(twins[0].network)
    if any(name.endswith(".scales") for name in tensors):
        raise ModelError(f"{model} is quantised for MLX. Compare the original checkpoint.")
    if precision.dtype not in {tensor.dtype for tensor in tensors.values()}:
        raise OptionError(f"{model} always runs in float32. Leave out dtype.")
    if bundle is None:
        return twins, None
    folder, layout = bundle
    if registry.family_of(source).bundle is not layout:
        raise ModelError(f"{model} does not go with this bundle. Use {layout.checkpoint}.")
    return twins, registry.twins(replace(source, bundle=layout.read(folder)), precision)[0]


def _hears(model: StrPath, checkpoint: StrPath | None) -> bool:
    if registry.find_bundle(expanded(model)):
        return True
    if find_package(model):
        return False
    return bool(registry.family_of(registry.open_model(model, checkpoint)).twins)


def _decoder(
    model: StrPath, dtype: str, checkpoint: StrPath | None, rope_theta: float | None
) -> Subject:
    def load() -> DecoderStep:
        return load_decoder(model, dtype=dtype, checkpoint=checkpoint, rope_theta=rope_theta)

    def tokenizer() -> Path | None:
        lifted = find_package(model)
        files = (
            Checkpoint(lifted.parent)
            if lifted
            else registry.open_model(model, checkpoint).checkpoint
        )
        return files.find("tokenizer.json", "tokenizer.model")

    return Subject(str(model), load, tokenizer)
