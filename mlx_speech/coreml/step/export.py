"""A rotary decoder as a stateful seven-input Core ML package."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np

from mlx_speech.core.files import atomic, writing
from mlx_speech.coreml.blocks import Builder, named, saved
from mlx_speech.coreml.package import models_in
from mlx_speech.coreml.step.tables import table_paths
from mlx_speech.layers.speaker import speaker_dim
from mlx_speech.layers.step import EMBEDDING, DecoderStep

_SMALLEST_SCALE = 2.0**-6


def write_package(step: DecoderStep, path: Path, *, int8: bool, rope_theta: float) -> None:
    package = _Builder(step, int8=int8).step()
    package.user_defined_metadata["rope_theta"] = str(rope_theta)
    for given in package._spec.description.input:
        if given.name == EMBEDDING:  # A caller that feeds only tokens gives seven inputs.
            given.type.isOptional, given.type.multiArrayType.floatDefaultValue = True, 0
    tables = step._decoder.rope_tables(step.context)
    with saved(package, path):
        _write_tables(path, [table.astype(np.float16) for table in tables])


def _write_tables(package: Path, tables: list[np.ndarray]) -> None:
    """Under the release's plain names, unless those hold the tables of another model."""
    plain, own = table_paths(package, own=False), table_paths(package, own=True)
    # Tables that were there before this package, or that have another beside them, are not its own.
    shared = not package.exists() or any(path != package for path in models_in(package.parent))
    contents = []
    for table in tables:
        np.save(buffer := io.BytesIO(), table)
        contents.append(buffer.getvalue())
    with writing(package):
        taken = any(
            p.exists() and p.read_bytes() != c for p, c in zip(plain, contents, strict=True)
        )
    for path, content in zip(
        own if own[0].exists() or (shared and taken) else plain, contents, strict=True
    ):
        with atomic(path) as scratch:
            scratch.write_bytes(content)


class _Builder(Builder):
    def __init__(self, step: DecoderStep, *, int8: bool) -> None:
        super().__init__(step._decoder, int8=int8)
        self._source, self._config = step, step._decoder.config

    def step(self) -> Any:
        from coremltools.converters.mil.mil import types

        mb, step = self.mb, self._source
        inputs = {
            name: mb.placeholder(shape, types.int32 if name == "input_ids" else types.fp16)
            for name, shape in step.input_shapes.items()
        }
        for name in step.state_names:
            inputs[name] = mb.state_tensor_placeholder(step.state_shape, types.fp16)
        return self.package(inputs, self._step)

    def _step(self, inputs: dict[str, Any]) -> Any:
        mb, config = self.mb, self._config
        embedding = self.matrix("embed_tokens.weight")
        x = mb.gather(x=embedding, indices=inputs["input_ids"], axis=0)
        if (vector := inputs.get(EMBEDDING)) is None and speaker_dim(self._source._decoder):
            weight, bias = (self.constant(f"speaker_proj.{each}") for each in ("weight", "bias"))
            vector = mb.linear(x=inputs["speaker_embedding"], weight=weight, bias=bias)
        if vector is not None:
            flag = inputs["is_speaker_step"]
            kept = mb.mul(x=x, y=mb.sub(x=np.float16(1), y=flag))
            x = mb.add(x=kept, y=mb.mul(x=vector, y=flag))
        for layer in range(config.layers):
            name = f"layers.{layer}"
            x = mb.add(
                x=x, y=self._attention(self._norm(x, f"{name}.input_layernorm"), layer, inputs)
            )
            normed = self._norm(x, f"{name}.post_attention_layernorm")
            gate, up = (self.linear(normed, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
            x = mb.add(x=x, y=self.linear(mb.mul(x=mb.silu(x=gate), y=up), f"{name}.mlp.down_proj"))
        head = embedding if config.tied else self.matrix("lm_head.weight")
        return mb.linear(x=self._norm(x, "norm"), weight=head, name="logits")

    def _attention(self, x: Any, layer: int, inputs: dict[str, Any]) -> Any:
        mb, config, name = self.mb, self._config, f"layers.{layer}.self_attn"
        # The query heads that share a key head sit on the query axis.
        shape = (1, config.kv_heads, -1, config.head_dim)
        q, k, v = (mb.reshape(x=self.linear(x, f"{name}.{p}_proj"), shape=shape) for p in "qkv")
        if config.normed:
            q, k = self._norm(q, f"{name}.q_norm"), self._norm(k, f"{name}.k_norm")
        keys = self._cached(self._rotated(k, inputs), inputs[f"k_cache_{layer}"], inputs)
        values = self._cached(v, inputs[f"v_cache_{layer}"], inputs)
        queries = mb.mul(x=self._rotated(q, inputs), y=np.float16(config.head_dim**-0.5))
        scores = mb.add(x=mb.matmul(x=queries, y=keys, transpose_y=True), y=inputs["causal_mask"])
        mixed = mb.matmul(x=mb.softmax(x=scores, axis=-1), y=values)
        return self.linear(mb.reshape(x=mixed, shape=(1, 1, -1)), f"{name}.o_proj")

    def _rotated(self, x: Any, inputs: dict[str, Any]) -> Any:
        mb = self.mb
        first, second = mb.split(x=x, num_splits=2, axis=-1)
        turned = mb.concat(values=[mb.mul(x=second, y=np.float16(-1)), first], axis=-1)
        return mb.add(x=mb.mul(x=x, y=inputs["cos"]), y=mb.mul(x=turned, y=inputs["sin"]))

    def _cached(self, new: Any, state: Any, inputs: dict[str, Any]) -> Any:
        mb, mask = self.mb, inputs["update_mask"]
        kept = mb.mul(x=mb.read_state(input=state), y=mb.sub(x=np.float16(1), y=mask))
        return mb.coreml_update_state(state=state, value=mb.add(x=kept, y=mb.mul(x=new, y=mask)))

    def _norm(self, x: Any, name: str) -> Any:
        """RMS norm of x over its largest magnitude: real residuals overflow float16 if squared."""
        mb = self.mb
        peak = mb.reduce_max(x=mb.abs(x=x), axes=[-1], keep_dims=True)
        scale = mb.maximum(x=peak, y=np.float16(_SMALLEST_SCALE))
        x = mb.real_div(x=x, y=scale)
        # Epsilon enters by its root, since it is itself subnormal in float16.
        floor = mb.real_div(x=np.float16(math.sqrt(self._config.norm_eps)), y=scale)
        mean = mb.reduce_mean(x=mb.mul(x=x, y=x, name=named(name)), axes=[-1], keep_dims=True)
        gain = mb.rsqrt(x=mb.add(x=mean, y=mb.mul(x=floor, y=floor)), epsilon=np.float16(0))
        return mb.mul(x=mb.mul(x=x, y=gain), y=self.constant(f"{name}.weight"))
