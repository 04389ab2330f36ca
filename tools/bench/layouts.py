"""The publishers' checkpoints, rewritten once into the layouts that the peers load."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file

CACHE = Path.home() / ".cache" / "mlx-speech-peers"

WHISPER_NAMES = {
    "model.": "",
    ".layers.": ".blocks.",
    ".self_attn_layer_norm": ".attn_ln",
    ".self_attn.": ".attn.",
    ".encoder_attn_layer_norm": ".cross_attn_ln",
    ".encoder_attn.": ".cross_attn.",
    ".final_layer_norm": ".mlp_ln",
    ".q_proj": ".query",
    ".k_proj": ".key",
    ".v_proj": ".value",
    ".out_proj": ".out",
    ".fc1": ".mlp1",
    ".fc2": ".mlp2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
    "encoder.layer_norm": "encoder.ln_post",
    "decoder.layer_norm": "decoder.ln",
}
PARAKEET_NAMES = {
    "subsampling.layers": "pre_encode.conv",
    "subsampling.linear": "pre_encode.out",
    "conv.norm.": "conv.batch_norm.",
    "relative_k_proj": "linear_pos",
    "q_proj": "linear_q",
    "k_proj": "linear_k",
    "v_proj": "linear_v",
    "o_proj": "linear_out",
    ".bias_u": ".pos_bias_u",
    ".bias_v": ".pos_bias_v",
    "decoder.decoder_projector": "joint.pred",
    "encoder_projector": "joint.enc",
    "joint.head": "joint.joint_net.2",
    "decoder.embedding": "decoder.prediction.embed",
}


def download(repo: str) -> Path:
    return Path(snapshot_download(repo, allow_patterns=["*.json", "*.txt", "model.safetensors"]))


def for_mlx(weights: dict[str, np.ndarray], names: dict[str, str]) -> dict[str, np.ndarray]:
    """Rename tensors, applying the replacements in order, and move convolutions' channels last."""
    renamed = {}
    for key, value in weights.items():
        for old, new in names.items():
            key = key.replace(old, new)
        renamed[key] = np.ascontiguousarray(np.moveaxis(value, 1, -1) if value.ndim > 2 else value)
    return renamed


def write_mlx_whisper(source: Path, folder: Path) -> None:
    config = json.loads((source / "config.json").read_text())
    weights = for_mlx(load_file(source / "model.safetensors"), WHISPER_NAMES)
    del weights["encoder.positional_embedding"]
    weights["alignment_heads"] = np.array(
        json.loads((source / "generation_config.json").read_text())["alignment_heads"]
    )
    sizes = {
        "n_vocab": config["vocab_size"],
        "n_mels": config["num_mel_bins"],
        "n_audio_ctx": 1500,
        "n_text_ctx": 448,
    }
    for side, part in (("audio", "encoder"), ("text", "decoder")):
        sizes[f"n_{side}_state"] = config["d_model"]
        sizes[f"n_{side}_head"] = config[f"{part}_attention_heads"]
        sizes[f"n_{side}_layer"] = config[f"{part}_layers"]
    save_file(weights, folder / "weights.safetensors")
    (folder / "config.json").write_text(json.dumps(sizes))


def write_parakeet_mlx(source: Path, folder: Path) -> None:
    stored = load_file(source / "model.safetensors")
    weights = for_mlx(
        {k: v for k, v in stored.items() if "num_batches" not in k and ".lstm." not in k},
        PARAKEET_NAMES,
    )
    for layer in (0, 1):
        prefix = f"decoder.prediction.dec_rnn.lstm.{layer}."
        weights[prefix + "Wx"] = stored[f"decoder.lstm.weight_ih_l{layer}"]
        weights[prefix + "Wh"] = stored[f"decoder.lstm.weight_hh_l{layer}"]
        weights[prefix + "bias"] = (
            stored[f"decoder.lstm.bias_ih_l{layer}"] + stored[f"decoder.lstm.bias_hh_l{layer}"]
        )
    tokenizer = json.loads((source / "tokenizer.json").read_text())
    pieces = {i: piece for piece, i in tokenizer["model"]["vocab"].items()}
    pieces |= {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    durations = [0, 1, 2, 3, 4]
    config = {
        "target": "nemo.collections.asr.models.rnnt_bpe_models.EncDecRNNTBPEModel",
        "model_defaults": {"tdt_durations": durations},
        "preprocessor": {
            "sample_rate": 16000,
            "normalize": "per_feature",
            "window_size": 0.025,
            "window_stride": 0.01,
            "window": "hann",
            "features": 128,
            "n_fft": 512,
            "dither": 1e-5,
        },
        "encoder": {
            "feat_in": 128,
            "n_layers": 24,
            "d_model": 1024,
            "n_heads": 8,
            "ff_expansion_factor": 4,
            "subsampling_factor": 8,
            "self_attention_model": "rel_pos",
            "subsampling": "dw_striding",
            "conv_kernel_size": 9,
            "subsampling_conv_channels": 256,
            "pos_emb_max_len": 5000,
            "use_bias": False,
            "xscaling": False,
        },
        "decoder": {
            "blank_as_pad": True,
            "vocab_size": 8192,
            "prednet": {"pred_hidden": 640, "pred_rnn_layers": 2},
        },
        "joint": {
            "num_classes": 8192,
            "vocabulary": [pieces[i] for i in range(8192)],
            "num_extra_outputs": 5,
            "jointnet": {
                "joint_hidden": 640,
                "activation": "relu",
                "encoder_hidden": 1024,
                "pred_hidden": 640,
            },
        },
        "decoding": {"model_type": "tdt", "durations": durations, "greedy": {"max_symbols": 10}},
    }
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))


def write_ctranslate2(source: Path, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    converter = TransformersConverter(
        str(source), copy_files=["tokenizer.json", "preprocessor_config.json"]
    )
    converter.convert(str(folder), force=True)


def prepared(repo: str, write: Callable[[Path, Path], None]) -> str:
    folder = CACHE / write.__name__.removeprefix("write_") / repo
    if not (folder / "config.json").exists():
        folder.mkdir(parents=True, exist_ok=True)
        write(download(repo), folder)
    return str(folder)
