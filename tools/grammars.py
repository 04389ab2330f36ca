"""How often speech is understood with a grammar, and how often other speech is forced into one.

python -m tools.grammars MODEL tune|check SPEECH [TRIAL...]
"""

import csv
import re
import runpy
import sys
from pathlib import Path

import mlx_speech
from tools import corpus

DRINKS = "americano|cappuccino|espresso|latte|mocha|coffee"


def trials(speech: Path, half: str) -> dict:
    """By name: the rows, a row's options, and whether a result counts."""
    grammar, understood = speech / "orders.gbnf", runpy.run_path(speech / "orders.py")["understood"]
    with (speech / "orders.tsv").open(encoding="utf-8") as file:
        orders = list(csv.DictReader(file, delimiter="\t"))
    english = [row for row in corpus.voices(speech) if row["language"] == "en"]
    commands = [row for row in english if "/words/an" in row["file"]]
    others = [row for row in english if row["group"] != "learners"]
    others += (row for row in corpus.rooms(speech) if not row["text"])
    words = sorted({row["text"] for row in commands})

    def lacking(row: dict) -> dict:
        return {"grammar": grammar.read_text().replace(re.search(DRINKS, row["drink"])[0], "tea")}

    def taken(result: mlx_speech.Transcript, _: dict) -> bool:
        return bool(result.in_grammar)

    found = {
        "orders": (orders, lambda _: {"grammar": grammar}, lambda t, r: understood(t.text, r)),
        "commands": (commands, lambda _: {"choices": words}, lambda t, r: t.text == r["text"]),
        "others": (others, lambda _: {"grammar": grammar}, taken),
        "unlisted-drinks": (orders, lacking, taken),
        "unlisted-commands": (
            commands,
            lambda r: {"choices": [w for w in words if w != r["text"]]},
            taken,
        ),
    }
    return {
        k: ([r for r in rows if r["half"] == half], *rest) for k, (rows, *rest) in found.items()
    }


if __name__ == "__main__":
    model, speech = mlx_speech.load_transcriber(sys.argv[1]), Path(sys.argv[3])
    for name, (rows, options, counts) in trials(speech, sys.argv[2]).items():
        if name in (sys.argv[4:] or [name]):
            results = (
                model.transcribe(speech / r["file"], language="en", **options(r)) for r in rows
            )
            print(f"{name}: {sum(map(counts, results, rows))} of {len(rows)}", flush=True)
