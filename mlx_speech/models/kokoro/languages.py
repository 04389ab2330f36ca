"""Kokoro's languages, each under the letter that its voices begin with."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mlx_speech.core.environment import how_to_install
from mlx_speech.core.errors import ModelError
from mlx_speech.models.kokoro.markup import Given
from mlx_speech.models.kokoro.symbols import Owned
from mlx_speech.text.reading.rules import Reader

CODES = {
    "a": "en", "b": "en", "e": "es", "f": "fr", "h": "hi", "i": "it", "j": "ja", "p": "pt",
    "z": "zh",
}  # fmt: skip
_ESPEAK = {"e": "es", "f": "fr-fr", "h": "hi", "i": "it", "p": "pt-br"}
_EXTRAS = {"j": "japanese", "z": "mandarin"}
_LATIN = "A-Za-zªµºÀ-ÖØ-öø-ɏḀ-ỿˈ"
_SCRIPTS = {
    "h": "\u0900-\u0963\u0971-\u097f",
    "j": "々ぁ-ゖァ-ヺー\u4e00-\u9fff",
    "z": "〇\u4e00-\u9fff",
}


class Language(NamedTuple):
    code: str
    letter: re.Pattern[str]
    """Matches one that it can read."""
    reader: Reader
    sounds: Callable[[Sequence[str], Given], list[Owned]]
    is_common: Callable[[str], bool] = lambda word: False


@functools.cache
def language_of(prefix: str) -> Language:
    try:
        return _language(prefix)
    except ImportError as error:
        remedy = how_to_install(_EXTRAS.get(prefix, "kokoro"))
        raise ModelError(f"This voice of Kokoro needs a phonemiser. {remedy}") from error


def _language(prefix: str) -> Language:
    from mlx_speech.models.kokoro import phonemes
    from mlx_speech.models.kokoro.english.sounds import EnglishSounds
    from mlx_speech.models.kokoro.espeak import Espeak
    from mlx_speech.text.reading.english.reader import EnglishReader
    from mlx_speech.text.reading.figures import Figures

    code, letter = CODES[prefix], re.compile(f"[{_LATIN}{_SCRIPTS.get(prefix, '')}]")
    if prefix in _ESPEAK:
        return Language(code, letter, Figures(code), phonemes.PhraseSounds(Espeak(_ESPEAK[prefix])))
    english = EnglishSounds(british=prefix == "b")
    if code == "en":
        is_common = english.dictionary.is_common
        reader = EnglishReader(is_common, british=prefix == "b")
        return Language(code, letter, reader, english, is_common)
    own = _unspaced(code)
    return Language(code, letter, Figures(code), phonemes.PhraseSounds(own, english.phrase))


def _unspaced(code: str) -> Callable[[str], str]:
    if code == "ja":
        from mlx_speech.models.kokoro.japanese import Japanese

        return Japanese()
    from mlx_speech.models.kokoro.mandarin import phonemize

    return phonemize
