"""`evaluate` on made-up transcripts, in a process of its own. Prints its measures as JSON."""

import json
import random
import sys
import tempfile
import time
from pathlib import Path

import mlx_speech
from tools.bench.transcribe import peak_megabytes

STORY = Path(__file__).parents[2] / "tests" / "data" / "story.txt"


def main(rows, words, **_):
    """One word in ten is wrong."""
    dice, vocabulary = random.Random(0), STORY.read_text(encoding="utf-8").split()
    with tempfile.TemporaryDirectory() as folder:
        references, written = Path(folder, "references.tsv"), Path(folder, "written.tsv")
        with references.open("w") as said, written.open("w") as heard:
            for file in (said, heard):
                print("path", "speaker", "text", sep="\t", file=file)
            for row in range(rows):
                text = dice.choices(vocabulary, k=words)
                other = [word if dice.random() > 0.1 else dice.choice(vocabulary) for word in text]
                for file, line in ((said, text), (heard, other)):
                    print(f"{row}.wav", row // 20, " ".join(line), sep="\t", file=file)
        start = time.perf_counter()
        mlx_speech.evaluate(references, hypotheses=written).to_html()
    print(json.dumps({"seconds": time.perf_counter() - start, "megabytes": peak_megabytes()}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
