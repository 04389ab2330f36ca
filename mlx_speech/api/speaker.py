"""The object that `load` returns for a voice."""

from collections.abc import Iterator
from typing import Any, Unpack

from mlx_speech.audio.speech import Speech
from mlx_speech.core.speaking import Delivery, SpeakOptions
from mlx_speech.models.protocols import Synthesizer
from mlx_speech.pipeline.speaking import BATCH, Script
from mlx_speech.pipeline.work import Progress


class Speaker:
    """Turns text into speech. Get one from `mlx_speech.load`. Any thread may call it."""

    def __init__(self, model: Synthesizer[Any]) -> None:
        self._model = model

    def __repr__(self) -> str:
        return f"<Speaker {self.name}>"

    @property
    def name(self) -> str:
        return self._model.traits.name

    @property
    def times_words(self) -> bool:
        """Whether its speech has `words`."""
        return self._model.traits.times_words

    @property
    def voices(self) -> tuple[str, ...]:
        """The named voices. The first is the default."""
        return self._model.voices

    def speak(
        self, text: str, *, progress: Progress | None = None, **options: Unpack[SpeakOptions]
    ) -> Speech:
        """Say the whole text. The same `seed` gives the same audio.

        progress: called with the sentences done, and their total.
        """
        return Speech.join(
            Script(self._model, text, Delivery.parse(options)).pieces(BATCH, progress)
        )

    def stream(
        self, text: str, *, progress: Progress | None = None, **options: Unpack[SpeakOptions]
    ) -> Iterator[Speech]:
        """Yield the audio sentence by sentence. Each but the first opens with a short pause."""
        # The first sentence goes alone, so that it can play while the others are generated.
        return Script(self._model, text, Delivery.parse(options)).pieces(1, progress)
