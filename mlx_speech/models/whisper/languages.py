"""What Whisper says at its start token: which language it hears, and whether anyone speaks."""

import itertools
from collections.abc import Sequence

import mlx.core as mx
import numpy as np

from mlx_speech.backend.ops import additive_mask, logsumexp
from mlx_speech.decoding.loop import read
from mlx_speech.layers.cache import KVCache, Memory
from mlx_speech.models.whisper.network import Decoder
from mlx_speech.models.whisper.vocabulary import SECONDS_PER_FRAME, Vocabulary


def no_speech(logits: mx.array, vocabulary: Vocabulary) -> mx.array:
    """(rows, vocab) logits at start-of-transcript to (rows, 1) probabilities."""
    return mx.exp(logits[:, vocabulary.no_speech, None] - logsumexp(logits))


class Languages:
    """Each result is P(speech, in this language)."""

    def __init__(self, decoder: Decoder, vocabulary: Vocabulary) -> None:
        self._decoder, self._vocabulary = decoder, vocabulary
        self.codes = tuple(vocabulary.language_ids) or ("en",)

    def of_clips(self, memory: Memory) -> list[dict[str, float]]:
        return [whole for (whole,) in self._read(memory, 1)]

    def between(
        self, memory: Memory, edges: Sequence[Sequence[float]]
    ) -> list[list[dict[str, float]]]:
        """The decoder is shown one stretch and the padding, so no stretch is encoded again."""
        (keys, _, *bias), count = memory[0], max(map(len, edges)) - 1
        times = np.arange(keys.shape[2]) * SECONDS_PER_FRAME
        visible = np.ones((len(edges), count, len(times)), bool)
        for row, own in enumerate(edges):
            for index, (start, end) in enumerate(itertools.pairwise(own)):
                visible[row, index] = (times >= start) & (times < end) | (times >= own[-1])
        mask = sum(bias, additive_mask(mx.array(visible), keys.dtype))
        found = self._read([(*layer[:2], mask) for layer in memory], count)
        return [each[: len(own) - 1] for each, own in zip(found, edges, strict=True)]

    def _read(self, memory: Memory, count: int) -> list[list[dict[str, float]]]:
        """For each row, from so many start tokens that do not see one another."""
        decoder, vocabulary, rows = self._decoder, self._vocabulary, len(memory[0][0])
        x = decoder.embed(mx.full((rows, count), vocabulary.start_of_transcript))
        cache = KVCache(decoder.cache_shape.allocate(rows, count, x.dtype), mx.array([0]))
        alone = additive_mask(mx.eye(count, dtype=mx.bool_)[None], x.dtype)
        hidden = decoder.hidden(x, mx.zeros((1, 1), mx.int32), alone, cache, memory)
        logits = decoder.logits(hidden.flatten(0, 1)).astype(mx.float32)
        # The floor keeps the languages' proportions where the model hears no speech at all.
        speech = mx.maximum(1 - no_speech(logits, vocabulary), 1e-4)
        if ids := list(vocabulary.language_ids.values()):
            speech = speech * mx.softmax(logits[:, ids[0] : ids[-1] + 1], axis=-1)
        (found,) = read(speech.reshape(rows, count, -1))
        return [[dict(zip(self.codes, each, strict=True)) for each in row] for row in found]
