"""The object that `load` returns for a voice."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, Unpack

from mlx_speech.audio.speech import Speech
from mlx_speech.backend import owner
from mlx_speech.core.files import expanded
from mlx_speech.core.languages import language_code
from mlx_speech.core.results import Transcript
from mlx_speech.core.speaking import Delivery, SpeakOptions, without_markup
from mlx_speech.models.kokoro import voices as kokoro_voices
from mlx_speech.models.plapre import voices as plapre_voices
from mlx_speech.models.protocols import Synthesizer
from mlx_speech.pipeline.speaking import BATCH, Script, text_to_speak
from mlx_speech.pipeline.work import Progress
from mlx_speech.text.identify import language_to_speak

Model = Synthesizer[Any, Any]
_LARGEST_VECTOR_FILE = 100_000  # Bytes. A voice of Kokoro's has at least 260,000.


class Speaker:
    """Turns text into speech. Get one from `mlx_speech.load`. Any thread may call it."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"<Speaker {self.name}>"

    @property
    def name(self) -> str:
        return self._model.traits.name

    @property
    def times_words(self) -> bool:
        """Whether its speech always has `words`."""
        return self._model.traits.times_words

    @property
    def voices(self) -> tuple[str, ...]:
        """The named voices. The first of a language is its default."""
        return self._model.voices

    def preload(self) -> None:
        """Fetch every voice, so that no later call downloads. `voices` keeps those that came."""
        owner.run(self._model.preload)

    def speak(
        self,
        text: str | Transcript,
        *,
        progress: Progress | None = None,
        **options: Unpack[SpeakOptions],
    ) -> Speech:
        """Say the whole text. The same `seed` gives the same audio.

        progress: called with the sentences done, and their total.
        """
        return Speech.join(self._script(text, Delivery.parse(options)).pieces(BATCH, progress))

    def stream(
        self,
        text: str | Transcript,
        *,
        progress: Progress | None = None,
        **options: Unpack[SpeakOptions],
    ) -> Iterator[Speech]:
        """Yield the audio sentence by sentence, each after its pause. A long one comes in parts."""
        # The first sentence goes alone, so that it can play while the others are generated.
        return self._script(text, Delivery.parse(options)).pieces(1, progress)

    def _script(self, text: str | Transcript, delivery: Delivery) -> Script:
        return Script(self._model, text, delivery)


class AutoSpeaker(Speaker):
    """Plapre for Danish and for what only it offers, or else Kokoro. Each loads on first use."""

    name, times_words = "auto", False
    voices = (*kokoro_voices.PUBLISHED, *plapre_voices.PUBLISHED)

    def __init__(self, load: Callable[[str], Speaker]) -> None:
        self._loaded = owner.owned(functools.cache(load))

    def preload(self) -> None:
        """Only Kokoro, since Plapre is gated."""
        self._loaded("kokoro").preload()

    def _script(self, text: str | Transcript, delivery: Delivery) -> Script:
        alias = _alias_for(delivery, without_markup(text_to_speak(text)))
        return self._loaded(alias)._script(text, delivery)


def _alias_for(delivery: Delivery, text: str) -> str:
    voice = delivery.voice
    if delivery.changed() & plapre_voices.OPTIONS or not isinstance(
        voice, str | os.PathLike | None
    ):
        return "plapre"
    if voice is not None:
        if os.path.isfile(path := expanded(voice)):  # noqa: PTH113
            return "plapre" if path.stat().st_size < _LARGEST_VECTOR_FILE else "kokoro"
        if str(voice).strip().casefold() in plapre_voices.PUBLISHED:
            return "plapre"
        if kokoro_voices.prefix_of(str(voice)):
            return "kokoro"
    language = language_code(delivery.language) if delivery.language else language_to_speak(text)
    if language != "da" and voice is None:
        kokoro_voices.prefix_for(language)  # A language that nobody speaks should cost no download.
    return "plapre" if language == "da" else "kokoro"
