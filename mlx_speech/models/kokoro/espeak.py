"""eSpeak NG's phonemes in Kokoro's alphabet, which has one symbol for a diphthong or affricate."""

import logging
import re

import espeakng_loader
from phonemizer.backend import EspeakBackend
from phonemizer.backend.espeak.wrapper import EspeakWrapper

# ^ is eSpeak's tie.
_COMMON = {
    "a^ɪ": "I",
    "a^ʊ": "W",
    "e^ɪ": "A",
    "ɔ^ɪ": "Y",
    "o^ʊ": "O",
    "ə^ʊ": "Q",
    "d^ʒ": "ʤ",
    "t^ʃ": "ʧ",
}
_ENGLISH = {
    "ə^l": "ᵊl", "ʔˌn̩": "tn", "ʔn̩": "tn", "n̩": "ᵊn", "l̩": "ᵊl", "ɚɹ": "əɹ", "ɚ": "əɹ", "r": "ɹ",
    "x": "k", "ç": "k", "ɬ": "l", "ɐ": "ə", "ʲo": "jo", "ʲə": "jə", "ʲ": "", "\u0303": "",
}  # fmt: skip
_OWN = {
    "en-us": _ENGLISH | {"ɜːɹ": "ɜɹ", "ɜː": "ɜɹ", "ː": "", "o": "ɔ", "e": "A"},
    "en-gb": _ENGLISH | {"e^ə": "ɛː", "i^ə": "ɪə", "e": "A"},
}
_OTHERS = {"d^z": "ʣ", "t^s": "ʦ", "s^s": "S"}


class Espeak:
    def __init__(self, language: str) -> None:
        EspeakWrapper.set_library(espeakng_loader.get_library_path())
        EspeakWrapper.set_data_path(espeakng_loader.get_data_path())
        quiet = logging.Logger(__name__, logging.ERROR)  # It warns whenever it joins two words.
        self._backend = EspeakBackend(
            language, with_stress=True, tie="^", language_switch="remove-flags", logger=quiet
        )
        self._symbols = _COMMON | _OWN.get(language, _OTHERS)

    def __call__(self, text: str) -> str:
        phonemes = "".join(self._backend.phonemize([text.strip()], strip=True))
        for theirs, ours in self._symbols.items():
            phonemes = phonemes.replace(theirs, ours)
        return re.sub("[-^]", "", phonemes)
