"""Accuracy in real rooms, beside the peers: the table of docs/performance.md.

python -m tools.rooms SPEECH [--runtimes ...] [--peer-python .venv-peers/bin/python]
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from tools import corpus
from tools.bench import report

RUNTIMES = {
    "base": ("mlx-speech", "base"),
    "parakeet": ("mlx-speech", "parakeet"),
    "faster-whisper": ("faster-whisper-vad", "base"),
    "mlx-whisper": ("mlx-whisper", "base"),
    "parakeet-mlx": ("parakeet-mlx", "parakeet"),
}


def transcribe(runtime: str, model: str, files: list[str]) -> list[str]:
    if runtime == "mlx-speech":
        import mlx_speech

        return [result.text for result in mlx_speech.load(model).transcribe_many(files)]
    from tools.bench import transcribe

    return list(map(transcribe.RUNTIMES[runtime](model, "float32", False, 1), files))


def measure(name: str, arguments: argparse.Namespace) -> list[str]:
    groups = corpus.rooms(arguments.speech)
    files = [str(file) for group in groups.values() for file in group]
    python = sys.executable if RUNTIMES[name][0] == "mlx-speech" else arguments.peer_python
    script = (
        "import json, sys, tools.rooms as r; print(json.dumps(r.transcribe(*json.load(sys.stdin))))"
    )
    request = json.dumps([*RUNTIMES[name], files])
    output = subprocess.check_output([python, "-c", script], input=request, text=True)
    texts = dict(zip(map(Path, files), json.loads(output.splitlines()[-1]), strict=True))
    sounds = groups.pop("sounds")
    rates = (corpus.wer_of(group, [texts[file] for file in group]) for group in groups.values())
    worded = sum(any(map(str.isalnum, texts[file])) for file in sounds)
    return [" ".join(RUNTIMES[name]), str(worded), *(f"{rate:.1f}" for rate in rates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--runtimes", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    arguments = parser.parse_args()
    header = ["Runtime", "Sounds with words", "Meetings, WER %", "Other talk, WER %", "Song, WER %"]
    print(report.table(header, [measure(name, arguments) for name in arguments.runtimes]))


if __name__ == "__main__":
    main()
