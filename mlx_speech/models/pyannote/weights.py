"""The segmentation model's tensors, out of its ONNX graph."""

from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import onnx_file, weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend.device import Precision
from mlx_speech.layers import lstm
from mlx_speech.models.pyannote.network import Segmentation

_UNUSED = ("sincnet.conv1d.*.bias",)
_SINC_SHAPE = (80, 1, 251)


def load_network(checkpoint: Checkpoint) -> Segmentation:
    if checkpoint.converted:
        tensors = checkpoint.tensors()
    else:
        path = checkpoint.require("onnx/model.onnx", "model.onnx")
        with reading(path):
            tensors = _read(path)
    return weights.fill(Segmentation(), tensors, Precision(mx.float32), checkpoint.name, _UNUSED)


def _read(path: Path) -> Tensors:
    """The export kept few names, so most tensors are known by the operation that takes them."""
    nodes, stored = onnx_file.read_graph(path)
    found: dict[str, np.ndarray] = {}
    for layer, node in enumerate(node for node in nodes if node.op_type == "LSTM"):
        found |= lstm.from_onnx(f"lstm.{layer}", *map(stored.pop, node.input[1:4]))
    products = (node for node in nodes if node.op_type == "MatMul")
    for name, node in zip(("linear.0", "linear.1", "classifier"), products, strict=True):
        found[f"{name}.weight"] = stored.pop(node.input[1]).T
    (sinc,) = (name for name, array in stored.items() if array.shape == _SINC_SHAPE)
    found["sincnet.conv1d.0.weight"] = stored.pop(sinc)
    return onnx_file.as_tensors(stored | found)
