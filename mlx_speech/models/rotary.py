"""Loading a Llama or Qwen2 checkpoint into the rotary decoder, which three families share."""

from pathlib import Path

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, read_tensors, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.assets.tokenizer import text_encoder
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError
from mlx_speech.decoding.lm import LanguageModel
from mlx_speech.layers.decoder import UNUSED_TENSORS, DecoderConfig, RotaryDecoder
from mlx_speech.models.source import ROTARY_TYPES, SPEAKER_FILES, Source


def load(source: Source, precision: Precision) -> RotaryDecoder:
    decoder = load_rotary(source.checkpoint, precision.or_default())
    return decoder.with_rope_base(source.parts.rope_theta)


class TextModel:
    """A decoder that neither hears nor speaks, for `convert`."""

    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint, self._decoder = source.checkpoint, load(source, precision)

    def save(self, folder: Path) -> None:
        self._checkpoint.find("tokenizer.json", "tokenizer.model")
        write_converted(folder, self._checkpoint, weights.parameters(self._decoder))


def load_rotary(checkpoint: Checkpoint, precision: Precision) -> RotaryDecoder:
    tensors = {name.removeprefix("model."): value for name, value in checkpoint.tensors().items()}
    if not checkpoint.converted and (path := checkpoint.find(*SPEAKER_FILES)):
        tensors |= {f"speaker_proj.{k.split('.')[-1]}": v for k, v in read_tensors(path).items()}
    with reading(f"the configuration of {checkpoint.name}"):
        decoder = RotaryDecoder(DecoderConfig.parse(checkpoint.config, tensors))
    return weights.fill(decoder, tensors, precision, checkpoint.name, UNUSED_TENSORS)


def load_language_model(checkpoint: Checkpoint, precision: Precision) -> LanguageModel:
    config = checkpoint.config
    if config.get("model_type") not in ROTARY_TYPES:
        raise ModelError(f"{checkpoint.name} cannot rescore text. Use a Llama or Qwen2 model.")
    encode, added = text_encoder(checkpoint.require("tokenizer.json", "tokenizer.model"))
    # Chat models name a turn marker as their first token, where plain text follows a document end.
    start = added.get("<|endoftext|>", config.get("bos_token_id") or 0)
    return LanguageModel(load_rotary(checkpoint, precision), encode, start)
