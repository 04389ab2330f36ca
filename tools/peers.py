"""Write a peer's transcripts of the test speech, for `evaluate --hypotheses`.

.venv-peers/bin/python -m tools.peers mlx-whisper|parakeet-mlx SPEECH FOLDER

What FOLDER already holds is kept, so a stopped run goes on.
"""

import argparse
from pathlib import Path

from tools import corpus
from tools.bench.transcribe import RUNTIMES

MODELS = {"mlx-whisper": "base", "parakeet-mlx": "parakeet"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=MODELS)
    parser.add_argument("speech", type=Path)
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    model = MODELS[arguments.peer]
    transcribe = RUNTIMES[arguments.peer](model, "float32")
    voices = [row for row in corpus.voices(arguments.speech) if row["half"] == "check"]
    for row in corpus.rooms(arguments.speech) + voices:
        target, language = (arguments.folder / row["file"]).with_suffix(".txt"), row.get("language")
        if target.exists() or not corpus.can_read(model, row):
            continue
        given = {"language": language} if model == "base" else {}  # parakeet-mlx takes none.
        text = transcribe(str(arguments.speech / row["file"]), **given)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
