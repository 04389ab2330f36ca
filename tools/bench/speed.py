"""Transcription beside the peers and an earlier commit: time, host time, and counts of work."""

from dataclasses import dataclass, field

from tools import accuracy
from tools.bench import report
from tools.bench.transcribe import BASELINE, PLAIN, US

NAMES = {PLAIN: "mlx-speech, plain graph", US: "mlx-speech, Linux kernels"}
WHISPERS = ("mlx-whisper", "faster-whisper")


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    peers: tuple[str, ...] = ()
    """The first is the one that ratios are taken against."""
    ours: tuple[str, ...] = (US, BASELINE)
    options: dict = field(default_factory=dict)
    short: bool = False


CASES = (
    Case("Whisper base", "base", WHISPERS, (PLAIN, US, BASELINE)),
    Case("Parakeet", "parakeet", ("parakeet-mlx",), (PLAIN, US, BASELINE)),
    Case("`auto`", "auto", ours=(US,)),
    Case("Whisper base, word times", "base", WHISPERS, options={"words": True}),
    Case("Whisper base, short clip", "base", WHISPERS, short=True),
    Case("Whisper base, beam 5", "base", options={"beam": 5}),
)


def tables(benchmark) -> dict[str, str]:
    baseline = benchmark.arguments.baseline
    names = NAMES | {BASELINE: f"mlx-speech at {baseline}, Linux kernels"}
    pairs = [(c, r) for c in CASES for r in (*c.ours, *c.peers) if baseline or r != BASELINE]
    # An untimed first run downloads and converts the weights, and builds the kernels.
    for model, runtime in dict.fromkeys((c.model, r) for c, r in pairs if r not in c.ours):
        benchmark.measure("transcribe", runtime, model=model, audio=None)
    operations = {
        model: benchmark.measure("transcribe", US, model=model, audio=None, probed=True)
        for model in ("base", "parakeet")
    }

    def run(case: Case, runtime: str) -> dict:
        audio = benchmark.short if case.short else benchmark.long
        request = {"model": case.model, "audio": audio, "probed": runtime == US, **case.options}
        measures = benchmark.measure("transcribe", runtime, **request)
        return measures | {"wer": accuracy.wer(benchmark.references[audio], measures.pop("text"))}

    results = benchmark.repeated({(c.title, r): lambda c=c, r=r: run(c, r) for c, r in pairs})
    rows, hosts, stages, bars = [], [], [], {}
    for case, runtime in pairs:
        m, name = results[case.title, runtime], names.get(runtime, runtime)
        title = case.title if runtime == case.ours[0] else ""
        ratio = case.peers and results[case.title, case.peers[0]]["seconds"] / m["seconds"]
        row = [title, name, f"{m['seconds']:.1f}", f"{ratio:.2f}" if ratio else ""]
        rows.append([*row, f"{m['wer']:.1f}", f"{m['megabytes']:.0f}", f"{m['cold']:.1f}"])
        if PLAIN in case.ours and runtime != BASELINE:
            bars.setdefault(case.title, {})[name] = m["seconds"]
        if PLAIN in case.ours and runtime in case.ours:
            hour = 3600 / benchmark.long_seconds
            reader = f"{hour * m['reader']:.1f}" if "reader" in m else ""
            hosts.append([title, name, f"{hour * m['host']:.1f}", reader])
        if runtime == US and case.model in operations:
            counted = 0 if "beam" in case.options else operations[case.model]["operations"]
            stages.append(_stage_row(case, m, counted))
    if benchmark.arguments.write:
        report.CHART.write_text(report.chart(bars))
    header = ["Case", "Runtime", "Seconds", "× the MLX peer", "WER %", "Peak MB", "Cold start, s"]
    stage_header = [
        *(
            "Case",
            "Detection, s",
            "Encoder, s",
            "Search, s",
            "Word times, s",
            "Audio and checks, s",
        ),
        *("Encoder passes a chunk", "Host reads a token", "Operations a step", "Traces"),
    ]
    return {
        "speed": report.table(header, rows),
        "host": report.table(["Case", "Runtime", "Driving thread, s", "Reading thread, s"], hosts),
        "stages": report.table(stage_header, stages),
    }


def _stage_row(case: Case, m: dict, operations: float) -> list[str]:
    align = m.get("align", 0)
    seconds = [m["detect"], m["encode"], m["decode"] - align, align]
    seconds.append(m["seconds"] - sum(seconds))
    return [
        *(case.title, *(f"{each:.1f}" if each else "" for each in seconds)),
        *(f"{m['encoded'] / m['chunks']:.2f}", f"{m['reads'] / m['tokens']:.2f}"),
        *(f"{operations:.0f}" if operations else "", f"{m.get('traces', 0):.0f}"),
    ]
