"""The families of each kind of model. A new family is one folder and one line here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mlx_speech.backend import device
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.models import rotary
from mlx_speech.models.audio8 import twin as audio8
from mlx_speech.models.audio8.recognizer import Audio8Recognizer, load_audio8_decoder
from mlx_speech.models.campplus import twin as campplus
from mlx_speech.models.campplus.embedder import CamPlusPlusEmbedder
from mlx_speech.models.kokoro.synthesizer import KokoroSynthesizer
from mlx_speech.models.parakeet import twin as parakeet
from mlx_speech.models.parakeet.recognizer import ParakeetRecognizer
from mlx_speech.models.plapre.synthesizer import Plapre
from mlx_speech.models.protocols import (
    Model,
    Recognizer,
    SpeakerEmbedder,
    Synthesizer,
    Twin,
    VoiceDetector,
)
from mlx_speech.models.pyannote import twin as pyannote
from mlx_speech.models.pyannote.detector import PyannoteDetector
from mlx_speech.models.source import BARE_EMBEDDER, ROTARY_TYPES, SPEAKING_DECODER, Source
from mlx_speech.models.spectral.detector import SpectralDetector
from mlx_speech.models.whisper import twin as whisper
from mlx_speech.models.whisper.recognizer import WhisperRecognizer

Kind = TypeVar("Kind", covariant=True)


@dataclass(frozen=True)
class Family(Generic[Kind]):
    load: Callable[[Source, Precision], Kind]
    parts: tuple[str, ...] = ()
    """The fields of `Parts` that it honours."""


# Each family encodes to a type of its own, and keeps its voices in one.
RECOGNIZERS: dict[str, Family[Recognizer[Any]]] = {
    "whisper": Family(WhisperRecognizer),
    "parakeet_tdt": Family(ParakeetRecognizer),
    "arkasr": Family(Audio8Recognizer),
}
SYNTHESIZERS: dict[str, Family[Synthesizer[Any]]] = {
    SPEAKING_DECODER: Family(Plapre, ("codec", "vocoder", "rope_theta")),
    "style_text_to_speech_2": Family(KokoroSynthesizer),
}
DETECTORS: dict[str, Family[VoiceDetector]] = {
    "pyannote": Family(PyannoteDetector),
}
EMBEDDERS: dict[str, Family[SpeakerEmbedder]] = {
    BARE_EMBEDDER: Family(CamPlusPlusEmbedder),
}
DECODERS: dict[str, Family[RotaryDecoder]] = {
    **dict.fromkeys((*ROTARY_TYPES, SPEAKING_DECODER), Family(rotary.load, ("rope_theta",))),
    "arkasr": Family(load_audio8_decoder, ("rope_theta",)),
}
TWINS: dict[str, Family[list[Twin]]] = {
    "whisper": Family(whisper.twins),
    "parakeet_tdt": Family(parakeet.twins),
    "arkasr": Family(audio8.twins),
    "pyannote": Family(pyannote.twins),
    BARE_EMBEDDER: Family(campplus.twins),
}
BUILT_IN_DETECTORS: dict[str, Callable[[], VoiceDetector]] = {"spectral": SpectralDetector}
"""By name. These have no files."""


def recognizer(source: Source, precision: Precision) -> Recognizer[Any]:
    return _load(
        RECOGNIZERS, source, precision, "is no recogniser. Use Whisper, Parakeet or Audio8"
    )


def synthesizer(source: Source, precision: Precision) -> Synthesizer[Any]:
    return _load(SYNTHESIZERS, source, precision, "cannot speak. Use Kokoro or Plapre")


def detector(source: Source, precision: Precision) -> VoiceDetector:
    return _load(DETECTORS, source, precision, "is no voice detector. Leave out vad")


def embedder(source: Source, precision: Precision) -> SpeakerEmbedder:
    return _load(EMBEDDERS, source, precision, "is no speaker model. Use CAM++")


def decoder(source: Source, precision: Precision) -> RotaryDecoder:
    refusal = "has no rotary decoder. Use Llama, Qwen2, Plapre or Audio8"
    return _load(DECODERS, source, precision, refusal)


def twins(source: Source, precision: Precision) -> list[Twin]:
    refusal = "hears no audio. Use Whisper, Parakeet, Audio8, pyannote or CAM++"
    return _load(TWINS, source, precision, refusal)


def any_model(source: Source, precision: Precision) -> Model:
    text_models = dict.fromkeys(ROTARY_TYPES, Family(rotary.TextModel))
    families: dict[str, Family[Model]] = {
        **text_models,
        **DETECTORS,
        **EMBEDDERS,
        **SYNTHESIZERS,
        **RECOGNIZERS,
    }
    return _load(families, source, precision, "cannot be converted. Use it as it is")


def _load(
    families: Mapping[str, Family[Kind]], source: Source, precision: Precision, refusal: str
) -> Kind:
    name = source.checkpoint.name
    if family := families.get(source.family):
        if refused := [part for part in source.parts.given() if part not in family.parts]:
            raise OptionError(f"{name} takes no {refused[0]}: that is for Plapre. Leave it out.")
        device.prepare()
        return family.load(source, precision)
    if source.family in ROTARY_TYPES:
        raise ModelError(
            f"{name} has no speaker_proj.pt or no tokenizer.json, so it is a text model. Use it "
            "as lm or with load_decoder; if it is Plapre, finish its download."
        )
    if source.family in {*RECOGNIZERS, *SYNTHESIZERS, *DETECTORS, *EMBEDDERS}:
        raise ModelError(f"{name} {refusal}.")
    raise ModelError(
        f"{name} is a model of type {source.family!r}, which is not supported. "
        "Use a Whisper, Parakeet TDT, Audio8, Kokoro or Plapre model."
    )
