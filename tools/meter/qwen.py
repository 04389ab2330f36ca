"""Qwen3-ASR on random weights, which never end a reply: each side writes a set number of tokens."""

import importlib
from collections.abc import Callable

import mlx_speech
from mlx_speech.decoding import search
from mlx_speech.models.speech_llm import recognizer
from tools.bench.transcribe import RUNTIMES

PEER = "mlx-qwen3-asr"


def runner(name: str, folder: str, tokens: dict[str, int]) -> Callable[[str], str]:
    """`tokens` is each input's limit for a chunk. A run returns how many it wrote in all."""
    written: list[int] = []
    if name == PEER:
        generate = importlib.import_module("mlx_qwen3_asr.generate")
        generate._detect_repetition = lambda _: False
        transcribe, limit = RUNTIMES[PEER](folder, "float32"), "max_new_tokens"
        stage = importlib.import_module("mlx_qwen3_asr.transcribe")
        whole = stage.generate

        def counted(*arguments, **named):
            written.extend((found := whole(*arguments, **named)).tokens)
            return found

        stage.generate = counted
    else:
        search.ends_in_loop = lambda _: False
        recognizer.without_loop = lambda found: written.extend(found) or found
        transcribe, limit = mlx_speech.load(folder).transcribe, "max_tokens"

    def run(audio: str) -> str:
        written.clear()
        transcribe(audio, language="en", **{limit: tokens.get(audio, 4)})
        return str(len(written))

    return run
