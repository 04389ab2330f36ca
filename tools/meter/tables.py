"""The meter's tables of docs/performance.md, and the estimates that `doctor` prints.

python -m tools.meter.tables dictation|turbo|podcast|live|qwen|estimates SPEECH [--write]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import numpy as np
import soundfile

from mlx_speech import load_audio
from mlx_speech.api import benchmark
from tools import corpus
from tools.bench import report
from tools.meter import tapped
from tools.meter.qwen import PEER

PEER_PYTHON = str(Path(__file__).parents[2] / ".venv-peers/bin/python")
HELLO = report.PAGE.with_name("hello.flac")
TITLES = {"parakeet": "Parakeet", "auto": "`auto`", "base": "Whisper base", "turbo": "Turbo"}
HEADER = ["Runtime", "Estimated ms", "× the peer", "Kernels", "Waits", "GFLOP"]
LIVE_SECONDS = 20


def compared(groups: dict[str, tuple[str, ...]], files: list[Path]) -> str:
    """Medians over the files. Each is new to the process, and so may its length be."""
    rows = []
    for peer, models in groups.items():
        theirs = tapped.run(peer, HELLO, *files, python=PEER_PYTHON)
        ours = {TITLES[m]: tapped.run(m, HELLO, *files) for m in models}
        for title, found in (ours | {peer.replace(":", ", "): theirs}).items():
            cells = []
            for key in ("seconds", "total_seconds"):
                ratio = median(a[key] / b[key] for a, b in zip(theirs, found, strict=True))
                cells.append([f"{1000 * median(m[key] for m in found):,.0f}", f"{ratio:.2f}"])
            counts = [f"{median(m[k] for m in found):,.0f}" for k in ("kernels", "waits", "gflop")]
            rows.append([title, *cells[0], *counts, *cells[1]])
    return report.table([*HEADER, "With reading, ms", "× the peer"], rows)


def sentences(speech: Path) -> list[Path]:
    wanted = "sentences", "en", "check"
    rows = (r for r in corpus.voices(speech) if (r["group"], r["language"], r["half"]) == wanted)
    return [speech / row["file"] for row in rows]


def dictation(speech: Path) -> str:
    groups = {"parakeet-mlx": ("parakeet", "auto"), "mlx-whisper": ("base",)}
    return compared(groups, sentences(speech)[::2])


def turbo(speech: Path) -> str:
    return compared({"mlx-whisper:turbo": ("turbo",)}, sentences(speech)[:3])


def podcast(speech: Path) -> str:
    groups = {"parakeet-mlx": ("parakeet",), "mlx-whisper": ("base",)}
    return compared(groups, [speech / corpus.INTERVIEWS[0]])


def live(speech: Path) -> str:
    talk = load_audio(speech / corpus.INTERVIEWS[0])[30 * 16_000 :]
    birds = load_audio(speech / "sounds/ambience_birds.ogg")
    hiss = np.random.default_rng(0).normal(0, 1e-3, len(talk))
    scenes = {"Talk": talk, "A quiet room": hiss, "Birds outside": birds}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.wav") for index in range(len(scenes))]
        for file, samples in zip(files, scenes.values(), strict=True):
            soundfile.write(file, np.resize(samples, LIVE_SECONDS * 16_000), 16_000)
        found = tapped.run("parakeet", HELLO, *files, "--live")
    rows = [
        [scene, f"{100 * m['seconds'] / LIVE_SECONDS:.1f}", f"{m['kernels'] / LIVE_SECONDS:,.0f}"]
        for scene, m in zip(scenes, found, strict=True)
    ]
    return report.table(["Live Parakeet", "Estimated % of the time", "Kernels a second"], rows)


def qwen(speech: Path) -> str:
    talk = speech / corpus.INTERVIEWS[0]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "tools.speech_llms", folder], check=True)
        soundfile.write(clip := Path(folder, "5.wav"), load_audio(talk)[480_000:560_000], 16_000)

        def run(name: str, a_chunk: int, python: str) -> list[dict]:
            options = {"folder": folder, "tokens": {str(clip): 18, str(talk): a_chunk}}
            inputs = HELLO, clip, talk, "--options", json.dumps(options)
            return tapped.run(name, *inputs, python=python)

        # We cut the podcast into 12 chunks, and the peer into 15.
        ours = run("qwen3-asr", 96, sys.executable)
        theirs = run(PEER, 66, PEER_PYTHON)
    rows = [
        [f"{title}, {job}", f"{1000 * m['seconds']:,.0f}", f"{peer['seconds'] / m['seconds']:.2f}"]
        + [f"{float(m[key]):,.0f}" for key in ("kernels", "waits", "gflop", "text")]
        for job, own, peer in zip(("5 s", "podcast"), ours, theirs, strict=True)
        for title, m in (("Qwen3-ASR", own), (PEER, peer))
    ]
    return report.table([*HEADER, "Tokens"], rows)


def estimates(speech: Path) -> str:
    jobs, found = list(benchmark.jobs()), {}
    for model in ("parakeet", "base"):
        measures = tapped.run(model, jobs[0], *jobs)
        found[model] = {job: each["seconds"] for job, each in zip(jobs, measures, strict=True)}
    return json.dumps(found, indent=2) + "\n"


def main() -> None:
    tables = {table.__name__: table for table in (dictation, turbo, podcast, live, qwen, estimates)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--write", action="store_true", help="put it in docs/ or the package")
    arguments = parser.parse_args()
    print(text := tables[arguments.table](arguments.speech.resolve()))
    if arguments.write and arguments.table == "estimates":
        benchmark.ESTIMATES.write_text(text, encoding="utf-8")
    elif arguments.write:
        report.write_section(arguments.table, text)


if __name__ == "__main__":
    main()
