"""A rotary decoder as a stateful seven-input Core ML package, built without PyTorch."""

import contextlib
import io
import math
import shutil
import warnings
from pathlib import Path
from typing import Any

import mlx.core as mx
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.core.files import atomic, writing
from mlx_speech.coreml.package import coremltools, models_in
from mlx_speech.coreml.step.tables import table_paths
from mlx_speech.layers.decoder import RotaryDecoder
from mlx_speech.layers.speaker import speaker_dim
from mlx_speech.layers.step import DEFAULT_SPEAKER_DIM, input_shapes

_SMALLEST_SCALE = 2.0**-6


def write_package(
    decoder: RotaryDecoder, path: Path, context: int, *, int8: bool, rope_theta: float
) -> None:
    ct = coremltools()
    program = _Builder(decoder, context, int8=int8).program()
    # The converter draws progress bars on standard error.
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        package = ct.convert(
            program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True
        )
    package.user_defined_metadata["rope_theta"] = str(rope_theta)
    with atomic(path) as scratch:
        package.save(str(scratch))
        _write_tables(path, [table.astype(np.float16) for table in decoder.rope_tables(context)])
        shutil.rmtree(path, ignore_errors=True)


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


class _Builder:
    def __init__(self, decoder: RotaryDecoder, context: int, *, int8: bool) -> None:
        from coremltools.converters.mil import Builder

        self._mb, self._config, self._context, self._int8 = Builder, decoder.config, context, int8
        self._tensors, self._speaker_dim = parameters(decoder), speaker_dim(decoder)

    def program(self) -> Any:
        from coremltools.converters.mil.mil import Function, Program, types

        mb, config = self._mb, self._config
        voice_dim = self._speaker_dim or DEFAULT_SPEAKER_DIM
        inputs = {
            name: mb.placeholder(shape, types.int32 if name == "input_ids" else types.fp16)
            for name, shape in input_shapes(self._context, config.head_dim, voice_dim).items()
        }
        cache = (1, config.kv_heads, self._context, config.head_dim)
        for layer in range(config.layers):
            for kind in "kv":
                inputs[f"{kind}_cache_{layer}"] = mb.state_tensor_placeholder(cache, types.fp16)
        with Function(inputs, opset_version=coremltools().target.iOS18) as function:
            function.set_outputs([self._step(function.inputs)])
        program = Program()
        program.add_function("main", function)
        return program

    def _step(self, inputs: dict[str, Any]) -> Any:
        mb, config = self._mb, self._config
        embedding = self._matrix("embed_tokens.weight")
        x = mb.gather(x=embedding, indices=inputs["input_ids"], axis=0)
        if self._speaker_dim:
            flag = inputs["is_speaker_step"]
            weight, bias = (
                self._constant("speaker_proj.weight"),
                self._constant("speaker_proj.bias"),
            )
            voice = mb.mul(
                x=mb.linear(x=inputs["speaker_embedding"], weight=weight, bias=bias), y=flag
            )
            x = mb.add(x=mb.mul(x=x, y=mb.sub(x=np.float16(1), y=flag)), y=voice)
        for layer in range(config.layers):
            name = f"layers.{layer}"
            x = mb.add(
                x=x, y=self._attention(self._norm(x, f"{name}.input_layernorm"), layer, inputs)
            )
            normed = self._norm(x, f"{name}.post_attention_layernorm")
            gate, up = (self._linear(normed, f"{name}.mlp.{part}_proj") for part in ("gate", "up"))
            x = mb.add(
                x=x, y=self._linear(mb.mul(x=mb.silu(x=gate), y=up), f"{name}.mlp.down_proj")
            )
        head = embedding if config.tied else self._matrix("lm_head.weight")
        return mb.linear(x=self._norm(x, "norm"), weight=head, name="logits")

    def _attention(self, x: Any, layer: int, inputs: dict[str, Any]) -> Any:
        mb, config, name = self._mb, self._config, f"layers.{layer}.self_attn"
        # The query heads that share a key head sit on the query axis.
        shape = (1, config.kv_heads, -1, config.head_dim)
        q, k, v = (mb.reshape(x=self._linear(x, f"{name}.{p}_proj"), shape=shape) for p in "qkv")
        keys = self._cached(self._rotated(k, inputs), inputs[f"k_cache_{layer}"], inputs)
        values = self._cached(v, inputs[f"v_cache_{layer}"], inputs)
        queries = mb.mul(x=self._rotated(q, inputs), y=np.float16(config.head_dim**-0.5))
        scores = mb.add(x=mb.matmul(x=queries, y=keys, transpose_y=True), y=inputs["causal_mask"])
        mixed = mb.matmul(x=mb.softmax(x=scores, axis=-1), y=values)
        return self._linear(mb.reshape(x=mixed, shape=(1, 1, -1)), f"{name}.o_proj")

    def _rotated(self, x: Any, inputs: dict[str, Any]) -> Any:
        mb = self._mb
        first, second = mb.split(x=x, num_splits=2, axis=-1)
        turned = mb.concat(values=[mb.mul(x=second, y=np.float16(-1)), first], axis=-1)
        return mb.add(x=mb.mul(x=x, y=inputs["cos"]), y=mb.mul(x=turned, y=inputs["sin"]))

    def _cached(self, new: Any, state: Any, inputs: dict[str, Any]) -> Any:
        mb, mask = self._mb, inputs["update_mask"]
        kept = mb.mul(x=mb.read_state(input=state), y=mb.sub(x=np.float16(1), y=mask))
        return mb.coreml_update_state(state=state, value=mb.add(x=kept, y=mb.mul(x=new, y=mask)))

    def _norm(self, x: Any, name: str) -> Any:
        """RMS norm of x over its largest magnitude: real residuals overflow float16 if squared."""
        mb = self._mb
        peak = mb.reduce_max(x=mb.abs(x=x), axes=[-1], keep_dims=True)
        scale = mb.maximum(x=peak, y=np.float16(_SMALLEST_SCALE))
        x = mb.real_div(x=x, y=scale)
        # Epsilon enters by its root, since it is itself subnormal in float16.
        floor = mb.real_div(x=np.float16(math.sqrt(self._config.norm_eps)), y=scale)
        mean = mb.reduce_mean(x=mb.mul(x=x, y=x, name=_named(name)), axes=[-1], keep_dims=True)
        gain = mb.rsqrt(x=mb.add(x=mean, y=mb.mul(x=floor, y=floor)), epsilon=np.float16(0))
        return mb.mul(x=mb.mul(x=x, y=gain), y=self._constant(f"{name}.weight"))

    def _linear(self, x: Any, name: str) -> Any:
        bias = {"bias": self._constant(f"{name}.bias")} if f"{name}.bias" in self._tensors else {}
        return self._mb.linear(
            x=x, weight=self._matrix(f"{name}.weight"), name=_named(name), **bias
        )

    def _constant(self, name: str) -> Any:
        value = np.array(self._tensors[name].astype(mx.float16), order="C")
        return self._mb.const(val=value, name=_named(name))

    def _matrix(self, name: str) -> Any:
        if not self._int8:
            return self._constant(name)
        weight = np.array(self._tensors[name], order="C")
        scale = np.maximum(np.abs(weight).max(axis=1, keepdims=True) / 127, 1e-7).astype(np.float16)
        data = np.clip(np.rint(weight / scale), -127, 127).astype(np.int8)
        return self._mb.constexpr_blockwise_shift_scale(data=data, scale=scale, name=_named(name))


def _named(name: str) -> str:
    return name.replace(".", "_")
