"""From a key to the text of a sentence: cold beside the peers, and with a warm process."""

import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import soundfile

import mlx_speech
from mlx_speech.audio import STORY
from tools.bench import report
from tools.bench.speed import NAMES, PEERS, TITLES
from tools.bench.transcribe import peak_megabytes

CLIP_SECONDS = 4
RUNNING = "`model.transcribe`, in a running Python"


def tables(benchmark) -> dict[str, str]:
    # First, since a child inherits its parent's peak.
    loads = [row for model in TITLES for row in loading(model)]
    columns = [cold(benchmark, model) | warm(benchmark, model) for model in TITLES]
    rows = [[name, *(f"{each[name]['cold']:.2f}" for each in columns)] for name in columns[0]]
    header = ["Loading in half precision", "Weights, MB", "Seconds", "Peak MB"]
    return {
        "key": report.table(["Seconds to the text", *TITLES.values()], rows),
        "loading": report.table(header, loads),
    }


def cold(benchmark, model: str) -> dict:
    measure = functools.partial(benchmark.measure, "transcribe", model=model, audio=None)
    names = NAMES | {PEERS[model][0]: "the MLX peer"}
    runs = {f"Cold: {name}": functools.partial(measure, own) for own, name in names.items()}
    for run in runs.values():  # This leaves g++'s kernels and the files in their caches.
        run()
    return benchmark.repeated(runs)


def warm(benchmark, model: str) -> dict:
    dtype, speech = benchmark.arguments.dtype, benchmark.arguments.speech
    samples = mlx_speech.load_audio(speech / "en/jfk.flac" if speech else STORY)
    samples, loaded = samples[: CLIP_SECONDS * 16_000], mlx_speech.load(model, dtype=dtype)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # Its removal ends the process.
        soundfile.write(clip := Path(folder, "clip.wav"), samples, 16_000)
        pcm, environment = soundfile.read(clip, dtype="int16")[0].tobytes(), {**os.environ}
        environment["XDG_RUNTIME_DIR"] = folder

        def command(*arguments) -> None:
            options = "-m", model, "--dtype", dtype, "--keep-warm", "5", "--no-config"
            line = [sys.executable, "-m", "mlx_speech", *arguments, *options]
            assert subprocess.check_output(line, input=pcm, env=environment).strip()

        works = {
            "Warm: `transcribe`": lambda: command("transcribe", clip),
            "Warm: `listen - --once`": lambda: command("listen", "-", "--once"),
            RUNNING: lambda: loaded.transcribe(clip),
        }
        for work in works.values():
            work()
        return benchmark.repeated({n: functools.partial(timed, w) for n, w in works.items()})


def timed(work) -> dict:
    start = time.perf_counter()
    work()
    return {"cold": time.perf_counter() - start}


def loading(model: str) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as assets:
        environment = os.environ | {"MLX_SPEECH_PLAIN_OPS": "1", "HF_ASSETS_CACHE": assets}
        for when in ("the first time", "later"):
            output = subprocess.check_output(
                [sys.executable, "-m", __name__, model], env=environment
            )
            yield [f"{TITLES[model]}, {when}", *output.decode().split()]


if __name__ == "__main__":
    import mlx.core as mx

    dtype = "bfloat16" if sys.argv[1] == "parakeet" else "float16"
    began, model = time.perf_counter(), mlx_speech.load(sys.argv[1], dtype=dtype)
    seconds = time.perf_counter() - began
    print(f"{mx.get_active_memory() / 1e6:.0f} {seconds:.1f} {peak_megabytes():.0f}")
