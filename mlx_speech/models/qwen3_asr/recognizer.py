"""Qwen3-ASR: its prompt is a chat, and its reply is `language English<asr_text>` and the words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.assets.tokenizer import TextTokenizer
from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.mel import LogMel, mel_filters, periodic_hann
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError, OptionError
from mlx_speech.core.languages import NAMES
from mlx_speech.core.options import Options
from mlx_speech.decoding.loop import read
from mlx_speech.layers.audio_encoders import ChunkedEncoder
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm import layouts
from mlx_speech.models.speech_llm.recognizer import Encoded, Opening, SpeechLlm

_CODES = (
    "en zh yue ar de fr es pt id it ko ru th vi ja tr hi ms nl sv da fi pl cs tl fa el ro hu mk"
)
LANGUAGES = {code: NAMES[code].title() for code in _CODES.split()} | {"tl": "Filipino"}
_CONTROLS = ("im_start", "im_end", "audio_start", "audio_end", "endoftext")
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_FROM_TRANSFORMERS = {"multi_modal_projector.linear_": "audio_tower.proj"}
_SHORTEST_CLIP = SAMPLE_RATE // 2
_LONGEST_PROMPT = 4096


class AudioNetwork(nn.Module):
    def __init__(self, config: Mapping[str, object]) -> None:
        super().__init__()
        self.audio_tower = ChunkedEncoder(config, pads_a_lone_chunk=True)


class Qwen3Recognizer(SpeechLlm):
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = checkpoint = source.checkpoint
        precision = precision.or_default(mx.bfloat16)
        with reading(f"the configuration of {checkpoint.name}"):
            config = checkpoint.config.get("thinker_config", checkpoint.config)
            if config.get("classify_num") or "TokenClass" in str(config.get("architectures")):
                raise ModelError(f"{checkpoint.name} is Qwen's forced aligner. Use qwen3-asr.")
            network = AudioNetwork(config["audio_config"])
            text_config = {"tie_word_embeddings": True} | config["text_config"]
            seconds = _window_seconds(checkpoint)
        self.tokenizer = _tokenizer(checkpoint)
        with reading(f"the tokenizer of {checkpoint.name}"):
            self._ids = {name: self.tokenizer.added[f"<|{name}|>"] for name in _CONTROLS}
            self._marker = self.tokenizer.added["<asr_text>"]
        audio, text = layouts.split(checkpoint)
        audio = weights.rename(audio, _FROM_TRANSFORMERS)
        if (first := audio.get("audio_tower.conv2d1.weight")) is not None and first.shape[-1] > 1:
            audio = weights.channels_last(audio)
        self.network = weights.fill(network, audio, precision, checkpoint.name)
        self._mel = LogMel(periodic_hann(400), mel_filters(network.audio_tower.bands, 400))
        decoder = layouts.load_decoder(checkpoint, text_config, text, precision)
        if max(self._marker, *self._ids.values()) >= decoder.config.vocab_size:
            raise ModelError(f"The tokenizer is not {checkpoint.name}'s. Use the one it came with.")
        super().__init__(
            decoder,
            (self._ids["im_end"], self._ids["endoftext"]),
            name=checkpoint.name,
            languages=tuple(LANGUAGES),
            refusals={},
            window_seconds=seconds,
        )
        self._asking = [*self.tail(None), *self.spell("language")]
        self._answers = [self.spell(f" {name}")[0] for name in (*LANGUAGES.values(), "None")]

    def save(self, folder: Path) -> None:
        tensors = layouts.joined(weights.parameters(self.network), self.decoder)
        write_converted(folder, self._checkpoint, tensors)

    def check(self, options: Options) -> None:
        super().check(options)
        if len(self.spell(options.prompt or "")) > _LONGEST_PROMPT:
            raise OptionError(f"The prompt has over {_LONGEST_PROMPT} tokens. Shorten it.")

    def features(self, clip: Samples) -> mx.array:
        return self._mel(np.pad(clip, (0, max(0, _SHORTEST_CLIP - len(clip)))))

    def embeddings(self, clip: Samples) -> mx.array:
        return self.network.audio_tower(self.features(clip))

    def head(self, prompt: str | None) -> list[int]:
        system = [self._ids["im_start"], *self.spell(f"system\n{prompt or ''}")]
        return [*system, *self._turn("user"), self._ids["audio_start"]]

    def tail(self, language: str | None) -> list[int]:
        told = [*self.spell(f"language {LANGUAGES[language]}"), self._marker] if language else []
        return [self._ids["audio_end"], *self._turn("assistant"), *told]

    def _turn(self, role: str) -> list[int]:
        ids = self._ids
        return [ids["im_end"], *self.spell("\n"), ids["im_start"], *self.spell(f"{role}\n")]

    def text(self, tokens: Sequence[int], *, as_upstream: bool) -> str:
        said = tokens[list(tokens).index(self._marker) + 1 :] if self._marker in tokens else tokens
        return self.tokenizer.decode(said, controls=False).strip()

    def spell(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def piece(self, token: int) -> bytes:
        return self.tokenizer.text_of(token)

    def detect_language(self, encoded: Encoded) -> list[dict[str, float]]:
        """By the first token of each name. Names that begin alike share its probability."""
        logits, encoded.begun = super().opening(
            encoded, None, [self._asking] * len(encoded.seconds)
        )
        sharers = Counter(self._answers)
        shares = mx.log(mx.array([1 / sharers[each] for each in self._answers]))
        (rows,) = read(mx.softmax(logits[:, mx.array(self._answers)] + shares, axis=-1))
        encoded.silence = [row[-1] for row in rows]
        return [dict(zip(LANGUAGES, row, strict=False)) for row in rows]

    def opening(self, encoded: Encoded, prompt: str | None, tails: Sequence[list[int]]) -> Opening:
        """After detecting the language, only its name is left to read."""
        known, begun, encoded.begun = len(self._asking), encoded.begun, None
        if not begun or prompt or any(tail[:known] != self._asking for tail in tails):
            return super().opening(encoded, prompt, tails)
        rest = [self.decoder.embed(mx.array(tail[known:])) for tail in tails]
        hidden, state = self.stepper.prefill(rest, after=begun)
        return self.stepper.logits(hidden[:, -1]), state


def _window_seconds(checkpoint: Checkpoint) -> int:
    front_end = checkpoint.settings("preprocessor_config.json")
    front_end = front_end or checkpoint.settings("processor_config.json").get(
        "feature_extractor", {}
    )
    return sizes.checked("chunk_length", min(30, front_end.get("chunk_length", 30)), 30, least=2)


def _tokenizer(checkpoint: Checkpoint) -> TextTokenizer:
    """The maker's layout has no tokenizer.json."""
    if (path := checkpoint.require("tokenizer.json", "vocab.json")).name == "tokenizer.json":
        return TextTokenizer(path)
    merges, added = map(checkpoint.require, ("merges.txt", "tokenizer_config.json"))
    return TextTokenizer(path, merges, added, _WORDS)
