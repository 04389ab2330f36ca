"""A rotary decoder that takes a voice, as a Core ML step's `speaker_embedding` input gives it."""

from collections.abc import Mapping

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder


class SpeakerProjection(nn.Module):
    """Not an `nn.Linear`, so that it is never quantised: it alone carries the voice."""

    def __init__(self, speaker_dim: int, width: int) -> None:
        super().__init__()
        self.weight, self.bias = mx.zeros((width, speaker_dim)), mx.zeros(width)

    def __call__(self, voice: mx.array) -> mx.array:
        return voice.astype(self.weight.dtype) @ self.weight.T + self.bias


class SpeakingDecoder(RotaryDecoder):
    def __init__(self, config: DecoderConfig, speaker_dim: int) -> None:
        super().__init__(config)
        self.speaker_proj = SpeakerProjection(speaker_dim, config.hidden_size)


def decoder_for(config: DecoderConfig, tensors: Mapping[str, mx.array]) -> RotaryDecoder:
    """One that has a place for each of these tensors."""
    weight = tensors.get("speaker_proj.weight")
    return RotaryDecoder(config) if weight is None else SpeakingDecoder(config, weight.shape[1])


def speaker_dim(decoder: RotaryDecoder) -> int | None:
    return decoder.speaker_proj.weight.shape[1] if isinstance(decoder, SpeakingDecoder) else None
