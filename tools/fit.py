"""Fit mlx_speech/core/weights.json on the `tune` halves, and measure it on the rest.

python -m tools.fit names|words|check base|parakeet SPEECH
"""

import functools
import json
import operator
import random
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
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
from mlx_speech.pipeline.lexicon import Lexicon
from mlx_speech.text.frequency import frequencies, zipf
from mlx_speech.text.scripts import uses_spaces
from mlx_speech.text.words import WORD
from tools import corpus

KINDS = {"base": "decoder", "parakeet": "transducer"}
RARE = 3.8  # On the Zipf scale. The LibriSpeech biasing lists leave out the commonest 5,000 words.
LOOSE_ODDS = -2.0
SNR = {"base": 6, "parakeet": 0}  # In dB: enough noise for errors.
# The odds are for a list of 1,000. A longer one shows more of the rare false matches.
SIZE, MORE = 1000, 3

Examples = list[tuple[dict, bool]]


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


def rare_words(row: corpus.Row) -> list[str]:
    words = [each.lower() for each in WORD.findall(row["text"]) if len(each) > 3]
    return [each for each in words if zipf(each, row["language"]) < RARE]


@functools.cache
def listable(language: str) -> list[str]:
    words = list(frequencies(language, "best"))[1000:150_000]
    return [each for each in words if each.isalpha() and len(each) > 3]


def readings(model: str, speech: Path) -> Iterator[tuple[corpus.Row, naming.Naming]]:
    """English clips with a rare word are heard in noise as well, for more misses."""
    rows = clips(speech, model, "tune")
    rows += (
        r | {"language": "en"} for r in corpus.rows(speech, "en.tsv") if "other" not in r["file"]
    )
    loaded, seen = mlx_speech.load_transcriber(model), []
    room = mlx_speech.load_audio(speech / "sounds/ambience_coffee_shop.ogg")
    for row in rows:
        versions = [samples := mlx_speech.load_audio(speech / row["file"])]
        if row["language"] == "en" and not row["file"].startswith("talk/") and rare_words(row):
            noise = np.resize(room, len(samples))
            versions += [samples + noise * samples.std() / noise.std() / 10 ** (SNR[model] / 20)]
        with mock.patch.object(naming.Naming, "take_hotwords", lambda self, _: seen.append(self)):
            for each in versions:
                loaded.transcribe(each, language=row["language"], hotwords=row["text"].split()[:1])
        while seen:
            yield row, seen.pop(0)


def names(read: Iterable[tuple[corpus.Row, naming.Naming]]) -> dict[str, Examples]:
    """Each near miss, and whether its phrase was said. Lists are like the benchmark's.

    The earlier weights choose which are scored.
    """
    found = {"misses": [], "names": []}
    for row, reading in read:
        language, rare = row["language"], rare_words(row)
        said, texts = plain(row["text"], language), [each.text for each in reading.segments]
        others = listable(language)
        others = random.Random("".join(texts)).sample(others, min(len(others), MORE * SIZE))
        misses = list(reading.near_misses(Lexicon(rare + others)))
        scored = reading.scored(reading.hopeful(misses, LOOSE_ODDS))
        for examples, candidates in zip(found.values(), (misses, scored), strict=True):
            for index, (start, stop, phrase, *_), features, *_ in candidates:
                new = [*texts]
                new[index] = texts[index][:start] + phrase + texts[index][stop:]
                errors = (
                    Levenshtein.distance(said, plain("".join(t), language)) for t in (new, texts)
                )
                examples.append((features, phrase in rare and operator.lt(*errors)))
    return found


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


def fitted(examples: Examples, false_weight: float) -> dict[str, float]:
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


def save(found: dict[str, Examples], model: str, false_weight: float) -> None:
    new = {f"{name} by {KINDS[model]}": fitted(own, false_weight) for name, own in found.items()}
    models = json.loads(weights.PATH.read_text()) | new
    weights.PATH.write_text(json.dumps(dict(sorted(models.items())), indent=1) + "\n")
    print(new)


def main(what: str, model: str, speech: str, *half: str) -> None:
    if what == "check":
        check(model, Path(speech), *half)
    elif what == "names":
        save(names(readings(model, Path(speech))), model, 1 / MORE)
    else:
        save({what: list(words(model, Path(speech)))}, model, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
