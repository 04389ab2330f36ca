"""Putting a checkpoint's tensors into a network: check, cast and quantise, a few at a time."""

import weakref
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

import mlx.core as mx
import mlx.nn as nn
from mlx.utils import tree_flatten, tree_unflatten

from mlx_speech.assets.checkpoint import Tensors, reading
from mlx_speech.backend import ops
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError, OptionError

Network = TypeVar("Network", bound=nn.Module)
_GROUP_SIZE = 64
_BYTES_AT_ONCE = 2**24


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


def fill(
    network: Network,
    tensors: Tensors,
    precision: Precision,
    source: str,
    unused: Sequence[str] = (),
) -> Network:
    """Load `tensors` into `network`, emptying the dict so that no weight is held twice.

    A tensor that the network has no place for is an error, unless a glob in `unused` matches it.
    Modules that have `join_projections` get it called once their weights are in.
    """
    with reading(f"the weights of {source}"):
        if layouts := _quantised_layouts(network, tensors, precision, source):
            ops.quantize_layers(network, layouts)
    loaded: Tensors = {}
    for name, placeholder in parameters(network).items():
        if name in loaded:
            continue
        layer = name.removesuffix(".weight")
        if layer in layouts and f"{layer}.scales" not in tensors:
            group_size, bits = layouts[layer]
            shape = (placeholder.shape[0], placeholder.shape[1] * 32 // bits)
            packed = mx.quantize(_take(tensors, name, shape, precision, source), group_size, bits)
            loaded |= zip((name, f"{layer}.scales", f"{layer}.biases"), packed, strict=True)
            del packed
        else:
            loaded[name] = _take(tensors, name, placeholder.shape, precision, source)
    _refuse_strangers(tensors, unused, source)
    tensors.clear()
    network.update(tree_unflatten(list(loaded.items())))
    # Nothing has been read yet. What is joined goes straight into the whole, and leaves this dict.
    unjoined = weakref.WeakValueDictionary(loaded)
    loaded.clear()
    network.eval()
    for module in network.modules():
        if hasattr(module, "join_projections"):
            module.join_projections()
    network.update(tree_unflatten([(name, ops.arrange(each)) for name, each in unjoined.items()]))
    _read(parameters(network).values())
    mx.clear_cache()
    return network


def _read(tensors: Iterable[mx.array]) -> None:
    """Each group is read while the last is cast. All at once, they would all be held as stored."""
    last: list[mx.array] = []
    group: list[mx.array] = []
    for tensor in tensors:
        group.append(tensor)
        if sum(each.nbytes for each in group) >= _BYTES_AT_ONCE:
            mx.async_eval(group)
            mx.eval(last)
            last, group = group, []
    mx.eval(last, group)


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
            if width % groups or stored[name][0] % 32 or not 2 <= stored[name][1] <= 8:
                raise ValueError(f"{name} is not packed for {width} inputs")
        elif precision.bits and width % 32 == 0:
            wanted[name] = (32 if width % _GROUP_SIZE else _GROUP_SIZE), precision.bits
    if stored and precision.bits and precision.bits not in {bits for _, bits in stored.values()}:
        raise OptionError(f"{source} is already quantised. Leave out quantize.")
    return stored | wanted


def _refuse_strangers(names: Iterable[str], unused: Sequence[str], source: str) -> None:
    strangers = sorted(name for name in names if not any(fnmatchcase(name, p) for p in unused))
    if strangers:
        others = f" and {len(strangers) - 1} more" if strangers[1:] else ""
        raise ModelError(
            f"{source} has the tensor {strangers[0]}{others}, which its configuration has no use "
            "for. Take the weights and the configuration from the same model."
        )
