"""Times mlx-speech beside its peers, each run in a fresh process, and prints tables of medians."""

import argparse
import functools
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import mlx_speech
from mlx_speech.audio import STORY
from tools import accuracy, campplus, corpus, kokoro, random_models
from tools.bench import key, page, report, server, speed
from tools.bench.transcribe import BASELINE, PLAIN, US, cores

ROOT = Path(__file__).parents[2]
ONLY_PRINTED = ("scaling", "serving", "diarizing", "kokoro", "kokoro-memory", "tokens", "speaking")


class Benchmark:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments, speech = arguments, arguments.speech
        self.references: dict[Path, str] = {}
        if speech:
            self.long = speech / corpus.INTERVIEWS[0]
            self.references[self.long] = self.long.with_suffix(".txt").read_text(encoding="utf-8")
        else:
            self.long = STORY
            self.references[self.long] = (random_models.DATA / "story.txt").read_text()
        self.long_seconds = len(mlx_speech.load_audio(self.long)) / 16_000

    @functools.cached_property
    def baseline(self) -> tempfile.TemporaryDirectory:
        """A folder that holds the package as it was at an earlier commit."""
        folder = tempfile.TemporaryDirectory()
        command = ["git", "-C", ROOT, "archive", self.arguments.baseline, "mlx_speech"]
        subprocess.run(
            ["tar", "-xC", folder.name], input=subprocess.check_output(command), check=True
        )
        return folder

    def measure(self, module: str, runtime: str, **request) -> dict:
        own = runtime in (US, PLAIN, BASELINE, "stages")
        python = sys.executable if own else self.arguments.peer_python
        home = self.baseline.name if runtime == BASELINE else ROOT
        environment = os.environ | {"PYTHONPATH": f"{home}{os.pathsep}{ROOT}"}
        request |= {"runtime": runtime, "dtype": self.arguments.dtype, "started": time.time()}
        command = [python, "-P", "-m", f"tools.bench.{module}", json.dumps(request, default=str)]
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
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

    def speed(self) -> dict[str, str]:
        return speed.tables(self)

    def key(self) -> dict[str, str]:
        return key.tables(self)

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
        samples, rows = mlx_speech.load_audio(self.long), []
        with tempfile.TemporaryDirectory() as folder:
            audio, script = Path(folder, "repeated.wav"), Path(folder, "script.txt")
            for minutes, work in ((10, "Transcribing"), (60, "Transcribing"), (60, "Aligning")):
                copies = round(60 * minutes / self.long_seconds)
                soundfile.write(audio, np.tile(samples, copies), 16_000)
                script.write_text(f"{self.references[self.long]}\n" * copies, encoding="utf-8")
                extra = {"script": script} if work == "Aligning" else {}
                m = self.measure("transcribe", US, model="tiny", audio=audio, **extra)
                title = f"{work} {copies * self.long_seconds / 60:.0f} minutes"
                rows.append([title, f"{m['seconds']:.1f}", f"{m['megabytes']:.0f}"])
        return {"scaling": report.table(["Whisper tiny", "Seconds", "Peak MB"], rows)}

    def scoring(self) -> dict[str, str]:
        sizes = {"100,000 rows of 12 words": (100_000, 12), "One of 100,000 words": (1, 100_000)}
        results = self.repeated(
            {
                title: functools.partial(self.measure, "scoring", US, rows=rows, words=words)
                for title, (rows, words) in sizes.items()
            }
        )
        rows = [[n, f"{m['seconds']:.1f}", f"{m['megabytes']:.0f}"] for n, m in results.items()]
        return {"scoring": report.table(["Transcripts", "Seconds", "Peak MB"], rows)}

    def serving(self) -> dict[str, str]:
        memory = server.megabytes_after_each_round(self.arguments.dtype)
        counts = [str(server.REQUESTS * (i + 1)) for i in range(len(memory))]
        row = ["Resident MB", *(f"{each:.0f}" for each in memory)]
        return {"serving": report.table(["After requests", *counts], [row])}

    def editing(self) -> dict[str, str]:
        results = self.repeated({e: functools.partial(page.measures, e) for e in page.ENGINES})
        rows = [
            [name, f"{m['opening']:.2f}", f"{m['median']:.0f}", f"{m['slow']:.0f}"]
            for name, m in results.items()
        ]
        header = ["Three hours in", "Opens in, s", "A key, ms", "95th percentile, ms"]
        return {"editing": report.table(header, rows)}

    def speakers(self) -> dict[str, str]:
        speech = self.arguments.speech
        audio = self.long
        diarize = functools.partial(self.measure, "diarize", weights=campplus.weights())
        results = self.repeated(
            {
                "mlx-speech, diarising": lambda: diarize(US, files=[audio]),
                "senko, diarising": lambda: diarize("senko", files=[audio]),
            }
        )
        rows = [[n, f"{m['seconds']:.1f}", f"{m['megabytes']:.0f}"] for n, m in results.items()]
        tables = {"diarizing": report.table(["Work", "Seconds", "Peak MB"], rows)}
        if speech:
            files = corpus.with_turns(speech)
            names, rows = (US, "senko"), []
            found = [dict(zip(files, diarize(r, files=files)["turns"], strict=True)) for r in names]
            for collar in (0.25, 0.5):
                for name, system in zip(names, accuracy.der(found, collar), strict=True):
                    scores = system, *map(system.groups.get, ("spokenwoz", "ami", "gecko"))
                    rows.append([name, f"{collar} s", *map(accuracy.cell, scores)])
            header = ["DER %", "Collar", "All", "SpokenWOZ", "AMI", "Sales call"]
            tables["der"] = report.table(header, rows)
        return tables

    def kokoro(self) -> dict[str, str]:
        measure = functools.partial(self.measure, "kokoro", folder=kokoro.folder())
        names = speed.NAMES | {peer: peer for peer in ("mlx-audio", "kokoro-onnx")}
        results = self.repeated({name: functools.partial(measure, r) for r, name in names.items()})
        peer = results["mlx-audio"]["seconds"]
        rows = [
            [
                name,
                *(f"{x:.1f}" for x in (m["audio"], m["seconds"], peer / m["seconds"], m["first"])),
            ]
            for name, m in results.items()
        ]
        header = ["Runtime", "Audio made, s", "Seconds", "× mlx-audio", "First audio after, s"]
        minutes = self.arguments.spoken_minutes
        peaks = [f"{each:.0f}" for each in measure(US, minutes=minutes).values()]
        thirds = [f"{minutes * third / 3:g}" for third in (1, 2, 3)]
        memory = report.table(["After minutes of audio", *thirds], [["Peak MB", *peaks]])
        return {"kokoro": report.table(header, rows), "kokoro-memory": memory}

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


def main() -> None:
    parts = ["speed", "key", "startup", "scaling", "scoring", "serving", "editing"]
    parts += "speakers", "kokoro", "speaking"
    parser = argparse.ArgumentParser("tools/benchmark", description=__doc__)
    parser.add_argument("--speech", type=Path, help="the corpus (default: the synthetic samples)")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--baseline", metavar="COMMIT", help="also time the package as it was then")
    parser.add_argument("--spoken-minutes", type=float, default=3, help="of an hour's text")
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
            if arguments.write and name not in ONLY_PRINTED:
                report.write_section(name, text)


if __name__ == "__main__":
    main()
