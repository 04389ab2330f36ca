"""Short names for models on the Hugging Face hub."""

from typing import Literal

Dtype = Literal["float32", "float16", "bfloat16"]
RecognizerAlias = Literal[
    "auto", "parakeet", "qwen3-asr", "qwen3-asr-1.7b", "voxtral", "audio8",
    "turbo", "large", "distil-large-v3",
    "tiny", "base", "small", "medium", "tiny.en", "base.en", "small.en", "medium.en",
    "large-v1", "large-v2", "large-v3", "large-v3-turbo",
    "whisper-tiny", "whisper-base", "whisper-small", "whisper-medium",
    "whisper-tiny.en", "whisper-base.en", "whisper-small.en", "whisper-medium.en",
    "whisper-large-v2", "whisper-large-v3", "whisper-large-v3-turbo",
]  # fmt: skip
VoiceAlias = Literal["kokoro", "plapre", "plapre-pico", "plapre-nano"]

_WHISPER_SIZES = (
    *("tiny", "base", "small", "medium", "tiny.en", "base.en", "small.en", "medium.en"),
    *("large-v2", "large-v3", "large-v3-turbo"),
)
ALIASES = {
    **{size: f"openai/whisper-{size}" for size in _WHISPER_SIZES},
    **{f"whisper-{size}": f"openai/whisper-{size}" for size in _WHISPER_SIZES},
    "large-v1": "openai/whisper-large",
    "large": "openai/whisper-large-v3",
    "turbo": "openai/whisper-large-v3-turbo",
    "distil-large-v3": "distil-whisper/distil-large-v3",
    "parakeet": "nvidia/parakeet-tdt-0.6b-v3",
    "qwen3-asr": "Qwen/Qwen3-ASR-0.6B",
    "qwen3-asr-1.7b": "Qwen/Qwen3-ASR-1.7B",
    "voxtral": "mistralai/Voxtral-Mini-3B-2507",
    "audio8": "Edge0/Audio8-ASR-0.1B",
    "pyannote": "onnx-community/pyannote-segmentation-3.0",
    "campplus": "funasr/campplus",
    "kokoro": "onnx-community/Kokoro-82M-v1.0-ONNX",
    "plapre": "syvai/plapre-pico",
    "plapre-pico": "syvai/plapre-pico",
    "plapre-nano": "syvai/plapre-nano",
}


def mlx_copies(repo: str) -> list[str]:
    """The names under which mlx-community would publish these weights, unquantised."""
    owner, _, name = repo.partition("/")
    if owner in ("Qwen", "mistralai"):
        return [f"mlx-community/{name}-bf16"]
    if owner not in ("openai", "nvidia") or name == "whisper-large":  # That one is ambiguous.
        return []
    stems = [name, *["whisper-turbo"] * name.endswith("turbo")]
    return [f"mlx-community/{stem}{end}" for stem in stems for end in ("-mlx", "", "-fp16")]
