"""Voxtral's parts, as `export` writes them."""

import functools
from typing import Any

from mlx_speech.assets.weights import parameters
from mlx_speech.backend.device import Precision
from mlx_speech.layers.audio_encoders import WhisperEncoder
from mlx_speech.models.parts import Blocks, FunctionTwin, Part, Recipe, Twin
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm.twins import build_mlp, parts_of
from mlx_speech.models.voxtral.recognizer import VoxtralRecognizer

_PROJECTOR = ("multi_modal_projector.linear_1", "multi_modal_projector.linear_2")


def twins(source: Source, precision: Precision) -> list[Part]:
    model = VoxtralRecognizer(source, precision)
    network, tensors = model.network, parameters(model.network)
    tower, inputs = network.audio_tower, {"audios": (1, network.bands, network.frames)}
    encoder = Twin(
        name="encoder",
        network=network,
        layers=r"audio_tower\.(conv\d|layers\.\d+|layer_norm)",
        weights=lambda frames: {n: t for n, t in tensors.items() if not n.startswith(_PROJECTOR)},
        bands=network.bands,
        hop=160,
        frames=network.frames,
        width=len(tower.layer_norm.weight),
        features=model.features,
        run=lambda mel: tower(mel)[0],
        recipe=Recipe(inputs, "hidden", functools.partial(_build, tower)),
    )
    build = functools.partial(build_mlp, *_PROJECTOR)
    projector = FunctionTwin(
        name="projector",
        network=network,
        weights={name: each for name, each in tensors.items() if name.startswith(_PROJECTOR)},
        run=lambda rows: [network.project(rows)],
        recipe=Recipe({"pooled": (1, 1, network.joined_width)}, "embedding", build),
    )
    return parts_of(model, encoder, projector, lambda x, _: x.reshape(-1, network.joined_width))


def _build(tower: WhisperEncoder, blocks: Blocks, x: Any) -> Any:
    mb = blocks.mb
    for stride in (1, 2):
        name = f"audio_tower.conv{stride}"
        weight, bias = blocks.constant(f"{name}.weight", 0, 2, 1), blocks.constant(f"{name}.bias")
        x = mb.conv(x=x, weight=weight, bias=bias, strides=[stride], pad_type="custom", pad=[1, 1])
        x = mb.gelu(x=x)
    x = mb.transpose(x=mb.squeeze(x=x, axes=[0]), perm=(1, 0))
    x = mb.add(x=x, y=blocks.constant("audio_tower.embed_positions.weight"))
    for index, layer in enumerate(tower.layers):
        x = blocks.encoder_layer(x, f"audio_tower.layers.{index}", layer.self_attn.heads)
    return blocks.layer_norm(x, "audio_tower.layer_norm")
