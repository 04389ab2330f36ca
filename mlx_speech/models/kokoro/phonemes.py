"""English words as Kokoro's phonemes, by eSpeak NG, and which word each phoneme belongs to."""

import itertools
import logging
import re
from collections.abc import Iterator, Sequence

import espeakng_loader
from phonemizer.backend import EspeakBackend
from phonemizer.backend.espeak.wrapper import EspeakWrapper
from rapidfuzz.distance import Levenshtein

from mlx_speech.models.kokoro.text import MARKS

# The model was trained on one symbol for each diphthong and affricate. ^ is eSpeak's tie.
_COMMON = {
    "a^ɪ": "I", "a^ʊ": "W", "e^ɪ": "A", "ɔ^ɪ": "Y", "d^ʒ": "ʤ", "t^ʃ": "ʧ", "ə^l": "ᵊl",
    "ʔˌn̩": "tᵊn", "ʔn̩": "tᵊn", "n̩": "ᵊn", "l̩": "ᵊl", "ɚɹ": "əɹ", "ɚ": "əɹ", "r": "ɹ", "x": "k",
    "ɬ": "l", "ʲ": "",
}  # fmt: skip
_AMERICAN = {"o^ʊ": "O", "ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ː": "", "o": "ɔ", "ɾ": "T", "ʔ": "t", "^": ""}
_BRITISH = {"ə^ʊ": "Q", "e^ə": "ɛː", "i^ə": "ɪə", "^": ""}
_PIECES = re.compile(f"[{MARKS}]|[^{MARKS}]+")

Owned = tuple[str, int | None]
"""A symbol, and the index of its word. Spaces and punctuation have none."""


class Phonemizer:
    def __init__(self, *, british: bool) -> None:
        EspeakWrapper.set_library(espeakng_loader.get_library_path())
        EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
        quiet = logging.Logger(__name__, logging.ERROR)  # It warns whenever it joins two words.
        self._espeak = EspeakBackend(
            "en-gb" if british else "en-us",
            with_stress=True,
            tie="^",
            language_switch="remove-flags",
            logger=quiet,
        )
        self._symbols = _COMMON | (_BRITISH if british else _AMERICAN)

    def __call__(self, words: Sequence[str]) -> list[Owned]:
        pieces = (
            (piece, index)
            for index, word in enumerate(words)
            for piece in _PIECES.findall(f" {word}" if index and word else word)
        )
        found: list[Owned] = []
        for is_mark, run in itertools.groupby(pieces, lambda each: each[0] in MARKS):
            texts, owners = zip(*run, strict=True)
            if is_mark or not "".join(texts).strip():
                found += ((text[0], None) for text in texts)
            else:
                found += [(" ", None)] * (texts[0][0] == " ")
                found += self._phrase(texts, owners)
                found += [(" ", None)] * (texts[-1][-1] == " ")
        return found

    def _phrase(self, words: Sequence[str], owners: Sequence[int]) -> Iterator[Owned]:
        """A word sounds otherwise in company, and may join the next. Alone, it shows its place."""
        whole, alone = self._spelled("".join(words)), list(map(self._spelled, words))
        apart = [owner for each, owner in zip(alone, owners, strict=True) for _ in f"{each} "]
        for code in Levenshtein.opcodes(whole, " ".join(alone)):
            for offset, symbol in enumerate(whole[code.src_start : code.src_end]):
                place = code.dest_start + offset * (code.tag != "delete")
                yield symbol, None if symbol == " " else apart[place]

    def _spelled(self, text: str) -> str:
        phonemes = "".join(self._espeak.phonemize([text.strip()], strip=True))
        for theirs, ours in self._symbols.items():
            phonemes = phonemes.replace(theirs, ours)
        return phonemes
