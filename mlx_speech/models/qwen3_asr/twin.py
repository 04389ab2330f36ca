"""Qwen3-ASR's parts, as FluidAudio ships them and as `export` writes them."""

import functools

from mlx_speech.assets.weights import parameters
from mlx_speech.backend.device import Precision
from mlx_speech.models.parts import FunctionTwin, Part, Recipe, Twin
from mlx_speech.models.qwen3_asr.recognizer import Qwen3Recognizer
from mlx_speech.models.source import Source
from mlx_speech.models.speech_llm.twins import (
    build_chunked,
    build_mlp,
    chunked_inputs,
    parts_of,
)

_PROJECTOR = ("audio_tower.proj1", "audio_tower.proj2")


def twins(source: Source, precision: Precision) -> list[Part]:
    model = Qwen3Recognizer(source, precision)
    tower, tensors = model.network.audio_tower, parameters(model.network)
    width, inputs = len(tower.ln_post.weight), chunked_inputs(tower, model.traits.window_seconds)
    encoder = Twin(
        name="encoder",
        network=model.network,
        layers=r"audio_tower\.(layers\.\d+|ln_post)",
        weights=lambda frames: {n: t for n, t in tensors.items() if not n.startswith(_PROJECTOR)},
        bands=tower.bands,
        hop=160,
        width=width,
        features=model.features,
        visible=tower.visible,
        run=lambda mel: tower.hidden(mel[0]),
        recipe=Recipe(inputs, "hidden", functools.partial(build_chunked, tower, "audio_tower")),
    )
    build = functools.partial(build_mlp, *_PROJECTOR)
    projector = FunctionTwin(
        name="projector",
        network=model.network,
        weights={name: each for name, each in tensors.items() if name.startswith(_PROJECTOR)},
        run=lambda rows: [tower.project(rows)],
        recipe=Recipe({"pooled": (1, 1, width)}, "embedding", build),
    )
    return parts_of(model, encoder, projector)
