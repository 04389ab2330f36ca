"""Every family, and which of them a model's files belong to. A new one is one line here."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend import device
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import StrPath
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models import rotary
from mlx_speech.models.audio8 import family as audio8
from mlx_speech.models.campplus import family as campplus
from mlx_speech.models.family import BundleFormat, CoreMLRelease, Family
from mlx_speech.models.kokoro import family as kokoro
from mlx_speech.models.parakeet import family as parakeet
from mlx_speech.models.parts import Part
from mlx_speech.models.plapre import family as plapre
from mlx_speech.models.protocols import (
    Model,
    Recognizer,
    SpeakerEmbedder,
    Synthesizer,
    VoiceDetector,
)
from mlx_speech.models.pyannote import family as pyannote
from mlx_speech.models.qwen3_asr import family as qwen3_asr
from mlx_speech.models.source import Overrides, Source
from mlx_speech.models.spectral.detector import SpectralDetector
from mlx_speech.models.voxtral import family as voxtral
from mlx_speech.models.whisper import family as whisper

FAMILIES: list[Family] = [
    whisper.FAMILY,
    parakeet.FAMILY,
    qwen3_asr.FAMILY,
    voxtral.FAMILY,
    audio8.FAMILY,
    kokoro.FAMILY,
    plapre.FAMILY,
    plapre.BARE_DECODER,
    pyannote.FAMILY,
    campplus.FAMILY,
    rotary.FAMILY,
]
"""The first that claims a model has it."""
BUILT_IN_DETECTORS: dict[str, Callable[[], VoiceDetector]] = {"spectral": SpectralDetector}
"""By name. These have no files."""
FAST_RECOGNIZER = parakeet.V3
"""What `auto` must know of its first choice before it loads it."""


def open_model(
    model: StrPath, checkpoint: StrPath | None = None, overrides: Overrides | None = None
) -> Source:
    """`checkpoint` has the networks that go with an asset bundle's tables."""
    bare = (f.bare_type for f in FAMILIES if f.bare_type and f.bare_type in Path(model).name)
    files, overrides = Checkpoint(model, next(bare, None)), overrides or Overrides()
    if not (found := files.folder and find_bundle(files.folder)):
        if checkpoint is not None:
            raise OptionError(f"checkpoint goes with an asset bundle, and {model} is not one.")
        return Source(files, overrides)
    folder, layout = found
    tables, has_networks = layout.read(folder), (folder / "model.safetensors").exists()
    files = Checkpoint(checkpoint or (folder if has_networks else layout.checkpoint))
    source = Source(files, overrides, tables)
    if not any(family.bundle is layout and family.claims(source) for family in FAMILIES):
        raise ModelError(f"{files.name} does not go with this bundle. Use {layout.checkpoint}.")
    return source


def open_embedder(model: StrPath) -> Source:
    return Source(Checkpoint(model, next(f.bare_type for f in FAMILIES if f.embedder)))


def find_bundle(folder: Path) -> tuple[Path, BundleFormat] | None:
    layouts = (family.bundle for family in FAMILIES if family.bundle)
    return next(((found, each) for each in layouts if (found := each.find(folder))), None)


def core_ml_release() -> CoreMLRelease:
    return next(family.release for family in FAMILIES if family.release)


def family_of(source: Source) -> Family:
    for family in FAMILIES:
        if family.claims(source):
            return family
    raise ModelError(
        f"{source.checkpoint.name} is a model of type {source.model_type!r}, which is not "
        f"supported. Use {_titles('recognizer', 'synthesizer')}."
    )


def recognizer(source: Source, precision: Precision) -> Recognizer[Any]:
    return _load(source, precision, "is no recogniser", "recognizer")


def synthesizer(source: Source, precision: Precision) -> Synthesizer[Any, Any]:
    return _load(source, precision, "cannot speak", "synthesizer")


def detector(source: Source, precision: Precision) -> VoiceDetector:
    return _load(source, precision, "is no voice detector", "detector")


def embedder(source: Source, precision: Precision) -> SpeakerEmbedder:
    return _load(source, precision, "is no speaker model", "embedder")


def decoder(source: Source, precision: Precision) -> RotaryDecoder:
    return _load(source, precision, "has no rotary decoder", "decoder")


def twins(source: Source, precision: Precision) -> Sequence[Part]:
    return _load(source, precision, "hears no audio", "twins")


def any_model(source: Source, precision: Precision) -> Model:
    kinds = ("recognizer", "synthesizer", "detector", "embedder", "text_model")
    return _load(source, precision, "cannot be converted", *kinds)


def _load(source: Source, precision: Precision, refusal: str, *kinds: str) -> Any:
    """As the first of these kinds that its family has a loader for."""
    name, family = source.checkpoint.name, family_of(source)
    if not (load := next(filter(None, (getattr(family, kind) for kind in kinds)), None)):
        raise ModelError(f"{name} {family.advice or f'{refusal}. Use {_titles(*kinds)}'}.")
    honoured = (*family.overrides, *["rope_theta"] * (kinds == ("decoder",)))
    if refused := [each for each in source.overrides.given() if each not in honoured]:
        owner = next(each.title for each in FAMILIES if refused[0] in each.overrides)
        raise OptionError(f"{name} takes no {refused[0]}: that is for {owner}. Leave it out.")
    device.prepare()
    return load(source, precision)


def _titles(*kinds: str) -> str:
    *others, last = dict.fromkeys(f.title for f in FAMILIES if any(getattr(f, k) for k in kinds))
    return f"{', '.join(others)} or {last}" if others else last
