"""The models that options name, each loaded when it is first needed."""

import functools

import mlx.core as mx

from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend.device import Precision
from mlx_speech.core.options import Options
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models import registry, rotary
from mlx_speech.models.protocols import VoiceDetector
from mlx_speech.models.source import Source

_DEFAULT_DETECTOR = "spectral"


class Companions:
    def __init__(self, precision: Precision | None = None) -> None:
        self._lm = functools.lru_cache(1)(functools.partial(_load_lm, precision or Precision()))
        self._detector = functools.lru_cache(4)(_load_detector)

    def lm(self, options: Options) -> TextScorer | None:
        return self._lm(options.lm) if options.lm else None

    def detector(self, options: Options) -> VoiceDetector | None:
        return None if options.single_pass else self._detector(options.vad or _DEFAULT_DETECTOR)


def _load_lm(precision: Precision, name: str) -> TextScorer:
    return rotary.load_language_model(Checkpoint(name), precision.or_default(mx.bfloat16))


def _load_detector(name: str) -> VoiceDetector:
    if name in registry.BUILT_IN_DETECTORS:
        return registry.BUILT_IN_DETECTORS[name]()
    return registry.detector(Source.open(name), Precision())
