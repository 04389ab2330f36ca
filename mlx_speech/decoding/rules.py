"""Rules reshape a batch's logits before a token is chosen."""

from collections.abc import Iterable

import mlx.core as mx
import numpy as np


class Rules:
    """The empty rule set, and the interface of the others.

    What a rule remembers is a (rows, n) int32 array, so that it can live in a compiled step and
    follow its row through beam reordering.
    """

    def start(self, rows: int) -> mx.array:
        return mx.zeros((rows, 1), mx.int32)

    def apply(self, logits: mx.array, memory: mx.array) -> mx.array:
        """logits: (rows, vocab) float32. Returns the same shape; banned ids are minus infinity."""
        return logits

    def advance(self, memory: mx.array, tokens: mx.array, logprobs: mx.array) -> mx.array:
        """tokens, logprobs: (rows,), just chosen. Returns the new memory."""
        return memory


def ban(ids: Iterable[int], vocab_size: int) -> mx.array:
    """(vocab,) float32 to add to logits: minus infinity at `ids`, 0 elsewhere."""
    penalty = np.zeros(vocab_size, np.float32)
    penalty[[token for token in ids if 0 <= token < vocab_size]] = -np.inf
    return mx.array(penalty)
