"""Strings of digits as Kokoro speaks them, and new strings cut together from those."""

import itertools
from typing import NamedTuple

import numpy as np
import soxr

import mlx_speech
from tools import kokoro

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
VOICES = ("af_heart", "am_michael", "bf_emma", "af_bella")
RATE, LONGEST_SECONDS, MOST_DIGITS = 16_000, 6, 16


class Take(NamedTuple):
    samples: np.ndarray
    digits: list[int]
    edges: list[int]
    """The sample at which each digit starts, and the one at which the last ends."""

    @property
    def text(self) -> str:
        return " ".join(DIGITS[digit] for digit in self.digits)


def spoken(seed: int, count: int, lengths: tuple[int, int]) -> list[Take]:
    random, model, takes = np.random.default_rng(seed), mlx_speech.load(kokoro.folder()), []
    for voice in itertools.islice(itertools.cycle(VOICES), count):
        digits = random.integers(10, size=random.integers(*lengths)).tolist()
        text, speed = " ".join(DIGITS[each] for each in digits) + ".", random.uniform(0.85, 1.1)
        speech = model.speak(text, voice=voice, speed=speed)
        words, samples = speech.words, soxr.resample(speech.samples, speech.sample_rate, RATE)
        middles = [(a.end + b.start) / 2 for a, b in itertools.pairwise(words)]
        seconds = [max(0, words[0].start - 0.1), *middles, words[-1].end + 0.1]
        takes.append(Take(samples, digits, [min(len(samples), int(s * RATE)) for s in seconds]))
    return takes


def cut_together(takes: list[Take], seconds: float, random: np.random.Generator) -> Take:
    """Runs of digits with pauses and noise. Returns each digit's start and end as `edges`."""
    samples = np.zeros(int(seconds * RATE), np.float32)
    at, digits, edges = int(random.uniform(0, 0.4) * RATE), [], []
    while random.random() > 0.02:
        take = takes[random.integers(len(takes))]
        first = random.integers(len(take.digits)) * (random.random() > 0.3)
        stop = min(
            len(take.digits), first + random.integers(1, 9), first + MOST_DIGITS - len(digits)
        )
        while stop > first and at + take.edges[stop] - take.edges[first] > len(samples):
            stop -= 1
        if stop == first:
            break
        piece = take.samples[take.edges[first] : take.edges[stop]]
        samples[at : at + len(piece)] = piece * random.uniform(0.5, 1)
        digits += take.digits[first:stop]
        edges += itertools.pairwise(
            at + e - take.edges[first] for e in take.edges[first : stop + 1]
        )
        at += len(piece) + int(RATE * random.choice([0, random.uniform(0, 1.2)]))
    samples *= random.uniform(0.3, 1) / max(np.abs(samples).max(), 0.01)
    noise = random.standard_normal(len(samples), np.float32) * np.float32(
        10 ** random.uniform(-6, -2.5)
    )
    return Take(samples + noise, digits, edges)
