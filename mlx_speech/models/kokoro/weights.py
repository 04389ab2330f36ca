"""Kokoro's tensors, out of its ONNX graph. Most are known only by the node that takes them."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mlx_speech.assets import onnx_file, weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend.device import Precision
from mlx_speech.layers import lstm
from mlx_speech.models.kokoro.network import Kokoro

# What each operation's weight needs, to be in MLX's layout.
_WEIGHTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Conv": lambda kernel: kernel.transpose(0, 2, 1),
    "ConvTranspose": lambda kernel: kernel.transpose(1, 2, 0),
    "MatMul": np.transpose,
    **dict.fromkeys(("Gemm", "Gather", "LayerNormalization", "LSTM"), np.asarray),
}
_SHORTER_NAMES = {
    r"^(encoder|decoder)\.": "",
    r"^bert\.(embeddings\.|encoder\.(albert_layer_groups.0.albert_layers.0.)?)": "bert.",
    r"^(?=shared|F0|N[._])": "predictor.",
    r"predictor\.text_encoder": "predictor",
    r"cnn\.\d\.cnn": "cnn",
    r"asr_res\.asr_res\.0": "asr_res",
    r"linear_layer\.|m_source\.": "",
}


def load_network(checkpoint: Checkpoint, precision: Precision) -> Kokoro:
    if checkpoint.converted:
        tensors = checkpoint.tensors()
    else:
        path = checkpoint.require("onnx/model.onnx", "model.onnx")
        with reading(path):
            tensors = _read(path)
    return weights.fill(Kokoro(), tensors, precision, checkpoint.name)


def _read(path: Path) -> Tensors:
    nodes, stored = onnx_file.read_graph(path)
    found = {name: array.ravel() for name, array in stored.items() if ".alpha" in name}
    for node in nodes:
        layer = ".".join(node.name.split("/")[1:-1])
        # A tensor is taken once, since ALBERT's one layer appears twelve times.
        if (weighted := _WEIGHTS.get(node.op_type)) and "istft" not in layer:
            own = [stored.pop(n) for n in node.input[:4] if n in stored and "Constant" not in n]
            if own and node.op_type == "LSTM":
                found |= lstm.from_onnx(layer, *own)
            elif own:
                own[0] = weighted(own[0])
                found |= dict(zip((f"{layer}.weight", f"{layer}.bias"), own, strict=False))
        elif node.op_type == "Add" and node.input[0].endswith(".bias") and node.input[0] in stored:
            found[f"{layer}.bias"] = stored.pop(node.input[0])
    tensors = {_shortened(name): array for name, array in found.items()}
    mixer = "decoder.generator.l_linear.weight"  # Never quantised, as a convolution.
    tensors[mixer] = tensors[mixer][None]
    return onnx_file.as_tensors(tensors)


def _shortened(name: str) -> str:
    for pattern, replacement in _SHORTER_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name
