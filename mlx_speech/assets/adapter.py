"""A LoRA in PEFT's layout, merged into the weights as they load."""

import math
import re
from collections.abc import Mapping
from typing import Any

import mlx.core as mx

from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError

CONFIG = "adapter_config.json"
WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
# Each library wraps the same modules in its own.
_WRAPPERS = re.compile(r"^(?:base_model\.|thinker\.|model\.|language_model\.)*")
_PLAIN = {"peft_type": "LORA", "use_dora": False, "fan_in_fan_out": False, "lora_bias": False}
_PLAIN |= dict.fromkeys(("layer_replication", "alora_invocation_tokens", "use_qalora"), False)


def merged(
    tensors: dict[str, mx.array], adapter: dict[str, mx.array], config: Mapping[str, Any], name: str
) -> dict[str, mx.array]:
    """Still lazy. Every tensor of the adapter must have a place."""
    for key, plain in _PLAIN.items():
        if (config.get(key) or False) != plain:
            raise ModelError(f"{name} has {key} {config.get(key)!r:.40}. Merge it with PEFT first.")
    if str(config.get("init_lora_weights")).startswith(("pissa", "olora", "loftq", "corda")):
        raise ModelError(f"{name} was trained on changed weights. Merge it with PEFT first.")
    places = {_WRAPPERS.sub("", each): each for each in tensors}
    for key in sorted(adapter, key=lambda each: ".lora_" in each):
        module, is_low_rank, _ = key.partition(".lora_A.")
        if ".lora_B." in key and key.replace(".lora_B.", ".lora_A.") in adapter:
            continue
        wanted = _WRAPPERS.sub(
            "", f"{module}.weight" if is_low_rank else key.replace(".base_layer", "")
        )
        if wanted not in places:
            raise ModelError(f"The model has no {wanted} for {name} to adapt. Give its own base.")
        old, new = tensors[places[wanted]], adapter[key]
        if not mx.issubdtype(old.dtype, mx.floating):
            raise ModelError(
                f"{name} cannot adapt quantised weights. Give the original, and quantize."
            )
        if is_low_rank:
            up = adapter[key.replace(".lora_A.", ".lora_B.")].astype(mx.float32)
            change = up.flatten(1) @ new.astype(mx.float32).flatten(1)
            new = _scale(module, len(new), config) * change.reshape(len(up), *new.shape[1:])
        if new.shape != old.shape:
            raise ModelError(f"{wanted} has another shape in {name}. Give the adapter's own base.")
        tensors[places[wanted]] = old + new if is_low_rank else new
    return tensors


def _scale(module: str, rank: int, config: Mapping[str, Any]) -> float:
    patterns = (config.get("alpha_pattern") or {}).items()
    own = (
        alpha for each, alpha in patterns if re.fullmatch(rf"(.*\.)?({each.lstrip('^')})", module)
    )
    alpha = sizes.number("lora_alpha", next(own, config["lora_alpha"]), 0, 1e6)
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)
