"""What the speech LLMs' twins share."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.core.options import Options
from mlx_speech.layers.audio_encoders import ChunkedEncoder
from mlx_speech.layers.transformer import sinusoids
from mlx_speech.models.parts import Blocks, DecoderTwin, FunctionTwin, Part, Runners, Twin
from mlx_speech.models.speech_llm.recognizer import SpeechLlm
from mlx_speech.models.words import front_end, greedy


def parts_of(
    model: SpeechLlm,
    encoder: Twin,
    projector: FunctionTwin,
    grouped: Callable[[mx.array, float], mx.array] | None = None,
) -> list[Part]:
    """grouped: from the encoder's output and its seconds to the projector's rows."""

    def reply(embeddings: Iterable[mx.array], seconds: float, runners: Runners) -> str:
        utterance = runners["decoder"](None)
        logits = utterance([*model.head(None), *embeddings, *model.tail(None)])
        rules, limit = model.biased(Options())[0], model.upstream_token_limit
        return model.text(greedy(utterance, logits, rules, model.stops, limit), as_upstream=True)

    def words(hidden: mx.array, seconds: float, runners: Runners) -> str:
        rows = grouped(hidden, seconds) if grouped else hidden
        return reply((runners["projector"](row)[0] for row in rows), seconds, runners)

    def projected(features: mx.array) -> mx.array:
        hidden, seconds = encoder.run(features), features.shape[1] / 100
        return projector.run(grouped(hidden, seconds) if grouped else hidden)[0]

    own = encoder.weights
    assert own
    encoder = replace(encoder, words=words)
    both = replace(
        encoder,
        name=f"{encoder.name} and projector",
        weights=lambda frames: {**own(frames), **projector.weights},
        width=model.decoder.config.hidden_size,
        run=projected,
        words=reply,
        recipe=None,
    )
    decoder = DecoderTwin(
        network=model.decoder,
        context=model.decoder.context,
        spell=model.spell,
    )
    return [encoder, both, front_end(encoder), projector, decoder]


def chunked_inputs(encoder: ChunkedEncoder, seconds: float) -> dict[str, tuple[int, ...]]:
    rows = encoder.rows(frames := round(100 * seconds))
    return {"audios": (1, encoder.bands, frames), "attn_mask": (1, 1, rows, rows)}


def build_chunked(encoder: ChunkedEncoder, at: str, blocks: Blocks, mel: Any, mask: Any) -> Any:
    """`ChunkedEncoder.hidden`, for the encoder whose weights are named `at`."""
    mb = blocks.mb
    chunks = mb.reshape(x=mel, shape=(1, encoder.bands, -1, encoder.chunk_frames))
    x = mb.transpose(x=chunks, perm=(2, 0, 1, 3))
    for name in (f"{at}.conv2d{n}" for n in (1, 2, 3)):
        weight, bias = (
            blocks.constant(f"{name}.weight", 0, 3, 1, 2),
            blocks.constant(f"{name}.bias"),
        )
        x = mb.conv(x=x, weight=weight, bias=bias, strides=(2, 2), pad_type="custom", pad=[1] * 4)
        x = mb.gelu(x=x)
    x = mb.reshape(x=mb.transpose(x=x, perm=(0, 3, 1, 2)), shape=(x.shape[0], x.shape[3], -1))
    x = blocks.linear(x, f"{at}.conv_out")
    x = mb.add(x=x, y=np.array(sinusoids(*x.shape[1:]), np.float16))
    x = mb.reshape(x=x, shape=(-1, x.shape[2]))
    for index, layer in enumerate(encoder.layers):
        x = blocks.encoder_layer(x, f"{at}.layers.{index}", layer.self_attn.heads, mask)
    return blocks.layer_norm(x, f"{at}.ln_post")


def build_mlp(first: str, second: str, blocks: Blocks, x: Any) -> Any:
    return blocks.linear(blocks.mb.gelu(x=blocks.linear(x, first)), second)
