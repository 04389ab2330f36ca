"""What the families' twins share: a greedy transcript from whatever runs the decoder."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.decoding.rules import Rules
from mlx_speech.models.parts import Runners, Twin, Utterance


def greedy(
    utterance: Utterance, logits: mx.array, rules: Rules, stops: Collection[int], limit: int
) -> list[int]:
    """The tokens from these (vocab,) logits on."""
    tokens: list[int] = []
    memory = rules.start(1)
    while mx.isfinite(logits).all():
        token = mx.argmax(rules.apply(logits[None], memory), axis=-1).astype(mx.int32)
        if (chosen := int(token)) in stops:
            break
        tokens.append(chosen)
        if len(tokens) == limit or not utterance.room:
            break
        memory, logits = rules.advance(memory, token, mx.zeros(1)), utterance([chosen])
    return tokens


def from_samples(twin: Twin, **changes: Any) -> Twin:
    """The same network behind its front end."""
    return replace(
        twin,
        bands=1,
        hop=1,
        frames=twin.frames and twin.frames * twin.hop,
        visible=None,
        recipe=None,
        features=lambda clip: mx.array(clip)[:, None],
        **changes,
    )


def front_end(encoder: Twin) -> Twin:
    def words(features: mx.array, seconds: float, runners: Runners) -> str:
        assert encoder.words
        return encoder.words(encoder.run(features[None]), seconds, runners)

    return from_samples(
        encoder,
        name="front end",
        network=nn.Module(),
        layers=None,
        weights=None,
        width=encoder.bands,
        run=lambda samples: encoder.features(np.array(samples[0, :, 0])),
        is_front_end=True,
        words=words,
    )
