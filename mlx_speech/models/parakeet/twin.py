"""Parakeet's parts, as FluidAudio ships them, and its encoder with its front end or projector."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.audio import Samples
from mlx_speech.backend.device import Precision
from mlx_speech.models.parakeet.network import Parakeet
from mlx_speech.models.parakeet.recognizer import ParakeetRecognizer
from mlx_speech.models.parts import FunctionTwin, Part, Runners, Twin
from mlx_speech.models.source import Source
from mlx_speech.models.words import from_samples, front_end


def twins(source: Source, precision: Precision) -> list[Part]:
    model = ParakeetRecognizer(source, precision)
    network, config = model.network, model.network.config
    network.encoder.through = lambda layer, *arrays: layer(*arrays)  # Not compiled.

    def features(clip: Samples) -> mx.array:
        return model.features(clip, len(clip) // config.hop)

    def distance_keys(frames: int) -> list[mx.array]:
        return network.encoder.distance_keys(-(-frames // config.subsampling))

    def weights(frames: int) -> dict[str, mx.array]:
        """For a fixed window, a converter works out the positions' projections."""
        scale, keys = (config.width // config.heads) ** 0.5, enumerate(distance_keys(frames))
        positions = {f"layers.{n}.self_attn.positions": scale * each for n, each in keys}
        return parameters(network.encoder) | positions

    def run(mel: mx.array) -> mx.array:
        return network.encoder(mel, mx.array([mel.shape[1]]), distance_keys(mel.shape[1]))[0]

    def words(frames: mx.array, seconds: float, runners: Runners) -> str:
        return "".join(model.vocabulary.texts[token] for token in _greedy(network, frames, runners))

    def words_of_projected(frames: mx.array, seconds: float, runners: Runners) -> str:
        return words(frames, seconds, {**runners, "joint": functools.partial(_joint, network)})

    encoder = Twin(
        name="encoder",
        network=network.encoder,
        layers=r"subsampling|layers\.\d+",
        weights=weights,
        bands=config.bands,
        hop=config.hop,
        width=config.width,
        features=features,
        run=run,
        words=words,
    )
    fused = from_samples(
        encoder,
        name="front end and encoder",
        weights=lambda samples: weights(samples // config.hop + 1),
        run=lambda samples: run(features(np.array(samples[0, :, 0]))[None]),
    )
    projected = replace(
        encoder,
        name="encoder and projector",
        width=config.joint_width,
        run=lambda mel: network.encoder_projector(run(mel)),
        words=words_of_projected,
    )
    tensors = parameters(network)
    predictor = FunctionTwin(
        name="predictor",
        network=network,
        weights=dict(_predictor_weights(network)),
        run=functools.partial(_predict, network),
    )
    joint = FunctionTwin(
        name="joint",
        network=network,
        weights={n: t for n, t in tensors.items() if "_projector" in n or n.startswith("joint")},
        run=lambda frame, output: _joint(network, network.encoder_projector(frame), output),
        choices=(config.blank + 1, len(config.durations)),
    )
    return [encoder, fused, projected, front_end(encoder), predictor, joint]


def _predict(network: Parakeet, token: int, outputs: mx.array, cells: mx.array) -> list[mx.array]:
    """outputs, cells: (layers, width). Returns the last layer's output, and both anew."""
    memory = [x[None] for pair in zip(outputs, cells, strict=True) for x in pair]
    *new, _ = network.decoder(mx.array([token]), mx.array(True), memory)
    return [new[-2][0], mx.concatenate(new[::2]), mx.concatenate(new[1::2])]


def _joint(network: Parakeet, projected: mx.array, output: mx.array) -> list[mx.array]:
    hidden = mx.maximum(projected + network.decoder.decoder_projector(output), 0)
    return [network.joint["head"](hidden)]


def _greedy(network: Parakeet, frames: mx.array, runners: Runners) -> Iterator[int]:
    config = network.config
    zeros = mx.zeros((config.predictor_layers, config.predictor_width))
    output, *memory = runners["predictor"](config.blank, zeros, zeros)
    time = symbols = 0
    while time < len(frames):
        (logits,) = runners["joint"](frames[time], output)
        token, duration = (int(each.argmax()) for each in mx.split(logits, [config.blank + 1]))
        if token != config.blank:
            yield token
            output, *memory = runners["predictor"](token, *memory)
        must_move = token == config.blank or symbols + 1 >= config.max_symbols
        stride = max(config.durations[duration], must_move)
        time, symbols = time + stride, 0 if stride else symbols + 1


def _predictor_weights(network: Parakeet) -> Iterator[tuple[str, mx.array]]:
    """Core ML's LSTM has its gates in the order input, forget, output, cell."""
    yield "embedding.weight", network.decoder.embedding.weight
    for index, layer in enumerate(network.decoder.lstm):
        weight, bias = (
            mx.unflatten(each, 0, (4, -1))[mx.array([0, 1, 3, 2])].flatten(0, 1)
            for each in (layer.weight, layer.bias)
        )
        names = (f"lstm.{index}.{name}" for name in ("weight_ih", "weight_hh", "bias"))
        yield from zip(names, (*mx.split(weight, 2, axis=1), bias), strict=True)
