"""`compare`: a model against Core ML packages of its parts."""

import contextlib
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import mlx.core as mx
import numpy as np

from mlx_speech.api.loading import find_package, load_decoder
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.assets.tokenizer import text_encoder, token_speller
from mlx_speech.assets.weights import parameters
from mlx_speech.audio import Samples
from mlx_speech.audio.reader import AudioReader, AudioSource
from mlx_speech.backend import device, owner
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import Dtype
from mlx_speech.core.checks import check_range
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.coreml.compare.app import Request, Subject, compare_folder, compare_package
from mlx_speech.coreml.compare.decoder import Script
from mlx_speech.coreml.compare.encoder import LONGEST_SECONDS
from mlx_speech.coreml.compare.roles import ROLES
from mlx_speech.coreml.package import SUFFIXES, Package, models_in
from mlx_speech.coreml.report import AudioComparison, Comparison
from mlx_speech.coreml.runtime import Runtime
from mlx_speech.layers.decoder import LONGEST_CONTEXT, RotaryDecoder
from mlx_speech.layers.step import DecoderStep
from mlx_speech.models import registry
from mlx_speech.models.family import BundleFormat
from mlx_speech.models.parts import DecoderTwin, Part, Twin

_Inputs = Mapping[str, str | Sequence[str]]


@overload
def compare(
    model: StrPath | DecoderStep,
    package: StrPath | None = None,
    *,
    text: str | None = None,
    tokens: Iterable[int] | None = None,
    steps: int | None = None,
    seed: int = 0,
    function: str | None = None,
    inputs: _Inputs | None = None,
    tolerance: float | str | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: Dtype = "float32",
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
    inputs: _Inputs | None = None,
    tolerance: float | str | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: Dtype = "float32",
    checkpoint: StrPath | None = None,
) -> AudioComparison: ...


@owner.owned
def compare(
    model: StrPath | DecoderStep,
    package: StrPath | None = None,
    *,
    audio: AudioSource | None = None,
    text: str | None = None,
    tokens: Iterable[int] | None = None,
    steps: int | None = None,
    seed: int = 0,
    function: str | None = None,
    inputs: _Inputs | None = None,
    tolerance: float | str | None = None,
    runtime: str | None = None,
    compute_units: str | None = None,
    dtype: Dtype = "float32",
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
) -> Comparison:
    """Run a model in MLX and Core ML packages of its parts side by side.

    model: a checkpoint, or a step from `load_decoder`.
    package: an `.mlpackage`, an `.mlmodelc`, or a folder of them. A bundle may stand alone.
    audio: what the model hears. An array is taken to be at 16 kHz.
    text, tokens: what a decoder is fed. Without either, `steps` ids (16) are drawn with `seed`.
    function: one of several in the package. By default, the one that fits best.
    inputs: by role, the name of a decoder's input whose use does not show what it is for.
    tolerance: the output's relative error that passes, as 0.03 or "3%".
    runtime: "coreml", the default on macOS, or "reference".
    compute_units: for Apple's runtime; cpu_and_gpu (the default), cpu_only, cpu_and_ne or all.
    """
    path = _path("package", model if package is None else package)
    for name, value, kind in (("text", text, str), ("function", function, str)):
        _check_kind(name, value, kind)
    check_range("seed", seed, 0, math.inf, whole=True)
    check_range("steps", steps, 1, LONGEST_CONTEXT, whole=True)
    check_range("rope_theta", rope_theta, 1, 1e12)
    device.ask_for_exact_products()
    request = Request(
        Runtime(runtime, compute_units),
        None,
        Script(steps=steps, seed=seed or 0),
        function,
        _roles(inputs),
        _share(tolerance),
    )
    for_decoders = {"text": text, "tokens": tokens, "steps": steps, "seed": seed or None}
    given = [name for name, value in for_decoders.items() if value is not None]
    if given and audio is not None:
        raise OptionError(f"{given[0]} is for a decoder that is given no audio. Leave it out.")
    bundle = registry.find_bundle(path)
    if bundle is None and package is None:
        raise OptionError(f"{model} is no asset bundle. Give the Core ML model to compare it with.")
    folder = bundle[0] if bundle else path
    paths = _packages(folder) if folder.suffix not in SUFFIXES else []
    opened = None if bundle or paths else Package(path)
    request = replace(request, audio=None if audio is None else _heard(audio))

    subject, tokenizer = _subject(model, bundle, dtype, checkpoint, rope_theta)
    if audio is not None and not isinstance(subject.parts[0], Twin):
        raise OptionError(f"{subject.name} hears no audio. Leave it out, or give another model.")
    if text is not None or tokens is not None:
        fed = _tokens(text, tokens, subject, tokenizer)
        request = replace(request, script=request.script._replace(items=fed))
    if opened:
        return compare_package(subject, opened, request)
    return compare_folder(subject, folder, paths, request)


def _check_kind(name: str, value: Any, kind: Any) -> None:
    if value is not None and not isinstance(value, kind):
        raise OptionError(f"{name} cannot be of the type {type(value).__name__}. See its help.")


def _path(name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise OptionError(f"{name} cannot be of the type {type(value).__name__}. Give a path.")
    return expanded(value) if expanded(value).name else expanded(value).absolute()


def _share(tolerance: Any) -> float | None:
    if isinstance(tolerance, str):
        with contextlib.suppress(ValueError):
            number, sign, rest = tolerance.strip().partition("%")
            tolerance = tolerance if rest else float(number) / (100 if sign else 1)
    check_range("tolerance", tolerance, 0, math.inf)
    return None if tolerance is None else float(tolerance)


def _roles(inputs: _Inputs | None) -> dict[str, str]:
    """By input's name."""
    _check_kind("inputs", inputs, Mapping)
    roles: dict[str, str] = {}
    for role, names in (inputs or {}).items():
        if role not in ROLES:
            raise OptionError(f"Unknown role {role!r}. Choose from {', '.join(ROLES)}.")
        listed = names if isinstance(names, list | tuple) else [names]
        roles |= {str(name): role for name in listed}
    return roles


def _packages(folder: Path) -> list[Path]:
    """Where a package has its compiled form beside it, the app loads that."""
    return list({each.stem: each for each in models_in(folder)}.values())


def _heard(audio: AudioSource) -> Samples:
    with contextlib.closing(AudioReader(audio).blocks(((0, LONGEST_SECONDS),))) as blocks:
        return np.concatenate(list(blocks))


def _subject(
    model: StrPath | DecoderStep,
    bundle: tuple[Path, BundleFormat] | None,
    dtype: Dtype,
    checkpoint: StrPath | None,
    rope_theta: float | None,
) -> tuple[Subject, Path | None]:
    """Also returns its tokenizer."""
    _check_kind("dtype", dtype, str | mx.Dtype)
    _check_kind("checkpoint", checkpoint, str | os.PathLike)
    precision, shipped = Precision.parse(dtype or "float32", None), None
    parts: Sequence[Part]
    if isinstance(model, DecoderStep):
        if checkpoint or rope_theta or precision.dtype != mx.float32:
            raise OptionError("A step is compared as it is. Give those options to load_decoder.")
        name, parts, files = "the loaded step", [_twin_of(model._decoder)], None
    elif lifted := find_package(_path("model", model)):
        step = load_decoder(model, dtype=dtype, checkpoint=checkpoint, rope_theta=rope_theta)
        name, parts, files = str(model), [_twin_of(step._decoder)], Checkpoint(lifted.parent)
    else:
        # A bundle is not held against itself.
        if bundle and (own := registry.find_bundle(expanded(model))) and own[0].samefile(bundle[0]):
            model, checkpoint = checkpoint or bundle[1].checkpoint, None
        source = registry.open_model(model, checkpoint)
        name, files, family = str(model), source.checkpoint, registry.family_of(source)
        if bundle and family.bundle is not bundle[1]:
            raise ModelError(f"{model} does not go with this bundle. Use {bundle[1].checkpoint}.")
        twins = family.twins and registry.twins(source, precision)
        parts = twins or [_twin_of(registry.decoder(source, precision))]
        if bundle:
            shipped = registry.twins(replace(source, bundle=bundle[1].read(bundle[0])), precision)
        rotary = [each.network for each in parts if isinstance(each.network, RotaryDecoder)]
        if rope_theta and not rotary:
            raise OptionError(f"rope_theta is for a decoder with rope, and {model} has none.")
        for decoder in rotary:
            decoder.with_rope_base(rope_theta)
    tensors = parameters(parts[0].network)
    if any(each.endswith(".scales") for each in tensors):
        raise ModelError(f"{name} is quantised for MLX. Compare the original checkpoint.")
    if files and precision.dtype not in {tensor.dtype for tensor in tensors.values()}:
        raise OptionError(f"{name} always runs in float32. Leave out dtype.")
    decodes = any(isinstance(each, DecoderTwin) for each in parts)
    tokenizer = files.find("tokenizer.json", "tokenizer.model") if files and decodes else None
    return Subject(name, parts, shipped, token_speller(tokenizer) if tokenizer else None), tokenizer


def _twin_of(decoder: RotaryDecoder) -> DecoderTwin:
    return DecoderTwin(network=decoder, context=decoder.context)


def _tokens(text: str | None, tokens: Any, subject: Subject, tokenizer: Path | None) -> list[int]:
    decoders = [each for each in subject.parts if isinstance(each, DecoderTwin)]
    if not decoders:
        raise OptionError(f"text is for a decoder, and {subject.name} has none. Give audio.")
    if text is None:
        ids = tokens.tolist() if hasattr(tokens, "tolist") else tokens
        if isinstance(ids, str | bytes) or not isinstance(ids, Iterable) or not (ids := list(ids)):
            raise OptionError("tokens takes a list of token ids. For words, give text.")
        for each in ids:
            last = len(decoders[0].network.embed_tokens.weight) - 1
            check_range("A token", "None" if each is None else each, 0, last, whole=True)
        return list(map(int, ids))
    if tokens is not None:
        raise OptionError("A decoder is fed text or tokens. Leave one out.")
    encode, added = text_encoder(tokenizer) if tokenizer else (decoders[0].spell, {})
    if not encode:
        raise OptionError(f"{subject.name} has no tokenizer. Give tokens, or leave out the text.")
    if not (ids := encode(text)):
        raise OptionError("The text has no tokens. Give some text, or leave it out.")
    return (
        [added["<text>"], *ids, added["<audio>"]] if {"<text>", "<audio>"} <= added.keys() else ids
    )
