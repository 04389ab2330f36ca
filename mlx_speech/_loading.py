"""From a model's name to an object that runs it. The family is read from the model's files."""

import functools
from typing import Any, Unpack

import mlx.core as mx

from mlx_speech import __version__
from mlx_speech._files import StrPath, expanded
from mlx_speech._options import Options, TranscribeOptions
from mlx_speech.assets.bundle import find_bundle
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.audio.reader import AudioSource
from mlx_speech.coreml.package import find_package
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.errors import ModelError, OptionError
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.step import DecoderStep
from mlx_speech.models import registry, rotary
from mlx_speech.models.parakeet import REFUSALS, V3_LANGUAGES
from mlx_speech.models.plapre.synthesizer import Plapre
from mlx_speech.models.registry import Source
from mlx_speech.pipeline.routing import Auto, OneModel
from mlx_speech.pipeline.speaker import Speaker
from mlx_speech.pipeline.transcriber import Transcriber
from mlx_speech.runtime import device
from mlx_speech.runtime.device import Precision
from mlx_speech.types import Transcript


def load(
    model: StrPath = "auto",
    *,
    dtype: str | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> Any:
    """Load a recogniser as a `Transcriber`, or a voice as a `Speaker`.

    model: an alias, a hub id, a folder or an asset bundle.
    dtype: float32, float16 or bfloat16. The default is half precision on a GPU only.
    quantize: 4 or 8 bits a weight.
    checkpoint: the Audio8 networks to go with an asset bundle's tables.
    codec, vocoder, rope_theta: for Plapre; its Kanade and HiFT models, and another rope base.
    """
    voice_parts: dict[str, Any] = {"codec": codec, "vocoder": vocoder, "rope_theta": rope_theta}
    if is_voice(model, checkpoint):
        return load_speaker(model, dtype=dtype, quantize=quantize, **voice_parts)
    if given := [name for name, value in voice_parts.items() if value is not None]:
        raise OptionError(f"{given[0]} is for Plapre, and {model} is a recogniser. Leave it out.")
    return load_transcriber(model, dtype=dtype, quantize=quantize, checkpoint=checkpoint)


def is_voice(model: StrPath, checkpoint: StrPath | None = None) -> bool:
    if model == "auto" or find_bundle(expanded(model)):
        return False
    return bool(find_package(model)) or Source(model, checkpoint).speaks


def transcribe(
    audio: AudioSource,
    *,
    model: StrPath = "auto",
    dtype: str | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    sample_rate: float | None = None,
    **options: Unpack[TranscribeOptions],
) -> Transcript:
    """Load a model and transcribe one recording. For several, `load` once and keep the model."""
    Options.parse(options)  # A typo should not cost a download.
    transcriber = load_transcriber(model, dtype=dtype, quantize=quantize, checkpoint=checkpoint)
    return transcriber.transcribe(audio, sample_rate=sample_rate, **options)


def load_decoder(
    model: StrPath,
    *,
    dtype: str | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
    rope_theta: float | None = None,
    verify: bool = False,
) -> DecoderStep:
    """Load a Llama, Qwen2, Plapre or Audio8 decoder, or an `.mlpackage`, as a Core ML-style step.

    rope_theta: the base of the tables that `make_inputs` builds, instead of the model's own.
    verify: for a package, check the lifted weights against the package's own graph.
    """
    precision = Precision.parse(dtype, quantize).or_default()
    if package := find_package(model):
        from mlx_speech.coreml.lift import lift_step

        device.prepare()
        return lift_step(package, precision, rope_theta, verify=verify)
    if verify:
        raise OptionError(f"verify checks a Core ML package, and {model} is not one. Leave it out.")
    return DecoderStep(rotary_decoder(Source(model, checkpoint), precision, rope_theta))


def rotary_decoder(source: Source, precision: Precision, rope_theta: float | None) -> RotaryDecoder:
    device.prepare()
    if source.family == "arkasr":
        decoder: RotaryDecoder = source.recognizer(precision).parts.decoder
        return decoder.with_rope_base(rope_theta)
    if source.family not in registry.ROTARY:
        raise ModelError(
            f"{source.checkpoint.name} has no rotary decoder. Use Llama, Qwen2, Plapre or Audio8."
        )
    return rotary.load_rotary(source.checkpoint, precision).with_rope_base(rope_theta)


def load_transcriber(
    model: StrPath,
    *,
    dtype: str | None = None,
    quantize: int | None = None,
    checkpoint: StrPath | None = None,
) -> Transcriber:
    precision = Precision.parse(dtype, quantize)
    device.prepare()
    identity = f"{__version__} {precision} {mx.default_device()}"

    @functools.lru_cache(maxsize=1)
    def load_lm(name: str) -> TextScorer:
        return rotary.load_language_model(Checkpoint(name), precision.or_default(mx.bfloat16))

    if model == "auto" and checkpoint is None:
        router = Auto(lambda alias: Source(alias).recognizer(precision), V3_LANGUAGES, REFUSALS)
        return Transcriber(router, load_lm, f"auto {identity}")
    source = Source(model, checkpoint)
    recognizer = source.recognizer(precision)
    return Transcriber(OneModel(recognizer), load_lm, f"{source.fingerprint()} {identity}")


def load_speaker(
    model: StrPath,
    *,
    dtype: str | None = None,
    quantize: int | None = None,
    codec: StrPath | None = None,
    vocoder: StrPath | None = None,
    rope_theta: float | None = None,
) -> Speaker:
    precision = Precision.parse(dtype, quantize)
    device.prepare()
    if package := find_package(model):
        from mlx_speech.coreml.lift import lift_step

        files = Checkpoint(package.parent)
        step = lift_step(package, precision.or_default(), rope_theta, verify=True)
        decoder, context = step._decoder, step._context
    else:
        source = Source(model)
        if not source.speaks:
            raise ModelError(f"{source.checkpoint.name} cannot speak. Use a Plapre model.")
        files, context = source.checkpoint, None
        decoder = rotary_decoder(source, precision.or_default(), rope_theta)
    parts = Plapre.open_parts(files, codec, vocoder)
    return Speaker(Plapre(files, decoder, *parts, precision.or_default(mx.bfloat16), context))
