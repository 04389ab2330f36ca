"""Voxtral: Whisper's encoder, a projector of four frames at a time, and a Llama."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio import SAMPLE_RATE, Samples
from mlx_speech.audio.mel import LogMel, mel_filters, periodic_hann
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.layers.audio_encoders import WhisperEncoder
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm import layouts
from mlx_speech.models.speech_llm.recognizer import SpeechLlm
from mlx_speech.models.voxtral.tekken import Tekken

_CONTROLS = ("<s>", "[INST]", "[BEGIN_AUDIO]", "[/INST]", "[TRANSCRIBE]", "</s>")


class AudioNetwork(nn.Module):
    def __init__(self, config: Mapping[str, Any], text_width: int) -> None:
        super().__init__()
        width, inner = sizes.size(config, "hidden_size"), sizes.size(config, "intermediate_size")
        self.bands = sizes.size(config, "num_mel_bins", sizes.WINDOW)
        self.frames = 2 * sizes.size(config, "max_source_positions", sizes.WINDOW)
        self.joined_width = inner
        if inner % width or self.frames // 2 % (inner // width):
            raise ValueError("the encoder's frames do not join into the projector's rows")
        heads = sizes.heads(config, "num_attention_heads", width)
        layers = sizes.size(config, "num_hidden_layers", sizes.LAYERS)
        self.audio_tower = WhisperEncoder(self.bands, self.frames // 2, width, heads, inner, layers)
        self.multi_modal_projector = {
            "linear_1": nn.Linear(inner, text_width, bias=False),
            "linear_2": nn.Linear(text_width, text_width, bias=False),
        }

    def __call__(self, mel: mx.array) -> mx.array:
        """(frames, bands) to (frames / 8, decoder width)."""
        return self.project(self.audio_tower(mel[None]).reshape(-1, self.joined_width))

    def project(self, rows: mx.array) -> mx.array:
        first, second = (self.multi_modal_projector[f"linear_{n}"] for n in (1, 2))
        return second(ops.gelu(first(rows)))


class VoxtralRecognizer(SpeechLlm):
    def __init__(self, source: Source, precision: Precision) -> None:
        self._checkpoint = checkpoint = source.checkpoint
        precision = precision.or_default(mx.bfloat16)
        with reading(f"the configuration of {checkpoint.name}"):
            text_config = checkpoint.config["text_config"]
            width = sizes.size(text_config, "hidden_size")
            network = AudioNetwork(checkpoint.config["audio_config"], width)
        self.tokenizer = Tekken(checkpoint.require("tekken.json"))
        with reading(f"the tokenizer of {checkpoint.name}"):
            last, controls = text_config["vocab_size"] - 1, self.tokenizer.controls
            self._ids = [sizes.checked(name, controls[name], last, least=0) for name in _CONTROLS]
            sizes.checked("its size", self.tokenizer.size, last + 1)
        audio, text = layouts.split(checkpoint)
        if (first := audio.get("audio_tower.conv1.weight")) is not None and first.shape[-1] == 3:
            audio = weights.channels_last(audio)
        self.network = weights.fill(network, audio, precision, checkpoint.name)
        self._mel = LogMel(periodic_hann(400), mel_filters(network.bands, 400))
        self._hear = ops.compiled(self.network.__call__)
        super().__init__(
            layouts.load_decoder(checkpoint, text_config, text, precision),
            (self._ids[-1],),
            name=checkpoint.name,
            languages=("en", "es", "fr", "pt", "hi", "de", "nl", "it"),
            refusals={"prompt": "its prompt is fixed. Give hotwords instead"},
            window_seconds=network.frames * self._mel.hop / SAMPLE_RATE,
        )

    def save(self, folder: Path) -> None:
        tensors = layouts.joined(weights.parameters(self.network), self.decoder)
        write_converted(folder, self._checkpoint, tensors)

    def features(self, clip: Samples) -> mx.array:
        """It hears the whole window, with silence after the clip."""
        return self._mel(np.pad(clip, (0, self.network.frames * self._mel.hop - len(clip))))

    def embeddings(self, clip: Samples) -> mx.array:
        return self._hear(self.features(clip))

    def head(self, prompt: str | None) -> list[int]:
        return self._ids[:3]

    def tail(self, language: str | None) -> list[int]:
        closing, transcribe = self._ids[3:5]
        return [closing, *(self.spell(f"lang:{language}") if language else ()), transcribe]

    def text(self, tokens: Sequence[int], *, as_upstream: bool) -> str:
        return self.tokenizer.decode(tokens).strip()

    def spell(self, text: str) -> list[int]:
        return self.tokenizer.encode(text)

    def piece(self, token: int) -> bytes:
        return self.tokenizer.text_of(token)
