"""One runtime on one recording, in a process of its own. Prints its measures as JSON."""

import json
import os
import resource
import sys
import time
from collections import Counter
from pathlib import Path

HELLO = Path(__file__).parents[2] / "docs" / "hello.flac"
US, PLAIN, BASELINE = "mlx-speech", "plain", "baseline"
REPOS = {"parakeet": "nvidia/parakeet-tdt-0.6b-v3", "turbo": "openai/whisper-large-v3-turbo"}


def repo(model: str) -> str:
    return REPOS.get(model, f"openai/whisper-{model}")


def share_blas() -> None:
    from mlx_speech.backend import blas

    blas.openblas()


def ours(model, dtype):
    import mlx_speech

    loaded = mlx_speech.load(model, dtype=dtype)
    return lambda audio: loaded.transcribe(audio).text


def aligning(model, dtype, script):
    import mlx_speech

    loaded = mlx_speech.load(model, dtype=dtype)
    loaded.transcribe(HELLO)
    return lambda audio: loaded.align(audio, Path(script)).text


def mlx_whisper(model, dtype):
    from mlx_whisper import transcribe

    from tools.bench import layouts

    share_blas()
    folder = layouts.prepared(repo(model), layouts.write_mlx_whisper)
    options = {"path_or_hf_repo": folder, "fp16": dtype == "float16"}
    return lambda audio, **given: transcribe(audio, **options, **given)["text"]


def parakeet_mlx(model, dtype):
    import mlx.core as mx
    from parakeet_mlx import from_pretrained

    from tools.bench import layouts

    share_blas()
    folder = layouts.prepared(repo(model), layouts.write_parakeet_mlx)
    loaded = from_pretrained(folder, dtype=getattr(mx, dtype))
    # 120 s is the default of its command.
    return lambda audio: loaded.transcribe(audio, dtype=getattr(mx, dtype), chunk_duration=120).text


def mlx_qwen3_asr(model, dtype):
    import mlx.core as mx
    from mlx_qwen3_asr import Session

    share_blas()
    session = Session(model, dtype=getattr(mx, dtype))
    return lambda audio, **given: session.transcribe(audio, **given).text


def faster_whisper(model, dtype):
    from faster_whisper import WhisperModel

    from tools.bench import layouts

    folder = layouts.prepared(repo(model), layouts.write_ctranslate2)
    # It runs on the CPU, where it has no half precision.
    loaded = WhisperModel(folder, device="cpu", compute_type="float32", cpu_threads=cores())

    def run(audio):
        segments, _ = loaded.transcribe(audio, beam_size=1)
        return "".join(segment.text for segment in segments)

    return run


RUNTIMES = {
    **dict.fromkeys((US, PLAIN, BASELINE), ours),
    "mlx-whisper": mlx_whisper,
    "parakeet-mlx": parakeet_mlx,
    "mlx-qwen3-asr": mlx_qwen3_asr,
    "faster-whisper": faster_whisper,
}


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()


def peak_megabytes() -> float:
    """The process's peak, or MLX's if that is higher: a Mac leaves GPU buffers out of the first."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    mx = sys.modules.get("mlx.core")
    held = mx.get_peak_memory() + mx.get_cache_memory() if mx and sys.platform == "darwin" else 0
    return max(resident * (1 if sys.platform == "darwin" else 1024), held) / 1e6


def main(runtime, model, audio, dtype, started, probed=False, script=None):
    measures, plain = Counter(), runtime in (PLAIN, BASELINE)
    if plain:
        os.environ["MLX_SPEECH_PLAIN_OPS"] = "1"
    if probed:
        from tools.bench.probe import time_the_stages

        time_the_stages(measures)
    run = aligning(model, dtype, script) if script else RUNTIMES[runtime](model, dtype)
    if not script:
        run(str(HELLO))
    cold = time.time() - started
    if plain and audio:
        run(audio)  # Here every new shape of a compiled function runs g++.
    measures.clear()
    start = time.perf_counter()
    text = run(audio) if audio else ""
    measures.update(seconds=time.perf_counter() - start, megabytes=peak_megabytes())
    print(json.dumps({**measures, "cold": cold, "text": text}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
