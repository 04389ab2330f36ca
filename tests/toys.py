"""A toy synthesizer and a toy detector. `python -m tests.toys` is `mlx-speech` with both."""

import json
import sys

import numpy as np

from mlx_speech import OptionError, Speech
from mlx_speech.audio.activity import frame_count
from mlx_speech.cli import main
from mlx_speech.models import registry
from mlx_speech.models.family import Family, of_type
from mlx_speech.models.protocols import VoiceTraits


class Toy:
    def __init__(self, source, precision):
        self.config = source.checkpoint.config

    def save(self, folder):
        (folder / "config.json").write_text(json.dumps(self.config))


class Hummer(Toy):
    """Hums each word for a tenth of a second, at its voice's pitch."""

    traits = VoiceTraits(name="hummer", sample_rate=24000)
    voices = ("low", "high")

    def preload(self):
        pass

    def voice(self, delivery, text):
        if (voice := delivery.voice) not in (None, *self.voices):
            raise OptionError("Unknown voice. Choose low or high.")
        return self.config[voice or "low"]

    def sentences(self, text, pitch, *, opening):
        return [part.strip() for part in text.split(".") if part.strip()]

    def synthesize(self, batch, pitch, delivery):
        for sentence, _ in batch:
            time = np.arange(2400 * len(sentence.split()), dtype=np.float32) / 24000
            yield [Speech(0.5 * np.sin(2 * np.pi * pitch * time), 24000, text=sentence)]


class Stopwatch(Toy):
    """Hears speech only in clips longer than its configuration says."""

    def detect(self, clips):
        shortest = self.config["seconds"] * 16000
        return [np.full(frame_count(clip), float(len(clip) > shortest)) for clip in clips]


HUMMER = Family(title="Hummer", claims=of_type("hummer"), synthesizer=Hummer)
STOPWATCH = Family(title="Stopwatch", claims=of_type("stopwatch"), detector=Stopwatch)

if __name__ == "__main__":
    registry.FAMILIES += ["__main__:HUMMER", "__main__:STOPWATCH"]
    sys.exit(main())
