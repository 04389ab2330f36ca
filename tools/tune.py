"""Set the guard's numbers by errors and stray words, end to end, on the `tune` halves.

python -m tools.tune base|parakeet SPEECH
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import mlx_speech
from mlx_speech.pipeline import detect, guard, stages, triggers
from tools import corpus

PIECES_OF_A_SOUND = 4


def clips(speech: Path, model: str) -> list[dict]:
    """Each row with its `audio`. Most noises that reach a recogniser are brief, so pieces too."""
    rows = [row for row in corpus.voices(speech) + corpus.rooms(speech) if row["half"] == "tune"]
    rows = [
        row for row in rows if row["file"] not in corpus.INTERVIEWS and corpus.can_read(model, row)
    ]
    found = [row | {"audio": mlx_speech.load_audio(speech / row["file"])} for row in rows]
    random = np.random.default_rng(0)
    for row in [row for row in found if not row["text"] for _ in range(PIECES_OF_A_SOUND)]:
        size = int(11_200 * 7 ** random.random())
        piece = row["audio"][random.integers(max(1, len(row["audio"]) - size)) :][:size]
        found.append(row | {"audio": piece})
    return found


def first_readings(model: mlx_speech.Transcriber, row: dict) -> list:
    stages.guard = lambda readings: found.extend(readings) or readings
    found = []
    model.transcribe(row["audio"], language=row.get("language"))
    return found


def remember_the_models() -> None:
    """Each setting then costs only the readings that no earlier one asked for."""
    decode, marked, read, marks = guard.decode, detect.marked, {}, {}

    def decode_once(task):
        key = task.recording, task.chunk.offset, task.chunk.stop, task.language
        return read.get(key) or read.setdefault(key, *decode([task]))

    def mark_once(pairs):
        marks.update(marked(pair for pair in pairs if pair[1] not in marks))
        return marks

    guard.decode = lambda tasks: list(map(decode_once, tasks))
    guard.detect = SimpleNamespace(marked=mark_once)


def result(rows: list[dict], firsts: list[list]) -> str:
    with tempfile.TemporaryDirectory() as name:
        for index, readings in enumerate(firsts):
            text = "".join(each.text for each in guard.guard(readings))
            Path(name, f"{index}.txt").write_text(text, encoding="utf-8")
        listed = [
            {"file": f"{index}.wav", "text": row["text"], "language": row.get("language", "")}
            for index, row in enumerate(rows)
        ]
        table = corpus.write_table(Path(name), listed, Path(name, "references.csv"))
        (found,) = mlx_speech.evaluate(table, hypotheses=name).systems
    return f"WER {found.rate:.2f}, {found.empty} empty, words for {found.invented} sounds"


if __name__ == "__main__":
    rows, model = clips(Path(sys.argv[2]), sys.argv[1]), mlx_speech.load_transcriber(sys.argv[1])
    firsts, recognizer = [first_readings(model, row) for row in rows], model._router.recognizer
    remember_the_models()
    traits = recognizer.traits
    for odds in traits.least_odds * np.array([0.25, 0.5, 2, 4, 1]):
        recognizer.traits = replace(traits, least_odds=odds)
        print(f"least_odds {odds:g}: {result(rows, firsts)}", flush=True)
    for number, others in {"SURE": (0.75, 0.95), "HOLE_SECONDS": (0.5, 1.2, 2)}.items():
        for value in (*others, getattr(triggers, number)):
            setattr(triggers, number, value)
            print(f"{number} {value:g}: {result(rows, firsts)}", flush=True)
