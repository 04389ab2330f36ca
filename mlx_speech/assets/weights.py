"""Putting a checkpoint's tensors into a network: check, cast and quantise, one at a time."""

from collections.abc import Mapping
from typing import TypeVar

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_unflatten

from mlx_speech.assets.checkpoint import Tensors
from mlx_speech.errors import ModelError, OptionError
from mlx_speech.runtime import cpu
from mlx_speech.runtime.device import Precision

Network = TypeVar("Network", bound=nn.Module)
_GROUP_SIZE = 64


def parameters(network: nn.Module) -> Tensors:
    return dict(tree_flatten(network.parameters()))


def rename(tensors: Tensors, replacements: Mapping[str, str]) -> Tensors:
    """Apply the replacements, in order, to every name."""
    renamed = {}
    for name, tensor in tensors.items():
        for old, new in replacements.items():
            name = name.replace(old, new)
        renamed[name] = tensor
    return renamed


def channels_last(tensors: Tensors, transposed: tuple[str, ...] = ()) -> Tensors:
    """Move the input channels of PyTorch's convolution kernels to the end, where MLX has them.

    `transposed` has the prefixes of transposed convolutions, whose input channels come first.
    """
    return {
        name: mx.moveaxis(tensor, 0 if name.startswith(transposed) else 1, -1)
        if tensor.ndim > 2
        else tensor
        for name, tensor in tensors.items()
    }


def fill(network: Network, tensors: Tensors, precision: Precision, source: str) -> Network:
    """Load `tensors` into `network`, emptying the dict so that no weight is held twice."""
    layouts = _quantised_layouts(network, tensors, precision, source)
    _swap_in_quantised_layers(network, layouts)
    loaded: Tensors = {}
    for name, placeholder in parameters(network).items():
        if name in loaded:
            continue
        layer = name.removesuffix(".weight")
        if layer in layouts and f"{layer}.scales" not in tensors:
            group_size, bits = layouts[layer]
            shape = (placeholder.shape[0], placeholder.shape[1] * 32 // bits)
            packed = mx.quantize(_take(tensors, name, shape, precision, source), group_size, bits)
            parts = dict(zip((name, f"{layer}.scales", f"{layer}.biases"), packed, strict=True))
        else:
            tensor = _take(tensors, name, placeholder.shape, precision, source)
            parts = {name: cpu.arrange(mx.contiguous(tensor))}
            del tensor
        mx.eval(parts)
        loaded |= parts
    tensors.clear()
    network.update(tree_unflatten(list(loaded.items())))
    network.eval()
    mx.clear_cache()
    return network


def _take(
    tensors: Tensors, name: str, shape: tuple[int, ...], precision: Precision, source: str
) -> mx.array:
    if name not in tensors:
        raise ModelError(f"{source} has no tensor {name}. Check that it is the model you meant.")
    tensor = tensors.pop(name)
    if tensor.shape != shape:
        raise ModelError(
            f"{source}: {name} has shape {tensor.shape}, but its configuration implies {shape}. "
            "Take the weights and the configuration from the same model."
        )
    floating = mx.issubdtype(tensor.dtype, mx.floating)
    return tensor.astype(precision.dtype) if floating and precision.dtype else tensor


def _quantised_layouts(
    network: nn.Module, tensors: Tensors, precision: Precision, source: str
) -> dict[str, tuple[int, int]]:
    """(group size, bits) for each layer that is stored quantised or is to become so."""
    stored, wanted = {}, {}
    for name, layer in network.named_modules():
        if not isinstance(layer, nn.Linear | nn.Embedding):
            continue
        width = layer.weight.shape[1]
        if f"{name}.scales" in tensors and f"{name}.weight" in tensors:
            groups, words = tensors[f"{name}.scales"].shape[1], tensors[f"{name}.weight"].shape[1]
            stored[name] = width // groups, words * 32 // width
        elif precision.bits and width % 32 == 0:
            wanted[name] = (32 if width % _GROUP_SIZE else _GROUP_SIZE), precision.bits
    if stored and precision.bits and precision.bits not in {bits for _, bits in stored.values()}:
        raise OptionError(f"{source} is already quantised. Leave out quantize.")
    return stored | wanted


def _swap_in_quantised_layers(network: nn.Module, layouts: dict[str, tuple[int, int]]) -> None:
    swaps = []
    for name, layer in network.named_modules():
        if name in layouts:
            linear = cpu.QuantizedLinear if cpu.active() else nn.QuantizedLinear
            if isinstance(layer, nn.Linear):
                swaps.append((name, linear.from_linear(layer, *layouts[name])))
            else:
                swaps.append((name, nn.QuantizedEmbedding.from_embedding(layer, *layouts[name])))
    if swaps:
        network.update_modules(tree_unflatten(swaps))
