"""Loading a Llama or Qwen2 checkpoint into the rotary decoder, which three families share."""

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, read_tensors, reading
from mlx_speech.assets.tokenizer import text_encoder
from mlx_speech.decoding.lm import LanguageModel
from mlx_speech.errors import ModelError
from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder
from mlx_speech.runtime.device import Precision

SPEAKER_FILES = ("speaker_proj.safetensors", "speaker_proj.pt")


def load_rotary(checkpoint: Checkpoint, precision: Precision) -> RotaryDecoder:
    tensors = {name.removeprefix("model."): value for name, value in checkpoint.tensors().items()}
    if not checkpoint.converted and (path := checkpoint.find(*SPEAKER_FILES)):
        tensors |= {f"speaker_proj.{k.split('.')[-1]}": v for k, v in read_tensors(path).items()}
    with reading(f"the configuration of {checkpoint.name}"):
        decoder = RotaryDecoder(DecoderConfig.parse(checkpoint.config, tensors))
    return weights.fill(decoder, tensors, precision, checkpoint.name)


def load_language_model(checkpoint: Checkpoint, precision: Precision) -> LanguageModel:
    config = checkpoint.config
    if config.get("model_type") not in ("llama", "qwen2"):
        raise ModelError(f"{checkpoint.name} cannot rescore text. Use a Llama or Qwen2 model.")
    encode, added = text_encoder(checkpoint.require("tokenizer.json", "tokenizer.model"))
    # Chat models name a turn marker as their first token, where plain text follows a document end.
    start = added.get("<|endoftext|>", config.get("bos_token_id") or 0)
    return LanguageModel(load_rotary(checkpoint, precision), encode, start)
