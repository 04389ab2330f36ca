"""`doctor --benchmark`: three jobs timed on this machine, beside their estimates for a Mac."""

import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlx_speech.api.transcriber import Transcriber
from mlx_speech.audio import SAMPLE_RATE, STORY, Samples
from mlx_speech.audio.reader import load_audio

ESTIMATES = Path(__file__).with_name("estimates.json")
"""Seconds on an M4 Pro, by model and job. `python -m tools.meter.tables estimates` writes them."""


class Job(NamedTuple):
    samples: Samples
    run: Callable[[Transcriber, Samples], str]


class Timing(NamedTuple):
    job: str
    audio_seconds: float
    seconds: float
    estimate: float | None


def jobs() -> dict[str, Job]:
    story = load_audio(STORY)
    return {
        "short clip": Job(story[: 4 * SAMPLE_RATE], _text),
        "long recording": Job(np.tile(story, 2), _text),
        "live text": Job(story[: 8 * SAMPLE_RATE], live_text),
    }


def timings(model: Transcriber, alias: str) -> Iterator[Timing]:
    """The second run counts: the first compiles."""
    estimates = json.loads(ESTIMATES.read_bytes()).get(alias, {})
    for name, (samples, run) in jobs().items():
        run(model, samples)
        start = time.perf_counter()
        run(model, samples)
        seconds = time.perf_counter() - start
        yield Timing(name, len(samples) / SAMPLE_RATE, seconds, estimates.get(name))


def live_text(model: Transcriber, samples: Samples, **options: Any) -> str:
    """With every update, however slow the machine."""
    session, block = model.listen(keep_up=False, **options), SAMPLE_RATE // 10
    updates = [session.feed(samples[first:][:block]) for first in range(0, len(samples), block)]
    return "".join(update.text for update in (*updates, session.finish()) if update)


def _text(model: Transcriber, samples: Samples) -> str:
    return model.transcribe(samples).text
