"""Loading a Llama or Qwen checkpoint into the rotary decoder."""

from pathlib import Path

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.assets.tokenizer import text_encoder
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError
from mlx_speech.decoding.lm import LanguageModel
from mlx_speech.layers.decoder import UNUSED_TENSORS, DecoderConfig, RotaryDecoder
from mlx_speech.layers.speaker import decoder_for
from mlx_speech.models.family import Family, Loader, of_type
from mlx_speech.models.source import Source


def load(source: Source, precision: Precision, extra: Tensors | None = None) -> RotaryDecoder:
    decoder = _load(source.checkpoint, precision.or_default(), extra or {})
    return decoder.with_rope_base(source.overrides.rope_theta)


class TextModel:
    """A decoder that neither hears nor speaks, for `convert`."""

    def __init__(
        self, source: Source, precision: Precision, load: Loader[RotaryDecoder] = load
    ) -> None:
        self._checkpoint, self._decoder = source.checkpoint, load(source, precision)

    def save(self, folder: Path) -> None:
        self._checkpoint.find("tokenizer.json", "tokenizer.model")
        write_converted(folder, self._checkpoint, weights.parameters(self._decoder))


def _load(checkpoint: Checkpoint, precision: Precision, extra: Tensors) -> RotaryDecoder:
    tensors = {name.removeprefix("model."): value for name, value in checkpoint.tensors().items()}
    tensors |= extra
    with reading(f"the configuration of {checkpoint.name}"):
        decoder = decoder_for(DecoderConfig.parse(checkpoint.config, tensors), tensors)
    return weights.fill(decoder, tensors, precision, checkpoint.name, UNUSED_TENSORS)


def load_language_model(checkpoint: Checkpoint, precision: Precision) -> LanguageModel:
    config = checkpoint.config
    if not FAMILY.claims(Source(checkpoint)):
        raise ModelError(f"{checkpoint.name} cannot rescore text. Use a Llama or Qwen model.")
    encode, added = text_encoder(checkpoint.require("tokenizer.json", "tokenizer.model"))
    # Chat models name a turn marker as their first token, where plain text follows a document end.
    start = added.get("<|endoftext|>", config.get("bos_token_id") or 0)
    return LanguageModel(_load(checkpoint, precision, {}), encode, start)


FAMILY = Family(
    title="Llama, Qwen",
    claims=of_type("llama", "qwen2", "qwen3"),
    text_model=TextModel,
    decoder=load,
    advice="has no speaker_proj.pt or no tokenizer.json, so it is a text model. Use it as lm or "
    "with load_decoder; if it is a voice, finish its download",
)
