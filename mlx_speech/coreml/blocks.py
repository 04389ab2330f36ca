"""Writing a network's layers as a Core ML package, with no PyTorch."""

import contextlib
import io
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np

from mlx_speech.assets.weights import parameters
from mlx_speech.core.files import atomic
from mlx_speech.coreml.package import coremltools
from mlx_speech.models.parts import Part


class Builder:
    def __init__(self, network: nn.Module, *, int8: bool) -> None:
        from coremltools.converters.mil import Builder

        self.mb, self.tensors, self._int8 = Builder, parameters(network), int8

    def package(self, inputs: Mapping[str, Any], build: Callable[[dict[str, Any]], Any]) -> Any:
        """inputs: placeholders. build: takes them as variables, and gives the output."""
        from coremltools.converters.mil.mil import Function, Program

        ct, program = coremltools(), Program()
        with Function(inputs, opset_version=ct.target.iOS18) as function:
            function.set_outputs([build(function.inputs)])
        program.add_function("main", function)
        # The converter draws progress bars on standard error.
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return ct.convert(
                program, minimum_deployment_target=ct.target.iOS18, skip_model_load=True
            )

    def constant(self, name: str, *axes: int) -> Any:
        """axes: another order for them."""
        tensor = self.tensors[name].transpose(axes) if axes else self.tensors[name]
        return self.mb.const(val=np.array(tensor.astype(mx.float16), order="C"), name=named(name))

    def matrix(self, name: str) -> Any:
        if not self._int8:
            return self.constant(name)
        weight = np.array(self.tensors[name], order="C")
        scale = np.maximum(np.abs(weight).max(axis=1, keepdims=True) / 127, 1e-7).astype(np.float16)
        data = np.clip(np.rint(weight / scale), -127, 127).astype(np.int8)
        return self.mb.constexpr_blockwise_shift_scale(data=data, scale=scale, name=named(name))

    def linear(self, x: Any, name: str) -> Any:
        bias = {"bias": self.constant(f"{name}.bias")} if f"{name}.bias" in self.tensors else {}
        return self.mb.linear(x=x, weight=self.matrix(f"{name}.weight"), name=named(name), **bias)

    def layer_norm(self, x: Any, name: str) -> Any:
        gamma, beta = (self.constant(f"{name}.{each}") for each in ("weight", "bias"))
        return self.mb.layer_norm(x=x, axes=[-1], gamma=gamma, beta=beta, epsilon=np.float16(1e-5))

    def encoder_layer(self, x: Any, name: str, heads: int, mask: Any = None) -> Any:
        mb, normed = self.mb, self.layer_norm(x, f"{name}.self_attn_layer_norm")
        query, key, value = (
            mb.transpose(x=mb.reshape(x=each, shape=(1, x.shape[0], heads, -1)), perm=(0, 2, 1, 3))
            for each in (self.linear(normed, f"{name}.self_attn.{p}_proj") for p in "qkv")
        )
        mixed = mb.scaled_dot_product_attention(query=query, key=key, value=value, attn_mask=mask)
        merged = mb.reshape(x=mb.transpose(x=mixed, perm=(0, 2, 1, 3)), shape=x.shape)
        x = mb.add(x=x, y=self.linear(merged, f"{name}.self_attn.out_proj"))
        inner = self.linear(self.layer_norm(x, f"{name}.final_layer_norm"), f"{name}.fc1")
        return mb.add(x=x, y=self.linear(mb.gelu(x=inner), f"{name}.fc2"))


def named(name: str) -> str:
    return name.replace(".", "_")


@contextlib.contextmanager
def saved(package: Any, path: Path) -> Iterator[None]:
    """It takes the place of an earlier one only if the block succeeds."""
    with atomic(path) as scratch:
        package.save(str(scratch))
        yield
        shutil.rmtree(path, ignore_errors=True)


def write_part(part: Part, path: Path, *, int8: bool) -> None:
    from coremltools.converters.mil.mil import types

    builder, recipe = Builder(part.network, int8=int8), part.recipe
    assert recipe
    mb = builder.mb
    inputs = {name: mb.placeholder(shape, types.fp16) for name, shape in recipe.inputs.items()}
    package = builder.package(
        inputs,
        lambda given: mb.identity(x=recipe.build(builder, *given.values()), name=recipe.output),
    )
    with saved(package, path):
        pass
