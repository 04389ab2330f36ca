"""An MLX-native speech runtime for Apple silicon.

The names in `__all__` are the public interface. Every submodule is private and may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlx_speech._conversion import convert
    from mlx_speech._loading import load, load_decoder, transcribe
    from mlx_speech._options import TranscribeOptions
    from mlx_speech.audio.speech import Speech
    from mlx_speech.coreml.comparison import compare
    from mlx_speech.coreml.export import export
    from mlx_speech.coreml.results import Comparison
    from mlx_speech.errors import AudioError, MlxSpeechError, ModelError, OptionError, OutputError
    from mlx_speech.layers.step import DecoderState, DecoderStep
    from mlx_speech.pipeline.live import LiveSession
    from mlx_speech.pipeline.speaker import Speaker, SpeakOptions
    from mlx_speech.pipeline.transcriber import Transcriber
    from mlx_speech.types import Alternative, LiveUpdate, Segment, Token, Transcript, Word
    from mlx_speech.writers.formats import format_transcript

__version__ = "0.1.0"
__all__ = [
    "Alternative",
    "AudioError",
    "Comparison",
    "DecoderState",
    "DecoderStep",
    "LiveSession",
    "LiveUpdate",
    "MlxSpeechError",
    "ModelError",
    "OptionError",
    "OutputError",
    "Segment",
    "SpeakOptions",
    "Speaker",
    "Speech",
    "Token",
    "TranscribeOptions",
    "Transcriber",
    "Transcript",
    "Word",
    "compare",
    "convert",
    "export",
    "format_transcript",
    "load",
    "load_decoder",
    "transcribe",
]

# Names resolve on first use, so that importing the package loads neither MLX nor NumPy.
_HOMES = {
    "_conversion": ("convert",),
    "_loading": ("load", "load_decoder", "transcribe"),
    "_options": ("TranscribeOptions",),
    "audio.speech": ("Speech",),
    "coreml.comparison": ("compare",),
    "coreml.export": ("export",),
    "coreml.results": ("Comparison",),
    "errors": ("AudioError", "MlxSpeechError", "ModelError", "OptionError", "OutputError"),
    "layers.step": ("DecoderState", "DecoderStep"),
    "pipeline.live": ("LiveSession",),
    "pipeline.speaker": ("Speaker", "SpeakOptions"),
    "pipeline.transcriber": ("Transcriber",),
    "types": ("Alternative", "LiveUpdate", "Segment", "Token", "Transcript", "Word"),
    "writers.formats": ("format_transcript",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
