"""A bidirectional LSTM, with its recurrence compiled in blocks of steps."""

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.backend import ops

STEPS_PER_GRAPH = 19  # It divides the voice detector's frames, so that one trace serves.


class BidirectionalLSTM(nn.Module):
    """Both directions step together. Gates are in ONNX's order: input, output, forget, cell."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.input_weight = mx.zeros((2, inputs, 4 * hidden))
        self.state_weight = mx.zeros((2, hidden, 4 * hidden))
        self.bias = mx.zeros((2, 1, 4 * hidden))

    def __call__(self, x: mx.array) -> mx.array:
        """(frames, rows, inputs) to (frames, rows, 2 * hidden)."""
        frames, rows, _ = x.shape
        output = cell = mx.zeros((2, rows, self.state_weight.shape[1]), x.dtype)
        both, blocks = mx.stack([x, x[::-1]]), []
        for block in mx.split(both, list(range(STEPS_PER_GRAPH, frames, STEPS_PER_GRAPH)), 1):
            gates = mx.addmm(self.bias, block.flatten(1, 2), self.input_weight)
            outputs, output, cell = _steps(gates, output, cell, self.state_weight)
            blocks.append(outputs)
        forward, backward = mx.unflatten(mx.concatenate(blocks, axis=1), 1, (frames, rows))
        return mx.concatenate([forward, backward[::-1]], axis=-1)


def _recur(
    gates: mx.array, output: mx.array, cell: mx.array, weight: mx.array
) -> tuple[mx.array, mx.array, mx.array]:
    """gates: (2, steps * rows, 4 * hidden), the inputs' share. Returns outputs, and the state."""
    outputs = []
    for step in mx.split(gates, gates.shape[1] // output.shape[1], axis=1):
        # tanh(x) is 2 sigmoid(2 x) - 1. The cell gate's weights were doubled for that.
        # Split first, the gates fuse into the two updates and are no kernel of their own.
        enter, leave, keep, new = map(ops.sigmoid, mx.split(mx.addmm(step, output, weight), 4, -1))
        cell = keep * cell + enter * (2 * new - 1)
        output = leave * (2 * ops.sigmoid(2 * cell) - 1)
        outputs.append(output)
    return mx.concatenate(outputs, axis=1), output, cell


_steps = mx.compile(_recur)


def from_onnx(
    name: str, inputs: np.ndarray, state: np.ndarray, biases: np.ndarray
) -> dict[str, np.ndarray]:
    """The tensors of the layer `name`, from the W, R and B of ONNX's operation."""
    doubled_cell = np.repeat(np.array([1, 1, 1, 2], np.float32), state.shape[-1])
    return {
        f"{name}.input_weight": inputs.swapaxes(1, 2) * doubled_cell,
        f"{name}.state_weight": state.swapaxes(1, 2) * doubled_cell,
        f"{name}.bias": biases.reshape(2, 2, -1).sum(1, keepdims=True) * doubled_cell,
    }


def for_core_ml(name: str, layer: BidirectionalLSTM) -> dict[str, mx.array]:
    """Each direction's tensors as Core ML has them, in the order input, forget, output, cell."""
    tensors = {}
    for key, both in layer.parameters().items():
        enter, leave, keep, new = mx.split(both, 4, axis=-1)
        forward, backward = mx.concatenate([enter, keep, leave, new / 2], axis=-1)
        tensors[f"{name}.{key}"] = forward.T.squeeze()
        tensors[f"{name}.{key}_back"] = backward.T.squeeze()
    return tensors
