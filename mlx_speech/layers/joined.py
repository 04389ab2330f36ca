"""Linear layers that take the same input, run as one product."""

import copy
from collections.abc import Sequence

import mlx.core as mx
import mlx.nn as nn

from mlx_speech.backend import ops


class Joined(nn.Module):
    """Holds the layers' weights side by side. The layers keep views of them, for saving."""

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        layouts = {
            (type(each), each.weight.shape[1], each.get("scales", each.weight).shape[1])
            for each in layers
        }
        # A checkpoint can quantise each layer in its own way.
        self.products = [_side_by_side(layers)] if len(layouts) == 1 else list(layers)

    def __call__(self, x: mx.array) -> mx.array:
        """(..., inputs) to (..., the layers' outputs in order)."""
        outputs = [product(x) for product in self.products]
        return mx.concatenate(outputs, axis=-1) if outputs[1:] else outputs[0]


def _side_by_side(layers: Sequence[nn.Module]) -> nn.Module:
    whole = copy.copy(layers[0])
    for name in {name for layer in layers for name in layer}:
        like = next(layer[name] for layer in layers if name in layer)
        # Only a bias can be missing.
        parts = [each.get(name, mx.zeros(len(each.weight), like.dtype)) for each in layers]
        whole[name] = mx.concatenate(parts)
        if name == "weight":
            whole[name] = ops.arrange(whole[name])
        first = 0
        for layer, part in zip(layers, parts, strict=True):
            if name in layer:
                layer[name] = whole[name][first : first + len(part)]
            first += len(part)
    mx.eval(whole, layers)
    return whole
