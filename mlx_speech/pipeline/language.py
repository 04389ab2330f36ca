"""Which language a recording is in, as its chunks are heard."""

import copy
from collections import defaultdict
from collections.abc import Mapping

from mlx_speech.audio.activity import FRAMES_PER_SECOND
from mlx_speech.audio.chunks import Chunk

_SURE = 0.85
_ENOUGH_VOICE_SECONDS = 3.0


def _voice_seconds(chunk: Chunk) -> float:
    return int(chunk.voice.sum()) / FRAMES_PER_SECOND


def has_enough_voice(chunk: Chunk) -> bool:
    """Whether a language detected in this chunk alone can be believed."""
    return _voice_seconds(chunk) >= _ENOUGH_VOICE_SECONDS


class LanguageVote:
    """Chunks vote by how much voice they hold, so a musical opening decides nothing."""

    def __init__(self, language: str | None = None, *, settled: bool = False) -> None:
        self._given = language
        self.settled = settled or language is not None
        self.weights: dict[str, float] = defaultdict(float)

    @property
    def language(self) -> str | None:
        return self._given or max(self.weights, key=self.weights.__getitem__, default=None)

    @property
    def probabilities(self) -> dict[str, float]:
        """The most likely language first. Empty if nothing was detected."""
        total = sum(self.weights.values())
        ranked = sorted(self.weights.items(), key=lambda item: -item[1])
        return {code: weight / total for code, weight in ranked}

    def copy(self) -> "LanguageVote":
        return copy.deepcopy(self)

    def cast(self, heard: Mapping[str, float], chunk: Chunk) -> str | None:
        """Count a chunk in, and return the language to decode it in.

        That is the recording's language so far, unless the chunk is plainly in another: forcing
        the wrong language on Whisper makes it translate.
        """
        if self.settled or not heard:
            return self.language
        voice_seconds = _voice_seconds(chunk)
        for code, probability in heard.items():
            self.weights[code] += probability * (voice_seconds + 0.01)
        own = max(heard, key=heard.__getitem__)
        plain = heard[own] >= _SURE * sum(heard.values()) and has_enough_voice(chunk)
        return own if plain else self.language
