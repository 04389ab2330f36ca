"""Clips in which it is known where someone speaks, made from one half of the test speech."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlx_speech.audio import SAMPLE_RATE
from mlx_speech.audio.activity import FRAME, Activity
from mlx_speech.audio.reader import load_audio
from tools import corpus

PIECES_OF_A_SOUND, CUTS, MIXTURES, SEQUENCES = 7, 80, 36, 16


class Clip(NamedTuple):
    name: str
    kind: str
    samples: np.ndarray
    language: str | None = None
    text: str | None = None
    speech_ends: float = math.inf
    """Nothing is said after this many seconds."""
    prompt: str | None = None


def voices(folder: Path, half: str) -> list[Clip]:
    return [
        Clip(
            row["file"],
            row["group"],
            load_audio(folder / row["file"]),
            row["language"],
            row["text"],
        )
        for row in corpus.voices(folder)
        if row["half"] == half
    ]


def rooms(folder: Path, half: str) -> list[Clip]:
    return [
        Clip(row["file"], row["group"], load_audio(folder / row["file"]), None, row["text"], ends)
        for row in corpus.rooms(folder)
        if row["half"] == half
        for ends in [math.inf if row["text"] else 0.0]
    ]


def made(speech: list[Clip], sounds: list[Clip]) -> Iterator[Clip]:
    """The hard cases, of which recordings hold too few."""
    random = np.random.default_rng(0)

    def draw(clips: list[Clip], count: int) -> list[Clip]:
        return [clips[index] for index in random.choice(len(clips), count, count > len(clips))]

    def piece(samples: np.ndarray, shortest: float, longest: float) -> np.ndarray:
        size = int(SAMPLE_RATE * shortest * (longest / shortest) ** random.random())
        return samples[random.integers(max(1, len(samples) - size)) :][:size]

    for sound in sounds:
        for index in range(PIECES_OF_A_SOUND):
            samples = piece(sound.samples, 0.5, 5)
            yield Clip(
                f"{sound.name} {index}", "pieces", samples, "en" if index % 2 else None, "", 0
            )
    for clip in draw([each for each in speech if each.kind != "words"], CUTS):
        yield Clip(clip.name, "cuts", piece(_loud_part(clip.samples), 0.5, 2), clip.language)
    short = [each for each in speech if each.kind != "sentences"]
    for clip, sound in zip(draw(short, MIXTURES), draw(sounds, MIXTURES), strict=True):
        noise = np.resize(piece(sound.samples, 5, 5), len(clip.samples))
        gain = _loud_part(clip.samples).std() / max(noise.std(), 1e-6)
        mixed = clip.samples + noise * np.float32(gain * 10 ** (-random.uniform(5, 15) / 20))
        yield clip._replace(kind="mixtures", samples=mixed)
    for clip, sound in zip(draw(short, SEQUENCES), draw(sounds, SEQUENCES), strict=True):
        noise = piece(sound.samples, 5, 10)
        joined = np.concatenate([clip.samples, noise * clip.samples.std() / max(noise.std(), 1e-6)])
        ends = len(clip.samples) / SAMPLE_RATE
        yield clip._replace(kind="sequences", samples=joined, speech_ends=ends)


def prompted(clips: list[Clip]) -> list[Clip]:
    """Some clips again, with a prompt to copy: a sound gets a command, and speech its own text."""
    sounds, speech = ([c for c in clips if c.kind == kind] for kind in ("pieces", "learners"))
    return [
        clip._replace(language="en", prompt=clip.text or "Open the calendar, Lumen.")
        for clip in (*sounds[::4], *speech[::2])
    ]


def _loud_part(samples: np.ndarray) -> np.ndarray:
    """From the first syllable to the last, without the click of a button at either end."""
    level = Activity(samples).level
    loud = np.flatnonzero(level > np.quantile(level, 0.9) - 10)
    first, last = np.quantile(loud, (0.05, 0.95)).astype(int)
    return samples[first * FRAME : (last + 1) * FRAME]
