"""Times mlx-speech beside its peers, each run in a fresh process, and prints tables of medians."""

import argparse
import functools
import json
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from tools import campplus, corpus, random_models, speakers
from tools.bench import report, server
from tools.bench.transcribe import cores

US = "mlx-speech"
WHISPERS = ("mlx-whisper", "faster-whisper")


@dataclass(frozen=True)
class Case:
    title: str
    model: str
    peers: tuple[str, ...] = ()
    options: dict = field(default_factory=dict)
    short: bool = False


CASES = (
    Case("Whisper base", "base", WHISPERS),
    Case("Whisper base, word times", "base", WHISPERS, {"words": True}),
    Case("Whisper base, short clip", "base", WHISPERS, short=True),
    Case("Whisper base, beam 5", "base", (), {"beam": 5}),
    Case("Parakeet", "parakeet", ("parakeet-mlx",)),
    Case("Parakeet, beam 4", "parakeet", (), {"beam": 4}),
)


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, speech = arguments, arguments.speech
        self.references: dict[Path, str] = {}
        if speech:
            self.long, self.short = speech / "long/read.flac", speech / "en/jfk.flac"
            self.references = {speech / r["file"]: r["text"] for r in corpus.rows(speech, "en.tsv")}
            self.references[self.long] = corpus.long_text(speech)
        else:
            self.long, self.short = (
                random_models.DATA / "story.opus",
                report.PAGE.parent / "hello.flac",
            )
            self.references[self.long] = self.long.with_suffix(".txt").read_text()
            self.references[self.short] = "Thank you for listening. Have a wonderful day."

    def measure(self, module: str, runtime: str, **request) -> dict:
        python = sys.executable if runtime in (US, "stages") else self.arguments.peer_python
        request |= {"runtime": runtime, "dtype": self.arguments.dtype, "started": time.time()}
        command = [python, "-m", f"tools.bench.{module}", json.dumps(request, default=str)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{runtime} failed:\n{done.stderr[-2000:]}")
        measures = json.loads(done.stdout.splitlines()[-1])
        shown = {key: round(measures[key], 2) for key in _numeric(measures)}
        print(runtime, request.get("model", ""), shown, file=sys.stderr, flush=True)
        return measures

    def repeated(self, runs: dict) -> dict:
        """The medians of each run's measures. Runs take turns, so that drift hits all alike."""
        rounds = [
            {name: run() for name, run in runs.items()} for _ in range(self.arguments.repeats)
        ]
        return {
            name: {
                key: statistics.median(r[name][key] for r in rounds)
                for key in _numeric(rounds[0][name])
            }
            for name in runs
        }

    def transcribe(self, case: Case, runtime: str) -> dict:
        audio = self.short if case.short else self.long
        measures = self.measure(
            "transcribe", runtime, model=case.model, audio=audio, **case.options
        )
        measures["wer"] = corpus.wer([self.references[audio]], [measures.pop("text")])
        return measures

    def speed(self) -> dict[str, str]:
        pairs = [(case, runtime) for case in CASES for runtime in (US, *case.peers)]
        # An untimed first run downloads and converts the weights, and builds the kernels.
        first = {
            (model, runtime): self.measure("transcribe", runtime, model=model, audio=None)
            for model, runtime in dict.fromkeys((case.model, runtime) for case, runtime in pairs)
        }
        results = self.repeated(
            {
                (c.title, runtime): lambda c=c, r=runtime: self.transcribe(c, r)
                for c, runtime in pairs
            }
        )
        rows, stages, bars = [], [], {}
        for case, runtime in pairs:
            m, ours = results[case.title, runtime], results[case.title, US]
            rows.append(
                [
                    *(case.title if runtime == US else "", runtime, f"{m['seconds']:.1f}"),
                    "" if runtime == US else f"{m['seconds'] / ours['seconds']:.2f}",
                    *(f"{m['wer']:.1f}", f"{m['megabytes']:.0f}", f"{m['cold']:.1f}"),
                ]
            )
            if case.peers:
                bars.setdefault(case.title, {})[runtime] = m["seconds"]
            if runtime == US:
                greedy = "beam" not in case.options
                stages.append(_stage_row(case, m, first[case.model, US]["operations"] * greedy))
        if self.arguments.write:
            report.CHART.write_text(report.chart(bars))
        header = ["Case", "Runtime", "Seconds", "× ours", "WER %", "Peak MB", "Cold start, s"]
        stage_header = [
            "Case",
            "Detection, s",
            "Encoder, s",
            "Search, s",
            "Word times, s",
            "Audio and checks, s",
        ]
        stage_header += [
            "Encoder passes a chunk",
            "Host reads a token",
            "Operations a step",
            "Traces",
        ]
        return {"speed": report.table(header, rows), "stages": report.table(stage_header, stages)}

    def startup(self) -> dict[str, str]:
        def timed(*arguments: str) -> dict:
            start = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            return {"seconds": time.perf_counter() - start}

        runs = {
            "import mlx_speech": lambda: timed("-c", "import mlx_speech"),
            "mlx-speech --help": lambda: timed("-m", "mlx_speech", "--help"),
            "mlx-speech transcribe --help": lambda: timed(
                "-m", "mlx_speech", "transcribe", "--help"
            ),
        }
        rows = [[f"`{name}`", f"{m['seconds']:.2f}"] for name, m in self.repeated(runs).items()]
        return {"startup": report.table(["Command", "Seconds"], rows)}

    def scaling(self) -> dict[str, str]:
        """One run each: the longer is long enough to be its own average."""
        samples, rate = soundfile.read(self.long, dtype="int16")
        rows, results = [], []
        with tempfile.TemporaryDirectory() as folder:
            for minutes in (10, 100):
                audio = Path(folder, "repeated.wav")
                soundfile.write(audio, np.resize(samples, minutes * 60 * rate), rate)
                results.append(m := self.measure("transcribe", US, model="tiny", audio=audio))
                rows.append([f"{minutes} minutes", f"{m['seconds']:.1f}", f"{m['megabytes']:.0f}"])
        ratios = (f"{results[1][key] / results[0][key]:.2f}" for key in ("seconds", "megabytes"))
        header = ["Whisper tiny", "Seconds", "Peak MB"]
        return {"scaling": report.table(header, [*rows, ["Ratio", *ratios]])}

    def serving(self) -> dict[str, str]:
        memory = server.megabytes_after_each_round(self.arguments.dtype)
        counts = [str(server.REQUESTS * (i + 1)) for i in range(len(memory))]
        row = ["Resident MB", *(f"{each:.0f}" for each in memory)]
        return {"serving": report.table(["After requests", *counts], [row])}

    def speakers(self) -> dict[str, str]:
        speech = self.arguments.speech
        audio = speech / speakers.INTERVIEWS[0] if speech else self.long
        diarize = functools.partial(self.measure, "diarize", weights=campplus.weights())
        results = self.repeated(
            {
                "Whisper base, transcribing": lambda: self.measure(
                    "transcribe", US, model="base", audio=audio
                ),
                "mlx-speech, diarising": lambda: diarize(US, files=[audio]),
                "senko, diarising": lambda: diarize("senko", files=[audio]),
            }
        )
        rows = [[n, f"{m['seconds']:.1f}", f"{m['megabytes']:.0f}"] for n, m in results.items()]
        tables = {"diarizing": report.table(["Work", "Seconds", "Peak MB"], rows)}
        if speech:
            files = speakers.with_turns(speech)
            found = {
                r: zip(files, diarize(r, files=files)["turns"], strict=True) for r in (US, "senko")
            }
            tables["der"] = speakers.der_table({name: dict(each) for name, each in found.items()})
        return tables

    def speaking(self) -> dict[str, str]:
        with tempfile.TemporaryDirectory() as folder:
            random_models.plapre(Path(folder))
            runs = {name: lambda name=name: self.measure("speak", name) for name in (US, "mlx-lm")}
            runs["stages"] = lambda: self.measure("speak", "stages", folder=folder)
            results = self.repeated(runs)
        m = results.pop("stages")
        rates = [[name, f"{r['one']:.0f}", f"{r['eight']:.0f}"] for name, r in results.items()]
        seconds = m["audio"], m["decoder"], m["codec"], m["render"] - m["codec"], m["first"]
        header = ["Audio made, s", "Decoder, s", "Codec, s", "Vocoder, s", "First audio after, s"]
        row = [*(f"{each:.1f}" for each in seconds), f"{m['megabytes']:.0f}"]
        return {
            "tokens": report.table(["Tokens a second", "One sentence", "Batch of eight"], rates),
            "speaking": report.table([*header, "Peak MB"], [row]),
        }


def _numeric(measures: dict) -> list[str]:
    return [key for key, value in measures.items() if isinstance(value, int | float)]


def _stage_row(case: Case, m: dict, operations: float) -> list[str]:
    align = m.get("align", 0)
    seconds = [m["detect"], m["encode"], m["decode"] - align, align]
    seconds.append(m["seconds"] - sum(seconds))
    return [
        *(case.title, *(f"{each:.1f}" if each else "" for each in seconds)),
        *(f"{m['encoded'] / m['chunks']:.2f}", f"{m['reads'] / m['tokens']:.2f}"),
        *(f"{operations:.0f}" if operations else "", f"{m['traces']:.0f}"),
    ]


def main() -> None:
    parts = ("speed", "startup", "scaling", "serving", "speakers", "speaking")
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    parser.add_argument("--speech", type=Path, help="the corpus (default: the synthetic samples)")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--dtype", choices=("float32", "float16"), default="float32")
    parser.add_argument("--write", action="store_true", help="put the tables and chart in docs/")
    parser.add_argument("--peer-python", required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    print(f"{platform.platform()}, {cores()} cores, {arguments.dtype}\n")
    benchmark = Benchmark(arguments)
    for part in arguments.only:
        for name, text in getattr(benchmark, part)().items():
            print(text, flush=True)
            if arguments.write:
                report.write_section(name, text)


if __name__ == "__main__":
    main()
