"""Qwen3-ASR and Voxtral with random weights, in each layout that they are published in.

python -m tools.speech_llms FOLDER writes one with the sizes of Qwen3-ASR-0.6B.
"""

import importlib.resources
import json
import sys
from collections.abc import Iterable
from pathlib import Path

import tokenizers
import torch
import transformers
from safetensors.torch import save_file

QWEN_PROMPT = (
    "<|im_start|>system\n{context}<|im_end|>\n<|im_start|>user\n"
    "<|audio_start|><|audio_pad|><|audio_end|><|im_end|>\n<|im_start|>assistant\n"
)
QWEN_TOKENS = {
    "<|endoftext|>": 151643, "<|im_start|>": 151644, "<|im_end|>": 151645,
    "<|audio_start|>": 151669, "<|audio_end|>": 151670, "<|audio_pad|>": 151676,
    "<asr_text>": 151704,
}  # fmt: skip
VOXTRAL_TOKENS = {24: "[AUDIO]", 25: "[BEGIN_AUDIO]", 34: "[TRANSCRIBE]"}
_AUDIO = "d_model encoder_layers encoder_attention_heads encoder_ffn_dim downsample_hidden_size"
_TEXT = "hidden_size num_hidden_layers num_attention_heads num_key_value_heads intermediate_size"


def _sizes(audio: tuple[int, ...], text: tuple[int, ...]) -> tuple[dict, dict]:
    named = zip(_TEXT.split(), text, strict=True)
    return dict(zip(_AUDIO.split(), audio, strict=True)), dict(named, head_dim=128)


SMALL = _sizes((128, 2, 2, 192, 8), (64, 2, 4, 2, 128))
QWEN_0_6B = _sizes((896, 18, 14, 3584, 480), (1024, 28, 16, 8, 3072))
_TEMPLATE_WORDS = ("system", "user", "assistant", "language", "English", "None", "German", "French")


def small_bpe(words: Iterable[str]) -> tuple[dict[str, int], list[tuple[str, str]]]:
    """Byte-level, with a token for each word and for the same after a space."""
    bytewise = tokenizers.pre_tokenizers.ByteLevel
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = bytewise(add_prefix_space=False)
    trainer = tokenizers.trainers.BpeTrainer(
        initial_alphabet=bytewise.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(
        (f"{word} {word}" for word in (*_TEMPLATE_WORDS, *words)), trainer
    )
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], list(map(tuple, model["merges"]))


def qwen_processor(bands: int = 128, seconds: int = 30, words: Iterable[str] = ()):
    vocabulary, merges = small_bpe(words)
    roles = {"audio_bos_token": "start", "audio_eos_token": "end", "audio_token": "pad"}
    tokenizer = transformers.Qwen2Tokenizer(
        vocab=vocabulary,
        merges=merges,
        extra_special_tokens={role: f"<|audio_{name}|>" for role, name in roles.items()},
    )
    tokenizer.add_tokens(list(QWEN_TOKENS))
    features = transformers.Qwen3ASRFeatureExtractor(feature_size=bands, chunk_length=seconds)
    return transformers.Qwen3ASRProcessor(features, tokenizer)


def qwen_config(vocabulary: int, audio: dict, text: dict, tokenizer):
    token = tokenizer.convert_tokens_to_ids
    return transformers.Qwen3ASRConfig(
        audio_config=audio | {"output_dim": text["hidden_size"]},
        text_config=text
        | {"vocab_size": vocabulary, "rope_theta": 1e6, "tie_word_embeddings": True},
        audio_token_id=token("<|audio_pad|>"),
        pad_token_id=token("<|endoftext|>"),
        eos_token_id=[token("<|endoftext|>"), token("<|im_end|>")],
    )


def randomised(model):
    """Each layer matters to the output, and so does each norm's gain and each bias."""
    generator = torch.manual_seed(0)
    for name, weight in model.requires_grad_(False).named_parameters():
        spread = weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.1
        weight.normal_("norm" in name and name.endswith("weight"), spread, generator=generator)
        # Blunt attention and faint tokens would have it say one token over and over.
        weight *= 4 if name.endswith(("embed_tokens.weight", "q_norm.weight")) else 1
    return model.eval()


def small_qwen(folder: Path):
    """In transformers' layout. Returns the model and its processor."""
    processor = qwen_processor(words=["Kanade"])
    config = qwen_config(len(processor.tokenizer), *SMALL, processor.tokenizer)
    model = randomised(transformers.Qwen3ASRForConditionalGeneration(config))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def as_qwen_publishes(folder: Path, audio: dict, text: dict) -> None:
    """The maker's names, configuration and token ids, with a small tokenizer padded to size.

    Its weights are float32: mlx-qwen3-asr does not widen the bfloat16 that the real ones have.
    """
    text = text | {"vocab_size": 151936, "max_position_embeddings": 65536, "rms_norm_eps": 1e-6}
    text |= {"rope_theta": 1_000_000, "tie_word_embeddings": True, "hidden_act": "silu"}
    audio = audio | {"output_dim": text["hidden_size"], "n_window": 50, "n_window_infer": 800}
    audio |= {"num_mel_bins": 128}
    with torch.device("meta"):
        config = transformers.Qwen3ASRConfig(audio_config=dict(audio), text_config=dict(text))
        model = transformers.Qwen3ASRForConditionalGeneration(config)
    model = model.to_empty(device="cpu")
    model.tie_weights()
    tensors = {}
    for name, tensor in randomised(model).state_dict().items():
        name = name.replace("multi_modal_projector.linear_", "audio_tower.proj")
        name = name.removeprefix("model.").replace("language_model.", "model.")
        # The norms undo this gain, and with it mlx-qwen3-asr's epsilon, which is not the config's.
        if name.startswith("model.") and name.endswith(("q_proj.weight", "k_proj.weight")):
            tensor *= 32
        tensors[f"thinker.{name}"] = tensor.clone() if "lm_head" in name else tensor
    folder.mkdir(parents=True, exist_ok=True)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    half = text["head_dim"] // 2
    sections = [half - 2 * (5 * half // 16), *[5 * half // 16] * 2]
    text["rope_scaling"] = {
        "interleaved": True,
        "mrope_interleaved": True,
        "mrope_section": sections,
    }
    text["rope_scaling"] |= {"rope_type": "default", "type": "default"}
    ids = {f"audio_{role}_token_id": QWEN_TOKENS[f"<|audio_{role}|>"] for role in ("start", "end")}
    ids["audio_token_id"] = QWEN_TOKENS["<|audio_pad|>"]
    thinker = {"audio_config": audio | {"max_source_positions": 1500}, "text_config": text} | ids
    vocabulary, merges = small_bpe(["Kanade"])
    vocabulary |= {f"Ġw{n}": n for n in range(len(vocabulary), 151643)}
    added = {n: f"<unused{n}>" for n in range(151643, 151705)} | {
        n: t for t, n in QWEN_TOKENS.items()
    }
    decoder = {n: {"content": each, "special": each != "<asr_text>"} for n, each in added.items()}
    roles = {"audio_bos_token": "start", "audio_eos_token": "end", "audio_token": "pad"}
    files = {
        "config": {"model_type": "qwen3_asr", "thinker_config": thinker},
        "vocab": vocabulary,
        "tokenizer_config": {
            "added_tokens_decoder": decoder,
            "tokenizer_class": "Qwen2Tokenizer",
            "extra_special_tokens": {role: f"<|audio_{name}|>" for role, name in roles.items()},
        },
        "preprocessor_config": {
            "feature_extractor_type": "WhisperFeatureExtractor",
            "feature_size": 128,
            "chunk_length": 30,
        },
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    lines = ["#version: 0.2", *map(" ".join, merges)]
    (folder / "merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")


def small_voxtral(folder: Path):
    """With Mistral's real text tokens, which mistral-common ships. Returns the model."""
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    audio = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 2}
    text = SMALL[1] | {"vocab_size": 131072, "rope_theta": 1e8, "tie_word_embeddings": False}
    config = transformers.VoxtralConfig(
        audio_config=audio | {"num_attention_heads": 1}, text_config=text, audio_token_id=24
    )
    model = randomised(transformers.VoxtralForConditionalGeneration(config))
    model.save_pretrained(folder)
    source = importlib.resources.files("mistral_common") / "data/tekken_240911.json"
    tekken = json.loads(source.read_bytes())
    earlier = {
        each["rank"]: each["token_str"].value for each in Tekkenizer.DEPRECATED_SPECIAL_TOKENS
    }
    names = {n: f"<SPECIAL_{n}>" for n in range(1000)} | earlier | VOXTRAL_TOKENS
    controls = [{"rank": n, "token_str": name, "is_control": True} for n, name in names.items()]
    spectrum = {"num_mel_bins": 128, "hop_length": 160, "window_size": 400}
    sound = {"sampling_rate": 16000, "frame_rate": 12.5, "chunk_length_s": 30.0}
    tekken = {"config": tekken["config"] | {"version": "v7"}, "vocab": tekken["vocab"]}
    tekken |= {"special_tokens": controls, "audio": sound | {"audio_encoding_config": spectrum}}
    (folder / "tekken.json").write_text(json.dumps(tekken))
    return model


if __name__ == "__main__":
    as_qwen_publishes(Path(sys.argv[1]), *QWEN_0_6B)
