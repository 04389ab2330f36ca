"""Audio8's parts, as its bundle ships them and as `export` writes them."""

import functools
from typing import Any

import mlx.core as mx

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.backend.device import Precision
from mlx_speech.models.audio8.network import AudioNetwork
from mlx_speech.models.audio8.recognizer import Audio8Recognizer
from mlx_speech.models.parts import Blocks, FunctionTwin, Part, Recipe, Twin
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm.twins import (
    build_chunked,
    build_mlp,
    chunked_inputs,
    parts_of,
)


def twins(source: Source, precision: Precision) -> list[Part]:
    model = Audio8Recognizer(source, precision)
    audio, hop = model.assembly.audio, model.assembly.hop
    encoder, tensors = audio.audio_encoder, parameters(audio)
    weights = {n: t for n, t in tensors.items() if not n.startswith("audio_projector")}
    width, inputs = len(audio.audio_mlp_tower.final_norm.weight), chunked_inputs(encoder, 30)

    def pooled(hidden: mx.array, seconds: float) -> mx.array:
        return audio.pooled(hidden, round(seconds * SAMPLE_RATE) // hop)

    tower = Twin(
        name="tower",
        network=audio,
        layers=r"audio_\w+\.(conv_out|layers\.\d+|ln_post|proj\d|final_norm)",
        weights=lambda frames: weights,
        tables=model.assembly.tables(),
        bands=encoder.bands,
        hop=hop,
        width=width,
        features=model.mel,
        visible=encoder.visible,
        run=lambda mel: audio.tower(mel[0]),
        recipe=Recipe(inputs, "hidden", functools.partial(_build_tower, audio)),
    )
    projector = FunctionTwin(
        name="projector",
        network=audio,
        weights={name: tensor for name, tensor in tensors.items() if name not in weights},
        run=lambda rows: [audio.project(rows)],
        recipe=Recipe({"pooled": (1, 1, width)}, "embedding", _build_projector),
    )
    return parts_of(model, tower, projector, pooled)


def _build_tower(audio: AudioNetwork, blocks: Blocks, mel: Any, mask: Any) -> Any:
    x = build_chunked(audio.audio_encoder, "audio_encoder", blocks, mel, mask)
    x = build_mlp("audio_encoder.proj1", "audio_encoder.proj2", blocks, x)
    for name in (f"audio_mlp_tower.layers.{n}" for n in range(len(audio.audio_mlp_tower.layers))):
        normed = blocks.layer_norm(x, f"{name}.norm")
        x = blocks.mb.add(x=x, y=build_mlp(f"{name}.fc1", f"{name}.fc2", blocks, normed))
    return blocks.layer_norm(x, "audio_mlp_tower.final_norm")


def _build_projector(blocks: Blocks, pooled: Any) -> Any:
    return blocks.linear(blocks.layer_norm(pooled, "audio_projector.0"), "audio_projector.1")
