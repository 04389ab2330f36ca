"""Text to audio through any `Synthesizer`: seeds, batches and the pauses between sentences."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Generic

import numpy as np

from mlx_speech.audio.speech import Speech
from mlx_speech.backend import owner
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.speaking import Delivery, check_text
from mlx_speech.models.protocols import LoadedVoice, Synthesizer
from mlx_speech.text.danish import warn_unless_danish
from mlx_speech.text.timeline import words_from

logger = logging.getLogger(__name__)

BATCH = 16
_PAUSE_SECONDS = 0.1


class Script(Generic[LoadedVoice]):
    """A text that is ready to be said. Whatever is wrong with it is refused here, at once."""

    @owner.owned
    def __init__(self, model: Synthesizer[LoadedVoice], text: str, delivery: Delivery) -> None:
        traits = model.traits
        if refused := sorted(delivery.changed() - traits.options):
            raise OptionError(f"{traits.name} does not offer {refused[0]}. Leave it out.")
        self._model, self._delivery, self._voice = model, delivery, model.voice(delivery.voice)
        check_text(text)
        if traits.language == "da":
            warn_unless_danish(text)
        self._sentences = model.sentences(text)
        if not self._sentences:
            language = NAMES[traits.language].title()
            raise OptionError(
                f"The text has nothing that the model can read. Give {language} text."
            )

    def pieces(
        self, first_batch: int, progress: Callable[[float, float | None], object] | None = None
    ) -> Iterator[Speech]:
        """Each but the first opens with a short pause. `progress` counts sentences."""
        started = False
        for piece in self._said(first_batch, progress or (lambda done, total: None)):
            if not len(piece.samples):
                logger.warning("The model made no audio for %r. Try another seed.", piece.text)
                continue
            pause = round(_PAUSE_SECONDS * piece.sample_rate) if started else 0
            started = True
            words = words_from(pause / piece.sample_rate, piece.words)
            yield replace(piece, samples=np.pad(piece.samples, (pause, 0)), words=words)
        if not started:
            raise ModelError("The model made no audio for this text. Try another seed or voice.")

    def _said(self, size: int, report: Callable[[float, float | None], object]) -> Iterator[Speech]:
        total, done = len(self._sentences), 0
        # Each sentence has a seed of its own, so that batching changes no sample.
        seeds = np.random.SeedSequence(self._delivery.seed).generate_state(total).tolist()
        work = list(zip(self._sentences, seeds, strict=True))
        report(0, total)
        while batch := work[done : done + size]:
            pieces = owner.each(iter(self._model.synthesize(batch, self._voice, self._delivery)))
            for count, piece in enumerate(pieces, 1):
                yield piece
                if count < len(batch):  # A sentence may come in several pieces.
                    report(done + count, total)
            done, size = done + len(batch), BATCH
            report(done, total)
