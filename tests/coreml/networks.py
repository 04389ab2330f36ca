"""Encoders in PyTorch, in the forms that apps convert, and their conversion with coremltools."""

import contextlib
import io
import json
import logging
import warnings
from unittest import mock

import numpy as np

from tests.support import AUDIO8, optional, reference

ct, torch, transformers = optional("coremltools"), reference("torch"), reference("transformers")
functional = torch.nn.functional


@contextlib.contextmanager
def quietly():
    logging.getLogger("coremltools").setLevel(logging.ERROR)
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
        yield


class Calling(torch.nn.Module):
    def __init__(self, module, function):
        super().__init__()
        self.module, self.function = module, function

    def forward(self, *inputs):
        return self.function(self.module, *inputs)


def converted(module, function, path, shapes=None, target="iOS18", half=True, **examples):
    """Traces `function(module, *examples)`. shapes: flexible ones, by input.

    A bare `Module`'s buffers become states.
    """
    from coremltools.converters.mil.frontend.torch import ops

    cast = ops._cast

    def cast_of_one_value(context, node, dtype, name):
        """coremltools 9.0 calls int() on arrays of one value, which NumPy 2.4 refuses."""
        given = context[node.inputs[0]]
        if not given.can_be_folded_to_const():
            return cast(context, node, dtype, name)
        context.add(
            ops.mb.const(val=dtype(np.asarray(given.val).item()), name=node.name), node.name
        )

    inputs = [
        ct.TensorType(name, (shapes or {}).get(name, each.shape), each.numpy().dtype.type)
        for name, each in examples.items()
    ]
    with quietly(), torch.no_grad(), mock.patch.object(ops, "_cast", cast_of_one_value):
        wrapped = Calling(module, function).eval()
        traced = torch.jit.trace(wrapped, tuple(examples.values()), check_trace=False)
        target = getattr(ct.target, target)
        buffers = wrapped.named_buffers() if type(module) is torch.nn.Module else ()
        states = [
            ct.StateType(ct.TensorType(shape=b.shape, dtype=np.float16), n) for n, b in buffers
        ]
        model = ct.convert(
            traced,
            inputs=inputs,
            states=states or None,
            minimum_deployment_target=target,
            compute_precision=None if half else ct.precision.FLOAT32,
            skip_model_load=True,
        )
        model.save(str(path))
    return path


def compressed(package, path, *configs):
    tools = ct.optimize.coreml
    steps = {
        tools.OpPalettizerConfig: tools.palettize_weights,
        tools.OpLinearQuantizerConfig: tools.linear_quantize_weights,
        tools.OpMagnitudePrunerConfig: tools.prune_weights,
        tools.OpThresholdPrunerConfig: tools.prune_weights,
    }
    with quietly():
        model = ct.models.MLModel(str(package), skip_model_load=True)
        for index, config in enumerate(configs):
            jointly = {"joint_compression": True} if index else {}
            model = steps[type(config)](model, tools.OptimizationConfig(config), **jointly)
        model.save(str(path))
    return path


def whisper(size="tiny"):
    name = f"openai/whisper-{size}"
    model = transformers.WhisperModel.from_pretrained(name, attn_implementation="eager")
    return model.float().eval()


def as_whisper_cpp(encoder, path, before=lambda mel: mel):
    mel = torch.zeros(1, encoder.config.num_mel_bins, 3000)
    return converted(encoder, lambda e, x: e(before(x))[0], path, target="iOS16", logmel_data=mel)


def as_whisperkit(encoder, path):
    """Laid out for the Neural Engine: (batch, channels, 1, frames), convolutions, split heads.

    Queries, keys and values are one product here, as some exporters have them.
    """

    def pointwise(layer, x):
        return functional.conv2d(x, layer.weight[..., None, None], layer.bias)

    def norm(layer, x):
        centred = x - x.mean(1, keepdim=True)
        normed = centred * ((centred * centred).mean(1, keepdim=True) + layer.eps).rsqrt()
        return (normed + (layer.bias / layer.weight)[:, None, None]) * layer.weight[:, None, None]

    def attention(layer, x):
        parts = layer.q_proj, layer.k_proj, layer.v_proj
        weight = torch.cat([part.weight for part in parts])[..., None, None]
        bias = torch.cat([parts[0].bias, 0 * parts[0].bias, parts[2].bias])
        q, k, v = functional.conv2d(x, weight, bias).chunk(3, 1)
        heads = zip(
            (q / 8).split(64, 1), k.transpose(1, 3).split(64, 3), v.split(64, 1), strict=True
        )
        mixed = [
            torch.einsum("bkhq,bchk->bchq", torch.einsum("bchq,bkhc->bkhq", q, k).softmax(1), v)
            for q, k, v in heads
        ]
        return pointwise(layer.out_proj, torch.cat(mixed, 1))

    def forward(e, x):
        for layer in (e.conv1, e.conv2):
            weight, stride = layer.weight[:, :, None], (1, *layer.stride)
            x = functional.gelu(functional.conv2d(x, weight, layer.bias, stride, (0, 1)))
        x = x + e.embed_positions.weight.T[:, None]
        for layer in e.layers:
            x = x + attention(layer.self_attn, norm(layer.self_attn_layer_norm, x))
            inner = functional.gelu(pointwise(layer.fc1, norm(layer.final_layer_norm, x)))
            x = x + pointwise(layer.fc2, inner)
        return norm(e.layer_norm, x)

    return converted(encoder, forward, path, melspectrogram_features=torch.zeros(1, 80, 1, 3000))


def as_fluidaudio(encoder, path, frames=1501):
    def forward(e, mel, length):
        real = (torch.arange(frames) < length[:, None]).int()
        return e(mel.transpose(1, 2), real)[0].transpose(1, 2), (length + 7) // 8

    mel, length = torch.zeros(1, encoder.config.num_mel_bins, frames), torch.tensor([frames - 1])
    return converted(encoder, forward, path, target="iOS17", mel=mel, mel_length=length.int())


def audio8_tensors():
    from safetensors.torch import load_file

    return {k: v.float() for k, v in load_file(AUDIO8 / "checkpoint/model.safetensors").items()}


def as_audio8_tower(tensors, path, frames):
    """The tower from its specification: whole chunks of 100 frames, and a mask."""
    config = json.loads((AUDIO8 / "checkpoint/config.json").read_text())
    audio, rows = config["qwen3_asr_audio_config"], 13 * frames // 100
    width, heads = audio["d_model"], audio["encoder_attention_heads"]

    def linear(name, x):
        return functional.linear(x, tensors[f"{name}.weight"], tensors.get(f"{name}.bias"))

    def norm(name, x):
        weight = tensors[f"{name}.weight"]
        return functional.layer_norm(x, weight.shape, weight, tensors[f"{name}.bias"])

    def mlp(name, first, x):
        return x + linear(f"{name}.fc2", functional.gelu(linear(f"{name}.fc1", norm(first, x))))

    def forward(_, mel, mask):
        x = mel.reshape(1, 128, -1, 100).permute(2, 0, 1, 3)
        for at in (f"audio_encoder.conv2d{n}" for n in (1, 2, 3)):
            x = functional.conv2d(x, tensors[f"{at}.weight"], tensors[f"{at}.bias"], 2, 1)
            x = functional.gelu(x)
        angles = torch.arange(13)[:, None] * torch.tensor(
            np.logspace(0, -4, width // 2, dtype="f4")
        )
        x = linear("audio_encoder.conv_out", x.permute(0, 3, 1, 2).flatten(2))
        x = (x + torch.cat([angles.sin(), angles.cos()], 1)).reshape(rows, width)
        for at in (f"audio_encoder.layers.{n}" for n in range(audio["encoder_layers"])):
            normed = norm(f"{at}.self_attn_layer_norm", x)
            parts = (linear(f"{at}.self_attn.{p}_proj", normed) for p in "qkv")
            split = (each.reshape(1, rows, heads, -1).transpose(1, 2) for each in parts)
            mixed = functional.scaled_dot_product_attention(*split, mask)
            x = x + linear(f"{at}.self_attn.out_proj", mixed.transpose(1, 2).reshape(rows, width))
            x = mlp(at, f"{at}.final_layer_norm", x)
        x = functional.gelu(linear("audio_encoder.proj1", norm("audio_encoder.ln_post", x)))
        x = linear("audio_encoder.proj2", x)
        for n in range(config["qwen3_asr_mlp_tower_layers"]):
            x = mlp(f"audio_mlp_tower.layers.{n}", f"audio_mlp_tower.layers.{n}.norm", x)
        return norm("audio_mlp_tower.final_norm", x)

    examples = {"audios": torch.zeros(1, 128, frames), "attn_mask": torch.zeros(1, 1, rows, rows)}
    return converted(torch.nn.Identity(), forward, path, **examples)


def with_functions(path, **packages):
    descriptor = ct.utils.MultiFunctionDescriptor()
    for name, package in packages.items():
        descriptor.add_function(str(package), "main", name)
    descriptor.default_function_name = next(iter(packages))
    with quietly():
        ct.utils.save_multifunction(descriptor, str(path))
    return path
