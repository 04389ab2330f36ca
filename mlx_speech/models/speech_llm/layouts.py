"""Telling a speech LLM's decoder from its other tensors, in each layout that it is published in."""

import re
from collections.abc import Mapping
from typing import Any

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend.device import Precision
from mlx_speech.layers.decoder import UNUSED_TENSORS, DecoderConfig, RotaryDecoder

_AUDIO = re.compile(r"(?:thinker\.|model\.)?((?:audio_tower|multi_modal_projector)\..*)")
_WRAPPERS = re.compile(r"(?:thinker\.|model\.|language_model\.)*")


def split(checkpoint: Checkpoint) -> tuple[Tensors, Tensors]:
    """The encoder's and projector's tensors, and the decoder's, without the layout's prefix."""
    audio, text = {}, {}
    for name, tensor in checkpoint.tensors().items():
        if match := _AUDIO.fullmatch(name):
            audio[match[1]] = tensor
        else:
            text[_WRAPPERS.sub("", name, 1)] = tensor
    return audio, text


def load_decoder(
    checkpoint: Checkpoint, config: Mapping[str, Any], tensors: Tensors, precision: Precision
) -> RotaryDecoder:
    if config.get("tie_word_embeddings"):  # Some checkpoints store the embedding twice.
        for name in [each for each in tensors if each.startswith("lm_head.")]:
            del tensors[name]
    with reading(f"the configuration of {checkpoint.name}"):
        decoder = RotaryDecoder(DecoderConfig.parse(config, tensors))
    return weights.fill(decoder, tensors, precision, checkpoint.name, UNUSED_TENSORS)


def joined(audio: Tensors, decoder: RotaryDecoder) -> Tensors:
    """For `convert`."""
    return audio | {f"language_model.{n}": t for n, t in weights.parameters(decoder).items()}
