"""From a model's name to an object that runs it. The family is read from the model's files."""

import re
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, overload

from mlx_speech.api.companions import Companions
from mlx_speech.api.transcriber import Transcriber
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.audio.reader import AudioSource
from mlx_speech.backend import device, owner
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import Dtype, RecognizerAlias, VoiceAlias
from mlx_speech.core.errors import OptionError
from mlx_speech.core.files import StrPath, expanded
from mlx_speech.core.options import Options, TranscribeOptions
from mlx_speech.core.results import Transcript
from mlx_speech.core.version import VERSION
from mlx_speech.layers.step import DecoderStep
from mlx_speech.models import registry
from mlx_speech.models.source import Lifted, Overrides, Source
from mlx_speech.pipeline.auto import Auto
from mlx_speech.pipeline.choose import OneModel
from mlx_speech.pipeline.work import Progress

if TYPE_CHECKING:
    from mlx_speech.api.speaker import Speaker


@overload
def load(
    model: RecognizerAlias = "auto",
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    adapter_path: StrPath | None = None,
) -> Transcriber: ...


@overload
def load(
    model: VoiceAlias,
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> "Speaker": ...


@overload
def load(
    model: StrPath = "auto",
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> "Transcriber | Speaker": ...


def load(
    model: StrPath = "auto",
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> "Transcriber | Speaker":
    """Load a recogniser as a `Transcriber`, or a voice as a `Speaker`.

    model: an alias, a hub id, a folder or an asset bundle.
    dtype: float32, float16 or bfloat16. The default is half precision on a GPU only.
    quantize: 4 or 8 bits a weight.
    checkpoint: the Audio8 networks to go with an asset bundle's tables.
    adapter_path: a PEFT LoRA for a recogniser, merged as it loads.
    codec, vocoder, rope_theta: for Plapre; its Kanade and HiFT models, and another rope base.
    """
    if checkpoint is None and adapter_path is None and speaks(model):
        return load_speaker(
            model,
            dtype=dtype,
            quantize=quantize,
            codec=codec,
            vocoder=vocoder,
            rope_theta=rope_theta,
        )
    if given := Overrides(codec, vocoder, rope_theta).given():
        raise OptionError(f"{given[0]} is for Plapre, and {model} is no voice. Leave it out.")
    return load_transcriber(
        model, dtype=dtype, quantize=quantize, checkpoint=checkpoint, adapter_path=adapter_path
    )


def find_package(model: StrPath) -> Path | None:
    """The path if it names a Core ML model, or the decoder in a Core ML release folder."""
    from mlx_speech.coreml.package import SUFFIXES, models_in

    path = expanded(model)
    if path.suffix in SUFFIXES:
        return path
    weights = ("*.safetensors*", "weights.npz", "pytorch_model.bin*", "model.onnx", "onnx")
    if (
        not path.is_dir()
        or registry.find_bundle(path)
        or any(any(path.glob(each)) for each in weights)
    ):
        return None
    others = re.compile(registry.core_ml_release().not_the_decoder, re.IGNORECASE)
    # The shortest name is the float16 variant.
    return next((each for each in models_in(path) if not others.search(each.name)), None)


def speaks(model: StrPath) -> bool:
    """Whether `load` gives a `Speaker` for this model. No weights are loaded."""
    if model == "auto" or registry.find_bundle(expanded(model)):
        return False
    return bool(find_package(model) or registry.family_of(registry.open_model(model)).synthesizer)


def load_transcriber(
    model: StrPath = "auto",
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
) -> Transcriber:
    """As `load`, but any model other than a recogniser is refused."""
    precision = Precision.parse(dtype, quantize)
    companions, identity = Companions(precision), f"{VERSION} {precision} {device.name()}"
    if model == "auto" and adapter_path is not None:  # It names its base.
        model, adapter_path = adapter_path, None
    if model == "auto" and checkpoint is None:
        router = Auto(
            lambda alias: registry.recognizer(registry.open_model(alias), precision),
            registry.fast_recognizer(),
        )
        return Transcriber(router, companions, f"auto {identity}")
    source = registry.open_model(model, checkpoint, adapter_path=adapter_path)
    recognizer = owner.run(registry.recognizer, source, precision)
    return Transcriber(OneModel(recognizer), companions, f"{source.fingerprint()} {identity}")


def load_speaker(
    model: StrPath = "auto",
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> "Speaker":
    """As `load`, but any model other than a voice is refused, and `auto` chooses a voice."""
    from mlx_speech.api.speaker import AutoSpeaker, Speaker

    precision, overrides = Precision.parse(dtype, quantize), Overrides(codec, vocoder, rope_theta)
    if model == "auto" and not overrides.given():
        return AutoSpeaker(lambda alias: load_speaker(alias, dtype=dtype, quantize=quantize))
    model = "plapre" if model == "auto" else model
    if package := find_package(model):
        step = load_decoder(
            package, dtype=dtype, quantize=quantize, rope_theta=rope_theta, verify=True
        )
        lifted = Lifted(step._decoder, step.context)
        source = Source(Checkpoint(package.parent), overrides, lifted=lifted)
    else:
        source = registry.open_model(model, overrides=overrides)
    return Speaker(owner.run(registry.synthesizer, source, precision))


@owner.owned
def load_decoder(
    model: StrPath,
    *,
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    rope_theta: float | None = None,
    verify: bool = False,
) -> DecoderStep:
    """Load the rotary decoder of any model, or a Core ML one, as a Core ML-style step.

    rope_theta: the base of the tables that `make_inputs` builds, instead of the model's own.
    verify: for a package, check the lifted weights against the package's own graph.
    """
    precision = Precision.parse(dtype, quantize)
    if adapter_path is None and (package := find_package(model)):
        from mlx_speech.coreml.step.lift import lift_step

        device.prepare()
        base = registry.core_ml_release().rope_base
        return lift_step(package, precision.or_default(), rope_theta, base, verify=verify)
    if verify:
        raise OptionError(f"verify checks a Core ML package, and {model} is not one. Leave it out.")
    source = registry.open_model(model, checkpoint, Overrides(rope_theta=rope_theta), adapter_path)
    hears = registry.family_of(source).recognizer is not None
    return DecoderStep(registry.decoder(source, precision), hears=hears)


def transcribe(
    audio: AudioSource,
    *,
    model: StrPath = "auto",
    dtype: Dtype | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    adapter_path: StrPath | None = None,
    sample_rate: float | None = None,
    progress: Progress | None = None,
    resume: StrPath | None = None,
    cancel: threading.Event | None = None,
    **options: Unpack[TranscribeOptions],
) -> Transcript:
    """Load a model and transcribe one recording. For several, `load` once and keep the model."""
    Options.parse(options)  # A typo should not cost a download.
    transcriber = load_transcriber(
        model, dtype=dtype, quantize=quantize, checkpoint=checkpoint, adapter_path=adapter_path
    )
    return transcriber.transcribe(
        audio, sample_rate=sample_rate, progress=progress, resume=resume, cancel=cancel, **options
    )
