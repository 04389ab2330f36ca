"""The maker's tensors, with each batch norm folded into the layer before it where there is one."""

import re

import mlx.core as mx

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import Checkpoint, Tensors, read_tensors, reading
from mlx_speech.backend.device import Precision
from mlx_speech.models.campplus.network import CamPlusPlus

FILES = ("campplus_cn_common.bin", "campplus_cn_en_common.pt", "campplus_voxceleb.bin")
_EPSILON = 1e-5
_LAYER_BEFORE = {
    r"\.bn(\d)$": r".conv\1",
    r"\.shortcut\.1$": ".shortcut.0",
    r"\.nonlinear2\.batchnorm$": ".linear1",
    r"\.(tdnn|dense)\.nonlinear\.batchnorm$": r".\1.linear",
}
_NAMES = {
    "xvector.": "",
    ".batchnorm": "",
    "shortcut.0": "shortcut",
    "tdnn.linear": "tdnn",
    "dense.linear": "dense",
    "cam_layer.linear_local.weight": "local",
    "cam_layer.linear": "gate",
    **{f"block{n + 1}.": f"blocks.{n}." for n in range(3)},
    **{f"transit{n + 1}.": f"blocks.{n}." for n in range(3)},
    **{f"tdnnd{n + 1}.": f"layers.{n}." for n in range(24)},
}


def load_network(checkpoint: Checkpoint) -> CamPlusPlus:
    with reading(f"{checkpoint.name} as CAM++"):
        if checkpoint.converted:
            tensors = checkpoint.tensors()
        else:
            tensors = _adapted(read_tensors(checkpoint.file or checkpoint.require(*FILES)))
        network = CamPlusPlus(len(tensors["dense.bias"]))
    return weights.fill(network, tensors, Precision(mx.float32), checkpoint.name)


def _adapted(tensors: Tensors) -> Tensors:
    tensors = weights.channels_last(tensors)
    for name, tensor in tensors.items():
        if tensor.ndim > 2 and set(tensor.shape[1:-1]) == {1}:
            tensors[name] = tensor.flatten(1)
    for norm in [name.removesuffix(".running_var") for name in tensors if "running_var" in name]:
        _fold(tensors, norm)
    return weights.rename(tensors, _NAMES)


def _fold(tensors: Tensors, norm: str) -> None:
    tensors.pop(f"{norm}.num_batches_tracked", None)
    variance = tensors.pop(f"{norm}.running_var").astype(mx.float32)
    scale = tensors.pop(f"{norm}.weight", 1) * mx.rsqrt(variance + _EPSILON)
    shift = tensors.pop(f"{norm}.bias", 0) - scale * tensors.pop(f"{norm}.running_mean")
    for ending, replacement in _LAYER_BEFORE.items():
        if (layer := re.sub(ending, replacement, norm)) != norm:
            tensors[f"{layer}.weight"] = (tensors[f"{layer}.weight"].T * scale).T
            tensors[f"{layer}.bias"] = shift
            return
    tensors[f"{norm}.scale"], tensors[f"{norm}.shift"] = scale, shift
