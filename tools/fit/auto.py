"""Is the language one that Parakeet lacks?"""

from collections.abc import Iterable

import mlx_speech
from mlx_speech.models.registry import FAST_RECOGNIZER
from mlx_speech.pipeline.decode import decode
from tools.fit.clips import Clip
from tools.fit.logistic import Example
from tools.fit.readings import windows


def examples(clips: Iterable[Clip]) -> list[Example]:
    model = mlx_speech.load("auto")
    auto = model._router
    pairs = [
        (clip, auto.for_parakeet(task))
        for clip in clips
        if (own := windows(model, clip))
        for task in auto.guessed(own)
    ]
    return [
        (auto.after_reading(reading), clip.language not in FAST_RECOGNIZER.languages)
        for (clip, _), reading in zip(pairs, decode([task for _, task in pairs]), strict=True)
    ]
