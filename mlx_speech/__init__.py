"""An MLX-native speech runtime for Apple silicon.

The names in `__all__` are the public interface. Every submodule is private and may change.
"""

# Libraries that load lazily need this, and it cannot be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
import importlib
from typing import TYPE_CHECKING

from mlx_speech.core.version import VERSION

if TYPE_CHECKING:
    from mlx_speech.api.clip import Clip, Score
    from mlx_speech.api.comparison import compare
    from mlx_speech.api.conversion import convert
    from mlx_speech.api.diarization import diarize
    from mlx_speech.api.enrolment import enroll
    from mlx_speech.api.evaluation import evaluate
    from mlx_speech.api.export import export
    from mlx_speech.api.learning import learn
    from mlx_speech.api.loading import (
        load,
        load_decoder,
        load_speaker,
        load_transcriber,
        speaks,
        transcribe,
    )
    from mlx_speech.api.speaker import Speaker
    from mlx_speech.api.transcriber import Transcriber
    from mlx_speech.audio.container import has_audio
    from mlx_speech.audio.reader import load_audio
    from mlx_speech.audio.speech import Speech
    from mlx_speech.backend.owner import free_memory
    from mlx_speech.core.errors import (
        AudioError,
        CancelledError,
        MlxSpeechError,
        ModelError,
        OptionError,
        OutputError,
        TranscriptError,
    )
    from mlx_speech.core.options import TranscribeOptions
    from mlx_speech.core.results import (
        Alternative,
        LiveUpdate,
        Segment,
        Token,
        Transcript,
        Turn,
        TurnEdge,
        Word,
    )
    from mlx_speech.core.speaking import SpeakOptions
    from mlx_speech.coreml.report import AudioComparison, Comparison
    from mlx_speech.decoding.processors import make_sampler, make_timestamp_rules
    from mlx_speech.decoding.tokenizer import Tokenizer
    from mlx_speech.evaluation.report import Evaluation
    from mlx_speech.formats.reader import read_transcript
    from mlx_speech.formats.writers import format_transcript
    from mlx_speech.layers.step import DecoderState, DecoderStep
    from mlx_speech.pipeline.job import Job
    from mlx_speech.pipeline.live.session import LiveSession

__version__ = VERSION
__all__ = [
    "Alternative",
    "AudioComparison",
    "AudioError",
    "CancelledError",
    "Clip",
    "Comparison",
    "DecoderState",
    "DecoderStep",
    "Evaluation",
    "Job",
    "LiveSession",
    "LiveUpdate",
    "MlxSpeechError",
    "ModelError",
    "OptionError",
    "OutputError",
    "Score",
    "Segment",
    "SpeakOptions",
    "Speaker",
    "Speech",
    "Token",
    "Tokenizer",
    "TranscribeOptions",
    "Transcriber",
    "Transcript",
    "TranscriptError",
    "Turn",
    "TurnEdge",
    "Word",
    "compare",
    "convert",
    "diarize",
    "enroll",
    "evaluate",
    "export",
    "format_transcript",
    "free_memory",
    "has_audio",
    "learn",
    "load",
    "load_audio",
    "load_decoder",
    "load_speaker",
    "load_transcriber",
    "make_sampler",
    "make_timestamp_rules",
    "read_transcript",
    "speaks",
    "transcribe",
]

# Names resolve on first use, so that importing the package loads neither MLX nor NumPy.
_HOMES = {
    "api.clip": ("Clip", "Score"),
    "api.conversion": ("convert",),
    "api.comparison": ("compare",),
    "api.export": ("export",),
    "api.diarization": ("diarize",),
    "api.enrolment": ("enroll",),
    "api.evaluation": ("evaluate",),
    "api.learning": ("learn",),
    "api.loading": (
        "load",
        "load_decoder",
        "load_speaker",
        "load_transcriber",
        "speaks",
        "transcribe",
    ),
    "api.speaker": ("Speaker",),
    "api.transcriber": ("Transcriber",),
    "audio.container": ("has_audio",),
    "audio.reader": ("load_audio",),
    "audio.speech": ("Speech",),
    "backend.owner": ("free_memory",),
    "core.errors": (
        "AudioError",
        "CancelledError",
        "MlxSpeechError",
        "ModelError",
        "OptionError",
        "OutputError",
        "TranscriptError",
    ),
    "core.options": ("TranscribeOptions",),
    "core.results": (
        "Alternative",
        "LiveUpdate",
        "Segment",
        "Token",
        "Transcript",
        "Turn",
        "TurnEdge",
        "Word",
    ),
    "core.speaking": ("SpeakOptions",),
    "coreml.report": ("AudioComparison", "Comparison"),
    "decoding.processors": ("make_sampler", "make_timestamp_rules"),
    "decoding.tokenizer": ("Tokenizer",),
    "evaluation.report": ("Evaluation",),
    "formats.reader": ("read_transcript",),
    "formats.writers": ("format_transcript",),
    "layers.step": ("DecoderState", "DecoderStep"),
    "pipeline.job": ("Job",),
    "pipeline.live.session": ("LiveSession",),
}


if not TYPE_CHECKING:  # A type checker would take it to mean that every name exists.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
