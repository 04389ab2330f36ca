"""Kokoro in one runtime, in a process of its own. Prints its measures as JSON.

Every runtime gets the same phonemes, since mlx-audio's phonemiser needs PyTorch.
"""

import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

import mlx.core as mx
import numpy as np

from tools.bench.transcribe import PLAIN, US, peak_megabytes, share_blas
from tools.kokoro import phonemes_of, reading

VOICE = "af_bella"
TEXT = "It costs $12.50 at the corner shop. The train leaves early, so please do not be late."
_MLX_AUDIO = {
    "istftnet": {
        "upsample_kernel_sizes": [20, 12], "upsample_rates": [10, 6], "gen_istft_hop_size": 5,
        "gen_istft_n_fft": 20, "resblock_dilation_sizes": [[1, 3, 5]] * 3,
        "resblock_kernel_sizes": [3, 7, 11], "upsample_initial_channel": 512,
    },
    "plbert": {
        "hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 2048,
        "max_position_embeddings": 512, "num_hidden_layers": 12, "dropout": 0.1,
    },
    "dim_in": 64, "dropout": 0.2, "hidden_dim": 512, "max_conv_dim": 512, "max_dur": 50,
    "multispeaker": True, "n_layer": 3, "n_mels": 80, "n_token": 178, "style_dim": 128,
    "text_encoder_kernel_size": 5,
}  # fmt: skip
_OUR_NAMES = {
    r"^bert\.(embeddings\.|encoder\.(albert_layer_groups.0.albert_layers.0.)?)": "bert.",
    r"predictor\.text_encoder": "predictor",
    r"asr_res\.0": "asr_res",
    r"linear_layer\.|m_source\.": "",
    r"weight_[gv]$": "weight",
}


def mlx_audio(folder: Path, ours):
    from mlx.utils import tree_flatten
    from mlx_audio.tts.models.kokoro.kokoro import Model, ModelConfig

    share_blas()
    model = Model(ModelConfig(**_MLX_AUDIO, vocab=ours.ids))
    tensors = dict(tree_flatten(ours.network.parameters()))
    named = [(n, _for_mlx_audio(n, like, tensors)) for n, like in tree_flatten(model.parameters())]
    model.load_weights(named).eval()
    mx.eval(model.parameters())
    table = mx.array(reading(ours, VOICE).table)
    return lambda phonemes: np.array(model(phonemes, table[len(phonemes)][None])).ravel()


def _for_mlx_audio(name: str, like: mx.array, tensors: dict) -> mx.array:
    own = name
    for pattern, replacement in _OUR_NAMES.items():
        own = re.sub(pattern, replacement, own)
    if recurrent := re.fullmatch(r"(.*)\.(Wx|Wh|bias_ih|bias_hh)_(forward|backward)", own):
        layer, part, direction = recurrent.groups()
        kind = {"Wx": "input_weight", "Wh": "state_weight"}.get(part, "bias")
        enter, leave, keep, new = mx.split(
            tensors[f"{layer}.{kind}"][int(direction == "backward")].T, 4
        )
        return mx.concatenate([enter, keep, new / 2, leave]).reshape(like.shape) * (
            part != "bias_hh"
        )
    if own not in tensors:
        return like  # Its unused pooler, and its windows.
    transposed = ".ups." in own or ".pool." in own
    tensor = tensors[own].swapaxes(0, 2) if transposed and own.endswith("weight") else tensors[own]
    if name.endswith("weight_g"):
        tensor = mx.sqrt(mx.square(tensor).sum(axis=(1, 2)))
    return mx.contiguous(tensor.reshape(like.shape))


def kokoro_onnx(folder: Path, ours):
    from kokoro_onnx import Kokoro

    with tempfile.NamedTemporaryFile(suffix=".npz") as voices:
        np.savez(voices.name, **{VOICE: reading(ours, VOICE).table[:, None]})
        model = Kokoro(str(folder / "model.onnx"), voices.name)
    return lambda phonemes: model.create(phonemes, VOICE, is_phonemes=True, trim=False)[0].ravel()


def main(runtime, folder, dtype, started, minutes=0):
    if runtime == PLAIN:
        os.environ["MLX_SPEECH_PLAIN_OPS"] = "1"
    import mlx_speech

    speaker = mlx_speech.load(folder, dtype=dtype)
    if minutes:
        return print(json.dumps(long_text(speaker, minutes)))
    if runtime in (US, PLAIN):

        def stream(text):
            return (piece.samples for piece in speaker.stream(text, voice=VOICE))
    else:
        ours = speaker._model
        say = {"mlx-audio": mlx_audio, "kokoro-onnx": kokoro_onnx}[runtime](Path(folder), ours)

        def stream(text):
            return map(say, phonemes_of(ours, text, VOICE))

    list(stream(TEXT if runtime == PLAIN else "Hello."))
    start = time.perf_counter()
    pieces = [(len(samples), time.perf_counter() - start) for samples in stream(TEXT)]
    seconds = {"seconds": pieces[-1][1], "first": pieces[0][1]}
    print(json.dumps(seconds | {"audio": sum(size for size, _ in pieces) / 24_000}))


def long_text(speaker, minutes: float) -> dict:
    """The peak after each third of the first `minutes` of an hour's text, streamed to a file."""
    import mlx_speech

    peaks = {}

    def watched(pieces):
        said = 0
        while said < 60 * minutes and (piece := next(pieces, None)):
            yield piece
            peaks[f"third {int(said // (20 * minutes)) + 1}"] = peak_megabytes()
            said += piece.duration

    with tempfile.TemporaryDirectory() as folder:
        pieces = watched(speaker.stream(f"{TEXT} " * 450, voice=VOICE))
        mlx_speech.Speech.save_stream(pieces, Path(folder, "long.flac"))
    return peaks


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
