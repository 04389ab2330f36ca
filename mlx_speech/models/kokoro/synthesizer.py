"""Kokoro as a `Synthesizer`: a sentence at a time, with its words' times."""

import functools
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import read_json, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio.speech import Speech
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import ModelError
from mlx_speech.core.results import Word
from mlx_speech.core.speaking import Delivery, Voice
from mlx_speech.models.kokoro import voices
from mlx_speech.models.kokoro.network import MOST_PHONEMES, SAMPLE_RATE, SAMPLES_PER_FRAME, SYMBOLS
from mlx_speech.models.kokoro.voices import Styles
from mlx_speech.models.kokoro.weights import load_network
from mlx_speech.models.protocols import VoiceTraits
from mlx_speech.models.source import Source
from mlx_speech.text.words import spread

if TYPE_CHECKING:
    from mlx_speech.models.kokoro.phonemes import Owned
    from mlx_speech.models.kokoro.text import Item

logger = logging.getLogger(__name__)

_FADE = np.linspace(0, 1, SAMPLE_RATE // 200, dtype=np.float32)
_LEAD_FRAMES = 3  # A sound is heard this much before the frames that the model gives it.


class KokoroSynthesizer:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._files = files = source.checkpoint
        self.traits = VoiceTraits(
            name=files.name, language="en", options=frozenset({"speed"}), times_words=True
        )
        try:
            from mlx_speech.models.kokoro import phonemes, spoken, text
        except ImportError as error:
            raise ModelError(f"Kokoro needs a phonemiser. {how_to_install('kokoro')}") from error
        self._text, self._reader = text, spoken.Reader
        self._phonemizer = functools.cache(phonemes.Phonemizer)
        with reading(path := files.require("tokenizer.json")):
            symbols = read_json(path)["model"]["vocab"].items()
            self.ids = {k: sizes.checked("an id", v, SYMBOLS - 1, least=0) for k, v in symbols}
        self.network = load_network(files, precision.or_default(mx.float32))

    @property
    def voices(self) -> tuple[str, ...]:
        return voices.names(self._files)

    def voice(self, voice: Voice | None) -> Styles:
        return voices.find(self._files, voice)

    def save(self, folder: Path) -> None:
        write_converted(folder, self._files, weights.parameters(self.network))
        (folder / "voices").mkdir()
        paths = {name: self._files.find(f"voices/{name}.bin") for name in self.voices}
        for path in filter(None, paths.values()):
            shutil.copyfile(path, folder / "voices" / path.name)
        if missing := [name for name, path in paths.items() if not path]:
            logger.warning(
                "%d voices could not be fetched. Copy their files into the folder voices.",
                len(missing),
            )

    def sentences(self, text: str) -> list[str]:
        return self._text.sentences(text, self._reader(british=False))

    def phonemes(self, sentence: str, voice: Styles) -> "tuple[list[Item], list[Owned]]":
        items = self._text.items(sentence, self._reader(british=voice.british))
        symbols = self._phonemizer(british=voice.british)([item.spoken for item in items])
        return items, [each for each in symbols if each[0] in self.ids]

    def synthesize(
        self, batch: Sequence[tuple[str, int]], voice: Styles, delivery: Delivery
    ) -> Iterator[Speech]:
        """Its norms run over a whole sentence, and one fills a GPU, so there is no batching."""
        for sentence, _ in batch:
            items, symbols = self.phonemes(sentence, voice)
            ids = [self.ids[symbol] for symbol, _ in symbols]
            samples, edges = [np.zeros(0, np.float32)], [np.zeros((0, 2))]
            # Only letters that are spelled out can be too many.
            for first in range(0, len(ids), MOST_PHONEMES):
                sound, frames = self.say(ids[first : first + MOST_PHONEMES], voice, delivery.speed)
                ends = np.maximum(np.cumsum(frames) - _LEAD_FRAMES, 0) * SAMPLES_PER_FRAME
                edges.append(np.stack([ends[:-2], ends[1:-1]], 1) + sum(map(len, samples)))
                sound[: len(_FADE)] *= _FADE
                sound[-len(_FADE) :] *= _FADE[::-1]
                samples.append(sound.clip(-1, 1))
            words = _words(items, [owner for _, owner in symbols], np.concatenate(edges))
            said = " ".join(item.spoken for item in items if item.spoken)
            yield Speech(np.concatenate(samples), SAMPLE_RATE, text=said, words=tuple(words))

    def say(
        self, ids: Sequence[int], voice: Styles, speed: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The samples, and the frames of each id and of the padding at either end."""
        padded, style = mx.array([[0, *ids, 0]]), voice.table[min(len(ids), MOST_PHONEMES - 1)]
        frames, features = self.network.plan(padded, mx.array(style), speed or 1)
        return np.array(self.network.render(padded, mx.array(style), frames, features)), frames


def _words(
    items: "Sequence[Item]", owners: Sequence[int | None], edges: np.ndarray
) -> Iterator[Word]:
    """edges: (symbols, 2), each one's first and last sample."""
    times, reached = (edges / SAMPLE_RATE).tolist(), 0.0
    for index, item in enumerate(items):
        own = [span for span, owner in zip(times, owners, strict=True) if owner == index]
        start, reached = (own[0][0], own[-1][1]) if own else (reached, reached)
        texts = item.written.split()
        for text, span in zip(texts, spread(texts, start, reached), strict=True):
            yield Word(f" {text}", *span, 1.0)
