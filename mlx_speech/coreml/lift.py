"""A package's weights, read into the MLX decoder."""

import logging
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.graph import Graph
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.structure import Structure
from mlx_speech.layers import rotary
from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder, biased_projections
from mlx_speech.layers.step import DecoderStep

logger = logging.getLogger(__name__)

_PLAPRE_ROPE_BASE = 100_000.0
_CHECKED_STEPS = 3


def lift_step(
    path: Path, precision: Precision, rope_theta: float | None, *, verify: bool = False
) -> DecoderStep:
    package = Package(path)
    graph = Graph(package, half=False)
    decoder = _decoder(Structure(graph), package, precision)
    if rope_theta:
        decoder.with_rope_base(rope_theta)
    elif tables := package.rope_tables():
        cos, sin = map(rotary.half_split, tables)
        decoder.use_tables(cos, sin)
    elif "rope_theta" not in package.metadata:
        logger.info("No rope tables lie beside %s, so Plapre's rope base is assumed.", path)
    step = DecoderStep(decoder, package.signature.context)
    if verify:
        _verify(step, graph)
    return step


def _decoder(structure: Structure, package: Package, precision: Precision) -> RotaryDecoder:
    found, head_dim = structure.tensors, package.signature.head_dim
    vocab_size, hidden_size = found["embed_tokens.weight"].shape
    config = DecoderConfig(
        vocab_size=vocab_size,
        hidden_size=hidden_size,
        intermediate_size=len(found["layers.0.mlp.up_proj.weight"]),
        layers=structure.layers,
        heads=len(found["layers.0.self_attn.q_proj.weight"]) // head_dim,
        kv_heads=len(found["layers.0.self_attn.k_proj.weight"]) // head_dim,
        head_dim=head_dim,
        norm_eps=structure.norm_epsilon(),
        rope_theta=float(package.metadata.get("rope_theta", _PLAPRE_ROPE_BASE)),
        biased=biased_projections([name for name, tensor in found.items() if tensor.any()]),
        tied="lm_head.weight" not in found,
        speaker_dim=package.signature.speaker_dim if "speaker_proj.weight" in found else None,
    )
    tensors = {name: mx.array(np.ascontiguousarray(tensor)) for name, tensor in found.items()}
    # A converter gives every product a bias; those that are all zeros are not in `config.biased`.
    zeros = [name for name, tensor in found.items() if name.endswith(".bias") and not tensor.any()]
    return weights.fill(RotaryDecoder(config), tensors, precision, str(package.path), zeros)


def _verify(step: DecoderStep, graph: Graph) -> None:
    decoder, random = step._decoder, np.random.default_rng(0)
    exact = decoder.dtype == mx.float32 and "scales" not in decoder.embed_tokens
    ours, theirs = step.make_state(), graph.make_state()
    for position in range(min(_CHECKED_STEPS, graph.package.signature.context)):
        speaks = position == 0 and decoder.config.speaker_dim
        speaker = random.standard_normal(decoder.config.speaker_dim) if speaks else None
        token = int(random.integers(decoder.config.vocab_size))
        inputs = step.make_inputs(position, token, speaker=speaker)
        expected = graph.predict(inputs, theirs)["logits"].ravel()
        error = np.abs(step.predict(inputs, ours)["logits"].ravel() - expected).max()
        if not error <= (0.01 if exact else 0.1) * np.abs(expected).max():
            raise ModelError(
                f"The weights lifted from {graph.package.path} do not reproduce its graph: logits "
                f"differ by {error:.3g} at step {position}. Run `mlx-speech compare` to see where."
            )
