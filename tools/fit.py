"""Fit mlx_speech/core/weights.json on the `tune` halves, and measure it on the rest.

python -m tools.fit names|words|check base|parakeet SPEECH
"""

import json
import random
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from rapidfuzz.distance import Levenshtein
from sklearn.linear_model import LogisticRegression

import mlx_speech
from mlx_speech.core import weights
from mlx_speech.decoding import confidence
from mlx_speech.evaluation.normalizers import normalized
from mlx_speech.pipeline import naming
from mlx_speech.text.frequency import frequencies, zipf
from mlx_speech.text.scripts import uses_spaces
from mlx_speech.text.words import WORD
from tools import corpus

KINDS = {"base": "decoder", "parakeet": "transducer"}
RARE = 3.8  # On the Zipf scale. The LibriSpeech biasing lists leave out the commonest 5,000 words.
LOOSE_ODDS = -6.0
# The odds are for a list of 1,000. A longer one shows more of the rare false matches.
SIZE, MORE = 1000, 5


def clips(speech: Path, model: str, half: str) -> list[corpus.Row]:
    rows = corpus.voices(speech) + [
        row | {"language": "en"}
        for row in corpus.rooms(speech)
        if row["file"].startswith("talk/") and row["file"] not in corpus.INTERVIEWS
    ]
    return [
        row
        for row in rows
        if row["half"] == half and corpus.can_read(model, row) and uses_spaces(row["language"])
    ]


def plain(text: str, language: str) -> list[str]:
    return normalized(text, "english" if language == "en" else "basic").split()


def names(model: str, speech: Path) -> Iterator[tuple[dict, bool]]:
    """Each near miss, and whether its phrase was said. Lists are like the benchmark's."""
    rows = clips(speech, model, "tune")
    rows += (
        r | {"language": "en"} for r in corpus.rows(speech, "en.tsv") if "other" not in r["file"]
    )
    loaded, draw, seen = mlx_speech.load_transcriber(model), random.Random(0), []

    def record(self: naming.Naming, hotwords: tuple) -> None:
        found = self.scored(self.near_misses(naming._lexicon(hotwords), LOOSE_ODDS))
        seen.extend((each, [segment.text for segment in self.segments]) for each in found)

    for row in rows:
        language, said = row["language"], plain(row["text"], row["language"])
        words = [each.lower() for each in WORD.findall(row["text"]) if len(each) > 3]
        rare = [each for each in words if zipf(each, language) < RARE]
        others = [
            each for each in list(frequencies(language, "best"))[8000:150_000] if each.isalpha()
        ]
        listed = rare + [
            each for each in draw.sample(others, min(len(others), MORE * SIZE)) if len(each) > 3
        ]
        with mock.patch.object(naming.Naming, "take_hotwords", record):
            loaded.transcribe(speech / row["file"], language=language, hotwords=listed)
        for (index, match, features, _, text), texts in seen:
            new = [*texts]
            new[index] = texts[index][: match.start] + text + texts[index][match.stop :]
            before, after = (
                Levenshtein.distance(said, plain("".join(t), language)) for t in (texts, new)
            )
            yield features, match.phrase in rare and after < before
        seen.clear()


def judged(words: list, reference: str, language: str) -> list[bool | None]:
    """Whether each word is right. None for a filler, which references need not have."""
    parts = [plain(word.word, language) for word in words]
    owners = [index for index, own in enumerate(parts) for _ in own]
    # Word by word on both sides, so that a number in several words is cut alike.
    said = [part for word in reference.split() for part in plain(word, language)]
    edits = Levenshtein.editops([part for own in parts for part in own], said)
    wrong = {owners[each.src_pos] for each in edits if each.tag != "insert"}
    return [index not in wrong if own else None for index, own in enumerate(parts)]


def heard(model: str, speech: Path, half: str) -> Iterator[tuple[corpus.Row, object, bool]]:
    loaded, rows = mlx_speech.load_transcriber(model), clips(speech, model, half)
    for row in rows:
        found = loaded.transcribe(
            speech / row["file"], language=row["language"], word_timestamps=True
        )
        for word, right in zip(
            found.words, judged(found.words, row["text"], row["language"]), strict=True
        ):
            if right is not None:
                yield row, word, right


def words(model: str, speech: Path) -> Iterator[tuple[dict, bool]]:
    """A word's probability stands in for its number, which leads back to its features."""
    seen = []

    def numbered(_: str, features: dict) -> float:
        seen.append(features)
        return len(seen) - 1

    with mock.patch.multiple(confidence, log_odds=numbered, probability_of=float):
        for _, word, right in heard(model, speech, "tune"):
            yield seen[int(word.probability)], right


def fitted(examples: list[tuple[dict, bool]], false_weight: float) -> dict[str, float]:
    table = np.array([list(features.values()) for features, _ in examples])
    mean, spread = table.mean(axis=0), table.std(axis=0) + 1e-9
    model = LogisticRegression(class_weight={False: false_weight, True: 1})
    model.fit((table - mean) / spread, [label for _, label in examples])
    found = model.coef_[0] / spread
    named = {
        "bias": model.intercept_[0] - found @ mean,
        **dict(zip(examples[0][0], found, strict=True)),
    }
    return {name: round(float(value), 3) for name, value in named.items()}


def check(model: str, speech: Path, half: str = "check") -> None:
    found = [(word.probability, right) for _, word, right in heard(model, speech, half)]
    sure, right = map(np.array, zip(*found, strict=True))
    print(f"{len(sure)} words, of which {np.mean(~right):.1%} are wrong")
    for limit in (0.5, 0.6, 0.7, 0.75, 0.8):
        shaded = sure < limit
        print(
            f"Under {limit}: {shaded.mean():.1%} of all, {shaded[~right].mean():.1%} of the wrong"
        )
    bins = np.digitize(sure, [0.3, 0.5, 0.7, 0.85, 0.95])
    for index, count in sorted(Counter(bins).items()):
        print(
            f"{count} at {sure[bins == index].mean():.2f}: {right[bins == index].mean():.2f} right"
        )


def main(what: str, model: str, speech: str, *half: str) -> None:
    if what == "check":
        return check(model, Path(speech), *half)
    examples = list({"names": names, "words": words}[what](model, Path(speech)))
    found = fitted(examples, 1 / MORE if what == "names" else 1)
    models = json.loads(weights.PATH.read_text()) | {f"{what} by {KINDS[model]}": found}
    weights.PATH.write_text(json.dumps(models, indent=1) + "\n")
    print(found)


if __name__ == "__main__":
    main(*sys.argv[1:])
