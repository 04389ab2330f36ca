"""Parakeet's predictor and joint, and the mapping of both published weight layouts."""

import re

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.assets import narrowed, weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.decoding.transducer import State
from mlx_speech.models.parakeet.config import ParakeetConfig
from mlx_speech.models.parakeet.encoder import Encoder

_FROM_NEMO = {
    "pre_encode.conv": "subsampling.layers",
    "pre_encode.out": "subsampling.linear",
    "conv.batch_norm.": "conv.norm.",
    "linear_pos": "relative_k_proj",
    "linear_q": "q_proj",
    "linear_k": "k_proj",
    "linear_v": "v_proj",
    "linear_out": "o_proj",
    ".pos_bias_": ".bias_",
    "joint.pred": "decoder.decoder_projector",
    "joint.enc": "encoder_projector",
    "joint.joint_net.2": "joint.head",
    "decoder.prediction.embed": "decoder.embedding",
}
# Training's counters, tables that are computed here, and the second head of a hybrid model.
_UNUSED = ("*.num_batches_tracked", "preprocessor.*", "*.inv_freq", "*.pos_enc.pe", "ctc_decoder.*")
_POINTWISE = re.compile(r"(pointwise_conv\d|subsampling\.layers\.(3|6|9))\.weight")


class Predictor(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        width = config.predictor_width
        self.embedding = nn.Embedding(config.blank + 1, width)
        # An LSTM step is one product of the input and the last output, joined.
        self.lstm = [nn.Linear(2 * width, 4 * width) for _ in range(config.predictor_layers)]
        self.decoder_projector = nn.Linear(width, config.joint_width)

    def __call__(self, tokens: mx.array, moves: mx.array, memory: State) -> State:
        """memory: each layer's (rows, width) output and cell, which change where `moves` is true.

        Returns it anew, then the projection.
        """
        x, new = self.embedding(tokens), []
        for layer, output, cell in zip(self.lstm, memory[::2], memory[1::2], strict=True):
            enter, keep, candidate, leave = mx.split(layer(mx.concatenate([x, output], 1)), 4, 1)
            changed = ops.sigmoid(keep) * cell + ops.sigmoid(enter) * mx.tanh(candidate)
            cell = mx.where(moves, changed, cell)
            x = mx.where(moves, ops.sigmoid(leave) * mx.tanh(cell), output)
            new += [x, cell]
        return [*new, self.decoder_projector(x)]


class Parakeet(nn.Module):
    def __init__(self, config: ParakeetConfig) -> None:
        super().__init__()
        self.config = config
        self.encoder = Encoder(config)
        self.encoder_projector = nn.Linear(config.width, config.joint_width)
        self.decoder = Predictor(config)
        outputs = config.blank + 1 + len(config.durations)
        self.joint = {"head": nn.Linear(config.joint_width, outputs)}


class ParakeetTransducer:
    """The network as a `Transducer`. A state is the LSTM's memory, then its projected output."""

    def __init__(self, network: Parakeet) -> None:
        self._network, config = network, network.config
        self.blank, self.durations = config.blank, config.durations
        self.max_symbols = config.max_symbols
        zeros = mx.zeros((1, config.predictor_width), network.encoder.dtype)
        memory = [zeros] * 2 * config.predictor_layers
        self._start = network.decoder(mx.array([self.blank]), mx.array(True), memory)
        mx.eval(self._start)

    def start(self, rows: int) -> State:
        return [mx.broadcast_to(part, (rows, part.shape[1])) for part in self._start]

    def predict(self, tokens: mx.array, state: State) -> State:
        return self._network.decoder(tokens, (tokens != self.blank)[:, None], state[:-1])

    def joint(self, frames: mx.array, state: State) -> mx.array:
        hidden = mx.maximum(frames + state[-1], 0)
        return self._network.joint["head"](hidden).astype(mx.float32)


def load_network(checkpoint: Checkpoint, precision: Precision) -> Parakeet:
    with reading(f"the configuration of {checkpoint.name}"):
        network = Parakeet(ParakeetConfig.read(checkpoint))
    tensors = checkpoint.tensors()
    if not checkpoint.converted:
        with reading(f"the weights of {checkpoint.name}"):
            tensors = _adapt(tensors, network.config, nemo="joint" in checkpoint.config)
    return narrowed.fill(network, tensors, precision, checkpoint, _UNUSED)


def _adapt(tensors: Tensors, config: ParakeetConfig, *, nemo: bool) -> Tensors:
    tensors = weights.rename(tensors, _FROM_NEMO) if nemo else weights.channels_last(tensors)
    for name in filter(_POINTWISE.search, tensors):
        tensors[name] = tensors[name].flatten(1)
    for layer in range(config.layers):
        _fold_batch_norm(tensors, f"encoder.layers.{layer}.conv.")
    for layer in range(config.predictor_layers):
        if nemo:
            prefix = f"decoder.prediction.dec_rnn.lstm.{layer}."
            inputs, outputs, bias = (tensors.pop(prefix + part) for part in ("Wx", "Wh", "bias"))
        else:
            parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            inputs, outputs, *biases = (tensors.pop(f"decoder.lstm.{p}_l{layer}") for p in parts)
            bias = biases[0] + biases[1]
        tensors[f"decoder.lstm.{layer}.weight"] = mx.concatenate([inputs, outputs], axis=1)
        tensors[f"decoder.lstm.{layer}.bias"] = bias
    return tensors


def _fold_batch_norm(tensors: Tensors, prefix: str) -> None:
    parts = ("weight", "bias", "running_mean", "running_var")
    gain, shift, mean, variance = (
        tensors.pop(f"{prefix}norm.{p}").astype(mx.float32) for p in parts
    )
    scale = gain * mx.rsqrt(variance + 1e-5)
    kernel = tensors[f"{prefix}depthwise_conv.weight"]
    bias = tensors.get(f"{prefix}depthwise_conv.bias", 0.0)
    tensors[f"{prefix}depthwise_conv.weight"] = (kernel * scale[:, None, None]).astype(kernel.dtype)
    tensors[f"{prefix}depthwise_conv.bias"] = ((bias - mean) * scale + shift).astype(kernel.dtype)
