"""The models that options name, each loaded when it is first needed."""

import functools
import logging

import mlx.core as mx

from mlx_speech.assets import hub
from mlx_speech.assets.checkpoint import Checkpoint
from mlx_speech.backend import owner
from mlx_speech.backend.device import Precision
from mlx_speech.core.aliases import ALIASES
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.files import expanded
from mlx_speech.core.options import Options
from mlx_speech.decoding.ranking import TextScorer
from mlx_speech.models import registry, rotary
from mlx_speech.models.campplus.weights import FILES
from mlx_speech.models.protocols import Segmenter, SpeakerEmbedder, VoiceDetector, WordTimer
from mlx_speech.pipeline.speakers.references import Galleries
from mlx_speech.pipeline.speakers.turns import Diarizer

logger = logging.getLogger(__name__)

_DEFAULT_DETECTOR, _FALLBACK_DETECTOR = ALIASES["pyannote"], "spectral"
TIMER = ALIASES["base"]  # Tiny's times lie half as far again from Parakeet's.
_galleries = Galleries()  # Shared, so that `diarize` too hears each reference once.


class Companions:
    def __init__(self, precision: Precision | None = None) -> None:
        self._lm = owner.cached(functools.partial(_load_lm, precision or Precision()), 1)
        self._detector = owner.cached(_load_detector, 4)
        self._embedder = owner.cached(_load_embedder, 1)
        self.timer = owner.cached(_load_timer, 1)

    def lm(self, options: Options) -> TextScorer | None:
        return self._lm(options.lm) if options.lm else None

    def detector(self, options: Options) -> VoiceDetector | None:
        return self._detector(options.vad) if options.detects_voice else None

    def segmenter(self, options: Options) -> Segmenter:
        """The voice detector if it tells voices apart, and otherwise the default one."""
        detector = self.detector(options)
        if not isinstance(detector, Segmenter):
            hub.check_reachable(_DEFAULT_DETECTOR)
            detector = self._detector(_DEFAULT_DETECTOR)
        assert isinstance(detector, Segmenter)
        return detector

    def embedder(self, options: Options) -> tuple[SpeakerEmbedder, str] | None:
        """The speaker model that the options need, and the fingerprint of its files."""
        plan = options.speaker_plan
        return self._embedder(plan.model) if plan and not plan.by_channel else None

    def diarizer(self, options: Options) -> Diarizer | None:
        """A new one, for one recording."""
        if not ((loaded := self.embedder(options)) and options.speaker_plan):
            return None
        fresh = functools.partial(Diarizer, self.segmenter(options), loaded[0])
        known = options.speaker_plan.known
        return fresh(owner.run(_galleries.get, known, loaded[1], fresh) if known else None)


def _load_lm(precision: Precision, name: str) -> TextScorer:
    return rotary.load_language_model(Checkpoint(name), precision.or_default(mx.bfloat16))


def _load_timer() -> WordTimer | None:
    try:
        hub.check_reachable(TIMER)
        timer = registry.recognizer(registry.open_model(TIMER), Precision())
    except ModelError as error:
        logger.warning("Text is timed by the chunk, and not by the word. %s", error)
        return None
    assert isinstance(timer, WordTimer)
    return timer


def _load_embedder(name: str | None) -> tuple[SpeakerEmbedder, str]:
    if name is None:
        name = ALIASES["campplus"]
        try:
            if not expanded(name).is_dir():
                hub.check_reachable(name, FILES[0])
        except ModelError as error:
            raise ModelError(f"{error} speaker_model takes a copy of {FILES[0]}.") from error
    elif not (name in ALIASES or name.count("/") == 1 or expanded(name).exists()):
        raise ModelError(f"No speaker model {name!r}. Give a hub id, a folder or a file of CAM++.")
    source = registry.open_embedder(name)
    return registry.embedder(source, Precision()), source.fingerprint()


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
    return registry.detector(registry.open_model(name), Precision())
