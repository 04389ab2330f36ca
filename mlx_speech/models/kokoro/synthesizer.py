"""Kokoro as a `Synthesizer`: a sentence at a time, with its words' times."""

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import mlx.core as mx
import numpy as np

from mlx_speech.assets import weights
from mlx_speech.assets.checkpoint import read_json, reading
from mlx_speech.assets.converted import write_converted
from mlx_speech.audio.speech import Speech
from mlx_speech.audio.trimming import faded, trimmed
from mlx_speech.backend.device import Precision
from mlx_speech.core import sizes
from mlx_speech.core.errors import ModelError
from mlx_speech.core.results import Word
from mlx_speech.core.speaking import Delivery, without_markup
from mlx_speech.models.kokoro import text, voices
from mlx_speech.models.kokoro.languages import Language, language_of
from mlx_speech.models.kokoro.markup import Given
from mlx_speech.models.kokoro.network import MOST_PHONEMES, SAMPLE_RATE, SAMPLES_PER_FRAME, SYMBOLS
from mlx_speech.models.kokoro.symbols import Owned
from mlx_speech.models.kokoro.text import Item, Sentence
from mlx_speech.models.kokoro.weights import load_network
from mlx_speech.models.protocols import VoiceTraits
from mlx_speech.models.source import Source
from mlx_speech.text.breaks import split_words
from mlx_speech.text.identify import language_to_speak
from mlx_speech.text.sentences import ends_clause
from mlx_speech.text.words import spread

logger = logging.getLogger(__name__)

_LEAD_FRAMES = 3  # A sound is heard this much before the frames that the model gives it.
# Seconds of its own silence that a piece keeps where its sentence goes on.
_AT_A_CLAUSE, _BETWEEN_WORDS = 0.1, 0.02


class Reading(NamedTuple):
    table: np.ndarray
    """(510, 256): the voice."""
    language: Language
    given: Given


class KokoroSynthesizer:
    def __init__(self, source: Source, precision: Precision) -> None:
        self._files = files = source.checkpoint
        options = frozenset({"speed", "pronounce"})
        self.traits = VoiceTraits(
            name=files.name, sample_rate=SAMPLE_RATE, options=options, times_words=True
        )
        language_of("a")  # A missing extra should not cost the weights' download.
        with reading(path := files.require("tokenizer.json")):
            symbols = read_json(path)["model"]["vocab"].items()
            self.ids = {k: sizes.checked("an id", v, SYMBOLS - 1, least=0) for k, v in symbols}
        self.network = load_network(files, precision.or_default(mx.float32))
        self.voices = voices.names_in(files.folder) if files.folder else voices.PUBLISHED

    def preload(self) -> None:
        """From now on it has only the voices that could be fetched and can be read for."""
        usable = []
        for name in self._fetched():
            with contextlib.suppress(ModelError):
                self.voice(Delivery(voice=name, seed=0), "")
                usable.append(name)
        self._fetch((usable or self.voices or voices.PUBLISHED)[0])  # With none, this says why.
        self.voices = tuple(usable)

    def voice(self, delivery: Delivery, written: str) -> Reading:
        table, prefix = voices.find(
            delivery, lambda: language_to_speak(without_markup(written)), self.voices, self._fetch
        )
        language = language_of(prefix)
        return Reading(
            table, language, Given(delivery.pronounce or (), self.ids, language.is_common)
        )

    def _fetch(self, name: str) -> Path:
        return self._files.require(f"voices/{name}.bin")

    def _fetched(self) -> dict[str, Path]:
        paths = {name: self._files.find(f"voices/{name}.bin") for name in self.voices}
        if missing := sum(not path for path in paths.values()):
            logger.warning("%d of Kokoro's voices could not be fetched, and are left out.", missing)
        return {name: path for name, path in paths.items() if path}

    def save(self, folder: Path) -> None:
        write_converted(folder, self._files, weights.parameters(self.network))
        (folder / "voices").mkdir()
        for path in self._fetched().values():
            shutil.copyfile(path, folder / "voices" / path.name)

    def sentences(self, written: str, voice: Reading, *, opening: bool) -> list[Sentence]:
        return text.sentences(written, voice.language, voice.given, opening=opening)

    def phonemes(self, sentence: Sentence, voice: Reading) -> Iterator[list[Owned]]:
        """For each of its parts, with the index of their words in that part."""
        for part in sentence.parts:
            texts = [sentence.items[index].spoken for index in part]
            yield [
                each for each in voice.language.sounds(texts, voice.given) if each[0] in self.ids
            ]

    def synthesize(
        self, batch: Sequence[tuple[Sentence, int]], voice: Reading, delivery: Delivery
    ) -> Iterator[Iterator[Speech]]:
        """Its norms run over a whole sentence, and one fills a GPU, so there is no batching."""
        return (self._pieces(sentence, voice, delivery.speed) for sentence, _ in batch)

    def _pieces(self, sentence: Sentence, voice: Reading, speed: float | None) -> Iterator[Speech]:
        before = None
        for part, symbols in zip(sentence.parts, self.phonemes(sentence, voice), strict=True):
            items = sentence.items[part.start : part.stop]
            samples, edges = self._samples(
                [self.ids[symbol] for symbol, _ in symbols], voice, speed
            )
            words = tuple(_words(items, [owner for _, owner in symbols], edges))
            piece = Speech(samples, SAMPLE_RATE, text=sentence.said(part), words=words)
            after = _AT_A_CLAUSE if ends_clause(items[-1].spoken) else _BETWEEN_WORDS
            yield trimmed(piece, before, after if part.stop < len(sentence.items) else None)
            before = after

    def _samples(
        self, ids: Sequence[int], voice: Reading, speed: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(samples,), and (ids, 2): each one's first and last sample."""
        samples, edges = [np.zeros(0, np.float32)], [np.zeros((0, 2))]
        # Only letters that are spelled out can be too many.
        for first in range(0, len(ids), MOST_PHONEMES):
            sound, frames = self.say(ids[first : first + MOST_PHONEMES], voice, speed)
            ends = np.maximum(np.cumsum(frames) - _LEAD_FRAMES, 0) * SAMPLES_PER_FRAME
            edges.append(np.stack([ends[:-2], ends[1:-1]], 1) + sum(map(len, samples)))
            samples.append(faded(sound.clip(-1, 1), SAMPLE_RATE))
        return np.concatenate(samples), np.concatenate(edges)

    def say(
        self, ids: Sequence[int], voice: Reading, speed: float | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The samples, and the frames of each id and of the padding at either end."""
        padded, style = mx.array([[0, *ids, 0]]), voice.table[min(len(ids), MOST_PHONEMES - 1)]
        frames, features = self.network.plan(padded, mx.array(style), speed or 1)
        return np.array(self.network.render(padded, mx.array(style), frames, features)), frames


def _words(
    items: Sequence[Item], owners: Sequence[int | None], edges: np.ndarray
) -> Iterator[Word]:
    """edges: (symbols, 2), each one's first and last sample."""
    times, reached = (edges / SAMPLE_RATE).tolist(), 0.0
    for index, item in enumerate(items):
        own = [span for span, owner in zip(times, owners, strict=True) if owner == index]
        start, reached = (own[0][0], own[-1][1]) if own else (reached, reached)
        texts = split_words(item.written)
        for word, span in zip(
            texts, spread([each.strip() for each in texts], start, reached), strict=True
        ):
            yield Word(word, *span, 1.0)
