"""Saying where two decoders part: in their rope tables, their caches or their weights."""

import re
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.coreml.step.results import LayerResult
from mlx_speech.coreml.step.signature import Signature
from mlx_speech.coreml.step.structure import Structure
from mlx_speech.coreml.step.tables import Tables
from mlx_speech.coreml.verdict import listing
from mlx_speech.layers import rotary
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.speaker import speaker_dim

StateNames = dict[tuple[int, str], str]
_TABLE_ROUNDING = 5e-3


def size_differences(
    decoder: RotaryDecoder, signature: Signature, structure: Structure | None
) -> list[str]:
    config = decoder.config
    pairs: dict[str, tuple[tuple[int, ...], tuple[int, ...]]] = {
        "vocabulary": ((signature.vocab_size or config.vocab_size,), (config.vocab_size,)),
        "head_dim": ((signature.head_dim,), (config.head_dim,)),
        "speaker size": (
            (signature.speaker_dim,),
            (speaker_dim(decoder) or signature.speaker_dim,),
        ),
    }
    if structure:
        found = structure.tensors
        pairs |= {
            "layers": ((structure.layers,), (config.layers,)),
            "hidden size": (found["norm.weight"].shape, (config.hidden_size,)),
            "MLP size": (found["layers.0.mlp.up_proj.bias"].shape, (config.intermediate_size,)),
        }
        for label, part, heads in (
            ("heads", "q", config.heads),
            ("KV heads", "k", config.kv_heads),
        ):
            rows = len(found[f"layers.0.self_attn.{part}_proj.bias"])
            pairs[label] = (rows // signature.head_dim,), (heads,)
    return [f"{name} {a[0]} against {b[0]}" for name, (a, b) in pairs.items() if a and a != b]


def table_fault(decoder: RotaryDecoder, tables: Tables) -> str | None:
    """What is wrong with the rope tables that ship with a package."""
    cos, sin = tables
    expected = np.stack(decoder.rope_tables(len(cos)))
    if np.abs(np.stack([cos, sin]) - expected).max() <= _TABLE_ROUNDING:
        return None
    rearranged = np.stack([rotary.half_split(cos), rotary.half_split(sin)])
    if np.abs(rearranged - expected).max() <= _TABLE_ROUNDING:
        return "The package's rope tables are interleaved; the model's rope is half-split."
    return (
        f"The package's rope tables have a base of about {float(f'{tables.base:.2g}'):g}; "
        f"the model's rope base is {decoder.config.rope_theta:g}."
    )


def states_by_name(signature: Signature) -> StateNames:
    """For a package whose graph cannot be read: `k_cache_3`, `layers_3_value` and the like."""
    names = {}
    for name in signature.function.states:
        kind, layer = re.search(r"(?:^|_)([kv])(?:ey|al|_|[\dC]|$)", name), re.search(r"\d+", name)
        if kind and layer:
            names[int(layer[0]), kind[1].upper()] = name
    return names


def cache_errors(
    ours: Any, theirs: Any, names: StateNames, layers: int, steps: int
) -> list[LayerResult]:
    """Empty if the package's states are not laid out as one (1, heads, slots, dim) cache each."""
    results = []
    for layer in range(layers):
        errors = []
        for kind in "KV":
            expected = ours.read_state(f"{kind.lower()}_cache_{layer}")
            found = theirs.read_state(names[layer, kind]) if (layer, kind) in names else None
            if found is None or np.squeeze(found).shape != np.squeeze(expected).shape:
                return []
            found, expected = found.reshape(expected.shape)[0, :, :steps], expected[0, :, :steps]
            size = np.linalg.norm(expected, axis=(0, 2)) + 1e-9
            error = np.linalg.norm(found - expected, axis=(0, 2)) / size
            errors.append(float(np.nan_to_num(error, nan=np.inf, posinf=np.inf).max()))
        results.append(LayerResult(layer=layer, key_error=errors[0], value_error=errors[1]))
    return results


def cache_fault(layers: list[LayerResult], tolerance: float) -> tuple[int, str] | None:
    """The first layer whose cache differs, and what that points to."""
    for result in layers:
        keys, values = result.key_error > tolerance, result.value_error > tolerance
        if keys and not values:
            cause = "K differs while its V agrees, which points to its key weights or to the rope"
            cause += " (a wrong base, or interleaved where it should be half-split)"
        elif values and not keys:
            cause = "V differs while its K agrees, which points to its value weights"
        elif keys:
            before = f"layer {result.layer - 1}" if result.layer else "the embedding"
            cause = f"K and V differ, so the fault lies in {before} or in this layer's first norm"
        else:
            continue
        return result.layer, f"Layer {result.layer} is the first whose cache differs: its {cause}."
    return None


def weight_fault(decoder: RotaryDecoder, structure: Structure) -> str | None:
    """Tensors that are further from the model's than the package's rounding explains."""
    errors = {}
    for name, tensor in parameters(decoder).items():
        if name in structure.tensors and tensor.shape == structure.tensors[name].shape:
            expected = np.array(tensor.astype(mx.float32))
            distance = np.linalg.norm(structure.tensors[name].astype(np.float32) - expected)
            errors[name] = distance / (np.linalg.norm(expected) + 1e-9)
    matrices = [error for name, error in errors.items() if name.endswith("proj.weight")]
    usual = float(np.median(matrices)) if matrices else 0.0
    if usual > 0.5:
        return "Most weights differ from the model's: this looks like another checkpoint."
    odd = [name for name, error in errors.items() if not error <= max(0.005, 4 * usual)]
    named = listing([f"{name} (by {errors[name]:.1%})" for name in odd])
    return f"Weights that differ from the model's: {named}." if odd else None
