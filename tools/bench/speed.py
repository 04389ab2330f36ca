"""Transcription beside the peers and an earlier commit: time, memory and stages."""

import functools

from tools import accuracy
from tools.bench import report
from tools.bench.transcribe import BASELINE, PLAIN, US

NAMES = {PLAIN: "mlx-speech, plain graph", US: "mlx-speech, Linux kernels"}
TITLES = {"base": "Whisper base", "parakeet": "Parakeet"}
# Ratios are taken against the first.
PEERS = {"base": ("mlx-whisper", "faster-whisper"), "parakeet": ("parakeet-mlx",)}


def tables(benchmark) -> dict[str, str]:
    baseline = benchmark.arguments.baseline
    names = NAMES | {BASELINE: f"mlx-speech at {baseline}, plain graph"}
    ours = (PLAIN, US, *[BASELINE] * bool(baseline))
    pairs = [(model, runtime) for model, peers in PEERS.items() for runtime in (*ours, *peers)]
    # An untimed first run downloads and converts the weights, and builds the kernels.
    for model, runtime in pairs:
        if runtime not in ours:
            benchmark.measure("transcribe", runtime, model=model, audio=None)

    def run(model: str, runtime: str) -> dict:
        audio, probed = benchmark.long, runtime == US
        measures = benchmark.measure("transcribe", runtime, model=model, audio=audio, probed=probed)
        return measures | {"wer": accuracy.wer(benchmark.references[audio], measures.pop("text"))}

    results = benchmark.repeated({pair: functools.partial(run, *pair) for pair in pairs})
    rows, bars = [], {}
    for (model, runtime), m in results.items():
        name, title = names.get(runtime, runtime), TITLES[model] * (runtime == PLAIN)
        ratio = results[model, PEERS[model][0]]["seconds"] / m["seconds"]
        costs = f"{m['wer']:.1f}", f"{m['megabytes']:.0f}"
        rows.append([title, name, f"{m['seconds']:.1f}", f"{ratio:.2f}", *costs])
        if runtime != BASELINE:
            bars.setdefault(TITLES[model], {})[name] = m["seconds"]
    if benchmark.arguments.write:
        report.CHART.write_text(report.chart(bars))
    header = ["Model", "Runtime", "Seconds", "× the MLX peer", "WER %", "Peak MB"]
    stages = ["Detection, s", "Encoder, s", "Search, s", "Audio and checks, s"]
    return {
        "speed": report.table(header, rows),
        "stages": report.table(
            ["Model", *stages, "Encoder passes a chunk"],
            [[title, *_stages(results[model, US])] for model, title in TITLES.items()],
        ),
    }


def _stages(m: dict) -> list[str]:
    seconds = [m["detect"], m["encode"], m["decode"]]
    seconds.append(m["seconds"] - sum(seconds))
    return [*(f"{each:.1f}" for each in seconds), f"{m['encoded'] / m['chunks']:.2f}"]
