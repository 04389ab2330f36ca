"""Count the work that a Mac would be handed, and estimate its time there.

python -m tools.meter RUNNER INPUT... [--options JSON] [--live] [--top N]

RUNNER is one of our models, or mlx-whisper[:MODEL] or parakeet-mlx with the peers' Python. An INPUT
is a recording, a text for a model that speaks, or a job of `doctor --benchmark`. The first warms
up, and each of the others prints a line of JSON. docs/performance.md has the method.
"""

import argparse
import functools
import json
import os
from collections.abc import Callable

import mlx_speech
from mlx_speech.api import benchmark
from tools.bench.transcribe import RUNTIMES
from tools.meter import qwen, tapped
from tools.peers import MODELS


def runner(name: str, options: dict, live: bool) -> Callable[[str], str]:
    if "folder" in options:
        return qwen.runner(name, **options)
    peer, _, size = name.partition(":")
    if peer in MODELS:
        return functools.partial(RUNTIMES[peer](size or MODELS[peer], "float32"), **options)
    model = mlx_speech.load(name)
    if mlx_speech.speaks(name) and live:
        return lambda text: f"{next(model.stream(text, **options)).duration:.2f} s"
    if mlx_speech.speaks(name):
        return lambda text: f"{model.speak(text, **options).duration:.2f} s"
    jobs = benchmark.jobs()

    def run(audio: str) -> str:
        if audio in jobs:
            return jobs[audio].run(model, jobs[audio].samples)
        if live:
            return benchmark.live_text(model, mlx_speech.load_audio(audio), **options)
        return model.transcribe(audio, **options).text

    return run


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runner")
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--options", type=json.loads, default={})
    parser.add_argument(
        "--live", action="store_true", help="in blocks of 100 ms; or a voice's first piece"
    )
    parser.add_argument("--top", type=int, default=0, help="name the operations that cost most")
    arguments = parser.parse_args()
    if tapped.LOG not in os.environ:
        raise SystemExit(tapped.restart_tapped())
    meter = tapped.Meter(arguments.top, 4 if "kokoro" in arguments.runner.lower() else 2)
    run = runner(arguments.runner, arguments.options, arguments.live)
    run(arguments.inputs[0])
    for each in arguments.inputs[1:]:
        measures = meter.measure(functools.partial(run, each))
        print(json.dumps(measures, ensure_ascii=False), flush=True)


if __name__ == "__main__":
    main()
