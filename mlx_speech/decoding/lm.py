"""Scoring finished texts with a language model."""

from collections.abc import Callable, Sequence

import mlx.core as mx

from mlx_speech.backend.ops import logsumexp, round_up
from mlx_speech.decoding.loop import read
from mlx_speech.decoding.stepper import Stepper
from mlx_speech.layers.decoder import RotaryDecoder

_TOKENS_PER_PASS = 512  # Bounds the logits, which are the largest array.


class LanguageModel:
    """A `TextScorer`."""

    def __init__(
        self, decoder: RotaryDecoder, encode: Callable[[str], list[int]], start: int
    ) -> None:
        self.decoder, self._encode, self._start = decoder, encode, start
        self._stepper = Stepper(decoder)

    def __call__(self, texts: Sequence[str]) -> list[float]:
        tokens = {text: self._encode(text) for text in texts}
        waiting = sorted(tokens, key=lambda text: -len(tokens[text]))
        scores: dict[str, float] = {}
        while waiting:
            length = round_up(len(tokens[waiting[0]]) + 1, 8)
            count = max(1, _TOKENS_PER_PASS // length)
            batch, waiting = waiting[:count], waiting[count:]
            scores |= zip(batch, self._score([tokens[text] for text in batch], length), strict=True)
        return [scores[text] for text in texts]

    def _score(self, rows: list[list[int]], length: int) -> list[float]:
        ids = mx.array([[self._start, *row, *[0] * (length - len(row))] for row in rows])
        hidden, _ = self._stepper.prefill(list(self.decoder.embed(ids[:, :-1])))
        logits = self._stepper.logits(hidden)
        logprobs = mx.take_along_axis(logits, ids[:, 1:, None], axis=-1) - logsumexp(logits)
        real = mx.arange(length) < mx.array([len(row) for row in rows])[:, None]
        return read(mx.where(real, logprobs[..., 0], 0).sum(axis=-1))[0]
