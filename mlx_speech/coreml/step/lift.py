"""A package's weights, read into the MLX decoder."""

import logging
from pathlib import Path

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.backend.device import Precision
from mlx_speech.core.errors import ModelError
from mlx_speech.coreml.mil.graph import Graph
from mlx_speech.coreml.package import Package
from mlx_speech.coreml.step.signature import Signature
from mlx_speech.coreml.step.structure import Structure
from mlx_speech.coreml.step.tables import find_tables, recorded_base
from mlx_speech.layers import rotary
from mlx_speech.layers.decoder import DecoderConfig, RotaryDecoder, biased_projections
from mlx_speech.layers.speaker import decoder_for, speaker_dim
from mlx_speech.layers.step import EMBEDDING, DecoderStep

logger = logging.getLogger(__name__)

_CHECKED_STEPS = 3


def lift_step(
    path: Path, precision: Precision, rope_theta: float | None, assumed_base: float, *, verify: bool
) -> DecoderStep:
    """assumed_base: the rope base of a step that neither records one nor has tables beside it."""
    package = Package(path)
    signature, base = Signature.find(package), recorded_base(package)
    graph = Graph(signature.function, str(path), half=False)
    decoder = _decoder(Structure(graph), signature, base or assumed_base, precision, str(path))
    sizes = signature.head_dim, signature.context
    tables, notes = (None, []) if rope_theta else find_tables(package, *sizes)
    if rope_theta:
        decoder.with_rope_base(rope_theta)
    elif tables:
        decoder.use_tables(rotary.half_split(tables.cos), rotary.half_split(tables.sin))
    elif not base:
        assumed = f"A rope base of {assumed_base:g} is assumed for {path}."
        logger.log(logging.WARNING if notes else logging.INFO, " ".join([*notes, assumed]))
    step = DecoderStep(decoder, signature.context, hears=EMBEDDING in signature.shapes)
    if verify:
        _verify(step, graph)
    return step


def _decoder(
    structure: Structure, signature: Signature, base: float, precision: Precision, name: str
) -> RotaryDecoder:
    found, head_dim = structure.tensors, signature.head_dim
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
        rope_theta=base,
        biased=biased_projections([key for key, tensor in found.items() if tensor.any()]),
        normed="layers.0.self_attn.q_norm.weight" in found,
        tied="lm_head.weight" not in found,
    )
    tensors = {key: mx.array(np.array(tensor, order="C")) for key, tensor in found.items()}
    # A converter gives every product a bias; those that are all zeros are not in `config.biased`.
    zeros = [key for key, tensor in found.items() if key.endswith(".bias") and not tensor.any()]
    return weights.fill(decoder_for(config, tensors), tensors, precision, name, zeros)


def _verify(step: DecoderStep, graph: Graph) -> None:
    decoder, random = step._decoder, np.random.default_rng(0)
    exact = decoder.dtype == mx.float32 and "scales" not in decoder.embed_tokens
    ours, theirs = step.make_state(), graph.make_state()
    for position in range(min(_CHECKED_STEPS, step.context)):
        size = None if position else speaker_dim(decoder)
        speaker = random.standard_normal(size) if size else None
        token = int(random.integers(decoder.config.vocab_size))
        inputs = step.make_inputs(position, token, speaker=speaker)
        expected = graph.predict(inputs, theirs)["logits"].ravel()
        error = np.abs(step.predict(inputs, ours)["logits"].ravel() - expected).max()
        if not error <= (0.01 if exact else 0.1) * np.abs(expected).max():
            raise ModelError(
                f"The weights lifted from {graph.label} do not reproduce its graph: logits "
                f"differ by {error:.3g} at step {position}. Run `mlx-speech compare` to see where."
            )
