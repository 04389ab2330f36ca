"""The object that `load` returns for a voice."""

import logging
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, TypedDict, Unpack

import mlx.core as mx
import numpy as np

from mlx_speech._options import check_range, check_sampling
from mlx_speech.audio.speech import Speech
from mlx_speech.decoding.samplers import Sampling
from mlx_speech.errors import ModelError, OptionError
from mlx_speech.models.plapre.synthesizer import Plapre
from mlx_speech.models.plapre.voices import Voice

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 1_000_000
_BATCH = 16
_PAUSE_SECONDS = 0.1


class SpeakOptions(TypedDict, total=False):
    """The keyword arguments of `speak` and `stream`. See docs/python.md."""

    voice: Voice | None
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    noise_scale: float
    max_tokens: int | None


@dataclass(frozen=True, kw_only=True)
class _Request:
    voice: mx.array
    seed: int
    temperature: float = 0.8
    top_k: int = 50
    top_p: float = 0.95
    noise_scale: float = 1.0
    max_tokens: int | None = None

    def __post_init__(self) -> None:
        check_range("temperature", self.temperature, 0, 10)
        check_sampling(self.top_k, self.top_p, self.seed)
        check_range("noise_scale", self.noise_scale, 0, 10)
        check_range("max_tokens", self.max_tokens, 1, 8192, whole=True)


class Speaker:
    """Turns Danish text into speech. Get one from `mlx_speech.load`, and use it from one thread."""

    def __init__(self, model: Plapre) -> None:
        self._model = model

    @property
    def name(self) -> str:
        return self._model.name

    @property
    def voices(self) -> tuple[str, ...]:
        """The named voices. The first is the default."""
        return tuple(self._model.named_voices)

    def speak(self, text: str, **options: Unpack[SpeakOptions]) -> Speech:
        """Say the whole text. The same `seed` gives the same audio."""
        return self._speak(text, options, lambda label, done, total: None)

    def stream(self, text: str, **options: Unpack[SpeakOptions]) -> Iterator[Speech]:
        """Yield the audio sentence by sentence. Each but the first opens with a short pause."""
        sentences, request = self._prepare(text, options)
        # The first sentence goes alone, so that it can play while the others are generated.
        return self._pieces(sentences, request, first_batch=1)

    def _speak(
        self, text: str, options: Mapping[str, Any], show: Callable[[str, float, float], None]
    ) -> Speech:
        sentences, request = self._prepare(text, options)
        pieces = []
        for piece in self._pieces(sentences, request, first_batch=_BATCH):
            pieces.append(piece)
            show("Speaking", len(pieces), len(sentences))
        return joined(pieces)

    def _prepare(self, text: str, options: Mapping[str, Any]) -> tuple[list[str], _Request]:
        known = [field.name for field in fields(_Request)]
        if unknown := sorted(set(options) - set(known)):
            raise OptionError(f"Unknown option {unknown[0]!r}. Choose from {', '.join(known)}.")
        given = {name: value for name, value in options.items() if value is not None}
        given["voice"] = self._model.voice(given.get("voice"))
        given.setdefault("seed", secrets.randbits(32))
        request = _Request(**given)
        check_text(text)
        if not (sentences := self._model.sentences(text)):
            raise OptionError("The text has nothing that the model can read. Give Danish text.")
        return sentences, request

    def _pieces(
        self, sentences: list[str], request: _Request, first_batch: int
    ) -> Iterator[Speech]:
        model = self._model
        pause = np.zeros(round(_PAUSE_SECONDS * model.sample_rate), np.float32)
        # Each sentence has a seed of its own, so that batching changes no sample.
        seeds = np.random.SeedSequence(request.seed).generate_state(len(sentences)).tolist()
        work = list(zip(sentences, seeds, strict=True))
        size, started = first_batch, False
        while batch := work[:size]:
            work, size = work[size:], _BATCH
            for sentence, seed, indices in self._utter(batch, request):
                if not indices:
                    logger.warning("The model made no audio for %r. Try another seed.", sentence)
                    continue
                samples = model.render(indices, request.voice, request.noise_scale, seed)
                samples = np.concatenate([pause, samples]) if started else samples
                started = True
                yield Speech(samples, model.sample_rate, indices, sentence)
        if not started:
            raise ModelError("The model made no audio for this text. Try another seed or voice.")

    def _utter(
        self, batch: Sequence[tuple[str, int]], request: _Request
    ) -> Iterator[tuple[str, int, tuple[int, ...]]]:
        """Each sentence with its seed and indices. One that ran out of room is said in halves."""
        sampling = Sampling(request.temperature, request.top_k, request.top_p)
        sentences, seeds = [each for each, _ in batch], [seed for _, seed in batch]
        said = self._model.utter(sentences, request.voice, sampling, seeds, request.max_tokens)
        for (sentence, seed), (indices, cut_off) in zip(batch, said, strict=True):
            if cut_off and not request.max_tokens and (halves := self._model.shorter(sentence)):
                yield from self._utter([(h, seed + i) for i, h in enumerate(halves, 1)], request)
                continue
            if cut_off:
                logger.warning("%r reached the token limit and may be cut short.", sentence)
            yield sentence, seed, indices


def check_text(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise OptionError("The text is empty. Give some Danish text to speak.")
    if "\0" in text:
        raise OptionError("The text holds NUL bytes, as UTF-16 does. Save it as UTF-8.")
    if len(text) > MAX_CHARACTERS:
        raise OptionError(f"The text has over {MAX_CHARACTERS:,} characters. Speak it in parts.")


def joined(pieces: Sequence[Speech]) -> Speech:
    return Speech(
        np.concatenate([piece.samples for piece in pieces]),
        pieces[0].sample_rate,
        tuple(token for piece in pieces for token in piece.tokens),
        " ".join(piece.text for piece in pieces),
    )
