"""How promptly live turns start and end in noise, and how often a noise alone starts one.

python -m tools.turns check SPEECH [--update-seconds S]
python -m tools.turns fit SPEECH, on the `tune` halves, prints the weights of live/turning.py
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import mlx_speech
from mlx_speech.audio.activity import FRAMES_PER_SECOND, Activity
from mlx_speech.audio.chunks import Chunk
from mlx_speech.core.options import Options
from mlx_speech.pipeline.live import cutting, turning
from tools import corpus

RATE, GAP_SECONDS, SENTENCES, DB_DOWN = 16_000, 1.5, 3, 20
SILENCE_SECONDS, GRACE_SECONDS, AUDIBLE_DB = 0.5, 0.4, 25
FALSE_START_COST = 5  # A sound has many moments to pass for a voice, and one is enough.
WITH_VOICES = ("ambience_coffee_shop", "ambience_city")
Span = tuple[float, float]


def sounds(speech: Path, half: str | None = None) -> dict[str, np.ndarray]:
    rows = (r for r in corpus.rooms(speech) if r["group"] == "sounds" and half in (None, r["half"]))
    return {Path(row["file"]).stem: mlx_speech.load_audio(speech / row["file"]) for row in rows}


def scenes(
    speech: Path, half: str, model: mlx_speech.Transcriber
) -> Iterator[tuple[str, np.ndarray, list[Span]]]:
    """Each sound under a few sentences, and where their words lie by `model` in the clean clips."""
    rows = [
        row
        for row in corpus.voices(speech)
        if (row["group"], row["half"]) == ("sentences", half) and corpus.can_read("parakeet", row)
    ]
    order = itertools.cycle(np.random.default_rng(0).permutation(len(rows)))
    for name, sound in sounds(speech).items():
        if name in WITH_VOICES:
            continue
        parts, spans = [gap := np.zeros(round(GAP_SECONDS * RATE), np.float32)], []
        while len(spans) < SENTENCES:
            clip = mlx_speech.load_audio(speech / (row := rows[next(order)])["file"])
            words = model.transcribe(clip, language=row["language"], word_timestamps=True).words
            if words:
                said = clip[round(words[0].start * RATE) : round(words[-1].end * RATE)]
                # A model's times take in some of the quiet beside a word.
                level, start = Activity(said).level, sum(map(len, parts)) / RATE
                audible = np.flatnonzero(level > level.max() - AUDIBLE_DB) / FRAMES_PER_SECOND
                spans.append((start + audible[0], start + audible[-1]))
                parts += 0.05 * said / said.std(), gap
        voice = np.concatenate(parts)
        noise = np.resize(sound, len(voice))
        yield name, voice + noise * (0.05 * 10 ** (-DB_DOWN / 20) / noise.std()), spans


def edges(model: mlx_speech.Transcriber, samples: np.ndarray, update: float) -> dict[str, list]:
    """When each start and each end was announced."""
    session = model.listen(update_seconds=update, keep_up=False, silence_seconds=SILENCE_SECONDS)
    found: dict[str, list[float]] = {"start": [], "end": []}
    for each in filter(None, map(session.feed, np.split(samples, range(320, len(samples), 320)))):
        for event in each.events:
            if isinstance(event, mlx_speech.TurnEdge):
                found[event.kind].append(each.audio_seconds)
    return found


def check(speech: Path, model: mlx_speech.Transcriber, update: float) -> None:
    prompt = []
    for name, samples, spans in scenes(speech, "check", model):
        found = edges(model, samples, update)
        for start, end in spans:
            started = any(abs(time - start) <= GRACE_SECONDS for time in found["start"])
            ended = any(0 <= time - end <= SILENCE_SECONDS + GRACE_SECONDS for time in found["end"])
            prompt.append((started, ended))
        print(name, prompt[-len(spans) :], flush=True)
    starts, ends = np.sum(prompt, axis=0)
    print(f"Of {len(prompt)} turns, {starts} start and {ends} end in time.", flush=True)
    false = [name for name, each in sounds(speech).items() if edges(model, each, update)["start"]]
    print(f"{len(false)} sounds start a turn: {', '.join(false)}")


def moments(model: mlx_speech.Transcriber, samples: np.ndarray, stops: np.ndarray) -> list:
    """The features at those of these times at which the detector hears a voice."""
    detector, found = model._companions.detector(Options()), []
    for stop in (stops * RATE).astype(int):
        history = samples[max(0, stop - cutting.HISTORY) : stop]
        before = Chunk(0, history[-3 * RATE // 2 : -RATE // 2])
        chunk = cutting.extended(before, history, min(len(history), RATE // 2), detector)
        features = turning.onset_features(chunk, len(chunk.speech))
        found += [list(features.values())[1:]] * (features["voice"] > 0)
    return found


def fit(speech: Path, model: mlx_speech.Transcriber) -> None:
    from sklearn.linear_model import LogisticRegression

    onsets, others = [], []
    for _, samples, spans in scenes(speech, "tune", model):
        starts, ends = np.array(spans).T
        onsets += moments(model, samples, np.add.outer(starts, [0.2, 0.3, 0.4]).ravel())
        others += moments(model, samples, np.add.outer(ends, [0.8, 1.3]).ravel())
    for samples in sounds(speech, "tune").values():
        others += moments(model, samples, np.arange(0.2, min(20, len(samples) / RATE), 0.2))
    labels = [True] * len(onsets) + [False] * len(others)
    fitted = LogisticRegression(class_weight={True: 1, False: FALSE_START_COST})
    fitted.fit(onsets + others, labels)
    weights = np.round([*fitted.intercept_, *fitted.coef_[0]], 2).tolist()
    print(dict(zip(turning.WEIGHTS, weights, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("check", "fit"))
    parser.add_argument("speech", type=Path)
    parser.add_argument("--update-seconds", type=float, default=0.5)
    arguments, model = parser.parse_args(), mlx_speech.load("parakeet")
    if arguments.job == "fit":
        fit(arguments.speech, model)
    else:
        check(arguments.speech, model, arguments.update_seconds)


if __name__ == "__main__":
    main()
