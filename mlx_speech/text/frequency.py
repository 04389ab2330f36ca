"""How common a word is, by the lists of `wordfreq`."""

import functools
import math
import unicodedata

EVERYDAY = 3.5
"""On the Zipf scale: about the 15,000 commonest words of a language."""
_LISTED_AS = {"hr": "sh", "sr": "sh", "bs": "sh", "no": "nb", "nn": "nb", "tl": "fil"}
_NOT_BY_WORDS = ("ja", "ko", "zh")


def has_list(language: str | None) -> bool:
    """Whether each word of the language, as spaces part them, can be looked up."""
    return language not in _NOT_BY_WORDS and bool(frequencies(language, "small"))


def zipf(word: str, language: str | None) -> float:
    """The base-10 logarithm of its uses in a billion words, and 0 if it is unknown.

    Most languages borrow from English, so a word counts as it does there if that is more.
    """
    key = unicodedata.normalize("NFC", word.replace("İ", "i").replace("’", "'")).casefold()
    share = max(frequencies(each, "best").get(key, 1e-9) for each in (language, "en"))
    return 9 + math.log10(share)


@functools.lru_cache(64)
def frequencies(language: str | None, size: str) -> dict[str, float]:
    """Each word's share of all, the commonest first. size: small or best."""
    import wordfreq

    code = _LISTED_AS.get(language or "", language)
    known = code in wordfreq.available_languages(size)
    return wordfreq.get_frequency_dict(code, size) if code and known else {}
