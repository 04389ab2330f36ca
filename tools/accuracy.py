"""Word error rates for the docs: by search, with hotwords, quantised, live, and aligning.

python -m tools.accuracy search|quantize|live|align SPEECH --model parakeet
"""

import argparse
import re
import statistics
from pathlib import Path

import soundfile

import mlx_speech
from tools import alignment, corpus

LM = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAMES = [
    *("Delmonico", "Ephraim", "Helstone", "Manasseh", "Merneptah", "Newberg", "Puttel"),
    *("Sherburn", "Thornton", "Zarathustra"),
]
UNRELATED = [
    f"{first}{second}"
    for first in ("Zor", "Kel", "Vint", "Mar", "Tal", "Bren", "Quil", "Dov", "Sar", "Nex")
    for second in ("ava", "ix", "ondo", "eth", "ura", "isk", "olin", "ador", "enna", "yx")
]


def load_with_memory(name: str):
    """The model, encoding each batch once however many searches are tried on it."""
    model = mlx_speech.load(name)
    recognizer, seen = model._router.recognizer, {}
    encode = recognizer.encode

    def remembered(clips):
        key = hash(b"".join(clip.tobytes() for clip in clips))
        return seen[key] if key in seen else seen.setdefault(key, encode(clips))

    recognizer.encode = remembered
    return model


def hard_clips(arguments) -> tuple[list[Path], list[str]]:
    """LibriSpeech test-other only: the other clips are in Parakeet's training data."""
    rows = [row for row in corpus.rows(arguments.speech, "en.tsv") if "other-" in row["file"]]
    return [arguments.speech / row["file"] for row in rows], [row["text"] for row in rows]


def search(arguments) -> None:
    model, (files, references) = load_with_memory(arguments.model), hard_clips(arguments)

    def count(name: str, text: str) -> int:
        return len(re.findall(rf"\b{name}\b", text, re.IGNORECASE))

    searches = {
        "greedy": {},
        "beam 4": {"beam_size": 4},
        "names as hotwords": {"hotwords": arguments.names},
        "100 unrelated hotwords": {"hotwords": UNRELATED},
        "language model": {"lm": LM},
    }
    for label, options in searches.items():
        texts = [result.text for result in model.transcribe_many(files, language="en", **options)]
        counts = [
            (count(name, reference), count(name, text))
            for name in arguments.names
            for reference, text in zip(references, texts, strict=True)
        ]
        recall = f"{sum(map(min, counts))} of {sum(said for said, _ in counts)}"
        print(f"{label}: WER {corpus.wer(references, texts):.2f}, names {recall}", flush=True)


def quantize(arguments) -> None:
    for bits in (8, 4):
        model = mlx_speech.load(arguments.model, quantize=bits)
        text = model.transcribe(arguments.speech / "long/read.flac").text
        print(f"{bits} bits: WER {corpus.wer([corpus.long_text(arguments.speech)], [text]):.2f}")


def live(arguments) -> None:
    """Feeds 100 ms blocks. A word's delay is the audio fed when it was committed, less its end."""
    said = [
        each for each in corpus.utterances(arguments.speech) if each["end"] <= arguments.seconds
    ]
    samples, rate = soundfile.read(arguments.speech / "long/read.flac", dtype="float32")
    samples = samples[: round((said[-1]["end"] + 0.3) * rate)]
    model = mlx_speech.load(arguments.model)
    session = model.listen(keep_up=not arguments.every_update)
    blocks = (samples[start : start + rate // 10] for start in range(0, len(samples), rate // 10))
    updates = [*filter(None, map(session.feed, blocks)), session.finish()]
    delays = [update.audio_seconds - word.end for update in updates for word in update.committed]
    reference = [" ".join(each["text"] for each in said)]
    text = "".join(update.text for update in updates)
    print(text)
    print(f"live: WER {corpus.wer(reference, [text]):.2f}, delay {statistics.median(delays):.2f} s")
    print(f"file: WER {corpus.wer(reference, [model.transcribe(samples).text]):.2f}")


def align(arguments) -> None:
    model = mlx_speech.load(arguments.model)
    print(f"median error: {1000 * alignment.median_error(arguments.speech, model.align):.0f} ms")
    print(f"misplaced: {alignment.misplaced(arguments.speech, model.align)}")


def main() -> None:
    commands = {command.__name__: command for command in (search, quantize, live, align)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=commands)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default="parakeet")
    parser.add_argument("--names", type=lambda text: text.split(","), default=NAMES)
    parser.add_argument("--seconds", type=float, default=1e9, help="live: only this much")
    parser.add_argument("--every-update", action="store_true", help="live: as a fast machine would")
    arguments = parser.parse_args()
    commands[arguments.measure](arguments)


if __name__ == "__main__":
    main()
