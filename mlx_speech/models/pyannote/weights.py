"""The segmentation model's tensors, out of its ONNX graph. The graph is read, never run."""

from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, reading
from mlx_speech.backend.device import Precision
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
    import onnx

    graph = onnx.load_model_from_string(path.read_bytes()).graph
    if any(tensor.external_data for tensor in graph.initializer):
        raise ValueError("it names other files")
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    stored = {name: array for name, array in stored.items() if array.dtype.kind == "f"}
    found = {}
    for layer, node in enumerate(node for node in graph.node if node.op_type == "LSTM"):
        inputs, state, biases = (stored.pop(name) for name in node.input[1:4])
        doubled_cell = np.repeat(np.array([1, 1, 1, 2], np.float32), state.shape[-1])
        found[f"lstm.{layer}.input_weight"] = inputs.swapaxes(1, 2) * doubled_cell
        found[f"lstm.{layer}.state_weight"] = state.swapaxes(1, 2) * doubled_cell
        found[f"lstm.{layer}.bias"] = biases.reshape(2, 2, -1).sum(1, keepdims=True) * doubled_cell
    products = (node for node in graph.node if node.op_type == "MatMul")
    for name, node in zip(("linear.0", "linear.1", "classifier"), products, strict=True):
        found[f"{name}.weight"] = stored.pop(node.input[1]).T
    (sinc,) = (name for name, array in stored.items() if array.shape == _SINC_SHAPE)
    found["sincnet.conv1d.0.weight"] = stored.pop(sinc)
    return {name: mx.array(np.ascontiguousarray(array)) for name, array in (stored | found).items()}
