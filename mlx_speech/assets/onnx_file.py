"""An ONNX file's operations and weights. The graph is read, never run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import Tensors


def read_graph(path: Path) -> tuple[Sequence[Any], dict[str, np.ndarray]]:
    """The nodes in order, and the floating-point tensors by name."""
    import onnx

    graph = onnx.load_model_from_string(path.read_bytes()).graph
    if any(tensor.external_data for tensor in graph.initializer):
        raise ValueError("it names other files")
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return graph.node, {name: array for name, array in stored.items() if array.dtype.kind == "f"}


def as_tensors(arrays: Mapping[str, np.ndarray]) -> Tensors:
    return {name: mx.array(np.ascontiguousarray(array)) for name, array in arrays.items()}
