"""Random-weight models under the published tensor names, for tests and the benchmark.

python tools/random_models.py audio8|plapre FOLDER

Those two have the real sizes. Plapre's vocoder is a .pt file, so writing it needs PyTorch.
"""

import json
import math
import shutil
import sys
from pathlib import Path

import mlx.core as mx
import yaml

DATA = Path(__file__).parent.parent / "tests" / "data"
Shapes = dict[str, tuple[int, ...]]


def randomised(shapes: Shapes, dtype=mx.bfloat16) -> dict[str, mx.array]:
    mx.random.seed(0)
    tensors = {}
    for name, shape in shapes.items():
        if len(shape) == 1 and not name.endswith("bias"):
            tensors[name] = mx.ones(shape, dtype)
        else:
            reach = math.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.02
            tensors[name] = mx.random.uniform(-reach, reach, shape).astype(dtype)
        mx.eval(tensors[name])
    return tensors


def write(folder: Path, shapes: Shapes, config: dict | None, dtype=mx.bfloat16) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    mx.save_safetensors(str(folder / "model.safetensors"), randomised(shapes, dtype))
    if config:
        (folder / "config.json").write_text(json.dumps(config))


def layers(prefix: str, names: str, *shape: int, bias: bool = True) -> Shapes:
    shapes = {f"{prefix}{name}.weight": shape for name in names.split()}
    return shapes | {f"{prefix}{name}.bias": shape[:1] for name in names.split() if bias}


def rotary(prefix: str, config: dict, *, qkv_bias: bool) -> Shapes:
    width, inner = config["hidden_size"], config["intermediate_size"]
    kv_width = width // config["num_attention_heads"] * config["num_key_value_heads"]
    shapes = layers(prefix, "embed_tokens", config["vocab_size"], width, bias=False)
    shapes |= layers(prefix, "norm", width, bias=False)
    for index in range(config["num_hidden_layers"]):
        at = f"{prefix}layers.{index}."
        shapes |= layers(at, "input_layernorm post_attention_layernorm", width, bias=False)
        shapes |= layers(at, "self_attn.q_proj", width, width, bias=qkv_bias)
        shapes |= layers(at, "self_attn.k_proj self_attn.v_proj", kv_width, width, bias=qkv_bias)
        shapes |= layers(at, "self_attn.o_proj", width, width, bias=False)
        shapes |= layers(at, "mlp.gate_proj mlp.up_proj", inner, width, bias=False)
        shapes |= layers(at, "mlp.down_proj", width, inner, bias=False)
    return shapes


def audio8(folder: Path) -> None:
    config = json.loads((DATA / "audio8/checkpoint/config.json").read_text())
    config |= {"hidden_size": 512, "num_hidden_layers": 8, "intermediate_size": 1408}
    config |= {"num_attention_heads": 8, "num_key_value_heads": 8, "vocab_size": 151936}
    config |= {"qwen3_asr_mlp_tower_layers": 4, "qwen3_asr_mlp_tower_hidden_size": 4096}
    config["qwen3_asr_audio_config"] |= {
        **{"d_model": 896, "encoder_layers": 18, "encoder_attention_heads": 14},
        **{"encoder_ffn_dim": 3584, "downsample_hidden_size": 480, "output_dim": 1024},
    }
    at = "audio_encoder."
    shapes = layers(at, "conv2d1", 480, 1, 3, 3) | layers(at, "conv2d2 conv2d3", 480, 480, 3, 3)
    shapes |= layers(at, "conv_out", 896, 7680, bias=False) | layers(at, "ln_post", 896)
    shapes |= layers(at, "proj1", 896, 896) | layers(at, "proj2", 1024, 896)
    for at in (f"audio_encoder.layers.{index}." for index in range(18)):
        shapes |= layers(at, "self_attn_layer_norm final_layer_norm", 896)
        shapes |= layers(at + "self_attn.", "q_proj k_proj v_proj out_proj", 896, 896)
        shapes |= layers(at, "fc1", 3584, 896) | layers(at, "fc2", 896, 3584)
    for at in (f"audio_mlp_tower.layers.{index}." for index in range(4)):
        shapes |= layers(at, "norm", 1024) | layers(at, "fc1", 4096, 1024)
        shapes |= layers(at, "fc2", 1024, 4096)
    shapes |= layers("", "audio_mlp_tower.final_norm audio_projector.0", 1024)
    shapes |= layers("", "audio_projector.1", 512, 1024)
    shapes |= rotary("language_model.model.", config, qkv_bias=True)
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (429, 323_990_528)
    write(folder, shapes, config)
    shutil.copy(DATA / "audio8/checkpoint/tokenizer.json", folder)


def plapre(folder: Path) -> None:
    config = json.loads((DATA / "plapre/lm/config.json").read_text())
    config |= {"hidden_size": 576, "num_hidden_layers": 30, "intermediate_size": 1536}
    config |= {"num_attention_heads": 9, "num_key_value_heads": 3, "vocab_size": 20802}
    shapes = rotary("model.", config, qkv_bias=False)
    assert sum(map(math.prod, shapes.values())) == 118_185_408
    write(folder, shapes, config)
    projection = randomised({"weight": (576, 128), "bias": (576,)})
    mx.save_safetensors(str(folder / "speaker_proj.safetensors"), projection)
    shutil.copy(DATA / "plapre/lm/speakers.json", folder)

    tokenizer = json.loads((DATA / "plapre/lm/tokenizer.json").read_text(encoding="utf-8"))
    end = tokenizer["added_tokens"][0]
    names = ["<text>", "<audio>", *(f"<audio_{code}>" for code in range(12800))]
    added = [end | {"id": token, "content": name} for token, name in enumerate(names, 8000)]
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"added_tokens": [end, *added]}))
    kanade(folder / "codec")
    hift(folder / "vocoder")


def kanade(folder: Path) -> None:
    shapes = layers("", "local_quantizer.proj_out", 768, 5) | layers("", "mel_prenet.norm", 768)
    shapes |= layers("", "mel_conv_upsample", 768, 768, 2)
    shapes |= layers("mel_decoder.", "norm.condition_proj.1", 1536, 128)
    shapes |= layers("mel_decoder.", "output_proj", 80, 768)
    for index in range(6):
        prenet, decoder = f"mel_prenet.layers.{index}.", f"mel_decoder.layers.{index}."
        shapes |= layers(prenet, "attention_norm ffn_norm", 768)
        shapes |= layers(
            decoder, "attention_norm.condition_proj.1 ffn_norm.condition_proj.1", 2304, 128
        )
        for at in (prenet, decoder):
            shapes |= layers(at + "attention.", "wq wk wv wo", 768, 768, bias=False)
            shapes |= layers(at + "feed_forward.", "w1 w3", 2048, 768, bias=False)
            shapes |= layers(at + "feed_forward.", "w2", 768, 2048, bias=False)
    for index, (outputs, inputs) in enumerate([(256, 80), (256, 256), (256, 256), (80, 256)]):
        at = f"mel_postnet.convolutions.{index}."
        shapes |= layers(at, "0", outputs, inputs, 7) | layers(at, "1.norm", outputs)
    write(folder, shapes, None, mx.float32)

    config = yaml.safe_load((DATA / "plapre/kanade/config.yaml").read_text())
    parts = config["model"]["init_args"]
    parts["local_quantizer"]["init_args"] |= {"levels": [8, 8, 8, 5, 5], "output_dim": 768}
    parts["mel_postnet"]["init_args"]["channels"] = 256
    for name in ("mel_prenet", "mel_decoder"):
        parts[name]["init_args"] |= {"dim": 768, "n_layers": 6, "n_heads": 12}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))


def hift(folder: Path) -> None:
    import numpy as np
    import torch

    small = torch.load(DATA / "plapre/vocoder/hift.pt", weights_only=True)
    real_width = {48: 512, 24: 256, 12: 128, 6: 64, 32: 512}
    shapes = {
        name: tuple(real_width.get(n, n) if axis < 2 else n for axis, n in enumerate(tensor.shape))
        for name, tensor in small.items()
    }
    assert (len(shapes), sum(map(math.prod, shapes.values()))) == (328, 20_821_295)
    folder.mkdir(parents=True, exist_ok=True)
    tensors = randomised(shapes, mx.float32)
    torch.save({k: torch.from_numpy(np.array(v)) for k, v in tensors.items()}, folder / "hift.pt")


def _converted(folder: Path, config: dict, build) -> None:
    from mlx_speech.assets.weights import parameters

    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config | {"mlx_speech": {"format_version": 1}}))
    shapes = {name: tensor.shape for name, tensor in parameters(build(folder)).items()}
    tensors = randomised({k: v for k, v in shapes.items() if 0 not in v}, mx.float32)
    tensors |= {"alignment_heads": mx.array([[0, 0]])} if "alignment_heads" in shapes else {}
    mx.save_safetensors(str(folder / "model.safetensors"), tensors)


def small_whisper(folder: Path) -> None:
    """Two layers and a 2 s window, with heads of the real size."""
    from mlx_speech.models.whisper.network import Whisper, WhisperConfig

    sizes = WhisperConfig(401 + 8 + 1501, 80, 128, 100, 64, 2, 2, 128, 2, 2, 128)
    _converted(folder, vars(sizes) | {"model_type": "whisper"}, lambda _: Whisper(sizes))
    shutil.copy(DATA / "audio8/checkpoint/tokenizer.json", folder)


def small_parakeet(folder: Path) -> None:
    """Two layers, with heads of the real size."""
    from mlx_speech.assets.checkpoint import Checkpoint
    from mlx_speech.models.parakeet.config import ParakeetConfig
    from mlx_speech.models.parakeet.network import Parakeet

    letters = "▁abcdefghijklmnopqrstuvwxyz"
    config = {
        "preprocessor": {"features": 64, "n_fft": 512, "normalize": "per_feature"}
        | {"window_size": 0.025, "window_stride": 0.01},
        "encoder": {"d_model": 128, "n_layers": 2, "n_heads": 1, "ff_expansion_factor": 1}
        | {"self_attention_model": "rel_pos", "subsampling": "dw_striding"}
        | {"subsampling_factor": 8, "conv_kernel_size": 9, "subsampling_conv_channels": 8},
        "decoder": {"vocab_size": 27, "prednet": {"pred_hidden": 32, "pred_rnn_layers": 2}},
        "joint": {"jointnet": {"joint_hidden": 32}, "vocabulary": list(letters)},
        "decoding": {"durations": [0, 1, 2, 3, 4]},
    }
    _converted(folder, config, lambda path: Parakeet(ParakeetConfig.read(Checkpoint(path))))


if __name__ == "__main__":
    {"audio8": audio8, "plapre": plapre}[sys.argv[1]](Path(sys.argv[2]))
