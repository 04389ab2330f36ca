"""An ONNX file's operations and weights. The graph is read, never run."""

import functools
import importlib.util
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.checkpoint import Tensors

_FLOATS = {1: "<f4", 10: "<f2", 11: "<f8"}


def read_graph(path: Path) -> tuple[Sequence[Any], dict[str, np.ndarray]]:
    """The nodes in order, and the floating-point tensors by name."""
    graph = _schema().ModelProto.FromString(path.read_bytes()).graph
    if any(tensor.external_data for tensor in graph.initializer):
        raise ValueError("it names other files")
    floats = (tensor for tensor in graph.initializer if tensor.data_type in _FLOATS)
    return graph.node, {tensor.name: _array(tensor) for tensor in floats}


@functools.cache
def _schema() -> Any:
    """The messages alone: importing the `onnx` package takes a second."""
    package = importlib.util.find_spec("onnx")
    assert package and package.origin
    file = Path(package.origin).with_name("onnx_ml_pb2.py")
    spec = importlib.util.spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _array(tensor: Any) -> np.ndarray:
    dtype = _FLOATS[tensor.data_type]
    halves = np.array(tensor.int32_data, "<u2").tobytes()
    listed = np.array(tensor.float_data or tensor.double_data, dtype).tobytes()
    return np.frombuffer(tensor.raw_data or listed or halves, dtype).reshape(tuple(tensor.dims))


def as_tensors(arrays: Mapping[str, np.ndarray]) -> Tensors:
    return {name: mx.array(np.ascontiguousarray(array)) for name, array in arrays.items()}
