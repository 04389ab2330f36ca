"""Fit the pipeline's scores on the `tune` halves, and write their weights into the package.

python -m tools.fit SPEECH
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import mlx_speech
from mlx_speech.pipeline.scores import SHARED
from tools.fit import auto, clips, missing, said
from tools.fit.logistic import Example, Weights, fit
from tools.fit.readings import readings


class Recipe(NamedTuple):
    """The features of each score. Those left out did not help in cross-validation."""

    said: str
    plainly_said: str
    missing: str
    dropped_speech: float
    """Its cost, where a stray word's is 1: as high as keeps words off all but two sounds."""
    unnoticed_loss: float
    """Where a needless second look costs 1. Whisper invents text for the scraps that it gets."""


RECIPES = {
    "base": Recipe(
        "voice company unread silence seconds grunts repeats echo",
        "silence seconds length grunts repeats echo",
        "voice text gap",
        3,
        1 / 3,
    ),
    "parakeet": Recipe(
        "voice company confidence grunts", "confidence surest length grunts", "voice", 10, 1
    ),
}
# Another model's confidence may run higher or lower, so the cautious weights do without it.
CAUTIOUS = Recipe("voice company unread grunts repeats echo", "", "voice text gap", 5, 1 / 3)
# The cost of a wrong no, where a wrong yes costs 1.
NEEDLESS_WITNESS = 1 / 20  # Calling the detector costs only time.
FOREIGN_SPEECH_TO_PARAKEET = 2
NEEDLESS_TRIAL = 1 / 50


def judging(recipe: Recipe, spoken: list[Example], lost: list[Example]) -> dict[str, Weights]:
    alone = recipe.plainly_said
    return {
        "said": fit(spoken, recipe.said, recipe.dropped_speech),
        "plainly_said": fit(spoken, alone, NEEDLESS_WITNESS) if alone else {"bias": -1.0},
        "missing": fit(lost, recipe.missing, recipe.unnoticed_loss),
    }


def write(path: Path, scores: dict[str, Weights]) -> None:
    path.write_text(json.dumps(scores, indent=2) + "\n", encoding="utf-8")
    print(path, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    folder = parser.parse_args().speech
    voices, rooms = clips.voices(folder, "tune"), clips.rooms(folder, "tune")
    sounds = [clip for clip in rooms if clip.kind == "sounds"]
    heard = [*voices, *clips.made(voices, sounds), *rooms]
    heard += clips.prompted(heard)

    all_spoken, all_lost = [], []
    for name, recipe in RECIPES.items():
        model = mlx_speech.load(name)
        found = readings(model, heard)
        spoken, lost = said.examples(found), list(missing.examples(found))
        write(model._router.recognizer.traits.weights, judging(recipe, spoken, lost))
        all_spoken += spoken
        all_lost += lost

    foreign = auto.examples(voices)
    scores = judging(CAUTIOUS, all_spoken, all_lost) | {
        "foreign": fit(foreign, "guess confidence agreement", FOREIGN_SPEECH_TO_PARAKEET),
        "plainly_foreign": fit(foreign, "guess", NEEDLESS_TRIAL),
    }
    write(SHARED, scores)


if __name__ == "__main__":
    main()
