"""Audio8's parts, as its bundle ships them and as `export` writes them."""

import functools
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.backend.device import Precision
from mlx_speech.layers.transformer import sinusoids
from mlx_speech.models.audio8.network import AudioNetwork
from mlx_speech.models.audio8.recognizer import VENDOR_TOKEN_LIMIT, Audio8Recognizer
from mlx_speech.models.audio8.rules import clean_up
from mlx_speech.models.parts import Blocks, DecoderTwin, FunctionTwin, Part, Recipe, Runners, Twin
from mlx_speech.models.source import Source
from mlx_speech.models.words import front_end, greedy

_EXPORTED_SECONDS = 30


def twins(source: Source, precision: Precision) -> list[Part]:
    model = Audio8Recognizer(source, precision)
    audio, ids, hop = model.assembly.audio, model.assembly.ids, model.assembly.hop
    encoder, decoder = audio.audio_encoder, model.assembly.decoder

    def visible(frames: int, padded: int) -> np.ndarray:
        """Padding sees itself alone."""
        rows = np.arange(encoder.rows(padded))
        window = rows // encoder.rows(encoder.window_chunks * encoder.chunk_frames)
        group = np.where(rows < encoder.rows(frames), window, -1 - rows)
        return np.asarray(group[:, None] == group)

    def words(hidden: mx.array, seconds: float, runners: Runners) -> str:
        pooled = audio.pooled(hidden, round(seconds * SAMPLE_RATE) // hop)
        (before, after), utterance = ids.around_audio, runners["decoder"](None)
        logits = utterance([*before, *(runners["projector"](row)[0] for row in pooled), *after])
        tokens = greedy(utterance, logits, model.rules(()), ids.stops, VENDOR_TOKEN_LIMIT)
        return clean_up(model.assembly.decode(tokens))

    width, frames = (
        len(audio.audio_mlp_tower.final_norm.weight),
        _EXPORTED_SECONDS * SAMPLE_RATE // hop,
    )
    rows, tensors = encoder.rows(frames), parameters(audio)
    inputs = {"audios": (1, encoder.bands, frames), "attn_mask": (1, 1, rows, rows)}
    weights = {n: t for n, t in tensors.items() if not n.startswith("audio_projector")}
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
        visible=visible,
        run=lambda mel: audio.tower(mel[0]),
        words=words,
        recipe=Recipe(inputs, "hidden", functools.partial(_tower, audio)),
    )
    projector = FunctionTwin(
        name="projector",
        network=audio,
        weights={name: tensor for name, tensor in tensors.items() if name not in weights},
        run=lambda row: [audio.project(row)],
        recipe=Recipe({"pooled": (1, 1, width)}, "embedding", _projector),
    )
    return [
        tower,
        front_end(tower),
        projector,
        DecoderTwin(network=decoder, context=decoder.context),
    ]


def _tower(audio: AudioNetwork, blocks: Blocks, mel: Any, mask: Any) -> Any:
    mb, encoder = blocks.mb, audio.audio_encoder
    chunks = mb.reshape(x=mel, shape=(1, encoder.bands, -1, encoder.chunk_frames))
    x = mb.transpose(x=chunks, perm=(2, 0, 1, 3))
    for name in (f"audio_encoder.conv2d{n}" for n in (1, 2, 3)):
        weight, bias = (
            blocks.constant(f"{name}.weight", 0, 3, 1, 2),
            blocks.constant(f"{name}.bias"),
        )
        x = mb.conv(x=x, weight=weight, bias=bias, strides=(2, 2), pad_type="custom", pad=[1] * 4)
        x = mb.gelu(x=x)
    x = mb.reshape(x=mb.transpose(x=x, perm=(0, 3, 1, 2)), shape=(x.shape[0], x.shape[3], -1))
    x = blocks.linear(x, "audio_encoder.conv_out")
    x = mb.add(x=x, y=np.array(sinusoids(*x.shape[1:]), np.float16))
    x = mb.reshape(x=x, shape=(-1, x.shape[2]))
    for index, layer in enumerate(encoder.layers):
        x = blocks.encoder_layer(x, f"audio_encoder.layers.{index}", layer.self_attn.heads, mask)
    x = blocks.linear(blocks.layer_norm(x, "audio_encoder.ln_post"), "audio_encoder.proj1")
    x = blocks.linear(mb.gelu(x=x), "audio_encoder.proj2")
    for name in (f"audio_mlp_tower.layers.{n}" for n in range(len(audio.audio_mlp_tower.layers))):
        inner = mb.gelu(x=blocks.linear(blocks.layer_norm(x, f"{name}.norm"), f"{name}.fc1"))
        x = mb.add(x=x, y=blocks.linear(inner, f"{name}.fc2"))
    return blocks.layer_norm(x, "audio_mlp_tower.final_norm")


def _projector(blocks: Blocks, pooled: Any) -> Any:
    return blocks.linear(blocks.layer_norm(pooled, "audio_projector.0"), "audio_projector.1")
