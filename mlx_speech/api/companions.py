"""The models that options name, each loaded when it is first needed."""

import functools
import logging

import mlx.core as mx

from mlx_speech.assets import hub
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import ALIASES
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.options import Options
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models import registry, rotary
from mlx_speech.models.protocols import VoiceDetector
from mlx_speech.models.source import Source

logger = logging.getLogger(__name__)

_DEFAULT_DETECTOR, _FALLBACK_DETECTOR = ALIASES["pyannote"], "spectral"


class Companions:
    def __init__(self, precision: Precision | None = None) -> None:
        self._lm = functools.lru_cache(1)(functools.partial(_load_lm, precision or Precision()))
        self._detector = functools.lru_cache(4)(_load_detector)

    def lm(self, options: Options) -> TextScorer | None:
        return self._lm(options.lm) if options.lm else None

    def detector(self, options: Options) -> VoiceDetector | None:
        return self._detector(options.vad) if options.detects_voice else None


def _load_lm(precision: Precision, name: str) -> TextScorer:
    return rotary.load_language_model(Checkpoint(name), precision.or_default(mx.bfloat16))


def _load_detector(name: str | None) -> VoiceDetector:
    if name is None:
        try:
            hub.check_reachable(_DEFAULT_DETECTOR)
            return _load_detector(_DEFAULT_DETECTOR)
        except ModelError as error:
            logger.warning("Voices are told by their spectrum, which is less accurate. %s", error)
            return _load_detector(_FALLBACK_DETECTOR)
    if name in registry.BUILT_IN_DETECTORS:
        return registry.BUILT_IN_DETECTORS[name]()
    if not (name in ALIASES or "/" in name or expanded(name).exists()):
        raise OptionError(
            f"Unknown vad {name!r}. Choose pyannote, spectral or off, or give a folder."
        )
    return registry.detector(Source.open(name), Precision())
